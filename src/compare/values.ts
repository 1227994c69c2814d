import { EVERY, type FieldPath } from '../json/path.js';
import { entries, equal, isObject, listAt, own, type Json } from '../json/value.js';
import { usesMatchLabelKeys } from './defaults.js';
import { ANY, childOf, type Shape } from './shape.js';

/** One field whose value differs, as it is shown to users. */
export interface FieldDifference {
  readonly path: FieldPath;
  readonly before: Json | undefined;
  readonly after: Json | undefined;
}

/** Which fields are ignored if only the live value has them. */
type IgnoredExtras = 'none' | 'defaults' | 'all';

function mayBeDefault(parent: Shape, field: Shape): boolean {
  if (parent.type !== 'struct') return false;
  // A custom resource's defaults are all in its schema.
  return field.typed ? field.type === 'scalar' || field.filledIn === true : field.default !== undefined;
}

/** Finds the innermost fields in which `live` does not match `wanted`. */
function findDifferences(
  wanted: Json | undefined,
  live: Json | undefined,
  shape: Shape,
  path: FieldPath,
  ignoredExtras: IgnoredExtras,
): FieldDifference[] {
  if (wanted === live) return [];
  const whole = [{ path, before: live, after: wanted }];
  if (shape.type === 'list' && Array.isArray(wanted) && Array.isArray(live) && wanted.length === live.length) {
    const inner = wanted.flatMap((item, index) =>
      findDifferences(item, live[index], shape.items, [...path, EVERY], ignoredExtras),
    );
    return inner.length > 0 && shape.items.type === 'scalar' ? whole : inner;
  }
  const [after, before] = shape.omitsEmpty ? [wanted ?? {}, live ?? {}] : [wanted, live];
  if (!isObject(after) || !isObject(before)) return equal(wanted, live) ? [] : whole;
  const keys = new Set([...entries(after), ...entries(before)].map(([key]) => key));
  return [...keys].flatMap((key) => {
    const child = childOf(shape, key) ?? ANY;
    const isIgnored = ignoredExtras === 'all' || (ignoredExtras === 'defaults' && mayBeDefault(shape, child));
    if (own(after, key) === undefined && isIgnored) return [];
    const isExtended = ignoredExtras !== 'none' && key === 'labelSelector' && usesMatchLabelKeys(after);
    const found = isExtended ? withoutAddedExpressions(own(before, key), own(after, key)) : own(before, key);
    const inside = ignoredExtras === 'defaults' && child.filledIn ? 'all' : ignoredExtras;
    return findDifferences(own(after, key), found, child, [...path, key], inside);
  });
}

/** Returns a live selector without the expressions that the server appended after the wanted ones. */
function withoutAddedExpressions(live: Json | undefined, wanted: Json | undefined): Json | undefined {
  if (!isObject(live)) return live;
  const kept = listAt(live, 'matchExpressions').slice(0, listAt(wanted, 'matchExpressions').length);
  return { ...live, matchExpressions: kept.length > 0 ? kept : undefined };
}

/** Whether `live` equals `wanted`, apart from fields that the server may have defaulted. */
export function matchesWithDefaults(live: Json | undefined, wanted: Json, shape: Shape): boolean {
  return findDifferences(wanted, live, shape, [], 'defaults').length === 0;
}

/**
 * Lists the fields that differ inside a value that is written as a whole. Defaults are listed only if nothing else
 * differs.
 */
export function differingFields(
  wanted: Json | undefined,
  live: Json | undefined,
  shape: Shape,
  path: FieldPath,
): FieldDifference[] {
  const found = findDifferences(wanted, live, shape, path, 'defaults');
  return found.length > 0 ? found : findDifferences(wanted, live, shape, path, 'none');
}
