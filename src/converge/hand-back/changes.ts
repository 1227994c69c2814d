// Finds the changes that the object's own tool, such as Helm or kubectl, would make when it applies the manifest.
import type { DiffEntry } from '../../compare/diff.js';
import {
  isWithin,
  memberKeyOf,
  membersOf,
  membersOfValue,
  memberText,
  ownableParts,
  type Member,
} from '../../compare/field-set.js';
import { normalize } from '../../compare/normalize.js';
import { FieldOwnership } from '../../compare/ownership.js';
import { patchBetween } from '../../compare/patch.js';
import { pathOf, valueAt, type PathStep } from '../../compare/path-steps.js';
import type { Shape } from '../../compare/shape.js';
import { differingFields, type FieldDifference } from '../../compare/values.js';
import { EVERY, formatPath, type FieldPath } from '../../json/path.js';
import { entries, equal, own, textAt, type Json } from '../../json/value.js';
import type { Inquiry } from '../../kinds/inquiry.js';
import { helmReleaseOf, MANAGED_BY_LABEL } from '../../kinds/installers.js';
import type { KubeObject } from '../../kube/object.js';
import type { Comparison } from '../decide/comparison.js';
import { installerOf, isOurEntry } from './managers.js';

/** What the installer applied last time, and what other managers have written. */
interface History {
  /** The last manifest, normalized. Server-side apply does not keep one. */
  readonly previous: KubeObject | undefined;
  /** The fields that the installer applied, and all their parents, as `memberText`. */
  readonly applied: ReadonlySet<string>;
  readonly ofOthers: readonly Member[];
}

function historyOf(comparison: Comparison, manifest: KubeObject | undefined): History {
  const { wanted, live } = comparison;
  const installer = installerOf(comparison);
  const previous = manifest && wanted.forManifest(manifest).object;
  const isServerSide = installer?.operation === 'Apply';
  // An `Update` entry also lists the server's defaults, so it does not tell what the last manifest had.
  const members = isServerSide ? membersOf(installer) : membersOfValue(previous ?? {}, wanted.shape);
  const storedKeys = new Map(
    entries(wanted.facts.aliases).map(([key]) => [`f:${textAt(wanted.facts.aliases, key) ?? ''}`, `f:${key}`]),
  );
  const applied = new Set(
    members.flatMap(([top = '', ...rest]) =>
      [top, ...rest].map((_, depth) => memberText([storedKeys.get(top) ?? top, ...rest.slice(0, depth)])),
    ),
  );
  const ofOthers = (live.metadata.managedFields ?? [])
    .filter((entry) => entry !== installer && !isOurEntry(entry))
    .flatMap(membersOf)
    // A client-side apply removes its own fields even if another manager owns them now.
    .filter((member) => isServerSide || !applied.has(memberText(member)));
  return { previous, applied, ofOthers };
}

/** Returns the parts of an atomic value that the previous manifest had, and that the wanted one lacks. */
function droppedParts(
  previous: Json | undefined,
  wanted: Json | undefined,
  live: Json | undefined,
  path: FieldPath,
): FieldDifference[] {
  if (previous === undefined || live === undefined) return [];
  if (wanted === undefined) return [{ path, before: live, after: undefined }];
  if (Array.isArray(previous) && Array.isArray(wanted) && Array.isArray(live))
    return live.flatMap((item, index) => droppedParts(previous[index], wanted[index], item, [...path, EVERY]));
  return entries(previous).flatMap(([key, inner]) =>
    droppedParts(inner, own(wanted, key), own(live, key), [...path, key]),
  );
}

/**
 * Finds what the installer applied before and the manifest no longer has. It returns a `set` for an atomic value whose
 * extra parts may be either dropped fields or defaults.
 */
