// A teardown deletes a host namespace under the same rules as the mirror does.
import type { TenantConfig } from '../../config/schema.js';
import { RecordStore, UnreadableRecordError } from '../../converge/record/store.js';
import type { Cluster } from '../../kube/client/cluster.js';
import type { KubeObject } from '../../kube/object.js';
import { recordName } from '../mapping/names.js';
import { readContents, whyKept } from './contents.js';
import { listHostNamespaces } from './list.js';
import { requireRecordedMode } from './recorded-mode.js';

export interface NamespaceToRemove {
  readonly object: KubeObject;
  readonly holdsData: boolean;
  /** Why the namespace stays, even if all of the tenant's copies and PVCs are deleted. */
  readonly keptBecause: string | undefined;
  /** The UIDs of the copies in it, and of the objects that they own. */
  readonly ownedUids: ReadonlySet<unknown>;
}

/**
 * Throws if the config's `hostNamespaces` differs from the record's, because the teardown would then miss the copies.
 */
export async function requireModeOfRecord(tenant: TenantConfig, host: Cluster): Promise<void> {
  const record = new RecordStore(host, recordName(tenant));
  // A teardown is the remedy for a damaged record, so a damaged record must not stop it.
  await record.load().catch((error: unknown) => {
    if (!(error instanceof UnreadableRecordError)) throw error;
  });
  requireRecordedMode(tenant, record.state);
}

async function inspectNamespace(tenant: TenantConfig, host: Cluster, object: KubeObject): Promise<NamespaceToRemove> {
  const contents = await readContents(host, tenant, object.metadata.name);
  const { claims, foreignClaims, ownedUids } = contents;
  const keptBecause = whyKept({ ...contents, claims: foreignClaims, copies: [] });
  return { object, holdsData: claims.length > foreignClaims.length, keptBecause, ownedUids };
}

/** Call this after deleting the copies. It reads the namespace again, and returns why it must stay, if it must. */
export async function whyStillKept(
  tenant: TenantConfig,
  host: Cluster,
  { object, ownedUids }: Pick<NamespaceToRemove, 'object'> & Partial<NamespaceToRemove>,
): Promise<string | undefined> {
  return whyKept({ ...(await readContents(host, tenant, object.metadata.name, ownedUids)), copies: [] });
}

export async function findHostNamespaces(tenant: TenantConfig, host: Cluster): Promise<NamespaceToRemove[]> {
  const found: NamespaceToRemove[] = [];
  for (const namespace of await listHostNamespaces(host, tenant))
    if (!namespace.metadata.deletionTimestamp) found.push(await inspectNamespace(tenant, host, namespace));
  return found;
}
