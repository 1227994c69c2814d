import { InputError, type Problem } from '../config/input-error.js';
import { loadConfig, type Loaded } from '../config/load.js';
import { nearest } from '../config/nearest.js';
import {
  defaultToHost,
  type ClusterConfig,
  type Config,
  type TenantConfig,
  type ToHostConfig,
} from '../config/schema.js';
import { Site } from '../converge/site.js';
import { connect } from '../kube/connect.js';
import { KubeconfigError } from '../kube/errors.js';
import { sharedDocuments } from '../kube/openapi.js';
import { MIRRORED_KINDS, PRESETS, spellingsOf } from '../mirror/catalog.js';
import type { FlowEnd } from '../mirror/flow.js';
import type { MirroredKind } from '../mirror/kind.js';
import type { TenantOptions } from '../mirror/tenant.js';
import { ruleProblems } from './check-rules.js';

/** A config whose meaning has been checked, with its clusters ready to be called. */
export interface Setup {
  readonly config: Config;
  readonly tenants: readonly TenantSetup[];
}

export type TenantSetup = Pick<TenantOptions, 'tenant' | 'kinds' | 'virtual' | 'host'>;

export interface SetupOptions {
  readonly env: NodeJS.ProcessEnv;
  /** Closes the clusters. */
  readonly signal: AbortSignal;
  /** Only this tenant. */
  readonly tenant?: string | undefined;
}

function kindsOf(tenant: TenantConfig, report: (spelling: string, message: string) => void): TenantSetup['kinds'] {
  const configs = new Map<MirroredKind, ToHostConfig | false>(
    PRESETS[tenant.preset].map((kind) => [kind, defaultToHost()]),
  );
  const spelled = new Map<MirroredKind, string>();
  for (const [spelling, config] of Object.entries(tenant.toHost)) {
    const kind = MIRRORED_KINDS.find((known) => spellingsOf(known).includes(spelling.toLowerCase()));
    if (!kind) {
      const guess = nearest(spelling.toLowerCase(), MIRRORED_KINDS.flatMap(spellingsOf));
      const known = MIRRORED_KINDS.map(({ resource }) => resource.plural).join(', ');
      report(
        spelling,
        `is not a resource that can be mirrored; ${guess ? `did you mean "${guess}"?` : `those are ${known}`}`,
      );
    } else if (spelled.has(kind)) {
      report(spelling, `is the same resource as "${spelled.get(kind) ?? ''}"; keep one of them`);
    } else {
      spelled.set(kind, spelling);
      configs.set(kind, config);
    }
  }
  return [...configs].flatMap(([kind, config]) => (config ? [{ kind, config }] : []));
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
  const problems: Problem[] = [];
  const checked = config.tenants.map((tenant, index) => {
    const kinds = kindsOf(tenant, (spelling, message) => {
      problems.push({
        position: positionOf(['tenants', index, 'toHost', spelling]),
        message: `tenants[${index}].toHost.${spelling} ${message}`,
      });
    });
    return { tenant, kinds, index };
  });
  problems.push(...ruleProblems(loaded, { tenants: names, bundles: [] }));
  if (options.tenant !== undefined && !names.includes(options.tenant)) {
    problems.push({
      position: { file },
      message: `there is no tenant ${JSON.stringify(options.tenant)}; the tenants are ${names.join(', ')}`,
    });
  }
  if (problems.length > 0) throw new InputError(problems);

  const open = connector(loaded, options);
  const tenants: TenantSetup[] = [];
  for (const { tenant, kinds, index } of checked.filter(
    ({ tenant }) => (options.tenant ?? tenant.name) === tenant.name,
  )) {
    const host = await open(
      tenant.host ?? config.host,
      'the host',
      tenant.host ? ['tenants', index, 'host'] : ['host'],
    );
    tenants.push({
      tenant,
      kinds,
      host,
      virtual: await open(tenant, `the cluster of ${tenant.name}`, ['tenants', index]),
    });
  }
  return { config, tenants };
}
