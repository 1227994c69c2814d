import { listAt, numberAt, textAt, type Json } from '../json/value.js';
import type { KubeObject } from '../kube/object.js';
import type { MigrationStep } from './facts.js';
import { holds, isUnobserved } from './readiness.js';
import { replicasOf } from './readiness.js';

/** A set's claim templates, by name. */
export function templatesOf(set: KubeObject): Map<string, Json> {
  return new Map(
    listAt(set, 'spec', 'volumeClaimTemplates').map((template) => [
      textAt(template, 'metadata', 'name') ?? '',
      template,
    ]),
  );
}

/** The controller tries to give such a Pod the volume, is refused, and does nothing for the Pods above it. */
function lacksVolume(pod: KubeObject, set: KubeObject): boolean {
  const claims = listAt(pod, 'spec', 'volumes').map((volume) => textAt(volume, 'persistentVolumeClaim', 'claimName'));
  return [...templatesOf(set).keys()].some((name) => !claims.includes(`${name}-${pod.metadata.name}`));
}

/** Whether a Pod has another subdomain or other volumes than the set would give it. Neither can be changed in place. */
export function isMisfit(pod: KubeObject, set: KubeObject): boolean {
  return (
    (textAt(pod, 'spec', 'subdomain') ?? '') !== (textAt(set, 'spec', 'serviceName') ?? '') || lacksVolume(pod, set)
  );
}

const isUp = (pod: KubeObject | undefined): boolean =>
  pod !== undefined && !pod.metadata.deletionTimestamp && holds(pod, 'Ready');

/** Whether the controller is restarting Pods itself, for a changed template. A restart of ours would make it two. */
function isRolling(set: KubeObject, members: readonly (KubeObject | undefined)[]): boolean {
  if (textAt(set, 'spec', 'updateStrategy', 'type') === 'OnDelete') return false;
  const partition = numberAt(set, 'spec', 'updateStrategy', 'rollingUpdate', 'partition') ?? 0;
  const isOutdated = (pod: KubeObject | undefined): boolean =>
    pod !== undefined &&
    textAt(pod, 'metadata', 'labels', 'controller-revision-hash') !== textAt(set, 'status', 'updateRevision');
  return isUnobserved(set) || members.slice(partition).some(isOutdated);
}

/**
 * The next step in restarting the misfits, lowest ordinal first, each once every other Pod is up. Two are not waited
 * for: a Pod that the wedged controller cannot make yet, and an unready misfit while the next one is unready too.
 */
export function restartMisfit(set: KubeObject, pods: readonly KubeObject[]): MigrationStep | undefined {
  const start = numberAt(set, 'spec', 'ordinals', 'start') ?? 0;
  const places = Array.from({ length: replicasOf(set) }, (_, index) => `${set.metadata.name}-${start + index}`);
  const members = places.map((name) => pods.find((pod) => pod.metadata.name === name));
  const isDue = (pod: KubeObject | undefined): boolean =>
    pod !== undefined && !pod.metadata.deletionTimestamp && isMisfit(pod, set);
  const next = members.findIndex(isDue);
  const object = members[next];
  const isWedged = members.some((pod) => pod && lacksVolume(pod, set));
  const down = members.findIndex((pod, index) => {
    if (index === next || isUp(pod)) return false;
    return pod ? !isDue(pod) || isUp(object) : !(isWedged && object && index > next);
  });
  if (down >= 0) return { do: 'wait', reason: `the Pod ${places[down] ?? ''} is not ready` };
  if (object && !isWedged && isRolling(set, members))
    return { do: 'wait', reason: `its controller has yet to restart the Pod ${object.metadata.name}` };
  return object && { do: 'delete', object };
}
