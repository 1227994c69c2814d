import { lacksPermission } from '../../kube/errors.js';
import type { KubeObject } from '../../kube/object.js';
import { listHostNamespaces } from '../../mirror/host-namespaces/list.js';
import type { TenantOnHost } from '../../mirror/mapping/mappers.js';
import { LEASES } from '../../mirror/resources.js';
import { deleteIfPresent } from '../../mirror/teardown.js';
import { COMPONENT_LABEL, RELEASE_LABEL, type Release } from '../release.js';
import { JOBS } from './jobs/job.js';
import { snapshotLeaseName } from './lease.js';
import { deleteUnfinished } from './unfinished.js';

async function listJobs({ host, name }: Release, namespace: string): Promise<KubeObject[]> {
  const labelSelector = `${RELEASE_LABEL}=${name},${COMPONENT_LABEL} in (snapshot,snapshot-schedule)`;
  return host.list(JOBS, { namespace, labelSelector }).catch((error: unknown) => {
    // An operator with the RBAC permissions of an earlier version may not list Jobs. They end at their deadline.
    if (!lacksPermission(error)) throw error;
    return [];
  });
}

/** Deletes what an unfinished snapshot or restore has left of an uninstalled release. The repository stays as it is. */
export async function deleteSnapshotStateOnUninstall(release: Release, tenant: TenantOnHost): Promise<void> {
  const { host, namespace } = release;
  const hostNamespaces = (await listHostNamespaces(host, tenant)).map(({ metadata }) => metadata.name);
  for (const jobNamespace of [namespace, ...hostNamespaces])
    for (const job of await listJobs(release, jobNamespace)) await deleteIfPresent(host, JOBS, job);
  // A command that is still running stops writing when its Lease is gone.
  const lease = await host.get(LEASES, snapshotLeaseName(release));
  if (lease) await deleteIfPresent(host, LEASES, lease);
  await deleteUnfinished(release, 'restore');
  await deleteUnfinished(release, 'quiesce');
}
