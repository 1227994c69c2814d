import type { Json, JsonObject } from '../json/value.js';
import type { KubeObject } from './object.js';

/** The API server accepts 10,000 levels. Code that walks an object would run out of stack long before that. */
export const MAX_NESTING = 500;
/** `managedFields` repeats the structure of the object, starting a few levels down. */
const METADATA_ALLOWANCE = 8;
/** The key in `metadata` that names the field whose content was cut. No server ever sends or receives it. */
const CUT_FIELD = 'vcsyncCutField';

/** Replaces, in place, each list or map that is nested too deeply by null. Returns whether there was one. */
function cut(value: Json[] | JsonObject, levelsLeft: number): boolean {
  const children = value as JsonObject;
  let wasCut = false;
  for (const key of Array.isArray(value) ? value.keys() : Object.keys(value)) {
    const child = children[key];
    if (typeof child !== 'object' || child === null) continue;
    if (levelsLeft === 0) children[key] = null;
    if (levelsLeft === 0 || cut(child, levelsLeft - 1)) wasCut = true;
  }
  return wasCut;
}

/** Makes an object that has just been parsed safe to walk. It changes its argument, which nothing else holds yet. */
export function limitNesting(object: KubeObject): KubeObject {
  for (const [field, value] of Object.entries(object)) {
    const levelsLeft = MAX_NESTING - 1 + (field === 'metadata' ? METADATA_ALLOWANCE : 0);
    if (typeof value === 'object' && value !== null && cut(value, levelsLeft)) object.metadata[CUT_FIELD] = field;
  }
  return object;
}

/** The top-level field that was nested too deeply, if any. Such an object is incomplete, so never copy or patch it. */
export function tooDeepField(object: KubeObject | undefined): string | undefined {
  const field = object?.metadata[CUT_FIELD];
  return typeof field === 'string' ? field : undefined;
}
