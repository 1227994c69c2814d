// With `scheduling: tenant`, the tenant's scheduler chooses a Pod's node. The copy asks for that node by affinity, and
// not by `nodeName`, so the host's scheduler still checks its own taints and the node's free capacity.
import { entries, objectAt, own, textAt, type JsonObject } from '../../../json/value.js';
import type { KubeObject } from '../../../kube/object.js';
import { NODES } from '../../resources.js';
import type { SyncContext } from '../../sync-context.js';
import { Untranslatable } from '../../untranslatable.js';
import { editAt } from '../editing.js';

const RESOURCE_LISTS = ['initContainers', 'containers'].flatMap((list) =>
  ['requests', 'limits'].map((key) => `${list}[*].resources.${key}`),
);

/**
 * Whether the tenant's scheduler has yet to bind the Pod. Until then the Pod gets no copy, and that scheduler reports
 * why.
 */
export function awaitsTenantScheduler({ source, tenant }: SyncContext): boolean {
  return tenant.scheduling === 'tenant' && textAt(source, 'spec', 'nodeName') === undefined;
}

/** Returns the host's node of the name that the tenant has chosen. It is undefined under `scheduling: host`. */
export function chosenHostNode({ source, tenant, cache }: SyncContext): KubeObject | undefined {
  const name = textAt(source, 'spec', 'nodeName');
  if (tenant.scheduling !== 'tenant' || name === undefined) return undefined;
  const node = cache.importedSource(NODES, { name });
  if (node) return node;
  throw new Untranslatable(
    'spec.nodeName',
    `"${name}" is not one of the host's nodes that this tenant may use; delete the Pod to have it scheduled again`,
  );
}

/**
 * Replaces all of a spec's own rules for placement with the chosen node, because they may name labels that only the
 * tenant's Nodes have. An extended resource that the host's node lacks is the tenant's own too, and is left out.
 */
export function onChosenNode(spec: JsonObject, hostNode: KubeObject): JsonObject {
  const allocatable = objectAt(hostNode, 'status', 'allocatable');
  const withHostResources = (amounts: JsonObject): JsonObject =>
    Object.fromEntries(
      entries(amounts).filter(([name]) => !name.includes('/') || own(allocatable, name) !== undefined),
    );
  const term = { matchFields: [{ key: 'metadata.name', operator: 'In', values: [hostNode.metadata.name] }] };
  return {
    ...RESOURCE_LISTS.reduce((object, path) => editAt(object, path, withHostResources), spec),
    nodeName: undefined,
    nodeSelector: undefined,
    schedulerName: undefined,
    topologySpreadConstraints: undefined,
    affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [term] } } },
  };
}
