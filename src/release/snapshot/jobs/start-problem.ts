// Finds out why a Job's Pod has not started.
import { at, listAt, textAt, type Json } from '../../../json/value.js';
import type { KubeObject } from '../../../kube/object.js';

export interface StartProblem {
  readonly message: string;
  /** How long it may last before the command gives up. */
  readonly timeoutMs: number;
}

/** Enough for a quota to notice a deleted Pod, or for a second attempt to pull an image. */
const RETRY_MS = 45_000;
/** Enough for an autoscaler to add a node, or for a volume to be provisioned or detached from another node. */
const INFRASTRUCTURE_MS = 420_000;

const TIMEOUT_BY_WAITING_REASON = new Map([
  ['InvalidImageName', 0],
  ['ErrImageNeverPull', 0],
  ['ErrImagePull', RETRY_MS],
  ['ImagePullBackOff', RETRY_MS],
  ['CreateContainerConfigError', RETRY_MS],
  ['CreateContainerError', RETRY_MS],
]);

export const containerStatusesOf = (pod: KubeObject): Json[] =>
  ['initContainerStatuses', 'containerStatuses'].flatMap((field) => listAt(pod, 'status', field));

function problemInStatus(pod: KubeObject): StartProblem | undefined {
  for (const status of containerStatusesOf(pod)) {
    const reason = textAt(status, 'state', 'waiting', 'reason') ?? '';
    const timeoutMs = TIMEOUT_BY_WAITING_REASON.get(reason);
    if (timeoutMs === undefined) continue;
    return { message: `${reason}: ${textAt(status, 'state', 'waiting', 'message') ?? ''}`, timeoutMs };
  }
  const scheduled = listAt(pod, 'status', 'conditions').find((one) => at(one, 'type') === 'PodScheduled');
  if (at(scheduled, 'status') !== 'False') return undefined;
  return { message: `it cannot be scheduled: ${textAt(scheduled, 'message') ?? ''}`, timeoutMs: INFRASTRUCTURE_MS };
}

function problemInEvent(event: KubeObject): StartProblem {
  const reason = textAt(event, 'reason') ?? '';
  const message = `${reason}: ${textAt(event, 'message') ?? ''}`;
  if (message.includes('violates PodSecurity')) return { message, timeoutMs: 0 };
  const isMissingObject = /(secret|configmap) "[^"]*" not found/.test(message);
  return { message, timeoutMs: reason === 'FailedCreate' || isMissingObject ? RETRY_MS : INFRASTRUCTURE_MS };
}

/** `warnings` are the Warning Events of the Pod, or of the Job while it has no Pod, oldest first. */
export function startProblemOf(pod: KubeObject | undefined, warnings: readonly KubeObject[]): StartProblem | undefined {
  // The Pod's status says whether a scheduling problem still exists. Its Event stays after it is over.
  const event = warnings.findLast((one) => at(one, 'reason') !== 'FailedScheduling');
  return (pod && problemInStatus(pod)) ?? (event && problemInEvent(event));
}
