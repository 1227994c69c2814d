import { InputError, type InputProblem } from '../../yaml/input-error.js';
import { loadConfig, type LoadedFile } from '../../config/load.js';
import type { ClusterConfig, Config } from '../../config/schema.js';
import type { ClusterClient } from '../../converge/cluster-client.js';
import type { KeyPath } from '../../json/key-path.js';
import type { Cluster } from '../../kube/client/cluster.js';
import { KubeconfigError } from '../../kube/errors.js';
import type { ClusterConnection } from '../../mirror/cache/cluster-connection.js';
import type { SyncSpec } from '../../mirror/mapping/sync-spec.js';
import type { TenantOptions } from '../../mirror/tenant/tenant-mirror.js';
import { ruleProblems } from './check-rules.js';
import { HostResources } from './host-resources.js';
import { problemLocator, resourceProblems, syncSpecsOf, type AddedKinds } from './sync-specs.js';
import { areSameCluster } from './same-cluster.js';
import { ClusterClients } from './cluster-clients.js';

/** A validated config, with clients for its clusters. */
export interface Setup {
  readonly config: Config;
  readonly tenants: readonly TenantSetup[];
}

export type TenantSetup = Pick<TenantOptions, 'tenant' | 'syncSpecs' | 'virtual' | 'host' | 'tenantsSharingCluster'>;

/** A tenant whose clusters are opened on demand, so that a command needs only the kubeconfigs that it uses. */
export type LazyTenantSetup = Pick<TenantSetup, 'tenant' | 'syncSpecs'> &
  Record<'host' | 'virtual', () => Promise<ClusterConnection>> & {
    /**
     * Like `syncSpecs`, but it contacts the tenant's cluster too. Throws an `InputError` if that cluster is the host.
     */
    readonly syncSpecsToRun: TenantSetup['syncSpecs'];
  };

export interface SetupOptions {
  readonly env: NodeJS.ProcessEnv;
  /** Closes the cluster clients. */
  readonly signal: AbortSignal;
  /** Clients that are kept across reloads of the config. The signal does not close these. */
  readonly clients?: ClusterClients;
  /** Kinds beyond the built-in ones. */
  readonly kinds?: AddedKinds | undefined;
  /** Selects one tenant of the config. */
  readonly tenant?: string | undefined;
  /** The config and the two clusters of an installed release. If this is set, the file's name is only for messages. */
  readonly provided?: { readonly loaded: LoadedFile<Config> } & Pick<LazyTenantSetup, 'host' | 'virtual'>;
}

/** Returns a function that opens a cluster of the config. It reports a bad kubeconfig at its line in the config. */
function clusterOpener(
  { positionOf }: LoadedFile<Config>,
  { env, signal, clients = new ClusterClients({ env, signal }) }: SetupOptions,
): (config: ClusterConfig, label: string, path: KeyPath) => Promise<ClusterConnection> {
  const opened = new Map<string, ClusterClient>();
  return async ({ kubeconfig, context, rateLimit, requestTimeout, watchTimeout }, label, path) => {
    const options = { label, kubeconfig, context, ...rateLimit, requestTimeoutMs: requestTimeout.ms };
    const key = JSON.stringify(options);
    try {
      const client = opened.get(key) ?? (await clients.open(options));
      opened.set(key, client);
      return { client, watchTimeoutMs: watchTimeout.ms };
    } catch (error) {
      if (!(error instanceof KubeconfigError)) throw error;
      throw new InputError([{ position: positionOf([...path, 'kubeconfig']), message: error.message }]);
    }
  };
}

/** Reads and validates the config file, without contacting a cluster. Throws an `InputError` with every error. */
export async function checkConfig(
  file: string,
  options: SetupOptions,
): Promise<{ config: Config; tenants: LazyTenantSetup[] }> {
  const { provided } = options;
  const loaded = provided?.loaded ?? (await loadConfig(file));
  const { value: config, positionOf } = loaded;
  const names = config.tenants.map(({ name }) => name);
  const problems: InputProblem[] = config.tenants.flatMap((tenant, index) =>
    resourceProblems(tenant, problemLocator(positionOf, index)),
  );
  const bundles = new Set(config.tenants.flatMap((tenant) => tenant.bundles.map(({ name }) => name)));
  problems.push(...ruleProblems(loaded, { tenants: names, bundles: [...bundles] }));
  if (options.tenant !== undefined && !names.includes(options.tenant)) {
    problems.push({
      position: { file },
      message: `there is no tenant ${JSON.stringify(options.tenant)}; the tenants are ${names.join(', ')}`,
    });
  }
  if (problems.length > 0) throw new InputError(problems);

  const open = clusterOpener(loaded, options);
  const tenants = config.tenants.map((tenant, index): LazyTenantSetup => {
    const host = async (): Promise<ClusterConnection> =>
      provided?.host() ??
      open(tenant.host ?? config.host, 'the host', tenant.host ? ['tenants', index, 'host'] : ['host']);
    const virtual = async (): Promise<ClusterConnection> =>
      provided?.virtual() ?? open(tenant, `the cluster of ${tenant.name}`, ['tenants', index]);
    const resources = new HostResources(async () => (await host()).client);
    const syncSpecsFor = async (cluster?: Cluster): Promise<SyncSpec[]> =>
      syncSpecsOf(tenant, { host: resources, virtual: cluster }, problemLocator(positionOf, index), options.kinds);
    const syncSpecsToRun = async (): Promise<SyncSpec[]> => {
      const { cluster } = (await virtual()).client;
      const found = await syncSpecsFor(cluster);
      if (found.length === 0 || !(await areSameCluster((await host()).client.cluster, cluster))) return found;
      const message = `the cluster of ${tenant.name} is its host, so copies would be copied without end; correct its kubeconfig or context, or host.kubeconfig or host.context`;
      throw new InputError([{ position: positionOf(['tenants', index, 'kubeconfig']), message }]);
    };
    return { tenant, host, virtual, syncSpecs: async () => syncSpecsFor(), syncSpecsToRun };
  });
  return { config, tenants: tenants.filter(({ tenant }) => (options.tenant ?? tenant.name) === tenant.name) };
}

/** Like `checkConfig`, but it also reads every kubeconfig. */
export async function setUp(file: string, options: SetupOptions): Promise<Setup> {
  const { config, tenants: lazyTenants } = await checkConfig(file, options);
  const tenants: TenantSetup[] = [];
  for (const { tenant, host, virtual, syncSpecsToRun } of lazyTenants) {
    const tenantsSharingCluster = config.tenants
      .filter(({ kubeconfig, context }) => kubeconfig === tenant.kubeconfig && context === tenant.context)
      .map(({ name }) => name);
    tenants.push({
      tenant,
      tenantsSharingCluster,
      syncSpecs: syncSpecsToRun,
      host: await host(),
      virtual: await virtual(),
    });
  }
  return { config, tenants };
}
