// Edits the snapshot's objects on their way into the new etcd. docs/how-it-works/restore.md gives the reasons.
import type { StoppedPod } from '../../../converge/record/stopped-pods.js';
import { webhookNameOf } from '../../../gateway/webhook.js';
import { textAt, withValueAt } from '../../../json/value.js';
import { isGatewayApiService, metricsTenantOf, METRICS_SERVICE } from '../../../kinds/metrics-api.js';
import { keyOf, type KubeObject } from '../../../kube/object.js';
import { addressesOf } from '../../../mirror/kinds/services/service-fields.js';
import { IMPORTED_LABEL } from '../../../mirror/mapping/names.js';
import type { EtcdEntry } from '../format.js';
import { adaptClaim, adaptVolume } from './bindings.js';
import { adaptForClone } from './clone.js';
import { derivedUid, restoredIdentity } from './identity.js';
import type { PreparedHost, RestoreInput } from './input.js';
import { groupKindOf } from './kinds.js';
import { adaptPod } from './pods.js';
import { adaptEndpoints, adaptEndpointSlice, adaptService } from './services.js';
import { stoppedPodsOf } from './stored-records.js';
import { hasNamedObject } from './snapshot-index.js';
import { withTenantName } from './tenant-name.js';

/**
 * The API server builds its allocators again from the Services. The other keys expire through an etcd lease, which a
 * snapshot does not hold.
 */
const DROPPED_KEYS = /^(ranges|ipaddresses|servicecidrs|events|masterleases|peerserverleases)\//;
/** A new control plane would wait for these to expire. */
const LEADER_LEASES = ['kube-system/kube-controller-manager', 'kube-system/kube-scheduler'];

interface Adaptation {
  readonly restore: RestoreInput;
  readonly prepared: PreparedHost;
  /** By the UID of the tenant's Pod. */
  readonly stoppedPods: Readonly<Record<string, StoppedPod>>;
  /** The addresses that no longer lead to this tenant. */
  readonly staleAddresses: ReadonlySet<string>;
  /** The objects that get another UID, by their old UID. */
  readonly newUids: ReadonlyMap<string, string>;
}

/** Whether the control plane or the gateway writes the object again as it starts, with its present address and CA. */
function isWrittenAtStart(object: KubeObject, tenant: string): boolean {
  const { metadata } = object;
  switch (groupKindOf(object)) {
    case 'MutatingWebhookConfiguration.admissionregistration.k8s.io':
      return metadata.name === webhookNameOf(tenant);
    case 'APIService.apiregistration.k8s.io':
      return isGatewayApiService(object);
    case 'Endpoints':
    case 'EndpointSlice.discovery.k8s.io':
      return metricsTenantOf(object) !== undefined && keyOf(metadata) === keyOf(METRICS_SERVICE);
    case 'ClusterRole.rbac.authorization.k8s.io':
      return metricsTenantOf(object) === tenant;
    case 'Lease.coordination.k8s.io':
      return LEADER_LEASES.includes(keyOf(metadata)) || 'apiserver.kubernetes.io/identity' in (metadata.labels ?? {});
    default:
      return false;
  }
}

/**
 * Whether the object was imported by the snapshot's tenant, and is restored into another tenant, whose own config says
 * what to import. CRDs stay, because their objects do. Placeholder volumes have the same label, and stay too.
 */
function isImportOfAnotherTenant(object: KubeObject, { restore, prepared }: Adaptation): boolean {
  const { isClone, manifest } = restore;
  return (
    (isClone || manifest.tenant !== prepared.tenant) &&
    object.metadata.labels?.[IMPORTED_LABEL] === manifest.tenant &&
    !['CustomResourceDefinition.apiextensions.k8s.io', 'PersistentVolume'].includes(groupKindOf(object))
  );
}

function adaptByKind(object: KubeObject, adaptation: Adaptation): KubeObject | undefined {
  const { restore, prepared, stoppedPods, staleAddresses } = adaptation;
  switch (groupKindOf(object)) {
    case 'Pod':
      return adaptPod(object, restore, { tenant: prepared.tenant, outcome: stoppedPods[object.metadata.uid ?? ''] });
    case 'Service':
      return adaptService(object, prepared);
    case 'Endpoints':
      return adaptEndpoints(object, restore.index, staleAddresses);
    case 'EndpointSlice.discovery.k8s.io':
      return adaptEndpointSlice(object, staleAddresses);
    case 'PersistentVolumeClaim':
      return adaptClaim(object, restore, prepared);
    case 'PersistentVolume':
      return adaptVolume(object, restore, prepared);
    default:
      return object;
  }
}

/** Without this, the garbage collector would delete what a fresh Pod owns, such as the PVC of an ephemeral volume. */
function withNewOwnerUids(object: KubeObject, { newUids }: Adaptation): KubeObject {
  const owners = object.metadata.ownerReferences?.map((owner) => ({
    ...owner,
    uid: newUids.get(textAt(owner, 'uid') ?? '') ?? owner.uid,
  }));
  return withValueAt(object, ['metadata', 'ownerReferences'], owners);
}

function adaptObject(object: KubeObject, adaptation: Adaptation): KubeObject | undefined {
  const { restore, prepared } = adaptation;
  const { tenant } = restore.manifest;
  if (isWrittenAtStart(object, tenant) || isImportOfAnotherTenant(object, adaptation)) return undefined;
  const adapted = adaptByKind(object, adaptation);
  const own = adapted && restore.isClone ? adaptForClone(adapted, restore) : adapted;
  return own && withNewOwnerUids(withTenantName(own, tenant, prepared.tenant), adaptation);
}

/** Returns a pure function that gives an entry as it is to be stored, or undefined if it is to be left out. */
export function entryAdapter(
  restore: RestoreInput,
  prepared: PreparedHost,
): (entry: EtcdEntry) => EtcdEntry | undefined {
  const { index, isClone } = restore;
  const stoppedPods = stoppedPodsOf(restore);
  const freshUids = index.barePods.map(({ uid }) => uid).filter((uid) => stoppedPods[uid]?.is !== 'finished');
  const newUids = new Map(freshUids.map((uid) => [uid, derivedUid(restore, uid)]));
  newUids.set(index.identity, restoredIdentity(restore));
  const originalServices = isClone ? [...index.services.values()].flatMap(addressesOf) : [];
  const staleAddresses = new Set([...index.podAddresses, ...originalServices]);
  const adaptation = { restore, prepared, stoppedPods, staleAddresses, newUids };
  return (entry) => {
    if (DROPPED_KEYS.test(entry.key)) return undefined;
    if (!hasNamedObject(entry)) return entry;
    const object = adaptObject(entry.object, adaptation);
    // The key ends in the object's name, which changes for a placeholder volume.
    return object && { key: entry.key.slice(0, -entry.object.metadata.name.length) + object.metadata.name, object };
  };
}

export async function* adaptEntries(
  entries: AsyncIterable<EtcdEntry> | Iterable<EtcdEntry>,
  restore: RestoreInput,
  prepared: PreparedHost,
): AsyncIterable<EtcdEntry> {
  const adapt = entryAdapter(restore, prepared);
  for await (const entry of entries) {
    const adapted = adapt(entry);
    if (adapted) yield adapted;
  }
}
