// What `kubectl drain` and the cluster autoscaler read from a Pod on the host before they evict it.
import { FieldOwnership } from '../../../compare/ownership.js';
import { at, equal, listAt, textAt, withValueAt, type Json, type JsonObject } from '../../../json/value.js';
import type { KubeObject } from '../../../kube/object.js';
import { podOwnerName, refersToPodOwner } from '../../pod-owner/secret.js';
import type { SyncContext } from '../../sync-context.js';
import type { Write } from '../../write.js';
import { isOfDaemonSet } from './state.js';

const SAFE_TO_EVICT = ['metadata', 'annotations', 'cluster-autoscaler.kubernetes.io/safe-to-evict'];
const SAFE_VOLUMES = ['metadata', 'annotations', 'cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes'];
const DAEMON_SET_POD = ['metadata', 'annotations', 'cluster-autoscaler.kubernetes.io/daemonset-pod'];
const OWNER_REFERENCES = ['metadata', 'ownerReferences'];

const isController = (reference: JsonObject): boolean => reference.controller === true;
const hasController = ({ metadata }: KubeObject): boolean => metadata.ownerReferences?.some(isController) ?? false;

function isLocalVolume(volume: Json): boolean {
  const emptyDir = at(volume, 'emptyDir');
  return at(volume, 'hostPath') !== undefined || (emptyDir !== undefined && at(emptyDir, 'medium') !== 'Memory');
}

/**
 * Follows the autoscaler's rule, in which a volume that the Pod lists as safe to evict does not count. See
 * https://github.com/kubernetes/autoscaler/blob/master/cluster-autoscaler/FAQ.md#what-types-of-pods-can-prevent-ca-from-removing-a-node
 */
function hasLocalStorage(pod: KubeObject): boolean {
  const safe = textAt(pod, ...SAFE_VOLUMES)?.split(',') ?? [];
  return listAt(pod, 'spec', 'volumes').some(
    (volume) => isLocalVolume(volume) && !safe.includes(textAt(volume, 'name') ?? ''),
  );
}

/** The platform team may have marked a running copy as not safe to evict. */
function isMarkedByHost(copy: KubeObject | undefined): boolean {
  if (!copy || (textAt(copy, ...SAFE_TO_EVICT) ?? 'true') === 'true') return false;
  return new FieldOwnership(copy.metadata.managedFields).otherManagers(SAFE_TO_EVICT).length > 0;
}

/**
 * The autoscaler does not know a Secret as a controller, so it needs an annotation to evict the Pod. Another one tells it
 * that a DaemonSet's Pod, which fits no other node, need not move.
 */
export function withAutoscalerAnnotations(pod: KubeObject, { source, copy }: SyncContext): KubeObject {
  const isSafeToEvict = hasController(source) && at(source, ...SAFE_TO_EVICT) === undefined && !hasLocalStorage(source);
  const marked = isOfDaemonSet(source) ? withValueAt(pod, DAEMON_SET_POD, 'true') : pod;
  return isSafeToEvict && !isMarkedByHost(copy) ? withValueAt(marked, SAFE_TO_EVICT, 'true') : marked;
}

/** Returns the owner references that a copy should have. Those that others have added stay where they are. */
function wantedReferences(present: readonly JsonObject[], context: SyncContext): readonly JsonObject[] {
  const { source, tenant } = context;
  const owner = context.podOwner();
  if (owner.is === 'unknown') return present;
  const namespace = owner.is === 'usable' ? owner.namespace : undefined;
  const isOurs = (reference: JsonObject): boolean => refersToPodOwner(reference, tenant, namespace);
  const others = present.filter((reference) => !isOurs(reference));
  if (owner.is === 'unusable') return others;
  // An object can have only one controller.
  const controller = hasController(source) && !others.some(isController);
  const [kind, name] = namespace === undefined ? ['Secret', podOwnerName(tenant).name] : ['Namespace', namespace];
  const ours = { apiVersion: 'v1', kind, name, uid: owner.uid, ...(controller && { controller }) };
  const index = present.findIndex(isOurs);
  return others.toSpliced(index < 0 ? others.length : index, 0, ours);
}

/** Gives a copy that is about to be created its owner. A Pod that is adopted gets it from `updateOwner`. */
export function withOwner(pod: KubeObject, context: SyncContext): KubeObject {
  const references = context.otherAtCopyName ? [] : wantedReferences([], context);
  return references.length > 0 ? withValueAt(pod, OWNER_REFERENCES, [...references]) : pod;
}

/** Leaves the owner out of the comparison, which has no rule for a list that may name only one controller. */
export function withoutOwner(pod: KubeObject): KubeObject {
  return pod.metadata.ownerReferences ? withValueAt(pod, OWNER_REFERENCES, undefined) : pod;
}

/** Keeps the owner reference of a live copy in step with the owner, and with the controller of the tenant's Pod. */
export function updateOwner(context: SyncContext, copy: KubeObject): Write | undefined {
  if (copy.metadata.deletionTimestamp) return undefined;
  const present = copy.metadata.ownerReferences ?? [];
  const references = [...wantedReferences(present, context)];
  if (equal(references, present)) return undefined;
  return {
    on: 'copy',
    label: 'its owner',
    do: 'update',
    object: copy,
    next: withValueAt(copy, OWNER_REFERENCES, references),
  };
}
