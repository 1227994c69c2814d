// Waits for a Job's Pod.
import { at, listAt, textAt } from '../../../json/value.js';
import { pause } from '../../../kube/abort.js';
import type { Cluster } from '../../../kube/client/cluster.js';
import { lacksPermission } from '../../../kube/errors.js';
import { keyOf, type KubeObject } from '../../../kube/object.js';
import { hasEnded, phaseOf } from '../../../mirror/kinds/pods/state.js';
import { EVENTS, PODS } from '../../../mirror/resources.js';
import type { SnapshotContext } from '../context.js';
import { JOBS } from './job.js';
import { containerStatusesOf, startProblemOf, type StartProblem } from './start-problem.js';

export const POLL_INTERVAL_MS = 400;

export async function podsOfJob(host: Cluster, { metadata }: KubeObject): Promise<KubeObject[]> {
  const labelSelector = `batch.kubernetes.io/controller-uid=${metadata.uid ?? ''}`;
  return host.list(PODS, { namespace: metadata.namespace, labelSelector });
}

async function warningsAbout(host: Cluster, { metadata }: KubeObject): Promise<KubeObject[]> {
  const fieldSelector = `involvedObject.uid=${metadata.uid ?? ''},type=Warning`;
  try {
    return await host.list(EVENTS, { namespace: metadata.namespace, fieldSelector });
  } catch (error) {
    if (lacksPermission(error)) return [];
    throw error;
  }
}

/** Throws if the Job will never have a Pod again. */
async function checkJobIsActive(host: Cluster, job: KubeObject): Promise<void> {
  const live = await host.get(JOBS, job.metadata);
  if (!live) throw new Error(`the Job ${keyOf(job.metadata)} was deleted while it ran; run the command again`);
  const failure = listAt(live, 'status', 'conditions').find((one) => at(one, 'type') === 'Failed');
  if (!failure) return;
  const isLate = at(failure, 'reason') === 'DeadlineExceeded';
  const cause = isLate ? 'ran out of time; raise --timeout' : 'lost its Pod; run the command again';
  throw new Error(`the Job ${keyOf(job.metadata)} ${cause}`);
}

const isAnyContainerRunning = (pod: KubeObject): boolean =>
  containerStatusesOf(pod).some((status) => at(status, 'state', 'running') !== undefined);

async function findStartProblem(host: Cluster, job: KubeObject, pod?: KubeObject): Promise<StartProblem | undefined> {
  if (pod && isAnyContainerRunning(pod)) return undefined;
  return startProblemOf(pod, await warningsAbout(host, pod ?? job));
}

/** Returns the Pod once it has ended, or has reached `goal`. Throws with the cause if it cannot start. */
export async function waitForPod(
  { release: { host }, deadlineMs, progress }: SnapshotContext,
  job: KubeObject,
  goal: 'running' | 'ended',
): Promise<KubeObject> {
  const name = keyOf(job.metadata);
  let waiting: { readonly timeoutMs: number; readonly untilMs: number } | undefined;
  for (;;) {
    const [pod] = await podsOfJob(host, job);
    if (pod && (hasEnded(pod) || (goal === 'running' && phaseOf(pod) === 'Running'))) return pod;
    const problem = await findStartProblem(host, job, pod);
    const isLate = Date.now() >= deadlineMs;
    const isNewProblem = problem?.timeoutMs !== waiting?.timeoutMs;
    if (isNewProblem) waiting = problem && { timeoutMs: problem.timeoutMs, untilMs: Date.now() + problem.timeoutMs };
    if (problem && (isLate || Date.now() >= (waiting?.untilMs ?? 0)))
      throw new Error(`the Pod of the Job ${name} cannot start: ${problem.message}`);
    if (problem && isNewProblem) progress(`Waiting for the Pod of the Job ${name}: ${problem.message}`);
    if (isLate) throw new Error(`the Job ${name} ran out of time; raise --timeout`);
    if (!pod) await checkJobIsActive(host, job);
    await pause(POLL_INTERVAL_MS, host.closed);
  }
}

/** Says why a Pod has failed, as far as its status tells. */
export function failureOfPod(pod: KubeObject): string {
  const containers = containerStatusesOf(pod).flatMap((status) => {
    const ended = at(status, 'state', 'terminated');
    if (!ended || at(ended, 'exitCode') === 0) return [];
    const detail = [textAt(ended, 'reason'), textAt(ended, 'message')].filter(Boolean).join(': ');
    return `the container ${textAt(status, 'name') ?? ''} ended with status ${JSON.stringify(at(ended, 'exitCode'))} (${detail})`;
  });
  return [textAt(pod, 'status', 'message'), ...containers].filter(Boolean).join('; ');
}
