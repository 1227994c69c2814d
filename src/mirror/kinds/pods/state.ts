// What a Pod's status and annotations say about how far it has come.
import type { TenantConfig } from '../../../config/schema.js';
import { nameHash } from '../../../converge/names.js';
import { at, textAt, type Json } from '../../../json/value.js';
import { isConditionTrue } from '../../../kinds/readiness.js';
import { keyOf, type KubeObject } from '../../../kube/object.js';
import type { SyncContext } from '../../sync-context.js';

/** An annotation on the tenant's Pod that names the tenant that bound it. The API server copies it from our Binding. */
export const PLACED_BY = 'vcsync.io/placed-by';
/** An annotation that is set with `PLACED_BY`. It holds a digest of the copy's namespace and name. */
export const PLACED_AS = 'vcsync.io/placed-as';
/** A condition on a Pod that is never restarted. It is set while the Pod has a copy that has no node yet. */
export const HANDED_OVER = 'vcsync.io/HandedOver';
/** A condition that is set under `scheduling: tenant` once the copy has a node. */
export const SCHEDULED_ON_HOST = 'vcsync.io/ScheduledOnHost';

export type Scheduling = Pick<TenantConfig, 'scheduling'>;

export const phaseOf = (pod: KubeObject): string => textAt(pod, 'status', 'phase') ?? 'Pending';
export const conditionType = (condition: Json): string => textAt(condition, 'type') ?? '';

export const isOfDaemonSet = (pod: KubeObject): boolean =>
  pod.metadata.ownerReferences?.some(({ kind }) => kind === 'DaemonSet') ?? false;

export const hasEnded = (pod: KubeObject): boolean => ['Succeeded', 'Failed'].includes(phaseOf(pod));

export const hasStarted = (pod: KubeObject): boolean =>
  phaseOf(pod) !== 'Pending' || at(pod, 'status', 'startTime') !== undefined;

/** Whether the Pod's containers are not restarted once they have succeeded. */
export const isNeverRestarted = (pod: KubeObject): boolean =>
  ['Never', 'OnFailure'].includes(textAt(pod, 'spec', 'restartPolicy') ?? '');

/** Whether a copy of the tenant's Pod has had a node. A binding by the tenant's own scheduler does not show that. */
export const wasScheduledOnHost = (pod: KubeObject, { scheduling }: Scheduling): boolean =>
  isConditionTrue(pod, scheduling === 'tenant' ? SCHEDULED_ON_HOST : 'PodScheduled');

/** Whether the Pod has had a node on the host or is being deleted. With a node, it may have run without vcsync seeing it. */
export function isPastScheduling(pod: KubeObject, tenant: Scheduling): boolean {
  return hasStarted(pod) || wasScheduledOnHost(pod, tenant) || pod.metadata.deletionTimestamp !== undefined;
}

/**
 * Returns the tenant that bound the Pod. The status is checked, because an exported manifest has the annotation too.
 */
export function placedBy(pod: KubeObject, tenant: Scheduling): string | undefined {
  return hasStarted(pod) || wasScheduledOnHost(pod, tenant) ? pod.metadata.annotations?.[PLACED_BY] : undefined;
}

/**
 * Whether the copy is in an earlier state than the tenant's Pod has already shown, as after a restore of the host's
 * etcd. The host would run such a copy a second time.
 */
export function wouldRunAgain({ source, tenant }: SyncContext, copy: KubeObject): boolean {
  if (hasEnded(copy) || copy.metadata.deletionTimestamp || source.metadata.deletionTimestamp) return false;
  if (hasEnded(source)) return (placedBy(source, tenant) ?? tenant.name) === tenant.name;
  const wasPlacedAsThisCopy = source.metadata.annotations?.[PLACED_AS] === nameHash(keyOf(copy.metadata));
  const copyNode = textAt(copy, 'spec', 'nodeName');
  // A copy from before `scheduling: tenant` was turned on may run on another node than the tenant's scheduler chose.
  const hasLostNode = isConditionTrue(source, SCHEDULED_ON_HOST)
    ? copyNode === undefined
    : copyNode !== textAt(source, 'spec', 'nodeName');
  return placedBy(source, tenant) === tenant.name && wasPlacedAsThisCopy && hasLostNode;
}
