import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import { TenantBundles } from '../bundle/tenant-bundles.js';
import { InputError } from '../config/input-error.js';
import type { Config } from '../config/schema.js';
import { systemClock } from '../control/clock.js';
import { WorkQueue } from '../control/queue.js';
import { runGateway } from '../gateway/gateway.js';
import { onAbort, unlessAborted } from '../kube/abort.js';
import { explain } from '../kube/errors.js';
import { TenantMirror } from '../mirror/tenant.js';
import { listen } from './listener.js';
import { loggingObserver } from './log.js';
import { Metrics } from './metrics.js';
import type { ReloadTrigger } from './reload.js';
import type { Setup, TenantSetup } from './setup.js';
import { Supervisor, type Job } from './supervisor.js';

export interface DaemonOptions {
  /** Reads the config. The signal closes its clusters. */
  readonly setUp: (connections: AbortSignal) => Promise<Setup>;
  readonly reloads: ReloadTrigger;
  readonly env: NodeJS.ProcessEnv;
  readonly log: Logger;
  readonly signal: AbortSignal;
}

/** How long requests that are under way may take to end after the signal. */
const DRAIN_MS = 5_000;
const FIXED_AT_START = ['listen', 'concurrency'] as const;

/** Syncs every tenant until the signal, following changes of the config, and then lets the work in hand end. */
export async function runDaemon(options: DaemonOptions): Promise<void> {
  await options.reloads.start();
  const connections = new AbortController();
  try {
    const setup = await options.setUp(connections.signal);
    await new Daemon(options, setup.config).run(setup, connections);
  } finally {
    connections.abort();
  }
}

/** Runs a part of a tenant, which health and metrics find in `table` for that long. */
async function runListed<T extends { run(): Promise<void> }>(
  table: Map<string, T>,
  name: string,
  part: T,
): Promise<void> {
  table.set(name, part);
  try {
    await part.run();
  } finally {
    table.delete(name);
  }
}

class Daemon {
  private readonly mirrors = new Map<string, TenantMirror>();
  private readonly bundles = new Map<string, TenantBundles>();
  private readonly metrics = new Metrics(this.mirrors);
  private readonly stop = new AbortController();
  private readonly supervisor = new Supervisor(this.stop.signal, (job, error) => this.onJobError(job, error));
  /** Each reading of the config has clusters of its own, which stay open while one of its jobs runs. */
  private readonly readings = new Map<AbortController, readonly Job[]>();
  private readonly queue: WorkQueue;
  private firstJobs: readonly Job[] = [];
  private tenantNames: readonly string[] = [];
  private fatal: { readonly error: unknown } | undefined;

  constructor(
    private readonly options: DaemonOptions,
    private readonly firstConfig: Config,
  ) {
    this.queue = new WorkQueue({ concurrency: firstConfig.concurrency });
  }

  async run(setup: Setup, connections: AbortController): Promise<void> {
    const { log, reloads, signal } = this.options;
    const { config } = setup;
    const unready = (): string[] =>
      this.tenantNames.filter((name) => !this.mirrors.get(name)?.isReady || this.bundles.get(name)?.isReady === false);
    const server = config.listen && (await listen(config.listen, { unready, registry: this.metrics.registry }));
    if (server) this.metrics.includeProcess();
    log.info({ tenants: setup.tenants.length, listen: server?.address() }, 'started');
    const closeAll = (): void => this.readings.forEach((_, reading) => reading.abort());
    onAbort([signal], () => this.stop.abort());
    onAbort([this.stop.signal], () => setTimeout(closeAll, DRAIN_MS).unref());
    try {
      this.firstJobs = setup.tenants.flatMap((tenant) => this.jobsOf(tenant, config));
      await this.adopt(setup, this.firstJobs, connections);
      for (let why = await reloads.next(this.stop.signal); why; why = await reloads.next(this.stop.signal))
        await this.reload(why);
      await this.supervisor.update([]);
    } finally {
      closeAll();
      server?.close().closeAllConnections();
    }
    if (this.fatal) throw this.fatal.error;
    log.info('stopped');
  }

  private jobsOf(setup: TenantSetup, config: Config): Job[] {
    const { bundles, ...tenant } = setup.tenant;
    const { name } = tenant;
    const { env } = this.options;
    const log = this.options.log.child({ tenant: name });
    const rules = { replaceRules: config.replaceRules, immutableFields: config.immutableFields };
    const settings = { ...tenant, host: tenant.host ?? config.host, rules };
    const observer = this.metrics.counting(name, loggingObserver(log));
    const shared = { ...setup, mode: 'run', rules, queue: this.queue, clock: systemClock, observer } as const;
    const mirror: Job = {
      key: `${name}/mirror`,
      settings,
      run: async (signal) => runListed(this.mirrors, name, new TenantMirror({ ...shared, signal })),
    };
    const keeping: Job = {
      key: `${name}/bundles`,
      settings: { ...settings, bundles },
      run: async (signal) => runListed(this.bundles, name, new TenantBundles({ ...shared, env, log, signal })),
    };
    const { gateway } = tenant;
    const serving: Job | undefined = gateway && {
      key: `${name}/gateway`,
      settings: { ...settings, rules: undefined },
      run: async (signal) => runGateway({ ...setup, gateway, observer, log, signal }),
    };
    return [mirror, ...(bundles.length > 0 ? [keeping] : []), ...(serving ? [serving] : [])];
  }

  private async adopt(setup: Setup, jobs: readonly Job[], connections: AbortController): Promise<object> {
    this.readings.set(connections, jobs);
    this.tenantNames = setup.tenants.map(({ tenant }) => tenant.name);
    const changes = await this.supervisor.update(jobs);
    for (const [reading, its] of this.readings) {
      if (its.some((job) => this.supervisor.isRunning(job))) continue;
      reading.abort();
      this.readings.delete(reading);
    }
    return changes;
  }

  private async reload(reason: string): Promise<void> {
    const { log, setUp } = this.options;
    const connections = new AbortController();
    try {
      const setup = await setUp(connections.signal);
      const jobs = await unlessAborted(this.checkedJobsOf(setup), this.stop.signal);
      for (const key of FIXED_AT_START.filter((one) => !isDeepStrictEqual(setup.config[one], this.firstConfig[one])))
        log.warn(`${key} has changed, which takes effect at the next start`);
      log.info({ reason, ...(await this.adopt(setup, jobs, connections)) }, 'config reloaded');
    } catch (error) {
      connections.abort();
      if (!this.stop.signal.aborted)
        log.error({ reason }, `the config is invalid, so the last good one stays in force: ${explain(error)}`);
    }
  }

  /** Some faults show only once the host is asked. One that is out of reach is no fault of the config. */
  private async checkedJobsOf({ config, tenants }: Setup): Promise<Job[]> {
    const checked = tenants.map(async (tenant) => {
      const jobs = this.jobsOf(tenant, config);
      if (jobs.every((job) => this.supervisor.isCurrent(job))) return jobs;
      await tenant.routes().catch((error: unknown) => {
        if (error instanceof InputError) throw error;
      });
      return jobs;
    });
    return (await Promise.all(checked)).flat();
  }

  /** A fault in the first config ends the process, as it ends `sync`. A later one must not stop the other tenants. */
  private onJobError(job: Job, error: unknown): void {
    if (error instanceof InputError && !this.firstJobs.includes(job)) {
      this.options.log.error(`${job.key} is stopped until the next reload: ${error.message}`);
      return;
    }
    this.fatal ??= { error };
    this.stop.abort();
  }
}
