import { CRDS } from '../../converge/cluster-client.js';
import { listFields } from '../../converge/decide/problems.js';
import { resourceName } from '../../kube/object.js';
import { TENANTS } from '../api/resources.js';
import type { AppliedRelease } from '../install/applied-release.js';
import { renderRelease } from '../install/chart.js';
import { findExistingRelease } from '../install/existing-release.js';
import { uninstallRelease } from '../install/uninstall.js';
import { FaultError } from '../fault.js';
import { loadApplied } from './apply-stored.js';
import { conditionOf } from './conditions.js';
import { TENANT_FINALIZER, type TenantHandle } from './tenant-handle.js';
import { interimStatusFor } from './tenant-status.js';
import { wantedFor } from './wanted.js';

/** The API server deletes every Tenant when their CRD is deleted. That is no request to uninstall them. */
async function isCrdBeingDeleted({ release }: TenantHandle): Promise<boolean> {
  const crd = await release.host.get(CRDS, { name: resourceName(TENANTS) });
  return !crd || crd.metadata.deletionTimestamp !== undefined;
}

/**
 * Reads the Tenant live, because the cache may lack an edit of `spec.deletionPolicy` or the removal of the finalizer.
 * If the two differ, the watch event causes another reconcile.
 */
async function confirmDeletion({ tenant, release }: TenantHandle): Promise<boolean> {
  const live = await release.host.get(TENANTS, tenant.metadata);
  const { uid, generation, finalizers = [] } = live?.metadata ?? {};
  return (
    uid === tenant.metadata.uid && generation === tenant.metadata.generation && finalizers.includes(TENANT_FINALIZER)
  );
}

/** Finds the release's objects if the stored manifests are lost. Without the class, it renders the default values. */
async function renderAppliedAgain(handle: TenantHandle): Promise<AppliedRelease | undefined> {
  const { tenant, release, state, context } = handle;
  const { owner, installed } = await findExistingRelease(release, tenant);
  const { tenantName: name, hostNamespacePattern: pattern } = tenant.status ?? {};
  if (name === undefined || owner === 'other') return undefined;
  const source = { env: context.env, signal: release.host.closed };
  const defaults = { tenant: { name, ...(pattern !== undefined && { hostNamespaces: { pattern } }) } };
  const wanted = wantedFor(tenant, installed, context);
  const manifests = await renderRelease(release, wanted.type === 'values' ? wanted.values : defaults, source).catch(
    async (error: unknown) => {
      if (!(error instanceof FaultError)) throw error;
      return renderRelease(release, defaults, source);
    },
  );
  return { tenantUid: state.uid, inputs: '', isAsleep: false, isAdopting: false, unrendered: [], manifests };
}

async function removeRelease(handle: TenantHandle): Promise<void> {
  const { tenant, release, bundle, store, context } = handle;
  const applied = (await loadApplied(handle)) ?? (await renderAppliedAgain(handle));
  if (!applied) return;
  // A retry keeps the cause of the last failure in the status.
  if (conditionOf(tenant, 'Ready')?.reason !== 'DeletionFailed')
    await handle.setStatus(interimStatusFor(tenant, { is: 'pending', reason: 'Deleting' }));
  const deletesData = tenant.spec.deletionPolicy === 'DeleteData';
  const { client } = context;
  const { kubernetesVersion } = tenant.status ?? {};
  const kept = await uninstallRelease({ release, client, bundle, store, applied, deletesData, kubernetesVersion });
  await store.delete();
  const data = deletesData ? 'with its data' : 'and its data is kept';
  const note = kept.length > 0 ? ` Not deleted: ${listFields(kept)}.` : '';
  await handle.emit('Normal', 'Uninstalled', `The release is removed, ${data}.${note}`);
}

/** A Tenant gets its finalizer only when it installs or adopts a release, so any other release is never touched. */
export async function deleteTenant(handle: TenantHandle): Promise<void> {
  if (!handle.hasFinalizer || !(await confirmDeletion(handle))) return;
  if (await isCrdBeingDeleted(handle))
    handle.context.log.warn(
      { tenant: handle.key },
      'the CRD of Tenants is being deleted, so the release keeps running',
    );
  else await removeRelease(handle);
  await handle.setFinalizer('absent');
}
