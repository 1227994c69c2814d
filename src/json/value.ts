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

/** Reads down a chain of own keys. */
export function at(value: Json | undefined, ...keys: readonly string[]): Json | undefined {
  return keys.reduce(own, value);
}

export function textAt(value: Json | undefined, ...keys: readonly string[]): string | undefined {
  const found = at(value, ...keys);
  return typeof found === 'string' ? found : undefined;
}

export function numberAt(value: Json | undefined, ...keys: readonly string[]): number | undefined {
  const found = at(value, ...keys);
  return typeof found === 'number' ? found : undefined;
}

/** The list at the keys, or an empty one. */
export function listAt(value: Json | undefined, ...keys: readonly string[]): Json[] {
  const found = at(value, ...keys);
  return Array.isArray(found) ? found : [];
}

/** The object at the keys, or an empty one. */
export function objectAt(value: Json | undefined, ...keys: readonly string[]): JsonObject {
  const found = at(value, ...keys);
  return isObject(found) ? found : {};
}

/** The present entries of an object; none for any other value. */
export function entries(value: Json | undefined): [string, Json][] {
  return isObject(value)
    ? Object.entries(value).filter((entry): entry is [string, Json] => entry[1] !== undefined)
    : [];
}

/** Sets an own key in place, `__proto__` included. For objects under construction only. */
export function put<T>(object: Record<string, T>, key: string, value: T): void {
  if (key === '__proto__')
    Object.defineProperty(object, key, { value, enumerable: true, writable: true, configurable: true });
  else object[key] = value;
}

/** A copy with one key set, or removed where the value is `undefined`. */
export function withKey(object: JsonObject, key: string, value: Json | undefined): JsonObject {
  const copy = { ...object };
  if (value === undefined) Reflect.deleteProperty(copy, key);
  else put(copy, key, value);
  return copy;
}

/** A copy with the value at the keys set or removed. Objects on the way are made where a value is set. */
export function withValueAt<T extends JsonObject>(object: T, keys: readonly string[], value: Json | undefined): T {
  const [key, ...rest] = keys;
  if (key === undefined || (value === undefined && at(object, ...keys) === undefined)) return object;
  return withKey(object, key, rest.length === 0 ? value : withValueAt(objectAt(object, key), rest, value)) as T;
}

/** Deep equality, whatever the order of keys. */
export function equal(a: Json | undefined, b: Json | undefined): boolean {
  if (a === b) return true;
  if (Array.isArray(a)) return Array.isArray(b) && a.length === b.length && a.every((item, i) => equal(item, b[i]));
  if (!isObject(a) || !isObject(b)) return false;
  const present = entries(a);
  return present.length === entries(b).length && present.every(([key, value]) => equal(value, own(b, key)));
}
