// Makes the records on the host describe the restored cluster.
import type { RecordState } from '../../../converge/record/record.js';
import { RECORD_TYPE, RecordStore, SECRETS } from '../../../converge/record/store.js';
import { recordName } from '../../../mirror/mapping/names.js';
import { deleteIfPresent } from '../../../mirror/teardown.js';
import type { SnapshotContext } from '../context.js';
import { restoredIdentity } from './identity.js';
import type { RestoreInput } from './input.js';
import { bundleRecordPrefix, storedBundleRecords, storedTenantRecord } from './stored-records.js';
import { listAllCopies, readTarget, type RestoreTarget } from './target.js';

const isImportKey = (key: string): boolean => key.startsWith('fromHost:');

/** Keeps the present entries about copies on the host, and takes the entries about imports from the snapshot. */
function withStoredImports<T>(present: Record<string, T>, stored: Record<string, T> = {}): Record<string, T> {
  return Object.fromEntries([
    ...Object.entries(present).filter(([key]) => !isImportKey(key)),
    ...Object.entries(stored).filter(([key]) => isImportKey(key)),
  ]);
}

/** The record describes the copies on the host, so it is edited and not replaced. Its digest key stays with them. */
async function restoreTenantRecord(target: RestoreTarget, restore: RestoreInput): Promise<void> {
  const { host, tenant } = target;
  const stored = storedTenantRecord(restore);
  const withImports = restore.isClone || restore.manifest.tenant !== tenant.name ? undefined : stored;
  const copyCount = (await listAllCopies(target)).length;
  const record = new RecordStore(host, recordName(tenant));
  await record.load();
  await record.update((draft) => {
    const pattern = tenant.hostNamespaces?.pattern;
    if (pattern && draft.identity === undefined) draft.hostNamespaces ??= { version: 1, pattern };
    draft.identity = restoredIdentity(restore);
    // The copies' source revisions are from another etcd. A new `revisionsResetAt` makes the syncer ignore them.
    const lastMs = Date.parse(draft.revisionsResetAt ?? '') || 0;
    draft.revisionsResetAt = new Date(Math.max(Date.now(), lastMs + 1)).toISOString();
    // Any of the copies may have lost its source. The syncer turns the deletion brake on again once it has deleted them.
    draft.brake = { is: 'released', orphans: copyCount };
    if (copyCount === 0) delete draft.brake;
    delete draft.hostRollbackReason;
    // No Pod of the restored cluster waits for its outcome.
    delete draft.sleep;
    // The restored cluster has no Events, so each problem is reported again.
    draft.verdicts = {};
    draft.replaced = {};
    draft.names = withStoredImports(draft.names, withImports?.names);
    draft.replacing = withStoredImports(draft.replacing, withImports?.replacing);
  });
}

function bundleRecordFor(stored: RecordState, restore: RestoreInput): RecordState {
  const { identity } = restore.index;
  // If the record's identity is not the snapshot's, keep it: the bundle detects the mismatch.
  if (!restore.isClone || stored.identity !== identity) return { ...stored, verdicts: {} };
  const { runs } = stored;
  const hooks = runs?.hooks && { ...runs.hooks, originalIdentity: runs.hooks.originalIdentity ?? identity };
  return { ...stored, verdicts: {}, identity: restoredIdentity(restore), runs: runs && { ...runs, hooks } };
}

/** A bundle's record describes objects in the tenant's cluster, so it goes back to the snapshot as a whole. */
async function restoreBundleRecords({ host, tenant }: RestoreTarget, restore: RestoreInput): Promise<void> {
  const namespace = tenant.hostNamespace;
  const prefix = bundleRecordPrefix(tenant.name);
  const stored = storedBundleRecords(restore);
  const present = await host.list(SECRETS, { namespace, fieldSelector: `type=${RECORD_TYPE}`, metadataOnly: true });
  for (const secret of present) {
    const { name } = secret.metadata;
    if (name.startsWith(prefix) && !stored.has(name.slice(prefix.length))) await deleteIfPresent(host, SECRETS, secret);
  }
  for (const [bundle, state] of stored) {
    const record = new RecordStore(host, { namespace, name: prefix + bundle });
    await record.load();
    await record.update((draft) => {
      for (const key of Object.keys(draft)) Reflect.deleteProperty(draft, key);
      Object.assign(draft, bundleRecordFor(state, restore));
    });
  }
}

/** Call it after `prepareHost`, while the syncer is stopped. It can be repeated until the syncer has started. */
export async function restoreRecords(ctx: Pick<SnapshotContext, 'release'>, restore: RestoreInput): Promise<void> {
  const target = await readTarget(ctx);
  await restoreBundleRecords(target, restore);
  await restoreTenantRecord(target, restore);
}
