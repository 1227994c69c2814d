import { distance } from 'fastest-levenshtein';
import { LRUCache } from 'lru-cache';
import { fetchGroups, fetchResources, type GroupVersion, type ServedResource } from './api-groups.js';
import { maxEntries } from '../lru-options.js';
import type { Cluster } from '../client/cluster.js';
import { hasCode } from '../errors.js';
import { CachedFetch } from './cached-fetch.js';
import { apiVersionOf, groupOf, resourceName, type Resource } from '../object.js';

const CORE: GroupVersion = { group: '', version: 'v1' };

/** Discovery succeeded, and showed that the cluster does not serve the resource or kind. */
export class UnknownResourceError extends Error {
  override readonly name = 'UnknownResourceError';
  readonly suggestion?: string;

  constructor(cluster: string, what: string, suggestion?: string) {
    const remedy = suggestion ? `did you mean "${suggestion}"?` : 'check the spelling, or install its CRD';
    super(`${cluster} does not serve ${what}; ${remedy}`);
    this.suggestion = suggestion;
  }
}

/** A cached discovery client. After a cache miss, it asks the server again before it reports a resource as unknown. */
export class Discovery {
  readonly #cluster: Cluster;
  readonly #groups: CachedFetch<GroupVersion[]>;
  readonly #versions = new LRUCache<string, CachedFetch<ServedResource[]>>(maxEntries(1000));

