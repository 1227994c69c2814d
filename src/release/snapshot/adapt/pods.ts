// What becomes of the snapshot's Pods. None of them has a copy on the host when the restored cluster starts.
import { FieldOwnership } from '../../../compare/ownership.js';
import type { StoppedPod } from '../../../converge/record/stopped-pods.js';
import { at, listAt, objectAt } from '../../../json/value.js';
import type { KubeObject } from '../../../kube/object.js';
import { mirroredConditionType } from '../../../mirror/kinds/pods/refusal-status.js';
import { finishedStatus } from '../../../mirror/kinds/pods/sleep.js';
import { conditionType, hasEnded, PLACED_AS, PLACED_BY } from '../../../mirror/kinds/pods/state.js';
import { JOB_FINALIZER } from '../../../mirror/lifecycle/after-sleep.js';
import { derivedUid } from './identity.js';
import type { RestoreInput } from './input.js';

/** Whether the Pod has not ended, and no controller would replace it. */
export function isUnfinishedBarePod(pod: KubeObject): boolean {
  const { ownerReferences = [], deletionTimestamp } = pod.metadata;
  return !hasEnded(pod) && !deletionTimestamp && !ownerReferences.some(({ controller }) => controller === true);
}

/** Returns the Pod as its author would create it again. It keeps its node only if the author chose that node. */
export function freshPod(pod: KubeObject): KubeObject {
  const { namespace, name, labels, ownerReferences, finalizers, managedFields } = pod.metadata;
  const { [PLACED_BY]: placedBy, [PLACED_AS]: placedAs, ...annotations } = pod.metadata.annotations ?? {};
  const { nodeName, ephemeralContainers, ...spec } = objectAt(pod, 'spec');
  // A Binding sets the node without a field manager.
  const isNodeChosen = new FieldOwnership(managedFields).otherManagers(['spec', 'nodeName']).length > 0;
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: {
      namespace,
      name,
      labels,
      annotations,
      ownerReferences,
      finalizers: finalizers?.filter((finalizer) => finalizer !== JOB_FINALIZER),
    },
    spec: isNodeChosen ? { ...spec, nodeName } : spec,
  };
}

/** `freshPod`, with the fields that the API server would have set. */
function storedFreshPod(pod: KubeObject, restore: RestoreInput): KubeObject {
  const fresh = freshPod(pod);
  const { uid = '', creationTimestamp, managedFields } = pod.metadata;
  const metadata = {
    ...fresh.metadata,
    uid: derivedUid(restore, uid),
    creationTimestamp,
    generation: 1,
    managedFields: managedFields?.filter(({ subresource }) => !subresource),
  };
  return { ...fresh, metadata, status: { phase: 'Pending', qosClass: at(pod, 'status', 'qosClass') } };
}

/** The Pod keeps its finalizers, so that its Job still counts it. Its address may be another Pod's by now. */
function endedPod(pod: KubeObject, { manifest }: RestoreInput, tenant: string): KubeObject {
  const { [PLACED_AS]: placedAs, ...annotations } = pod.metadata.annotations ?? {};
  const { podIP, podIPs, ...status } = objectAt(pod, 'status');
  const conditions = listAt(status, 'conditions').filter(
    (condition) => conditionType(condition) !== mirroredConditionType(manifest.tenant),
  );
  return {
    ...pod,
    metadata: { ...pod.metadata, annotations: { ...annotations, [PLACED_BY]: tenant } },
    status: { ...status, conditions },
  };
}

/**
 * `outcome` is what the snapshot's record says of the Pod's copy. A Job counts no failure for a Pod that has vanished,
 * so an unfinished Pod with a controller is simply left out.
 */
export function adaptPod(
  pod: KubeObject,
  restore: RestoreInput,
  { tenant, outcome }: { tenant: string; outcome: StoppedPod | undefined },
): KubeObject | undefined {
  if (hasEnded(pod)) return endedPod(pod, restore, tenant);
  if (outcome?.is === 'finished') return endedPod({ ...pod, status: finishedStatus(pod, outcome) }, restore, tenant);
  return isUnfinishedBarePod(pod) ? storedFreshPod(pod, restore) : undefined;
}
