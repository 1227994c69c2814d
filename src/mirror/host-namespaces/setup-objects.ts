// The objects that every host namespace has before any of the tenant's: the RoleBinding, and the platform team's own.
import type { TenantConfig } from '../../config/schema.js';
import type { JsonObject } from '../../json/value.js';
import type { Resource } from '../../kube/object.js';
import { serviceAccountOf } from '../../kube/service-account-user.js';
import { NETWORK_POLICIES } from '../resources.js';
import { namespaceRoleName, ROLE_BINDING_NAME } from './names.js';

const RBAC_GROUP = 'rbac.authorization.k8s.io';

const resourceOf = (group: string, kind: string, plural: string): Resource => ({
  group,
  version: 'v1',
  kind,
  plural,
  namespaced: true,
});

export const ROLE_BINDINGS = resourceOf(RBAC_GROUP, 'RoleBinding', 'rolebindings');
const RESOURCE_QUOTAS = resourceOf('', 'ResourceQuota', 'resourcequotas');
const LIMIT_RANGES = resourceOf('', 'LimitRange', 'limitranges');
export const SETUP_RESOURCES = [ROLE_BINDINGS, RESOURCE_QUOTAS, LIMIT_RANGES, NETWORK_POLICIES];

export interface SetupObject {
  readonly resource: Resource;
  readonly name: string;
  readonly content: JsonObject;
}

/** The id of the sync spec for one of `SETUP_RESOURCES`. It is a stored format, as the prefix of keys in the record. */
export function setupId({ plural }: Resource): string {
  return `namespaces:${plural}`;
}

export function setupObjectsOf(tenant: TenantConfig): SetupObject[] {
  const { resourceQuotas, limitRanges, networkPolicies } = tenant.hostNamespaces ?? {};
  const listed = (resource: Resource, specs: Record<string, JsonObject> = {}): SetupObject[] =>
    Object.entries(specs).map(([name, spec]) => ({ resource, name, content: { spec } }));
  const roleRef = { apiGroup: RBAC_GROUP, kind: 'ClusterRole', name: namespaceRoleName(tenant) };
  return [
    { resource: ROLE_BINDINGS, name: ROLE_BINDING_NAME, content: { roleRef } },
    ...listed(RESOURCE_QUOTAS, resourceQuotas),
    ...listed(LIMIT_RANGES, limitRanges),
    ...listed(NETWORK_POLICIES, networkPolicies),
  ];
}

/** Returns the subject of a RoleBinding for a user name as the API server reports it. */
export function subjectFor(user: string): JsonObject {
  const account = serviceAccountOf(user);
  return account ? { kind: 'ServiceAccount', ...account } : { apiGroup: RBAC_GROUP, kind: 'User', name: user };
}