  /** Data that was fetched before this `performance.now()` time is stale. */
  #invalidatedAtMs = 0;

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
    this.#groups = new CachedFetch(() => fetchGroups(cluster));
  }

  /** Invalidates the cache. Call it when the server no longer serves a resource that discovery returned. */
  invalidate(): void {
    this.#invalidatedAtMs = performance.now();
  }

  /**
   * Resolves any name that kubectl accepts: plural, singular, kind or short name, in any case, with an optional
   * `.group` or `.version.group`. If a group that might have the resource cannot be read, that error is thrown instead
   * of `UnknownResourceError`.
   */
  async resource(spelling: string): Promise<Resource> {
    const askedAtMs = performance.now();
    const [name = '', ...rest] = spelling.trim().toLowerCase().split('.');
    const qualifier = rest.join('.');
    const found =
      (await this.#search(name, qualifier, this.#invalidatedAtMs)) ?? (await this.#search(name, qualifier, askedAtMs));
    if (found) return found;
    throw new UnknownResourceError(
      this.#cluster.label,
      `the resource "${spelling}"`,
      await this.#suggest(name, qualifier),
    );
  }

  async kind(apiVersion: string, kind: string): Promise<Resource> {
    const askedAtMs = performance.now();
    const group = groupOf(apiVersion);
    const wanted = { group, version: apiVersion.slice(group === '' ? 0 : group.length + 1) };
    let kinds: string[] = [];
    for (const sinceMs of /^([\w][\w.-]*\/)?\w[\w-]*$/.test(apiVersion) ? [this.#invalidatedAtMs, askedAtMs] : []) {
      const resources = (await this.#resourcesIfServed(wanted, sinceMs)).map(({ resource }) => resource);
      const found = resources.find((resource) => resource.kind === kind);
      if (found) return found;
      kinds = resources.map((resource) => resource.kind);
    }
    const suggestion = nearest(kind, kinds, (candidate) => [candidate]);
    throw new UnknownResourceError(this.#cluster.label, `the kind ${kind} in ${apiVersion}`, suggestion);
  }

  async #search(name: string, qualifier: string, sinceMs: number): Promise<Resource | undefined> {
    if (['', 'v1', 'v1.'].includes(qualifier)) {
      // If the core group cannot be read, the search must fail, because other groups also have `pods` and `services`.
      const core = findByName(await this.#resources(CORE, sinceMs), name);
      if (core || qualifier !== '') return core;
    }
    const versions = filterByQualifier(await this.#groups.fetchedSince(sinceMs), qualifier);
    // If a group that is already listed has the name, do not wait for an extension API server that may be down.
    const firstOfGroup = (listed: GroupVersion): GroupVersion =>
      versions.find((v) => v.group === listed.group) ?? listed;
    const alreadyListed = versions.flatMap((listed) => (firstOfGroup(listed).resources && listed.resources) ?? []);
    const quick = findByName(alreadyListed, name);
    if (quick) return quick;
    const results = await Promise.allSettled(versions.map((listed) => this.#resources(listed, sinceMs)));
    const failures = new Map<string, unknown>();
    const readable = versions.flatMap(({ group }, index) => {
      const result = results[index];
      if (result?.status === 'rejected') failures.set(group, result.reason);
      // If a group's preferred version failed, do not fall back to a less preferred version.
      return result?.status === 'fulfilled' && !failures.has(group) ? result.value : [];
    });
    const found = findByName(readable, name);
    // A group that failed may have been removed since the list was cached, so throw only if the list is fresh.
    if (!found && failures.size > 0 && sinceMs > this.#invalidatedAtMs) throw [...failures.values()][0];
    return found;
  }

  async #resources(listed: GroupVersion, sinceMs: number): Promise<readonly ServedResource[]> {
    if (listed.resources) return listed.resources;
    const key = apiVersionOf(listed);
    const fetched = this.#versions.get(key) ?? new CachedFetch(() => fetchResources(this.#cluster, listed));
    this.#versions.set(key, fetched);
    return fetched.fetchedSince(sinceMs);
  }

  /**
   * Returns no resources if the version is not served. A 404 may come from a proxy, so the list of groups must confirm
   * it.
   */
  async #resourcesIfServed(wanted: GroupVersion, sinceMs: number): Promise<readonly ServedResource[]> {
    try {
      return await this.#resources(wanted, sinceMs);
    } catch (error) {
      if (!hasCode(error, 404) || apiVersionOf(wanted) === 'v1') throw error;
      const groups = await this.#groups.fetchedSince(sinceMs);
      const listed = groups.find((candidate) => apiVersionOf(candidate) === apiVersionOf(wanted));
      if (listed && sinceMs > this.#invalidatedAtMs) throw error;
      return [];
    }
  }

  async #suggest(name: string, qualifier: string): Promise<string | undefined> {
    const groups = await this.#groups.fetchedSince(0).catch(() => []);
    const known = groups.filter((listed) => listed.resources ?? this.#versions.has(apiVersionOf(listed)));
    const all = (
      await Promise.all([CORE, ...known].map((listed) => this.#resources(listed, 0).catch(() => [])))
    ).flat();
    const inFull = ({ names, resource }: ServedResource): string[] => names.map((one) => `${one}.${resource.group}`);
    const best = nearest(name, all, ({ names }) => names) ?? nearest(`${name}.${qualifier}`, all, inFull);
    return best && resourceName(best.resource);
  }
}

/**
 * Filters by the text after the first dot, as kubectl does: first as `version.group`, then as a group, and then as a
 * prefix of a group.
 */
function filterByQualifier(versions: readonly GroupVersion[], qualifier: string): readonly GroupVersion[] {
  const interpretations = [
    versions.filter(({ group, version }) => `${version}.${group}` === qualifier),
    versions.filter(({ group }) => group === qualifier),
    versions.filter(({ group }) => group.startsWith(qualifier)),
  ];
  return interpretations.find((interpretation) => interpretation.length > 0) ?? [];
}

function findByName(resources: readonly ServedResource[], name: string): Resource | undefined {
  const found =
    resources.find(({ names }) => names.includes(name)) ??
    resources.find(({ shortNames }) => shortNames.includes(name));
  return found?.resource;
}

/** Returns the first of the closest candidates, if the text is close enough to be a misspelling of it. */
function nearest<T>(
  text: string,
  candidates: readonly T[],
  spellings: (candidate: T) => readonly string[],
): T | undefined {
  let best: T | undefined;
  let bestDistance = Math.min(3, Math.floor(text.length / 3)) + 1;
  for (const candidate of candidates) {
    const apart = Math.min(...spellings(candidate).map((one) => distance(text.toLowerCase(), one.toLowerCase())));
    if (apart < bestDistance) [best, bestDistance] = [candidate, apart];
  }
  return best;
}
