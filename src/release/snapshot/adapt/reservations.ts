import { RESERVED_UID } from '../../../mirror/kinds/services/reservations.js';
import { UID_MARK } from '../../../mirror/mapping/names.js';
import { SERVICES } from '../../../mirror/resources.js';
import { deleteIfPresent } from '../../../mirror/teardown.js';
import type { SnapshotContext } from '../context.js';
import { CREATED_BY_RESTORE } from './host-writes.js';
import { listCopies, readTarget, syncSpecFor } from './target.js';

/** Deletes the Services that `prepareHost` has reserved and that no syncer has linked. The gateway's own ones stay. */
export async function deleteReservations(ctx: Pick<SnapshotContext, 'release'>): Promise<void> {
  const target = await readTarget(ctx);
  const syncSpec = syncSpecFor(target, SERVICES);
  if (!syncSpec) return;
  for (const { copy } of await listCopies(target, syncSpec)) {
    const { [UID_MARK]: uid, [CREATED_BY_RESTORE]: mark } = copy.metadata.annotations ?? {};
    if (mark && uid === RESERVED_UID) await deleteIfPresent(target.host, SERVICES, copy);
  }
}
