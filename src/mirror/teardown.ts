import { toHostOptionsSchema } from '../config/mirror-schema.js';
import type { TenantConfig } from '../config/schema.js';
import { factsOf } from '../kinds/catalog.js';
import type { Cluster } from '../kube/client/cluster.js';
import { hasCode, lacksRight } from '../kube/errors.js';
import type { KubeObject, Resource } from '../kube/object.js';
import { TO_HOST } from './kinds/catalog.js';
import { finalizerOf } from './mapping/names.js';
import { routesToHost, type Route } from './mapping/sync-spec.js';

export interface Remains {
  readonly resource: Resource;
  readonly object: KubeObject;
  readonly holdsData: boolean;
}

/** The configured routes, and those of every built-in kind that is off, since it may once have been on. */
function everyRoute(tenant: TenantConfig, configured: readonly Route[]): { route: Route; isOn: boolean }[] {
  const off = TO_HOST.flatMap((kind) => routesToHost(tenant, kind, toHostOptionsSchema.parse({}))).filter(
    ({ id }) => !configured.some((route) => route.id === id),
  );
  return [...configured.map((route) => ({ route, isOn: true })), ...off.map((route) => ({ route, isOn: false }))];
}

async function listIfAllowed(isOn: boolean, list: Promise<KubeObject[]>): Promise<KubeObject[]> {
  return list.catch((error: unknown) => {
    if (!isOn && lacksRight(error)) return [];
    throw error;
  });
}

/** The tenant's copies on the host: those whose marks agree with their names. */
export async function findCopies(tenant: TenantConfig, routes: readonly Route[], host: Cluster): Promise<Remains[]> {
  const found: Remains[] = [];
  for (const { route, isOn } of everyRoute(tenant, routes).filter(({ route }) => route.to.side === 'host')) {
    const {
      naming,
      to: { resource },
    } = route;
    const objects = await listIfAllowed(
      isOn,
      host.list(resource, {
        namespace: naming.options.namespace,
        labelSelector: naming.copySelector,
        metadataOnly: true,
      }),
    );
    const holdsData = factsOf(resource).holdsData === true;
    found.push(
      ...objects
        .filter((object) => naming.sourceOf(object) && !naming.otherHomeOf(object))
        .map((object) => ({ resource, object, holdsData })),
    );
  }
  return found;
}

export async function deleteIfThere(cluster: Cluster, resource: Resource, { metadata }: KubeObject): Promise<void> {
  try {
    await cluster.delete(resource, metadata, { uid: metadata.uid ?? '' });
  } catch (error) {
    // Gone, or another object by now.
    if (!hasCode(error, 404, 409)) throw error;
  }
}

/** Takes our finalizer off every object of the tenant's cluster. Returns how many had it. */
export async function releaseSources(
  tenant: TenantConfig,
  routes: readonly Route[],
  virtual: Cluster,
): Promise<number> {
  const ours = finalizerOf(tenant.name);
  let count = 0;
  for (const { route, isOn } of everyRoute(tenant, routes).filter(({ route }) => route.kind.finalizer)) {
    const { resource } = route.kind;
    for (const { metadata } of await listIfAllowed(isOn, virtual.list(resource, { metadataOnly: true }))) {
      const index = metadata.finalizers?.indexOf(ours) ?? -1;
      if (index < 0) continue;
      const path = `/metadata/finalizers/${index}`;
      await virtual.patch(
        resource,
        metadata,
        [
          { op: 'test', path, value: ours },
          { op: 'remove', path },
        ],
        { type: 'json' },
      );
      count++;
    }
  }
  return count;
}
