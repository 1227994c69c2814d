import { stableJson } from '../json/text.js';
import type { Json } from '../json/value.js';
import type { Evidence } from './authorship.js';
import { hasChanged, type Field } from './field.js';
import { itemKey } from './items.js';
import { leafOf, lengthOf, recall } from './memory.js';
import type { ListShape } from './shape.js';
import { itemStep } from './steps.js';
import { covers } from './values.js';

/** Admission plugins and controllers routinely append to these lists, so that is not drift even in a manifest. */
const ADDED_TO = new Set<unknown>(['tolerations', 'taints']);

/** A live value, split into our part and the list items of other managers. */
export interface Shares {
  /** The part that is compared with the wanted value. */
  readonly ours: Json | undefined;
  /** The items that others added. A write of the whole list must include them. */
  readonly theirs: readonly Json[];
}

/** Splits a live value that is written as a whole. Only a list can have a part that belongs to other managers. */
export function sharesOf(field: Field, evidence: Evidence): Shares {
  const { shape, live } = field;
  const wanted = field.wanted === undefined ? [] : field.wanted;
  if (!Array.isArray(live) || !Array.isArray(wanted)) return { ours: live, theirs: [] };
  if (shape.type === 'list' && shape.identity !== undefined && !field.ownedAt) {
    const isTheirs = foreignItemTest(field, wanted, shape, evidence);
    return { ours: live.filter((item) => !isTheirs(item)), theirs: live.filter(isTheirs) };
  }
  const length = lengthOfOurs(field, wanted, live, evidence);
  const appended = live.slice(length);
  if (appended.length === 0) return { ours: live, theirs: [] };
  // If the source now wants an item that someone else appended, the item becomes ours.
  const taken = new Set(wanted.map(stableJson));
  const theirs = appended.filter((item) => !taken.has(stableJson(item)));
  const isInPlace = covers(live.slice(0, wanted.length), wanted, shape);
  return { ours: live.slice(0, isInPlace ? Math.max(length, wanted.length) : length), theirs };
}

/** For a keyed list with a duplicate key. An item belongs to someone else if its key is not wanted and never was. */
function foreignItemTest(field: Field, wanted: Json[], list: ListShape, evidence: Evidence): (item: Json) => boolean {
  const { past, steps } = field;
  const keys = new Set(wanted.map((item) => itemKey(item, list)));
  const mayHaveDropped = past.is !== 'new' && hasChanged(field, evidence.digest);
  return (item) => {
    const step = itemStep(item, list);
    if (keys.has(step.key)) return false;
    if (!mayHaveDropped) return true;
    if (past.is === 'known' && typeof past.memory !== 'string') return recall(past.memory, step.key) === undefined;
    const { ownership } = evidence;
    return ownership.tracksUs && !ownership.isOurs([...steps, step]);
  };
}

/** Counts our items at the start of an atomic list. All items are ours unless the rest were provably appended. */
function lengthOfOurs(field: Field, wanted: Json[], live: Json[], { policy, digest }: Evidence): number {
  const { past, shape, steps } = field;
  const isAddedTo = ADDED_TO.has(steps.at(-1));
  if (policy.style !== 'copy' && !isAddedTo) return live.length;
  const startsAsWanted = covers(live.slice(0, wanted.length), wanted, shape);
  if (!hasChanged(field, digest)) return startsAsWanted ? wanted.length : live.length;
  if (past.is === 'known' && typeof past.memory === 'string') {
    const length = lengthOf(past.memory) ?? live.length;
    return leafOf(live.slice(0, length), digest) === past.memory ? length : live.length;
  }
  // Without a digest of what we wrote, a longer list counts as a different list, unless others routinely append to it.
  if (isAddedTo && past.is === 'new') return 0;
  return isAddedTo && past.is === 'unknown' && startsAsWanted ? wanted.length : live.length;
}
