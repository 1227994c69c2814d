// The part of a restore that changes the tenant. Each stage can be repeated, so one that a crash has cut short starts over.
import { repeatUntilDone } from '../../release/sleep/repeat.js';
import { advanceSleep, advanceWake } from '../../release/sleep/steps.js';
import { adaptEntries } from '../../release/snapshot/adapt/entries.js';
import type { PreparedHost, RestoreInput } from '../../release/snapshot/adapt/input.js';
import { prepareHost } from '../../release/snapshot/adapt/prepare.js';
import { restoreRecords } from '../../release/snapshot/adapt/records.js';
import type { SnapshotContext } from '../../release/snapshot/context.js';
import { loadEtcd } from '../../release/snapshot/etcd/load.js';
import { deletePreviousEtcd, switchToLoadedEtcd } from '../../release/snapshot/etcd/switch.js';
import type { Manifest } from '../../release/snapshot/format.js';
import { restoreKeys } from '../../release/snapshot/keys.js';
import type { Repository } from '../../release/snapshot/repository/repository.js';
import { deleteUnfinished, saveUnfinished, type RestoreState } from '../../release/snapshot/unfinished.js';
import { restoreVolumes, type VolumeToRestore } from '../../release/snapshot/volumes/volumes.js';
import { readEtcdFile } from './etcd-file.js';

/** Volumes that were provisioned for one node are provisioned together again, since one Pod may mount them all. */
function withNodeGroups({ volumes }: PreparedHost, manifest: Manifest): VolumeToRestore[] {
  return volumes.map((volume) => {
    const stored = manifest.volumes.find(({ part }) => part.resticId === volume.part.resticId);
    return {
      ...volume,
      nameInTenant: stored,
      nodeGroup: stored?.copy.metadata.annotations?.['volume.kubernetes.io/selected-node'],
    };
  });
}

/** Runs what is left of the stages `load`, `volumes` and `switch`. */
export async function replaceData(
  context: SnapshotContext,
  repository: Repository,
  input: RestoreInput,
  state: RestoreState,
): Promise<void> {
  const { release, tenant, progress } = context;
  const enter = async (stage: RestoreState['stage']): Promise<void> =>
    saveUnfinished(release, 'restore', { ...state, stage, mayHaveReplacedData: true });
  progress("Stopping the tenant's Pods, its syncer and its control plane.");
  await repeatUntilDone(context, async () => advanceSleep(release, tenant));
  const prepared = await prepareHost(context, input);
  if (state.stage === 'load') {
    progress("Loading the snapshot's objects into a new etcd.");
    await loadEtcd(context, input.restoreId, adaptEntries(readEtcdFile(repository, input.manifest), input, prepared));
    await enter('volumes');
  }
  // The Pods that an interrupted quiesce has saved belong to the cluster that is being replaced.
  await deleteUnfinished(release, 'quiesce');
  if (state.stage !== 'switch') {
    if (prepared.volumes.length > 0) progress("Replacing the volumes' files.");
    await restoreVolumes(context, withNodeGroups(prepared, input.manifest));
    await enter('switch');
  }
  await switchToLoadedEtcd(context, input.restoreId).catch(async (error: unknown) => {
    // The loaded data may be gone, for example with a member's volume. Then only another load can help.
    if (!release.host.closed.aborted) await enter('load');
    throw error;
  });
  if (!input.isClone) await restoreKeys(context, input.releaseState.authority);
  await restoreRecords(context, input);
  await enter('start');
}

/** Runs the stage `start`, which needs no repository. */
export async function startRestoredCluster(context: SnapshotContext): Promise<void> {
  context.progress('Starting the restored cluster.');
  await repeatUntilDone(context, async () => advanceWake(context.release));
  await deletePreviousEtcd(context);
  await deleteUnfinished(context.release, 'restore');
}
