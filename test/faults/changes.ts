// What the tenant and the host's other users do. They reach the servers directly, so each knows what it has done.
import { hasCode } from '../../src/kube/errors.js';
import { foreignKey, foreignViolation, sourceUidOf, unlessRaced, wasRaced, type SyncContext } from './books.js';
import { copyAt, pods, services, sourceAt, type Slot } from './kinds.js';
import { TENANT } from './layout.js';
import type { Action, Change, SlotChange } from './schedule.js';
import { SHARING_ACTIONS } from './sharing.js';

export const HOST_NOTE = 'host.example.io/note';

export const isOnHost = ({ action }: Change) => action.startsWith('host ');

const labelsFor = (n: number) => ({ mirrored: 'yes', revision: `r${n}` });

async function create({ stage, books }: SyncContext, { slot, n }: SlotChange) {
  if (slot.namespace && !books.namespaces.has(slot.namespace)) return;
  const { metadata, ...type } = sourceAt(slot);
  const object = {
    ...type,
    metadata: { ...metadata, labels: labelsFor(n) },
    ...slot.kind.content(n, slot, stage.layout),
  };
  // The one before may still be terminating.
  const made = await stage.virtual.create(object).catch(unlessRaced);
  if (made) books.written.set(slot.id, made);
}

async function edit({ stage, books }: SyncContext, slot: Slot, patchOf: (live: any) => object) {
  const live = await stage.virtual.read(sourceAt(slot));
  const edited = live && (await stage.virtual.patch(live, patchOf(live)).catch(unlessRaced));
  if (edited) books.written.set(slot.id, edited);
}

async function put(scene: SyncContext, change: SlotChange) {
  const { slot, n } = change;
  const written = scene.books.written.get(slot.id);
  if (!written) return create(scene, change);
  // As its controller would, the tenant answers an eviction with a new Pod.
  if (slot.kind === pods && scene.books.evicted.has(written.metadata.uid)) return recreate(scene, change);
  const metadata = { labels: { ...labelsFor(n), optional: n % 3 ? null : 'yes' } };
  return edit(scene, slot, (live) => ({ metadata, ...slot.kind.edit(n, live, slot, scene.stage.layout) }));
}

async function remove({ stage: { virtual }, books }: SyncContext, { slot, n }: SlotChange) {
  const written = books.written.get(slot.id);
  if (!written) return;
  const { uid } = written.metadata;
  const resource = await virtual.discovery.resource(slot.kind.resource);
  const gracePeriodSeconds = slot.kind === pods && n % 2 ? 0 : undefined;
  const isGone = await virtual.cluster.delete(resource, slot, { uid, gracePeriodSeconds }).then(() => false, wasRaced);
  if (isGone && !(slot.kind === pods && books.evicted.has(uid)))
    books.violations.push(`tenant's object lost: ${slot.id}`);
  books.written.delete(slot.id);
}

async function recreate(scene: SyncContext, change: SlotChange) {
  await remove(scene, change);
  await create(scene, change);
}

async function findCopy({ stage, books }: SyncContext, slot: Slot) {
  const { namespace, name } = copyAt(slot, stage.layout).metadata;
  const listed = await stage.host.list(slot.kind.resource, namespace, `vcsync.io/tenant=${TENANT}`);
  return listed.find((copy) => copy.metadata.name.startsWith(name) && !books.foreign.has(foreignKey(copy)));
}

/** Fails with a conflict unless the object is still as it was read. */
async function deleteAsRead(
  { stage: { host } }: SyncContext,
  slot: Slot,
  { metadata }: any,
  gracePeriodSeconds?: number,
) {
  const { uid, resourceVersion } = metadata;
  const resource = await host.discovery.resource(slot.kind.resource);
  await host.cluster.delete(resource, metadata, { uid, resourceVersion, gracePeriodSeconds });
}

async function patchCopy(scene: SyncContext, slot: Slot, patchOf: (copy: any) => any) {
  const copy = await findCopy(scene, slot);
  if (!copy) return undefined;
  const patch = patchOf(copy);
  const metadata = { ...patch.metadata, resourceVersion: copy.metadata.resourceVersion };
  return scene.stage.host.patch(copy, { ...patch, metadata }, 'host-admin');
}

async function hostEdit(scene: SyncContext, { slot, n }: SlotChange) {
  await patchCopy(scene, slot, (copy) =>
    slot.kind.drift && n % 4 ? slot.kind.drift(n, copy) : { metadata: { labels: { revision: 'drift' } } },
  );
}

