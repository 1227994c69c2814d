// What `vcsync sleep` and the syncer both need to know about a copy that is deleted for a sleep.
import type { FinishedPod, StoppedPod } from '../../../converge/record/stopped-pods.js';
import { at, listAt, numberAt, objectAt, textAt, type Json, type JsonObject } from '../../../json/value.js';
import type { KubeObject } from '../../../kube/object.js';
import { conditionType, HANDED_OVER, hasEnded, isNeverRestarted, phaseOf } from './state.js';

/** Keeps a deleted copy until its last status is known, because it may still succeed during its grace period. */
export const SLEEP_FINALIZER = 'vcsync.io/sleep';

const SPEC_LIST_BY_STATUS_LIST = { initContainerStatuses: 'initContainers', containerStatuses: 'containers' };

export const hasSleepFinalizer = ({ metadata }: KubeObject): boolean =>
  metadata.finalizers?.includes(SLEEP_FINALIZER) ?? false;

export function withoutFinalizer(pod: KubeObject, finalizer: string): KubeObject {
  return { ...pod, metadata: { ...pod.metadata, finalizers: pod.metadata.finalizers?.filter((f) => f !== finalizer) } };
}

/** Whether the Pod has ended, or only finalizers keep it. A deleted Pod's grace period is 0 once no kubelet runs it. */
export const hasFinalStatus = (pod: KubeObject): boolean =>
  hasEnded(pod) || numberAt(pod.metadata, 'deletionGracePeriodSeconds') === 0;

function terminatedContainers(copy: KubeObject): FinishedPod['containers'] {
  return Object.keys(SPEC_LIST_BY_STATUS_LIST)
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
 * Returns whether a copy has finished or was interrupted. The phase of a terminating Pod may come from the deletion: it
 * is Failed if a container was killed, and Succeeded if a server stopped cleanly. So a terminating copy has finished
 * only if it runs to completion and has succeeded, or if it had finished `earlier`.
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
  const statuses = Object.entries(SPEC_LIST_BY_STATUS_LIST).map(
    ([statusList, specList]): [string, Json | undefined] => {
      const list = listAt(source, 'spec', specList).flatMap((container): Json[] => {
        const shown = listAt(source, 'status', statusList).find((one) => at(one, 'name') === at(container, 'name'));
        const found = containers.find(({ name }) => name === at(container, 'name'));
        if (!found) return shown ? [shown] : [];
        const { name, ...terminated } = found;
        const required = { name, image: at(container, 'image'), imageID: '', restartCount: 0 };
        return [{ ...required, ...objectAt(shown), ready: false, started: false, state: { terminated } }];
      });
      return [statusList, list.length > 0 ? list : undefined];
    },
  );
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
