import { converge } from '../../converge/converge.js';
import type { Outcome } from '../../converge/outcome.js';
import { hasCode } from '../../kube/errors.js';
import { NAMESPACES } from '../../kube/namespaces.js';
import { Applier } from './applier.js';
import { targetOf, type BundleRun } from '../bundle.js';
import { DependencyGraph } from './dependency-graph.js';
import { addToInventory } from './inventory.js';
import type { ResolvedManifest } from './resolve-manifests.js';
import { inStages } from './order.js';
import { prune } from './prune.js';
import { RunResults } from './results.js';
import { waitUntilReady, isBlockedOrFailed } from './waiting.js';

/** Returns false only if the server says so. Many users may write in a Namespace that they may not read. */
async function recordNamespaceExists({ bundle: { client, tenant }, context }: BundleRun): Promise<boolean> {
  if (context.record.exists || tenant !== undefined) return true;
  try {
    return (await client.cluster.get(NAMESPACES, { name: context.record.name.namespace })) !== undefined;
  } catch (error) {
    if (hasCode(error, 403)) return true;
    throw error;
  }
}

/** Creates the record's Namespace. A dry run comes first, because there is no record yet to store a refusal in. */
async function createRecordNamespace({ bundle, context }: BundleRun, namespace: ResolvedManifest): Promise<Outcome> {
  const target = targetOf(bundle, namespace, namespace.object);
  const dryRun = await converge(target, { ...context, mode: 'plan' });
  return isBlockedOrFailed(dryRun) || context.mode === 'plan' ? dryRun : converge(target, context);
}

/** Creates those of the objects that do not exist, and changes no other. Returns whether all of them exist now. */
export async function createMissing(run: BundleRun, manifests: readonly ResolvedManifest[]): Promise<boolean> {
  const { cluster } = run.bundle.client;
  const existing = await Promise.all(
    manifests.map(async ({ resource, name }) =>
      run.limit(async () => (await cluster.get(resource, name)) !== undefined),
    ),
  );
  const missing = manifests.filter((_, index) => !existing[index]);
  const results = new RunResults(run);
  const applier = new Applier(run, new DependencyGraph(missing), results);
  await addToInventory(run.context.record, missing);
  for (const stage of inStages(missing)) await results.runAll(stage, async (manifest) => applier.apply(manifest));
  return results.allSucceeded;
}

/**
 * Applies the manifests and prunes, or plans both. The record must be loaded. Outcomes and errors of single objects go
 * to the observer. Other errors, such as a lost connection, are thrown.
 */
export async function runBundle(
  run: BundleRun,
  manifests: readonly ResolvedManifest[],
): Promise<{ applier: Applier; results: RunResults }> {
  const { bundle, context } = run;
  const graph = new DependencyGraph(manifests);
  const results = new RunResults(run);
  const applier = new Applier(run, graph, results);

  if (!(await recordNamespaceExists(run))) {
    const namespace = graph.namespace(context.record.name.namespace);
    if (!namespace) {
      throw new Error(
        `the namespace ${context.record.name.namespace}, which is to hold the bundle's record, does not exist; create it, add it to the manifests, or choose another with --namespace`,
      );
    }
    await results.runAll([namespace], async () => createRecordNamespace(run, namespace));
    if (!results.allSucceeded) return { applier, results };
  }
  if (context.mode === 'execute') await addToInventory(context.record, manifests);

  const stages = inStages(manifests.filter((manifest) => !results.successOf(manifest)));
  for (const stage of stages) await results.runAll(stage, async (manifest) => applier.apply(manifest));
  if (context.mode === 'execute') {
    if (bundle.wait) {
      await results.runAll(manifests, async (manifest) => {
        const outcome = results.successOf(manifest);
        const awaited = outcome && (await waitUntilReady(run, manifest, outcome));
        return awaited === outcome ? undefined : awaited;
      });
    }
    for (const stage of stages.toReversed()) await results.runAll(stage, async (one) => applier.finishCreateFirst(one));
  }
  await prune(run, graph, results);
  await context.record.writeBatch();
  return { applier, results };
}
