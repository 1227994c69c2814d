import { LRUCache } from 'lru-cache';
import { digestManagedFields } from '../../compare/ownership.js';
import { mapValuesAt, type FieldPath } from '../../json/path.js';
import { stringifyJson } from '../../json/text.js';
import type { Json } from '../../json/value.js';
import type { KubeObject } from '../../kube/object.js';

const MAX_SHARED_CHARACTERS = 2 ** 20;

/** Gives back the first value that came with the same text, as far as it remembers. */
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
 * A transform for an informer of live objects. Those that were written alike share the text of their owners, and the
 * lists at `bulk`, which are frozen for that and must never be compared.
 */
export function liveObjectTransform(bulk: readonly FieldPath[] = []): (object: KubeObject) => KubeObject {
  const [texts, lists] = [createInterner<string>(), createInterner<Json[]>()];
  const shared = (list: Json): Json =>
    Array.isArray(list) ? lists(stringifyJson(list), Object.freeze(list) as Json[]) : list;
  return (object) =>
    digestManagedFields(
      bulk.reduce((rest, path) => mapValuesAt(rest, path, shared), object),
      (text) => texts(text, text),
      bulk,
    );
}
