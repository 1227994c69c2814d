import { stableJson } from '../json/text.js';
import type { Json } from '../json/value.js';
import type { DiffContext } from './authorship.js';
import { hasChanged, type ComparedField } from './field.js';
import { itemKey } from './list-items.js';
import { leafDigest, listLengthOf, digestsAt } from './field-digests.js';
import type { ListShape } from './shape.js';
import { itemStep } from './path-steps.js';
import { matchesWithDefaults } from './values.js';

/** Admission plugins and controllers routinely append to these lists, so that is not drift even in a manifest. */
const APPENDED_BY_OTHERS = new Set<unknown>(['tolerations', 'taints']);

/** A live value, split into our part and the list items of other managers. */
export interface SplitValue {
  /** The part that is compared with the wanted value. */
  readonly ours: Json | undefined;
  /** The items that others added. A write of the whole list must include them. */
  readonly theirs: readonly Json[];
}

/** Splits a live value that is written as a whole. Only a list can have a part that belongs to other managers. */
export function splitByOwner(field: ComparedField, context: DiffContext): SplitValue {
  const { shape, live } = field;
  const wanted = field.wanted === undefined ? [] : field.wanted;
  if (!Array.isArray(live) || !Array.isArray(wanted)) return { ours: live, theirs: [] };
  if (shape.type === 'list' && shape.identity !== undefined && !field.atomicParent) {
    const isTheirs = foreignItemTest(field, wanted, shape, context);
    return { ours: live.filter((item) => !isTheirs(item)), theirs: live.filter(isTheirs) };
  }
  const length = lengthOfOurs(field, wanted, live, context);
  const appended = live.slice(length);
  if (appended.length === 0) return { ours: live, theirs: [] };
  // If the source now wants an item that someone else appended, the item becomes ours.
  const taken = new Set(wanted.map(stableJson));
  const theirs = appended.filter((item) => !taken.has(stableJson(item)));
  const isInPlace = matchesWithDefaults(live.slice(0, wanted.length), wanted, shape);
  return { ours: live.slice(0, isInPlace ? Math.max(length, wanted.length) : length), theirs };
}

/**
 * Returns a test for the items of others in a keyed list that has a duplicate key. An item belongs to someone else if
 * its key is not wanted and never was.
 */
function foreignItemTest(
  field: ComparedField,
  wanted: Json[],
  list: ListShape,
  context: DiffContext,
): (item: Json) => boolean {
  const { lastApplied, steps } = field;
  const keys = new Set(wanted.map((item) => itemKey(item, list)));
  const mayHaveDropped = lastApplied.is !== 'absent' && hasChanged(field, context.digest);
  return (item) => {
    const step = itemStep(item, list);
    if (keys.has(step.key)) return false;
    if (!mayHaveDropped) return true;
    if (lastApplied.is === 'recorded' && typeof lastApplied.digests !== 'string')
      return digestsAt(lastApplied.digests, step.key) === undefined;
    const { ownership } = context;
    return ownership.hasOurEntry && !ownership.isOurs([...steps, step]);
  };
}

/** Counts our items at the start of an atomic list. All items are ours unless the rest were provably appended. */
function lengthOfOurs(field: ComparedField, wanted: Json[], live: Json[], { policy, digest }: DiffContext): number {
  const { lastApplied, shape, steps } = field;
  const isAppendedByOthers = APPENDED_BY_OTHERS.has(steps.at(-1));
  if (policy.style !== 'copy' && !isAppendedByOthers) return live.length;
  const startsAsWanted = matchesWithDefaults(live.slice(0, wanted.length), wanted, shape);
  if (!hasChanged(field, digest)) return startsAsWanted ? wanted.length : live.length;
  if (lastApplied.is === 'recorded' && typeof lastApplied.digests === 'string') {
    const length = listLengthOf(lastApplied.digests) ?? live.length;
    return leafDigest(live.slice(0, length), digest) === lastApplied.digests ? length : live.length;
  }
  // Without a digest of what we wrote, a longer list counts as a different list, unless others routinely append to it.
  if (isAppendedByOthers && lastApplied.is === 'absent') return 0;
  return isAppendedByOthers && lastApplied.is === 'noDigests' && startsAsWanted ? wanted.length : live.length;
}
