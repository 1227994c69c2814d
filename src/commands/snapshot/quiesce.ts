// Stops a tenant's Pods for the time of a snapshot, and starts them again.
import { execute } from '../../converge/executor.js';
import type { Cluster } from '../../kube/client/cluster.js';
import { explainError } from '../../kube/errors.js';
import { keyOf } from '../../kube/object.js';
import { PODS } from '../../mirror/resources.js';
import { textAt } from '../../json/value.js';
import { repeatUntilDone, type Waiting } from '../../release/sleep/repeat.js';
import { advanceQuiesce, advanceWake, type StepResult } from '../../release/sleep/steps.js';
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
      context.progress(`The Pod ${keyOf(pod.metadata)} has no controller and may never restart, so it ends here.`);
    else pods.push({ oldUid: pod.metadata.uid ?? '', pod: freshPod(pod) });
  }
  await saveUnfinished(context.release, 'quiesce', { version: 1, pods });
  context.progress("Stopping the tenant's Pods.");
  await repeatUntilDone(context, async () => advanceQuiesce(context.release, context.tenant));
}

/** A Pod that is still there, and not terminating, has finished or has been created again. */
async function createAgain(tenantApi: Cluster, { oldUid, pod }: SavedPod, waiting: Waiting): Promise<StepResult> {
  const live = await tenantApi.get(PODS, pod.metadata);
  if (live?.metadata.uid === oldUid && live.metadata.deletionTimestamp)
    return { is: 'waiting', waitsFor: `the Pod ${keyOf(pod.metadata)} to be deleted in the tenant's cluster` };
  if (live) return { is: 'done' };
  const result = await execute({ cluster: tenantApi, resource: PODS, operation: { do: 'create', object: pod } });
  if (result.is === 'refused')
    waiting.progress(`The Pod ${keyOf(pod.metadata)} could not be created again: ${explainError(result.error)}`);
  return { is: 'done' };
}

/** Ends a quiesce of this run or of one that crashed. Returns whether there was one. */
export async function endQuiesce(
  given: Omit<Waiting, 'deadlineMs'>,
  connect: () => Promise<Cluster>,
): Promise<boolean> {
  const { release, progress } = given;
  const quiesce = await readUnfinished(release, 'quiesce');
  if (!quiesce) return false;
  progress("Starting the tenant's Pods again.");
  const waiting = { release, progress, deadlineMs: Date.now() + WAKE_TIMEOUT_MS };
  await repeatUntilDone(waiting, async () => advanceWake(release));
  if (quiesce.pods.length > 0) {
    const tenantApi = await connect();
    for (const saved of quiesce.pods)
      await repeatUntilDone(waiting, async () => createAgain(tenantApi, saved, waiting));
  }
  await deleteUnfinished(release, 'quiesce');
  return true;
}
