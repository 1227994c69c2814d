import type { Outcome } from '../../converge/outcome.js';
import { listFields } from '../../converge/decide/problems.js';
import { explain, hasCode } from '../../kube/errors.js';
import { NAMESPACES } from '../../kube/namespaces.js';
import { resourceName, type KubeObject } from '../../kube/object.js';
import { targetOf, type Run, type Tracked } from '../bundle.js';
import type { Graph } from './graph.js';
import { trackedAt, untrack } from './inventory.js';
import { asksToBeKept, claimOf, HELM_POLICY } from './marks.js';
import { crdKeyOf, describe, isCrd } from './members.js';
import { occupantsOfCrd, occupantsOfNamespace } from './occupants.js';
import { inStages } from './order.js';
import type { Results } from './results.js';
import { isStopped, settle } from './waiting.js';

/** An object of ours that is in the inventory and not in the manifests. Mid-replace, there may be only an old one. */
interface Dropped extends Tracked {
  readonly live: KubeObject | undefined;
}

/** Undefined where nothing of ours is left under that key. */
async function droppedAt({ bundle, scope: { record } }: Run, key: string): Promise<Dropped | undefined> {
  const tracked = await trackedAt(bundle.client, record, key);
  if (!tracked) return undefined;
  const { resource, name } = tracked;
  const live = await bundle.client.cluster.get(resource, { ...name, name: record.state.names[key] ?? name.name });
  if (live && !live.metadata.deletionTimestamp && claimOf(live, bundle.id, name.name).is === 'ours')
    return { ...tracked, live };
  return key in record.state.replacing ? { ...tracked, live: undefined } : undefined;
}

/** A 404 for a whole kind means that discovery remembers a CRD or a version that has gone. */
async function findDropped(run: Run, key: string): Promise<Dropped | undefined> {
  return droppedAt(run, key).catch(async (error: unknown) => {
    if (!hasCode(error, 404)) throw error;
    run.bundle.client.discovery.forget();
    return droppedAt(run, key);
  });
}

/** Why the object must not be deleted, if it must not. `going` is all that earlier stages have pruned. */
async function reasonToKeep(
  run: Run,
  graph: Graph,
  { key, resource, name, live }: Dropped,
  going: readonly KubeObject[],
): Promise<string | undefined> {
  if (!live) return undefined;
  if (run.scope.record.state.inventory[key]?.keep) return `its last manifest was annotated ${HELM_POLICY}: keep`;
  if (asksToBeKept(live)) return `it is annotated ${HELM_POLICY}: keep`;
  const isNamespace = resourceName(resource) === NAMESPACES.plural;
  if (!isNamespace && !isCrd(live)) return undefined;
  if (isNamespace && name.name === run.bundle.id.namespace) return "it holds this bundle's record";
  const wanted = graph.members
    .filter((member) => (isNamespace ? member.name.namespace === name.name : crdKeyOf(member.resource) === key))
    .map(({ object }) => object);
  const search = async (): Promise<KubeObject[] | undefined> =>
    isNamespace ? occupantsOfNamespace(run, name.name, going) : occupantsOfCrd(run, live, going);
  try {
    const occupants = wanted.length > 0 ? wanted : await search();
    if (!occupants) return 'it serves no version, so its objects cannot be listed';
    const names = occupants.map(({ kind, metadata }) => describe(kind, metadata)).sort();
    return names.length > 0 ? `it still holds ${listFields(names)}` : undefined;
  } catch (error) {
    run.signal.throwIfAborted();
    return `what it holds cannot be listed: ${explain(error)}`;
  }
}

/**
 * Deletes what has left the manifests, in the reverse of the order of applying, if the bundle prunes and the run has
 * gone well. Whatever is not deleted stays in the inventory, and is named in a warning or a verdict.
 */
export async function prune(run: Run, graph: Graph, results: Results): Promise<void> {
  const { bundle, scope, observer } = run;
  const keys = Object.keys(scope.record.state.inventory).filter((key) => !graph.has(key));
  const found = await Promise.all(keys.map(async (key) => run.limit(async () => findDropped(run, key))));
  const dropped = found.filter((one) => one !== undefined);
  const finished = keys.filter((_, index) => !found[index]);
  const going: KubeObject[] = [];
  const remove = async (object: Dropped): Promise<Outcome | undefined> => {
    const reason = await reasonToKeep(run, graph, object, going);
    if (reason !== undefined) {
      observer.warned(`${describe(object.resource.kind, object.name)} is not pruned: ${reason}`);
      return undefined;
    }
    const outcome = await settle(run, targetOf(bundle, object, undefined));
    if (!isStopped(outcome)) finished.push(object.key);
    return isStopped(outcome) || outcome.change ? outcome : undefined;
  };

  const stages = inStages(dropped).reverse();
  let why = bundle.prune ? 'nothing is pruned until all else is applied' : 'pruning is off';
  while (bundle.prune && results.areSound && stages.length > 0) {
    const stage = stages.shift() ?? [];
    await results.gather(stage, remove);
    going.push(...stage.flatMap((object) => (results.sound(object) && object.live) ?? []));
    why = 'an object that could not be pruned may need them';
  }
  const left = stages.flat().map(({ resource, name }) => describe(resource.kind, name));
  if (left.length > 0) observer.warned(`no longer in the manifests, and kept since ${why}: ${listFields(left)}`);
  if (scope.mode === 'execute') await untrack(scope.record, finished);
}
