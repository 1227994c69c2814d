import { tryParseJson } from '../../../json/text.js';
import { listAt, textAt } from '../../../json/value.js';
import type { Cluster } from '../../../kube/client/cluster.js';
import { ListPager } from '../../../kube/client/list-pager.js';
import { collectionPath } from '../../../kube/client/urls.js';
import { hasCode } from '../../../kube/errors.js';
import { keyOf, resourceName, withTypeMeta, type KubeObject, type Resource } from '../../../kube/object.js';
import { compactedError } from './key-range.js';

async function* listAtRevision(api: Cluster, resource: Resource, revision: string): AsyncGenerator<KubeObject, void> {
  const path = collectionPath(resource, undefined);
  for (const pager = new ListPager(); ;) {
    // A continue token contains the revision.
    const position = pager.token
      ? { continue: pager.token }
      : { resourceVersion: revision, resourceVersionMatch: 'Exact' };
    let text: string;
    try {
      const query = { limit: pager.limit, ...position };
      text = await api.requestText({ method: 'GET', path, query, maxBytes: pager.maxBytes });
    } catch (error) {
      if (hasCode(error, 410)) throw compactedError(revision, error);
      pager.recoverFrom(error);
      continue;
    }
    const page = tryParseJson(text);
    const items = listAt(page, 'items') as KubeObject[];
    pager.advance(textAt(page, 'metadata', 'continue'), items.length, text.length);
    for (const item of items) yield withTypeMeta(item, resource);
    if (!pager.token) return;
  }
}

/** One resource as it was at a revision. The list has the order of etcd's keys, so only one page is in memory. */
export class ExactList {
  readonly #objects: AsyncGenerator<KubeObject, void>;

  constructor(
    api: Cluster,
    private readonly resource: Resource,
    private readonly revision: string,
  ) {
    this.#objects = listAtRevision(api, resource, revision);
  }

  /** Returns the object that is stored at an etcd key. The keys must be asked for in their order. */
  async objectAt(key: string): Promise<KubeObject> {
    const name = key
      .split('/')
      .slice(this.resource.namespaced ? -2 : -1)
      .join('/');
    for (let next = await this.#objects.next(); !next.done; next = await this.#objects.next())
      if (keyOf(next.value.metadata) === name) return next.value;
    throw new Error(
      `etcd has the key ${key} at the revision ${this.revision}, but the tenant's API does not list it among its ` +
        `${resourceName(this.resource)}; check that no APIService sends that API group to another server`,
    );
  }
}
