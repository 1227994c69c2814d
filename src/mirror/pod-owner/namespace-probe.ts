import { execute } from '../../converge/executor.js';
import { isAllowed } from '../../kube/client/access-review.js';
import type { Cluster } from '../../kube/client/cluster.js';
import { isNamespaceEnding } from '../../kube/namespace-errors.js';
import { LEASES, NAMESPACES } from '../resources.js';

/** The permissions are reviewed again after this time, because the platform team may have changed them. */
const REVIEW_TTL_MS = 60_000;

interface Permissions {
  readonly getsNamespace: boolean;
  readonly createsLeases: boolean;
  readonly patchesSecretsClusterWide: boolean;
}

/** Finds out whether the host namespace is terminating, with whichever RBAC permission the syncer has. */
export class NamespaceProbe {
  private permissions: Permissions | undefined;
  private reviewedAtMs = 0;
  private readonly host: Cluster;

  constructor(
    host: Cluster,
    /** A name in that namespace that no Lease has. */
    private readonly unusedName: { namespace: string; name: string },
  ) {
    // These requests store nothing, so they are left out of the metric of writes.
    this.host = host.withScope({ signal: host.closed });
  }

  /** Whether the syncer's permission to patch Secrets may come from a Role, which is deleted with the namespace. */
  async mayLosePermissions(): Promise<boolean> {
    return !(await this.review()).patchesSecretsClusterWide;
  }

  /** Returns false if the syncer may neither read the namespace nor create a Lease in it. */
  async isTerminating(): Promise<boolean> {
    const { host, unusedName } = this;
    const { getsNamespace, createsLeases } = await this.review();
    if (getsNamespace) {
      const namespace = await host.get(NAMESPACES, { name: unusedName.namespace });
      return namespace?.metadata.deletionTimestamp !== undefined;
    }
    if (!createsLeases) return false;
    // A terminating namespace refuses every create, also in a dry run.
    const object = { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', metadata: unusedName };
    try {
      await execute({ cluster: host, resource: LEASES, operation: { do: 'create', object }, mode: 'dryRun' });
      return false;
    } catch (error) {
      if (!isNamespaceEnding(error)) throw error;
      return true;
    }
  }

  private async review(): Promise<Permissions> {
    if (this.permissions && performance.now() - this.reviewedAtMs < REVIEW_TTL_MS) return this.permissions;
    this.reviewedAtMs = performance.now();
    const { namespace } = this.unusedName;
    const [getsNamespace, createsLeases, patchesSecretsClusterWide] = await Promise.all([
      isAllowed(this.host, { verb: 'get', group: '', resource: 'namespaces', namespace, name: namespace }),
      isAllowed(this.host, { verb: 'create', group: LEASES.group, resource: LEASES.plural, namespace }),
      isAllowed(this.host, { verb: 'patch', group: '', resource: 'secrets' }),
    ]);
    return (this.permissions = { getsNamespace, createsLeases, patchesSecretsClusterWide });
  }
}
