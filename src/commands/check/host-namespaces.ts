// The checks for `hostNamespaces`. The syncer may read neither ClusterRoles nor admission policies, so they use
// access reviews and a dry run.
import { randomBytes } from 'node:crypto';
import type { TenantConfig } from '../../config/schema.js';
import { hasCode, lacksPermission } from '../../kube/errors.js';
import { listHostNamespaces } from '../../mirror/host-namespaces/list.js';
import { namespaceRoleName } from '../../mirror/host-namespaces/names.js';
import type { SyncSpec } from '../../mirror/mapping/sync-spec.js';
import { optionalFeaturesOf } from '../../mirror/optional-features.js';
import { NAMESPACES } from '../../mirror/resources.js';
import { admissionPolicyName } from '../admission-policy.js';
import { namespaceRole } from '../rbac.js';
import { grantRemedy, type AuthenticatedCluster } from './clusters.js';
import { deniedPermissions, permissionsIn } from './permissions.js';
import { skippedCheck, type CheckResult } from './result.js';

const subject = 'hostRights';

/** Reviews the ClusterRole's permissions in the oldest host namespace, where the syncer has bound it. */
export async function checkNamespaceRole(
  { cluster, user = 'USER' }: AuthenticatedCluster,
  tenant: TenantConfig,
  syncSpecs: readonly SyncSpec[],
  { file, hasLease }: { file: string | undefined; hasLease: boolean },
): Promise<CheckResult> {
  const role = `the ClusterRole ${namespaceRoleName(tenant)}`;
  const namespaces = await listHostNamespaces(cluster, tenant).catch((error: unknown) => {
    // The check of the cluster-wide permissions reports this.
    if (lacksPermission(error)) return [];
    throw error;
  });
  const [namespace] = namespaces
    .map(({ metadata }) => metadata)
    .filter(({ deletionTimestamp }) => !deletionTimestamp)
    .sort((a, b) => (a.creationTimestamp ?? '').localeCompare(b.creationTimestamp ?? ''))
    .map(({ name }) => name);
  if (namespace === undefined)
    return skippedCheck(subject, `${role} can be checked once vcsync has created a namespace`);

  const deniedOf = async (features: ReturnType<typeof optionalFeaturesOf>): Promise<string[]> => {
    const permissions = permissionsIn([namespaceRole(tenant, { syncSpecs, features, hasLease })]);
    return deniedPermissions(
      cluster,
      permissions.map((permission) => ({ ...permission, namespace })),
    );
  };
  const missing = await deniedOf(optionalFeaturesOf(tenant, syncSpecs));
  if (missing.length === 0)
    return { subject, result: 'ok', message: `${role} has the RBAC permissions that are needed` };
  const isNeeded = (await deniedOf([])).length > 0;
  return {
    subject,
    result: isNeeded ? 'failed' : 'warning',
    message: isNeeded
      ? `${role} lacks RBAC permissions that are needed, or is not bound in ${namespace}`
      : `${role} lacks optional RBAC permissions`,
    missing,
    remedy: grantRemedy(file, tenant, user),
  };
}

/** Sends a dry run that the admission policy must deny: the creation of a namespace without the tenant's marks. */
export async function checkAdmissionPolicy(
  { cluster, user = 'USER' }: AuthenticatedCluster,
  tenant: TenantConfig,
  { file }: { file: string | undefined },
): Promise<CheckResult> {
  const policy = `the ValidatingAdmissionPolicy ${admissionPolicyName(tenant)}`;
  const metadata = { name: `vcsync-check-${randomBytes(6).toString('hex')}` };
  try {
    await cluster.create(NAMESPACES, { apiVersion: 'v1', kind: 'Namespace', metadata }, { dryRun: true });
  } catch (error) {
    if (!hasCode(error, 400, 403, 422)) throw error;
    // If tenants share a user, the host names only one of the policies that deny the write.
    return /ValidatingAdmissionPolicy 'vcsync\./.test(error.message)
      ? { subject, result: 'ok', message: 'an admission policy confines vcsync to the namespaces that it has created' }
      : skippedCheck(subject, `${policy} was not checked, because the host refused a dry run first: ${error.message}`);
  }
  return {
    subject,
    result: 'warning',
    message: `${policy} is missing or is for another user, so ${user} can delete any namespace, and bind its role in any`,
    remedy: grantRemedy(file, tenant, user),
  };
}
