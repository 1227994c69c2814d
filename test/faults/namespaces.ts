// The tenant's namespaces and the host's. No controller manager runs, so the suite does its work for them.
import type { Api } from '../support/api.js';
import { differs, sourceUidOf, unlessRaced, wasRaced, type SyncContext } from './books.js';
import { NAMESPACES, PASSING_NAMESPACE } from './kinds.js';
import { NAMESPACE_PREFIX, TENANT } from './layout.js';

/** Each host namespace costs a watch for every kind, so those of Kubernetes get none. */
const SELECTED = [...NAMESPACES, PASSING_NAMESPACE];
export const HOST_NAMESPACES = {
  pattern: `${NAMESPACE_PREFIX}*`,
  selector: { matchExpressions: [{ key: 'kubernetes.io/metadata.name', operator: 'In', values: SELECTED }] },
};
const CONTENTS = ['configmaps', 'secrets', 'serviceaccounts', 'rolebindings', 'events'];

/** Takes a namespace one step further, as its controllers would, and says whether it had a step to take. */
export async function tendNamespace(api: Api, namespace: any): Promise<boolean> {
  const { name, deletionTimestamp } = namespace.metadata;
  if (!deletionTimestamp) {
    const account = { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'default', namespace: name } };
    if (await api.read(account)) return false;
    // The syncer may have deleted the namespace since it was listed.
    await api.create(account).catch(async (error: unknown) => {
      if (!(await api.read(namespace))?.metadata.deletionTimestamp) throw error;
    });
    return true;
  }
  if (!namespace.spec.finalizers?.length) return false;
  for (const spelling of CONTENTS) {
    const resource = await api.discovery.resource(spelling);
    for (const { metadata } of await api.list(spelling, name))
      await api.cluster.delete(resource, metadata, { uid: metadata.uid }).catch(unlessRaced);
  }
  const finalized = { ...namespace, spec: { finalizers: [] } };
  await api.cluster.update(await api.discovery.resource('namespaces'), finalized, { subresource: 'finalize' });
  return true;
}

const listHostNamespaces = async ({ stage }: SyncContext) =>
  (await stage.host.list('namespaces')).filter(({ metadata }) => metadata.name.startsWith(NAMESPACE_PREFIX));

export async function tendHostNamespaces(scene: SyncContext): Promise<boolean> {
  const { stage, books } = scene;
  if (!stage.layout.hasHostNamespaces) return false;
  const tended = (await listHostNamespaces(scene)).map(async (namespace) => {
    const { name, deletionTimestamp } = namespace.metadata;
    const source = books.namespaces.get(name.slice(NAMESPACE_PREFIX.length));
    if (!deletionTimestamp || source?.metadata.uid !== sourceUidOf(namespace))
      return tendNamespace(stage.host, namespace).catch(wasRaced);
    books.violations.push(`host namespace lost: ${name} was deleted while its source lives`);
    return false;
  });
  return (await Promise.all(tended)).includes(true);
}

export async function createPassingNamespace({ stage, books }: SyncContext, labels: Record<string, string>) {
  if (books.namespaces.has(PASSING_NAMESPACE)) return;
  // The one before may still be terminating.
  const made = await stage.virtual.createNamespace(PASSING_NAMESPACE, labels).catch(unlessRaced);
  if (made) books.namespaces.set(PASSING_NAMESPACE, made);
}

export async function deletePassingNamespace({ stage: { virtual }, books }: SyncContext) {
  const namespace = books.namespaces.get(PASSING_NAMESPACE);
  if (!namespace) return;
  await virtual.delete(namespace);
  books.namespaces.delete(PASSING_NAMESPACE);
  books.ownSecrets.delete(PASSING_NAMESPACE);
  for (const [id, { metadata }] of books.written)
    if (metadata.namespace === PASSING_NAMESPACE) books.written.delete(id);
  while (await tendNamespace(virtual, await virtual.read(namespace)).then(() => false, wasRaced));
}

/** Each selected namespace has one on the host, with the syncer's RoleBinding, and the host has no other. */
export async function checkHostNamespaces(scene: SyncContext): Promise<string[]> {
  const { stage, books } = scene;
  const [namespaces, bindings] = await Promise.all([
    listHostNamespaces(scene),
    stage.host.list('rolebindings', undefined, `vcsync.io/tenant=${TENANT}`),
  ]);
  const sources = stage.layout.hasHostNamespaces ? SELECTED.flatMap((name) => books.namespaces.get(name) ?? []) : [];
  return [
    ...differs(
      'out of step: the list of host namespaces',
      namespaces.map((one) => `${one.metadata.name} ${sourceUidOf(one)} ${one.status.phase}`).sort(),
      sources.map(({ metadata }) => `${NAMESPACE_PREFIX}${metadata.name} ${metadata.uid} Active`).sort(),
    ),
    ...differs(
      'out of step: the list of RoleBindings',
      bindings.map(({ metadata }) => `${metadata.namespace}/${metadata.name}`).sort(),
      sources.map(({ metadata }) => `${NAMESPACE_PREFIX}${metadata.name}/vcsync`).sort(),
    ),
  ];
}
