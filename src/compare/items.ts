import { stableJson } from '../json/text.js';
import { own, type Json } from '../json/value.js';
import { childOf, type ListShape, type Shape } from './shape.js';

/** What identifies a list item, as `managedFields` has it: its key fields with their defaults, or its value. */
export function identityOf(item: Json, { identity, items }: ListShape): Json {
  if (identity === undefined || identity === 'value') return item;
  return Object.fromEntries(
    identity.map((field) => [field, own(item, field) ?? childOf(items, field)?.default ?? null]),
  );
}

/** A short name for an item, such as `=app` or `=80/TCP`. It is part of the stored memory format. */
export function itemKey(item: Json, shape: ListShape): string {
  const identity = identityOf(item, shape);
  const parts =
    typeof shape.identity === 'object' ? shape.identity.map((field) => own(identity, field) ?? null) : [identity];
  return `=${parts.map((part) => (typeof part === 'string' ? part : stableJson(part))).join('/')}`;
}

/** The items by key, in order. Undefined where the list is one value: it has no keys, or repeats one. */
export function keyedItems(value: Json | undefined, shape: Shape): Map<string, Json> | undefined {
  if (shape.type !== 'list' || shape.identity === undefined || !Array.isArray(value)) return undefined;
  const items = new Map(value.map((item) => [itemKey(item, shape), item]));
  return items.size === value.length ? items : undefined;
}
