// Removes a release as `helm uninstall` and the chart's cleanup Job do. It needs no Pod, no image and no class.
import { addToInventory, ifServed } from '../../bundle/apply/inventory.js';
import type { TenantConfig } from '../../config/schema.js';
import type { ClusterClient } from '../../converge/cluster-client.js';
import { keyOf, type KubeObject } from '../../kube/object.js';
import type { SyncSpec } from '../../mirror/mapping/sync-spec.js';
import { podOwnerName } from '../../mirror/pod-owner/secret.js';
import { deleteIfPresent } from '../../mirror/teardown.js';
import { planHostTeardown, tearDownHost } from '../../release/cleanup-copies.js';
import { deleteLeftovers } from '../../release/cleanup-leftovers.js';
import { readWorkload } from '../../release/inspect/workloads.js';
import type { Release } from '../../release/release.js';
import { deleteSnapshotStateOnUninstall } from '../../release/snapshot/leftovers.js';
import { InputError } from '../../yaml/input-error.js';
import type { AppliedRelease, ReleaseStore } from './applied-release.js';
import { isOurs, markKeptData } from './existing-release.js';
import { deleteHiddenRevisions, hideFromHelm, isInstalledByHelm } from './helm-release.js';
import type { ReleaseBundle } from './release-bundle.js';
import { installedIn, syncSpecsOn, tenantConfigIn } from './release-facts.js';

const EXTERNAL_KEYS = "the tenant's keys in the external etcd, which a new Tenant of this name would get";

export interface UninstallOptions {
  readonly release: Release;
  readonly client: ClusterClient;
  readonly bundle: ReleaseBundle;
  readonly store: ReleaseStore;
  readonly applied: AppliedRelease;
  readonly deletesData: boolean;
  /** The version with which the control plane was last ready. */
  readonly kubernetesVersion: string | undefined;
}

/** A resource that the host no longer serves has no copies left, and must not stop the deletion. */
async function servedSyncSpecs(client: ClusterClient, tenant: TenantConfig): Promise<SyncSpec[]> {
  const only = (toHost: TenantConfig['toHost']): TenantConfig => ({ ...tenant, toHost, fromHost: {} });
  client.discovery.invalidate();
  try {
    return await syncSpecsOn(client, only(tenant.toHost));
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
  }
  const served: TenantConfig['toHost'] = {};
  for (const [spelling, options] of Object.entries(tenant.toHost)) {
    // A reference may name a resource that is gone, and no delete depends on it.
    if (await ifServed(client.discovery.resource(spelling)))
      served[spelling] = options && { ...options, references: [] };
  }
  return syncSpecsOn(client, only(served));
}

/** Deletes those of the objects that still belong to the Helm release that the Tenant has adopted. */
async function deleteHelmObjects({ release, client }: UninstallOptions, objects: readonly KubeObject[]): Promise<void> {
  for (const { apiVersion, kind, metadata } of objects) {
    const resource = await ifServed(client.discovery.kind(apiVersion, kind));
    const live = resource && (await release.host.get(resource, metadata));
    if (live && release.owns(live) && isInstalledByHelm(release, live))
      await deleteIfPresent(release.host, resource, live);
  }
}

async function hasAny({ release, client }: UninstallOptions, objects: readonly KubeObject[]): Promise<boolean> {
  for (const { apiVersion, kind, metadata } of objects)
    if (await release.host.get(await client.discovery.kind(apiVersion, kind), metadata)) return true;
  return false;
}

async function deleteChartObjects(options: UninstallOptions): Promise<void> {
  const { release, client, bundle, store, applied } = options;
  if (applied.isAdopting) await hideFromHelm(release);
  // The record may have been lost. Only an object with our marks is pruned, whatever the inventory names.
  const served: KubeObject[] = [];
  for (const object of applied.manifests)
    if (await ifServed(client.discovery.kind(object.apiVersion, object.kind))) served.push(object);
  await store.record.load();
  // An earlier run that has deleted the objects and the record must not be followed by a new record.
  if (store.record.exists || (await hasAny(options, served))) {
    await addToInventory(store.record, await bundle.resolve(served));
    const { cause } = await bundle.run([], { mode: 'execute', retry: 'all', adopts: false });
    if (cause !== undefined) throw new Error(cause);
  }
  // During an adoption, some objects do not have our marks yet.
  await deleteHelmObjects(options, [...applied.unrendered, ...(applied.isAdopting ? served : [])]);
}

/** Every step can be repeated. Returns a line for each thing that had to stay. */
export async function uninstallRelease(options: UninstallOptions): Promise<string[]> {
  const { release, client, applied, deletesData } = options;
  const { host } = release;
  await deleteChartObjects(options);
  const syncer = await readWorkload(release, 'syncer');
  // The copies and the data belong to whoever runs a syncer under this name.
  if (syncer && !isOurs(release, syncer)) return [`the release ${release.name}, because this Tenant does not own it`];

  const tenant = tenantConfigIn(release, applied.manifests);
  await deleteSnapshotStateOnUninstall(release, tenant);
  const plan = await planHostTeardown(host, { tenant, syncSpecs: await servedSyncSpecs(client, tenant), deletesData });
  const { notDeleted, podOwner } = await tearDownHost(host, plan, { hasLease: true });
  if (podOwner === 'kept') throw new Error(`the Secret ${keyOf(podOwnerName(tenant))} still owns Pods; delete them`);
  await deleteLeftovers(release, { deletesData });
  await deleteHiddenRevisions(release);
  const installed = installedIn(release, applied.manifests);
  const kubernetesVersion = options.kubernetesVersion ?? installed.kubernetesVersion;
  if (!deletesData) await markKeptData(release, { ...installed, kubernetesVersion });
  const keptNamespaces = [...plan.kept, ...notDeleted].flatMap(({ object, keptBecause }) =>
    keptBecause === undefined ? [] : `the namespace ${object.metadata.name}, because ${keptBecause}`,
  );
  const keepsKeys = deletesData && installed.etcd?.startsWith('external-');
  return [...(keepsKeys ? [EXTERNAL_KEYS] : []), ...keptNamespaces];
}
