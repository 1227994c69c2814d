// Names and marks are a stored format: every later release must find the copies that this one made.
import { nameHash, withSuffix } from '../../converge/names.js';
import type { ObjectName } from '../../kube/object.js';

/** On a copy on the host. */
export const TENANT_LABEL = 'vcsync.io/tenant';
/** On a copy in the tenant's cluster. */
export const IMPORTED_LABEL = 'vcsync.io/imported';
/** On a companion, such as a Pod's token Secret. */
export const PURPOSE_LABEL = 'vcsync.io/purpose';
export const NAME_MARK = 'vcsync.io/name';
/** An annotation, and on the host a label too, for selectors. */
export const NAMESPACE_MARK = 'vcsync.io/namespace';
export const UID_MARK = 'vcsync.io/uid';
/** On a copy that the tenant has asked to outlive its source. */
export const RETAINED_MARK = 'vcsync.io/retained';

/** Short enough for any kind, and for a label's value. */
const MAX_NAME_LENGTH = 63;

/** A companion's name has its `purpose` in it, so that it is not the name of any source's own copy. */
export function translatedName(tenant: string, { namespace = '', name }: ObjectName, purpose?: string): string {
  const stem = [purpose, name, namespace, tenant].filter(Boolean).join('-');
  return withSuffix(
    stem,
    nameHash(JSON.stringify([tenant, namespace, name, ...(purpose ? [purpose] : [])])),
    MAX_NAME_LENGTH,
  );
}

/** Of the tenant's record on the host, and of its Lease. */
export function recordName(tenant: { name: string; hostNamespace: string }): { namespace: string; name: string } {
  return { namespace: tenant.hostNamespace, name: `vcsync.tenant.${tenant.name}` };
}

/** Has the tenant in it, since one cluster can be several tenants. */
export function finalizerOf(tenant: string): string {
  return `${tenant}.vcsync.io/copy`;
}
