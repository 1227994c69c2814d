import { generate } from 'json-merge-patch';
import { stableJson } from '../json/text.js';
import { entries, equal, isObject, own, put, withValueAt, type Json, type JsonObject } from '../json/value.js';

export interface Patch {
  readonly type: 'merge' | 'json';
  readonly body: Json;
}

/** `generate` is quadratic in an object's keys, so it gets this many at a time. */
const KEYS_PER_SLICE = 64;

/** The patch from `live` to `next`. It fails with a conflict if the object has changed since `live` was read. */
export function patchBetween(live: JsonObject, next: JsonObject): Patch {
  const version = own(live.metadata, 'resourceVersion');
  if (setsNull(live, next)) {
    const precondition =
      version === undefined ? [] : [{ op: 'add', path: '/metadata/resourceVersion', value: version }];
    return { type: 'json', body: [...precondition, ...jsonPatch(live, next)] };
  }
  return { type: 'merge', body: withValueAt(mergePatch(live, next), ['metadata', 'resourceVersion'], version) };
}

/** The keys whose values are not the very same. An edited object shares all else with the one that it came from. */
function touchedKeys(before: Json | undefined, after: Json | undefined): string[] {
  const keys = new Set([...entries(before), ...entries(after)].map(([key]) => key));
  return [...keys].filter((key) => own(before, key) !== own(after, key));
}

/** A merge patch reads a null as "remove". The server's does so inside the lists that it is sent, too. */
function setsNull(before: Json | undefined, after: Json | undefined): boolean {
  if (before === after) return false;
  if (Array.isArray(after)) return after.some((item) => setsNull(undefined, item)) && !equal(before, after);
  return after === null || entries(after).some(([key, value]) => setsNull(own(before, key), value));
}

/**
 * Fields in a form that `generate` is safe with. It misses `__proto__` and calls methods that a key can shadow, so
 * each key gets a prefix and each value is boxed as text.
 */
function boxed(object: JsonObject, keys: readonly string[]): Record<string, string> {
  return Object.fromEntries(
    keys.flatMap((key) => {
      const value = own(object, key);
      return value === undefined ? [] : [[`.${key}`, stableJson(value)]];
    }),
  );
}

/** RFC 7386, one level at a time: `generate` says which fields are added, changed and removed. */
function mergePatch(before: JsonObject, after: JsonObject): JsonObject {
  const patch: JsonObject = {};
  const values: string[] = [];
  for (const key of touchedKeys(before, after)) {
    const [from, to] = [own(before, key), own(after, key)];
    const inner = isObject(from) && isObject(to) ? mergePatch(from, to) : undefined;
    if (!inner) values.push(key);
    else if (Object.keys(inner).length > 0) put(patch, key, inner);
  }
  for (let start = 0; start < values.length; start += KEYS_PER_SLICE) {
    const keys = values.slice(start, start + KEYS_PER_SLICE);
    for (const [escaped, box] of entries(generate(boxed(before, keys), boxed(after, keys)))) {
      const key = escaped.slice(1);
      put(patch, key, box === null ? null : own(after, key));
    }
  }
  return patch;
}

/**
 * RFC 6902, in operations that cannot fail: the server applies them before it looks at `resourceVersion`, and would
 * answer a missing path with 422 where a conflict is the truth. So each changed section is sent whole.
 */
function jsonPatch(before: JsonObject, after: JsonObject): Json[] {
  const operations = (from: Json | undefined, to: Json | undefined, parent: string): Json[] =>
    touchedKeys(from, to).flatMap((key) => {
      const path = `${parent}/${key.replaceAll('~', '~0').replaceAll('/', '~1')}`;
      const [old, value] = [own(from, key), own(to, key)];
      if (path === '/metadata') return operations(old, value, path);
      if (equal(old, value)) return [];
      const add = { op: 'add', path, value: value ?? null };
      return value === undefined ? [add, { op: 'remove', path }] : [add];
    });
  return operations(before, after, '');
}
