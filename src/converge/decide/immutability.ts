import type { DiffEntry } from '../../compare/diff.js';
import { patchBetween } from '../../compare/patch.js';
import { immutablePrefix } from '../../compare/shape.js';
import { pathOf, valueAt, type PathStep } from '../../compare/path-steps.js';
import { formatPath, overlaps, valuesAt, type FieldPath } from '../../json/path.js';
import { equal } from '../../json/value.js';
import { isCoveredBy } from '../../kinds/facts.js';
import type { Inquiry, Refusal } from '../../kinds/inquiry.js';
import type { Comparison } from './comparison.js';

/** The most groups of changes that are tried by dry run to find the fields that the server rejects. */
const MAX_NARROWING_PROBES = 24;

export function* dryPatch(comparison: Comparison, changes: readonly DiffEntry[]): Inquiry<Refusal | undefined> {
  const { live } = comparison;
  return (yield { ask: 'dryPatch', object: live, patch: patchBetween(live, comparison.after(changes)) }).refusal;
}

/** Returns the changes that alter a value at one of the paths. */
export function changesAt(changes: readonly DiffEntry[], paths: readonly FieldPath[]): DiffEntry[] {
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
 * Returns the changes that the built-in table or the CRD's rules call immutable. The server is left to judge a removed
 * field, because its default may equal the value that it has now.
 */
export function knownImmutable(comparison: Comparison, changes: readonly DiffEntry[]): DiffEntry[] {
  const { live, wanted } = comparison;
  const next = comparison.after(changes);
  const rows = (wanted.facts.immutable ?? []).filter((row) => row.when(live, next));
  const isImmutable = (path: FieldPath): boolean => {
    const crdRulePath = immutablePrefix(wanted.shape, path);
    // The server does not evaluate a CRD's `self == oldSelf` rule if the field was absent before.
    if (crdRulePath && valuesAt(live, crdRulePath).length > 0) return true;
    return rows.some((row) => isCoveredBy(row, path));
  };
  return changes.filter(({ edit, fields }) => edit.op !== 'remove' && fields.some(({ path }) => isImmutable(path)));
}

/** Returns edits that set each location to exactly the wanted value, without defaults or other writers' fields. */
function editsToWanted({ wanted, live }: Comparison, locations: readonly (readonly PathStep[])[]): DiffEntry[] {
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
 * Looks for a wider update that the server accepts instead of the refused one. Setting the parent of a changed field to
 * its wanted value clears a default that belonged to the old choice, such as `rollingUpdate` under `Recreate`. Parents
 * that the refusal names are tried first. Directly under `spec`, only the fields that the refusal names are cleared.
 */
export function* bestUpdate(
  comparison: Comparison,
  changes: readonly DiffEntry[],
  refusal: Refusal,
): Inquiry<DiffEntry[] | undefined> {
  const isWanted = (steps: readonly PathStep[]): boolean => valueAt(comparison.wanted.object, steps) !== undefined;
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

/** Tries the changes by dry run. Returns the update that the server accepts, which may be wider, or the refusal. */
export function* tryUpdate(
  comparison: Comparison,
  changes: readonly DiffEntry[],
): Inquiry<{ readonly accepted: readonly DiffEntry[] } | { readonly refusal: Refusal }> {
  const refusal = yield* dryPatch(comparison, changes);
  if (!refusal) return { accepted: changes };
  const accepted = refusal.code === 422 ? yield* bestUpdate(comparison, changes, refusal) : undefined;
  return accepted ? { accepted } : { refusal };
}

/**
 * Whether a part of an update is refused for the same cause as the whole. If it is not, the part only depends on
 * another change, as a template's labels depend on the selector.
 */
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
 * Finds the changes that the server refuses, by bisection. `whole` is its refusal of the full update. If the probes run
 * out, all remaining changes count as immutable, which can only make a rule's `fields` harder to match.
 */
export function* findRefusedChanges(
  comparison: Comparison,
  changes: readonly DiffEntry[],
  whole?: Refusal,
): Inquiry<DiffEntry[]> {
  const found: DiffEntry[] = [];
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

export function pathsOf(changes: readonly DiffEntry[]): FieldPath[] {
  return changes.flatMap(({ fields, steps }) => (fields.length > 0 ? fields.map(({ path }) => path) : [pathOf(steps)]));
}
