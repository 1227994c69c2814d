import type { Cluster } from './client/cluster.js';
import type { KubeObject, Resource } from './object.js';

export const NAMESPACES: Resource = {
  group: '',
  version: 'v1',
  kind: 'Namespace',
  plural: 'namespaces',
  namespaced: false,
};

/** Gets the `kube-system` namespace, whose UID identifies the cluster. */
export async function findKubeSystem(cluster: Cluster): Promise<KubeObject | undefined> {
  return cluster.get(NAMESPACES, { name: 'kube-system' });
}

/** Gets the `kube-system` namespace, and throws if it does not exist yet. */
export async function requireKubeSystem(cluster: Cluster): Promise<KubeObject> {
  const namespace = await findKubeSystem(cluster);
  if (!namespace) throw new Error(`${cluster.label} has no kube-system namespace yet`);
  return namespace;
}
