import type { Cluster } from '../../../kube/client/cluster.js';
import type { SnapshotContext } from '../context.js';
import type { EtcdEntry } from '../format.js';
import { connectToEtcd } from './connect.js';
import { readEntries } from './entries.js';

/**
 * Reads the tenant's keys at one revision while its control plane runs. Iterate `entries` once, and soon: the API server
 * compacts the revision after five to ten minutes, and the Job that reaches an external etcd stops with the iteration.
 */
export async function readEtcd(
  ctx: SnapshotContext,
  tenantApi: Cluster,
): Promise<{ revision: string; entries: AsyncIterable<EtcdEntry> }> {
  const connection = await connectToEtcd(ctx);
  const { range } = connection;
  const revision = await range.currentRevision().catch(async (error: unknown) => {
    await connection.close();
    throw error;
  });
  async function* entries(): AsyncGenerator<EtcdEntry> {
    let isEmpty = true;
    try {
      for await (const entry of readEntries(range, tenantApi, revision)) {
        isEmpty = false;
        yield entry;
      }
    } finally {
      await connection.close();
    }
    if (isEmpty) throw new Error(`etcd has no keys below ${range.prefix}/; check the API server's --etcd-prefix`);
  }
  return { revision, entries: entries() };
}
