// With `hostNamespaces`, a copy needs its host namespace first. The syncer adds the RoleBinding and the policies later.
import type { KubeObject } from '../../../kube/object.js';
import { listHostNamespaces } from '../../../mirror/host-namespaces/list.js';
import { hostNamespaceLabels } from '../../../mirror/host-namespaces/mappers.js';
import { whyNameRefused } from '../../../mirror/host-namespaces/sync-specs.js';
import type { SyncSpec } from '../../../mirror/mapping/sync-spec.js';
import { NAMESPACES } from '../../../mirror/resources.js';
import { create, deleteAndWait, type HostContext } from './host-writes.js';
import { restoredIdentity } from './identity.js';
import type { RestoreInput } from './input.js';
import { isSelected, syncSpecFor, type RestoreTarget } from './target.js';

export type NamespacePlan =
  | { readonly is: 'present' }
  | { readonly is: 'missing'; readonly wanted: KubeObject; readonly terminating: KubeObject | undefined }
  | { readonly is: 'refused'; readonly reason: string };

function wantedNamespace(
  { tenant }: RestoreTarget,
  { mapper }: SyncSpec,
  restore: RestoreInput,
  name: string,
): KubeObject {
  const uid = name === 'kube-system' ? restoredIdentity(restore) : restore.index.namespaces.get(name)?.metadata.uid;
  const source = { apiVersion: 'v1', kind: NAMESPACES.kind, metadata: { name, uid } };
  const marks = mapper.marks(source);
  const labels = { ...tenant.hostNamespaces?.labels, ...hostNamespaceLabels(tenant), ...marks.labels };
  const annotations = { ...tenant.hostNamespaces?.annotations, ...marks.annotations };
  return { ...source, metadata: { ...mapper.copyOf({ name }), labels, annotations } };
}

/** Plans the host namespace for each of these namespaces of the tenant. The first ones get the room under the limit. */
export async function planHostNamespaces(
  target: RestoreTarget,
  restore: RestoreInput,
  names: readonly string[],
): Promise<Map<string, NamespacePlan>> {
  const { host, tenant } = target;
  const syncSpec = syncSpecFor(target, NAMESPACES);
  if (!syncSpec || !tenant.hostNamespaces) return new Map(names.map((name) => [name, { is: 'present' }]));
  const { limit } = tenant.hostNamespaces;
  // A host namespace that the snapshot lacks takes no room, because the syncer is about to delete it.
  const inUse = (await listHostNamespaces(host, tenant)).filter((copy) =>
    restore.index.namespaces.has(syncSpec.mapper.sourceOf(copy)?.name ?? ''),
  );
  let room = limit - inUse.length;
  const planOne = async (name: string): Promise<NamespacePlan> => {
    const refused = (reason: string): NamespacePlan => ({ is: 'refused', reason });
    const wanted = wantedNamespace(target, syncSpec, restore, name);
    const source = restore.index.namespaces.get(name);
    if (source && !isSelected(syncSpec, source)) return refused('hostNamespaces.selector does not select it');
    const nameRefusal = whyNameRefused(wanted.metadata.name, tenant);
    if (nameRefusal !== undefined) return refused(nameRefusal);
    const live = await host.get(NAMESPACES, wanted.metadata);
    if (live && !syncSpec.mapper.sourceOf(live))
      return refused(`the host namespace ${live.metadata.name} is not this release's; use another pattern`);
    if (live && !live.metadata.deletionTimestamp) return { is: 'present' };
    if (!live && room-- <= 0) return refused(`the limit of ${limit} is reached; raise hostNamespaces.limit`);
    return { is: 'missing', wanted, terminating: live };
  };
  const plans = new Map<string, NamespacePlan>();
  for (const name of new Set(names)) plans.set(name, await planOne(name));
  return plans;
}

export async function createHostNamespaces(ctx: HostContext, plans: Iterable<NamespacePlan>): Promise<void> {
  for (const plan of plans) {
    if (plan.is !== 'missing') continue;
    if (plan.terminating) await deleteAndWait(ctx, NAMESPACES, plan.terminating);
    await create(ctx.release.host, NAMESPACES, plan.wanted);
  }
}
