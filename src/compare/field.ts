import { entries, own, type Json } from '../json/value.js';
import { keyedItems } from './items.js';
import { isCoarse, recall, remember, sameMemory, type Digest, type Memory } from './memory.js';
import { ANY, childOf, type ListShape, type Shape } from './shape.js';
import { itemStep, type Step } from './steps.js';

/** What the stored memory says of a value. */
export type Past =
  | { readonly is: 'known'; readonly memory: Memory }
  /** It was not wanted. */
  | { readonly is: 'new' }
  /** It lies under a coarse digest, which tells only whether anything beneath it has changed. */
  | { readonly is: 'same' | 'changed' }
  /** The live object has no memory. */
  | { readonly is: 'unknown' };

/** One place in an object, as it is wanted, as it is live, and as it was wanted before. */
export interface Field {
  readonly steps: readonly Step[];
  readonly shape: Shape;
  readonly wanted: Json | undefined;
  readonly live: Json | undefined;
  /** The memory of `wanted`. */
  readonly memory: Memory | undefined;
  readonly past: Past;
  /** The atomic value that this one lies in, which is where `managedFields` names its owner. */
  readonly ownedAt?: readonly Step[] | undefined;
  /** An entry of a map or an item of a list, as against a field of a struct, which may be a default. */
  readonly isEntry?: boolean;
}

/** A keyed list's items, and their keys in each order. */
export interface Items {
  readonly list: ListShape;
  readonly fields: readonly Field[];
  readonly wantedOrder: readonly string[];
  readonly liveOrder: readonly string[];
  /** Undefined where it is not remembered. */
  readonly pastOrder: readonly string[] | undefined;
}

/** Whether what is wanted here is, or may be, other than what was. */
export function hasChanged({ past, memory }: Field, digest: Digest): boolean {
  if (past.is !== 'known') return past.is !== 'same';
  return memory === undefined || !sameMemory(past.memory, memory, digest);
}

/** The past of what lies inside a field. */
function pastInside(field: Field, digest: Digest): Past {
  const { past, live, shape } = field;
  if (past.is !== 'known' || typeof past.memory !== 'string') return past;
  if (!hasChanged(field, digest)) return { is: 'same' };
  // A live value that still has the coarse digest is what we wrote, and so gives the detail back.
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

/** The fields of a struct or the entries of a map: those that are wanted, live or remembered. */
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

/** Undefined where the field is not a list that can be compared item by item. */
export function itemsOf(field: Field, digest: Digest): Items | undefined {
  const { steps, shape: list, past, ownedAt } = field;
  if (list.type !== 'list' || (field.live === undefined && !list.omitsEmpty)) return undefined;
  const wanted = keyedItems(field.wanted === undefined ? [] : field.wanted, list);
  const live = keyedItems(field.live === undefined ? [] : field.live, list);
  // A list that repeated a key when we last wrote it is remembered as one value.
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
