// A restore edits some objects before the API server sees them, and cannot edit one that is encrypted at rest.
import type { EtcdEntry } from '../../release/snapshot/format.js';

/** `k8s:enc:` starts every encrypted value. */
const isEncrypted = (base64: string): boolean => atob(base64.slice(0, 12)).startsWith('k8s:enc:');

const EDITED_BY_EVERY_RESTORE = ['namespaces', 'persistentvolumeclaims', 'persistentvolumes', 'pods', 'services'];
const EDITED = {
  restored: EDITED_BY_EVERY_RESTORE,
  // These hold the original's tokens and its certificate authority.
  cloned: [...EDITED_BY_EVERY_RESTORE, 'configmaps', 'secrets'],
};

/** Passes the entries on, and throws at the first one that keeps the snapshot from being restored or cloned. */
export async function* requireEditable(
  entries: AsyncIterable<EtcdEntry>,
  use: keyof typeof EDITED,
): AsyncIterable<EtcdEntry> {
  for await (const entry of entries) {
    const [resource = ''] = entry.key.split('/');
    if ('value' in entry && EDITED[use].includes(resource) && isEncrypted(entry.value)) {
      throw new Error(
        `the tenant's ${resource} are encrypted at rest, so its snapshot cannot be ${use}; ` +
          `take ${resource} out of its EncryptionConfiguration, rewrite them, and take a new snapshot`,
      );
    }
    yield entry;
  }
}
