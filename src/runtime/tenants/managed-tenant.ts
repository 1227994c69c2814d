import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import { TenantBundles } from '../../bundle/controller/tenant-bundles.js';
import type { Config } from '../../config/schema.js';
import { systemClock } from '../../queue/clock.js';
import type { WorkQueue } from '../../queue/queue.js';
import type { Observer } from '../../converge/entry.js';
import type { ClusterClient } from '../../converge/cluster-client.js';
import { runGateway } from '../../gateway/gateway.js';
import { onAbort, unlessAborted } from '../../kube/abort.js';
import type { ClusterConnection } from '../../mirror/cache/resource-syncer.js';
import { recordName } from '../../mirror/mapping/names.js';
import { TenantMirror, type TenantOptions } from '../../mirror/tenant.js';
import { LeaderElection } from '../election/leader-election.js';
import type { LeaseBalancer } from '../election/lease-balancer.js';
import type { HeldLease } from '../election/held-lease.js';
import { loggingObserver } from '../log.js';
import type { Metrics } from '../metrics.js';
import type { TenantSetup } from '../setup/setup.js';
import type { StartupLimiter } from './startup-limiter.js';
import { Supervisor, type Job } from './supervisor.js';

/** What the tenants of a process share. */
export interface SharedServices {
  readonly queue: WorkQueue;
  readonly metrics: Metrics;
  readonly balancer: LeaseBalancer;
  readonly starts: StartupLimiter;
  readonly env: NodeJS.ProcessEnv;
  readonly log: Logger;
  readonly signal: AbortSignal;
  readonly onError: (job: Job, error: unknown, hasCaughtUp: boolean) => void;
}

export interface TenantJob extends Job {
  readonly needsLease: boolean;
  /** It is started anew when one of these two changes. */
  readonly settings: unknown;
  readonly clients: readonly ClusterClient[];
}

const isSame = (a: TenantJob, b: TenantJob): boolean =>
  a.key === b.key &&
  isDeepStrictEqual(a.settings, b.settings) &&
  a.clients.every((client, at) => client === b.clients[at]);

interface Parts {
  mirror?: TenantMirror | undefined;
  bundles?: TenantBundles | undefined;
  election?: LeaderElection | undefined;
}

/** One tenant in a running process: its jobs, and when they may run. */
export class ServedTenant {
  /** Those that run now. */
  readonly parts: Parts = {};
  jobs: readonly TenantJob[] = [];
  private readonly always: Supervisor;
  private readonly writing: Supervisor;
  private readonly log: Logger;
  private readonly observer: Observer;
  private heldLease: HeldLease | undefined;
  private hasCaughtUp = false;

  constructor(
    readonly name: string,
    private readonly services: SharedServices,
  ) {
    const onError = (job: Job, error: unknown): void => services.onError(job, error, this.hasCaughtUp);
    this.always = new Supervisor(services.signal, onError);
    this.writing = new Supervisor(services.signal, onError);
    this.log = services.log.child({ tenant: name });
    const observer = services.metrics.countingObserver(name, loggingObserver(this.log));
    const caughtUp = (): void => {
      this.hasCaughtUp = true;
      observer.caughtUp?.();
    };
    this.observer = { ...observer, caughtUp };
  }

  /** Whether this replica is the one to write for the tenant. */
  get leads(): boolean {
    return this.heldLease
      ? !this.heldLease.draining.aborted
      : !this.jobs.some(({ key }) => key === this.keyOf('lease'));
  }

  get isReady(): boolean {
    const { mirror, bundles, election } = this.parts;
    return this.leads ? mirror?.isReady === true && bundles?.isReady !== false : election?.isWatching === true;
  }

  get deadWatches(): string[] {
    const { mirror, election } = this.parts;
    const lease = election?.isWatching === false ? ['its Lease in the host'] : [];
    return this.leads ? [...lease, ...(mirror?.deadWatches ?? ['anything yet'])] : lease;
  }

  get hasPermanentWatchErrors(): boolean {
    return this.parts.mirror?.isTurnedAway === true;
  }

