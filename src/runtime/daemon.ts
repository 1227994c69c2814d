import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import type { Config } from '../config/schema.js';
import { onAbort } from '../kube/abort.js';
import { explainError } from '../kube/errors.js';
import { serveHealthAndMetrics } from './http-server.js';
import type { ReloadTrigger } from './reload.js';
import { ClusterClients } from './setup/cluster-clients.js';
import type { Setup } from './setup/setup.js';
import { TenantManager } from './tenants/tenant-manager.js';

export interface DaemonOptions {
  /** Reads the config. */
  readonly setUp: (clients: ClusterClients) => Promise<Setup>;
  readonly reloads: ReloadTrigger;
  readonly env: NodeJS.ProcessEnv;
  readonly log: Logger;
  readonly signal: AbortSignal;
}

const FIXED_AT_START = ['listen', 'concurrency'] as const;

/** Syncs every tenant and reloads the config until the signal aborts. Running requests then get time to finish. */
export async function runDaemon(options: DaemonOptions): Promise<void> {
  await options.reloads.start();
  const clients = new ClusterClients({ env: options.env });
  try {
    const setup = await options.setUp(clients);
    await new Daemon(options, clients, setup.config).run(setup);
  } finally {
    clients.closeAllBut(new Set());
  }
}

class Daemon {
  private readonly stop = new AbortController();
  private readonly tenants: TenantManager;
  private readonly fatalErrors: unknown[] = [];

  constructor(
    private readonly options: DaemonOptions,
    private readonly clients: ClusterClients,
    private readonly firstConfig: Config,
  ) {
    this.tenants = new TenantManager({
      clients,
      concurrency: firstConfig.concurrency,
      env: options.env,
      log: options.log,
      signal: this.stop.signal,
      onFatal: (error) => {
        this.fatalErrors.push(error);
        this.stop.abort();
      },
    });
  }

  async run(setup: Setup): Promise<void> {
    const { log, reloads, signal } = this.options;
    const { metrics, health } = this.tenants;
    const address = setup.config.listen;
    const server = address && (await serveHealthAndMetrics(address, health, metrics.registry));
    if (server) metrics.addProcessMetrics();
    log.info({ tenants: setup.tenants.length, listen: server?.address() }, 'started');
    onAbort([signal], () => this.stop.abort());
    try {
      await this.tenants.start(setup);
      for (let reason = await reloads.next(this.stop.signal); reason; reason = await reloads.next(this.stop.signal))
        await this.reload(reason);
      await this.tenants.stop();
    } finally {
      server?.close().closeAllConnections();
    }
    if (this.fatalErrors.length > 0) throw this.fatalErrors[0];
    log.info('stopped');
  }

  private async reload(reason: string): Promise<void> {
    const { log, setUp } = this.options;
    try {
      const setup = await setUp(this.clients);
      const changes = await this.tenants.reload(setup);
      for (const key of FIXED_AT_START.filter((one) => !isDeepStrictEqual(setup.config[one], this.firstConfig[one])))
        log.warn(`${key} has changed, which takes effect at the next start`);
      log.info({ reason, ...changes }, 'config reloaded');
    } catch (error) {
      if (this.stop.signal.aborted) return;
      this.tenants.rejectReload();
      log.error({ reason }, `the config is invalid, so the last good one stays in force: ${explainError(error)}`);
    }
  }
}