async function hostNote(scene: SyncContext, { slot, n }: SlotChange) {
  const noted = await patchCopy(scene, slot, () => ({ metadata: { annotations: { [HOST_NOTE]: `n${n}` } } }));
  if (noted) scene.books.notes.set(noted.metadata.uid, `n${n}`);
}

/** Whether the tenant's object shows the node or the volume. Before that, a deleted copy leaves no trace. */
async function showsBinding({ stage }: SyncContext, slot: Slot, copy: any) {
  const source = await stage.virtual.read(sourceAt(slot));
  return source?.metadata.uid === sourceUidOf(copy) && Boolean(source.spec.nodeName ?? source.spec.volumeName);
}

async function hostDelete(scene: SyncContext, { slot, n }: SlotChange) {
  const copy = await findCopy(scene, slot);
  if (!copy) return;
  const isSpent = scene.books.spent.get(sourceUidOf(copy)) === copy.metadata.uid;
  if (isSpent && !(await showsBinding(scene, slot, copy))) return;
  await deleteAsRead(scene, slot, copy, slot.kind === pods && n % 3 ? 0 : undefined);
  if (isSpent) scene.books.evicted.add(sourceUidOf(copy));
  else if (copy.spec?.restartPolicy === 'Never') scene.books.mayFail.add(sourceUidOf(copy));
}

/** The copy comes back from a backup: the same marks and content, and another UID. */
async function hostRestore(scene: SyncContext, { slot }: SlotChange) {
  const copy = await findCopy(scene, slot);
  if (!copy) return;
  await deleteAsRead(scene, slot, copy);
  const { namespace, name, labels, annotations } = copy.metadata;
  await scene.stage.host
    .create({ ...copy, metadata: { namespace, name, labels, annotations } }, 'restore')
    .catch((error: unknown) => {
      // The syncer was quicker, and its new Service has the address.
      if (slot.kind !== services || !hasCode(error, 422)) throw error;
    });
}

export async function makeForeign({ stage, books }: SyncContext, slot: Slot, metadata: object) {
  const content = slot.kind === services ? { spec: { clusterIP: 'None' } } : slot.kind.content(1, slot, stage.layout);
  const at = copyAt(slot, stage.layout);
  const made = await stage.host.create({ ...at, ...content, metadata: { ...at.metadata, ...metadata } }, 'host-admin');
  books.foreign.set(foreignKey(made), made);
}

/** Takes away the host's own object at the copy's name, and says whether there was one. */
export async function vacate(scene: SyncContext, slot: Slot) {
  const { stage, books } = scene;
  const squatter = books.foreign.get(foreignKey(copyAt(slot, stage.layout)));
  if (!squatter) return false;
  const violation = foreignViolation(squatter, await stage.host.read(squatter));
  books.foreign.delete(foreignKey(squatter));
  if (violation) books.violations.push(violation);
  else await deleteAsRead(scene, slot, squatter);
  return true;
}

/** Puts an object of the host's own at the copy's name, or takes it away again. */
async function hostSquat(scene: SyncContext, { slot, n }: SlotChange) {
  if (await vacate(scene, slot)) return;
  const copy = await findCopy(scene, slot);
  if (copy) await deleteAsRead(scene, slot, copy);
  await makeForeign(scene, slot, { labels: n % 3 ? {} : { 'vcsync.io/tenant': 'other' } });
}

const ACTIONS: Record<Action, (scene: SyncContext, change: SlotChange) => Promise<void>> = {
  ...{ put, delete: remove, recreate },
  async deselect(scene, { slot }) {
    if (scene.books.written.has(slot.id)) await edit(scene, slot, () => ({ metadata: { labels: { mirrored: 'no' } } }));
  },
  'host edit': hostEdit,
  'host note': hostNote,
  'host delete': hostDelete,
  'host restore': hostRestore,
  'host squat': hostSquat,
};

export async function make(scene: SyncContext, change: Change): Promise<void> {
  if (!change.slot) {
    scene.stage.trace(`${change.action} (${change.n})`);
    return SHARING_ACTIONS[change.action](scene, change.n);
  }
  scene.stage.trace(`${change.action} ${change.slot.id} (${change.n})`);
  const making = ACTIONS[change.action](scene, change);
  await (isOnHost(change) ? making.catch(unlessRaced) : making);
}
