import { InputError, type Problem } from '../config/input-error.js';
import { loadConfig, type Loaded } from '../config/load.js';
import type { ClusterConfig, Config } from '../config/schema.js';
import { Site } from '../converge/site.js';
import { connect } from '../kube/connect.js';
import { KubeconfigError } from '../kube/errors.js';
import { sharedDocuments } from '../kube/openapi.js';
import type { FlowEnd } from '../mirror/flow.js';
import type { Route } from '../mirror/route.js';
import type { TenantOptions } from '../mirror/tenant.js';
import { ruleProblems } from './check-rules.js';
import { faultsAt, resourceProblems, routesOf } from './routes.js';

/** A config whose meaning has been checked, with its clusters ready to be called. */
export interface Setup {
  readonly config: Config;
  readonly tenants: readonly TenantSetup[];
}

export type TenantSetup = Pick<TenantOptions, 'tenant' | 'routes' | 'virtual' | 'host'>;

export interface SetupOptions {
  readonly env: NodeJS.ProcessEnv;
  /** Closes the clusters. */
  readonly signal: AbortSignal;
  /** Only this tenant. */
  readonly tenant?: string | undefined;
}

/** Opens each distinct cluster once, so that tenants share their host's connections and schemas. */
function connector(
  { positionOf }: Loaded<Config>,
  { env, signal }: SetupOptions,
): (config: ClusterConfig, label: string, path: readonly (string | number)[]) => Promise<FlowEnd> {
  const documents = sharedDocuments();
  const sites = new Map<string, Site>();
  return async ({ kubeconfig, context, rateLimit, requestTimeout, watchTimeout }, label, path) => {
    const options = { label, kubeconfig, context, ...rateLimit, requestTimeoutMs: requestTimeout.ms };
    const key = JSON.stringify(options);
    try {
      const site = sites.get(key) ?? new Site(await connect({ ...options, env, signal }), documents);
      sites.set(key, site);
      return { site, watchTimeoutMs: watchTimeout.ms };
    } catch (error) {
      if (!(error instanceof KubeconfigError)) throw error;
      throw new InputError([{ position: positionOf([...path, 'kubeconfig']), message: error.message }]);
    }
  };
}

/** Reads files only. Throws an `InputError` with all that is wrong in them. */
export async function setUp(file: string, options: SetupOptions): Promise<Setup> {
  const loaded = await loadConfig(file);
  const { value: config, positionOf } = loaded;
  const names = config.tenants.map(({ name }) => name);
  const problems: Problem[] = config.tenants.flatMap((tenant, index) =>
    resourceProblems(tenant, faultsAt(positionOf, index)),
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

  const open = connector(loaded, options);
  const tenants: TenantSetup[] = [];
  for (const [index, tenant] of config.tenants.entries()) {
    if ((options.tenant ?? tenant.name) !== tenant.name) continue;
    const host = await open(
      tenant.host ?? config.host,
      'the host',
      tenant.host ? ['tenants', index, 'host'] : ['host'],
    );
    tenants.push({
      tenant,
      routes: async (): Promise<Route[]> => routesOf(tenant, host.site, faultsAt(positionOf, index)),
      host,
      virtual: await open(tenant, `the cluster of ${tenant.name}`, ['tenants', index]),
    });
  }
  return { config, tenants };
}
