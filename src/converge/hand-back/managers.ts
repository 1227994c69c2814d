// Decides the `managedFields` of an object that is handed back to the tool that installed it.
import type { DiffEntry } from '../../compare/diff.js';
import {
  isWithin,
  memberKeyOf,
  membersOf,
  membersOfValue,
  memberText,
  ownedPlaceOf,
  withMembers,
  type Member,
} from '../../compare/field-set.js';
import { valueAt } from '../../compare/path-steps.js';
import { ANY } from '../../compare/shape.js';
import { at, textAt, withValueAt, type JsonObject } from '../../json/value.js';
import { FIELD_MANAGER, type KubeObject } from '../../kube/object.js';
import type { Comparison } from '../decide/comparison.js';
import { REPLACE_MANAGER } from '../replace/replace-steps.js';

export const isOurEntry = ({ manager }: JsonObject): boolean =>
  manager === FIELD_MANAGER || manager === REPLACE_MANAGER;

const entriesOfOthers = ({ metadata }: KubeObject): JsonObject[] =>
  (metadata.managedFields ?? []).filter((entry) => !isOurEntry(entry));

/** Returns the entry that owns most of these fields. Among equals, an `Apply` entry comes first. */
function mainOwnerOf(object: KubeObject, fields: readonly Member[]): JsonObject | undefined {
  const texts = new Set(fields.map(memberText));
  const scoreOf = (entry: JsonObject): number =>
    2 * membersOf(entry).filter((member) => texts.has(memberText(member))).length + Number(entry.operation === 'Apply');
  return entriesOfOthers(object)
    .filter(({ subresource }) => !subresource)
    .map((entry) => ({ entry, score: scoreOf(entry) }))
    .sort((a, b) => b.score - a.score)[0]?.entry;
}

/** Returns the entry of the tool that applies the manifest, such as Helm or kubectl. */
export function installerOf({ wanted, live }: Comparison): JsonObject | undefined {
  return mainOwnerOf(live, membersOfValue(wanted.object, wanted.shape));
}

/** Returns the manager that owns the patched fields now. A patch under its name adds no new manager to the object. */
export function managerForPatch(object: KubeObject, patch: JsonObject): string | undefined {
  return textAt(mainOwnerOf(object, membersOfValue(patch, ANY)), 'manager');
}

/** Returns the entries that the live object would have if its installer had changed it into `next`. */
export function managersAfter(
  comparison: Comparison,
  changes: readonly Pick<DiffEntry, 'steps' | 'edit'>[],
  next: KubeObject,
): JsonObject[] {
  const installer = installerOf(comparison);
  const changedParts = changes
    .filter(({ edit }) => edit.op !== 'reorder')
    .map(({ steps }) => ownedPlaceOf(steps, comparison.wanted.shape))
    .map(({ steps, shape }) => ({ path: steps.map(memberKeyOf), value: valueAt(next, steps), shape }));
  const written = changedParts.flatMap(({ path, value, shape }) =>
    value === undefined ? [] : membersOfValue(value, shape, path),
  );
  return entriesOfOthers(comparison.live).flatMap((entry) => {
    const kept = membersOf(entry).filter((member) => !changedParts.some(({ path }) => isWithin(member, path)));
    return withMembers(entry, entry === installer ? [...kept, ...written] : kept);
  });
}

/** The server keeps one `Apply` entry for each manager, and one `Update` entry for each manager and API version. */
function isSameEntry(a: JsonObject, b: JsonObject): boolean {
  const keys = ['manager', 'operation', 'subresource', ...(a.operation === 'Apply' ? [] : ['apiVersion'])];
  return keys.every((key) => a[key] === b[key]);
}

/** Returns the object with the `earlier` entries in place of ours. A field that was written since keeps its new owner. */
export function withEarlierManagers(object: KubeObject, earlier: readonly JsonObject[]): KubeObject {
  const recent = entriesOfOthers(object);
  const taken = new Set(recent.flatMap(membersOf).map(memberText));
  const restored = earlier.flatMap((entry) => {
    const same = recent.find((other) => isSameEntry(entry, other));
    const kept = membersOf(entry).filter((member) => !taken.has(memberText(member)));
    return withMembers(same ?? entry, [...kept, ...(same ? membersOf(same) : [])]);
  });
  const all = [...restored, ...recent.filter((entry) => !earlier.some((other) => isSameEntry(entry, other)))];
  // The server ignores an empty list. One empty entry clears the list.
  return withValueAt(object, ['metadata', 'managedFields'], all.length > 0 ? all : [{}]);
}

/**
 * Returns the old object without the patch that prepared it for its deletion, such as a changed retention policy.
 * `unprepared` is the object as it was before that patch.
 */
export function withoutPreparation(live: KubeObject, unprepared: KubeObject | undefined): KubeObject {
  const patched = (live.metadata.managedFields ?? [])
    .filter(({ manager }) => manager === REPLACE_MANAGER)
    .flatMap(membersOf);
  if (!unprepared || patched.length === 0) return live;
  const texts = new Set(patched.map(memberText));
  const owners = entriesOfOthers(unprepared).flatMap((entry) =>
    withMembers(
      entry,
      membersOf(entry).filter((member) => texts.has(memberText(member))),
    ),
  );
  const restored = patched
    .map((member) => member.map((key) => key.slice('f:'.length)))
    .reduce((object, keys) => withValueAt(object, keys, at(unprepared, ...keys)), live);
  return withEarlierManagers(restored, owners);
}
