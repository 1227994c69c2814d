import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import type { Registry } from 'prom-client';
import type { ListenAddress } from '../config/schema.js';
import { errnoOf } from '../kube/errors.js';

export interface Health {
  /** The tenants whose caches are not current. */
  readonly unready: () => readonly string[];
  readonly registry: Registry;
}

async function answer(
  path: string,
  { unready, registry }: Health,
): Promise<{ status: number; body: string; type?: string }> {
  if (path === '/healthz') return { status: 200, body: 'ok\n' };
  if (path === '/metrics') return { status: 200, body: await registry.metrics(), type: registry.contentType };
  if (path !== '/readyz') return { status: 404, body: 'not found; try /healthz, /readyz or /metrics\n' };
  const tenants = unready();
  return tenants.length === 0
    ? { status: 200, body: 'ok\n' }
    : { status: 503, body: `not ready: ${tenants.join(', ')}\n` };
}

/** Serves /healthz, /readyz and /metrics. */
export async function listen({ host, port }: ListenAddress, health: Health): Promise<Server> {
  const server = createServer((request, response) => {
    answer((request.url ?? '').replace(/\?.*/s, ''), health).then(
      ({ status, body, type = 'text/plain; charset=utf-8' }) =>
        response.writeHead(status, { 'content-type': type }).end(body),
      () => response.writeHead(500).end(),
    );
  });
  try {
    await once(server.listen({ host, port }), 'listening');
  } catch (cause) {
    throw new Error(`cannot listen on ${host ?? ''}:${port} (${errnoOf(cause)}); change listen in the config`, {
      cause,
    });
  }
  return server;
}
