import { pause } from '../../kube/abort.js';
import type { Cluster } from '../../kube/client/cluster.js';
import { hasCode } from '../../kube/errors.js';
import { microTime, type KubeObject } from '../../kube/object.js';
import { LEASES } from '../resources.js';

/** The node lifecycle controller marks a node and its Pods as not ready after 40 s without a renewal. */
const INTERVAL_MS = 15_000;

async function renew(cluster: Cluster, { apiVersion, kind, metadata: { name, uid } }: KubeObject): Promise<void> {
  const lease = { namespace: 'kube-node-lease', name };
  const spec = {
    holderIdentity: name,
    leaseDurationSeconds: 40,
    renewTime: microTime(),
  };
  try {
    await cluster.patch(LEASES, lease, { spec });
  } catch (error) {
    if (!hasCode(error, 404)) throw error;
    const metadata = { ...lease, ownerReferences: [{ apiVersion, kind, name, uid }] };
    await cluster.create(LEASES, { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', metadata, spec });
  }
}

/** Renews the Lease of each node that we show to the tenant, as a kubelet would, until the signal is aborted. */
export async function renewNodeLeases(
  cluster: Cluster,
  nodes: () => Iterable<KubeObject>,
  onError: (error: unknown) => void,
  signal: AbortSignal,
): Promise<void> {
  for (;;) {
    await pause(INTERVAL_MS, signal).catch(() => undefined);
    if (signal.aborted) return;
    for (const node of [...nodes()]) await renew(cluster, node).catch(onError);
  }
}
