import type { Difference } from '../compare/diff.js';
import { patchBetween } from '../compare/patch.js';
import { frozenPart } from '../compare/shape.js';
import { pathOf, valueAt, type Step } from '../compare/steps.js';
import { overlaps, valuesAt, within, type FieldPath } from '../json/path.js';
import { equal } from '../json/value.js';
import type { Inquiry, Refusal } from '../kinds/inquiry.js';
import type { Comparison } from './comparison.js';

/** Dry runs that may be spent on finding which fields the server objects to. */
const MAX_NARROWING_PROBES = 24;

export function* dryPatch(comparison: Comparison, changes: readonly Difference[]): Inquiry<Refusal | undefined> {
  const { live } = comparison;
  return (yield { ask: 'dryPatch', object: live, patch: patchBetween(live, comparison.after(changes)) }).refusal;
}

/** The changes that alter a value at one of the paths. */
export function touching(changes: readonly Difference[], paths: readonly FieldPath[]): Difference[] {
  return changes.filter(({ fields }) =>
    fields.some(({ path, before, after }) =>
      paths.some((frozen) => {
        const inner = frozen.slice(path.length);
        return (
          overlaps(path, frozen) && (inner.length === 0 || !equal(valuesAt(before, inner), valuesAt(after, inner)))
        );
      }),
    ),
  );
}

/**
 * The changes that the built-in table or the CRD's rules call immutable. A removal is left for the server to judge:
 * the field may go back to a default that it has already.
 */
export function knownImmutable(comparison: Comparison, changes: readonly Difference[]): Difference[] {
  const { live, wanted } = comparison;
  const next = comparison.after(changes);
  const rows = (wanted.facts.immutable ?? []).filter((row) => row.when(live, next));
  const isFrozen = (path: FieldPath): boolean => {
    const ruled = frozenPart(wanted.shape, path);
    // A CRD's rule is not evaluated where the field was absent.
    if (ruled && valuesAt(live, ruled).length > 0) return true;
    return rows.some((row) => within(path, row.path) && !row.except.some((mutable) => within(path, mutable)));
  };
  return changes.filter(({ edit, fields }) => edit.op !== 'remove' && fields.some(({ path }) => isFrozen(path)));
}

/**
 * The same changes, with whatever surrounds them made as wanted too. That clears a default that belonged to a changed
 * choice, such as `rollingUpdate` under `Recreate`. Directly under `spec`, only what the refusal names is cleared.
 */
export function widened({ wanted, live }: Comparison, changes: readonly Difference[], refusal: Refusal): Difference[] {
  const around = changes.flatMap(({ steps }): (readonly Step[])[] =>
    steps.length > 2 && steps[0] !== 'metadata' ? [steps.slice(0, -1)] : [],
  );
  const named = refusal.causes
    .map(({ field = '' }) => field.split('.'))
    .filter((steps) => steps.length > 1 && steps[0] === 'spec');
  const extra = [
    ...around.filter((steps) => valueAt(wanted.object, steps) !== undefined),
    ...named.filter((steps) => valueAt(wanted.object, steps) === undefined),
  ]
    .map((steps) => ({ steps, after: valueAt(wanted.object, steps) }))
    .filter(({ steps, after }) => !equal(after, valueAt(live, steps)));
  return [
    ...changes,
    ...extra.map(({ steps, after }): Difference => ({
      steps,
      edit: after === undefined ? { op: 'remove' } : { op: 'set', value: after },
      cause: 'source',
      fields: [],
    })),
  ];
}

/** A field that is refused alone for some other cause only depends on its neighbours, as labels do on a selector. */
function sharesCauses(part: Refusal, whole: Refusal | undefined): boolean {
  return (
    whole === undefined ||
    part.causes.every((cause) =>
      whole.causes.some(({ field, reason }) => field === cause.field && reason === cause.reason),
    )
  );
}

/**
 * Which of `changes` the server refuses, found by halving. `whole` is its refusal of the full update. Out of probes,
 * all that is left counts as immutable, which can only make a rule's `fields` stricter.
 */
export function* narrowDown(
  comparison: Comparison,
  changes: readonly Difference[],
  whole: Refusal | undefined,
): Inquiry<Difference[]> {
  const found: Difference[] = [];
  const groups = changes.length > 0 ? [changes] : [];
  for (let probes = 0; probes < MAX_NARROWING_PROBES; probes++) {
    const group = groups.shift();
    if (!group) break;
    const refusal = yield* dryPatch(comparison, group);
    if (refusal?.code !== 422) continue;
    const half = Math.ceil(group.length / 2);
    if (group.length > 1) groups.push(group.slice(0, half), group.slice(half));
    else if (sharesCauses(refusal, whole)) found.push(...group);
  }
  return [...found, ...groups.flat()];
}

export function pathsOf(changes: readonly Difference[]): FieldPath[] {
  return changes.flatMap(({ fields, steps }) => (fields.length > 0 ? fields.map(({ path }) => path) : [pathOf(steps)]));
}
