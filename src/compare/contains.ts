import { equal, isObject, own, type Json } from '../json/value.js';
import { keyedItems } from './list-items.js';
import { ANY, childOf, type Shape } from './shape.js';

/** Whether `live` has every field of `wanted` with exactly the wanted value. It may have further fields and items. */
export function containsWanted(live: Json | undefined, wanted: Json | undefined, shape: Shape): boolean {
  if (isObject(wanted) && isObject(live)) {
    return Object.keys(wanted).every(
      (key) => wanted[key] === undefined || containsWanted(own(live, key), wanted[key], childOf(shape, key) ?? ANY),
    );
  }
  if (equal(wanted, live)) return true;
  const [wantedItems, liveItems] = [keyedItems(wanted, shape), keyedItems(live, shape)];
  if (!wantedItems || !liveItems || shape.type !== 'list') return false;
  return [...wantedItems].every(([key, item]) => containsWanted(liveItems.get(key), item, shape.items));
}
