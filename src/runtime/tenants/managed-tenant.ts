import type { Logger } from 'pino';
import { TenantBundles } from '../../bundle/controller/tenant-bundles.js';
import type { Observer } from '../../converge/observer.js';
import type { WatchStatus } from '../../converge/record/watch.js';
import { runGateway } from '../../gateway/gateway.js';
import { onAbort, unlessAborted } from '../../kube/abort.js';
import { explainError, hasCode } from '../../kube/errors.js';
import { LimitError } from '../../kube/informer/budget.js';
import type { OlderView } from '../../kube/informer/revision-history.js';
import type { ClusterConnection } from '../../mirror/cache/cluster-connection.js';
import { recordName } from '../../mirror/mapping/names.js';
import { TenantMirror, type TenantOptions } from '../../mirror/tenant/tenant-mirror.js';
import { systemClock } from '../../queue/clock.js';
import type { WorkQueue } from '../../queue/queue.js';
import type { HeldLease } from '../election/held-lease.js';
import { LeaderElection } from '../election/leader-election.js';
import type { LeaseBalancer } from '../election/lease-balancer.js';
import { loggingObserver } from '../log.js';
import type { Metrics } from '../metrics.js';
import type { TenantSetup } from '../setup/setup.js';
import type { StartupLimiter } from './startup-limiter.js';
import { Supervisor, type JobSignals } from './supervisor.js';
import { needsLeadership, type TenantJob } from './tenant-jobs.js';
import { INITIAL_STATE, leadershipOf, nextState, type TenantEvent, type TenantMode } from './tenant-state.js';

/** What the tenants of a process share. */
export interface SharedServices {
  readonly queue: WorkQueue;
  readonly metrics: Metrics;
  readonly balancer: LeaseBalancer;
  readonly startupLimiter: StartupLimiter;
  readonly env: NodeJS.ProcessEnv;
  readonly log: Logger;
  readonly signal: AbortSignal;
  readonly onCaughtUp: (tenant: ManagedTenant) => void;
  readonly onJobError: (job: TenantJob, error: unknown) => void;
}

/** Runs the jobs of one tenant, and starts and stops them as its state changes. */
export class ManagedTenant {
  /** The jobs that the current config requires. Those that need leadership run only in a state that has it. */
  jobs: readonly TenantJob[] = [];
  /** The tenant's bundles, while their job is running. */
  bundles: TenantBundles | undefined;
  private election: LeaderElection | undefined;
  /** Set when the Lease was taken at an older revision. It is cleared after a mirror has recorded the brake. */
  private olderHostView: OlderView | undefined;
  private state = INITIAL_STATE;
  private readonly replicaJobs: Supervisor<TenantJob>;
  private readonly leaderJobs: Supervisor<TenantJob>;
  private readonly log: Logger;
  private readonly observer: Observer;

  constructor(
    readonly name: string,
    private readonly services: SharedServices,
  ) {
    const supervisor = (): Supervisor<TenantJob> =>
      new Supervisor({
        run: async (job, signals) => this.runJob(job, signals),
        onError: (job, error) => {
          if (job.kind === 'mirror') this.transition({ is: 'mirrorFailed', reason: explainError(error) });
          services.onJobError(job, error);
        },
        signal: services.signal,
      });
    this.replicaJobs = supervisor();
    this.leaderJobs = supervisor();
    this.log = services.log.child({ tenant: name });
    const observer = services.metrics.countingObserver(name, loggingObserver(this.log));
    const caughtUp = (): void => {
      services.onCaughtUp(this);
      observer.caughtUp?.();
    };
    this.observer = { ...observer, caughtUp };
  }

  /** Whether this replica is the one that writes for the tenant. */
  get isLeader(): boolean {
    return leadershipOf(this.state) !== undefined;
  }

  get mirror(): TenantMirror | undefined {
    return this.state.is === 'running' ? this.state.mirror : undefined;
  }

  get isReady(): boolean {
    switch (this.state.is) {
      case 'standby':
      case 'stopping':
        return this.election?.isWatching ?? false;
      case 'starting':
      case 'failed':
        return false;
      case 'running':
        return this.state.mirror.isReady && (this.bundles?.isReady ?? true);
    }
  }

  get deadWatches(): string[] {
    const lease = this.election?.isWatching === false ? ['its Lease in the host'] : [];
    if (!this.isLeader) return lease;
    const dead = this.watches.filter(({ state }) => state.phase !== 'watching').map(({ subject }) => subject);
    return [...lease, ...(this.mirror?.watches ? [] : ['any kind, because the mirror has not started yet']), ...dead];
  }

  get hasPermanentWatchErrors(): boolean {
    const errors = this.watches.flatMap(({ state }) => (state.phase === 'failing' ? [state.error] : []));
    return errors.length > 0 && errors.every((error) => error instanceof LimitError || hasCode(error, 403, 404));
  }

  /** Makes these the tenant's jobs. Resolves when the jobs that are no longer required have ended. */
  async update(jobs: readonly TenantJob[]): Promise<void> {
    this.jobs = jobs;
    // Stop an outdated election first. That drains its Lease at once, so no new job starts under that Lease.
    const replicaJobsEnded = this.replicaJobs.update(jobs.filter((job) => !needsLeadership(job)));
    this.transition({ is: 'configured', mode: this.mode });
    await Promise.all([replicaJobsEnded, this.updateLeaderJobs()]);
  }

