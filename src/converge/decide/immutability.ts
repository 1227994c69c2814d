import type { Difference } from '../../compare/diff.js';
import { patchBetween } from '../../compare/patch.js';
import { frozenPart } from '../../compare/shape.js';
import { pathOf, valueAt, type Step } from '../../compare/steps.js';
import { formatPath, overlaps, valuesAt, type FieldPath } from '../../json/path.js';
import { equal } from '../../json/value.js';
import { isCoveredBy } from '../../kinds/facts.js';
import type { Inquiry, Refusal } from '../../kinds/inquiry.js';
import type { Comparison } from './comparison.js';

/** Groups of changes that may be tried in finding which fields the server objects to. */
const MAX_NARROWING_PROBES = 24;

export function* dryPatch(comparison: Comparison, changes: readonly Difference[]): Inquiry<Refusal | undefined> {
  const { live } = comparison;
  return (yield { ask: 'dryPatch', object: live, patch: patchBetween(live, comparison.after(changes)) }).refusal;
}

/** The changes that alter a value at one of the paths. */
export function changesAt(changes: readonly Difference[], paths: readonly FieldPath[]): Difference[] {
  return changes.filter(({ fields }) =>
    fields.some(({ path, before, after }) =>
      paths.some((target) => {
        const inner = target.slice(path.length);
        return (
          overlaps(path, target) && (inner.length === 0 || !equal(valuesAt(before, inner), valuesAt(after, inner)))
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
  const isImmutable = (path: FieldPath): boolean => {
    const crdRulePath = frozenPart(wanted.shape, path);
    // A CRD's rule is not evaluated where the field was absent.
    if (crdRulePath && valuesAt(live, crdRulePath).length > 0) return true;
    return rows.some((row) => isCoveredBy(row, path));
  };
  return changes.filter(({ edit, fields }) => edit.op !== 'remove' && fields.some(({ path }) => isImmutable(path)));
}

/** Edits that make each of the places as it is wanted, with no default or other writer's field left in it. */
function editsToWanted({ wanted, live }: Comparison, locations: readonly (readonly Step[])[]): Difference[] {
  return locations
    .map((steps) => ({ steps, value: valueAt(wanted.object, steps) }))
    .filter(({ steps, value }) => !equal(value, valueAt(live, steps)))
    .map(({ steps, value }) => ({
      steps,
      edit: value === undefined ? { op: 'remove' } : { op: 'set', value },
      cause: 'source',
      fields: [],
    }));
}

/**
 * A wider update that the server takes in place of the one that it refused, if there is one. Making the surroundings of
 * a change as wanted clears a default that belonged to a changed choice, such as `rollingUpdate` under `Recreate`.
 * Those that the refusal points at come first. Directly under `spec`, only what it names is cleared.
 */
export function* bestUpdate(
  comparison: Comparison,
  changes: readonly Difference[],
  refusal: Refusal,
): Inquiry<Difference[] | undefined> {
  const isWanted = (steps: readonly Step[]): boolean => valueAt(comparison.wanted.object, steps) !== undefined;
  const causeFields = refusal.causes.map(({ field = '' }) => field.replace(/\[\d+\]/g, '[*]'));
  const named = causeFields
    .map((field) => field.split('.'))
    .filter((steps) => steps.length > 1 && steps[0] === 'spec' && !isWanted(steps));
  const parents = changes
    .flatMap(({ steps }) => (steps.length > 2 && steps[0] !== 'metadata' ? [steps.slice(0, -1)] : []))
    .filter(isWanted);
  const namedParents = parents.filter((steps) =>
    causeFields.some((field) => field.startsWith(formatPath(pathOf(steps)))),
  );
  let tried = 0;
  for (const locations of [named, [...namedParents, ...named], [...parents, ...named]]) {
    const extra = editsToWanted(comparison, locations);
    if (extra.length > tried && !(yield* dryPatch(comparison, [...changes, ...extra]))) return [...changes, ...extra];
    tried = extra.length;
  }
  return undefined;
}

/** The form in which the server takes these changes, or its refusal of them. */
export function* tryUpdate(
  comparison: Comparison,
  changes: readonly Difference[],
): Inquiry<{ readonly accepted: readonly Difference[] } | { readonly refusal: Refusal }> {
  const refusal = yield* dryPatch(comparison, changes);
  if (!refusal) return { accepted: changes };
  const accepted = refusal.code === 422 ? yield* bestUpdate(comparison, changes, refusal) : undefined;
  return accepted ? { accepted } : { refusal };
}

/** A field that is refused alone only for other causes depends on its neighbours, as labels do on a selector. */
function sharesCauses(part: Refusal, whole: Refusal | undefined): boolean {
  return (
    whole === undefined ||
    part.causes.length === 0 ||
    part.causes.some((cause) =>
      whole.causes.some(({ field, reason }) => field === cause.field && reason === cause.reason),
    )
  );
}

/**
 * Which of `changes` the server refuses, found by halving. `whole` is its refusal of the full update. Out of probes,
 * all that is left counts as immutable, which can only make a rule's `fields` stricter.
 */
export function* findRefusedChanges(
  comparison: Comparison,
  changes: readonly Difference[],
  whole?: Refusal,
): Inquiry<Difference[]> {
  const found: Difference[] = [];
  const groups = changes.length > 0 ? [changes] : [];
  for (let probes = 0; probes < MAX_NARROWING_PROBES; probes++) {
    const group = groups.shift();
    if (!group) break;
    const attempt = yield* tryUpdate(comparison, group);
    if (!('refusal' in attempt) || attempt.refusal.code !== 422) continue;
    const half = Math.ceil(group.length / 2);
    if (group.length > 1) groups.push(group.slice(0, half), group.slice(half));
    else if (sharesCauses(attempt.refusal, whole)) found.push(...group);
  }
  return [...found, ...groups.flat()];
}

export function pathsOf(changes: readonly Difference[]): FieldPath[] {
  return changes.flatMap(({ fields, steps }) => (fields.length > 0 ? fields.map(({ path }) => path) : [pathOf(steps)]));
}
