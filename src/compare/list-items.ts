import { stableJson } from '../json/text.js';
import { own, type Json } from '../json/value.js';
import { childOf, type ListShape, type Shape } from './shape.js';

/** Returns what identifies a list item in `managedFields`: its key fields with their defaults, or its whole value. */
export function identityOf(item: Json, { identity, items }: ListShape): Json {
  if (identity === undefined || identity === 'value') return item;
  return Object.fromEntries(
    identity.map((field) => [field, own(item, field) ?? childOf(items, field)?.default ?? null]),
  );
}

/** Returns a short key for a list item, such as `=app` or `=80/TCP`. These keys are stored in the field digests. */
export function itemKey(item: Json, shape: ListShape): string {
  const identity = identityOf(item, shape);
  const parts =
    typeof shape.identity === 'object' ? shape.identity.map((field) => own(identity, field) ?? null) : [identity];
  return `=${parts.map((part) => (typeof part === 'string' ? part : stableJson(part))).join('/')}`;
}

/** Indexes a list's items by key, in order. Returns undefined if the list is atomic or has a duplicate key. */
export function keyedItems(value: Json | undefined, shape: Shape): Map<string, Json> | undefined {
  if (shape.type !== 'list' || shape.identity === undefined || !Array.isArray(value)) return undefined;
  const items = new Map(value.map((item) => [itemKey(item, shape), item]));
  return items.size === value.length ? items : undefined;
}
