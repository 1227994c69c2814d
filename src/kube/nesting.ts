import type { Json, JsonObject } from '../json/value.js';
import type { KubeObject } from './object.js';

/** The API server accepts 10,000 levels of nesting, but recursive code would overflow the stack long before that. */
export const MAX_NESTING = 500;
/** Extra levels for `metadata`, because `managedFields` repeats the object's structure a few levels down. */
const METADATA_ALLOWANCE = 8;
/** The key in `metadata` that records which field was truncated. It is never sent to a server. */
const TRUNCATED_FIELD = 'vcsyncCutField';

/** Replaces each list or map that is nested too deeply with null, in place. Returns whether it replaced any. */
function truncate(value: Json[] | JsonObject, levelsLeft: number): boolean {
  const children = value as JsonObject;
  let wasTruncated = false;
  for (const key of Array.isArray(value) ? value.keys() : Object.keys(value)) {
    const child = children[key];
    if (typeof child !== 'object' || child === null) continue;
    if (levelsLeft === 0) children[key] = null;
    if (levelsLeft === 0 || truncate(child, levelsLeft - 1)) wasTruncated = true;
  }
  return wasTruncated;
}

/**
 * Truncates excessive nesting, so that recursive code is safe. It mutates the object, so call it directly after
 * parsing.
 */
export function limitNesting(object: KubeObject): KubeObject {
  for (const [field, value] of Object.entries(object)) {
    const levelsLeft = MAX_NESTING - 1 + (field === 'metadata' ? METADATA_ALLOWANCE : 0);
    if (typeof value === 'object' && value !== null && truncate(value, levelsLeft))
      object.metadata[TRUNCATED_FIELD] = field;
  }
  return object;
}

/** The top-level field that was nested too deeply, if any. Such an object is incomplete, so never copy or patch it. */
export function tooDeepField(object: KubeObject | undefined): string | undefined {
  const field = object?.metadata[TRUNCATED_FIELD];
  return typeof field === 'string' ? field : undefined;
}
