import type { TenantConfig } from '../config/schema.js';
import { SECRETS } from '../converge/record/store.js';
import { kubeletPermissions } from '../gateway/kubelet.js';
import { syncSpecOf } from '../gateway/options.js';
import type { JsonObject } from '../json/value.js';
import type { KubeObject, Resource } from '../kube/object.js';
import { recordName } from '../mirror/mapping/names.js';
import { namespaceRoleName } from '../mirror/host-namespaces/names.js';
import { METRICS_API, type OptionalFeature } from '../mirror/optional-features.js';
import { CSI_STORAGE_CAPACITIES, EVENTS, LEASES, NAMESPACES, NETWORK_POLICIES, SERVICES } from '../mirror/resources.js';
import type { SyncSpec } from '../mirror/mapping/sync-spec.js';
import { admissionPolicy } from './admission-policy.js';
import { recordNamesOf } from '../release/cleanup-copies.js';

/** Who gets the permissions. */
export type Grantee =
  | { readonly kind: 'User'; readonly name: string }
  | { readonly kind: 'ServiceAccount'; readonly namespace?: string | undefined; readonly name: string };

/** Stands for every host namespace that the syncer creates under `hostNamespaces`. */
const CREATED_NAMESPACES = '*';

interface HostPermission {
  /** A namespace, or `CREATED_NAMESPACES`. Undefined: cluster-wide. */
  readonly namespace: string | undefined;
  readonly resource: Pick<Resource, 'group' | 'plural'>;
  readonly subresource?: string | undefined;
  readonly name?: string | undefined;
  readonly verbs: readonly string[];
}

const READ = ['get', 'list', 'watch'];
// `delete` is needed even with `prune: false`, for a replace and for a teardown.
const WRITE = [...READ, 'create', 'patch', 'delete'];
const RBAC_GROUP = 'rbac.authorization.k8s.io';
const API_VERSION = `${RBAC_GROUP}/v1`;
const ROLE_BINDINGS = { group: RBAC_GROUP, plural: 'rolebindings' };
const RESOURCE_QUOTAS = { group: '', plural: 'resourcequotas' };
const LIMIT_RANGES = { group: '', plural: 'limitranges' };
/** `hostNamespacesPermissions` covers the sync specs that write these. */
const NAMESPACE_SETUP = [NAMESPACES, ROLE_BINDINGS, RESOURCE_QUOTAS, LIMIT_RANGES];

function namespaceOfCopies(tenant: TenantConfig): string {
  return tenant.hostNamespaces ? CREATED_NAMESPACES : tenant.hostNamespace;
}

function namespaceOfImport({ kind: { resource }, from }: SyncSpec, tenant: TenantConfig): string | undefined {
  if (!tenant.hostNamespaces || !resource.namespaced || resource === CSI_STORAGE_CAPACITIES) return from.namespace;
  const followsCopies =
    from.namespace === undefined || (resource === EVENTS && from.namespace === tenant.hostNamespace);
  return followsCopies ? CREATED_NAMESPACES : from.namespace;
}

function permissionsOf(syncSpec: SyncSpec, tenant: TenantConfig): HostPermission[] {
  const { kind, mapper, from, to, onlyPlaceholders, optional } = syncSpec;
  const within = ({ namespaced }: Resource): string | undefined => (namespaced ? namespaceOfCopies(tenant) : undefined);
  const isSetup = NAMESPACE_SETUP.some(
    ({ group, plural }) => group === to.resource.group && plural === to.resource.plural,
  );
  if (isSetup && to.side === 'host') return [];
  if (from.side === 'host')
    return onlyPlaceholders || optional
      ? []
      : [{ ...from, namespace: namespaceOfImport(syncSpec, tenant), resource: kind.resource, verbs: READ }];
  if (to.side !== 'host') return [];
  const namespace = mapper.copyNamespace ?? within(to.resource);
  return [
    { namespace, resource: to.resource, verbs: WRITE },
    ...(kind.hostPermissions ?? []).map((permission) => ({ ...permission, namespace: within(permission.resource) })),
    // To tell whether a replacement fits a full quota once the old object is gone.
    ...(namespace === undefined ? [] : [{ namespace, resource: RESOURCE_QUOTAS, verbs: ['list'] }]),
  ];
}

/** The admission policy confines the cluster-wide writes. */
function hostNamespacesPermissions(tenant: TenantConfig, { syncSpecs, features }: HostNeeds): HostPermission[] {
  const hasReservations = tenant.gateway && syncSpecOf(syncSpecs, SERVICES);
  const clusterRoles = { group: RBAC_GROUP, plural: 'clusterroles' };
  const inEachNamespace = [
    ...[ROLE_BINDINGS, RESOURCE_QUOTAS, LIMIT_RANGES, NETWORK_POLICIES].map((resource) => ({ resource, verbs: WRITE })),
    // A host namespace is deleted only if it holds no PVC, even where PVCs are not mirrored.
    { resource: { group: '', plural: 'persistentvolumeclaims' }, verbs: ['list'] },
    // A VolumeSnapshot holds data too, and keeps its namespace only if it can be listed.
    { resource: { group: 'snapshot.storage.k8s.io', plural: 'volumesnapshots' }, verbs: ['list'] },
    // The same permission in `hostNamespace` tells the syncer that the feature is on.
    ...features.filter((feature) => feature === METRICS_API),
  ];
  return [
    { namespace: undefined, resource: NAMESPACES, verbs: WRITE },
    { namespace: undefined, resource: ROLE_BINDINGS, verbs: ['create'] },
    { namespace: undefined, resource: clusterRoles, name: namespaceRoleName(tenant), verbs: ['bind'] },
    ...(hasReservations
      ? [{ namespace: tenant.hostNamespace, resource: SERVICES, verbs: [...READ, 'create', 'delete'] }]
      : []),
    ...inEachNamespace.map(({ resource, verbs }): HostPermission => ({
      namespace: CREATED_NAMESPACES,
      resource,
      verbs,
    })),
  ];
}

