import { LRUCache } from 'lru-cache';
import { compactManagedFields } from '../../compare/ownership.js';
import { mapValuesAt, type FieldPath } from '../../json/path.js';
import { stringifyJson } from '../../json/text.js';
import type { Json } from '../../json/value.js';
import type { KubeObject } from '../../kube/object.js';

const MAX_SHARED_CHARACTERS = 2 ** 20;

/** Returns a function that deduplicates values: for a text that it has seen recently, it returns the earlier value. */
function createInterner<T extends object | string>(): (text: string, value: T) => T {
  const known = new LRUCache<string, T>({
    maxSize: MAX_SHARED_CHARACTERS,
    sizeCalculation: (_value, text) => text.length + 1,
  });
  return (text, value) => {
    const first = known.get(text);
    if (first === undefined) known.set(text, value);
    return first ?? value;
  };
}

/**
 * Returns the transform for an informer of live objects. To save memory, objects with equal managedFields share one
 * digest of them, and equal lists at the `bulk` paths are stored once. Those lists are frozen, and must never be
 * compared.
 */
export function liveObjectTransform(bulk: readonly FieldPath[] = []): (object: KubeObject) => KubeObject {
  const [texts, lists] = [createInterner<string>(), createInterner<Json[]>()];
  const shared = (list: Json): Json =>
    Array.isArray(list) ? lists(stringifyJson(list), Object.freeze(list) as Json[]) : list;
  return (object) =>
    compactManagedFields(
      bulk.reduce((rest, path) => mapValuesAt(rest, path, shared), object),
      (text) => texts(text, text),
      bulk,
    );
}
