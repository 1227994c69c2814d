import { converge, type Scope } from '../converge/converge.js';
import { CRDS } from '../converge/cluster-client.js';
import { readinessOf } from '../kinds/catalog.js';
import { pause } from '../kube/abort.js';
import type { Cluster } from '../kube/client/cluster.js';
import { hasCode } from '../kube/errors.js';
import { apiVersionOf, resourceName, type KubeObject } from '../kube/object.js';
import { shownCrd } from './kinds/custom/definitions.js';
import { NAMESPACES } from './resources.js';
import type { Route } from './mapping/sync-spec.js';
import type { TenantOptions } from './tenant.js';

type Context = Pick<TenantOptions, 'tenant' | 'virtual' | 'host' | 'rules' | 'observer' | 'signal'> & {
  readonly scope: Scope;
};

const ESTABLISH_POLL_MS = 50;
const ESTABLISH_POLLS = 600;

/** Makes the first copy of a CRD, which its route keeps in step from then on. False where a plan finds none yet. */
async function serve(
  route: Route,
  { tenant, virtual, host, rules, scope, observer, signal }: Context,
): Promise<boolean> {
  const name = { name: route.from.name ?? '' };
  const read = async (): Promise<KubeObject | undefined> => virtual.site.cluster.get(CRDS, name);
  const source = (await read()) ? undefined : await host.site.cluster.get(CRDS, name);
  if (source) {
    const { naming } = route;
    const shown = shownCrd(source);
    const marks = naming.marks(source);
    const metadata = {
      ...name,
      labels: marks.labels,
      annotations: { ...shown.metadata.annotations, ...marks.annotations },
    };
    const outcome = await converge(
      {
        ...{
          key: `${route.id}/${name.name}`,
          site: virtual.site,
          resource: CRDS,
          name,
          wanted: { ...shown, metadata },
        },
        policy: {
          adopt: 'never',
          onDrift: 'revert',
          compare: { style: 'manifest', whole: [], ignored: [] },
          rules,
          subject: name,
        },
        claim: (live) => naming.claim(live, name, source.metadata.uid),
      },
      scope,
    );
    observer.converged({
      tenant: tenant.name,
      direction: 'fromHost',
      apiVersion: apiVersionOf(CRDS),
      kind: CRDS.kind,
      source: name,
      target: name,
      outcome,
    });
  }
  for (let poll = 0; poll < ESTABLISH_POLLS; poll++) {
    const live = await read();
    if (!live || readinessOf(live).is === 'ready') return live !== undefined;
    await pause(ESTABLISH_POLL_MS, signal);
  }
  throw new Error(`${virtual.site.cluster.label} has not established the CRD ${name.name}`);
}

export function mappedNamespaces(routes: readonly Route[]): Set<string> {
  return new Set(routes.flatMap(({ to, naming }) => (to.side === 'virtual' ? (naming.options.namespace ?? []) : [])));
}

export async function createNamespace(cluster: Cluster, name: string): Promise<void> {
  try {
    await cluster.create(NAMESPACES, { apiVersion: 'v1', kind: 'Namespace', metadata: { name } });
  } catch (error) {
    if (!hasCode(error, 409)) throw error;
  }
}

/**
 * Gives the tenant's cluster what must be there before its objects can be listed or imported: CRDs, and the namespaces
 * that mappings lead to. Returns the routes that can run.
 */
export async function prepareCluster(routes: readonly Route[], context: Context): Promise<Route[]> {
  const unserved = new Set<string | undefined>();
  for (const route of routes.filter(({ kind }) => kind.resource === CRDS)) {
    if (!(await serve(route, context))) unserved.add(route.from.name);
  }
  const { cluster } = context.virtual.site;
  const missing = new Set<string | undefined>();
  for (const name of mappedNamespaces(routes)) {
    if (await cluster.get(NAMESPACES, { name })) continue;
    if (context.scope.mode === 'execute') await createNamespace(cluster, name);
    else missing.add(name);
  }
  for (const name of missing)
    context.observer.warned(`the namespace ${name ?? ''} is yet to be created, so its imports are not shown`);
  return routes.filter(
    ({ kind, to, naming }) =>
      !unserved.has(resourceName(kind.resource)) && !(to.side === 'virtual' && missing.has(naming.options.namespace)),
  );
}
