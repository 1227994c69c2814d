import { collectDefaultMetrics, Counter, Gauge, Histogram, Registry } from 'prom-client';
import type { BundleHealth } from '../bundle/controller/controller.js';
import type { TenantBundles } from '../bundle/controller/tenant-bundles.js';
import type { ObjectOutcome, Observer } from '../converge/observer.js';
import type { RequestScope } from '../kube/client/request-scope.js';
import type { TenantMirror } from '../mirror/tenant/tenant-mirror.js';
import type { TenantHealth } from './health.js';
import { actionOf, isUnchanged } from './report.js';

/** The state of a tenant that the gauges read. */
export interface TenantGauges extends TenantHealth {
  readonly isLeader: boolean;
  readonly mirror: TenantMirror | undefined;
  readonly bundles: TenantBundles | undefined;
}

const COUNTERS = {
  converged: ['Objects converged, by what that took.', 'kind', 'action'],
  plans: ['Plans that the mirror has made.', 'kind'],
  writes: ['Attempts at a write, dry runs among them.', 'cluster', 'verb', 'outcome'],
  skipped_writes: ['Objects that were compared and needed no write.', 'kind'],
  drift_reverted: ['Corrections of drift.', 'kind'],
  drift_reported: ['Drift that was reported and left as it is.', 'kind'],
  replaces: ['Objects replaced for an immutable field.', 'kind', 'strategy'],
  errors: ['Errors that left work to be retried.'],
} as const;

function countBlocked({ mirror, bundles }: TenantGauges): number | undefined {
  const counts = [...(mirror ? [mirror] : []), ...(bundles?.health ?? [])].map(({ blockedObjects }) => blockedObjects);
  return counts.length > 0 ? counts.reduce((sum, count) => sum + count) : undefined;
}

const toSeconds = (ms: number | undefined): number | undefined => (ms === undefined ? undefined : ms / 1000);

/** A gauge has no series for a tenant if `read` returns undefined, as on a standby replica. */
const GAUGES: Record<string, [help: string, read: (tenant: TenantGauges) => number | boolean | undefined]> = {
  ready: ['Whether every cache is current, or on a standby the watch of the Lease.', ({ isReady }) => isReady],
  leader: ['Whether this replica writes for the tenant.', ({ isLeader }) => isLeader],
  dead_watches: ['Watches that are not running.', ({ deadWatches }) => deadWatches.length],
  queue_depth: ['Objects that wait for their turn.', ({ mirror }) => mirror?.queueDepth],
  cached_objects: ['Objects that count towards limits.objects.', ({ mirror }) => mirror?.budget.total.objects],
  cached_bytes: ['Bytes that count towards limits.bytes.', ({ mirror }) => mirror?.budget.total.bytes],
  brake_set: [
    'Whether the deletion brake holds back deletes and overwrites.',
    ({ mirror }) => mirror && mirror.brake.reason !== undefined,
  ],
  blocked_objects: ['Objects of the mirror and of bundles that are blocked or refused.', countBlocked],
  last_snapshot_timestamp_seconds: [
    'When the newest complete snapshot was taken.',
    ({ mirror }) => toSeconds(mirror?.snapshotTimes.lastMs),
  ],
  last_snapshot_unread_volumes: [
    'PVCs that hold data which the newest complete snapshot lacks, wholly or in part.',
    ({ mirror }) => mirror?.unreadVolumeCount,
  ],
  snapshot_due_timestamp_seconds: [
    "When snapshots.maxAge ends, counted from the newest snapshot or else from the tenant's first start.",
    ({ mirror }) => toSeconds(mirror?.snapshotTimes.dueMs),
  ],
};

const BUNDLE_GAUGES: Record<string, [help: string, read: (bundle: BundleHealth) => number | boolean]> = {
  bundle_failed: [
    "Whether the bundle's last run failed, or an error keeps it from running or from repairing drift.",
    ({ isFailed }) => isFailed,
  ],
  bundle_skipped_hooks: ['Helm hooks of the bundle that are not run.', ({ skippedHooks }) => skippedHooks],
};

const LAG_BUCKETS = [0.005, 0.025, 0.1, 0.5, 2.5, 10, 60];

/** Labels are tenants, bundles, kinds and fixed words only, so the config bounds their number. */
export class Metrics {
  readonly registry = new Registry();
  private readonly counters = new Map<string, Counter>();
  private readonly lag: Histogram<'tenant'>;
  private readonly lastReload: Gauge<'tenant'>;

