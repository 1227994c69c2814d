import PQueue from 'p-queue';
import { listAt, textAt, type Json } from '../../json/value.js';
import { isAllowed, type ResourceAttributes } from '../../kube/client/access-review.js';
import type { Cluster } from '../../kube/client/cluster.js';
import { resourceName, type KubeObject } from '../../kube/object.js';
import type { SyncSpec } from '../../mirror/mapping/sync-spec.js';
import { NAMESPACES } from '../../mirror/resources.js';

export const EVERYTHING: ResourceAttributes = { verb: '*', group: '*', resource: '*' };

const CONCURRENT_REVIEWS = 8;
const READ = ['get', 'list', 'watch'];

/** Lists the permissions in these roles. Each rule must have one resource, as `hostRbac` writes it. */
export function permissionsIn(roles: readonly KubeObject[]): ResourceAttributes[] {
  const texts = (rule: Json, key: string): string[] => listAt(rule, key).filter((one) => typeof one === 'string');
  return roles.flatMap(({ rules, metadata: { namespace } }) =>
    listAt(rules).flatMap((rule) => {
      const [group = ''] = texts(rule, 'apiGroups');
      const [resource = '', subresource] = texts(rule, 'resources')[0]?.split('/') ?? [];
      const [name] = texts(rule, 'resourceNames');
      return texts(rule, 'verbs').map((verb) => ({ verb, group, resource, subresource, namespace, name }));
    }),
  );
}

/** Lists the permissions that the mirror needs in the tenant's cluster, to read sources and to write imports. */
export function permissionsOfSyncSpecs(syncSpecs: readonly SyncSpec[]): ResourceAttributes[] {
  const required = syncSpecs.filter(({ optional }) => !optional || optional.fallback);
  return required.flatMap(({ kind, from, to, mapper, everyNamespace, onlyPlaceholders }) => {
    const read = from.side === 'virtual' && !onlyPlaceholders ? kind.resource : everyNamespace && NAMESPACES;
    const reads = read ? READ.map((verb) => ({ verb, of: read, namespace: undefined })) : [];
    const writes = to.side === 'virtual' ? [...READ, 'create', 'patch', 'delete'] : [];
    return [...reads, ...writes.map((verb) => ({ verb, of: to.resource, namespace: mapper.copyNamespace }))].map(
      ({ verb, of, namespace }) => ({ verb, group: of.group, resource: of.plural, namespace }),
    );
  });
}

/** Returns one line for each resource with denied verbs, such as `get, list secrets in namespace team-a`. */
export async function deniedPermissions(
  cluster: Cluster,
  permissions: readonly ResourceAttributes[],
): Promise<string[]> {
  const queue = new PQueue({ concurrency: CONCURRENT_REVIEWS });
  const answers = await queue
    .addAll(permissions.map((permission) => async () => isAllowed(cluster, permission)))
    .finally(() => queue.clear());
  const verbs = new Map<string, Set<string>>();
  for (const { verb, group, resource, subresource, namespace, name } of permissions.filter((_, i) => !answers[i])) {
    const what = [resourceName({ group, plural: resource }), subresource].filter(Boolean).join('/');
    const key = [what, name && `named ${name}`, namespace ? `in namespace ${namespace}` : 'cluster-wide'];
    const text = key.filter(Boolean).join(' ');
    verbs.set(text, (verbs.get(text) ?? new Set<string>()).add(verb));
  }
  return [...verbs].map(([what, all]) => `${[...all].join(', ')} ${what}`);
}

/** Returns the user name that the cluster gives our credential. */
export async function userOf(cluster: Cluster): Promise<string | undefined> {
  const answer = await cluster.request({
    method: 'POST',
    path: '/apis/authentication.k8s.io/v1/selfsubjectreviews',
    body: { apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' },
  });
  return textAt(answer, 'status', 'userInfo', 'username');
}
