import type { Cluster } from '../../kube/client/cluster.js';
import { lacksPermission } from '../../kube/errors.js';
import { findKubeSystem } from '../../kube/namespaces.js';

async function identityOf(cluster: Cluster): Promise<string | undefined> {
  try {
    return (await findKubeSystem(cluster))?.metadata.uid;
  } catch (error) {
    if (lacksPermission(error)) return undefined;
    throw error;
  }
}

/** Both the URL and the UID must match. An access proxy has one URL for many clusters, and a clone has the same UID. */
export async function areSameCluster(one: Cluster, other: Cluster): Promise<boolean> {
  if (one.server !== other.server) return false;
  const [ours, theirs] = await Promise.all([identityOf(one), identityOf(other)]);
  return ours !== undefined && ours === theirs;
}
