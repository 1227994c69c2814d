import type { Logger } from 'pino';
import { systemClock } from '../control/clock.js';
import { WorkQueue } from '../control/queue.js';
import { TenantMirror } from '../mirror/tenant.js';
import { listen } from './listener.js';
import { loggingObserver } from './log.js';
import { Metrics } from './metrics.js';
import type { Setup } from './setup.js';

/** Syncs every tenant until the signal, and then lets the work in hand end. */
export async function runDaemon({ config, tenants }: Setup, log: Logger, signal: AbortSignal): Promise<void> {
  const queue = new WorkQueue({ concurrency: config.concurrency });
  const mirrors = new Map<string, TenantMirror>();
  const metrics = new Metrics(mirrors);
  for (const setup of tenants) {
    const { name } = setup.tenant;
    const observer = metrics.counting(name, loggingObserver(log.child({ tenant: name })));
    mirrors.set(
      name,
      new TenantMirror({ ...setup, mode: 'run', rules: config, queue, clock: systemClock, observer, signal }),
    );
  }
  const unready = (): string[] => [...mirrors].flatMap(([name, mirror]) => (mirror.isReady ? [] : [name]));
  const server = config.listen && (await listen(config.listen, { unready, registry: metrics.registry }));
  if (server) metrics.includeProcess();
  log.info({ tenants: mirrors.size, listen: server?.address() }, 'started');
  try {
    await Promise.all([...mirrors.values()].map(async (mirror) => mirror.run()));
  } finally {
    server?.close().closeAllConnections();
  }
  log.info('stopped');
}
