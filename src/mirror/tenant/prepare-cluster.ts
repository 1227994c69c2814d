import { converge, type ConvergeContext } from '../../converge/converge.js';
import { CRDS } from '../../converge/cluster-client.js';
import { executeOrThrow } from '../../converge/executor.js';
import { readinessOf } from '../../kinds/catalog.js';
import { pause } from '../../kube/abort.js';
import type { Cluster } from '../../kube/client/cluster.js';
import { hasCode } from '../../kube/errors.js';
import { apiVersionOf, resourceName, type KubeObject } from '../../kube/object.js';
import { crdForTenant } from '../kinds/custom/crds.js';
import { NAMESPACES } from '../resources.js';
import type { SyncSpec } from '../mapping/sync-spec.js';
import type { RulesConfig, TenantConfig } from '../../config/schema.js';
import type { Observer } from '../../converge/observer.js';
import type { ClusterConnection } from '../cache/cluster-connection.js';

interface PrepareContext {
  readonly tenant: TenantConfig;
  readonly virtual: ClusterConnection;
  readonly host: ClusterConnection;
  readonly rules: RulesConfig;
  readonly observer: Observer;
  readonly signal: AbortSignal;
  readonly convergeContext: ConvergeContext;
}

const ESTABLISH_POLL_MS = 50;
const ESTABLISH_POLLS = 600;

/**
 * Creates the first copy of a CRD, and waits until it is established. Its syncer keeps it in sync afterwards. Returns
 * false if the CRD does not exist in the tenant's cluster, as in a plan.
 */
async function importCrd(
  syncSpec: SyncSpec,
  { tenant, virtual, host, rules, convergeContext, observer, signal }: PrepareContext,
): Promise<boolean> {
  const name = { name: syncSpec.from.name ?? '' };
  const read = async (): Promise<KubeObject | undefined> => virtual.client.cluster.get(CRDS, name);
  const source = (await read()) ? undefined : await host.client.cluster.get(CRDS, name);
  if (source) {
    const { mapper } = syncSpec;
    const tenantCrd = crdForTenant(source);
    const marks = mapper.marks(source);
    const metadata = {
      ...name,
      labels: marks.labels,
      annotations: { ...tenantCrd.metadata.annotations, ...marks.annotations },
    };
    const outcome = await converge(
      {
        key: `${syncSpec.id}/${name.name}`,
        client: virtual.client,
        resource: CRDS,
        name,
        wanted: { ...tenantCrd, metadata },
        policy: {
          adopt: 'never',
          onDrift: 'revert',
          compare: { style: 'manifest', fullyOwned: [], ignored: [] },
          rules,
          subject: name,
        },
        ownerOf: (live) => mapper.ownerOf(live, name, source.metadata.uid),
      },
      convergeContext,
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
  throw new Error(`${virtual.client.cluster.label} has not established the CRD ${name.name}`);
}

export function mappedNamespaces(syncSpecs: readonly SyncSpec[]): Set<string> {
  return new Set(syncSpecs.flatMap(({ to, mapper }) => (to.side === 'virtual' ? (mapper.copyNamespace ?? []) : [])));
}

export async function createNamespace(cluster: Cluster, name: string): Promise<void> {
  try {
    const object = { apiVersion: 'v1', kind: 'Namespace', metadata: { name } };
    await executeOrThrow({ cluster, resource: NAMESPACES, operation: { do: 'create', object } });
  } catch (error) {
    if (!hasCode(error, 409)) throw error;
  }
}

/**
 * Creates what the tenant's cluster needs before its objects can be listed or imported: CRDs, and the target namespaces
 * of `mappings`. Returns the sync specs that can run.
 */
export async function prepareCluster(syncSpecs: readonly SyncSpec[], context: PrepareContext): Promise<SyncSpec[]> {
  const unserved = new Set<string | undefined>();
  for (const syncSpec of syncSpecs.filter(({ kind }) => kind.resource === CRDS)) {
    if (!(await importCrd(syncSpec, context))) unserved.add(syncSpec.from.name);
  }
  const { cluster } = context.virtual.client;
  const missing = new Set<string | undefined>();
  for (const name of mappedNamespaces(syncSpecs)) {
    if (await cluster.get(NAMESPACES, { name })) continue;
    if (context.convergeContext.mode === 'execute') await createNamespace(cluster, name);
    else missing.add(name);
  }
  for (const name of missing)
    context.observer.warned(`the namespace ${name ?? ''} is yet to be created, so its imports are not shown`);
  return syncSpecs.filter(
    ({ kind, to, mapper }) =>
      !unserved.has(resourceName(kind.resource)) && !(to.side === 'virtual' && missing.has(mapper.copyNamespace)),
  );
}
