import { toHostOptionsSchema } from '../config/mirror-schema.js';
import type { TenantConfig } from '../config/schema.js';
import { executeOrThrow } from '../converge/executor.js';
import { SECRETS } from '../converge/record/store.js';
import { factsOf } from '../kinds/catalog.js';
import type { Cluster } from '../kube/client/cluster.js';
import { hasCode, lacksPermission } from '../kube/errors.js';
import type { KubeObject, Resource } from '../kube/object.js';
import { perNamespaceObjects } from './host-namespaces/placement.js';
import { hostNamespaceSyncSpecs } from './host-namespaces/sync-specs.js';
import { findHostNamespaces, requireModeOfRecord, whyStillKept } from './host-namespaces/teardown.js';
import { TO_HOST } from './kinds/catalog.js';
import { finalizerOf } from './mapping/names.js';
import { syncSpecsToHost, type SyncSpec } from './mapping/sync-spec.js';
import { removeSleepFinalizers } from './pod-copies.js';
import { hasFinalizer, isPodOwner, listOwnedPods, podOwnerName, setFinalizer } from './pod-owner/secret.js';
import { NAMESPACES } from './resources.js';

export interface RemainingObject {
  readonly resource: Resource;
  readonly object: KubeObject;
  readonly holdsData: boolean;
  /** Set for a host namespace that must stay in any case. */
  readonly keptBecause?: string | undefined;
  /** Set for a host namespace: the UIDs of the copies in it, and of the objects that they own. */
  readonly ownedUids?: ReadonlySet<unknown>;
}

/**
 * Returns the configured sync specs, and those of every disabled built-in kind, because it may have been enabled
 * before.
 */
function everySyncSpec(
  tenant: TenantConfig,
  configured: readonly SyncSpec[],
): { syncSpec: SyncSpec; isEnabled: boolean }[] {
  const off = TO_HOST.flatMap((kind) => syncSpecsToHost(tenant, kind, toHostOptionsSchema.parse({}))).filter(
    ({ id }) => !configured.some((syncSpec) => syncSpec.id === id),
  );
  return [
    ...configured.map((syncSpec) => ({ syncSpec, isEnabled: true })),
    ...off.map((syncSpec) => ({ syncSpec, isEnabled: false })),
  ];
}

async function listIfAllowed(isEnabled: boolean, list: Promise<KubeObject[]>): Promise<KubeObject[]> {
  return list.catch((error: unknown) => {
    if (!isEnabled && lacksPermission(error)) return [];
    throw error;
  });
}

/**
 * Lists the tenant's copies on the host, and then its host namespaces. An object counts only if its marks agree with its
 * name.
 */
export async function findCopies(
  tenant: TenantConfig,
  syncSpecs: readonly SyncSpec[],
  host: Cluster,
): Promise<RemainingObject[]> {
  await requireModeOfRecord(tenant, host);
  const namespaces = await findHostNamespaces(tenant, host);
  // The setup objects go with their namespace. One that is kept needs its RoleBinding for a later teardown.
  const skipped = new Set(hostNamespaceSyncSpecs(tenant).map(({ id }) => id));
  const found: RemainingObject[] = [];
  for (const { syncSpec, isEnabled } of everySyncSpec(tenant, syncSpecs).filter(
    ({ syncSpec }) => syncSpec.to.side === 'host' && !skipped.has(syncSpec.id),
  )) {
    const {
      mapper,
      to: { resource },
    } = syncSpec;
    const isPerNamespace = perNamespaceObjects(tenant, syncSpec) !== undefined;
    const objects: KubeObject[] = [];
    for (const namespace of isPerNamespace
      ? namespaces.map(({ object }) => object.metadata.name)
      : [mapper.copyNamespace]) {
      const list = host.list(resource, { namespace, labelSelector: mapper.copySelector, metadataOnly: true });
      // A host namespace that denies its lists is reported as kept.
      const mustList =
        isEnabled && !namespaces.some((one) => one.object.metadata.name === namespace && one.keptBecause);
      objects.push(...(await listIfAllowed(mustList, list)));
    }
    const holdsData = factsOf(resource).holdsData === true;
    found.push(
      ...objects
        .filter((object) => mapper.sourceOf(object) && !mapper.otherHostNamespaceOf(object))
        .map((object) => ({ resource, object, holdsData })),
    );
  }
  return [...found, ...namespaces.map((namespace) => ({ resource: NAMESPACES, ...namespace }))];
}

/** Deletes the objects in order. Returns the host namespaces that were read again and must stay, each with the reason. */
export async function deleteCopies(
  tenant: TenantConfig,
  host: Cluster,
  copies: readonly RemainingObject[],
): Promise<RemainingObject[]> {
  await removeSleepFinalizers(host, tenant);
  const kept: RemainingObject[] = [];
  for (const copy of copies) {
    const keptBecause = copy.resource === NAMESPACES ? await whyStillKept(tenant, host, copy) : undefined;
    if (keptBecause === undefined) await deleteIfPresent(host, copy.resource, copy.object);
    else kept.push({ ...copy, keptBecause });
  }
  return kept;
}

export async function deleteIfPresent(cluster: Cluster, resource: Resource, object: KubeObject): Promise<void> {
  try {
    await executeOrThrow({ cluster, resource, operation: { do: 'delete', object } });
  } catch (error) {
    // The UID precondition has failed, so the object at this name is another one by now.
    if (!hasCode(error, 409)) throw error;
  }
}

/**
 * Deletes the Secret that owns the tenant's Pods. Call it after the Pods have been deleted. The Secret is `kept` while
 * the host might delete a Pod along with it.
 */
export async function deletePodOwner(tenant: TenantConfig, host: Cluster): Promise<'gone' | 'kept'> {
  const unlessDenied = (error: unknown): undefined => {
    if (!lacksPermission(error)) throw error;
  };
  const owner = await host.get(SECRETS, podOwnerName(tenant)).catch(unlessDenied);
  if (!owner || !isPodOwner(owner)) return 'gone';
  // A config that has Pods turned off may not list them.
  const pods = await listOwnedPods(host, owner).catch(unlessDenied);
  if (pods?.length !== 0) return 'kept';
  if (hasFinalizer(owner)) await setFinalizer(host, owner, 'absent');
  await deleteIfPresent(host, SECRETS, owner);
  return 'gone';
}

/** Removes our finalizer from every object in the tenant's cluster. Returns how many objects had it. */
export async function removeOurFinalizers(
  tenant: TenantConfig,
  syncSpecs: readonly SyncSpec[],
  virtual: Cluster,
): Promise<number> {
  const ours = finalizerOf(tenant.name);
  let count = 0;
  for (const { syncSpec, isEnabled } of everySyncSpec(tenant, syncSpecs).filter(
    ({ syncSpec }) => syncSpec.kind.lifecycle === 'holdsData',
  )) {
    const { resource } = syncSpec.kind;
    for (const { metadata } of await listIfAllowed(isEnabled, virtual.list(resource, { metadataOnly: true }))) {
      const index = metadata.finalizers?.indexOf(ours) ?? -1;
      if (index < 0) continue;
      const path = `/metadata/finalizers/${index}`;
      const body = [
        { op: 'test', path, value: ours },
        { op: 'remove', path },
      ];
      const operation = { do: 'patch', name: metadata, patch: { type: 'json', body } } as const;
      await executeOrThrow({ cluster: virtual, resource, operation });
      count++;
    }
  }
  return count;
}
