import { EVERY, type FieldPath } from '../json/path.js';
import { entries, equal, isObject, own, type Json } from '../json/value.js';
import { ANY, childOf, type Shape } from './shape.js';

/** One field whose value differs, as it is shown to users. */
export interface FieldDifference {
  readonly path: FieldPath;
  readonly before: Json | undefined;
  readonly after: Json | undefined;
}

/** The innermost fields where `live` does not hold `wanted`. With `extras`, also struct fields that only `live` has. */
function differing(
  wanted: Json | undefined,
  live: Json | undefined,
  shape: Shape,
  path: FieldPath,
  extras: boolean,
): FieldDifference[] {
  if (equal(wanted, live)) return [];
  if (shape.type === 'list' && Array.isArray(wanted) && Array.isArray(live) && wanted.length === live.length) {
    const inner = wanted.flatMap((item, index) => differing(item, live[index], shape.items, [...path, EVERY], extras));
    return inner.length > 0 && shape.items.type === 'scalar' ? [{ path, before: live, after: wanted }] : inner;
  }
  const [after, before] = shape.type === 'map' || shape.omitsEmpty ? [wanted ?? {}, live ?? {}] : [wanted, live];
  if (!isObject(after) || !isObject(before)) return [{ path, before: live, after: wanted }];
  const keys = new Set(
    [...entries(after), ...(extras || shape.type !== 'struct' ? entries(before) : [])].map(([key]) => key),
  );
  return [...keys].flatMap((key) =>
    differing(own(after, key), own(before, key), childOf(shape, key) ?? ANY, [...path, key], extras),
  );
}

/** Whether `live` is `wanted` plus, at most, struct fields that the server may have defaulted. */
export function covers(live: Json | undefined, wanted: Json, shape: Shape): boolean {
  return differing(wanted, live, shape, [], false).length === 0;
}

/** Names what differs inside a value that is written whole. Defaults are named only where nothing else differs. */
export function describe(
  wanted: Json | undefined,
  live: Json | undefined,
  shape: Shape,
  path: FieldPath,
): FieldDifference[] {
  const found = differing(wanted, live, shape, path, false);
  return found.length > 0 ? found : differing(wanted, live, shape, path, true);
}
