import type { TenantConfig } from '../../config/schema.js';
import { SECRETS } from '../../converge/record/store.js';
import { textAt } from '../../json/value.js';
import type { Cluster } from '../../kube/client/cluster.js';
import { hasCode, lacksPermission } from '../../kube/errors.js';
import { isNamespaceTerminating } from '../../kube/namespace-errors.js';
import { serviceAccountOf } from '../../kube/service-account-user.js';
import { recordName } from '../../mirror/mapping/names.js';
import { optionalFeaturesOf, permissionsOfFeature } from '../../mirror/optional-features.js';
import { NAMESPACES } from '../../mirror/resources.js';
import type { SyncSpec } from '../../mirror/mapping/sync-spec.js';
import { hostRbac } from '../rbac.js';
import { shellWord } from '../shell-word.js';
import { RELEASE_GRANT_REMEDY } from './release.js';
import { skippedCheck, type CheckResult } from './result.js';
import { permissionsIn, permissionsOfSyncSpecs, deniedPermissions, EVERYTHING, userOf } from './permissions.js';

/** A cluster that has accepted our credential. */
export interface AuthenticatedCluster {
  readonly cluster: Cluster;
  readonly version: string;
  readonly user: string | undefined;
}

export async function authenticate(cluster: Cluster): Promise<AuthenticatedCluster> {
  const version = textAt(await cluster.request({ method: 'GET', path: '/version' }), 'gitVersion');
  if (version === undefined) throw new Error(`${cluster.server} does not answer as a Kubernetes API server`);
  const user = await userOf(cluster).catch((error: unknown) => {
    // Kubernetes before 1.28 does not serve SelfSubjectReview.
    if (hasCode(error, 404)) return undefined;
    throw error;
  });
  return { cluster, version, user };
}

/** Without the RBAC permission to read the Namespace, a dry run that creates the tenant's record shows its state. */
async function namespaceState(
  host: Cluster,
  tenant: TenantConfig,
): Promise<'exists' | 'missing' | 'terminating' | 'unknown'> {
  try {
    const found = await host.get(NAMESPACES, { name: tenant.hostNamespace });
    return !found ? 'missing' : found.metadata.deletionTimestamp ? 'terminating' : 'exists';
  } catch (error) {
    if (!lacksPermission(error)) throw error;
  }
  try {
    const metadata = recordName(tenant);
    await host.create(SECRETS, { apiVersion: 'v1', kind: 'Secret', metadata }, { dryRun: true });
    return 'exists';
  } catch (error) {
    if (lacksPermission(error)) return 'unknown';
    if (!hasCode(error, 400, 403, 404, 409, 422)) throw error;
    if (isNamespaceTerminating(error)) return 'terminating';
    return error.code === 404 ? 'missing' : 'exists';
  }
}

export async function checkNamespace({ cluster }: AuthenticatedCluster, tenant: TenantConfig): Promise<CheckResult> {
  const name = tenant.hostNamespace;
  const state = await namespaceState(cluster, tenant);
  if (state === 'exists') return { subject: 'namespace', result: 'ok', message: `the host has the namespace ${name}` };
  if (state === 'unknown')
    return skippedCheck('namespace', `with no RBAC permissions there, the namespace ${name} cannot be seen`);
  const create = `on the host, run: kubectl create namespace ${name}`;
  return {
    subject: 'namespace',
    result: 'failed',
    message: state === 'missing' ? `the host has no namespace ${name}` : `the namespace ${name} is being deleted`,
    remedy: state === 'missing' ? create : `wait until it is gone; then, ${create}`,
  };
}

/** `file` is undefined for a release. */
export function grantRemedy(file: string | undefined, tenant: TenantConfig, user: string): string {
  if (file === undefined) return RELEASE_GRANT_REMEDY;
  const account = serviceAccountOf(user);
  const grantee = account ? ['--service-account', `${account.namespace}/${account.name}`] : ['--user', user];
  const command = ['vcsync', 'rbac', '-c', file, '--tenant', tenant.name, ...grantee].map(shellWord).join(' ');
  return `as an administrator of the host, run: ${command} | kubectl apply -f -`;
}

/** Checks each RBAC permission that `vcsync rbac` prints. One that only an optional feature needs gives a warning. */
export async function checkHostPermissions(
  { cluster, user = 'USER' }: AuthenticatedCluster,
  tenant: TenantConfig,
  syncSpecs: readonly SyncSpec[],
  { file, hasLease }: { file: string | undefined; hasLease: boolean },
): Promise<CheckResult> {
  const subject = 'hostRights';
  const remedy = grantRemedy(file, tenant, user);
  const needed = permissionsIn(hostRbac(tenant, { syncSpecs, features: [], hasLease }, { kind: 'User', name: user }));
  const missing = await deniedPermissions(cluster, needed);
  if (missing.length > 0)
    return { subject, result: 'failed', message: 'the host denies RBAC permissions that are needed', missing, remedy };

  const featuresOff: string[] = [];
  for (const feature of optionalFeaturesOf(tenant, syncSpecs)) {
    const denied = await deniedPermissions(cluster, permissionsOfFeature(tenant, feature));
    if (denied.length > 0) featuresOff.push(feature.whileOff);
    missing.push(...denied);
  }
  if (featuresOff.length === 0)
    return { subject, result: 'ok', message: `the host grants all ${needed.length} RBAC permissions that are needed` };
  const message = `the host denies optional RBAC permissions, so ${featuresOff.join('; and ')}`;
  return { subject, result: 'warning', message, missing, remedy };
}

/** Bundles, tokens and Events can need any RBAC permission, so anything less than cluster-admin gets a warning. */
export async function checkClusterPermissions(
  { cluster, user = 'USER' }: AuthenticatedCluster,
  syncSpecs: readonly SyncSpec[],
): Promise<CheckResult> {
  const subject = 'clusterRights';
  if ((await deniedPermissions(cluster, [EVERYTHING])).length === 0)
    return { subject, result: 'ok', message: `${cluster.label} grants every RBAC permission` };
  const missing = await deniedPermissions(cluster, permissionsOfSyncSpecs(syncSpecs));
  const remedy = `in that cluster, run: kubectl create clusterrolebinding vcsync --clusterrole cluster-admin --user ${shellWord(user)}`;
  return missing.length > 0
    ? {
        subject,
        result: 'failed',
        message: `${cluster.label} denies RBAC permissions that are needed`,
        missing,
        remedy,
      }
    : {
        subject,
        result: 'warning',
        remedy,
        message: `${cluster.label} does not grant every RBAC permission, so status, Events or bundles may be denied`,
      };
}
