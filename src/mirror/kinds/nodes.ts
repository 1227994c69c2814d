import { FieldOwnership } from '../../compare/ownership.js';
import { objectAt, withValueAt } from '../../json/value.js';
import type { KubeObject, ObjectName } from '../../kube/object.js';
import type { KindImport } from '../kind.js';
import { NODES } from '../resources.js';
import type { SyncContext } from '../sync-context.js';
import type { Write, Writes } from '../write.js';
import { withFacts } from './node-facts.js';
import {
  managedEntriesOf,
  isSpecEntry,
  NO_RESTRICTIONS,
  restrictionsOf,
  sharedResources,
  withManagedEntries,
  withRestrictions,
} from './node-scheduling.js';
import { nodeStatus } from './node-status.js';
import { statusWrite } from './write-builders.js';

const LARGE_CAPACITY = { cpu: '1k', memory: '1Pi', 'ephemeral-storage': '1Pi', pods: '10k' };

/** Returns a Node that reveals nothing about the host's node except its name. Unlike a real node, it has no UID. */
function placeholderNode({ name }: ObjectName): KubeObject {
  const labels = { 'kubernetes.io/hostname': name.slice(0, 63).replace(/[-.]+$/, ''), 'kubernetes.io/os': 'linux' };
  return {
    apiVersion: 'v1',
    kind: 'Node',
    metadata: { name, labels },
    status: {
      capacity: LARGE_CAPACITY,
      allocatable: LARGE_CAPACITY,
      // Existing Nodes have this reason and message, so changing them would cause a write after an upgrade.
      conditions: [{ type: 'Ready', status: 'True', reason: 'StandIn', message: 'a stand-in for a node of the host' }],
    },
  };
}

/**
 * Leaves out each label to which the tenant has given its own value, so that the value stays until the tenant removes
 * it.
 */
function withoutTenantLabels(node: KubeObject, copy: KubeObject | undefined): KubeObject {
  const ownership = new FieldOwnership(copy?.metadata.managedFields);
  const labels = Object.entries(node.metadata.labels ?? {}).filter(
    ([key]) => ownership.otherManagers(['metadata', 'labels', key]).length === 0,
  );
  return withValueAt(node, ['metadata', 'labels'], Object.fromEntries(labels));
}

/** Pod CIDRs and the annotations of controllers are not imported, because each cluster has its own. */
function translateNode(node: KubeObject, context: SyncContext): KubeObject {
  const { source, copy, tenant } = context;
  const { apiVersion, kind, metadata } = withFacts(node, context);
  const bare = { apiVersion, kind, metadata: { ...metadata, annotations: {} }, spec: {} };
  if (tenant.scheduling === 'tenant') {
    const restrictions = restrictionsOf(source, tenant.isolation.force.tolerations);
    return withoutTenantLabels(withRestrictions(bare, restrictions), copy);
  }
  if (source.metadata.uid === undefined) return withoutTenantLabels(bare, copy);
  return { ...bare, spec: { unschedulable: objectAt(node, 'spec').unschedulable } };
}

/**
 * With `scheduling: tenant`, the spec is not compared, because `updateNode` maintains it. It is still sent at creation,
 * so that no Pod is bound to the Node before it has its taints.
 */
function comparedFields(node: KubeObject, { tenant }: SyncContext): KubeObject {
  return tenant.scheduling === 'tenant' ? withManagedEntries({ ...node, spec: {} }, []) : node;
}

function nodeWrite(label: string, copy: KubeObject, next: KubeObject): Write {
  return { on: 'copy', label, do: 'update', object: copy, next };
}

function updateNode(source: KubeObject, copy: KubeObject, context: SyncContext): Writes {
  const { scheduling, gateway, isolation } = context.tenant;
  const status = nodeStatus(withFacts(source, context), copy, gateway?.address);
  if (scheduling === 'host') {
    // The Node has entries only if `scheduling` was `tenant` before.
    const cleared =
      managedEntriesOf(copy).length > 0 ? withManagedEntries(withRestrictions(copy, NO_RESTRICTIONS), []) : copy;
    return [nodeWrite('its taints', copy, cleared), statusWrite('copy', copy, status)];
  }
  const restricted = withRestrictions(copy, restrictionsOf(source, isolation.force.tolerations));
  const { listed, ...resources } = sharedResources(source, copy);
  // A resource of the host is added to the annotation before it is added to the status, and is removed from the
  // annotation last. Otherwise, after a crash between the writes, it would look like the tenant's own.
  const specWrite = nodeWrite(
    'its taints',
    copy,
    withManagedEntries(restricted, [...managedEntriesOf(restricted), ...listed]),
  );
  const resourceStatusWrite = { ...statusWrite('copy', copy, { ...status, ...resources }), after: [specWrite.label] };
  const prunedEntries = withManagedEntries(copy, [...managedEntriesOf(copy).filter(isSpecEntry), ...listed]);
  return [
    specWrite,
    resourceStatusWrite,
    { ...nodeWrite('its resources', copy, prunedEntries), after: [specWrite.label, resourceStatusWrite.label] },
  ];
}

/** Imports the nodes that the tenant's Pods run on. Each is a placeholder, unless the config imports the real nodes. */
export const nodes: KindImport = {
  resource: NODES,
  lifecycle: 'plain',
  onUnmarkedObject: 'leave',
  cache: { placeholder: placeholderNode },
  fields: { compared: comparedFields },
  toVirtual: translateNode,
  updateCopy: updateNode,
};
