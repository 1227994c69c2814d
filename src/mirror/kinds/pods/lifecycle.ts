import {
  at,
  listAt,
  numberAt,
  objectAt,
  textAt,
  withValueAt,
  type Json,
  type JsonObject,
} from '../../../json/value.js';
import { holds } from '../../../kinds/readiness.js';
import { FIELD_MANAGER } from '../../../kube/cluster.js';
import type { KubeObject } from '../../../kube/object.js';
import { restated, wantStatus } from '../../editing.js';
import type { Scene, Want } from '../../kind.js';

const LOST = 'HostPodLost';
/** On the tenant's Pod. The server copies it there from our binding, so it costs no write. */
export const PLACED_BY = 'vcsync.io/placed-by';
/** The kubelet removes these when they no longer hold. Any other condition that only the tenant's Pod has is its own. */
const PASSING_CONDITIONS = ['PodResizePending', 'PodResizeInProgress'];
const STATUS_LISTS = {
  initContainerStatuses: 'initContainers',
  containerStatuses: 'containers',
  ephemeralContainerStatuses: 'ephemeralContainers',
};

const phaseOf = (pod: KubeObject): string => textAt(pod, 'status', 'phase') ?? 'Pending';
const typeOf = (condition: Json): string => textAt(condition, 'type') ?? '';
const graceOf = (pod: KubeObject): number | undefined => numberAt(pod.metadata, 'deletionGracePeriodSeconds');

export const hasEnded = (pod: KubeObject): boolean => ['Succeeded', 'Failed'].includes(phaseOf(pod));
const hasStarted = (pod: KubeObject): boolean =>
  phaseOf(pod) !== 'Pending' || at(pod, 'status', 'startTime') !== undefined;

/** Once a Pod has a node, it may have run without our seeing it. */
export function isSpent(pod: KubeObject): boolean {
  return hasStarted(pod) || holds(pod, 'PodScheduled') || pod.metadata.deletionTimestamp !== undefined;
}

/** Whether a Pod has been on a node that we did not put it on. Such a Pod is some other kubelet's, and is left alone. */
function isStranger(pod: KubeObject): boolean {
  const { metadata } = pod;
  const isOurs =
    metadata.annotations?.[PLACED_BY] !== undefined ||
    metadata.managedFields?.some(({ manager }) => manager === FIELD_MANAGER);
  return !isOurs && (hasStarted(pod) || (holds(pod, 'PodScheduled') && !metadata.deletionTimestamp));
}

export function loss(pod: KubeObject): string | undefined {
  return isStranger(pod) && !hasEnded(pod)
    ? "it was placed by another scheduler, and is left alone; a tenant's cluster must run none"
    : undefined;
}

function gatesOf(pod: KubeObject): Json[] {
  return listAt(pod, 'spec', 'readinessGates').map((gate) => textAt(gate, 'conditionType') ?? '');
}

/** The host's status, without the containers that the host added, and with the conditions that are the tenant's. */
function statusFor(source: KubeObject, copy: KubeObject): JsonObject {
  const status = restated(copy.status, copy, source);
  const gates = gatesOf(source);
  const fromHost = listAt(status, 'conditions').filter((condition) => !gates.includes(typeOf(condition)));
  const own = listAt(source, 'status', 'conditions').filter(
    (condition) => ![...fromHost.map(typeOf), ...PASSING_CONDITIONS].includes(typeOf(condition)),
  );
  const containers = Object.entries(STATUS_LISTS).map(([statuses, list]) => {
    const names = listAt(source, 'spec', list).map((container) => at(container, 'name'));
    return [statuses, listAt(status, statuses).filter((container) => names.includes(at(container, 'name')))] as const;
  });
  // The order of conditions means nothing, so the tenant's is kept.
  const order = listAt(source, 'status', 'conditions').map(typeOf);
  const rank = (condition: Json): number =>
    order.includes(typeOf(condition)) ? order.indexOf(typeOf(condition)) : order.length;
  return {
    ...objectAt(status),
    ...Object.fromEntries(containers.map(([key, list]) => [key, list.length > 0 ? list : undefined])),
    conditions: [...fromHost, ...own].sort((a, b) => rank(a) - rank(b)),
    qosClass: at(source, 'status', 'qosClass'),
    ...{ nominatedNodeName: undefined, resourceClaimStatuses: undefined, extendedResourceClaimStatus: undefined },
  };
}

