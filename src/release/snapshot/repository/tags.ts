// The tags on each part. They are a stored format, and let retention work without reading any manifest.
import * as z from 'zod';

export type PartKind = 'manifest' | 'file' | 'volume';

/** The run that stores a part. */
export interface PartOwner {
  /** `NAMESPACE/NAME` */
  readonly releaseKey: string;
  /** After this time the run can store nothing more, so a snapshot without a manifest will never have one. */
  readonly deadlineMs: number;
}

export interface StoredPart extends PartOwner {
  readonly resticId: string;
  readonly snapshotId: string;
  readonly kind: string;
  readonly storedAtMs: number;
  /** Whether it is a manifest with the tag `UNREAD_VOLUMES_TAG`. */
  readonly hasUnreadVolumes: boolean;
}

export const VCSYNC_TAG = 'vcsync';

/** Marks the manifest of a snapshot that lacks data of a volume. */
export const UNREAD_VOLUMES_TAG = 'unread-volumes';

export const resticSnapshotsSchema = z.array(
  z.object({ id: z.string(), time: z.string(), tags: z.array(z.string()).default([]) }),
);

export function tagFlags({ releaseKey, deadlineMs }: PartOwner, snapshotId: string, kind: PartKind): string[] {
  const deadline = new Date(deadlineMs).toISOString();
  return [VCSYNC_TAG, `release=${releaseKey}`, `snapshot=${snapshotId}`, `part=${kind}`, `deadline=${deadline}`].map(
    (tag) => `--tag=${tag}`,
  );
}

/** Returns the parts among restic's snapshots, oldest first. */
export function storedPartsOf(snapshots: z.output<typeof resticSnapshotsSchema>): StoredPart[] {
  const parts = snapshots.flatMap(({ id, time, tags }) => {
    const valueOf = (key: string): string => tags.find((tag) => tag.startsWith(`${key}=`))?.slice(key.length + 1) ?? '';
    const [releaseKey, snapshotId, kind] = [valueOf('release'), valueOf('snapshot'), valueOf('part')];
    if (!releaseKey || !snapshotId) return [];
    const [deadlineMs, storedAtMs] = [Date.parse(valueOf('deadline')), Date.parse(time)];
    return {
      resticId: id,
      releaseKey,
      snapshotId,
      kind,
      deadlineMs,
      storedAtMs,
      hasUnreadVolumes: tags.includes(UNREAD_VOLUMES_TAG),
    };
  });
  return parts.sort((a, b) => a.storedAtMs - b.storedAtMs);
}
