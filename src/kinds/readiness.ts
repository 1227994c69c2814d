import { listAt, numberAt, textAt, type Json } from '../json/value.js';
import type { KubeObject } from '../kube/object.js';
import type { Readiness } from './facts.js';

export const READY: Readiness = { is: 'ready' };

export function pending(reason: string): Readiness {
  return { is: 'pending', reason };
}

export function conditionOf(object: KubeObject, type: string): Json | undefined {
  return listAt(object, 'status', 'conditions').find((condition) => textAt(condition, 'type') === type);
}

export function holds(object: KubeObject, type: string): boolean {
  return textAt(conditionOf(object, type), 'status') === 'True';
}

/** Whether the object's controller has yet to report on its current spec. */
export function isUnobserved(object: KubeObject): boolean {
  return (numberAt(object, 'status', 'observedGeneration') ?? 0) < (object.metadata.generation ?? 0);
}

export const UNOBSERVED = pending('its controller has not seen it yet');

/** Pending until each of the status counters has reached `wanted`. */
export function counted(object: KubeObject, wanted: number, counters: Readonly<Record<string, string>>): Readiness {
  if (isUnobserved(object)) return UNOBSERVED;
  for (const [counter, meaning] of Object.entries(counters)) {
    const count = numberAt(object, 'status', counter) ?? 0;
    if (count < wanted) return pending(`${count} of ${wanted} Pods are ${meaning}`);
  }
  return READY;
}

/** For a kind with no rule of its own: it goes by `observedGeneration` and a `Ready` condition, where it has them. */
export function conventionalReadiness(object: KubeObject): Readiness {
  if (numberAt(object, 'status', 'observedGeneration') !== undefined && isUnobserved(object)) return UNOBSERVED;
  const condition = conditionOf(object, 'Ready');
  if (condition === undefined || holds(object, 'Ready')) return READY;
  return pending(textAt(condition, 'message') ?? textAt(condition, 'reason') ?? 'its Ready condition is not true');
}
