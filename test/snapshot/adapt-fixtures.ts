import type { RestoreInput } from '../../src/release/snapshot/adapt/input.js';
import { indexEntries } from '../../src/release/snapshot/adapt/snapshot-index.js';
import type { EtcdEntry, Manifest } from '../../src/release/snapshot/format.js';

export const PART = { resticId: '0'.repeat(64), bytes: 1000, addedBytes: 1000 };

export interface StoredSnapshot {
  tenant: string;
  entries: EtcdEntry[];
  volumes?: Manifest['volumes'];
  records?: any[];
}

/** What `vcsync snapshot restore` would have read from the repository. */
export async function inputOf(
  { tenant, entries, volumes = [], records = [] }: StoredSnapshot,
  { isClone = false, takesTraffic = false } = {},
): Promise<RestoreInput> {
  const manifest: Manifest = {
    version: 1,
    id: 'first',
    createdAt: '2026-01-01T00:00:00Z',
    release: { namespace: tenant, name: tenant },
    tenant,
    kubernetesVersion: 'v1.34.0',
    isQuiesced: false,
    etcd: { ...PART, revision: '1', keys: entries.length },
    releaseState: PART,
    volumes,
    unreadVolumes: [],
  };
  const releaseState = { authority: {}, config: '', records };
  return { restoreId: 'r1', manifest, releaseState, index: await indexEntries(entries), isClone, takesTraffic };
}
