// The clusters of a run, the proxies in front of them, and the trace of all that happens.
import { appendFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { findPrograms } from '../../src/sandbox/programs.js';
import { startSandbox, type Sandbox } from '../../src/sandbox/sandbox.js';
import { apiOf, type Api } from '../support/api.js';
import { startProxy, type ProxiedRequest } from '../support/proxy.js';
import { CUSTOM_KINDS, definitionOf, NAMESPACES } from './kinds.js';
import { HOST_NAMESPACE, type Layout } from './layout.js';

export type Side = 'host' | 'virtual';
export type Stage = Awaited<ReturnType<typeof startStage>>;

export const SIDES = ['host', 'virtual'] as const;
export const SYNCER_USER = 'syncer';
/** Watched straight from etcd, since a watch cache would hide a compaction. */
export const UNCACHED = 'configmaps';
/** For what must happen sooner or later, on however slow a machine. */
export const PATIENCE_MS = 180_000;

/** Whether the condition came to hold in time. */
export async function within(limitMs: number, holds: () => boolean | Promise<boolean>, pollMs = 10): Promise<boolean> {
  const endMs = performance.now() + limitMs;
  while (!(await holds())) {
    if (performance.now() > endMs) return false;
    await sleep(pollMs);
  }
  return true;
}

export async function until(what: string, holds: () => boolean | Promise<boolean>): Promise<void> {
  if (!(await within(PATIENCE_MS, holds, 25))) throw new Error(`waited in vain for ${what}`);
}

export const isLease = ({ resource }: Pick<ProxiedRequest, 'resource'>) => resource === 'leases';
/** Anything but the Leases and watches that are renewed whatever happens. */
export const isWork = (request: ProxiedRequest) => !isLease(request) && request.verb !== 'watch';
/** Each replica sends its name as a bearer token, which the server ignores beside the proxy's certificate. */
export const senderOf = ({ headers }: ProxiedRequest) => headers.authorization?.replace('Bearer ', '');

export async function servesCustomKinds(api: Api): Promise<void> {
  for (const { resource } of CUSTOM_KINDS)
    await until(`${api.plane.name} to serve ${resource}`, async () => api.list(resource).then(Boolean, () => false));
}

async function furnish(api: Api, namespaces: readonly string[], isHost: boolean) {
  for (const kind of CUSTOM_KINDS) await api.create(definitionOf(kind, isHost));
  for (const namespace of namespaces) {
    await api.createNamespace(namespace);
    await api.create({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'default', namespace } });
  }
  await servesCustomKinds(api);
}

/** Unless `planes` starts the control planes, they share the sandbox's etcd. */
export async function startStage(
  traceFile: string,
  layout: Layout,
  planes?: Pick<Sandbox, 'addCluster'>,
  serverFlags?: (sandbox: Sandbox) => string[],
) {
  const sandbox = await startSandbox({ programs: await findPrograms({ env: process.env }) });
  const sharedFlags = serverFlags?.(sandbox) ?? [];
  const entries: (() => string)[] = [];
  const listeners = new Set<(request: ProxiedRequest, side: Side) => void>();
  let workedAtMs = 0;

  /** A function is asked when the trace is written, by which time a request has its answer. */
  function trace(text: string | (() => string)) {
    const time = new Date().toISOString().slice(11, 23);
    entries.push(() => `${time} ${typeof text === 'string' ? text : text()}\n`);
  }
  const flushTrace = () =>
    appendFileSync(
      traceFile,
      entries
        .splice(0)
        .map((entry) => entry())
        .join(''),
    );

  async function startSide(side: Side) {
    const flags = [`--watch-cache-sizes=${UNCACHED}#0`, ...sharedFlags];
    // No controller manager runs. On the host, the stand-in takes this plugin's finalizer off.
    if (side === 'virtual') flags.push('--disable-admission-plugins=StorageObjectInUseProtection');
    const api = await apiOf(await (planes ?? sandbox).addCluster({ name: side, flags }));
    await furnish(api, side === 'host' ? [HOST_NAMESPACE] : NAMESPACES, side === 'host');
    const onRequest = (request: ProxiedRequest) => {
      if (isWork(request)) workedAtMs = performance.now();
      for (const listener of listeners) listener(request, side);
      const { verb, path, name, dryRun } = request;
      const what = `${dryRun ? 'dry ' : ''}${verb} ${path}${verb === 'create' ? ` ${name}` : ''}`;
      trace(() => `    ${senderOf(request)} > ${side}: ${what}: server ${request.answered}, client ${request.status}`);
    };
    return { api, proxy: await startProxy(api.plane, { user: SYNCER_USER, onRequest }) };
  }

  const [host, virtual] = await Promise.all([startSide('host'), startSide('virtual')]).catch(async (error: unknown) => {
    await sandbox.stop();
    throw error;
  });
  return {
    ...{ sandbox, host: host.api, virtual: virtual.api, proxies: { host: host.proxy, virtual: virtual.proxy } },
    ...{ trace, flushTrace, listeners, layout },
    dropTrace: () => void entries.splice(0),
    /** Waits for a pause in the syncer's requests, or until the limit. */
    async lull(pauseMs: number, limitMs: number) {
      const sinceMs = performance.now();
      return within(limitMs, () => performance.now() - Math.max(sinceMs, workedAtMs) > pauseMs);
    },
    async stop() {
      flushTrace();
      for (const { api, proxy } of [host, virtual]) {
        api.cluster.close();
        await proxy.close();
      }
      await sandbox.stop();
    },
  };
}
