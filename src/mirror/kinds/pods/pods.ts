import { targetKey } from '../../../converge/target.js';
import { parsePath } from '../../../json/path.js';
import { at, listAt, objectAt, textAt, withValueAt, type JsonObject } from '../../../json/value.js';
import type { KubeObject } from '../../../kube/object.js';
import { annotation, type KindSync } from '../../kind.js';
import { NAMESPACES, NODES, PODS, SERVICE_ACCOUNTS } from '../../resources.js';
import type { SyncContext } from '../../sync-context.js';
import { refusalsOf, refuseAll } from '../../untranslatable.js';
import type { Writes } from '../../write.js';
import { networkPolicyLabels } from '../network-policies/pod-labels.js';
import { warnOfWeakenedFields } from './weakened-security.js';
import { withDownwardApi } from './downward-api.js';
import { addEphemeralContainers } from './ephemeral-containers.js';
import { updateOwner, withOwner, withoutOwner, withAutoscalerAnnotations } from './eviction.js';
import { hostsContainerName, withTenantHostsFile } from './hosts-file.js';
import { withImages } from './images.js';
import { networkFields } from './network.js';
import { narrowPlacement, PLACEMENT_DIGEST_ANNOTATION, placementDigest } from './placement.js';
import { withSchedulingFields, runtimeClassOf } from './scheduling.js';
import { references } from './references.js';
import { refusalsAtCreation, withAdmittedAnnotations } from './security.js';
import { hasEnded, PLACED_AS, PLACED_BY } from './state.js';
import { nodeAndStatus, readinessGatesToHost } from './status.js';
import { awaitsTenantScheduler } from './tenant-scheduling.js';
import { serviceAccountNameOf, tokens, withTokens } from './tokens.js';
import { RESIZABLE_CONTAINER_LISTS, resize, RESOURCES_DIGEST_ANNOTATION, resourcesDigest } from './updates.js';
import { hostIPKeys } from '../node-facts.js';
import { serviceVariables, withVariables } from './service-env.js';

export const addressKey = (ip: string): string => `address/${ip}`;

function serviceAccountOnHost({ source, tenant, isDryRun, cache, needs }: SyncContext): string | undefined {
  const account = cache.counterpart(SERVICE_ACCOUNTS, {
    namespace: source.metadata.namespace,
    name: serviceAccountNameOf(source),
  });
  if (account?.source && !account.copy && !account.isBlocked && !isDryRun)
    needs.waitFor('its ServiceAccount is on its way to the host');
  return tenant.isolation.force.serviceAccountName ?? account?.copy?.metadata.name;
}

/**
 * Waits for the Pod's ConfigMaps and Secrets. A container would start without an optional one, and never read it again.
 */
function waitForConfig({ source, isDryRun, cache, needs }: SyncContext): void {
  if (isDryRun) return;
  references(source, (resource, name) => {
    if (cache.isAwaitingSync(resource, name))
      needs.waitFor(`the ${resource.kind} ${name.name} is on its way to the host`);
    return name;
  });
}

function specToCreate(spec: JsonObject, context: SyncContext): JsonObject {
  waitForConfig(context);
  const { serviceAccount, ephemeralContainers, ...rest } = withSchedulingFields(spec, context);
  const variables = serviceVariables(context);
  return {
    ...withTokens({ ...rest, ...networkFields(context) }, context),
    initContainers: withVariables(rest, 'initContainers', variables, context),
    containers: withVariables(rest, 'containers', variables, context),
    serviceAccountName: serviceAccountOnHost(context),
    automountServiceAccountToken: false,
    enableServiceLinks: false,
  };
}

/** A Pod's spec is translated once, for the create. After that, only the fields that `mutableFields` keeps matter. */
function translatePod(object: KubeObject, context: SyncContext): KubeObject | undefined {
  const { source, copy, tenant, cache, needs } = context;
  if (!copy) refuseAll([...refusalsAtCreation(source, tenant), ...refusalsOf(() => runtimeClassOf(context))]);
  if (!copy && awaitsTenantScheduler(context)) return undefined;
  const namespace = cache.metadataOf(NAMESPACES, { name: source.metadata.namespace ?? '' });
  if (!namespace) {
    needs.waitFor('its namespace is not in the cache yet');
    return undefined;
  }
  const labels = {
    ...object.metadata.labels,
    ...context.mapper.translateNamespaceLabels(namespace.metadata.labels),
    ...networkPolicyLabels(context),
  };
  const pod = withAutoscalerAnnotations(
    withDownwardApi({ ...object, metadata: { ...object.metadata, labels } }, source),
    context,
  );
  if (copy) return withAdmittedAnnotations(pod, context);
  const spec = withTenantHostsFile(specToCreate(objectAt(pod, 'spec'), context), context);
  return withDigests({ ...withOwner(pod, context), spec }, source);
}

