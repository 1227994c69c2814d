import { at, listAt, textAt, type Json } from '../../json/value.js';
import type { Cluster } from '../client/cluster.js';
import { ApiError, ConnectionError } from '../errors.js';
import { resourceName, type Resource } from '../object.js';
import { groupVersionPath } from '../client/urls.js';

const AGGREGATED = 'application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json';

export interface ServedResource {
  readonly resource: Resource;
  /** Plural, singular and kind, in lower case. */
  readonly names: readonly string[];
  readonly shortNames: readonly string[];
}

export interface GroupVersion {
  readonly group: string;
  readonly version: string;
  /**
   * Undefined if this version needs its own discovery request: either the server has no aggregated discovery, or it
   * could not reach the extension API server.
   */
  readonly resources?: readonly ServedResource[];
  /** The kinds of its resources and subresources, such as `Scale`. Undefined whenever `resources` is undefined. */
  readonly kinds?: readonly string[];
}

/** Fetches every version of every non-core group in one request, in the server's order of preference. */
export async function fetchGroups(cluster: Cluster): Promise<GroupVersion[]> {
  const answer = await cluster.request({ method: 'GET', path: '/apis', accept: AGGREGATED });
  if (at(answer, 'kind') === 'APIGroupDiscoveryList') return listAt(answer, 'items').flatMap(aggregatedVersions);
  if (at(answer, 'kind') !== 'APIGroupList') throw new ConnectionError(cluster, 'EBADANSWER', '/apis lists no groups');
  return listAt(answer, 'groups').flatMap((group) => {
    const versions = strings(
      [at(group, 'preferredVersion'), ...listAt(group, 'versions')].map((v) => at(v, 'version')),
    );
    return [...new Set(versions)].map((version) => ({ group: textAt(group, 'name') ?? '', version }));
  });
}

/** Fetches the resources of one group version in one request. Subresources are left out. */
export async function fetchResources(cluster: Cluster, { group, version }: GroupVersion): Promise<ServedResource[]> {
  const path = groupVersionPath({ group, version });
  const answer = await cluster.request({ method: 'GET', path });
  if (at(answer, 'kind') !== 'APIResourceList') {
    throw new ConnectionError(cluster, 'EBADANSWER', `${path} lists no resources`);
  }
  return listAt(answer, 'resources').flatMap((item) => {
    const [plural, kind] = [textAt(item, 'name'), textAt(item, 'kind')];
    if (!plural || !kind || plural.includes('/')) return [];
    const resource = { group, version, kind, plural, namespaced: at(item, 'namespaced') === true };
    return served(resource, textAt(item, 'singularName'), item);
  });
}

function aggregatedVersions(item: Json): GroupVersion[] {
  const group = textAt(item, 'metadata', 'name') ?? '';
  return listAt(item, 'versions').map((listed) => {
    const version = textAt(listed, 'version') ?? '';
    if (at(listed, 'freshness') === 'Stale') return { group, version };
    const resources = listAt(listed, 'resources').flatMap((entry) => {
      const [plural, kind] = [textAt(entry, 'resource'), textAt(entry, 'responseKind', 'kind')];
      if (!plural || !kind) return [];
      const resource = { group, version, kind, plural, namespaced: at(entry, 'scope') === 'Namespaced' };
      return served(resource, textAt(entry, 'singularResource'), entry);
    });
    const entries = listAt(listed, 'resources').flatMap((entry) => [entry, ...listAt(entry, 'subresources')]);
    return { group, version, resources, kinds: strings(entries.map((entry) => at(entry, 'responseKind', 'kind'))) };
  });
}

function served(resource: Resource, singular: string | undefined, entry: Json): ServedResource {
  const names = [...new Set(strings([resource.plural, singular, resource.kind.toLowerCase()]))];
  return { resource, names, shortNames: strings(listAt(entry, 'shortNames')) };
}

function strings(values: readonly (Json | undefined)[]): string[] {
  return values.filter((value): value is string => typeof value === 'string' && value !== '');
}

/**
 * Fetches every namespaced resource of the wanted groups, each in the most preferred version that serves it. A group
 * version whose extension API server does not answer is returned in `unavailable`.
 */
export async function fetchNamespacedResources(
  cluster: Cluster,
  isWanted: (group: string) => boolean,
): Promise<{ resources: Resource[]; unavailable: GroupVersion[] }> {
  const byName = new Map<string, Resource>();
  const unavailable: GroupVersion[] = [];
  const fetchIfAvailable = async (listed: GroupVersion): Promise<ServedResource[]> =>
    fetchResources(cluster, listed).catch((error: unknown) => {
      if (listed.group === '' || !(error instanceof ApiError || error instanceof ConnectionError)) throw error;
      unavailable.push(listed);
      return [];
    });
  const core: GroupVersion = { group: '', version: 'v1' };
  for (const listed of [core, ...(await fetchGroups(cluster))].filter(({ group }) => isWanted(group))) {
    for (const { resource } of listed.resources ?? (await fetchIfAvailable(listed)))
      if (resource.namespaced && !byName.has(resourceName(resource))) byName.set(resourceName(resource), resource);
  }
  return { resources: [...byName.values()], unavailable };
}
