import { entries, own, type Json } from '../json/value.js';
import { keyedItems } from './items.js';
import { isCoarse, recall, remember, sameMemory, type Digest, type Memory } from './memory.js';
import { ANY, childOf, type ListShape, type Shape } from './shape.js';
import { itemStep, type Step } from './steps.js';

/** What the stored field digests say about the value that vcsync last applied. */
export type Past =
  | { readonly is: 'known'; readonly memory: Memory }
  /** The last applied object did not have this field. */
  | { readonly is: 'new' }
  /** The field is inside a collapsed subtree, whose one digest tells only whether anything in the subtree changed. */
  | { readonly is: 'same' | 'changed' }
  /** The live object has no stored digests. */
  | { readonly is: 'unknown' };

/** One field of an object, with its wanted, live and last applied state. */
export interface Field {
  readonly steps: readonly Step[];
  readonly shape: Shape;
  readonly wanted: Json | undefined;
  readonly live: Json | undefined;
  /** The field digests of `wanted`. */
  readonly memory: Memory | undefined;
  readonly past: Past;
  /** The path of the atomic value that contains this field. `managedFields` records the owner at that path. */
  readonly ownedAt?: readonly Step[] | undefined;
  /** True for a map entry or a list item. False for a struct field, which may hold a server default. */
  readonly isEntry?: boolean;
}

/** The items of a keyed list, and the order of their keys in the wanted, live and last applied list. */
export interface Items {
  readonly list: ListShape;
  readonly fields: readonly Field[];
  readonly wantedOrder: readonly string[];
  readonly liveOrder: readonly string[];
  /** Undefined if the stored digests do not record the order. */
  readonly pastOrder: readonly string[] | undefined;
}

/** Whether the wanted value differs from the last applied value. True if that cannot be determined. */
export function hasChanged({ past, memory }: Field, digest: Digest): boolean {
  if (past.is !== 'known') return past.is !== 'same';
  return memory === undefined || !sameMemory(past.memory, memory, digest);
}

/** Returns the last applied state from which the states of a field's children are looked up. */
function pastInside(field: Field, digest: Digest): Past {
  const { past, live, shape } = field;
  if (past.is !== 'known' || typeof past.memory !== 'string') return past;
  if (!hasChanged(field, digest)) return { is: 'same' };
  // If the live value still matches the collapsed digest, it is what we wrote. Digesting it recovers each field.
  const written = remember(live ?? null, shape, digest);
  return typeof written !== 'string' && sameMemory(past.memory, written, digest)
    ? { is: 'known', memory: written }
    : { is: 'changed' };
}

function pastOf(inside: Past, key: string): Past {
  if (inside.is !== 'known') return inside;
  const memory = recall(inside.memory, key);
  return memory === undefined ? { is: 'new' } : { is: 'known', memory };
}

/** Returns each field of a struct, or entry of a map, that is wanted, live or last applied. */
export function childrenOf(field: Field, digest: Digest): Field[] {
  const { steps, shape, wanted, live, memory } = field;
  const inside = pastInside(field, digest);
  const remembered = inside.is === 'known' ? inside.memory : undefined;
  const keys = new Set<string>();
  for (const side of [wanted, live, remembered]) for (const [key] of entries(side)) keys.add(key);
  return [...keys].map((key) => ({
    steps: [...steps, key],
    shape: childOf(shape, key) ?? ANY,
    wanted: own(wanted, key),
    live: own(live, key),
    memory: recall(memory, key),
    past: pastOf(inside, key),
    ownedAt: field.ownedAt ?? (shape.atomic ? steps : undefined),
    isEntry: shape.type !== 'struct',
  }));
}

/** Returns the items of a list. Returns undefined if the field cannot be compared item by item. */
export function itemsOf(field: Field, digest: Digest): Items | undefined {
  const { steps, shape: list, past, ownedAt } = field;
  if (list.type !== 'list' || (field.live === undefined && !list.omitsEmpty)) return undefined;
  const wanted = keyedItems(field.wanted === undefined ? [] : field.wanted, list);
  const live = keyedItems(field.live === undefined ? [] : field.live, list);
  // A list that had a duplicate key at our last write has one digest for the whole list.
  const wasOneValue = past.is === 'known' && typeof past.memory === 'string' && !isCoarse(past.memory);
  if (!wanted || !live || wasOneValue) return undefined;
  const inside = pastInside(field, digest);
  const wantedOrder = [...wanted.keys()];
  const fields = [...new Map([...wanted, ...live])].map(([key, item]) => ({
    steps: [...steps, itemStep(item, list, wantedOrder)],
    shape: list.items,
    wanted: wanted.get(key),
    live: live.get(key),
    memory: recall(field.memory, key),
    past: pastOf(inside, key),
    ownedAt,
    isEntry: true,
  }));
  const pastOrder = inside.is === 'known' ? Object.keys(inside.memory) : inside.is === 'same' ? wantedOrder : undefined;
  return { list, fields, wantedOrder, liveOrder: [...live.keys()], pastOrder };
}
