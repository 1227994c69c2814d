import type { ConfigLoadingOptions } from '../../kube/auth/load-client-config.js';
import { lacksPermission } from '../../kube/errors.js';
import { connectToControlPlane } from '../../release/inspect/tenant-api.js';
import type { Waiting } from '../../release/sleep/repeat.js';
import { deleteReservations } from '../../release/snapshot/adapt/reservations.js';
import type { SnapshotContext } from '../../release/snapshot/context.js';
import { deleteLoadedEtcd } from '../../release/snapshot/etcd/switch.js';
import { deleteLeftoverJobs } from '../../release/snapshot/jobs/delete.js';
import { withSnapshotLease } from '../../release/snapshot/lease.js';
import { deleteUnfinished, howToFinish, readUnfinished } from '../../release/snapshot/unfinished.js';
import { openSnapshotContext } from './open.js';
import { endQuiesce } from './quiesce.js';
import { startRestoredCluster } from './restore-stages.js';

async function giveUpRestore(context: SnapshotContext): Promise<void> {
  await deleteLoadedEtcd(context);
  await deleteReservations(context);
  await deleteUnfinished(context.release, 'restore');
}

/**
 * Lets `vcsync wake` end a snapshot command that was interrupted, and returns whether there was one. It throws if a
 * restore has begun to replace data, because the tenant would then start with a mix of old and new.
 */
export async function finishBeforeWake(waiting: Waiting, loadingOptions: ConfigLoadingOptions): Promise<boolean> {
  const reads = (['restore', 'quiesce'] as const).map(async (one) => readUnfinished(waiting.release, one));
  const found = await Promise.all(reads).catch((error: unknown) => {
    // Waking needs no permission to read ConfigMaps.
    if (!lacksPermission(error)) throw error;
    return [];
  });
  if (!found.some(Boolean)) return false;
  await withSnapshotLease(waiting.release, waiting.progress, async ({ release }) => {
    const restore = await readUnfinished(release, 'restore');
    if (restore?.mayHaveReplacedData && restore.stage !== 'start')
      throw new Error(`${release.name} is partly restored; ${howToFinish(release, restore)}`);
    // None of these steps opens the repository.
    const context = await openSnapshotContext({ ...waiting, release, loadingOptions, repositorySecret: '' });
    await deleteLeftoverJobs(context);
    if (restore?.stage === 'start') await startRestoredCluster(context);
    else if (restore) await giveUpRestore(context);
    const errors = await endQuiesce(context, async () => connectToControlPlane(release, loadingOptions));
    for (const error of errors) waiting.progress(`Warning: ${error}.`);
  });
  return true;
}
