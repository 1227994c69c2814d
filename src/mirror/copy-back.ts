import { applyEdits } from '../compare/edits.js';
import { valueAt } from '../compare/steps.js';
import { Comparison, Wanted } from '../converge/decide/comparison.js';
import type { Target } from '../converge/target.js';
import { equal } from '../json/value.js';
import { factsOf } from '../kinds/catalog.js';
import type { KubeObject } from '../kube/object.js';
import type { Pair } from './pair.js';

/**
 * The source with the host's edits in it. A field that the tenant has changed too is no drift, so the tenant wins.
 * A field that was translated has no meaning in the tenant's cluster, and is left to be reverted.
 */
async function withHostEdits(
  target: Target,
  wanted: KubeObject,
  source: KubeObject,
  copy: KubeObject,
  digestKey: string,
): Promise<KubeObject> {
  const shape = await target.client.shapeOf(target.resource);
  const facts = factsOf(target.resource);
  const translated = new Wanted(wanted, shape, facts, digestKey);
  const own = new Wanted(source, shape, facts, digestKey).object;
  const edits = new Comparison(translated, copy, target.policy.compare, true).differences
    .filter(({ cause, steps }) => cause === 'drift' && equal(valueAt(translated.object, steps), valueAt(own, steps)))
    .map(({ steps }) => {
      const value = valueAt(copy, steps);
      return { steps, edit: value === undefined ? ({ op: 'remove' } as const) : ({ op: 'set', value } as const) };
    });
  return applyEdits(source, edits) as KubeObject;
}

/**
 * Carries the host's edits to the source. `carried`: the source is another now, and is to be translated again.
 * `left`: they could not be carried, and must not be reverted. Once a pass, so what the tenant's admission undoes is.
 */
export async function copyBack(pair: Pair, target: Target, source: KubeObject): Promise<'none' | 'carried' | 'left'> {
  const { copy, tenantContext } = pair;
  if (!copy || !target.wanted || pair.isOutlived || pair.changes.source) return 'none';
  const next = await withHostEdits(target, target.wanted, source, copy, tenantContext.scope.record.state.digestKey);
  if (equal(next, source)) return 'none';
  // An edit that was worked out for one version of the source is not for another.
  await pair.pursue((now) => [
    now.source === source ? { on: 'source', label: "the host's edit", do: 'set', object: source, next } : undefined,
  ]);
  return pair.source === source ? 'left' : 'carried';
}
