import type { Cluster } from './client/cluster.js';
import type { KubeObject, Resource } from './object.js';

export const NAMESPACES: Resource = {
  group: '',
  version: 'v1',
  kind: 'Namespace',
  plural: 'namespaces',
  namespaced: false,
};

/** The `kube-system` namespace, whose UID is the cluster's identity. */
export async function findAnchor(cluster: Cluster): Promise<KubeObject | undefined> {
  return cluster.get(NAMESPACES, { name: 'kube-system' });
}

/** The same, for work that cannot go on without it. */
export async function requireAnchor(cluster: Cluster): Promise<KubeObject> {
  const anchor = await findAnchor(cluster);
  if (!anchor) throw new Error(`${cluster.label} has no kube-system namespace yet`);
  return anchor;
}
