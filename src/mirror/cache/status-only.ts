import { equal, own, type JsonObject } from '../../json/value.js';
import type { KubeObject } from '../../kube/object.js';

export interface ObjectPair {
  readonly source: KubeObject | undefined;
  readonly copy: KubeObject | undefined;
}

/** A source's managedFields are left out, because our own status write adds an entry to them. */
const IGNORED_METADATA = { source: ['resourceVersion', 'managedFields'], copy: ['resourceVersion'] };

function equalExcept(a: JsonObject, b: JsonObject, ignored: readonly string[]): boolean {
  return [...Object.keys(a), ...Object.keys(b).filter((key) => !Object.hasOwn(a, key))].every(
    (key) => ignored.includes(key) || equal(own(a, key), own(b, key)),
  );
}

/** Whether the source and the copy both exist, and neither has changed outside its status. */
export function isEqualExceptStatus(before: ObjectPair, after: ObjectPair): boolean {
  return (['source', 'copy'] as const).every((side) => {
    const [a, b] = [before[side], after[side]];
    if (!a || !b || a.metadata.uid !== b.metadata.uid) return false;
    if (a.metadata.resourceVersion === b.metadata.resourceVersion) return true;
    return equalExcept(a.metadata, b.metadata, IGNORED_METADATA[side]) && equalExcept(a, b, ['metadata', 'status']);
  });
}
