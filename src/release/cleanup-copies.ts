// The part of a teardown that needs only the host. Each step follows from what is still there, so it can be repeated.
import { bundleRecordName } from '../bundle/controller/history.js';
import type { TenantConfig } from '../config/schema.js';
import { RECORD_TYPE, SECRETS } from '../converge/record/store.js';
import { findReservations } from '../gateway/reservations.js';
import type { Cluster } from '../kube/client/cluster.js';
import { recordName } from '../mirror/mapping/names.js';
import type { SyncSpec } from '../mirror/mapping/sync-spec.js';
import { LEASES } from '../mirror/resources.js';
import { deleteCopies, deleteIfPresent, deletePodOwner, findCopies, type RemainingObject } from '../mirror/teardown.js';

export interface TeardownScope {
  readonly tenant: TenantConfig;
  readonly syncSpecs: readonly SyncSpec[];
  readonly deletesData: boolean;
}

export interface HostTeardownPlan {
  readonly tenant: TenantConfig;
  readonly toDelete: readonly RemainingObject[];
  readonly kept: readonly RemainingObject[];
  /** Those of `kept` that hold data. */
  readonly withData: readonly RemainingObject[];
}

export interface HostTeardownResult {
  readonly plan: HostTeardownPlan;
  /** The host namespaces that were to be deleted, and must stay after all. */
  readonly notDeleted: readonly RemainingObject[];
  readonly podOwner: 'gone' | 'kept';
}

/** Returns the names of a tenant's record Secrets on the host: first those of its bundles, then its own. */
export function recordNamesOf(tenant: TenantConfig): string[] {
  return [...tenant.bundles.map((bundle) => bundleRecordName(tenant, bundle)), recordName(tenant).name];
}

export async function planHostTeardown(
  host: Cluster,
  { tenant, syncSpecs, deletesData }: TeardownScope,
): Promise<HostTeardownPlan> {
  const copies = [...(await findCopies(tenant, syncSpecs, host)), ...(await findReservations(tenant, syncSpecs, host))];
  const withData = copies.filter(({ holdsData }) => holdsData && !deletesData);
  const kept = copies.filter((copy) => withData.includes(copy) || copy.keptBecause !== undefined);
  const toDelete = copies.filter((copy) => !kept.includes(copy) && !copy.object.metadata.deletionTimestamp);
  return { tenant, toDelete, kept, withData };
}

/** Deletes the copies, and then the tenant's Lease, its records and the owner of its Pods. */
export async function tearDownHost(
  host: Cluster,
  plan: HostTeardownPlan,
  { hasLease }: { hasLease: boolean },
): Promise<HostTeardownResult> {
  const { tenant } = plan;
  const notDeleted = await deleteCopies(tenant, host, plan.toDelete);
  const lease = hasLease && (await host.get(LEASES, recordName(tenant)));
  if (lease) await deleteIfPresent(host, LEASES, lease);
  for (const name of recordNamesOf(tenant)) {
    const record = await host.get(SECRETS, { namespace: tenant.hostNamespace, name });
    if (record?.type === RECORD_TYPE) await deleteIfPresent(host, SECRETS, record);
  }
  return { plan, notDeleted, podOwner: await deletePodOwner(tenant, host) };
}