function droppedFields(
  history: History,
  field: { steps: readonly PathStep[]; shape: Shape; live: Json; wanted: Json | undefined },
): DiffEntry[] {
  const { steps, shape, live, wanted } = field;
  const path = steps.map(memberKeyOf);
  // Helm adds labels and annotations that no manifest has. The installer can remove the others without a restart.
  const isMetadata = steps[0] === 'metadata';
  if (isMetadata || equal(live, wanted) || (steps.length > 0 && !history.applied.has(memberText(path)))) return [];
  const change = (
    edit: DiffEntry['edit'],
    fields = differingFields(wanted, live, shape, pathOf(steps)),
  ): DiffEntry[] => [{ steps, edit, cause: 'source', fields }];
  const parts = ownableParts(live, shape);
  if (wanted === undefined) {
    const isItem = typeof steps.at(-1) !== 'string';
    const isShared = history.ofOthers.some(
      (member) => isWithin(member, path) && (!isItem || member.length === path.length),
    );
    const isCollection = parts.length > 0 && (shape.type === 'map' || shape.type === 'list');
    if (!isShared && !isCollection) return change({ op: 'remove', also: shape.formerName });
  } else if (parts.length === 0) {
    const known = history.previous && droppedParts(valueAt(history.previous, steps), wanted, live, pathOf(steps));
    return known?.length === 0 ? [] : change({ op: 'set', value: wanted }, known);
  }
  return parts.flatMap((part) =>
    droppedFields(history, {
      steps: [...steps, part.step],
      shape: part.shape,
      live: part.value,
      wanted: valueAt(wanted, [part.step]),
    }),
  );
}

/** Returns the changes that would alter `next`. A dry run shows which of them only remove what the server puts back. */
function* withoutDefaults(
  comparison: Comparison,
  next: KubeObject,
  changes: readonly DiffEntry[],
): Inquiry<readonly DiffEntry[]> {
  if (changes.length === 0) return [];
  const { live } = comparison;
  const patch = patchBetween(live, comparison.after(changes));
  const [stored] = (yield { ask: 'dryPatch', object: live, patch }).objects;
  if (stored) return changes.filter(({ steps }) => !equal(valueAt(stored, steps), valueAt(next, steps)));
  if (changes.length === 1) return changes;
  const half = Math.ceil(changes.length / 2);
  return [
    ...(yield* withoutDefaults(comparison, next, changes.slice(0, half))),
    ...(yield* withoutDefaults(comparison, next, changes.slice(half))),
  ];
}

/**
 * Returns what must change so that the installer finds nothing left to roll out. `previous` is the manifest that it
 * applied last, if that is known.
 */
export function* changesOfInstaller(comparison: Comparison, previous: KubeObject | undefined): Inquiry<DiffEntry[]> {
  const { wanted, live, differences } = comparison;
  const history = historyOf(comparison, previous);
  const installer = installerOf(comparison);
  const isAddedByOthers = ({ edit, steps, writer }: DiffEntry): boolean =>
    edit.op === 'remove' && writer !== installer?.manager && valueAt(wanted.asWritten, steps) === undefined;
  const isSetByHelm = ({ steps }: DiffEntry): boolean =>
    steps[0] === 'metadata' && steps[2] === MANAGED_BY_LABEL && helmReleaseOf(live) !== undefined;
  const written = differences.filter((one) => !isAddedByOthers(one) && !isSetByHelm(one));
  const next = comparison.after(written);
  const { shape, object } = wanted;
  const dropped = droppedFields(history, { steps: [], shape, live: normalize(next, shape), wanted: object });
  const certain = [...written, ...dropped.filter(({ edit }) => edit.op === 'remove')];
  const uncertain = dropped.filter(({ edit }) => edit.op === 'set');
  // A replacement must not scale a workload down, whether an autoscaler has set the count or the manifest has dropped it.
  const ownership = new FieldOwnership(live.metadata.managedFields);
  const preserved = new Set(wanted.facts.preservedFields?.('recreate').map(formatPath));
  return [...certain, ...(yield* withoutDefaults(comparison, next, uncertain))].filter(
    ({ steps, edit }) =>
      !ownership.isScaled(steps) && !(edit.op === 'remove' && preserved.has(formatPath(pathOf(steps)))),
  );
}
