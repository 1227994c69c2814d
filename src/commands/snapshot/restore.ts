import { randomBytes } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { replicasOf } from '../../kinds/readiness.js';
import { explainError } from '../../kube/errors.js';
import { keyOf } from '../../kube/object.js';
import type { RestoreInput } from '../../release/snapshot/adapt/input.js';
import { indexEntries } from '../../release/snapshot/adapt/snapshot-index.js';
import type { SnapshotContext } from '../../release/snapshot/context.js';
import type { Manifest } from '../../release/snapshot/format.js';
import { deleteLeftoverJobs } from '../../release/snapshot/jobs/delete.js';
import { withSnapshotLease } from '../../release/snapshot/lease.js';
import type { Repository } from '../../release/snapshot/repository/repository.js';
import { howToFinish, readUnfinished, saveUnfinished, type RestoreState } from '../../release/snapshot/unfinished.js';
import { badFlag } from '../../yaml/input-error.js';
import { refuseEncryptedEntries } from './encrypted.js';
import { readEtcdFile } from './etcd-file.js';
import { withRepository } from './open.js';
import { loadReleaseState } from './release-state.js';
import { checkTargetRelease, planRestore, type RestorePlan } from './restore-plan.js';
import { replaceData, startRestoredCluster } from './restore-stages.js';

export interface RestoreOptions {
  /** A snapshot's ID, or `latest`. */
  readonly id: string;
  /** The choices that an unfinished restore must share to be continued. */
  readonly choices: RestoreState['choices'];
  readonly isDryRun: boolean;
  /** Shows the plan, and returns whether to go on. */
  readonly confirm: (plan: RestorePlan) => Promise<boolean>;
}

export type RestoreResult = { readonly is: 'unchanged' | 'restored'; readonly id: string };

/** Returns the manifest as if the snapshot lacked the files of these PVCs. */
export function withoutVolumes(manifest: Manifest, keys: readonly string[]): Manifest {
  const unknown = keys.find((key) => !manifest.volumes.some((volume) => keyOf(volume) === key));
  if (unknown !== undefined)
    throw badFlag('--skip-volume', `the snapshot has no files of a PVC ${unknown}; name one as NAMESPACE/NAME`);
  const isKept = (claim: Manifest['unreadVolumes' | 'volumes'][number]): boolean => !keys.includes(keyOf(claim));
  const skipped = manifest.volumes
    .filter((volume) => !isKept(volume))
    .map(({ namespace, name }) => ({ namespace, name, reason: '--skip-volume names it' }));
  const unreadVolumes = [...manifest.unreadVolumes.filter(isKept), ...skipped];
  return { ...manifest, volumes: manifest.volumes.filter(isKept), unreadVolumes };
}

/** Returns the state of the unfinished restore if this one continues it, and otherwise a new state. */
export function nextState(
  earlier: RestoreState | undefined,
  wanted: Pick<RestoreState, 'snapshotId' | 'choices'>,
  hasRunSince: boolean,
): RestoreState {
  // If the tenant has run since the interruption, it may have written to the restored volumes, so start over.
  if (earlier?.snapshotId === wanted.snapshotId && isDeepStrictEqual(earlier.choices, wanted.choices))
    return hasRunSince ? { ...earlier, stage: 'load' } : earlier;
  const mayHaveReplacedData = earlier?.mayHaveReplacedData ?? false;
  return { version: 1, restoreId: randomBytes(8).toString('hex'), ...wanted, stage: 'load', mayHaveReplacedData };
}

async function readRestoreInput(
  { release }: SnapshotContext,
  repository: Repository,
  manifest: Manifest,
  { restoreId, choices }: RestoreState,
): Promise<RestoreInput> {
  const isClone = manifest.release.namespace !== release.namespace || manifest.release.name !== release.name;
  const entries = refuseEncryptedEntries(readEtcdFile(repository, manifest), isClone ? 'cloned' : 'restored');
  return {
    restoreId,
    takesTraffic: choices.takesTraffic,
    manifest: withoutVolumes(manifest, choices.skippedVolumes),
    isClone,
    releaseState: await loadReleaseState(repository, manifest),
    index: await indexEntries(entries),
  };
}

/** Runs `work`. If it fails and leaves the restore unfinished, the error also says how to finish it. */
async function withHowToFinish({ release }: SnapshotContext, work: () => Promise<void>): Promise<void> {
  try {
    await work();
  } catch (error) {
    const state = await readUnfinished(release, 'restore').catch(() => undefined);
    if (!state) throw error;
    const [cause] = explainError(error).split('; run it again');
    throw new Error(`${cause}. The restore is unfinished; ${howToFinish(release, state)}`, { cause: error });
  }
}

async function finishLastStage(context: SnapshotContext, id: string, isDryRun: boolean): Promise<RestoreResult> {
  context.progress(`An earlier run has restored the snapshot ${id}. Only starting ${context.release.name} is left.`);
  if (isDryRun) return { is: 'unchanged', id };
  await withHowToFinish(context, async () => startRestoredCluster(context));
  return { is: 'restored', id };
}

async function restoreWithLease(context: SnapshotContext, options: RestoreOptions): Promise<RestoreResult> {
  const { release, syncer, controlPlane } = context;
  await deleteLeftoverJobs(context);
  const earlier = await readUnfinished(release, 'restore');
  const restoredId = earlier?.stage === 'start' ? earlier.snapshotId : undefined;
  if (options.id === restoredId) return finishLastStage(context, restoredId, options.isDryRun);
  return withRepository(context, { initialize: false }, async (repository) => {
    const manifest = await repository.find(options.id);
    const { id } = manifest;
    if (id === restoredId) return finishLastStage(context, id, options.isDryRun);
    await checkTargetRelease(context, manifest);
    const hasRunSince = [syncer, controlPlane].some((workload) => replicasOf(workload) > 0);
    const state = nextState(earlier, { snapshotId: id, choices: options.choices }, hasRunSince);
    const input = await readRestoreInput(context, repository, manifest, state);
    const plan = await planRestore(context, repository, input);
    const isConfirmed = await options.confirm({ ...plan, isResumed: state.restoreId === earlier?.restoreId });
    if (!isConfirmed || options.isDryRun) return { is: 'unchanged', id };

    const mayHaveReplacedData = state.mayHaveReplacedData || plan.deletesVolumes;
    await saveUnfinished(release, 'restore', { ...state, mayHaveReplacedData });
    await withHowToFinish(context, async () => {
      await replaceData(context, repository, input, state);
      await startRestoredCluster(context);
    });
    return { is: 'restored', id };
  });
}

export async function restoreSnapshot(context: SnapshotContext, options: RestoreOptions): Promise<RestoreResult> {
  return withSnapshotLease(context.release, context.progress, async ({ release }) =>
    restoreWithLease({ ...context, release }, options),
  );
}