function gatesToHost(source: KubeObject, copy: KubeObject): Want {
  const gates = gatesOf(source);
  const own = listAt(source, 'status', 'conditions').filter((condition) => gates.includes(typeOf(condition)));
  const onHost = listAt(copy, 'status', 'conditions');
  const stated = (condition: Json): Json => ({ ...objectAt(condition), observedGeneration: undefined });
  const conditions = [
    ...onHost.map((condition) => own.filter((one) => typeOf(one) === typeOf(condition)).map(stated)[0] ?? condition),
    ...own.filter((one) => !onHost.some((condition) => typeOf(condition) === typeOf(one))).map(stated),
  ];
  return { ...wantStatus('copy', copy, { ...objectAt(copy, 'status'), conditions }), label: 'its readiness gates' };
}

/** A Pod that has no copy and never will again. One that had started goes, as it would with its node. */
function aftermath(source: KubeObject): Want[] {
  const gone: Want = { on: 'source', label: 'its removal', do: 'delete', object: source, gracePeriodSeconds: 0 };
  if (hasEnded(source))
    return source.metadata.deletionTimestamp ||
      (at(source, 'status', 'reason') === LOST && at(source, 'status', 'startTime'))
      ? [gone]
      : [];
  const message = "the host's Pod is gone, and a Pod is never run twice";
  const conditions = listAt(source, 'status', 'conditions').map((condition) =>
    ['Ready', 'ContainersReady'].includes(typeOf(condition))
      ? withValueAt(objectAt(condition), ['status'], 'False')
      : condition,
  );
  const failed = wantStatus('source', source, {
    ...objectAt(source, 'status'),
    phase: 'Failed',
    conditions,
    ...(source.metadata.deletionTimestamp ? {} : { reason: LOST, message }),
  });
  const notice = source.metadata.deletionTimestamp ? undefined : { reason: LOST, message };
  return [
    { ...failed, label: 'its end', needsProof: true, notice },
    ...(source.metadata.deletionTimestamp ? [gone] : []),
  ];
}

/** A deletion on either side reaches the other with its grace period. The tenant's Pod goes last. */
function deletion(source: KubeObject, copy: KubeObject): Want | undefined {
  const label = 'its deletion';
  if (source.metadata.deletionTimestamp) {
    const gracePeriodSeconds = graceOf(source);
    const isDue = (graceOf(copy) ?? Infinity) > (gracePeriodSeconds ?? 0);
    return isDue ? { on: 'copy', label, do: 'delete', object: copy, gracePeriodSeconds } : undefined;
  }
  if (!copy.metadata.deletionTimestamp || !hasStarted(source) || hasEnded(source)) return undefined;
  const notice = { reason: 'HostPodDeleted', message: "the host's Pod is being deleted, as by an eviction" };
  return {
    on: 'source',
    label,
    do: 'delete',
    object: source,
    gracePeriodSeconds: Math.max(1, graceOf(copy) ?? 1),
    notice,
  };
}

/** Binding comes before status, since a binding overwrites conditions. */
export function lifecycleWants({ source, copy, tenant }: Scene): (Want | undefined)[] {
  if (!copy) return isSpent(source) && !isStranger(source) ? aftermath(source) : [];
  const nodeName = textAt(copy, 'spec', 'nodeName');
  const isUnbound = !textAt(source, 'spec', 'nodeName') && !source.metadata.deletionTimestamp;
  return [
    nodeName && isUnbound
      ? {
          on: 'source',
          label: 'its node',
          do: 'bind',
          object: source,
          nodeName,
          annotations: { [PLACED_BY]: tenant.name },
        }
      : undefined,
    deletion(source, copy),
    hasEnded(source) && !hasEnded(copy) ? undefined : wantStatus('source', source, statusFor(source, copy)),
    gatesToHost(source, copy),
  ];
}
