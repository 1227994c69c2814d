/** Plain JSON. An integer beyond 2^53 is a bigint, since int64 fields can hold one. */
export type Json = null | boolean | number | bigint | string | Json[] | JsonObject;

/** A key whose value is `undefined` counts as absent. */
export interface JsonObject {
  [key: string]: Json | undefined;
}

export function isObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Reads an own key. `constructor` and `__proto__` are legal keys in Kubernetes, so plain indexing is not safe. */
export function own(value: Json | undefined, key: string): Json | undefined {
  return isObject(value) && Object.hasOwn(value, key) ? value[key] : undefined;
}

/** Returns the value at a path of own keys. */
export function at(value: Json | undefined, ...keys: readonly string[]): Json | undefined {
  return valueAtKeys(value, keys);
}

function valueAtKeys(value: Json | undefined, keys: readonly string[]): Json | undefined {
  let found = value;
  for (const key of keys) found = own(found, key);
  return found;
}

export function textAt(value: Json | undefined, ...keys: readonly string[]): string | undefined {
  const found = valueAtKeys(value, keys);
  return typeof found === 'string' ? found : undefined;
}

export function numberAt(value: Json | undefined, ...keys: readonly string[]): number | undefined {
  const found = valueAtKeys(value, keys);
  return typeof found === 'number' ? found : undefined;
}

/** The list at the keys, or an empty one. */
export function listAt(value: Json | undefined, ...keys: readonly string[]): Json[] {
  const found = valueAtKeys(value, keys);
  return Array.isArray(found) ? found : [];
}

/** The object at the keys, or an empty one. */
export function objectAt(value: Json | undefined, ...keys: readonly string[]): JsonObject {
  const found = valueAtKeys(value, keys);
  return isObject(found) ? found : {};
}

/** Returns an object's entries, without those whose value is `undefined`. Any other value has no entries. */
export function entries(value: Json | undefined): [string, Json][] {
  const present: [string, Json][] = [];
  if (!isObject(value)) return present;
  for (const key in value) if (value[key] !== undefined) present.push([key, value[key]]);
  return present;
}

/** Sets an own key in place, even `__proto__`. Use it only on an object that is still being built. */
export function put<T>(object: Record<string, T>, key: string, value: T): void {
  if (key === '__proto__')
    Object.defineProperty(object, key, { value, enumerable: true, writable: true, configurable: true });
  else object[key] = value;
}

/** Returns a copy with one key set, or removed if the value is `undefined`. */
export function withKey(object: JsonObject, key: string, value: Json | undefined): JsonObject {
  // Deleting a key would turn the copy into a hash table, which is slower and several times as large.
  const copy: JsonObject = value === undefined ? {} : { ...object };
  if (value !== undefined) put(copy, key, value);
  else for (const other in object) if (other !== key) put(copy, other, object[other]);
  return copy;
}

/** Returns a copy with the value at a path set or removed. Setting a value creates any missing parent objects. */
export function withValueAt<T extends JsonObject>(object: T, keys: readonly string[], value: Json | undefined): T {
  const [key, ...rest] = keys;
  if (key === undefined || (value === undefined && valueAtKeys(object, keys) === undefined)) return object;
  return withKey(object, key, rest.length === 0 ? value : withValueAt(objectAt(object, key), rest, value)) as T;
}

/** Deep equality that ignores the order of keys. */
export function equal(a: Json | undefined, b: Json | undefined): boolean {
  if (a === b) return true;
  if (Array.isArray(a)) return Array.isArray(b) && a.length === b.length && a.every((item, i) => equal(item, b[i]));
  if (!isObject(a) || !isObject(b)) return false;
  for (const key in a) if (!equal(a[key], own(b, key))) return false;
  for (const key in b) if (b[key] !== undefined && !Object.hasOwn(a, key)) return false;
  return true;
}