function leasePermissions(tenant: TenantConfig): HostPermission[] {
  const { namespace, name } = recordName(tenant);
  return [
    { namespace, resource: LEASES, verbs: ['create'] },
    { namespace, resource: LEASES, name, verbs: [...READ, 'patch', 'delete'] },
  ];
}

/** One rule for each resource and name, with all the verbs that it needs. */
function rulesOf(permissions: readonly HostPermission[]): JsonObject[] {
  const verbs = new Map<string, { permission: HostPermission; all: Set<string> }>();
  for (const permission of permissions) {
    const key = JSON.stringify([
      permission.resource.group,
      permission.resource.plural,
      permission.subresource,
      permission.name,
    ]);
    verbs.set(key, { permission, all: new Set([...(verbs.get(key)?.all ?? []), ...permission.verbs]) });
  }
  return [...verbs]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([, entry]) => entry)
    .map(({ permission: { resource, subresource, name }, all }) => ({
      apiGroups: [resource.group],
      resources: [subresource ? `${resource.plural}/${subresource}` : resource.plural],
      resourceNames: name === undefined ? undefined : [name],
      verbs: [...all].sort(),
    }));
}

export interface HostNeeds {
  readonly syncSpecs: readonly SyncSpec[];
  /** The optional features whose permissions are included. */
  readonly features: readonly OptionalFeature[];
  readonly hasLease: boolean;
}

function hostPermissions(tenant: TenantConfig, needs: HostNeeds): HostPermission[] {
  const { syncSpecs, features, hasLease } = needs;
  const { hostNamespace } = tenant;
  return [
    // A create cannot be limited by name.
    { namespace: hostNamespace, resource: SECRETS, verbs: ['create'] },
    ...recordNamesOf(tenant).map((name) => ({
      namespace: hostNamespace,
      resource: SECRETS,
      name,
      verbs: [...READ, 'update', 'delete'],
    })),
    ...(hasLease ? leasePermissions(tenant) : []),
    ...syncSpecs.flatMap((syncSpec) => permissionsOf(syncSpec, tenant)),
    ...(tenant.apiService
      ? [{ namespace: hostNamespace, resource: SERVICES, name: tenant.apiService, verbs: ['get'] }]
      : []),
    ...(tenant.gateway
      ? kubeletPermissions(syncSpecs).map((permission) => ({ ...permission, namespace: namespaceOfCopies(tenant) }))
      : []),
    ...features.map(({ resource, verbs }) => ({
      namespace: resource.namespaced ? hostNamespace : undefined,
      resource,
      verbs,
    })),
    ...(tenant.hostNamespaces ? hostNamespacesPermissions(tenant, needs) : []),
  ];
}

/** The ClusterRole that the syncer binds in each namespace that it creates under `hostNamespaces`. */
export function namespaceRole(tenant: TenantConfig, needs: HostNeeds): KubeObject {
  return {
    apiVersion: API_VERSION,
    kind: 'ClusterRole',
    metadata: { name: namespaceRoleName(tenant) },
    rules: rulesOf(hostPermissions(tenant, needs).filter(({ namespace }) => namespace === CREATED_NAMESPACES)),
  };
}

/** Returns all that `vcsync rbac` prints for a tenant. The admission policy precedes the permissions that it confines. */
export function hostGrant(tenant: TenantConfig, needs: HostNeeds, grantee: Grantee): KubeObject[] {
  const roles = hostRbac(tenant, needs, grantee);
  if (!tenant.hostNamespaces) return roles;
  const username =
    grantee.kind === 'User'
      ? grantee.name
      : `system:serviceaccount:${grantee.namespace ?? tenant.hostNamespace}:${grantee.name}`;
  return [...admissionPolicy(tenant, tenant.hostNamespaces.pattern, username), namespaceRole(tenant, needs), ...roles];
}

/** The roles and bindings that give one tenant's syncer the least that it needs on the host. */
export function hostRbac(tenant: TenantConfig, needs: HostNeeds, grantee: Grantee): KubeObject[] {
  const permissions = hostPermissions(tenant, needs);
  const subject =
    grantee.kind === 'User'
      ? { ...grantee, apiGroup: RBAC_GROUP }
      : { ...grantee, namespace: grantee.namespace ?? tenant.hostNamespace };
  return [...new Set(permissions.map(({ namespace }) => namespace))].flatMap((namespace) => {
    if (namespace === CREATED_NAMESPACES) return [];
    const kind = namespace === undefined ? 'ClusterRole' : 'Role';
    const metadata = { name: `vcsync-${tenant.name}`, namespace };
    return [
      {
        apiVersion: API_VERSION,
        kind,
        metadata,
        rules: rulesOf(permissions.filter((permission) => permission.namespace === namespace)),
      },
      {
        apiVersion: API_VERSION,
        kind: `${kind}Binding`,
        metadata,
        roleRef: { apiGroup: RBAC_GROUP, kind, name: metadata.name },
        subjects: [subject],
      },
    ];
  });
}
