import { entries, equal, isObject, put, type Json, type JsonObject } from '../json/value.js';
import { formatQuantity, quantityNanos } from '../kinds/quantity.js';
import { SERVICE_ACCOUNT_FIELD } from './defaults.js';
import { childOf, type ListShape, type ScalarShape, type Shape } from './shape.js';

const RFC_3339 = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.(\d+))?(?:Z|[+-]\d\d:\d\d)$/;
const MILLI_IN_NANOS = 1_000_000n;
/** Frozen lists that are known to be normalized. Cached objects share such lists, so each is checked only once. */
const normalizedLists = new WeakMap<Json[], ListShape>();

/**
 * Returns the canonical form of an object. Values are in canonical form, and fields that the server owns, does not know
 * or would not store are removed. The result can be sent to the server. A value of the wrong type is kept, so that the
 * server rejects it.
 */
export function normalize(object: JsonObject, shape: Shape): JsonObject {
  const result: JsonObject = {};
  for (const [key, value] of entries(object)) {
    const child = childOf(shape, key);
    if (!child) continue;
    const normal = value === null ? storedForNull(child, shape.type === 'map') : normalizeValue(value, child);
    if (normal !== undefined && !(child.omitsEmpty && isEmpty(normal, child))) put(result, key, normal);
  }
  return withServiceAccountName(result, shape);
}

/** Moves `serviceAccount` to `serviceAccountName`. If both are set, `serviceAccountName` wins, as on the server. */
function withServiceAccountName(object: JsonObject, shape: Shape): JsonObject {
  const { name, formerName } = SERVICE_ACCOUNT_FIELD;
  if (!Object.hasOwn(object, formerName) || childOf(shape, name)?.formerName === undefined) return object;
  const { [formerName]: value, ...rest } = object;
  return { [name]: value, ...rest };
}

function normalizeValue(value: Json, shape: Shape): Json {
  switch (shape.type) {
    case 'struct':
    case 'map':
      return isObject(value) ? normalize(value, shape) : value;
    case 'list':
      return Array.isArray(value) ? normalizeList(value, shape) : value;
    case 'scalar':
      return canonical(value, shape);
    case 'any':
      return value;
  }
}

function normalizeList(list: Json[], shape: ListShape): Json[] {
  if (normalizedLists.get(list) === shape) return list;
  const normal = list.map((item) =>
    item === null ? (storedForNull(shape.items, true) ?? null) : normalizeValue(item, shape.items),
  );
  if (Object.isFrozen(list) && equal(list, normal)) normalizedLists.set(list, shape);
  return normal;
}

/** Returns what the server stores for a null: nothing in a Go struct, and the zero value in a Go map or list. */
function storedForNull(shape: Shape, isEntry: boolean): Json | undefined {
  if (!shape.typed) return shape.nullable ? null : undefined;
  if (!isEntry) return undefined;
  if (shape.type === 'any') return null;
  if (shape.type !== 'scalar') return shape.type === 'list' ? [] : {};
  if (shape.format === 'quantity' || shape.format === 'resource') return '0';
  if (shape.format === 'boolean') return false;
  return shape.format === 'integer' || shape.format === 'number' ? 0 : '';
}

function isEmpty(value: Json, shape: Shape): boolean {
  if (shape.type === 'list') return Array.isArray(value) && value.length === 0;
  if (shape.type !== 'scalar') return isObject(value) && Object.keys(value).length === 0;
  if (shape.format === 'boolean') return value === false;
  if (shape.format === 'integer' || shape.format === 'number') return value === 0;
  return value === '' || (shape.format === 'intOrString' && value === 0);
}

function canonical(value: Json, { format }: ScalarShape): Json {
  if (format === 'quantity' || format === 'resource') {
    const nanos = quantityNanos(value, format === 'resource' ? MILLI_IN_NANOS : 1n);
    return nanos === undefined ? value : formatQuantity(nanos);
  }
  if (typeof value !== 'string') return value;
  if (format === 'bytes') return canonicalBytes(value) ?? value;
  return format === 'time' || format === 'microTime' ? canonicalTime(value, format) : value;
}

/** Returns canonical base64, or undefined if Go would reject the text. Node's decoder would skip invalid characters. */
export function canonicalBytes(text: string): string | undefined {
  const joined = text.replace(/[\r\n]/g, '');
  if (joined.length % 4 !== 0 || !/^[A-Za-z0-9+/]*={0,2}$/.test(joined)) return undefined;
  // Only the last group of four characters can have unused bits.
  return joined.endsWith('=')
    ? joined.slice(0, -4) + Buffer.from(joined.slice(-4), 'base64').toString('base64')
    : joined;
}

function canonicalTime(text: string, format: 'time' | 'microTime'): string {
  const match = RFC_3339.exec(text);
  const time = new Date(text);
  if (!match || Number.isNaN(time.getTime())) return text;
  // `Date` reads 30 February as a day in March, but Go rejects it.
  const asWritten = new Date(`${text.slice(0, 19)}Z`).toISOString().slice(0, 19);
  if (!text.startsWith(asWritten) || !RFC_3339.test(time.toISOString())) return text;
  const fraction = format === 'time' ? '' : `.${(match[1] ?? '').padEnd(6, '0').slice(0, 6)}`;
  return `${time.toISOString().slice(0, 19)}${fraction}Z`;
}
