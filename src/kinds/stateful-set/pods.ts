import { listAt, numberAt, textAt, type Json } from '../../json/value.js';
import type { KubeObject } from '../../kube/object.js';
import type { MigrationStep } from '../facts.js';
import { isConditionTrue, isUnobserved } from '../readiness.js';
import { replicasOf } from '../readiness.js';

/** Returns a StatefulSet's volume claim templates by name. */
export function templatesOf(set: KubeObject): Map<string, Json> {
  return new Map(
    listAt(set, 'spec', 'volumeClaimTemplates').map((template) => [
      textAt(template, 'metadata', 'name') ?? '',
      template,
    ]),
  );
}

/**
 * Whether a Pod lacks the volume of a claim template. The StatefulSet controller tries to add the volume, the server
 * rejects that, and the controller then makes no progress on Pods with higher ordinals.
 */
function lacksVolume(pod: KubeObject, set: KubeObject): boolean {
  const claims = listAt(pod, 'spec', 'volumes').map((volume) => textAt(volume, 'persistentVolumeClaim', 'claimName'));
  return [...templatesOf(set).keys()].some((name) => !claims.includes(`${name}-${pod.metadata.name}`));
}

/** Whether a Pod's subdomain or volumes differ from what the StatefulSet specifies. Both are immutable in a Pod. */
export function needsRestart(pod: KubeObject, set: KubeObject): boolean {
  return (
    (textAt(pod, 'spec', 'subdomain') ?? '') !== (textAt(set, 'spec', 'serviceName') ?? '') || lacksVolume(pod, set)
  );
}

const isReady = (pod: KubeObject | undefined): boolean =>
  pod !== undefined && !pod.metadata.deletionTimestamp && isConditionTrue(pod, 'Ready');

/** Whether the controller is performing a rolling update. Restarting a Pod now would take two Pods down at once. */
function isRolling(set: KubeObject, members: readonly (KubeObject | undefined)[]): boolean {
  if (textAt(set, 'spec', 'updateStrategy', 'type') === 'OnDelete') return false;
  const partition = numberAt(set, 'spec', 'updateStrategy', 'rollingUpdate', 'partition') ?? 0;
  const isOutdated = (pod: KubeObject | undefined): boolean =>
    pod !== undefined &&
    textAt(pod, 'metadata', 'labels', 'controller-revision-hash') !== textAt(set, 'status', 'updateRevision');
  return isUnobserved(set) || members.slice(partition).some(isOutdated);
}

/**
 * Returns the next step in restarting the Pods that no longer match their StatefulSet. They restart in order of their
 * ordinals, each when every other Pod is ready.
 *
 * Two kinds of Pod are not waited for: a Pod that the stuck controller cannot create yet, and an unready Pod that needs
 * a restart itself, if the next Pod to restart is unready too.
 */
export function nextRestartStep(set: KubeObject, pods: readonly KubeObject[]): MigrationStep | undefined {
  const start = numberAt(set, 'spec', 'ordinals', 'start') ?? 0;
  const podNames = Array.from({ length: replicasOf(set) }, (_, index) => `${set.metadata.name}-${start + index}`);
  const members = podNames.map((name) => pods.find((pod) => pod.metadata.name === name));
  const isDue = (pod: KubeObject | undefined): boolean =>
    pod !== undefined && !pod.metadata.deletionTimestamp && needsRestart(pod, set);
  const next = members.findIndex(isDue);
  const object = members[next];
  const isControllerStuck = members.some((pod) => pod && lacksVolume(pod, set));
  const down = members.findIndex((pod, index) => {
    if (index === next || isReady(pod)) return false;
    return pod ? !isDue(pod) || isReady(object) : !(isControllerStuck && object && index > next);
  });
  if (down >= 0) return { do: 'wait', reason: `the Pod ${podNames[down] ?? ''} is not ready` };
  if (object && !isControllerStuck && isRolling(set, members))
    return { do: 'wait', reason: `its controller has yet to restart the Pod ${object.metadata.name}` };
  return object && { do: 'delete', object };
}
