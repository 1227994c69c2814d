import { nameHash } from '../../../converge/names.js';
import { parsePaths } from '../../../json/path.js';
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
import { FIELD_MANAGER, keyOf, type KubeObject } from '../../../kube/object.js';
import { renameAt, restated, wantStatus } from '../editing.js';
import type { SyncContext, Write } from '../../kind.js';
import { PODS } from '../../resources.js';

const LOST = 'HostPodLost';
/** On the tenant's Pod. The server copies it there from our binding, so it costs no write. */
export const PLACED_BY = 'vcsync.io/placed-by';
/** Beside it, a digest of the copy's namespace and name. */
export const PLACED_AS = 'vcsync.io/placed-as';
/** On a Pod that is to run once, from when it has a copy until that has a node. */
const HANDED_OVER = 'vcsync.io/HandedOver';
/** These are removed when they no longer hold. Any other condition that only the tenant's Pod has is its own. */
const PASSING_CONDITIONS = ['PodResizePending', 'PodResizeInProgress', HANDED_OVER];
const STATUS_LISTS = {
  initContainerStatuses: 'initContainers',
  containerStatuses: 'containers',
  ephemeralContainerStatuses: 'ephemeralContainers',
};
/** These say which Secret, ConfigMap or claim is missing. */
const HOST_MESSAGES = parsePaths(
  'conditions[*].message',
  ...Object.keys(STATUS_LISTS).map((list) => `${list}[*].state.waiting.message`),
);

const phaseOf = (pod: KubeObject): string => textAt(pod, 'status', 'phase') ?? 'Pending';
const typeOf = (condition: Json): string => textAt(condition, 'type') ?? '';
const graceOf = (pod: KubeObject): number | undefined => numberAt(pod.metadata, 'deletionGracePeriodSeconds');

export const hasEnded = (pod: KubeObject): boolean => ['Succeeded', 'Failed'].includes(phaseOf(pod));
const hasStarted = (pod: KubeObject): boolean =>
  phaseOf(pod) !== 'Pending' || at(pod, 'status', 'startTime') !== undefined;

const runsOnce = (pod: KubeObject): boolean =>
  ['Never', 'OnFailure'].includes(textAt(pod, 'spec', 'restartPolicy') ?? '');

/** Once a Pod has a node, it may have run without our seeing it. */
export function isPastWaiting(pod: KubeObject): boolean {
  return hasStarted(pod) || holds(pod, 'PodScheduled') || pod.metadata.deletionTimestamp !== undefined;
}

/** A copy that went unseen may have had its whole life meanwhile. That matters only where containers are not restarted. */
export function isSpent({ source, copy, departed }: SyncContext): boolean {
  const last = copy ?? departed;
  return isPastWaiting(source) || (last ? textAt(last, 'spec', 'nodeName') !== undefined : holds(source, HANDED_OVER));
}

/** A manifest that was exported from another tenant has the annotation too, but no status. */
export function placedBy(pod: KubeObject): string | undefined {
  return hasStarted(pod) || holds(pod, 'PodScheduled') ? pod.metadata.annotations?.[PLACED_BY] : undefined;
}

/** Whether a Pod has been on a node that we did not put it on. Such a Pod is some other kubelet's, and is left alone. */
function isStranger({ source: pod, tenant, formerTenants }: SyncContext): boolean {
  const { metadata } = pod;
  const placer = metadata.annotations?.[PLACED_BY];
  // No syncer runs under a former name any more, so nobody else would finish this deletion.
  if (metadata.deletionTimestamp && placer !== undefined && formerTenants.includes(placer)) return false;
  const isOurs = placer
    ? placer === tenant.name
    : metadata.managedFields?.some(({ manager }) => manager === FIELD_MANAGER);
  return !isOurs && (hasStarted(pod) || (holds(pod, 'PodScheduled') && !metadata.deletionTimestamp));
}

