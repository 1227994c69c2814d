// Small edits of objects for the translations. Each returns a new object and leaves its argument unchanged.
import { mapValuesAt, parsePath, type FieldPath } from '../../json/path.js';
import { isObject, type Json, type JsonObject } from '../../json/value.js';
import type { KubeObject, Resource } from '../../kube/object.js';
import type { Refer } from '../sync-context.js';

/** Applies `change` to each object at the path. An object is removed if `change` returns undefined. */
export function editAt<T extends JsonObject>(
  object: T,
  path: string,
  change: (found: JsonObject) => Json | undefined,
): T {
  return mapValuesAt(object, parsePath(path), (found) => (isObject(found) ? change(found) : found));
}

export function renameAt<T extends JsonObject>(
  object: T,
  path: FieldPath,
  rename: (name: string) => string | undefined,
): T {
  return mapValuesAt(object, path, (name) => (typeof name === 'string' && name !== '' ? rename(name) : name));
}

export function without<T extends JsonObject>(object: T, paths: readonly FieldPath[]): T {
  return paths.reduce((rest, path) => mapValuesAt(rest, path, () => undefined), object);
}

/** Builds a kind's `references` from the fields that hold the name of an object in the same namespace. */
export function namesAt(fields: Readonly<Record<string, Resource>>): (source: KubeObject, refer: Refer) => KubeObject {
  const paths = Object.entries(fields).map(([path, resource]) => [parsePath(path), resource] as const);
  return (source, refer) =>
    paths.reduce(
      (object, [path, resource]) =>
        renameAt(object, path, (name) => refer(resource, { namespace: source.metadata.namespace, name }).name),
      source,
    );
}
