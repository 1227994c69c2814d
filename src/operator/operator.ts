// The operator's process: the election of a leader, the health endpoints and the metrics.
import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import type { Logger } from 'pino';
import type { ListenAddress } from '../config/schema.js';
import { ClusterClient } from '../converge/cluster-client.js';
import type { Observer } from '../converge/observer.js';
import { onAbort } from '../kube/abort.js';
import type { Cluster } from '../kube/client/cluster.js';
import { hasCode } from '../kube/errors.js';
import type { HeldLease } from '../runtime/election/held-lease.js';
import { LeaderElection } from '../runtime/election/leader-election.js';
import { LeaseBalancer } from '../runtime/election/lease-balancer.js';
import { HealthProbes, type TenantHealth } from '../runtime/health.js';
import { serveHealthAndMetrics } from '../runtime/http-server.js';
import { loggingObserver } from '../runtime/log.js';
import { TenantController } from './controller/controller.js';
import type { Chart } from './install/chart.js';
import { OperatorMetrics } from './metrics.js';

const LEASE_NAME = 'vcsync-operator';
const LEASE_DURATION_MS = 15_000;
const WATCH_TIMEOUT_MS = 60_000;
/** How long running reconciles may take to finish once the operator is told to stop. */
const DRAIN_MS = 5_000;

export interface OperatorOptions {
  readonly host: Cluster;
  /** The namespace of the Lease and of the operator's records. */
  readonly namespace: string;
  readonly chart: Chart;
  readonly listen: ListenAddress | undefined;
  readonly env: NodeJS.ProcessEnv;
  readonly log: Logger;
  readonly signal: AbortSignal;
}

class Operator implements TenantHealth {
  readonly name = 'operator';
  private controller: TenantController | undefined;
  private readonly metrics = new OperatorMetrics(() => this.controller);
  private readonly observer: Observer;
  private readonly election: LeaderElection;

  constructor(private readonly options: OperatorOptions) {
    const { host, namespace, log } = options;
    const balancer = new LeaseBalancer(`${hostname()}_${randomBytes(4).toString('hex')}`);
    this.observer = this.observerFor(log);
    this.election = new LeaderElection({
      tenant: 'the operator',
      cluster: host,
      name: { namespace, name: LEASE_NAME },
      durationMs: LEASE_DURATION_MS,
      watchTimeoutMs: WATCH_TIMEOUT_MS,
      balancer,
      lead: async (lease) => this.lead(lease),
      log: (message) => log.info({ replica: balancer.identity }, message),
      onError: (message) => this.observer.failed(message),
    });
  }

  /** A faulty Tenant does not make the operator unready. */
  get isReady(): boolean {
    return this.deadWatches.length === 0;
  }

  get deadWatches(): string[] {
    const ofController = this.controller?.watches.deadWatches.map(({ subject }) => subject) ?? [];
    return this.election.isWatching ? ofController : ['the Lease', ...ofController];
  }

  get hasPermanentWatchErrors(): boolean {
    const dead = this.controller?.watches.deadWatches ?? [];
    return dead.length > 0 && dead.every(({ state }) => state.phase === 'failing' && hasCode(state.error, 403, 404));
  }

  async run(): Promise<void> {
    const { listen, namespace, log, signal } = this.options;
    const health = new HealthProbes(new Map([[this.name, this]]));
    const server = listen && (await serveHealthAndMetrics(listen, health, this.metrics.registry));
    if (server) this.metrics.addProcessMetrics();
    log.info({ namespace, listen: server?.address() }, 'started');
    await this.election.run(signal).finally(() => server?.close().closeAllConnections());
    log.info('stopped');
  }

  private observerFor(log: Logger): Observer {
    const logging = loggingObserver(log);
    const failed: Observer['failed'] = (message, about) => {
      this.metrics.errors.inc();
      logging.failed(message, about);
    };
    return { ...logging, failed };
  }

  private async lead(lease: HeldLease): Promise<void> {
    const { host, namespace, chart, env, log } = this.options;
    const stop = new AbortController();
    let deadline: NodeJS.Timeout | undefined;
    onAbort([lease.ended], (reason) => stop.abort(reason));
    onAbort([lease.draining], () => (deadline = setTimeout(() => stop.abort(), DRAIN_MS)));
    const cluster = host.withScope({
      signal: stop.signal,
      beforeWrite: () => lease.assertHeld(),
      afterWrite: (verb, outcome) => this.metrics.writes.inc({ verb, outcome }),
    });
    this.controller = new TenantController({
      client: new ClusterClient(cluster),
      namespace,
      chart,
      env,
      log,
      observer: this.observer,
      observerFor: (tenant) => this.observerFor(log.child({ tenant })),
      onRender: () => this.metrics.renders.inc(),
      signal: lease.draining,
    });
    await this.controller.run();
    this.controller = undefined;
    clearTimeout(deadline);
    stop.abort();
  }
}

/** Runs until the signal aborts. Only the replica that holds the Lease watches and writes. */
export async function runOperator(options: OperatorOptions): Promise<void> {
  await new Operator(options).run();
}
