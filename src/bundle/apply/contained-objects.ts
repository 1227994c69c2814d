import { at, listAt, textAt } from '../../json/value.js';
import { fetchGroups, fetchResources } from '../../kube/discovery/api-groups.js';
import type { Cluster } from '../../kube/client/cluster.js';
import { hasCode } from '../../kube/errors.js';
import { groupOf, resourceName, type KubeObject, type Resource } from '../../kube/object.js';
import type { BundleRun } from '../bundle.js';

/** The objects that the control plane creates in every namespace, as `apiVersion kind name`. */
const DEFAULT_OBJECTS = ['v1 ServiceAccount default', 'v1 ConfigMap kube-root-ca.crt'];
const EVENT_RESOURCES = ['events', 'events.events.k8s.io'];

async function namespacedResources(cluster: Cluster): Promise<Resource[]> {
  const versions = [{ group: '', version: 'v1', resources: undefined }, ...(await fetchGroups(cluster))];
  const served = await Promise.all(versions.map(async (one) => one.resources ?? fetchResources(cluster, one)));
  // Discovery lists the preferred version first. Reversing the list makes that version win in the map.
  const byName = new Map(
    served
      .flat()
      .reverse()
      .map(({ resource }) => [resourceName(resource), resource]),
  );
  return [...byName].flatMap(([name, resource]) =>
    resource.namespaced && !EVENT_RESOURCES.includes(name) ? [resource] : [],
  );
}

async function listStored(run: BundleRun, resource: Resource, namespace?: string): Promise<KubeObject[]> {
  try {
    const objects = await run.limit(async () =>
      run.bundle.client.cluster.list(resource, { namespace, metadataOnly: true }),
    );
    // An object without a UID, such as a Pod's metrics, is not stored, so it cannot be lost.
    return objects.filter(({ metadata }) => metadata.uid);
  } catch (error) {
    // Some resources, such as reviews and bindings, cannot be listed.
    if (hasCode(error, 405)) return [];
    throw error;
  }
}

/** Returns the objects that neither pruning nor the garbage collector will delete. `pruned` has the pruned UIDs. */
function remainingObjects(
  objects: readonly KubeObject[],
  searched: readonly Resource[],
  pruned: ReadonlySet<string>,
): KubeObject[] {
  const kinds = new Set(searched.map(({ group, kind }) => `${group} ${kind}`));
  let rest = objects.filter(({ metadata }) => !metadata.deletionTimestamp && !pruned.has(metadata.uid ?? ''));
  for (let count = Infinity; rest.length < count;) {
    count = rest.length;
    const uids = new Set(rest.map(({ metadata }) => metadata.uid));
    rest = rest.filter(({ metadata: { ownerReferences = [] } }) => {
      const hasOwnerLeft = ownerReferences.some((owner) => {
        const uid = textAt(owner, 'uid') ?? '';
        const wasSearched = kinds.has(`${groupOf(textAt(owner, 'apiVersion') ?? '')} ${textAt(owner, 'kind') ?? ''}`);
        return wasSearched ? uids.has(uid) : !pruned.has(uid);
      });
      return ownerReferences.length === 0 || hasOwnerLeft;
    });
  }
  return rest;
}

/** Lists the objects of any owner that would be deleted with a Namespace. Throws if the list may be incomplete. */
export async function objectsInNamespace(
  run: BundleRun,
  name: string,
  pruned: readonly KubeObject[],
): Promise<KubeObject[]> {
  const resources = await namespacedResources(run.bundle.client.cluster);
  const objects = (await Promise.all(resources.map(async (resource) => listStored(run, resource, name)))).flat();
  const idOf = ({ apiVersion, kind, metadata }: KubeObject): string => `${apiVersion} ${kind} ${metadata.name}`;
  // A Service's Endpoints are deleted with it, although they have no owner reference.
  const endpoints = pruned
    .filter(
      ({ apiVersion, kind, metadata }) => apiVersion === 'v1' && kind === 'Service' && metadata.namespace === name,
    )
    .map((service) => idOf({ ...service, kind: 'Endpoints' }));
  const expendable = new Set([...DEFAULT_OBJECTS, ...endpoints]);
  return remainingObjects(
    objects.filter((object) => !expendable.has(idOf(object))),
    resources,
    uidsOf(pruned),
  );
}

/** Lists the custom resources that would be deleted with their CRD. Returns undefined if no version is served. */
export async function customResourcesOf(
  run: BundleRun,
  crd: KubeObject,
  pruned: readonly KubeObject[],
): Promise<KubeObject[] | undefined> {
  const version = textAt(
    listAt(crd, 'spec', 'versions').find((one) => at(one, 'served') === true),
    'name',
  );
  if (version === undefined) return undefined;
  const text = (...keys: string[]): string => textAt(crd, 'spec', ...keys) ?? '';
  const names = { group: text('group'), kind: text('names', 'kind'), plural: text('names', 'plural') };
  const resource = { ...names, version, namespaced: text('scope') === 'Namespaced' };
  return remainingObjects(await listStored(run, resource), [resource], uidsOf(pruned));
}

function uidsOf(objects: readonly KubeObject[]): Set<string> {
  return new Set(objects.flatMap(({ metadata }) => metadata.uid ?? []));
}
