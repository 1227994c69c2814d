// These names are stored in the labels of every copy on the host. The way they are derived must never change.
import { createHash } from 'node:crypto';
import { keyOf, type ObjectName } from '../../kube/object.js';

/** In base 36, this is 62 bits: too many for anyone to find a name with the ID of another Tenant. */
const ID_LENGTH = 12;
const MAX_LABEL_LENGTH = 63;

/** Identifies a Tenant on its host. It does not depend on the UID, so a re-created Tenant finds the data that was kept. */
export function tenantId(tenant: ObjectName): string {
  const digest = createHash('sha256').update(keyOf(tenant)).digest('hex');
  return BigInt(`0x${digest}`).toString(36).slice(-ID_LENGTH);
}

/** The chart's `tenant.name`. Without the ID, `a-b/c` and `a/b-c` would get the same one. */
export function derivedTenantName(tenant: ObjectName): string {
  const { namespace = tenant.name, name } = tenant;
  const readable = namespace === name ? name : `${namespace}-${name}`;
  return `${readable.slice(0, MAX_LABEL_LENGTH - ID_LENGTH - 1).replace(/-+$/, '')}-${tenantId(tenant)}`;
}
