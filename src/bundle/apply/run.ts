import { converge } from '../../converge/converge.js';
import type { Outcome } from '../../converge/outcome.js';
import { hasCode } from '../../kube/errors.js';
import { NAMESPACES } from '../../kube/namespaces.js';
import { Applier } from './applier.js';
import { targetOf, type Run } from '../bundle.js';
import { Graph } from './graph.js';
import { track } from './inventory.js';
import type { Member } from './members.js';
import { inStages } from './order.js';
import { prune } from './prune.js';
import { Results } from './results.js';
import { awaitReady, isStopped } from './waiting.js';

/** False only where the server says so. Many users may write in a namespace that they may not read. */
async function recordHasHome({ bundle: { client, id, tenant }, scope }: Run): Promise<boolean> {
  if (scope.record.exists || tenant !== undefined) return true;
  try {
    return (await client.cluster.get(NAMESPACES, { name: id.namespace })) !== undefined;
  } catch (error) {
    if (hasCode(error, 403)) return true;
    throw error;
  }
}

/** Creates the record's Namespace. A refusal has no record to be stored in yet, so a dry run looks for one first. */
async function createHome({ bundle, scope }: Run, home: Member): Promise<Outcome> {
  const target = targetOf(bundle, home, home.object);
  const rehearsal = await converge(target, { ...scope, mode: 'plan' });
  return isStopped(rehearsal) || scope.mode === 'plan' ? rehearsal : converge(target, scope);
}

/**
 * Makes the cluster hold these members, or in a plan says what that takes. The record must be loaded. Everything is
 * told to the observer; only an error that is not about one object, such as a lost connection, is thrown.
 */
export async function runBundle(run: Run, members: readonly Member[]): Promise<{ applier: Applier; results: Results }> {
  const { bundle, scope } = run;
  const graph = new Graph(members);
  const results = new Results(run);
  const applier = new Applier(run, graph, results);

  if (!(await recordHasHome(run))) {
    const home = graph.namespace(bundle.id.namespace);
    if (!home) {
      throw new Error(
        `the namespace ${bundle.id.namespace}, which is to hold the bundle's record, does not exist; create it, or add it to the manifests`,
      );
    }
    await results.gather([home], async () => createHome(run, home));
    if (!results.areSound) return { applier, results };
  }
  if (scope.mode === 'execute') await track(scope.record, members);

  const stages = inStages(members.filter((member) => !results.sound(member)));
  for (const stage of stages) await results.gather(stage, async (member) => applier.apply(member));
  if (scope.mode === 'execute') {
    if (bundle.wait) {
      await results.gather(members, async (member) => {
        const outcome = results.sound(member);
        const awaited = outcome && (await awaitReady(run, member, outcome));
        return awaited === outcome ? undefined : awaited;
      });
    }
    for (const stage of stages.toReversed()) await results.gather(stage, async (one) => applier.finishHandover(one));
  }
  await prune(run, graph, results);
  await scope.record.writeBatch();
  return { applier, results };
}
