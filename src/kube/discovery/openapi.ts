import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { tryParseJson } from '../../json/text.js';
import { at, entries, isObject, listAt, objectAt, textAt, type JsonObject } from '../../json/value.js';
import { maxEntries } from '../lru-options.js';
import type { Cluster } from '../client/cluster.js';
import { ConnectionError, hasCode } from '../errors.js';
import { CachedFetch } from './cached-fetch.js';
import { apiVersionOf, type Resource } from '../object.js';
import { groupVersionPath } from '../client/urls.js';

const INDEX_LIFETIME_MS = 600_000;

/** Schemas by the URL of their document, which includes its hash. Clusters of the same version share them. */
export type SharedSchemaCache = LRUCache<string, JsonObject>;

export function createSharedSchemaCache(max = 200): SharedSchemaCache {
  return new LRUCache({ max });
}

interface SchemaDocument {
  readonly schemas: JsonObject;
  /** The kinds that the document describes, each as `apiVersion kind`. */
  readonly kinds: ReadonlySet<string>;
}

/** The schemas that a cluster publishes at `/openapi/v3`. */
export class OpenApi {
  readonly #cluster: Cluster;
  readonly #shared: SharedSchemaCache | undefined;
  readonly #index: CachedFetch<JsonObject>;
  readonly #documents = new LRUCache<string, { hash: string; document: CachedFetch<SchemaDocument> }>(maxEntries(500));

  constructor(cluster: Cluster, shared?: SharedSchemaCache) {
    this.#cluster = cluster;
    this.#shared = shared;
    this.#index = new CachedFetch(() => this.#fetchIndex());
  }

  /**
   * Returns `components.schemas` for the resource's group and version, or `undefined` if the server publishes none. It
   * returns the same object while the server's hash is unchanged. If the kind is missing, it reads the index again.
   */
  async document(resource: Resource): Promise<JsonObject | undefined> {
    const askedAtMs = performance.now();
    const known = await this.#lookUp(resource, askedAtMs - INDEX_LIFETIME_MS).catch((error: unknown) => {
      if (isOutdated(error)) return undefined;
      throw error;
    });
    if (known?.kinds.has(`${apiVersionOf(resource)} ${resource.kind}`)) return known.schemas;
    const current = await this.#lookUp(resource, askedAtMs)
      .catch(async (error: unknown) => {
        if (isOutdated(error)) return this.#lookUp(resource, performance.now());
        throw error;
      })
      .catch(async (error: unknown) => {
        // The index can be out of date after a CRD changes. A request without a hash returns the current document.
        if (hasCode(error, 301)) return this.#fetchDocument(`/openapi/v3${groupVersionPath(resource)}`, '');
        throw error;
      });
    return current?.schemas;
  }

  async #lookUp(resource: Resource, sinceMs: number): Promise<SchemaDocument | undefined> {
    const path = groupVersionPath(resource);
    const url = textAt(await this.#index.fetchedSince(sinceMs), path.slice(1), 'serverRelativeURL');
    if (url === undefined) return undefined;
    const hash = /[?&]hash=(\w+)/.exec(url)?.[1] ?? '';
    let cached = this.#documents.get(path);
    if (cached?.hash !== hash) {
      cached = { hash, document: new CachedFetch(() => this.#fetchDocument(`/openapi/v3${path}`, hash)) };
      this.#documents.set(path, cached);
    }
    return cached.document.fetchedSince(hash === '' ? sinceMs : -Infinity);
  }

  async #fetchIndex(): Promise<JsonObject> {
    try {
      return objectAt(await this.#cluster.request({ method: 'GET', path: '/openapi/v3' }), 'paths');
    } catch (error) {
      if (hasCode(error, 404)) return {};
      throw error;
    }
  }

  async #fetchDocument(path: string, hash: string): Promise<SchemaDocument> {
    const url = hash === '' ? path : `${path}?hash=${hash}`;
    const shared = this.#shared?.get(url);
    if (shared) return indexed(shared);
    const text = await this.#cluster.requestText({ method: 'GET', path: url });
    const schemas = at(tryParseJson(text), 'components', 'schemas');
    if (!isObject(schemas)) throw new ConnectionError(this.#cluster, 'EBADANSWER', `${path} holds no schemas`);
    // A tenant's API server could claim any hash, so a document is shared only if its content matches the hash.
    if (!this.#shared || createHash('sha512').update(text).digest('hex') !== hash.toLowerCase())
      return indexed(schemas);
    const first = this.#shared.get(url) ?? schemas;
    this.#shared.set(url, first);
    return indexed(first);
  }
}

/**
 * Whether a document was changed or removed after the index was read. The server redirects a request for an old hash.
 */
function isOutdated(error: unknown): boolean {
  return hasCode(error, 301, 404);
}

function indexed(schemas: JsonObject): SchemaDocument {
  const kinds = entries(schemas)
    .flatMap(([, schema]) => listAt(schema, 'x-kubernetes-group-version-kind'))
    .map((gvk) => {
      const apiVersion = apiVersionOf({ group: textAt(gvk, 'group') ?? '', version: textAt(gvk, 'version') ?? '' });
      return `${apiVersion} ${textAt(gvk, 'kind') ?? ''}`;
    });
  return { schemas, kinds: new Set(kinds) };
}