/** Sets the digests of the fields that `resize` and `narrowPlacement` update. Without a source, it removes them. */
function withDigests(pod: KubeObject, source: KubeObject | undefined): KubeObject {
  const sized = withValueAt(
    pod,
    ['metadata', 'annotations', RESOURCES_DIGEST_ANNOTATION],
    source && resourcesDigest(source),
  );
  return withValueAt(
    sized,
    ['metadata', 'annotations', PLACEMENT_DIGEST_ANNOTATION],
    source && placementDigest(source),
  );
}

/** Returns only the fields of a Pod that an ordinary patch can change. */
function mutableFields(translated: KubeObject, context: SyncContext): KubeObject {
  const pod = withImages(withoutOwner(translated), context);
  const { activeDeadlineSeconds, schedulingGates } = objectAt(pod, 'spec');
  const hostsWriter = at(pod, 'spec', 'subdomain') && hostsContainerName(context.source);
  const images = RESIZABLE_CONTAINER_LISTS.map((list) => [
    list,
    listAt(pod, 'spec', list)
      .map((container) => ({ name: at(container, 'name'), image: at(container, 'image') }))
      .filter(({ name }) => name !== hostsWriter),
  ]);
  return withDigests(
    { ...pod, spec: { ...Object.fromEntries(images), activeDeadlineSeconds, schedulingGates } as JsonObject },
    undefined,
  );
}

function updateCopy(source: KubeObject, copy: KubeObject, context: SyncContext): Writes {
  warnOfWeakenedFields(context, copy);
  const isRunning = !copy.metadata.deletionTimestamp && !hasEnded(copy);
  return [
    updateOwner(context, copy),
    readinessGatesToHost(source, copy),
    ...(isRunning ? [...addEphemeralContainers(context, copy), ...resize(context, copy)] : []),
  ];
}

/**
 * Returns a copy's index keys. Its node's key keeps the placeholder Node, and its IP addresses may be used in
 * endpoints.
 */
function nodeAndAddresses(copy: KubeObject): string[] {
  const node = textAt(copy, 'spec', 'nodeName');
  // A Pod that has ended has released its IP address, and a Pod with `hostNetwork` has the node's address.
  const ips =
    hasEnded(copy) || at(copy, 'spec', 'hostNetwork')
      ? []
      : listAt(copy, 'status', 'podIPs').map((entry) => addressKey(textAt(entry, 'ip') ?? ''));
  return node ? [targetKey(NODES, { name: node }), ...hostIPKeys(copy), ...ips] : ips;
}

export const pods: KindSync = {
  resource: PODS,
  lifecycle: 'runOnce',
  fields: {
    withheld: [PLACED_BY, PLACED_AS].map(annotation),
    // Each Service of the namespace adds seven variables, so these lists make up most of a copy's size.
    bulk: RESIZABLE_CONTAINER_LISTS.map((list) => parsePath(`spec.${list}[*].env`)),
    compared: mutableFields,
  },
  cache: { indexKeys: nodeAndAddresses, readsMetadataOf: [NAMESPACES], managedFields: 'managers' },
  references,
  toHost: translatePod,
  translationIgnoresStatus: true,
  toVirtual: nodeAndStatus,
  // The copy's own patch may remove the last scheduling gate, after which placement cannot change.
  updateCopyFirst: (_source, copy, context) => [
    copy.metadata.deletionTimestamp ? undefined : narrowPlacement(context, copy),
  ],
  updateCopy,
  companions: [tokens],
  hostPermissions: ['status', 'resize', 'ephemeralcontainers'].map((subresource) => ({
    resource: PODS,
    subresource,
    verbs: ['patch'],
  })),
};
