// Names and marks are a stored format: every later release must find the copies that this one made.
import { nameHash, withSuffix } from '../../converge/names.js';
import { keyOf, type ObjectName } from '../../kube/object.js';

/** The label on a copy on the host. Its value is the tenant's name. */
export const TENANT_LABEL = 'vcsync.io/tenant';
/** The label on a copy in the tenant's cluster. Its value is the tenant's name. */
export const IMPORTED_LABEL = 'vcsync.io/imported';
/**
 * Says what an object is for, unless it is an ordinary copy or import. Examples are a Pod's token Secret, a
 * reservation, and a host namespace's RoleBinding.
 */
export const PURPOSE_LABEL = 'vcsync.io/purpose';
export const NAME_MARK = 'vcsync.io/name';
/** The source's namespace. It is an annotation, and on the host also a label, so that selectors can use it. */
export const NAMESPACE_MARK = 'vcsync.io/namespace';
export const UID_MARK = 'vcsync.io/uid';
/** The annotation on a copy that the tenant has asked to keep after its source is deleted. */
export const RETAINED_MARK = 'vcsync.io/retained';
/** The annotation with an import's own name. If the tenant saves an import under another name, that is its own. */
export const IMPORTED_AS_MARK = 'vcsync.io/imported-as';

/** The value of `IMPORTED_AS_MARK`: `v1 NAMESPACE/NAME`. */
export function importedAs(name: ObjectName): string {
  return `v1 ${keyOf(name)}`;
}

/** This length is valid for the name of any kind, and for a label value. */
const MAX_NAME_LENGTH = 63;

/**
 * Returns a unique name for a copy. A companion's name also contains its `purpose`, so it differs from every copy's
 * name.
 */
export function translatedName(tenant: string, { namespace = '', name }: ObjectName, purpose?: string): string {
  const stem = [purpose, name, namespace, tenant].filter(Boolean).join('-');
  return withSuffix(
    stem,
    nameHash(JSON.stringify([tenant, namespace, name, ...(purpose ? [purpose] : [])])),
    MAX_NAME_LENGTH,
  );
}

/** `translatedName` for one tenant and purpose. It keeps its last answer, because a pass asks for one name many times. */
export function nameTranslator(tenant: string, purpose?: string): (source: ObjectName) => string {
  let last: (ObjectName & { readonly translated: string }) | undefined;
  return ({ namespace, name }) => {
    if (last?.name !== name || last.namespace !== namespace)
      last = { namespace, name, translated: translatedName(tenant, { namespace, name }, purpose) };
    return last.translated;
  };
}

/** Returns the namespace and name of the tenant's record on the host. The tenant's Lease has the same name. */
export function recordName(tenant: { name: string; hostNamespace: string }): { namespace: string; name: string } {
  return { namespace: tenant.hostNamespace, name: `vcsync.tenant.${tenant.name}` };
}

/** The finalizer contains the tenant's name, because several tenants can share one cluster. */
export function finalizerOf(tenant: string): string {
  return `${tenant}.vcsync.io/copy`;
}
