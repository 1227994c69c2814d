// The names that go with `hostNamespaces`. They are a stored format, and the chart and `vcsync rbac` use them too.
import type { TenantConfig } from '../../config/schema.js';

/** The RoleBinding by which the syncer gives itself its permissions in a host namespace that it has created. */
export const ROLE_BINDING_NAME = 'vcsync';

/** The ClusterRole with those permissions. It is never bound cluster-wide. */
export function namespaceRoleName({ name, hostNamespace }: Pick<TenantConfig, 'name' | 'hostNamespace'>): string {
  return `vcsync:${hostNamespace}:${name}:namespace`;
}

/** Returns the host namespace for one of the tenant's namespaces. The result can be too long to be a valid name. */
export function hostNamespaceFor(pattern: string, namespace: string): string {
  return pattern.replace('*', () => namespace);
}

/** Returns the tenant's namespace that the pattern maps to this host namespace, if there is one. */
export function tenantNamespaceFor(pattern: string, hostNamespace: string): string | undefined {
  const [prefix = '', suffix = ''] = pattern.split('*');
  const fits = hostNamespace.startsWith(prefix) && hostNamespace.endsWith(suffix);
  return (fits && hostNamespace.slice(prefix.length, hostNamespace.length - suffix.length)) || undefined;
}

/** In a host namespace, the names with this start are vcsync's. A tenant's object with such a name gets another one. */
export const RESERVED_PREFIX = 'vcsync.';

/** The value of the purpose label on the RoleBinding, and on the platform team's objects in a host namespace. */
export const SETUP_PURPOSE = 'namespace-setup';

/** By resource, the object that Kubernetes creates in every namespace. */
export const CREATED_BY_KUBERNETES: Readonly<Record<string, string>> = {
  configmaps: 'kube-root-ca.crt',
  serviceaccounts: 'default',
};
