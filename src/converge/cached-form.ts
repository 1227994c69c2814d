import { LRUCache } from 'lru-cache';
import { digestManagedFields } from '../compare/ownership.js';
import type { KubeObject } from '../kube/object.js';

const MAX_SHARED_CHARACTERS = 2 ** 20;

/** A transform for an informer of live objects. Those that were written alike share the text of their owners. */
export function liveForm(): (object: KubeObject) => KubeObject {
  const texts = new LRUCache<string, string>({
    maxSize: MAX_SHARED_CHARACTERS,
    sizeCalculation: (text) => text.length + 1,
    memoMethod: (text) => text,
  });
  return (object) => digestManagedFields(object, (text) => texts.memo(text));
}
