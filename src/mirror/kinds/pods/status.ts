// Copies a Pod's node and status from the host to the tenant's cluster. Only readiness gates go the other way.
import type { TenantConfig } from '../../../config/schema.js';
import { nameHash } from '../../../converge/names.js';
import { parsePaths } from '../../../json/path.js';
import { at, listAt, objectAt, textAt, withValueAt, type Json, type JsonObject } from '../../../json/value.js';
import { isConditionTrue } from '../../../kinds/readiness.js';
import { keyOf, type KubeObject } from '../../../kube/object.js';
import type { SyncContext } from '../../sync-context.js';
import type { Write, Writes } from '../../write.js';
import { renameAt } from '../editing.js';
import { statusWrite, withGenerationsOf } from '../write-builders.js';
import { refusedContainerStatuses } from './ephemeral-containers.js';
import { mirroredConditionType } from './refusal-status.js';
import {
  conditionType,
  HANDED_OVER,
  hasEnded,
  hasStarted,
  isNeverRestarted,
  phaseOf,
  PLACED_AS,
  PLACED_BY,
  placedBy,
  SCHEDULED_ON_HOST,
  wouldRunAgain,
} from './state.js';

/** These are removed once the host no longer has them. Any other condition that only the tenant's Pod has stays. */
const TEMPORARY_CONDITIONS = ['PodResizePending', 'PodResizeInProgress', HANDED_OVER];
const SPEC_LIST_BY_STATUS_LIST = {
  initContainerStatuses: 'initContainers',
  containerStatuses: 'containers',
  ephemeralContainerStatuses: 'ephemeralContainers',
};
/** These messages can name a Secret, ConfigMap or PVC by its name on the host. */
const HOST_MESSAGES = parsePaths(
  'conditions[*].message',
  ...Object.keys(SPEC_LIST_BY_STATUS_LIST).map((list) => `${list}[*].state.waiting.message`),
);

function readinessGatesOf(pod: KubeObject): string[] {
  return listAt(pod, 'spec', 'readinessGates').map((gate) => textAt(gate, 'conditionType') ?? '');
}

/**
 * Returns the host's status for the tenant's Pod. It omits containers that the host added, and keeps the tenant's
 * conditions.
 */
export function statusForTenant(copy: KubeObject, { source, tenant, cache }: SyncContext): JsonObject {
  const status = HOST_MESSAGES.reduce(
    (object, path) => renameAt(object, path, (text) => cache.withTenantNames(text, source)),
    objectAt(withGenerationsOf(source, copy.status, copy)),
  );
  const gates = readinessGatesOf(source);
  const handedOver = { type: HANDED_OVER, status: 'True', message: 'the host has this Pod, and has yet to place it' };
  const isScheduled = isConditionTrue(copy, 'PodScheduled') || hasStarted(copy);
  const notCopied = [...gates, HANDED_OVER, SCHEDULED_ON_HOST];
  const fromHost = [
    ...listAt(status, 'conditions').filter((condition) => !notCopied.includes(conditionType(condition))),
    ...(isNeverRestarted(source) && !isScheduled ? [handedOver] : []),
    ...(tenant.scheduling === 'tenant' && isScheduled ? [{ type: SCHEDULED_ON_HOST, status: 'True' }] : []),
  ];
  const replaced = [...fromHost.map(conditionType), ...TEMPORARY_CONDITIONS, mirroredConditionType(tenant.name)];
  const own = listAt(source, 'status', 'conditions').filter((one) => !replaced.includes(conditionType(one)));
  const containers = Object.entries(SPEC_LIST_BY_STATUS_LIST).map(([statuses, list]) => {
    const names = listAt(source, 'spec', list).map((container) => at(container, 'name'));
    const refused = list === 'ephemeralContainers' ? refusedContainerStatuses(source) : [];
    const isShown = (name: Json | undefined): boolean =>
      names.includes(name) && !refused.some((one) => at(one, 'name') === name);
    return [statuses, [...listAt(status, statuses).filter((one) => isShown(at(one, 'name'))), ...refused]] as const;
  });
  // The order of conditions has no meaning, so the tenant's order is kept to save a write.
  const order = listAt(source, 'status', 'conditions').map(conditionType);
  const rank = (condition: Json): number =>
    order.includes(conditionType(condition)) ? order.indexOf(conditionType(condition)) : order.length;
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

/**
 * Binds the tenant's Pod to its copy's node. A Pod that already has a node gets only the annotations that a Binding
 * would add.
 */
function bindToNode(source: KubeObject, copy: KubeObject, tenant: TenantConfig): Write | undefined {
  const nodeName = textAt(copy, 'spec', 'nodeName');
  if (!nodeName || source.metadata.deletionTimestamp) return undefined;
  const annotations = { [PLACED_BY]: tenant.name, [PLACED_AS]: nameHash(keyOf(copy.metadata)) };
  const write = { on: 'source', label: 'its node', object: source } as const;
  if (!textAt(source, 'spec', 'nodeName')) return { ...write, do: 'bind', nodeName, annotations };
  // Two tenants of one cluster must not keep overwriting each other's name. A name from an exported manifest is
  // replaced when the copy starts.
  const isExported =
    placedBy(source, tenant) === undefined && (hasStarted(copy) || isConditionTrue(copy, 'PodScheduled'));
  if ((source.metadata.annotations?.[PLACED_BY] ?? tenant.name) !== tenant.name && !isExported) return undefined;
  const next = withValueAt(source, ['metadata', 'annotations'], { ...source.metadata.annotations, ...annotations });
  return { ...write, do: 'update', next };
}

/** The Binding is sent before the status, because a Binding overwrites conditions. */
export function nodeAndStatus(source: KubeObject, copy: KubeObject, context: SyncContext): Writes {
  if (wouldRunAgain(context, copy)) return [];
  const { tenant } = context;
  // If one cluster is mirrored to several hosts, the Pod shows the status of the copy that gave it its node.
  const isPlacedByAnother = (placedBy(source, tenant) ?? tenant.name) !== tenant.name;
  const wouldGoBack = hasEnded(source) ? phaseOf(copy) !== phaseOf(source) : hasStarted(source) && !hasStarted(copy);
  if (isPlacedByAnother || wouldGoBack) return [bindToNode(source, copy, tenant)];
  // If only the copy is terminating, plan again: once the status shows the Pod as started, it must be deleted too.
  const keepsPlanValid = !copy.metadata.deletionTimestamp || source.metadata.deletionTimestamp !== undefined;
  const status = statusWrite('source', source, statusForTenant(copy, context));
  return [bindToNode(source, copy, tenant), { ...status, keepsPlanValid }];
}

/** Gives the copy the conditions that the tenant's controllers have set for its readiness gates. */
export function readinessGatesToHost(source: KubeObject, copy: KubeObject): Write {
  const gates = readinessGatesOf(source);
  const own = listAt(source, 'status', 'conditions')
    .filter((condition) => gates.includes(conditionType(condition)))
    .map((condition): Json => ({ ...objectAt(condition), observedGeneration: undefined }));
  const onHost = listAt(copy, 'status', 'conditions');
  const sameTypeAs = (a: Json) => (b: Json) => conditionType(a) === conditionType(b);
  const conditions = [
    ...onHost.map((condition) => own.find(sameTypeAs(condition)) ?? condition),
    ...own.filter((condition) => !onHost.some(sameTypeAs(condition))),
  ];
  return { ...statusWrite('copy', copy, { ...objectAt(copy, 'status'), conditions }), label: 'its readiness gates' };
}
