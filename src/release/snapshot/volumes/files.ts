// Copies a volume's files to the repository and back.
//
// A volume is mounted as the folder `data` inside a folder of its own. The part then has an entry for the volume's root
// folder, so restic restores that folder's owner and mode too.
import type { Part } from '../format.js';
import { detailOf } from '../repository/failure.js';
import type { Restic } from '../repository/restic.js';
import { tagFlags, type PartOwner } from '../repository/tags.js';

/** The folder above each volume in the repository. It is a stored format. */
export const VOLUME_PARENT = '/volume';

export const mountPathIn = (parentFolder: string): string => `${parentFolder}/data`;

export interface VolumeBackup {
  readonly part?: Part;
  /** Why the files, or some of them, are not in the snapshot. */
  readonly unreadReason?: string;
}

export interface BackupSource {
  readonly owner: PartOwner;
  readonly snapshotId: string;
  /** restic skips the files that have not changed since the last part of the same PVC. */
  readonly claimUid: string;
  readonly parentFolder: string;
}

export async function backUpFiles(
  restic: Restic,
  { owner, snapshotId, claimUid, parentFolder }: BackupSource,
): Promise<VolumeBackup> {
  const flags = [...tagFlags(owner, snapshotId, 'volume'), `--host=${claimUid}`, '--no-scan'];
  const { part, unreadErrors } = await restic.backUp([...flags, mountPathIn(parentFolder)]);
  if (unreadErrors === undefined) return { part };
  return { part, unreadReason: `some of its files could not be read (${detailOf(restic.settings, unreadErrors)})` };
}

/** Makes the volume equal to the part. `from` is the parent folder at the time of the backup, and `to` is the present one. */
export async function restoreFiles(
  restic: Restic,
  part: Part,
  { from, to }: { from: string; to: string },
): Promise<void> {
  // `always` compares the content of each file, and does not trust its size and time. The node sets SELinux labels.
  const flags = ['--delete', '--overwrite=always', '--sparse', '--exclude-xattr=security.selinux'];
  await restic.run(['restore', ...flags, `--target=${to}`, `${part.resticId}:${from}`]);
}
