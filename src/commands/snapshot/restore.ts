import { randomBytes } from 'node:crypto';
import { explainError } from '../../kube/errors.js';
import { repeatUntilDone } from '../../release/sleep/repeat.js';
import { advanceSleep, advanceWake } from '../../release/sleep/steps.js';
import { adaptEntries } from '../../release/snapshot/adapt/entries.js';
import type { PreparedHost, RestoreInput } from '../../release/snapshot/adapt/input.js';
import { prepareHost } from '../../release/snapshot/adapt/prepare.js';
import { restoreRecords } from '../../release/snapshot/adapt/records.js';
import { indexEntries } from '../../release/snapshot/adapt/snapshot-index.js';
import type { SnapshotContext } from '../../release/snapshot/context.js';
import { loadEtcd } from '../../release/snapshot/etcd/load.js';
import { deletePreviousEtcd, switchToLoadedEtcd } from '../../release/snapshot/etcd/switch.js';
import type { Manifest } from '../../release/snapshot/format.js';
import { deleteLeftoverJobs } from '../../release/snapshot/jobs/delete.js';
import { restoreKeys } from '../../release/snapshot/keys.js';
import { withSnapshotLease } from '../../release/snapshot/lease.js';
import type { Repository } from '../../release/snapshot/repository/repository.js';
import {
  deleteUnfinished,
  howToFinish,
  readUnfinished,
  saveUnfinished,
  type Unfinished,
} from '../../release/snapshot/unfinished.js';
import { restoreVolumes, type VolumeToRestore } from '../../release/snapshot/volumes/volumes.js';
import { requireEditable } from './encrypted.js';
import { readEtcdFile } from './etcd-file.js';
import { withRepository } from './open.js';
import { loadReleaseState } from './release-state.js';
import { checkRelease, planRestore, type RestorePlan } from './restore-plan.js';

type RestoreProgress = Unfinished<'restore'>;

export interface RestoreOptions {
  /** A snapshot's ID, or `latest`. */
  readonly id: string;
  readonly takesTraffic: boolean;
  /** Shows the plan, and returns whether to go on. */
  readonly confirm: (plan: RestorePlan) => Promise<boolean>;
}

export type RestoreResult = { readonly is: 'declined' } | { readonly is: 'restored'; readonly manifest: Manifest };

async function readInput(
  { release }: SnapshotContext,
  repository: Repository,
  manifest: Manifest,
  { restoreId, takesTraffic }: RestoreProgress,
): Promise<RestoreInput> {
  const isClone = manifest.release.namespace !== release.namespace || manifest.release.name !== release.name;
  const entries = requireEditable(readEtcdFile(repository, manifest), isClone ? 'cloned' : 'restored');
  return {
    restoreId,
    takesTraffic,
    manifest,
    isClone,
    releaseState: await loadReleaseState(repository, manifest),
    index: await indexEntries(entries),
  };
}

/** Volumes that were provisioned for one node are provisioned together again, since one Pod may mount them all. */
function withNodeGroups({ volumes }: PreparedHost, manifest: Manifest): VolumeToRestore[] {
  return volumes.map((volume) => {
    const stored = manifest.volumes.find(({ part }) => part.resticId === volume.part.resticId);
    return { ...volume, nodeGroup: stored?.copy.metadata.annotations?.['volume.kubernetes.io/selected-node'] };
  });
}

/** Runs the stages that are left. Each can be repeated, so one that a crash has cut short starts over. */
async function runStages(
  context: SnapshotContext,
  repository: Repository,
  input: RestoreInput,
  start: RestoreProgress,
): Promise<void> {
  const { release, tenant, progress } = context;
  let { stage } = start;
  const enter = async (next: typeof stage): Promise<void> => {
    await saveUnfinished(release, 'restore', { ...start, stage: next, hasReplacedData: true });
    stage = next;
  };
  if (stage !== 'start') {
    progress("Stopping the tenant's Pods, its syncer and its control plane.");
    await repeatUntilDone(context, async () => advanceSleep(release, tenant));
    const prepared = await prepareHost(context, input);
    if (stage === 'load') {
      progress("Loading the snapshot's objects into a new etcd.");
      await loadEtcd(context, input.restoreId, adaptEntries(readEtcdFile(repository, input.manifest), input, prepared));
      await enter('volumes');
    }
    if (stage === 'volumes') {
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
  progress('Starting the restored cluster.');
  await repeatUntilDone(context, async () => advanceWake(release));
  await deletePreviousEtcd(context);
  await deleteUnfinished(release, 'restore');
}

async function restoreFrom(
  context: SnapshotContext,
  repository: Repository,
  { id, takesTraffic, confirm }: RestoreOptions,
): Promise<RestoreResult> {
  const { release } = context;
  const manifest = await repository.find(id);
  await checkRelease(context, manifest);
  const earlier = await readUnfinished(release, 'restore');
  const isResumed = earlier?.snapshotId === manifest.id && earlier.takesTraffic === takesTraffic;
  const start: RestoreProgress = isResumed
    ? earlier
    : {
        version: 1,
        restoreId: randomBytes(8).toString('hex'),
        snapshotId: manifest.id,
        takesTraffic,
        stage: 'load',
        hasReplacedData: earlier?.hasReplacedData ?? false,
      };
  const input = await readInput(context, repository, manifest, start);
  const plan = await planRestore(context, repository, input);
  if (!(await confirm({ ...plan, resumesAt: isResumed ? earlier.stage : undefined }))) return { is: 'declined' };

  const hasReplacedData = start.hasReplacedData || plan.deletesVolumes;
  await saveUnfinished(release, 'restore', { ...start, hasReplacedData });
  try {
    // The Pods that an interrupted quiesce has saved belong to the cluster that is being replaced.
    await deleteUnfinished(release, 'quiesce');
    await runStages(context, repository, input, start);
  } catch (error) {
    const reached = await readUnfinished(release, 'restore').catch(() => undefined);
    if (!reached) throw error;
    const [cause] = explainError(error).split('; run it again');
    throw new Error(`${cause}. The restore is unfinished; ${howToFinish(release, reached)}`, { cause: error });
  }
  return { is: 'restored', manifest };
}

export async function restoreSnapshot(given: SnapshotContext, options: RestoreOptions): Promise<RestoreResult> {
  return withSnapshotLease(given.release, given.progress, async ({ release }) => {
    const context = { ...given, release };
    await deleteLeftoverJobs(context);
    return withRepository(context, { initialize: false }, async (repository) =>
      restoreFrom(context, repository, options),
    );
  });
}
