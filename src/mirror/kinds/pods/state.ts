// What a Pod's status and annotations say about how far it has come.
import { nameHash } from '../../../converge/names.js';
import { at, textAt, type Json } from '../../../json/value.js';
import { holds } from '../../../kinds/readiness.js';
import { keyOf, type KubeObject } from '../../../kube/object.js';
import type { SyncContext } from '../../sync-context.js';

/** On the tenant's Pod: the tenant that bound it. The server copies it there from our Binding, so it costs no write. */
export const PLACED_BY = 'vcsync.io/placed-by';
/** Beside it: a digest of the copy's namespace and name. */
export const PLACED_AS = 'vcsync.io/placed-as';
/** A condition of a Pod that is never restarted. It is set from when the Pod has a copy until that copy has a node. */
export const HANDED_OVER = 'vcsync.io/HandedOver';

export const phaseOf = (pod: KubeObject): string => textAt(pod, 'status', 'phase') ?? 'Pending';
export const conditionType = (condition: Json): string => textAt(condition, 'type') ?? '';

export const hasEnded = (pod: KubeObject): boolean => ['Succeeded', 'Failed'].includes(phaseOf(pod));

export const hasStarted = (pod: KubeObject): boolean =>
  phaseOf(pod) !== 'Pending' || at(pod, 'status', 'startTime') !== undefined;

/** Whether the Pod's containers are not restarted once they have succeeded. */
export const isNeverRestarted = (pod: KubeObject): boolean =>
  ['Never', 'OnFailure'].includes(textAt(pod, 'spec', 'restartPolicy') ?? '');

/** Whether the Pod has had a node or is being deleted. With a node, it may have run without our seeing it. */
export function isPastScheduling(pod: KubeObject): boolean {
  return hasStarted(pod) || holds(pod, 'PodScheduled') || pod.metadata.deletionTimestamp !== undefined;
}

/** A manifest that was exported from another tenant has the annotation too, but it has no status. */
export function placedBy(pod: KubeObject): string | undefined {
  return hasStarted(pod) || holds(pod, 'PodScheduled') ? pod.metadata.annotations?.[PLACED_BY] : undefined;
}

/**
 * Whether the copy is in an earlier state than the tenant's Pod has already shown, as after a restore of the host's
 * etcd. The host would run such a copy a second time.
 */
export function wouldRunAgain({ source, tenant }: SyncContext, copy: KubeObject): boolean {
  if (hasEnded(copy) || copy.metadata.deletionTimestamp || source.metadata.deletionTimestamp) return false;
  if (hasEnded(source)) return (placedBy(source) ?? tenant.name) === tenant.name;
  const wasPlacedAsThisCopy = source.metadata.annotations?.[PLACED_AS] === nameHash(keyOf(copy.metadata));
  return (
    placedBy(source) === tenant.name &&
    wasPlacedAsThisCopy &&
    textAt(copy, 'spec', 'nodeName') !== textAt(source, 'spec', 'nodeName')
  );
}
