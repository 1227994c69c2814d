import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import type { Logger } from 'pino';
import { pause } from '../../kube/abort.js';
import { WorkQueue } from '../../queue/queue.js';
import { InputError } from '../../yaml/input-error.js';
import { LeaseBalancer } from '../election/lease-balancer.js';
import { HealthProbes } from '../health.js';
import { Metrics } from '../metrics.js';
import type { ClusterClients } from '../setup/cluster-clients.js';
import type { Setup, TenantSetup } from '../setup/setup.js';
import { ManagedTenant, type SharedServices } from './managed-tenant.js';
import { StartupLimiter } from './startup-limiter.js';
import { isSameJob, jobsOf, type TenantJob } from './tenant-jobs.js';

export interface TenantManagerOptions {
  readonly clients: ClusterClients;
  readonly concurrency: number;
  readonly env: NodeJS.ProcessEnv;
  readonly log: Logger;
  /** Stops every tenant. */
  readonly signal: AbortSignal;
  /** Called with an error that must end the process. */
  readonly onFatal: (error: unknown) => void;
}

/** The keys of the jobs that a config has added or changed, and of those that it has removed. */
export interface JobChanges {
  readonly started: string[];
  readonly stopped: string[];
}

/** How long a reload waits for hosts to confirm their resources. A host that hangs must not delay other tenants. */
const VALIDATION_TIMEOUT_MS = 5_000;
/** An error that appears later than this, as after a failover or an outage, no longer counts as a startup error. */
const STARTUP_MS = 60_000;

/** Keeps the process's tenants equal to those of the config. It restarts only the jobs whose settings change. */
export class TenantManager {
  private readonly tenants = new Map<string, ManagedTenant>();
  readonly metrics = new Metrics(this.tenants);
  readonly health = new HealthProbes(this.tenants);
  private readonly services: SharedServices;
  private readonly startedAtMs = performance.now();
  /** The jobs of the first config, until their tenant has caught up. */
  private startupJobs = new WeakSet<TenantJob>();

  constructor(private readonly options: TenantManagerOptions) {
    const { env, log, signal, concurrency } = options;
    this.services = {
      env,
      log,
      signal,
      queue: new WorkQueue({ concurrency }),
      metrics: this.metrics,
      balancer: new LeaseBalancer(`${hostname()}_${randomBytes(4).toString('hex')}`),
      startupLimiter: new StartupLimiter(),
      onCaughtUp: ({ jobs }) => {
        for (const job of jobs) this.startupJobs.delete(job);
      },
      onJobError: (job, error) => this.onJobError(job, error),
    };
  }

  async start(setup: Setup): Promise<void> {
    const jobs = this.jobsFor(setup);
    this.startupJobs = new WeakSet(jobs);
    await this.setJobs(jobs);
  }

  /** Applies a new config. If a host shows that it is invalid, this throws an `InputError` and changes nothing. */
  async reload(setup: Setup): Promise<JobChanges> {
    await this.validate(setup);
    return this.setJobs(this.jobsFor(setup));
  }

  /** Records that the config could not be reloaded, and closes the clients that were opened for it. */
  rejectReload(): void {
    this.closeUnusedClients();
    this.metrics.recordReload(this.tenants.keys(), 'rejected');
  }

  /** Resolves when every job has ended. */
  async stop(): Promise<void> {
    await this.setJobs([]);
  }

  private get jobs(): TenantJob[] {
    return [...this.tenants.values()].flatMap(({ jobs }) => jobs);
  }

  /** Lists the jobs of every tenant. An unchanged job is the same object as before, so it keeps running. */
  private jobsFor({ tenants, config }: Setup): TenantJob[] {
    return tenants.flatMap((setup) => {
      const current = this.tenants.get(setup.tenant.name)?.jobs ?? [];
      const jobs = jobsOf(this.withSharedWatches(setup, tenants), config);
      return jobs.map((job) => current.find((old) => isSameJob(old, job)) ?? job);
    });
  }

  /** Tenants on the same host share one watch of each resource. */
  private withSharedWatches(setup: TenantSetup, all: readonly TenantSetup[]): TenantSetup {
    const { client } = setup.host;
    if (!all.some((other) => other !== setup && other.host.client === client)) return setup;
    return { ...setup, host: { ...setup.host, watches: this.options.clients.watchesOf(client) } };
  }

  private async setJobs(after: readonly TenantJob[]): Promise<JobChanges> {
    const before = this.jobs;
    for (const name of after.map(({ setup }) => setup.tenant.name))
      if (!this.tenants.has(name)) this.tenants.set(name, new ManagedTenant(name, this.services));
    // Record this before the jobs start, because a job may still find an error in its settings.
    this.metrics.recordReload(this.tenants.keys(), 'accepted');
    await Promise.all(
      [...this.tenants.values()].map(async (tenant) => {
        const jobs = after.filter(({ setup }) => setup.tenant.name === tenant.name);
        if (jobs.length === 0) this.tenants.delete(tenant.name);
        await tenant.update(jobs);
        if (jobs.length === 0) await this.metrics.removeTenant(tenant.name);
      }),
    );
    this.closeUnusedClients();
    return {
      started: after.filter((job) => !before.includes(job)).map(({ key }) => key),
      stopped: before.map(({ key }) => key).filter((key) => !after.some((job) => job.key === key)),
    };
  }

  private closeUnusedClients(): void {
    this.options.clients.closeAllBut(new Set(this.jobs.flatMap(({ clients }) => clients)));
  }

  /** Asks the hosts about the resources of each changed tenant. An unreachable host does not make a config invalid. */
  private async validate(setup: Setup): Promise<void> {
    const { signal } = this.options;
    const current = new Set(this.jobs);
    const changed = new Set(this.jobsFor(setup).flatMap((job) => (current.has(job) ? [] : job.setup)));
    const checks = [...changed].map(async (tenant) =>
      tenant.syncSpecs().catch((error: unknown) => {
        if (error instanceof InputError) throw error;
      }),
    );
    const done = new AbortController();
    const timeout = pause(VALIDATION_TIMEOUT_MS, signal, done.signal);
    await Promise.race([Promise.all(checks), timeout]).finally(() => done.abort());
    signal.throwIfAborted();
  }

  /** An error in the first config ends the process, as it ends `sync`. A later one stops only its own job. */
  private onJobError(job: TenantJob, error: unknown): void {
    const isAtStartup = this.startupJobs.has(job) && performance.now() - this.startedAtMs < STARTUP_MS;
    if (isAtStartup || !(error instanceof InputError)) {
      this.options.onFatal(error);
      return;
    }
    this.metrics.recordReload([job.setup.tenant.name], 'rejected');
    this.options.log.error(`${job.key} is stopped until the next reload: ${error.message}`);
  }
}
