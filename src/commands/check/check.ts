import type { TenantConfig } from '../../config/schema.js';
import { InputError } from '../../yaml/input-error.js';
import type { ClusterConnection } from '../../mirror/cache/cluster-connection.js';
import { PODS } from '../../mirror/resources.js';
import { checkConfig, type LazyTenantSetup } from '../../runtime/setup/setup.js';
import type { Target } from '../target.js';
import {
  checkClusterPermissions,
  checkHostPermissions,
  checkNamespace,
  authenticate,
  type AuthenticatedCluster,
} from './clusters.js';
import { checkTenantConfig, checkTenantsAreKept } from './config-only.js';
import { checkBundles, checkGateway, type ReachableClusters } from './files.js';
import { checkAdmissionPolicy, checkNamespaceRole } from './host-namespaces.js';
import { checkRelease } from './release.js';
import { failedChecks, skippedCheck, type CheckResult } from './result.js';

const NO_API_ADDRESS: CheckResult = {
  subject: 'config',
  result: 'warning',
  message: "the tenant's Pods will run, but cannot call their API server",
  remedy: 'set apiAddress to the IP:PORT at which Pods on the host reach it, or apiService to its Service there',
};

/** Checks the bundles' sources and the gateway's certificate. Of a release, only inline sources are on this machine. */
async function checkFiles(
  tenant: TenantConfig,
  { options, release }: Target,
  clusters: ReachableClusters,
): Promise<CheckResult[]> {
  const bundles = tenant.bundles.filter(({ name }) => !release?.skippedBundles.has(name));
  const checks = await checkBundles({ ...tenant, bundles }, options, clusters);
  for (const [name, reason] of release?.skippedBundles ?? [])
    checks.push(skippedCheck('bundle', `bundle ${name}: ${reason}`));
  if (!tenant.gateway) return checks;
  if (release)
    return [...checks, skippedCheck('gateway', "the gateway's certificate is read only in the syncer's Pod")];
  return [...checks, ...(await checkGateway(tenant.gateway))];
}

async function checkTenant(
  { tenant, host, virtual, syncSpecs: findSyncSpecs, syncSpecsToRun }: LazyTenantSetup,
  rbacOptions: { file: string | undefined; hasLease: boolean },
  target: Target,
): Promise<CheckResult[]> {
  const { release } = target;
  const checks = checkRelease(release);
  /** Adds a failed check and returns undefined if the step throws. */
  const attempt = async <T>(
    subject: CheckResult['subject'],
    remedy: string,
    step: Promise<T>,
  ): Promise<T | undefined> =>
    step.catch((error: unknown) => void checks.push(...failedChecks(subject, error, remedy)));
  const reach = async (
    subject: 'host' | 'cluster',
    open: () => Promise<ClusterConnection>,
  ): Promise<AuthenticatedCluster | undefined> => {
    const step = open().then(async ({ client }) => authenticate(client.cluster));
    const authenticated = await attempt(subject, 'correct its kubeconfig, or the path to it', step);
    if (!authenticated) return undefined;
    const { cluster, version, user } = authenticated;
    // The chart's control plane is reached as its administrator, who is in the same group as the syncer.
    const who = subject === 'cluster' && release?.summary.controlPlane ? 'this command' : 'vcsync';
    const message = `${cluster.label} is ${version} at ${cluster.server}${user ? `, and authenticates ${who} as ${user}` : ''}`;
    checks.push({ subject, result: 'ok', message });
    return authenticated;
  };
  const ask = async (
    subject: CheckResult['subject'],
    what: string,
    step: Promise<CheckResult> | undefined,
  ): Promise<void> => {
    const remedy = "look at the API server's health and its logs";
    const check = step ? await attempt(subject, remedy, step) : skippedCheck(subject, `${what} not checked`);
    if (check) checks.push(check);
  };

  const onHost = await reach('host', host);
  const onVirtual = release?.summary.sleeping ? undefined : await reach('cluster', virtual);
  await ask('namespace', 'the host namespace was', onHost && checkNamespace(onHost, tenant));
  // Only custom resources need the host, and an unreachable host has been reported already.
  const syncSpecs = onHost
    ? await attempt(
        'resources',
        'install its CRD on the host, or correct the config',
        onVirtual ? syncSpecsToRun() : findSyncSpecs(),
      )
    : await findSyncSpecs().catch(() => undefined);
  await ask(
    'hostRights',
    'the RBAC permissions on the host were',
    onHost && syncSpecs && checkHostPermissions(onHost, tenant, syncSpecs, rbacOptions),
  );
  if (tenant.hostNamespaces) {
    const role = onHost && syncSpecs && checkNamespaceRole(onHost, tenant, syncSpecs, rbacOptions);
    await ask('hostRights', "the RBAC permissions in the tenant's host namespaces were", role);
    await ask('hostRights', 'the admission policy was', onHost && checkAdmissionPolicy(onHost, tenant, rbacOptions));
  }
  await ask(
    'clusterRights',
    "the RBAC permissions in the tenant's cluster were",
    onVirtual && checkClusterPermissions(onVirtual, syncSpecs ?? []),
  );
  if (syncSpecs?.some(({ kind }) => kind.resource === PODS) && !tenant.apiAddress && !tenant.apiService)
    checks.push(NO_API_ADDRESS);
  checks.push(...(await checkFiles(tenant, target, { host: onHost?.cluster, virtual: onVirtual?.cluster })));
  return checks.map((check) => ({ tenant: tenant.name, ...check }));
}

export interface CheckScope {
  /** Checks only what would make `run` reject the config. */
  readonly configOnly?: boolean | undefined;
  /** The config file that this one replaces. */
  readonly previous?: string | undefined;
}

/** Checks everything that a config depends on, and continues after a failure if it can. It changes no cluster. */
export async function checkAll(target: Target, scope: CheckScope = {}): Promise<CheckResult[]> {
  const { origin: file, options, release } = target;
  const read = await checkConfig(file, options).catch((error: unknown) => {
    if (!(error instanceof InputError)) throw error;
    return error;
  });
  if (read instanceof InputError)
    return failedChecks(
      'config',
      read,
      release ? "correct the release's values" : 'correct the config, or write one with vcsync init',
    );
  const rbacOptions = { file: release ? undefined : file, hasLease: read.config.leaderElection !== false };
  const checks = await Promise.all(
    read.tenants.map(async (tenant) =>
      scope.configOnly ? checkTenantConfig(tenant) : checkTenant(tenant, rbacOptions, target),
    ),
  );
  const renames = scope.previous === undefined ? [] : await checkTenantsAreKept(read.config, scope.previous);
  options.signal.throwIfAborted();
  const found = [...renames, ...checks.flat()];
  const isRejected = found.some(({ subject, result }) => subject === 'config' && result === 'failed');
  return isRejected ? found : [{ subject: 'config', result: 'ok', message: `${file} is valid` }, ...found];
}
