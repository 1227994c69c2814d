import { RecordStore } from '../../converge/record/store.js';
import { recordName } from '../../mirror/mapping/names.js';
import type { SnapshotContext } from './context.js';
import type { Manifest } from './format.js';
import { countUnreadVolumes } from './volumes/unread.js';

/**
 * Notes a complete snapshot in the tenant's record, where the syncer's metrics and the Tenant's status read it. The note
 * of a newer snapshot stays.
 */
export async function recordSnapshot(
  { release, tenant }: Pick<SnapshotContext, 'release' | 'tenant'>,
  { id, createdAt, unreadVolumes }: Pick<Manifest, 'id' | 'createdAt' | 'unreadVolumes'>,
): Promise<void> {
  const record = new RecordStore(release.host, recordName(tenant));
  await record.load();
  // Only the syncer creates the record, because it tells a first start by the record's absence.
  if (!record.exists) return;
  const unreadVolumeCount = countUnreadVolumes({ unreadVolumes });
  await record.update((draft) => {
    if (draft.snapshot && Date.parse(draft.snapshot.createdAt) > Date.parse(createdAt)) return;
    draft.snapshot = { version: 1, id, createdAt, unreadVolumeCount };
  });
}