  /** The jobs that a reading of the config calls for. One that has not changed is the same object as before. */
  jobsFor(setup: TenantSetup, config: Config): TenantJob[] {
    const { bundles, gateway, ...tenant } = setup.tenant;
    const { queue, env } = this.services;
    const { log, observer } = this;
    const { replaceRules, immutableFields, leaderElection } = config;
    const rules = { replaceRules, immutableFields };
    const host = tenant.host ?? config.host;
    const settings = { ...tenant, gateway, host, rules, leaderElection };
    const clients = [setup.host.client, setup.virtual.client];
    const shared = { ...setup, mode: 'run', rules, queue, clock: systemClock, observer } as const;
    const job = (part: string, own: Omit<TenantJob, 'key' | 'clients'> & { clients?: ClusterClient[] }): TenantJob => ({
      key: this.keyOf(part),
      clients,
      ...own,
    });
    const jobs = [
      job('mirror', {
        settings,
        needsLease: true,
        run: async (signal, forceStop) => {
          const options = { ...shared, ...this.connectionsFor(setup, forceStop, this.heldLease), signal };
          while (!signal.aborted) await this.runMirror(options, forceStop);
        },
      }),
      bundles.length > 0 &&
        job('bundles', {
          settings: { ...settings, bundles },
          needsLease: true,
          run: async (signal, forceStop) => {
            const part = new TenantBundles({
              ...shared,
              ...this.connectionsFor(setup, forceStop, this.heldLease),
              env,
              log,
              signal,
            });
            return this.runPart('bundles', part, unlessAborted(part.run(), forceStop));
          },
        }),
      gateway !== undefined &&
        job('gateway', {
          settings: { ...tenant, gateway, host },
          needsLease: false,
          run: async (signal, forceStop) =>
            runGateway({ ...setup, ...this.connectionsFor(setup, forceStop), gateway, observer, log, signal }),
        }),
      leaderElection &&
        job('lease', {
          settings: [host, tenant.hostNamespace, leaderElection],
          clients: [setup.host.client],
          needsLease: false,
          run: async (signal) => {
            const election = this.electionOn(setup, leaderElection.leaseDuration.ms);
            return this.runPart('election', election, election.run(signal));
          },
        }),
    ];
    return jobs.filter((one) => one !== false).map((one) => this.jobs.find((old) => isSame(old, one)) ?? one);
  }

  /** Resolves when the jobs that are no longer called for have ended. */
  async update(jobs: readonly TenantJob[]): Promise<void> {
    this.jobs = jobs;
    // This order, since a Lease that is given up ends its term at once, and no new job may start in that.
    await Promise.all([this.always.update(jobs.filter(({ needsLease }) => !needsLease)), this.updateWriting()]);
  }

  private keyOf(part: string): string {
    return `${this.name}/${part}`;
  }

  private async updateWriting(): Promise<void> {
    await this.writing.update(this.leads ? this.jobs.filter(({ needsLease }) => needsLease) : []);
  }

  /** Until the signal, or until a CRD of the host has changed. */
  private async runMirror(options: TenantOptions, forceStop: AbortSignal): Promise<void> {
    const { metrics, starts } = this.services;
    const ending = new AbortController();
    const { signal } = ending;
    const stopListening = onAbort([options.signal], (reason) => ending.abort(reason));
    const onOutdated = (): void => {
      this.log.info('a CRD has changed, so the mirror starts again');
      ending.abort();
    };
    const mirror = new TenantMirror({ ...options, onLag: metrics.lagRecorder(this.name), onOutdated, signal });
    const running = starts.waitForTurn(() => mirror.isReady, signal).then(async () => mirror.run());
    await this.runPart('mirror', mirror, unlessAborted(running, forceStop)).finally(stopListening);
  }

  private async runPart<Key extends keyof Parts>(key: Key, part: Parts[Key], running: Promise<void>): Promise<void> {
    this.parts[key] = part;
    try {
      await running;
    } finally {
      this.parts[key] = undefined;
    }
  }

  private electionOn({ host, tenant }: TenantSetup, durationMs: number): LeaderElection {
    return new LeaderElection({
      tenant: this.name,
      cluster: host.client.cluster,
      watchTimeoutMs: host.watchTimeoutMs,
      durationMs,
      name: recordName(tenant),
      balancer: this.services.balancer,
      lead: async (heldLease) => {
        this.heldLease = heldLease;
        await this.updateWriting();
        await new Promise((resolve) => onAbort([heldLease.draining], resolve));
        await this.updateWriting();
        this.heldLease = undefined;
        // The config may have turned the election off.
        if (this.leads) await this.updateWriting();
      },
      log: (message) => this.log.info({ replica: this.services.balancer.identity }, message),
      onError: (message) => this.observer.failed(message),
    });
  }

  /**
   * The tenant's clusters for one job: its writes are counted, and none is sent once the job is cut or the term over.
   * So a job that is cut need not be waited for, as when it hangs on a read of schemas, which is shared and goes on.
   */
  private connectionsFor(
    setup: TenantSetup,
    forceStop: AbortSignal,
    heldLease?: HeldLease,
  ): Record<'host' | 'virtual', ClusterConnection> {
    const closed = new AbortController();
    onAbort([forceStop, heldLease?.ended], (reason) => closed.abort(reason));
    const end = (side: 'host' | 'virtual'): ClusterConnection => ({
      ...setup[side],
      client: setup[side].client.usedBy({
        signal: closed.signal,
        beforeWrite: () => heldLease?.assertHeld(),
        afterWrite: this.services.metrics.writeCounter(this.name, side),
      }),
    });
    return { host: end('host'), virtual: end('virtual') };
  }
}
