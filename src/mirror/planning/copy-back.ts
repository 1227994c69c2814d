import { applyEdits } from '../../compare/edits.js';
import { valueAt } from '../../compare/path-steps.js';
import { Comparison, WantedObject } from '../../converge/decide/comparison.js';
import type { WantedState } from '../../converge/target.js';
import { equal } from '../../json/value.js';
import { tooDeepField } from '../../kube/nesting.js';
import type { KubeObject } from '../../kube/object.js';
import { hasStaleCopy, type Snapshot } from '../snapshot.js';
import type { Write } from '../write.js';

/**
 * For `onDrift: copyBack`: the write that carries the host's edits to the source, if there are any. Where the tenant
 * has changed a field too, the tenant wins. A translated field means nothing in the tenant's cluster, and is reverted.
 */
export function copyBackWrite(snapshot: Snapshot, { wanted, policy }: WantedState): Write | undefined {
  const { source, copy, syncSpec, copyState } = snapshot;
  if (syncSpec.config.onDrift !== 'copyBack' || !source || !copy || !wanted) return undefined;
  if (hasStaleCopy(snapshot) || tooDeepField(copy)) return undefined;
  const translated = new WantedObject(wanted, copyState.shape, copyState.facts, copyState.digestKey);
  const own = new WantedObject(source, copyState.shape, copyState.facts, copyState.digestKey).object;
  const edits = new Comparison(translated, copy, policy.compare, true).differences
    .filter(({ cause, steps }) => cause === 'drift' && equal(valueAt(translated.object, steps), valueAt(own, steps)))
    .map(({ steps }) => {
      const value = valueAt(copy, steps);
      return { steps, edit: value === undefined ? ({ op: 'remove' } as const) : ({ op: 'set', value } as const) };
    });
  const next = applyEdits(source, edits) as KubeObject;
  return equal(next, source)
    ? undefined
    : { on: 'source', label: "the host's edit", do: 'update', object: source, next };
}