  constructor(tenants: ReadonlyMap<string, TenantGauges>) {
    const registers = [this.registry];
    for (const [name, [help, ...labels]] of Object.entries(COUNTERS)) {
      const labelNames = ['tenant', ...labels];
      this.counters.set(name, new Counter({ name: `vcsync_${name}_total`, help, labelNames, registers }));
    }
    this.lag = new Histogram({
      name: 'vcsync_lag_seconds',
      help: 'From when a change was seen to the end of the work on it.',
      labelNames: ['tenant'],
      buckets: LAG_BUCKETS,
      registers,
    });
    this.lastReload = new Gauge({
      name: 'vcsync_config_last_reload_successful',
      help: 'Whether the config file, as it was last read, is in force for the tenant.',
      labelNames: ['tenant'],
      registers,
    });
    new Gauge({
      name: 'vcsync_not_mirrored_objects',
      help: 'Ingresses, NetworkPolicies and PodDisruptionBudgets whose kind is not mirrored.',
      labelNames: ['tenant', 'kind'],
      registers,
      collect() {
        this.reset();
        for (const [tenant, { mirror }] of tenants)
          for (const { kind, count } of mirror?.unmirroredCounts ?? []) this.set({ tenant, kind }, count);
      },
    });
    for (const [name, [help, read]] of Object.entries(BUNDLE_GAUGES)) {
      new Gauge({
        name: `vcsync_${name}`,
        help,
        labelNames: ['tenant', 'bundle'],
        registers,
        collect() {
          this.reset();
          for (const [tenant, { bundles }] of tenants)
            for (const bundle of bundles?.health ?? []) this.set({ tenant, bundle: bundle.name }, Number(read(bundle)));
        },
      });
    }
    for (const [name, [help, read]] of Object.entries(GAUGES)) {
      new Gauge({
        name: `vcsync_${name}`,
        help,
        registers,
        labelNames: ['tenant'],
        collect() {
          this.reset();
          for (const [tenant, gauges] of tenants) {
            const value = read(gauges);
            if (value !== undefined) this.set({ tenant }, Number(value));
          }
        },
      });
    }
  }

  /** Adds Node's process metrics. They use some CPU even when idle, so call this only if metrics are served. */
  addProcessMetrics(): void {
    collectDefaultMetrics({ register: this.registry, eventLoopMonitoringPrecision: 1000 });
  }

  countingObserver(tenant: string, inner: Observer): Observer {
    return {
      ...inner,
      converged: (entry) => {
        this.countOutcome(tenant, entry);
        inner.converged(entry);
      },
      planned: (kind, count) => this.count('plans', { tenant, kind }, count),
      failed: (message, about) => {
        this.count('errors', { tenant });
        inner.failed(message, about);
      },
    };
  }

  writeCounter(tenant: string, cluster: string): RequestScope['afterWrite'] {
    return (verb, outcome) => this.count('writes', { tenant, cluster, verb, outcome });
  }

  lagRecorder(tenant: string): (ms: number) => void {
    return (ms) => this.lag.observe({ tenant }, ms / 1000);
  }

  /** Counts a deleted object that a bundle has created again. */
  countRecreated(tenant: string, kind: string): void {
    this.count('drift_reverted', { tenant, kind });
  }

  recordReload(tenants: Iterable<string>, outcome: 'accepted' | 'rejected'): void {
    for (const tenant of tenants) this.lastReload.set({ tenant }, Number(outcome === 'accepted'));
  }

  /** Drops the series of a tenant that has left the config. */
  async removeTenant(tenant: string): Promise<void> {
    this.lag.remove({ tenant });
    this.lastReload.remove({ tenant });
    for (const counter of this.counters.values())
      for (const { labels } of (await counter.get()).values) if (labels.tenant === tenant) counter.remove(labels);
  }

  private countOutcome(tenant: string, entry: ObjectOutcome): void {
    const { kind, outcome } = entry;
    const { change, waiting, newProblems } = outcome;
    if (outcome.notMirrored) return;
    const action = waiting === undefined ? (actionOf(entry) ?? (isUnchanged(entry) ? 'none' : 'failed')) : 'wait';
    this.count('converged', { tenant, kind, action });
    if (action === 'none') this.count('skipped_writes', { tenant, kind });
    if (action === 'replace') this.count('replaces', { tenant, kind, strategy: change?.strategy ?? '' });
    if (change?.drift !== undefined) this.count('drift_reverted', { tenant, kind });
    if (newProblems.some(({ state }) => state === 'drifted')) this.count('drift_reported', { tenant, kind });
  }

  private count(name: keyof typeof COUNTERS, labels: Record<string, string>, amount = 1): void {
    this.counters.get(name)?.inc(labels, amount);
  }
}
