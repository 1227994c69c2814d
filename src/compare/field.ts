import { entries, own, type Json } from '../json/value.js';
import { keyedItems } from './list-items.js';
import {
  isCollapsed,
  digestsAt,
  digestFields,
  sameDigests,
  type DigestFunction,
  type FieldDigests,
} from './field-digests.js';
import { ANY, childOf, type ListShape, type Shape } from './shape.js';
import { itemStep, type PathStep } from './path-steps.js';

/** What the stored field digests say about the value that vcsync last applied. */
export type LastApplied =
  | { readonly is: 'recorded'; readonly digests: FieldDigests }
  /** The last applied object did not have this field. */
  | { readonly is: 'absent' }
  /** The field is inside a collapsed subtree, whose one digest tells only whether anything in the subtree changed. */
  | { readonly is: 'subtreeUnchanged' | 'subtreeChanged' }
  /** The live object has no stored digests. */
  | { readonly is: 'noDigests' };

/** One field of an object, with its wanted, live and last applied state. */
export interface ComparedField {
  readonly steps: readonly PathStep[];
  readonly shape: Shape;
  readonly wanted: Json | undefined;
  readonly live: Json | undefined;
  /** The field digests of `wanted`. */
  readonly digests: FieldDigests | undefined;
  readonly lastApplied: LastApplied;
  /** The path of the atomic value that contains this field. `managedFields` records the owner at that path. */
  readonly atomicParent?: readonly PathStep[] | undefined;
  /** True for a map entry or a list item. False for a struct field, which may hold a server default. */
  readonly isEntry?: boolean;
}

/** The items of a keyed list, and the order of their keys in the wanted, live and last applied list. */
export interface ComparedItems {
  readonly list: ListShape;
  readonly fields: readonly ComparedField[];
  readonly wantedOrder: readonly string[];
  readonly liveOrder: readonly string[];
  /** Undefined if the stored digests do not record the order. */
  readonly lastAppliedOrder: readonly string[] | undefined;
}

/** Whether the wanted value differs from the last applied value. True if that cannot be determined. */
export function hasChanged({ lastApplied, digests }: ComparedField, digest: DigestFunction): boolean {
  if (lastApplied.is !== 'recorded') return lastApplied.is !== 'subtreeUnchanged';
  return digests === undefined || !sameDigests(lastApplied.digests, digests, digest);
}

/** Returns the last applied state from which the states of a field's children are looked up. */
function lastAppliedOfChildren(field: ComparedField, digest: DigestFunction): LastApplied {
  const { lastApplied, live, shape } = field;
  if (lastApplied.is !== 'recorded' || typeof lastApplied.digests !== 'string') return lastApplied;
  if (!hasChanged(field, digest)) return { is: 'subtreeUnchanged' };
  // If the live value still matches the collapsed digest, it is what we wrote. Digesting it recovers each field.
  const written = digestFields(live ?? null, shape, digest);
  return typeof written !== 'string' && sameDigests(lastApplied.digests, written, digest)
    ? { is: 'recorded', digests: written }
    : { is: 'subtreeChanged' };
}

function lastAppliedAt(parentState: LastApplied, key: string): LastApplied {
  if (parentState.is !== 'recorded') return parentState;
  const digests = digestsAt(parentState.digests, key);
  return digests === undefined ? { is: 'absent' } : { is: 'recorded', digests };
}

/** Returns each field of a struct, or entry of a map, that is wanted, live or last applied. */
export function childrenOf(field: ComparedField, digest: DigestFunction): ComparedField[] {
  const { steps, shape, wanted, live, digests } = field;
  const parentState = lastAppliedOfChildren(field, digest);
  const stored = parentState.is === 'recorded' ? parentState.digests : undefined;
  const keys = new Set<string>();
  for (const side of [wanted, live, stored]) for (const [key] of entries(side)) keys.add(key);
  return [...keys].map((key) => ({
    steps: [...steps, key],
    shape: childOf(shape, key) ?? ANY,
    wanted: own(wanted, key),
    live: own(live, key),
    digests: digestsAt(digests, key),
    lastApplied: lastAppliedAt(parentState, key),
    atomicParent: field.atomicParent ?? (shape.atomic ? steps : undefined),
    isEntry: shape.type !== 'struct',
  }));
}

/** Returns the items of a list. Returns undefined if the field cannot be compared item by item. */
export function itemsOf(field: ComparedField, digest: DigestFunction): ComparedItems | undefined {
  const { steps, shape: list, lastApplied, atomicParent } = field;
  if (list.type !== 'list' || (field.live === undefined && !list.omitsEmpty)) return undefined;
  const wanted = keyedItems(field.wanted === undefined ? [] : field.wanted, list);
  const live = keyedItems(field.live === undefined ? [] : field.live, list);
  // A list that had a duplicate key at our last write has one digest for the whole list.
  const wasOneValue =
    lastApplied.is === 'recorded' && typeof lastApplied.digests === 'string' && !isCollapsed(lastApplied.digests);
  if (!wanted || !live || wasOneValue) return undefined;
  const parentState = lastAppliedOfChildren(field, digest);
  const wantedOrder = [...wanted.keys()];
  const fields = [...new Map([...wanted, ...live])].map(([key, item]) => ({
    steps: [...steps, itemStep(item, list, wantedOrder)],
    shape: list.items,
    wanted: wanted.get(key),
    live: live.get(key),
    digests: digestsAt(field.digests, key),
    lastApplied: lastAppliedAt(parentState, key),
    atomicParent,
    isEntry: true,
  }));
  const lastAppliedOrder =
    parentState.is === 'recorded'
      ? Object.keys(parentState.digests)
      : parentState.is === 'subtreeUnchanged'
        ? wantedOrder
        : undefined;
  return { list, fields, wantedOrder, liveOrder: [...live.keys()], lastAppliedOrder };
}
