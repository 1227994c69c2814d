// Whether an object works, according to its status. Unlike readiness, it distinguishes a faulty object from one that is
// still starting.
import { listAt, numberAt, textAt } from '../json/value.js';
import { groupOf, type KubeObject } from '../kube/object.js';
import { factsOf, readinessOf } from './catalog.js';

export type ObjectHealth =
  { readonly state: 'healthy' } | { readonly state: 'notReady' | 'unhealthy'; readonly reason: string };

/** Undefined for an object whose status cannot tell, such as a ConfigMap. */
export function healthOf(live: KubeObject): ObjectHealth | undefined {
  const facts = factsOf({ group: groupOf(live.apiVersion), kind: live.kind });
  const hasStatus =
    listAt(live, 'status', 'conditions').some((condition) => textAt(condition, 'type') !== undefined) ||
    numberAt(live, 'status', 'observedGeneration') !== undefined;
  if (!facts.readiness && !hasStatus) return undefined;
  if (live.metadata.deletionTimestamp) return { state: 'notReady', reason: 'it is being deleted' };
  const readiness = readinessOf(live);
  if (readiness.is === 'ready') return { state: 'healthy' };
  if (readiness.is === 'failed') return { state: 'unhealthy', reason: readiness.reason };
  const fault = facts.fault?.(live);
  return fault === undefined ? { state: 'notReady', reason: readiness.reason } : { state: 'unhealthy', reason: fault };
}