/** Whether its copy was made under another `hostNamespace` or `naming`, where it may well be running. */
function isElsewhere({ source: { metadata }, refer }: SyncContext): boolean {
  const place = metadata.annotations?.[PLACED_AS];
  return place !== undefined && !metadata.deletionTimestamp && place !== nameHash(keyOf(refer(PODS, metadata)));
}

export function loss(context: SyncContext): string | undefined {
  if (hasEnded(context.source)) return undefined;
  if (!isStranger(context)) {
    return isElsewhere(context)
      ? 'it was placed under other settings, and its copy is no longer followed; delete it to have it run under these'
      : undefined;
  }
  const placer = context.source.metadata.annotations?.[PLACED_BY];
  return placer
    ? `it was placed for the tenant ${placer}, and is left alone; delete it to have it run for this tenant`
    : "it was placed by another scheduler, and is left alone; a tenant's cluster must run none";
}

function gatesOf(pod: KubeObject): Json[] {
  return listAt(pod, 'spec', 'readinessGates').map((gate) => textAt(gate, 'conditionType') ?? '');
}

/** The host's status, without the containers that the host added, and with the conditions that are the tenant's. */
function statusFor(context: SyncContext, copy: KubeObject): JsonObject {
  const { source } = context;
  const status = HOST_MESSAGES.reduce(
    (object, path) => renameAt(object, path, (text) => context.inTenantTerms(text, source)),
    objectAt(restated(copy.status, copy, source)),
  );
  const gates = gatesOf(source);
  const handedOver = { type: HANDED_OVER, status: 'True', message: 'the host has this Pod, and has yet to place it' };
  const fromHost = [
    ...listAt(status, 'conditions').filter((condition) => ![...gates, HANDED_OVER].includes(typeOf(condition))),
    ...(runsOnce(source) && !holds(copy, 'PodScheduled') && !hasStarted(copy) ? [handedOver] : []),
  ];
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
    ...status,
    ...Object.fromEntries(containers.map(([key, list]) => [key, list.length > 0 ? list : undefined])),
    conditions: [...fromHost, ...own].sort((a, b) => rank(a) - rank(b)),
    qosClass: at(source, 'status', 'qosClass'),
    nominatedNodeName: undefined,
    resourceClaimStatuses: undefined,
    extendedResourceClaimStatus: undefined,
  };
}

