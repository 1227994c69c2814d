import type { Outcome } from '../../converge/outcome.js';
import { listFields } from '../../converge/decide/problems.js';
import { currentNameOf } from '../../converge/record/record.js';
import { explainError, hasCode } from '../../kube/errors.js';
import { NAMESPACES } from '../../kube/namespaces.js';
import { resourceName, type KubeObject } from '../../kube/object.js';
import { targetOf, type BundleRun, type InventoryObject } from '../bundle.js';
import type { DependencyGraph } from './dependency-graph.js';
import { inventoryObjectAt, removeFromInventory } from './inventory.js';
import { hasKeepPolicy, ownerByMarks, HELM_POLICY_ANNOTATION, HOOK_ATTEMPT_ANNOTATION } from '../ownership-marks.js';
import { crdKeyOf, describeObject, isCrd } from './resolve-manifests.js';
import { customResourcesOf, objectsInNamespace } from './contained-objects.js';
import { inStages } from './order.js';
import type { RunResults } from './results.js';
import { isBlockedOrFailed, convergeAndWait } from './waiting.js';

/**
 * An object of this bundle that is in the inventory but no longer in the manifests. `live` is undefined if only the old
 * object of an unfinished replace is left.
 */
interface PruneCandidate extends InventoryObject {
  readonly live: KubeObject | undefined;
}

/** Returns undefined if the cluster has no object of this bundle under that key. */
async function readCandidate(
  { bundle, context: { record } }: BundleRun,
  key: string,
): Promise<PruneCandidate | undefined> {
  const inventoryObject = await inventoryObjectAt(bundle.client, record, key);
  if (!inventoryObject) return undefined;
  const { resource, name } = inventoryObject;
  const currentName = currentNameOf(record.state, inventoryObject);
  const live = await bundle.client.cluster.get(resource, { ...name, name: currentName });
  // The manifest has become a Helm hook, and hooks are not pruned with the manifests.
  if (live?.metadata.annotations?.[HOOK_ATTEMPT_ANNOTATION] !== undefined) return undefined;
  if (live && !live.metadata.deletionTimestamp && ownerByMarks(live, bundle.id, name.name).is === 'ours')
    return { ...inventoryObject, live };
  return key in record.state.replacing ? { ...inventoryObject, live: undefined } : undefined;
}

/** A 404 for a whole kind means that cached discovery still lists a deleted CRD or version, so refresh it. */
async function findCandidate(run: BundleRun, key: string): Promise<PruneCandidate | undefined> {
  return readCandidate(run, key).catch(async (error: unknown) => {
    if (!hasCode(error, 404)) throw error;
    run.bundle.client.discovery.invalidate();
    return readCandidate(run, key);
  });
}

/** Returns the reason not to delete the object, if there is one. `pruned` holds what earlier stages deleted. */
async function reasonToKeep(
  run: BundleRun,
  graph: DependencyGraph,
  { key, resource, name, live }: PruneCandidate,
  pruned: readonly KubeObject[],
): Promise<string | undefined> {
  if (!live) return undefined;
  if (run.context.record.state.inventory[key]?.keep)
    return `its last manifest was annotated ${HELM_POLICY_ANNOTATION}: keep`;
  if (hasKeepPolicy(live)) return `it is annotated ${HELM_POLICY_ANNOTATION}: keep`;
  const isNamespace = resourceName(resource) === NAMESPACES.plural;
  if (!isNamespace && !isCrd(live)) return undefined;
  if (isNamespace && name.name === run.bundle.id.namespace) return "it holds this bundle's record";
  const wanted = graph.manifests
    .filter((manifest) => (isNamespace ? manifest.name.namespace === name.name : crdKeyOf(manifest.resource) === key))
    .map(({ object }) => object);
  const search = async (): Promise<KubeObject[] | undefined> =>
    isNamespace ? objectsInNamespace(run, name.name, pruned) : customResourcesOf(run, live, pruned);
  try {
    const contained = wanted.length > 0 ? wanted : await search();
    if (!contained) return 'it serves no version, so its objects cannot be listed';
    const names = contained.map(({ kind, metadata }) => describeObject(kind, metadata)).sort();
    return names.length > 0 ? `it still holds ${listFields(names)}` : undefined;
  } catch (error) {
    run.signal.throwIfAborted();
    return `what it holds cannot be listed: ${explainError(error)}`;
  }
}

/**
 * Deletes the objects that were removed from the manifests, in reverse order of the stages. It does so only if pruning
 * is on and the run has succeeded. An object that is not deleted stays in the inventory, and is reported.
 */
export async function prune(run: BundleRun, graph: DependencyGraph, results: RunResults): Promise<void> {
  const { bundle, context, observer } = run;
  const keys = Object.keys(context.record.state.inventory).filter((key) => !graph.has(key));
  const found = await Promise.all(keys.map(async (key) => run.limit(async () => findCandidate(run, key))));
  const candidates = found.filter((one) => one !== undefined);
  const finished = keys.filter((_, index) => !found[index]);
  const pruned: KubeObject[] = [];
  const remove = async (object: PruneCandidate): Promise<Outcome | undefined> => {
    const reason = await reasonToKeep(run, graph, object, pruned);
    if (reason !== undefined) {
      observer.warned(`${describeObject(object.resource.kind, object.name)} is not pruned: ${reason}`);
      return undefined;
    }
    const outcome = await convergeAndWait(run, targetOf(bundle, object, undefined));
    if (!isBlockedOrFailed(outcome)) finished.push(object.key);
    return isBlockedOrFailed(outcome) || outcome.change ? outcome : undefined;
  };

  const stages = inStages(candidates).reverse();
  let why = bundle.prune ? 'nothing is pruned until all else is applied' : 'pruning is off';
  while (bundle.prune && results.allSucceeded && stages.length > 0) {
    const stage = stages.shift() ?? [];
    await results.runAll(stage, remove);
    pruned.push(...stage.flatMap((object) => (results.successOf(object) && object.live) ?? []));
    why = 'an object that could not be pruned may need them';
  }
  const left = stages.flat().map(({ resource, name }) => describeObject(resource.kind, name));
  const setting = bundle.tenant === undefined ? 'pass --prune' : 'set prune: true';
  const hint = bundle.prune ? '' : `; to delete them, ${setting}`;
  if (left.length > 0) observer.warned(`no longer in the manifests, and kept since ${why}: ${listFields(left)}${hint}`);
  if (context.mode === 'execute') await removeFromInventory(context.record, finished);
}
