import { generate } from 'json-merge-patch';
import { stableJson } from '../json/text.js';
import { entries, equal, isObject, own, put, withValueAt, type Json, type JsonObject } from '../json/value.js';

export interface Patch {
  readonly type: 'merge' | 'json';
  readonly body: Json;
}

/** `generate` takes quadratic time in the number of keys, so it is called with this many keys at a time. */
const KEYS_PER_SLICE = 64;

/** Builds the patch from `live` to `next`. The server rejects it with a conflict if `live` is out of date. */
export function patchBetween(live: JsonObject, next: JsonObject): Patch {
  const version = own(live.metadata, 'resourceVersion');
  if (setsNull(live, next)) {
    const precondition =
      version === undefined ? [] : [{ op: 'add', path: '/metadata/resourceVersion', value: version }];
    return { type: 'json', body: [...precondition, ...jsonPatch(live, next)] };
  }
  return { type: 'merge', body: withValueAt(mergePatch(live, next), ['metadata', 'resourceVersion'], version) };
}

/**
 * Returns the keys whose values are not identical. This is enough because an edited object shares its unedited subtrees
 * with the original.
 */
function changedKeys(before: Json | undefined, after: Json | undefined): string[] {
  const keys = new Set([...entries(before), ...entries(after)].map(([key]) => key));
  return [...keys].filter((key) => own(before, key) !== own(after, key));
}

/**
 * Whether the change stores a null. A merge patch cannot do that: the server reads null as "remove", even in a list.
 */
function setsNull(before: Json | undefined, after: Json | undefined): boolean {
  if (before === after) return false;
  if (Array.isArray(after)) return after.some((item) => setsNull(undefined, item)) && !equal(before, after);
  return after === null || entries(after).some(([key, value]) => setsNull(own(before, key), value));
}

/**
 * Escapes fields for `generate`, which misses `__proto__` and calls methods that a key can shadow. Each key gets a
 * prefix, and each value becomes JSON text.
 */
function escapedForGenerate(object: JsonObject, keys: readonly string[]): Record<string, string> {
  return Object.fromEntries(
    keys.flatMap((key) => {
      const value = own(object, key);
      return value === undefined ? [] : [[`.${key}`, stableJson(value)]];
    }),
  );
}

/**
 * Builds a JSON merge patch (RFC 7386). `generate` finds the added, changed and removed fields, one level at a time.
 */
function mergePatch(before: JsonObject, after: JsonObject): JsonObject {
  const patch: JsonObject = {};
  const values: string[] = [];
  for (const key of changedKeys(before, after)) {
    const [from, to] = [own(before, key), own(after, key)];
    const inner = isObject(from) && isObject(to) ? mergePatch(from, to) : undefined;
    if (!inner) values.push(key);
    else if (Object.keys(inner).length > 0) put(patch, key, inner);
  }
  for (let start = 0; start < values.length; start += KEYS_PER_SLICE) {
    const keys = values.slice(start, start + KEYS_PER_SLICE);
    for (const [escaped, escapedValue] of entries(
      generate(escapedForGenerate(before, keys), escapedForGenerate(after, keys)),
    )) {
      const key = escaped.slice(1);
      put(patch, key, escapedValue === null ? null : own(after, key));
    }
  }
  return patch;
}

/**
 * Builds a JSON patch (RFC 6902) whose operations cannot fail, by sending each changed top-level field as a whole. The
 * server applies the operations before it checks `resourceVersion`, so a missing path would turn a conflict into a
 * misleading 422.
 */
function jsonPatch(before: JsonObject, after: JsonObject): Json[] {
  const operations = (from: Json | undefined, to: Json | undefined, parent: string): Json[] =>
    changedKeys(from, to).flatMap((key) => {
      const path = `${parent}/${key.replaceAll('~', '~0').replaceAll('/', '~1')}`;
      const [old, value] = [own(from, key), own(to, key)];
      if (path === '/metadata') return operations(old, value, path);
      if (equal(old, value)) return [];
      const add = { op: 'add', path, value: value ?? null };
      return value === undefined ? [add, { op: 'remove', path }] : [add];
    });
  return operations(before, after, '');
}
