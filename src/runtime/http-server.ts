import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import type { Registry } from 'prom-client';
import type { ListenAddress } from '../config/schema.js';
import { errnoOf } from '../kube/errors.js';
import type { HealthProbes } from './health.js';

async function responseTo(
  path: string,
  health: HealthProbes,
  registry: Registry,
): Promise<{ status: number; body: string; type?: string }> {
  if (path === '/metrics') return { status: 200, body: await registry.metrics(), type: registry.contentType };
  const readyz = /^\/readyz(?:\/(.+))?$/.exec(path);
  const probe = path === '/healthz' ? health.liveness() : readyz && health.readiness(readyz[1]);
  if (!probe) return { status: 404, body: 'not found; try /healthz, /readyz, /readyz/TENANT or /metrics\n' };
  return { status: probe.ok ? 200 : 503, body: `${probe.lines.join('\n')}\n` };
}

/** Serves /healthz, /readyz and /metrics. */
export async function serveHealthAndMetrics(
  { host, port }: ListenAddress,
  health: HealthProbes,
  registry: Registry,
): Promise<Server> {
  const server = createServer((request, response) => {
    responseTo((request.url ?? '').replace(/\?.*/s, ''), health, registry).then(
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
