import { at, listAt, numberAt, textAt, type Json } from '../json/value.js';
import type { KubeObject } from '../kube/object.js';
import type { Readiness } from './facts.js';

export const READY: Readiness = { is: 'ready' };

export function pending(reason: string): Readiness {
  return { is: 'pending', reason };
}

export function idle(reason: string): Readiness {
  return { is: 'idle', reason };
}

const MAX_DETAIL_LENGTH = 400;

/** Appends a controller's message to our own reason. The message may be long, so it is truncated. */
export function withDetail(reason: string, detail: string | undefined): string {
  return detail ? `${reason}; ${detail.slice(0, MAX_DETAIL_LENGTH)}` : reason;
}

export function messageOf(condition: Json | undefined): string | undefined {
  return [textAt(condition, 'message'), textAt(condition, 'reason')].find(Boolean)?.slice(0, MAX_DETAIL_LENGTH);
}

export function conditionOf(object: KubeObject, type: string): Json | undefined {
  return listAt(object, 'status', 'conditions').find((condition) => textAt(condition, 'type') === type);
}

export function isConditionTrue(object: KubeObject, type: string): boolean {
  return textAt(conditionOf(object, type), 'status') === 'True';
}

/** Whether the object's controller has not yet observed its current generation. */
export function isUnobserved(object: KubeObject): boolean {
  return (numberAt(object, 'status', 'observedGeneration') ?? 0) < (object.metadata.generation ?? 0);
}

const UNOBSERVED = pending('its controller has not seen it yet');

/** Reports pending until each of the status counters has reached `wanted`. */
export function counterReadiness(
  object: KubeObject,
  wanted: number,
  counters: Readonly<Record<string, string>>,
): Readiness {
  if (isUnobserved(object)) return UNOBSERVED;
  const refusal = isConditionTrue(object, 'ReplicaFailure')
    ? messageOf(conditionOf(object, 'ReplicaFailure'))
    : undefined;
  for (const [counter, meaning] of Object.entries(counters)) {
    const count = numberAt(object, 'status', counter) ?? 0;
    if (count < wanted) return pending(withDetail(`${count} of ${wanted} Pods are ${meaning}`, refusal));
  }
  return READY;
}

export const replicasOf = (workload: KubeObject): number => numberAt(workload, 'spec', 'replicas') ?? 1;

/** Reports pending until each of the status counters has reached `spec.replicas` and no extra Pod is left. */
export function replicaReadiness(object: KubeObject, counters: Readonly<Record<string, string>>): Readiness {
  const readiness = counterReadiness(object, replicasOf(object), counters);
  const hasSurplus = (numberAt(object, 'status', 'replicas') ?? 0) > replicasOf(object);
  return readiness.is === 'ready' && hasSurplus ? pending('old Pods are still running') : readiness;
}

function readinessByConditions(object: KubeObject, readyType: string): Readiness {
  const isOutdated = (status: Json | undefined): boolean =>
    (numberAt(status, 'observedGeneration') ?? Infinity) < (object.metadata.generation ?? 0);
  const [stalled, ready] = [conditionOf(object, 'Stalled'), conditionOf(object, readyType)];
  if (isOutdated(object.status)) return UNOBSERVED;
  if (isConditionTrue(object, 'Stalled') && !isOutdated(stalled))
    return { is: 'failed', reason: withDetail('its controller has stalled', messageOf(stalled)) };
  if (isConditionTrue(object, 'Reconciling'))
    return pending(messageOf(conditionOf(object, 'Reconciling')) ?? 'its controller is reconciling it');
  if (isOutdated(ready) || (isConditionTrue(object, 'Stalled') && ready === undefined)) return UNOBSERVED;
  if (ready === undefined || isConditionTrue(object, readyType)) return READY;
  return pending(messageOf(ready) ?? `its ${readyType} condition is not true`);
}

/**
 * The readiness of a kind that has no rule of its own. It uses `observedGeneration` and the conditions Stalled,
 * Reconciling and Ready, if the object has them.
 */
export function conventionalReadiness(object: KubeObject): Readiness {
  const { apiVersion, kind } = object;
  if (apiVersion === 'v1' && kind === 'ReplicationController')
    return replicaReadiness(object, { availableReplicas: 'available' });
  if (apiVersion === 'apiregistration.k8s.io/v1' && conditionOf(object, 'Available') === undefined) return UNOBSERVED;
  const readiness = readinessByConditions(object, apiVersion === 'apiregistration.k8s.io/v1' ? 'Available' : 'Ready');
  const switchedOn = ['suspend', 'paused'].find((field) => at(object, 'spec', field) === true);
  return readiness.is === 'pending' && switchedOn ? idle(`its spec.${switchedOn} is true`) : readiness;
}
