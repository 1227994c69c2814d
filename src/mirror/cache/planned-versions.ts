import type { Clock } from '../../queue/clock.js';

/**
 * Remembers the versions of each source and copy at the end of its last pass. Our own writes come back as watch events,
 * and these versions identify such events, so that they cause no further plan.
 */
export class PlannedVersions {
  private readonly planned = new Map<string, { readonly versions: string; readonly dueMs: number | undefined }>();
  /** Keys that must be planned whatever their versions are. */
  private readonly forced = new Set<string>();

  constructor(private readonly clock: Clock) {}

  force(key: string): void {
    this.forced.add(key);
  }

  /** Returns a result for the queue if the key needs no plan now. */
  upToDate(key: string, versions: string): { readonly requeueAfterMs: number | undefined } | undefined {
    const planned = this.planned.get(key);
    if (planned?.versions !== versions || this.forced.has(key)) return undefined;
    const requeueAfterMs = planned.dueMs === undefined ? undefined : planned.dueMs - this.clock.nowMs();
    return requeueAfterMs === undefined || requeueAfterMs > 0 ? { requeueAfterMs } : undefined;
  }

  /** Call this when a pass begins. Unless the pass ends with `remember`, the key is planned the next time too. */
  forget(key: string): void {
    this.planned.delete(key);
    this.forced.delete(key);
  }

  remember(key: string, versions: string, requeueAfterMs: number | undefined): void {
    const dueMs = requeueAfterMs === undefined ? undefined : this.clock.nowMs() + requeueAfterMs;
    this.planned.set(key, { versions, dueMs });
  }
}
