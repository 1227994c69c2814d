import type { StoredPart } from './tags.js';

/** The deadline of a run comes from the clock of another machine. */
const CLOCK_SKEW_MS = 600_000;

export interface RetentionPlan {
  /** These are deleted first, so that no snapshot is ever listed without its parts. */
  readonly manifests: readonly StoredPart[];
  /** The other parts of those snapshots, and the parts of runs that ended without a manifest. */
  readonly parts: readonly StoredPart[];
}

/**
 * Chooses what to delete, so that a release keeps its newest complete snapshots, and also the newest one that has no
 * unread volume. `stored` is oldest first.
 */
export function planRetention(
  stored: readonly StoredPart[],
  { releaseKey, keep, nowMs }: { releaseKey: string; keep: number; nowMs: number },
): RetentionPlan {
  if (!Number.isInteger(keep) || keep < 1) throw new RangeError('retention must keep at least one snapshot');
  const own = stored.filter((part) => part.releaseKey === releaseKey);
  const allManifests = own.filter(({ kind }) => kind === 'manifest');
  const newestFullyRead = allManifests.findLast(({ hasUnreadVolumes }) => !hasUnreadVolumes);
  const manifests = allManifests.slice(0, -keep).filter((one) => one !== newestFullyRead);
  const completeIds = new Set(allManifests.map(({ snapshotId }) => snapshotId));
  const expiredIds = new Set(manifests.map(({ snapshotId }) => snapshotId));
  const isUnwanted = ({ snapshotId, deadlineMs }: StoredPart): boolean =>
    completeIds.has(snapshotId) ? expiredIds.has(snapshotId) : nowMs > deadlineMs + CLOCK_SKEW_MS;
  return { manifests, parts: own.filter((part) => part.kind !== 'manifest' && isUnwanted(part)) };
}
