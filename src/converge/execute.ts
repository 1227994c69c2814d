import { withValueAt } from '../json/value.js';
import { hasCode } from '../kube/errors.js';
import type { KubeObject } from '../kube/object.js';
import type { Decision, ReplaceStep } from './decide/decision.js';
import { asRefusal, resourceOf } from './probes.js';
import { setEntry, type RecordState } from './record/record.js';
import type { RecordStore } from './record/store.js';
import type { Target } from './target.js';

/** Chores write under a name of their own, so that one left over from an abandoned replace shows as drift. */
const CHORE_MANAGER = 'vcsync-replace';

/** What a decision rested on has changed since. Nothing was written, and the object is to be decided again. */
export class StaleError extends Error {
  override readonly name = 'StaleError';

  constructor(readonly of: 'source' | 'object') {
    super(`the ${of} has changed since it was read`);
  }
}

/** The source and the object itself are read live. Only a change of status may have happened to the object since. */
async function confirmDelete(target: Target, object: KubeObject): Promise<KubeObject | undefined> {
  if (target.confirm && !(await target.confirm())) throw new StaleError('source');
  const fresh = await target.client.cluster.get(target.resource, object.metadata);
  if (!fresh) return undefined;
  const { uid, generation, resourceVersion } = fresh.metadata;
  const isSame =
    generation === undefined
      ? resourceVersion === object.metadata.resourceVersion
      : generation === object.metadata.generation;
  if (uid !== object.metadata.uid || !isSame || target.ownerOf(fresh).is !== target.ownerOf(object).is) {
    throw new StaleError('object');
  }
  return fresh;
}

async function deleteConfirmed(
  target: Target,
  object: KubeObject,
  propagation: 'Background' | 'Orphan',
): Promise<void> {
  const fresh = await confirmDelete(target, object);
  if (!fresh) return;
  const { uid = '', resourceVersion } = fresh.metadata;
  try {
    await target.client.cluster.delete(target.resource, fresh.metadata, { uid, resourceVersion, propagation });
  } catch (error) {
    if (!hasCode(error, 404)) throw error;
  }
}

async function take(target: Target, step: ReplaceStep | undefined): Promise<void> {
  if (!step || step.do === 'wait') return;
  if (step.do === 'retire') return deleteConfirmed(target, step.object, step.propagation);
  const { cluster } = target.client;
  const resource = await resourceOf(target, step.object);
  const { uid = '', resourceVersion } = step.object.metadata;
  if (step.do === 'delete') return cluster.delete(resource, step.object.metadata, { uid });
  const patch = withValueAt(step.patch, ['metadata', 'resourceVersion'], resourceVersion);
  await cluster.patch(resource, step.object.metadata, patch, { fieldManager: CHORE_MANAGER });
}

async function create(target: Target, wanted: KubeObject, dryRun: boolean): Promise<KubeObject> {
  for (let object = target.complete?.(wanted) ?? wanted; ;) {
    try {
      return await target.client.cluster.create(target.resource, object, { dryRun });
    } catch (error) {
      const lesser = hasCode(error, 422) ? target.concede?.(object, asRefusal(error)) : undefined;
      if (!lesser) throw error;
      object = lesser;
    }
  }
}

/** Carries out a decision. Beside `amend`, nothing else writes synced objects. Returns the object where it wrote it. */
export async function execute(
  target: Target,
  decision: Decision,
  record: RecordStore,
): Promise<KubeObject | undefined> {
  const { client, resource, key } = target;
  const rename = (draft: RecordState, name: string): void =>
    setEntry(draft.names, key, name === target.name.name ? undefined : name);
  switch (decision.action) {
    case 'create':
      return create(target, decision.object, false);
    case 'patch':
    case 'adopt':
      return client.cluster.patch(resource, decision.live.metadata, decision.patch.body, { type: decision.patch.type });
    case 'delete':
      await deleteConfirmed(target, decision.live, 'Background');
      return undefined;
    case 'replace':
      await record.update((draft) => {
        draft.replacing[key] = decision.intent;
        rename(draft, decision.successorName);
      });
      await take(target, decision.first);
      return undefined;
    case 'finish':
      await take(target, decision.step);
      return undefined;
    case 'fallBack':
      await record.update((draft) => rename(draft, decision.successorName));
      return undefined;
    case 'close':
      await record.update((draft) => {
        const wanted = draft.replacing[key]?.wanted;
        if (wanted !== undefined && !decision.isAbandoned) draft.replaced[key] = wanted;
        setEntry(draft.replacing, key, undefined);
      });
      return undefined;
    case 'none':
    case 'blocked':
    case 'wait':
      return undefined;
  }
}

/** Asks the server what it would say to a create or a patch. A replace has been tried that way in deciding it. */
export async function rehearse(target: Target, decision: Decision): Promise<void> {
  const { client, resource } = target;
  if (decision.action === 'create') {
    await create(target, decision.object, true);
  } else if (decision.action === 'patch' || decision.action === 'adopt') {
    await client.cluster.patch(resource, decision.live.metadata, decision.patch.body, {
      type: decision.patch.type,
      dryRun: true,
    });
  }
}
