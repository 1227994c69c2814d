/** The state of a tenant that the health endpoints read. */
export interface TenantHealth {
  readonly name: string;
  readonly isReady: boolean;
  /** The watches that are not running, each with its cluster and resource. */
  readonly deadWatches: readonly string[];
  /** Whether each dead watch fails for a reason that a restart cannot fix, such as a limit or an RBAC permission. */
  readonly hasPermanentWatchErrors: boolean;
}

export interface ProbeResult {
  readonly ok: boolean;
  readonly lines: readonly string[];
}

/** This is longer than any backoff of a watch, so a cluster that has recovered has been retried by then. */
const LIVENESS_TIMEOUT_MS = 120_000;

const deadWatchLines = (tenants: readonly TenantHealth[]): string[] =>
  tenants.flatMap(({ name, deadWatches }) => deadWatches.map((watch) => `${name}: no watch of ${watch}`));

export class HealthProbes {
  private allDeadSinceMs: number | undefined;

  constructor(
    private readonly tenants: ReadonlyMap<string, TenantHealth>,
    private readonly nowMs: () => number = () => performance.now(),
  ) {}

  /** Fails only if every tenant has had dead watches for a long time. A restart may then help, and harms no tenant. */
  liveness(): ProbeResult {
    const all = [...this.tenants.values()];
    const isAllDead = all.length > 0 && all.every((one) => one.deadWatches.length > 0 && !one.hasPermanentWatchErrors);
    this.allDeadSinceMs = isAllDead ? (this.allDeadSinceMs ?? this.nowMs()) : undefined;
    const ok = this.nowMs() - (this.allDeadSinceMs ?? Infinity) < LIVENESS_TIMEOUT_MS;
    return { ok, lines: [ok ? 'ok' : 'no tenant has had all of its watches for two minutes', ...deadWatchLines(all)] };
  }

  /** Reports on every tenant, or on the named one. Returns undefined if there is no tenant of that name. */
  readiness(name?: string): ProbeResult | undefined {
    if (name !== undefined && !this.tenants.has(name)) return undefined;
    const unready = [...this.tenants.values()].filter((one) => (name ?? one.name) === one.name && !one.isReady);
    if (unready.length === 0) return { ok: true, lines: ['ok'] };
    return {
      ok: false,
      lines: [`not ready: ${unready.map((one) => one.name).join(', ')}`, ...deadWatchLines(unready)],
    };
  }
}