function gatesToHost(source: KubeObject, copy: KubeObject): Write {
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
function aftermath(context: SyncContext): Write[] {
  const { source, departed } = context;
  // With no grace left, only a finalizer holds it, and another delete would change nothing.
  const gone: Write[] =
    graceOf(source) === 0 && source.metadata.finalizers?.length
      ? []
      : [{ on: 'source', label: 'its removal', do: 'delete', object: source, gracePeriodSeconds: 0 }];
  if (hasEnded(source))
    return source.metadata.deletionTimestamp ||
      (at(source, 'status', 'reason') === LOST && at(source, 'status', 'startTime'))
      ? gone
      : [];
  if (departed && hasEnded(departed) && runsOnce(source))
    return [wantStatus('source', source, statusFor(context, departed))];
  const message = "the host's Pod is gone, and a Pod is never run twice";
  const conditions = listAt(source, 'status', 'conditions')
    .filter((condition) => typeOf(condition) !== HANDED_OVER)
    .map((condition) =>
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
    ...(source.metadata.deletionTimestamp ? gone : []),
  ];
}

/** A deletion on either side reaches the other with its grace period. The tenant's Pod goes last. */
function deletion(source: KubeObject, copy: KubeObject): Write | undefined {
  const label = 'its deletion';
  if (source.metadata.deletionTimestamp) {
    // The tenant's server gives no grace to a Pod that it takes to have no node.
    const gracePeriodSeconds = textAt(source, 'spec', 'nodeName')
      ? graceOf(source)
      : numberAt(source, 'spec', 'terminationGracePeriodSeconds');
    const isDue = (graceOf(copy) ?? Infinity) > (gracePeriodSeconds ?? 0);
    return isDue ? { on: 'copy', label, do: 'delete', object: copy, gracePeriodSeconds } : undefined;
  }
  if (!copy.metadata.deletionTimestamp || !hasStarted(source) || hasEnded(source)) return undefined;
  // A Job counts a deleted Pod as failed, and would repeat work that is done.
  if (hasEnded(copy) && runsOnce(source)) return undefined;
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

/** A Pod that named its node gets no binding to bring it the notes, and may have those of the Pod it was cloned from. */
function placement({ source, tenant }: SyncContext, copy: KubeObject): Write | undefined {
  const nodeName = textAt(copy, 'spec', 'nodeName');
  if (!nodeName || source.metadata.deletionTimestamp) return undefined;
  const annotations = { [PLACED_BY]: tenant.name, [PLACED_AS]: nameHash(keyOf(copy.metadata)) };
  const want = { on: 'source', label: 'its node', object: source } as const;
  if (!textAt(source, 'spec', 'nodeName')) return { ...want, do: 'bind', nodeName, annotations };
  // Two tenants of one cluster must not take turns. A name that came with an export is replaced when the copy starts.
  const isExported = placedBy(source) === undefined && (hasStarted(copy) || holds(copy, 'PodScheduled'));
  if ((source.metadata.annotations?.[PLACED_BY] ?? tenant.name) !== tenant.name && !isExported) return undefined;
  const next = withValueAt(source, ['metadata', 'annotations'], { ...source.metadata.annotations, ...annotations });
  return { ...want, do: 'set', next };
}

/**
 * Whether the copy is in an earlier state than the tenant's Pod has already shown, as after a restore of the host's
 * etcd. The host would run such a copy a second time.
 */
function wouldRunAgain({ source, tenant }: SyncContext, copy: KubeObject): boolean {
  if (hasEnded(copy) || copy.metadata.deletionTimestamp || source.metadata.deletionTimestamp) return false;
  if (hasEnded(source)) return (placedBy(source) ?? tenant.name) === tenant.name;
  const wasPlacedAsThisCopy = source.metadata.annotations?.[PLACED_AS] === nameHash(keyOf(copy.metadata));
  return (
    placedBy(source) === tenant.name &&
    wasPlacedAsThisCopy &&
    textAt(copy, 'spec', 'nodeName') !== textAt(source, 'spec', 'nodeName')
  );
}

function stopCopy(source: KubeObject, copy: KubeObject): Write {
  const message =
    `the host's Pod is ${phaseOf(copy)} although this Pod has already ${hasEnded(source) ? 'ended' : 'had a node'}, ` +
    "as after a restore of the host; vcsync deleted the host's Pod, so that it does not run twice";
  return {
    on: 'copy',
    label: 'it would run a second time',
    do: 'delete',
    object: copy,
    gracePeriodSeconds: undefined,
    resourceVersion: copy.metadata.resourceVersion,
    notice: { reason: 'HostPodStopped', message },
  };
}

/** Binding comes before status, since a binding overwrites conditions. */
export function lifecycleWants(context: SyncContext): (Write | undefined)[] {
  const { source, copy } = context;
  if (!copy) return isSpent(context) && !isStranger(context) && !isElsewhere(context) ? aftermath(context) : [];
  if (wouldRunAgain(context, copy)) return [stopCopy(source, copy)];
  // Where one cluster feeds several hosts, the Pod shows the status of the copy that gave it its node.
  const isPlacedByAnother = (placedBy(source) ?? context.tenant.name) !== context.tenant.name;
  const wouldGoBack = hasEnded(source) ? phaseOf(copy) !== phaseOf(source) : hasStarted(source) && !hasStarted(copy);
  const keepsStatus = isPlacedByAnother || wouldGoBack;
  return [
    placement(context, copy),
    deletion(source, copy),
    keepsStatus ? undefined : wantStatus('source', source, statusFor(context, copy)),
    gatesToHost(source, copy),
  ];
}
