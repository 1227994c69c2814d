import { formatKeyPath, type KeyPath } from '../json/key-path.js';
import { closestMatch } from '../config/closest-match.js';
import { entries, isObject, type Json, type JsonObject } from '../json/value.js';
import { quantityNanos } from '../kinds/quantity.js';
import { canonicalBytes } from './normalize.js';
import type { ScalarShape, Shape, StructShape } from './shape.js';

/** A field or value that the schema does not allow. It never quotes the value, which may be secret. */
export interface SchemaViolation {
  readonly is: 'unknown' | 'malformed';
  readonly path: KeyPath;
  /** Completes a sentence that starts with the path. */
  readonly complaint: string;
}

/** Hints are slow to compute, and an object can have any number of unknown fields. */
const MAX_HINTS = 100;

/** The shape of a struct, and its path in the object. */
interface StructAtPath {
  readonly shape: StructShape;
  readonly path: KeyPath;
}

/**
 * Finds every field that the server would drop and every value that it could not decode. A top-level `status` is
 * allowed.
 */
export function findSchemaViolations(object: JsonObject, shape: Shape): SchemaViolation[] {
  return violationsIn(object, shape, [], [], { left: MAX_HINTS }).filter(
    ({ is, path }) => is !== 'unknown' || path.join() !== 'status',
  );
}

function violationsIn(
  value: Json,
  shape: Shape,
  path: KeyPath,
  ancestors: readonly StructAtPath[],
  hints: { left: number },
): SchemaViolation[] {
  if (value === null || shape.type === 'any') return [];
  const malformed = (complaint: string | undefined): SchemaViolation[] =>
    complaint === undefined ? [] : [{ is: 'malformed', path, complaint }];
  if (shape.type === 'scalar') return malformed(scalarComplaint(value, shape.format));
  if (shape.type === 'list') {
    if (Array.isArray(value))
      return value.flatMap((item, i) => violationsIn(item, shape.items, [...path, i], ancestors, hints));
    return malformed(`${mustBe('a list', value)}; ${isObject(value) ? 'start each item with "- "' : 'put it in [ ]'}`);
  }
  if (!isObject(value)) return malformed(mustBe('a map', value));
  return entries(value).flatMap(([key, item]): SchemaViolation[] => {
    if (shape.type === 'map') return violationsIn(item, shape.values, [...path, key], ancestors, hints);
    const field = shape.field(key);
    if (field) return violationsIn(item, field, [...path, key], [{ shape, path }, ...ancestors], hints);
    const complaint = `is not a known field${hints.left-- > 0 ? hint(key, { shape, path }, ancestors) : ''}`;
    return [{ is: 'unknown', path: [...path, key], complaint }];
  });
}

/** Guesses why a key is unknown. Wrong letter case is most likely, then wrong indentation, then wrong spelling. */
function hint(key: string, here: StructAtPath, ancestors: readonly StructAtPath[]): string {
  const close = closestMatch(key, here.shape.fieldNames);
  const spellingHint = close === undefined ? '' : `; did you mean "${close}"?`;
  if (close?.toLowerCase() === key.toLowerCase()) return spellingHint;
  const children = here.shape.fieldNames.flatMap((name): StructAtPath[] => {
    const shape = here.shape.field(name);
    return shape?.type === 'struct' ? [{ shape, path: [...here.path, name] }] : [];
  });
  const parent = [...ancestors.slice(0, 1), ...children, ...ancestors.slice(1)].find(({ shape }) =>
    shape.fieldNames.includes(key),
  );
  if (!parent) return spellingHint;
  const location = parent.path.length === 0 ? 'at the top level' : `under ${formatKeyPath(parent.path)}`;
  return `; there is one ${location}, so check its indentation`;
}

function mustBe(wanted: string, value: Json): string {
  const scalar = typeof value === 'string' ? 'a string' : typeof value === 'boolean' ? 'a boolean' : 'a number';
  return `must be ${wanted}, not ${Array.isArray(value) ? 'a list' : isObject(value) ? 'a map' : scalar}`;
}

/** Explains why a value is not a string. Returns undefined for a string. */
export function textComplaint(value: Json): string | undefined {
  if (typeof value === 'string') return undefined;
  return `${mustBe('a string', value)}${typeof value === 'object' ? '' : '; quote it'}`;
}

function scalarComplaint(value: Json, format: ScalarShape['format']): string | undefined {
  const isWhole = typeof value === 'bigint' || Number.isInteger(value);
  const unquote = (form: RegExp): string =>
    typeof value === 'string' && form.test(value) ? '; remove the quotes' : '';
  switch (format) {
    case 'boolean':
      return typeof value === 'boolean' ? undefined : mustBe('true or false', value) + unquote(/^(true|false)$/i);
    case 'integer':
      if (isWhole) return undefined;
      return typeof value === 'number' ? 'must be a whole number' : mustBe('a number', value) + unquote(/^-?\d+$/);
    case 'number':
      return isWhole || typeof value === 'number' ? undefined : mustBe('a number', value) + unquote(/^-?[\d.]+$/);
    case 'intOrString':
      return isWhole || typeof value === 'string' ? undefined : 'must be a whole number or a string';
    case 'quantity':
    case 'resource':
      return quantityNanos(value) === undefined ? 'must be a quantity, such as 2, 500m or 128Mi' : undefined;
    case 'bytes':
      return typeof value === 'string' && canonicalBytes(value) === undefined
        ? 'must be base64, with its padding'
        : textComplaint(value);
    case 'string':
    case 'time':
    case 'microTime':
      return textComplaint(value);
  }
}