  private get watches(): WatchStatus[] {
    return [...(this.mirror?.watches ?? []), ...(this.bundles?.recordWatches ?? [])];
  }

  private get mode(): TenantMode {
    if (this.jobs.length === 0) return 'removed';
    return this.jobs.some(({ kind }) => kind === 'lease') ? 'election' : 'noElection';
  }

  private transition(event: TenantEvent): void {
    const state = nextState(this.state, event);
    if (state !== this.state) this.log.debug({ state: state.is, reason: state.reason }, 'state changed');
    this.state = state;
  }

  private async updateLeaderJobs(): Promise<void> {
    await this.leaderJobs.update(this.isLeader ? this.jobs.filter(needsLeadership) : []);
  }

  private async runJob(job: TenantJob, { signal, forceStop }: JobSignals): Promise<void> {
    const { log, observer } = this;
    const { setup } = job;
    if (job.kind === 'lease') return this.runElection(setup, job.durationMs, signal);
    if (job.kind === 'gateway') {
      const connections = this.connectionsFor(setup, forceStop, undefined);
      return runGateway({ ...setup, ...connections, gateway: job.gateway, observer, log, signal });
    }
    const leadership = leadershipOf(this.state);
    if (!leadership) return;
    const { queue, env, metrics } = this.services;
    const connections = this.connectionsFor(setup, forceStop, leadership.by === 'lease' ? leadership.lease : undefined);
    const { rules } = job;
    const options = {
      ...setup,
      ...connections,
      mode: 'run',
      rules,
      queue,
      clock: systemClock,
      observer,
      signal,
    } as const;
    if (job.kind === 'mirror') {
      while (!signal.aborted) await this.runMirror(options, forceStop);
      return;
    }
    const onRecreated = (kind: string): void => metrics.countRecreated(this.name, kind);
    this.bundles = new TenantBundles({ ...options, env, log, onRecreated });
    await unlessAborted(this.bundles.run(), forceStop).finally(() => (this.bundles = undefined));
  }

  /** Runs the mirror until the signal aborts, or until its sync specs are out of date. */
  private async runMirror(options: TenantOptions, forceStop: AbortSignal): Promise<void> {
    const { metrics, startupLimiter } = this.services;
    const stop = new AbortController();
    const { signal } = stop;
    const stopListening = onAbort([options.signal], (reason) => stop.abort(reason));
    let whyOutdated = '';
    const onOutdated = (reason: string): void => {
      whyOutdated = reason;
      this.log.info(`${reason}, so the mirror starts again`);
      stop.abort();
    };
    const { olderHostView } = this;
    const onLag = metrics.lagRecorder(this.name);
    const mirror = new TenantMirror({ ...options, olderHostView, onLag, onOutdated, signal });
    try {
      await startupLimiter.waitForTurn(() => mirror.isReady, signal);
      this.transition({ is: 'mirrorStarted', mirror });
      await unlessAborted(mirror.run(), forceStop);
    } finally {
      stopListening();
      if (mirror.watches && this.olderHostView === olderHostView) this.olderHostView = undefined;
      const reason = options.signal.aborted ? 'its settings have changed' : whyOutdated;
      this.transition({ is: 'mirrorEnded', mirror, reason });
    }
  }

  private async runElection({ host, tenant }: TenantSetup, durationMs: number, signal: AbortSignal): Promise<void> {
    const { balancer } = this.services;
    this.election = new LeaderElection({
      tenant: this.name,
      cluster: host.client.cluster,
      watchTimeoutMs: host.watchTimeoutMs,
      durationMs,
      name: recordName(tenant),
      balancer,
      lead: async (lease) => this.lead(lease),
      onOlderView: (view) => (this.olderHostView = view),
      log: (message) => this.log.info({ replica: balancer.identity }, message),
      onError: (message) => this.observer.failed(message),
    });
    await this.election.run(signal).finally(() => (this.election = undefined));
  }

  /** Runs the leader's jobs while the Lease is held, and resolves when they have ended. */
  private async lead(lease: HeldLease): Promise<void> {
    this.transition({ is: 'leaseAcquired', lease });
    const draining = new Promise<void>((resolve) => {
      onAbort([lease.draining], (reason) => {
        this.transition({ is: 'leaseDraining', reason: explainError(reason) });
        resolve();
      });
    });
    await this.updateLeaderJobs();
    await draining;
    await this.updateLeaderJobs();
    this.transition({ is: 'drained', mode: this.mode });
    // The jobs start again here if a reload has turned leader election off.
    await this.updateLeaderJobs();
  }

  /**
   * Returns the tenant's clusters for one job. Writes are counted, and none is sent after `forceStop` or after the
   * Lease has ended. So a job that hangs, for example on a shared read of schemas, need not be waited for.
   */
  private connectionsFor(
    setup: TenantSetup,
    forceStop: AbortSignal,
    heldLease: HeldLease | undefined,
  ): Record<'host' | 'virtual', ClusterConnection> {
    const closed = new AbortController();
    onAbort([forceStop, heldLease?.ended], (reason) => closed.abort(reason));
    const connectionTo = (side: 'host' | 'virtual'): ClusterConnection => ({
      ...setup[side],
      client: setup[side].client.usedBy({
        signal: closed.signal,
        beforeWrite: () => heldLease?.assertHeld(),
        afterWrite: this.services.metrics.writeCounter(this.name, side),
      }),
    });
    return { host: connectionTo('host'), virtual: connectionTo('virtual') };
  }
}
