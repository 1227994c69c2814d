import { readUserName } from '../../kube/client/access-review.js';
import type { TenantOnHost } from '../../mirror/mapping/mappers.js';
import { bindJobRole, unbindJobRole } from '../job-access.js';
import type { Release } from '../release.js';

/**
 * Runs `work` with the CronJob's permissions in force in each of the tenant's host namespaces. For any other user, and
 * without `hostNamespaces`, it only runs `work`. Pass a release whose client a signal does not close.
 */
export async function withScheduleAccess<Result>(
  release: Release,
  tenant: TenantOnHost,
  work: () => Promise<Result>,
): Promise<Result> {
  const { host, namespace, name } = release;
  const account = `system:serviceaccount:${namespace}:${name}-snapshot`;
  if (!tenant.hostNamespaces || (await readUserName(host)) !== account) return work();
  try {
    await bindJobRole(host, tenant, release, 'snapshot', host.closed);
    return await work();
  } finally {
    // The next run deletes a RoleBinding that stays.
    await unbindJobRole(host, tenant, 'snapshot').catch(() => undefined);
  }
}
