import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import { InputError } from '../yaml/input-error.js';
import type { Config } from '../config/schema.js';
import { WorkQueue } from '../queue/queue.js';
import { onAbort, pause } from '../kube/abort.js';
import { explain } from '../kube/errors.js';
import { LeaseBalancer } from './election/lease-balancer.js';
import { Health } from './health.js';
import { serveHealthAndMetrics } from './http-server.js';
import { Metrics } from './metrics.js';
import type { ReloadTrigger } from './reload.js';
import { ServedTenant, type SharedServices, type TenantJob } from './tenants/managed-tenant.js';
import type { Setup, TenantSetup } from './setup/setup.js';
import { ClusterClients } from './setup/cluster-clients.js';
import { StartupLimiter } from './tenants/startup-limiter.js';
import type { Job } from './tenants/supervisor.js';

export interface DaemonOptions {
  /** Reads the config. */
  readonly setUp: (clients: ClusterClients) => Promise<Setup>;
  readonly reloads: ReloadTrigger;
  readonly env: NodeJS.ProcessEnv;
  readonly log: Logger;
  readonly signal: AbortSignal;
}

interface Plan {
  readonly setup: TenantSetup;
  readonly tenant: ServedTenant;
  readonly jobs: readonly TenantJob[];
}

const FIXED_AT_START = ['listen', 'concurrency'] as const;
/** How long a reload waits for hosts to say what they serve. One that hangs must not hold up the other tenants. */
const CHECK_MS = 5_000;
/** A fault that shows later than this, as at a takeover or when a host is back, is no longer one of the start. */
const START_MS = 60_000;

/** Syncs every tenant until the signal, following changes of the config, and then lets the work in hand end. */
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
  private readonly tenants = new Map<string, ServedTenant>();
  private readonly stop = new AbortController();
  private readonly services: SharedServices;
  private readonly startedAtMs = performance.now();
  private firstJobs = new WeakSet<Job>();
  private fatal: { readonly error: unknown } | undefined;

  constructor(
    private readonly options: DaemonOptions,
    private readonly clients: ClusterClients,
    private readonly firstConfig: Config,
  ) {
    this.services = {
      env: options.env,
      log: options.log,
      signal: this.stop.signal,
      queue: new WorkQueue({ concurrency: firstConfig.concurrency }),
      metrics: new Metrics(this.tenants),
      balancer: new LeaseBalancer(`${hostname()}_${randomBytes(4).toString('hex')}`),
      starts: new StartupLimiter(),
      onError: (job, error, hasCaughtUp) => this.onJobError(job, error, hasCaughtUp),
    };
  }

  async run(setup: Setup): Promise<void> {
    const { log, reloads, signal } = this.options;
    const { metrics } = this.services;
    const address = setup.config.listen;
    const server = address && (await serveHealthAndMetrics(address, new Health(this.tenants), metrics.registry));
    if (server) metrics.addProcessMetrics();
    log.info({ tenants: setup.tenants.length, listen: server?.address() }, 'started');
    onAbort([signal], () => this.stop.abort());
    try {
      const plans = this.plansFor(setup);
      this.firstJobs = new WeakSet(plans.flatMap(({ jobs }) => jobs));
      await this.adopt(plans);
      for (let why = await reloads.next(this.stop.signal); why; why = await reloads.next(this.stop.signal))
        await this.reload(why);
      await this.adopt([]);
    } finally {
      server?.close().closeAllConnections();
    }
    if (this.fatal) throw this.fatal.error;
    log.info('stopped');
  }

  private plansFor({ tenants, config }: Setup): Plan[] {
    return tenants.map((own) => {
      const { client } = own.host;
      const isShared = tenants.some((other) => other !== own && other.host.client === client);
      const setup = isShared ? { ...own, host: { ...own.host, watches: this.clients.watchesOf(client) } } : own;
      const { name } = setup.tenant;
      const tenant = this.tenants.get(name) ?? new ServedTenant(name, this.services);
      return { setup, tenant, jobs: tenant.jobsFor(setup, config) };
    });
  }

  /** Gives the keys of the jobs that are new or changed, and of those that are gone. */
  private async adopt(plans: readonly Plan[]): Promise<{ started: string[]; stopped: string[] }> {
    const before = [...this.tenants.values()].flatMap(({ jobs }) => jobs);
    const after = plans.flatMap(({ jobs }) => jobs);
    const jobsOf = new Map(plans.map(({ tenant, jobs }) => [tenant, jobs]));
    for (const { tenant } of plans) this.tenants.set(tenant.name, tenant);
    // Before the jobs start, since one of them may yet find a fault in its settings.
    this.services.metrics.recordReload(this.tenants.keys(), 'accepted');
    await Promise.all(
      [...this.tenants.values()].map(async (tenant) => {
        if (!jobsOf.has(tenant)) this.tenants.delete(tenant.name);
        await tenant.update(jobsOf.get(tenant) ?? []);
        if (!jobsOf.has(tenant)) await this.services.metrics.removeTenant(tenant.name);
      }),
    );
    this.closeUnusedSites();
    return {
      started: after.filter((job) => !before.includes(job)).map(({ key }) => key),
      stopped: before.map(({ key }) => key).filter((key) => !after.some((job) => job.key === key)),
    };
  }

  private closeUnusedSites(): void {
    const jobs = [...this.tenants.values()].flatMap((tenant) => tenant.jobs);
    this.clients.closeAllBut(new Set(jobs.flatMap(({ clients }) => clients)));
  }

  private async reload(reason: string): Promise<void> {
    const { log, setUp } = this.options;
    try {
      const setup = await setUp(this.clients);
      await this.checkRoutes(setup);
      for (const key of FIXED_AT_START.filter((one) => !isDeepStrictEqual(setup.config[one], this.firstConfig[one])))
        log.warn(`${key} has changed, which takes effect at the next start`);
      log.info({ reason, ...(await this.adopt(this.plansFor(setup))) }, 'config reloaded');
    } catch (error) {
      if (this.stop.signal.aborted) return;
      this.closeUnusedSites();
      this.services.metrics.recordReload(this.tenants.keys(), 'rejected');
      log.error({ reason }, `the config is invalid, so the last good one stays in force: ${explain(error)}`);
    }
  }

  /** Some faults show only once the host is asked. One that is out of reach is no fault of the config. */
  private async checkRoutes(setup: Setup): Promise<void> {
    const changed = this.plansFor(setup).filter(({ tenant, jobs }) => jobs.some((job) => !tenant.jobs.includes(job)));
    const checks = changed.map(async (plan) =>
      plan.setup.syncSpecs().catch((error: unknown) => {
        if (error instanceof InputError) throw error;
      }),
    );
    const done = new AbortController();
    await Promise.race([Promise.all(checks), pause(CHECK_MS, this.stop.signal, done.signal)]).finally(() =>
      done.abort(),
    );
    this.stop.signal.throwIfAborted();
  }

  /** A fault in the first config ends the process, as it ends `sync`. A later one must not stop the other tenants. */
  private onJobError(job: Job, error: unknown, hasCaughtUp: boolean): void {
    const isAtStart = !hasCaughtUp && this.firstJobs.has(job) && performance.now() - this.startedAtMs < START_MS;
    if (error instanceof InputError && !isAtStart) {
      const owners = [...this.tenants.values()].filter(({ jobs }) => jobs.some(({ key }) => key === job.key));
      this.services.metrics.recordReload(
        owners.map(({ name }) => name),
        'rejected',
      );
      this.options.log.error(`${job.key} is stopped until the next reload: ${error.message}`);
      return;
    }
    this.fatal ??= { error };
    this.stop.abort();
  }
}
