import { generate } from 'json-merge-patch';
import { entries, equal, isObject, own, put, withKey, type Json, type JsonObject } from '../json/value.js';
import type { Difference, Edit } from './diff.js';
import { itemKey } from './items.js';
import type { ListShape } from './shape.js';
import type { ItemStep, Step } from './steps.js';

export interface Patch {
  readonly type: 'merge' | 'json';
  readonly body: Json;
}

type Change = Pick<Difference, 'steps' | 'edit'>;

/** The live object with the edits made, and all else as it is: defaults and other writers' fields and items. */
export function applyEdits(live: JsonObject, changes: readonly Change[]): JsonObject {
  const result = edited(live, changes, 0);
  return isObject(result) ? result : {};
}

function edited(value: Json | undefined, changes: readonly Change[], depth: number): Json | undefined {
  const groups = new Map<string, { step: Step; inner: Change[] }>();
  const here: Edit[] = [];
  for (const change of changes) {
    const step = change.steps[depth];
    if (step === undefined) {
      here.push(change.edit);
      continue;
    }
    const key = typeof step === 'string' ? step : step.key;
    const group = groups.get(key) ?? { step, inner: [] };
    groups.set(key, group);
    group.inner.push(change);
  }
  let result = value;
  const copy: JsonObject = isObject(value) ? { ...value } : {};
  for (const { step, inner } of groups.values()) {
    if (typeof step === 'string') {
      const child = edited(own(value, step), inner, depth + 1);
      if (child === undefined) Reflect.deleteProperty(copy, step);
      else put(copy, step, child);
      result = copy;
    } else {
      result = withItem(Array.isArray(result) ? result : [], step, (item) => edited(item, inner, depth + 1));
    }
  }
  return here.reduce(applyEdit, result);
}

function applyEdit(value: Json | undefined, edit: Edit): Json | undefined {
  if (edit.op === 'reorder') return Array.isArray(value) ? reordered(value, edit.list, edit.order) : value;
  return edit.op === 'set' ? edit.value : undefined;
}

function withItem(
  items: Json[],
  { list, key, order }: ItemStep,
  change: (item: Json | undefined) => Json | undefined,
): Json[] {
  const keys = items.map((item) => itemKey(item, list));
  const index = keys.indexOf(key);
  const item = change(items[index]);
  if (index >= 0) return item === undefined ? items.toSpliced(index, 1) : items.with(index, item);
  if (item === undefined) return items;
  const predecessor = order.slice(0, order.indexOf(key)).findLast((earlier) => keys.includes(earlier));
  const firstOfOurs = keys.findIndex((other) => order.includes(other));
  if (predecessor !== undefined) return items.toSpliced(keys.indexOf(predecessor) + 1, 0, item);
  return items.toSpliced(firstOfOurs < 0 ? items.length : firstOfOurs, 0, item);
}

/** Puts our items in order, in the places that they hold between other writers' items. */
function reordered(items: Json[], list: ListShape, order: readonly string[]): Json[] {
  const rank = (item: Json): number => order.indexOf(itemKey(item, list));
  const ours = items.filter((item) => rank(item) >= 0).sort((a, b) => rank(a) - rank(b));
  return items.map((item) => (rank(item) >= 0 ? (ours.shift() ?? item) : item));
}

/** A merge patch reads a null outside a list as "remove", so it cannot set one. */
function setsNull(before: Json | undefined, after: Json | undefined): boolean {
  return (
    before !== after && (after === null || entries(after).some(([key, value]) => setsNull(own(before, key), value)))
  );
}

/**
 * json-merge-patch misses `__proto__`, throws on some keys inside lists and is quadratic in keys. So it gets one
 * changed field at a time under a harmless key, with the values themselves kept out of its reach.
 */
function mergePatch(before: JsonObject, after: JsonObject): JsonObject {
  const patch: JsonObject = {};
  for (const key of new Set([...Object.keys(before), ...Object.keys(after)])) {
    const [from, to] = [own(before, key), own(after, key)];
    if (equal(from, to)) continue;
    if (isObject(from) && isObject(to)) {
      put(patch, key, mergePatch(from, to));
    } else {
      const step = generate(
        from === undefined ? {} : { field: 'before' },
        to === undefined ? {} : { field: 'after' },
      ) as JsonObject;
      put(patch, key, step.field === null ? null : to);
    }
  }
  return patch;
}

/** The patch from `live` to `next`. It fails with a conflict if the object has changed since `live` was read. */
export function patchBetween(live: JsonObject, next: JsonObject): Patch {
  if (setsNull(live, next)) {
    const changed = Object.keys({ ...live, ...next }).filter(
      (key) => key !== 'metadata' && !equal(own(live, key), own(next, key)),
    );
    const pointer = (key: string): string => `/${key.replaceAll('~', '~0').replaceAll('/', '~1')}`;
    const sections = changed.map((key) =>
      own(next, key) === undefined
        ? { op: 'remove', path: pointer(key) }
        : { op: 'add', path: pointer(key), value: own(next, key) },
    );
    const metadata = ['resourceVersion', 'labels', 'annotations', 'finalizers', 'ownerReferences'].map((key) => ({
      op: 'add',
      path: `/metadata/${key}`,
      value: own(next.metadata, key) ?? null,
    }));
    return { type: 'json', body: [...metadata, ...sections] };
  }
  const patch = mergePatch(live, next);
  const metadata = withKey(
    isObject(patch.metadata) ? patch.metadata : {},
    'resourceVersion',
    own(live.metadata, 'resourceVersion'),
  );
  return { type: 'merge', body: { ...patch, metadata } };
}
