import type { TenantConfig } from '../config/schema.js';
import { SECRETS } from '../converge/record/store.js';
import { kubeletPermissions } from '../gateway/kubelet.js';
import type { JsonObject } from '../json/value.js';
import type { KubeObject, Resource } from '../kube/object.js';
import { recordName } from '../mirror/mapping/names.js';
import type { OptionalFeature } from '../mirror/optional-features.js';
import { LEASES, SERVICES } from '../mirror/resources.js';
import type { SyncSpec } from '../mirror/mapping/sync-spec.js';
import { recordNamesOf } from './bundle-record.js';

/** Who gets the permissions. */
export type Grantee =
  | { readonly kind: 'User'; readonly name: string }
  | { readonly kind: 'ServiceAccount'; readonly namespace?: string | undefined; readonly name: string };

interface HostPermission {
  /** Undefined: cluster-wide. */
  readonly namespace: string | undefined;
  readonly resource: Pick<Resource, 'group' | 'plural'>;
  readonly subresource?: string | undefined;
  readonly name?: string | undefined;
  readonly verbs: readonly string[];
}

const READ = ['get', 'list', 'watch'];
const API_VERSION = 'rbac.authorization.k8s.io/v1';

function permissionsOf(syncSpec: SyncSpec, tenant: TenantConfig): HostPermission[] {
  const { kind, mapper, from, to, onlyPlaceholders, optional } = syncSpec;
  const within = (resource: Resource): string | undefined => (resource.namespaced ? tenant.hostNamespace : undefined);
  if (from.side === 'host')
    return onlyPlaceholders || optional
      ? []
      : [{ ...from, namespace: from.namespace, resource: kind.resource, verbs: READ }];
  if (to.side !== 'host') return [];
  const namespace = mapper.copyNamespace;
  return [
    // Also with `prune: false`: a replace and a teardown delete.
    { namespace, resource: to.resource, verbs: [...READ, 'create', 'patch', 'delete'] },
    ...(kind.hostPermissions ?? []).map((permission) => ({ ...permission, namespace: within(permission.resource) })),
    // To tell whether a replacement fits a full quota once the old object is gone.
    ...(namespace === undefined
      ? []
      : [{ namespace, resource: { group: '', plural: 'resourcequotas' }, verbs: ['list'] }]),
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
    .map(
      ([
        ,
        {
          permission: { resource, subresource, name },
          all,
        },
      ]) => ({
        apiGroups: [resource.group],
        resources: [subresource ? `${resource.plural}/${subresource}` : resource.plural],
        resourceNames: name === undefined ? undefined : [name],
        verbs: [...all].sort(),
      }),
    );
}

export interface HostNeeds {
  readonly syncSpecs: readonly SyncSpec[];
  /** The optional features whose permissions are included. */
  readonly features: readonly OptionalFeature[];
  readonly hasLease: boolean;
}

/** The roles and bindings that give one tenant's syncer the least that it needs on the host. */
export function hostRbac(
  tenant: TenantConfig,
  { syncSpecs, features, hasLease }: HostNeeds,
  grantee: Grantee,
): KubeObject[] {
  const { hostNamespace } = tenant;
  const permissions: HostPermission[] = [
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
      ? kubeletPermissions(syncSpecs).map((permission) => ({ ...permission, namespace: hostNamespace }))
      : []),
    ...features.map(({ resource, verbs }) => ({
      namespace: resource.namespaced ? hostNamespace : undefined,
      resource,
      verbs,
    })),
  ];
  const subject =
    grantee.kind === 'User'
      ? { ...grantee, apiGroup: 'rbac.authorization.k8s.io' }
      : { ...grantee, namespace: grantee.namespace ?? hostNamespace };
  return [...new Set(permissions.map(({ namespace }) => namespace))].flatMap((namespace) => {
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
        roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind, name: metadata.name },
        subjects: [subject],
      },
    ];
  });
}
