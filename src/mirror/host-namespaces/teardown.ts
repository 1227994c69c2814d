// A teardown deletes a host namespace under the same rules as the mirror does.
import type { TenantConfig } from '../../config/schema.js';
import { RecordStore } from '../../converge/record/store.js';
import type { Cluster } from '../../kube/client/cluster.js';
import type { KubeObject } from '../../kube/object.js';
import { recordName, TENANT_LABEL } from '../mapping/names.js';
import { readContents, whyKept } from './contents.js';
import { listHostNamespaces } from './list.js';
import { requireRecordedMode } from './recorded-mode.js';

export interface NamespaceToRemove {
  readonly object: KubeObject;
  readonly holdsData: boolean;
  /** Why the namespace stays, even if all of the tenant's copies and PVCs are deleted. */
  readonly keptBecause: string | undefined;
}

/** Throws if the config would look for the copies in other namespaces than those that they are in. */
export async function requireModeOfRecord(tenant: TenantConfig, host: Cluster): Promise<void> {
  const record = new RecordStore(host, recordName(tenant));
  // A teardown is the remedy for a record that cannot be read, so that must not stop it.
  await record.load().catch(() => undefined);
  requireRecordedMode(tenant, record.state);
}

export async function inspectNamespace(host: Cluster, object: KubeObject): Promise<NamespaceToRemove> {
  const { name, labels } = object.metadata;
  const { claims, foreign } = await readContents(host, labels?.[TENANT_LABEL] ?? '', name);
  const keptBecause = whyKept({ claims: claims && [], copies: [], foreign });
  return { object, holdsData: claims !== undefined && claims.length > 0, keptBecause };
}

export async function findHostNamespaces(tenant: TenantConfig, host: Cluster): Promise<NamespaceToRemove[]> {
  const found: NamespaceToRemove[] = [];
  for (const namespace of await listHostNamespaces(host, tenant))
    if (!namespace.metadata.deletionTimestamp) found.push(await inspectNamespace(host, namespace));
  return found;
}
