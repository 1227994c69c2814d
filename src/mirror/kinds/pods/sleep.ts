// What `vcsync sleep` and the syncer both need to know about a copy that is deleted for a sleep.
import type { FinishedPod, StoppedPod } from '../../../converge/record/stopped-pods.js';
import { at, listAt, numberAt, objectAt, textAt, type Json, type JsonObject } from '../../../json/value.js';
import type { KubeObject } from '../../../kube/object.js';
import { conditionType, HANDED_OVER, hasEnded, isNeverRestarted, phaseOf } from './state.js';

/** Keeps a deleted copy until its last status is known, because it may still succeed during its grace period. */
export const SLEEP_FINALIZER = 'vcsync.io/sleep';

const CONTAINER_LISTS = { initContainerStatuses: 'initContainers', containerStatuses: 'containers' };

export const hasSleepFinalizer = ({ metadata }: KubeObject): boolean =>
  metadata.finalizers?.includes(SLEEP_FINALIZER) ?? false;

export function withoutFinalizer(pod: KubeObject, finalizer: string): KubeObject {
  return { ...pod, metadata: { ...pod.metadata, finalizers: pod.metadata.finalizers?.filter((f) => f !== finalizer) } };
}

/** Whether a Pod's status is final. The grace period is 0 once the kubelet is done, or if the Pod never had a node. */
export const hasStopped = (pod: KubeObject): boolean =>
  hasEnded(pod) || numberAt(pod.metadata, 'deletionGracePeriodSeconds') === 0;

function terminatedContainers(copy: KubeObject): FinishedPod['containers'] {
  return Object.keys(CONTAINER_LISTS)
    .flatMap((list) => listAt(copy, 'status', list))
    .flatMap((status) => {
      const state = at(status, 'state', 'terminated');
      const exitCode = numberAt(state, 'exitCode');
      if (exitCode === undefined) return [];
      const [reason, startedAt, finishedAt] = ['reason', 'startedAt', 'finishedAt'].map((key) => textAt(state, key));
      return { name: textAt(status, 'name') ?? '', exitCode, reason, startedAt, finishedAt };
    });
}

/**
 * Returns what has become of a copy. A deletion makes a Pod fail, and makes a server that stops cleanly succeed. So once
 * the copy is terminating, only the success of a Pod that runs to completion counts as an end of its own.
 */
export function outcomeOf(copy: KubeObject, earlier: StoppedPod | undefined): StoppedPod {
  const hasSucceeded = phaseOf(copy) === 'Succeeded';
  const hasFinished = copy.metadata.deletionTimestamp ? hasSucceeded && isNeverRestarted(copy) : hasEnded(copy);
  if (!hasFinished) return earlier ?? { is: 'interrupted' };
  return {
    is: 'finished',
    phase: hasSucceeded ? 'Succeeded' : 'Failed',
    reason: textAt(copy, 'status', 'reason'),
    containers: terminatedContainers(copy),
  };
}

/** Returns the last status of the tenant's Pod. It has the exit codes, which a Job's `podFailurePolicy` reads. */
export function finishedStatus(source: KubeObject, { phase, reason, containers }: FinishedPod): JsonObject {
  const statuses = Object.entries(CONTAINER_LISTS).map(([statusList, specList]): [string, Json | undefined] => {
    const list = listAt(source, 'spec', specList).flatMap((container): Json[] => {
      const shown = listAt(source, 'status', statusList).find((one) => at(one, 'name') === at(container, 'name'));
      const found = containers.find(({ name }) => name === at(container, 'name'));
      if (!found) return shown ? [shown] : [];
      const { name, ...terminated } = found;
      const required = { name, image: at(container, 'image'), imageID: '', restartCount: 0 };
      return [{ ...required, ...objectAt(shown), ready: false, started: false, state: { terminated } }];
    });
    return [statusList, list.length > 0 ? list : undefined];
  });
  const conditions = endedConditions(source);
  return { ...objectAt(source, 'status'), ...Object.fromEntries(statuses), phase, reason, conditions };
}

/** Returns the conditions of a Pod that has ended without a last status from the host. */
export function endedConditions(source: KubeObject): Json[] {
  return listAt(source, 'status', 'conditions')
    .filter((condition) => conditionType(condition) !== HANDED_OVER)
    .map((condition) =>
      ['Ready', 'ContainersReady'].includes(conditionType(condition))
        ? { ...objectAt(condition), status: 'False' }
        : condition,
    );
}
