// A restore edits some objects before the API server sees them, and cannot edit one that is encrypted at rest.
import type { EtcdEntry } from '../../release/snapshot/format.js';

/** `k8s:enc:` starts every encrypted value. */
const isEncrypted = (base64: string): boolean => atob(base64.slice(0, 12)).startsWith('k8s:enc:');

/** The resources that every restore edits or lists in its plan. A clone may have to edit an object of any resource. */
const READ_BY_EVERY_RESTORE = [
  'cronjobs',
  'jobs',
  'namespaces',
  'persistentvolumeclaims',
  'persistentvolumes',
  'pods',
  'services',
];

/** Passes the entries on, and throws at the first one that keeps the snapshot from being restored or cloned. */
export async function* refuseEncryptedEntries(
  entries: AsyncIterable<EtcdEntry>,
  use: 'restored' | 'cloned',
): AsyncIterable<EtcdEntry> {
  for await (const entry of entries) {
    const [resource = ''] = entry.key.split('/');
    if (
      'value' in entry &&
      (use === 'cloned' || READ_BY_EVERY_RESTORE.includes(resource)) &&
      isEncrypted(entry.value)
    ) {
      throw new Error(
        `the tenant's ${resource} are encrypted at rest, so its snapshot cannot be ${use}; ` +
          `take ${resource} out of its EncryptionConfiguration, rewrite them, and take a new snapshot`,
      );
    }
    yield entry;
  }
}
