import { applyEdits } from '../compare/edits.js';
import { valueAt } from '../compare/steps.js';
import { Comparison, Wanted } from '../converge/comparison.js';
import type { Target } from '../converge/target.js';
import { equal } from '../json/value.js';
import { factsOf } from '../kinds/catalog.js';
import type { KubeObject } from '../kube/object.js';
import type { Want } from './kind.js';

/**
 * The source with the host's edits in it. A field that the tenant has changed too is no drift, so the tenant wins.
 * A field that was translated has no meaning in the tenant's cluster, and is left to be reverted.
 */
export async function copyBack(
  target: Target,
  source: KubeObject,
  copy: KubeObject,
  digestKey: string,
): Promise<Want | undefined> {
  if (!target.wanted) return undefined;
  const shape = await target.site.shapeOf(target.resource);
  const facts = factsOf(target.resource);
  const wanted = new Wanted(target.wanted, shape, facts, digestKey);
  const own = new Wanted(source, shape, facts, digestKey).object;
  const edits = new Comparison(wanted, copy, target.policy.compare, true).differences
    .filter(({ cause, steps }) => cause === 'drift' && equal(valueAt(wanted.object, steps), valueAt(own, steps)))
    .map(({ steps }) => {
      const value = valueAt(copy, steps);
      return { steps, edit: value === undefined ? ({ op: 'remove' } as const) : ({ op: 'set', value } as const) };
    });
  return {
    on: 'source',
    label: "the host's edit",
    do: 'set',
    object: source,
    next: applyEdits(source, edits) as KubeObject,
  };
}
