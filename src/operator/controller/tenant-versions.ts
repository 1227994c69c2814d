import { LRUCache } from 'lru-cache';
import { execute } from '../../converge/executor.js';
import type { Cluster } from '../../kube/client/cluster.js';
import { hasCode } from '../../kube/errors.js';
import { isLater } from '../../kube/informer/object-cache.js';
import { maxEntries } from '../../kube/lru-options.js';
import { TENANTS } from '../api/resources.js';
import type { Tenant } from '../api/tenant.js';

const MAX_TENANTS = 10_000;

/**
 * Notices when the host shows a Tenant as it was earlier. The operator would otherwise install the release of a deleted
 * Tenant again, and nothing would ever remove it.
 */
export class TenantVersions {
  /** By UID, the latest resourceVersion that was seen. */
  private readonly latest = new LRUCache<string, string>(maxEntries(MAX_TENANTS));
  private readonly deleted = new LRUCache<string, true>(maxEntries(MAX_TENANTS));

  constructor(private readonly host: Cluster) {}

  /** Call it for each watch event. */
  note(before: Tenant | undefined, after: Tenant | undefined): void {
    for (const tenant of [before, after]) {
      const { uid = '', resourceVersion } = tenant?.metadata ?? {};
      if (isLater(resourceVersion, this.latest.get(uid) ?? '0')) this.latest.set(uid, resourceVersion);
    }
    if (before && before.metadata.uid !== after?.metadata.uid) this.deleted.set(before.metadata.uid ?? '', true);
  }

  /** An earlier version is the present one after a restore of the host. A read may be outdated too, so a dry run decides. */
  async isOutdated({ metadata }: Tenant): Promise<boolean> {
    const { uid = '', resourceVersion } = metadata;
    if (!this.deleted.has(uid) && !isLater(this.latest.get(uid), resourceVersion)) return false;
    const patch = { type: 'merge', body: { metadata: { resourceVersion } } } as const;
    const operation = { do: 'patch', name: metadata, patch } as const;
    try {
      const result = await execute({ cluster: this.host, resource: TENANTS, operation, mode: 'dryRun' });
      if (result.is === 'refused') throw result.error;
    } catch (error) {
      if (hasCode(error, 404, 409)) return true;
      throw error;
    }
    this.deleted.delete(uid);
    this.latest.delete(uid);
    return false;
  }
}
