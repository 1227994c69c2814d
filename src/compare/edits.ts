import { isObject, own, put, type Json, type JsonObject } from '../json/value.js';
import type { DiffEntry, FieldEdit } from './diff.js';
import { itemKey } from './list-items.js';
import type { ListShape } from './shape.js';
import { groupedByStep, type ListItemStep } from './path-steps.js';

type EditAtPath = Pick<DiffEntry, 'steps' | 'edit'>;

/**
 * Returns the live object with the edits applied. Defaults and other managers' fields and items are kept. The result
 * shares every unedited subtree with `live`.
 */
export function applyEdits(live: JsonObject, changes: readonly EditAtPath[]): JsonObject {
  const result = withEdits(live, changes, 0);
  return isObject(result) ? result : {};
}

/** Applies the edits inside a value first, and then the edits to the value itself. */
function withEdits(value: Json | undefined, changes: readonly EditAtPath[], depth: number): Json | undefined {
  const groups = groupedByStep(changes, depth);
  const step = changes.find(({ steps }) => steps.length > depth)?.steps[depth];
  let result = value;
  if (typeof step === 'string') result = withFields(value, groups, depth + 1);
  else if (step) result = withItems(Array.isArray(value) ? value : [], step, groups, depth + 1);
  return changes.filter(({ steps }) => steps.length === depth).reduce((last, { edit }) => withEdit(last, edit), result);
}

function withEdit(value: Json | undefined, edit: FieldEdit): Json | undefined {
  if (edit.op === 'reorder') return Array.isArray(value) ? reordered(value, edit.list, edit.order) : value;
  return edit.op === 'set' ? edit.value : undefined;
}

function withFields(value: Json | undefined, groups: ReadonlyMap<string, EditAtPath[]>, depth: number): JsonObject {
  const copy = isObject(value) ? { ...value } : {};
  for (const [key, changes] of groups) {
    const child = withEdits(own(value, key), changes, depth);
    if (child === undefined) Reflect.deleteProperty(copy, key);
    else put(copy, key, child);
    for (const { steps, edit } of changes) {
      if (steps.length === depth && edit.op === 'remove' && edit.also) Reflect.deleteProperty(copy, edit.also);
    }
  }
  return copy;
}

/**
 * Edits a keyed list. A new item is inserted after its predecessor in the wanted list. If it has no predecessor, it is
 * inserted before our first item.
 */
function withItems(
  items: readonly Json[],
  { list, order }: ListItemStep,
  groups: ReadonlyMap<string, EditAtPath[]>,
  depth: number,
): Json[] {
  const edit = (key: string, item?: Json): Json[] => {
    const result = withEdits(item, groups.get(key) ?? [], depth);
    return result === undefined ? [] : [result];
  };
  const keyed = items.map((item) => ({ key: itemKey(item, list), item }));
  const present = new Set(keyed.map(({ key }) => key));
  const leading: Json[] = [];
  const following = new Map<string, Json[]>();
  let insertions = leading;
  for (const key of order) {
    if (present.has(key)) following.set(key, (insertions = []));
    else insertions.push(...edit(key));
  }
  const segments = keyed.map(({ key, item }) => [...edit(key, item), ...(following.get(key) ?? [])]);
  const firstOfOurs = keyed.findIndex(({ key }) => following.has(key));
  return segments.toSpliced(firstOfOurs < 0 ? segments.length : firstOfOurs, 0, leading).flat();
}

/** Sorts our items into the wanted order. Other managers' items keep their positions. */
function reordered(items: readonly Json[], list: ListShape, order: readonly string[]): Json[] {
  const byKey = new Map(items.map((item) => [itemKey(item, list), item]));
  const ours = new Set(order);
  const inOrder = order.filter((key) => byKey.has(key)).values();
  return [...byKey].map(([key, item]) => (ours.has(key) ? (byKey.get(inOrder.next().value ?? key) ?? item) : item));
}
