// Stops a tenant's Pods for the time of a snapshot, and starts them again.
import { execute } from '../../converge/executor.js';
import type { Cluster } from '../../kube/client/cluster.js';
import { explainError } from '../../kube/errors.js';
import { keyOf } from '../../kube/object.js';
import { PODS } from '../../mirror/resources.js';
import { textAt } from '../../json/value.js';
import { repeatUntilDone, type Waiting } from '../../release/sleep/repeat.js';
import { sleepCauseOf } from '../../release/sleep/state.js';
import { advanceQuiesce, advanceWake } from '../../release/sleep/steps.js';
import { listWorkloads } from '../../release/sleep/workloads.js';
import { freshPod, isUnfinishedBarePod } from '../../release/snapshot/adapt/pods.js';
import type { SnapshotContext } from '../../release/snapshot/context.js';
import {
  deleteUnfinished,
  readUnfinished,
  saveUnfinished,
  type Unfinished,
} from '../../release/snapshot/unfinished.js';

/** The Pods get this long to start again, even if the command's own time is used up. */
const WAKE_TIMEOUT_MS = 10 * 60_000;

type SavedPod = Unfinished<'quiesce'>['pods'][number];

export async function beginQuiesce(context: SnapshotContext, tenantApi: Cluster): Promise<void> {
  const pods: SavedPod[] = [];
  for (const pod of (await tenantApi.list(PODS)).filter(isUnfinishedBarePod)) {
    if (textAt(pod, 'spec', 'restartPolicy') === 'Never')
      context.progress(
        `The Pod ${keyOf(pod.metadata)} has no controller and has restartPolicy Never, so it is deleted and not created again.`,
      );
    else pods.push({ oldUid: pod.metadata.uid ?? '', pod: freshPod(pod) });
  }
  await saveUnfinished(context.release, 'quiesce', { version: 1, pods });
  context.progress("Stopping the tenant's Pods.");
  await repeatUntilDone(context, async () => advanceQuiesce(context.release, context.tenant));
}

/** The syncer is stopped, so a Pod that is gone was deleted by the tenant, and must not be created again. */
async function withoutDeleted(tenantApi: Cluster, pods: readonly SavedPod[]): Promise<SavedPod[]> {
  const live = (await tenantApi.list(PODS, { metadataOnly: true })).map(({ metadata }) => metadata);
  const uids = new Set(live.filter(({ deletionTimestamp }) => !deletionTimestamp).map(({ uid }) => uid));
  return pods.filter(({ oldUid }) => uids.has(oldUid));
}

/**
 * Creates a saved Pod again, and returns an error message if the tenant's cluster refuses it. A Pod that still exists is
 * left alone: it has finished, or an earlier run has created it.
 */
async function createAgain(tenantApi: Cluster, { oldUid, pod }: SavedPod, waiting: Waiting): Promise<string[]> {
  const key = keyOf(pod.metadata);
  await repeatUntilDone(waiting, async () => {
    const { uid, deletionTimestamp } = (await tenantApi.get(PODS, pod.metadata))?.metadata ?? {};
    const waitsFor = `the Pod ${key} to be deleted in the tenant's cluster`;
    return uid === oldUid && deletionTimestamp ? { is: 'waiting', waitsFor } : { is: 'done' };
  });
  if (await tenantApi.get(PODS, pod.metadata)) return [];
  const result = await execute({ cluster: tenantApi, resource: PODS, operation: { do: 'create', object: pod } });
  return result.is === 'refused' ? [`the Pod ${key} could not be created again: ${explainError(result.error)}`] : [];
}

/** Ends a quiesce of this run or of one that crashed. Returns an error for each Pod that could not be created again. */
export async function endQuiesce(
  { release, progress }: Omit<Waiting, 'deadlineMs'>,
  connect: () => Promise<Cluster>,
): Promise<string[]> {
  const quiesce = await readUnfinished(release, 'quiesce');
  if (!quiesce) return [];
  progress("Starting the tenant's Pods again.");
  let { pods } = quiesce;
  if (pods.length > 0 && sleepCauseOf(await listWorkloads(release))) {
    // An API server that is down must not keep the tenant's Pods stopped.
    pods = await connect()
      .then(async (tenantApi) => withoutDeleted(tenantApi, quiesce.pods))
      .catch(() => quiesce.pods);
    await saveUnfinished(release, 'quiesce', { ...quiesce, pods });
  }
  const waiting = { release, progress, deadlineMs: Date.now() + WAKE_TIMEOUT_MS };
  await repeatUntilDone(waiting, async () => advanceWake(release));
  const errors: string[] = [];
  if (pods.length > 0) {
    const tenantApi = await connect();
    for (const saved of pods) errors.push(...(await createAgain(tenantApi, saved, waiting)));
  }
  await deleteUnfinished(release, 'quiesce');
  return errors;
}
