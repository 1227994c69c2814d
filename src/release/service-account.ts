import { isDeepStrictEqual } from 'node:util';
import { at, textAt } from '../json/value.js';
import type { Cluster } from '../kube/client/cluster.js';
import { hasCode } from '../kube/errors.js';
import type { KubeObject, Resource } from '../kube/object.js';
import { NAMESPACES, SERVICE_ACCOUNTS } from '../mirror/resources.js';

export interface AccountRequest {
  readonly namespace: string;
  readonly name: string;
  /** If omitted, nothing is bound, and the token has the RBAC permissions that the ServiceAccount already has. */
  readonly clusterRole?: string | undefined;
  readonly expirationSeconds: number;
}

export interface AccountToken {
  readonly token: string;
  readonly expiresAt: string;
  /** The lifetime that the API server granted. It may be less than the requested one. */
  readonly expirationSeconds: number;
  /** False if someone else created the ServiceAccount, so that Pods and other bindings may use it too. */
  readonly isOwnAccount: boolean;
  /** The name of the ClusterRoleBinding that this or an earlier call created. */
  readonly binding: string | undefined;
}

const RBAC = 'rbac.authorization.k8s.io';
const rbacResource = (kind: string, plural: string): Resource => ({
  group: RBAC,
  version: 'v1',
  kind,
  plural,
  namespaced: false,
});
const CLUSTER_ROLES = rbacResource('ClusterRole', 'clusterroles');
const CLUSTER_ROLE_BINDINGS = rbacResource('ClusterRoleBinding', 'clusterrolebindings');

const MANAGED_BY = 'app.kubernetes.io/managed-by';
const MANAGER = 'vcsync-connect';
const labels = { [MANAGED_BY]: MANAGER };

const isOurs = ({ metadata }: KubeObject): boolean => textAt(metadata.labels, MANAGED_BY) === MANAGER;

/** The name has no role in it, so that a ServiceAccount cannot get a second one. Neither part can contain a colon. */
const bindingNameOf = ({ namespace, name }: AccountRequest): string => `vcsync:connect:${namespace}:${name}`;

function bindingFor(request: AccountRequest, clusterRole: string): KubeObject {
  return {
    apiVersion: `${RBAC}/v1`,
    kind: 'ClusterRoleBinding',
    metadata: { name: bindingNameOf(request), labels },
    roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: clusterRole },
    subjects: [{ kind: 'ServiceAccount', namespace: request.namespace, name: request.name }],
  };
}

/** Throws unless the existing binding is the wanted one. It is never changed: that would change every earlier token. */
function requireSameBinding(live: KubeObject, wanted: KubeObject): void {
  const { name } = live.metadata;
  if (!isOurs(live) || !isDeepStrictEqual(live.subjects, wanted.subjects))
    throw new Error(
      `someone else created or edited the ClusterRoleBinding ${name}, so it is left alone; choose another --service-account, or leave out --cluster-role`,
    );
  if (!isDeepStrictEqual(live.roleRef, wanted.roleRef))
    throw new Error(
      `the ServiceAccount already has the ClusterRole ${textAt(live, 'roleRef', 'name') ?? ''}, and all of its tokens share one role; ` +
        `choose another --service-account, or change the role of all of them by first running in the tenant cluster: kubectl delete clusterrolebinding ${name}`,
    );
}

async function getOrCreate(cluster: Cluster, resource: Resource, object: KubeObject): Promise<KubeObject> {
  const existing = await cluster.get(resource, object.metadata);
  if (existing) return existing;
  try {
    return await cluster.create(resource, object);
  } catch (error) {
    const created = hasCode(error, 409) ? await cluster.get(resource, object.metadata) : undefined;
    if (created) return created;
    throw error;
  }
}

async function requestToken(
  cluster: Cluster,
  { namespace, name, expirationSeconds }: AccountRequest,
): Promise<Pick<AccountToken, 'token' | 'expiresAt' | 'expirationSeconds'>> {
  const request = {
    apiVersion: 'authentication.k8s.io/v1',
    kind: 'TokenRequest',
    metadata: { namespace, name },
    spec: { expirationSeconds },
  };
  const answer = await cluster.create(SERVICE_ACCOUNTS, request, { subresource: 'token' });
  const [token, expiresAt] = [textAt(answer, 'status', 'token'), textAt(answer, 'status', 'expirationTimestamp')];
  if (!token || !expiresAt) throw new Error(`${cluster.label} returned no token for ${namespace}/${name}`);
  return { token, expiresAt, expirationSeconds: Number(at(answer, 'spec', 'expirationSeconds') ?? expirationSeconds) };
}

/**
 * Returns a new token of a ServiceAccount in the tenant cluster. Creates the namespace, the ServiceAccount and its
 * ClusterRoleBinding if they are missing, and changes no object that exists.
 */
export async function issueAccountToken(cluster: Cluster, request: AccountRequest): Promise<AccountToken> {
  const { namespace, name, clusterRole } = request;
  if (clusterRole !== undefined && !(await cluster.get(CLUSTER_ROLES, { name: clusterRole })))
    throw new Error(
      `${cluster.label} has no ClusterRole ${JSON.stringify(clusterRole)}; create it first, or use view, edit, admin or cluster-admin`,
    );
  const wanted = clusterRole === undefined ? undefined : bindingFor(request, clusterRole);
  let binding = await cluster.get(CLUSTER_ROLE_BINDINGS, { name: bindingNameOf(request) });
  if (wanted && binding) requireSameBinding(binding, wanted);

  await getOrCreate(cluster, NAMESPACES, { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } });
  const metadata = { namespace, name, labels };
  const account = await getOrCreate(cluster, SERVICE_ACCOUNTS, { apiVersion: 'v1', kind: 'ServiceAccount', metadata });
  // The token comes first, so that a refused request grants nothing.
  const token = await requestToken(cluster, request);
  if (wanted && !binding) {
    binding = await getOrCreate(cluster, CLUSTER_ROLE_BINDINGS, wanted);
    requireSameBinding(binding, wanted);
  }
  return {
    ...token,
    isOwnAccount: isOurs(account),
    binding: binding && isOurs(binding) ? binding.metadata.name : undefined,
  };
}
