import { equal, isObject, type Json, type JsonObject } from '../json/value.js';
import { Authorship, type Evidence } from './authorship.js';
import { SERVICE_ACCOUNT } from './defaults.js';
import { childrenOf, hasChanged, itemsOf, type Field, type Items } from './field.js';
import { isCoarse, type Memory } from './memory.js';
import { isMark, liesIn, mayHoldMarks } from './policy.js';
import type { ListShape, Shape } from './shape.js';
import { sharesOf } from './shared-list.js';
import { pathOf, valueAt, type Step } from './steps.js';
import { covers, describe, type FieldDifference } from './values.js';

export type { ComparePolicy } from './policy.js';

export type Edit =
  | { readonly op: 'set'; readonly value: Json }
  /** `also` names a field beside it, from which the server would fill it in again. */
  | { readonly op: 'remove'; readonly also?: string }
  | { readonly op: 'reorder'; readonly list: ListShape; readonly order: readonly string[] };

/** One edit that would bring the live object closer to the wanted one, and why it is due. */
export interface Difference {
  readonly steps: readonly Step[];
  readonly edit: Edit;
  readonly cause: 'source' | 'drift';
  /** Who made the drift. Nobody is named for a field that was removed. */
  readonly writer?: string | undefined;
  readonly fields: readonly FieldDifference[];
}

export interface DiffInput extends Evidence {
  /** Normalized. */
  readonly live: JsonObject;
  readonly shape: Shape;
  /** The memory of `wanted`. */
  readonly memory: Memory;
  /** The memory on the live object. Without one, every wanted field counts as changed. */
  readonly stored: Memory | undefined;
}

export interface Diff {
  readonly differences: readonly Difference[];
  /** The source changed in a way that the live object meets already, but that its memory must learn. */
  readonly memoryIsStale: boolean;
}

/** Compares by meaning, and tells a change at the source from drift and from what admission did to our own write. */
export function diff(input: DiffInput): Diff {
  const { shape, wanted, live, memory, stored } = input;
  const walk = new Walk(input);
  const past = stored === undefined ? ({ is: 'unknown' } as const) : ({ is: 'known', memory: stored } as const);
  walk.visit({ steps: [], shape, wanted, live, memory, past });
  return { differences: walk.differences, memoryIsStale: walk.memoryIsStale || stored === undefined };
}

class Walk {
  readonly differences: Difference[] = [];
  memoryIsStale = false;
  private readonly authorship: Authorship;

  constructor(private readonly evidence: Evidence) {
    this.authorship = new Authorship(evidence);
  }

  visit(field: Field): void {
    const { wanted, live, past } = field;
    const { policy, digest } = this.evidence;
    if (past.is === 'known' && wanted !== undefined && equal(wanted, live) && !hasChanged(field, digest)) return;
    if (liesIn(policy.ignored, field.steps) && !isMark(field.steps)) {
      if (hasChildren(field) && mayHoldMarks(field.steps)) this.visitChildren(field);
      return;
    }
    if (past.is === 'known' && isCoarse(past.memory) && hasChanged(field, digest)) this.memoryIsStale = true;
    if (wanted === undefined) {
      this.visitUnwanted(field);
    } else if (hasChildren(field)) {
      this.visitChildren(field);
    } else {
      const items = itemsOf(field, digest);
      if (items) this.visitItems(field, items);
      else this.visitValue(field, wanted);
    }
  }

  private visitChildren(field: Field): void {
    for (const child of childrenOf(field, this.evidence.digest)) this.visit(child);
  }

  /** Nobody owns the order of a keyed list, so it is mended only when the source has changed it. */
  private visitItems({ steps }: Field, { list, fields, wantedOrder, liveOrder, pastOrder }: Items): void {
    for (const item of fields) this.visit(item);
    if (pastOrder && equal([...pastOrder], [...wantedOrder])) return;
    if (pastOrder) this.memoryIsStale = true;
    if (list.identity === 'value' || sameOrder(wantedOrder, liveOrder)) return;
    const [before, after] = [liveOrder, wantedOrder].map((keys) => keys.map((key) => key.slice(1)));
    const edit = { op: 'reorder', list, order: wantedOrder } as const;
    this.differences.push({ steps, edit, cause: 'source', fields: [{ path: pathOf(steps), before, after }] });
  }

  /** A value that is written whole: a scalar, a list without keys, or a struct that the live object lacks. */
  private visitValue(field: Field, wanted: Json): void {
    const changed = hasChanged(field, this.evidence.digest);
    const { ours, theirs } = sharesOf(field, this.evidence);
    if (this.meets(ours, wanted, field, changed)) {
      if (changed && !this.isSpelledOutDefault(field)) this.memoryIsStale = true;
    } else if (changed || !this.authorship.isOurs(field)) {
      const value = Array.isArray(wanted) ? [...wanted, ...theirs] : wanted;
      this.add(field, { op: 'set', value }, changed ? 'source' : 'drift');
    }
  }

  private meets(live: Json | undefined, wanted: Json, field: Field, changed: boolean): boolean {
    const { past, steps, shape } = field;
    if (equal(live, wanted)) return true;
    // A null in a map is stored as '' by a create, and dropped by `kubectl apply`.
    if (live === undefined) return wanted === '' && valueAt(this.evidence.spelled, steps) === null;
    // Where a value that we wrote has changed, what the live one holds beyond it may be a dropped field, not a default.
    const weWroteIt = past.is === 'unknown' ? this.authorship.isOurs(field) : past.is !== 'new';
    return !(changed && weWroteIt) && covers(live, wanted, shape);
  }

  /** A default that is now spelled out needs no memory: were it dropped again, it would stay as it is. */
  private isSpelledOutDefault(field: Field): boolean {
    return (
      field.past.is === 'new' &&
      field.isEntry !== true &&
      this.evidence.ownership.tracksUs &&
      this.authorship.writerOf(field) === undefined
    );
  }

  private visitUnwanted(field: Field): void {
    const { past, live, shape } = field;
    if (past.is === 'known') this.memoryIsStale = true;
    if (live === undefined) return;
    const items = itemsOf(field, this.evidence.digest);
    // Where the server does not tell an empty container from none, there is nothing to remove but its contents.
    if ((items || isObject(live)) && (shape.omitsEmpty || this.authorship.isShared(field))) {
      if (items) this.visitItems(field, items);
      else this.visitChildren(field);
    } else if (this.authorship.isDropped(field)) {
      const { theirs } = sharesOf(field, this.evidence);
      if (theirs.length === 0) this.add(field, removalOf(field), 'source');
      else if (!equal([...theirs], live)) this.add(field, { op: 'set', value: [...theirs] }, 'source');
    } else if (past.is !== 'known' && this.authorship.isIntruder(field)) {
      this.add(field, removalOf(field), 'drift');
    }
  }

  private add(field: Field, edit: Edit, cause: Difference['cause']): void {
    const { steps, live, shape } = field;
    const fields = describe(edit.op === 'set' ? edit.value : undefined, live, shape, pathOf(steps));
    const writer = cause === 'drift' ? this.authorship.writerOf(field) : undefined;
    this.differences.push({ steps, edit, cause, writer, fields });
  }
}

/** Whether it is compared key by key, and not as one value. */
function hasChildren({ wanted, live, shape }: Field): boolean {
  return isObject(wanted) && (isObject(live) || (live === undefined && shape.omitsEmpty === true));
}

/** The default account is left to come back: it means what none does, and a Pod would refuse to lose it. */
function removalOf({ shape: { formerName }, live }: Field): Edit {
  return formerName === undefined || live === SERVICE_ACCOUNT.default
    ? { op: 'remove' }
    : { op: 'remove', also: formerName };
}

/** Whether the keys that both have come in the same order. */
function sameOrder(a: readonly string[], b: readonly string[]): boolean {
  const [inA, inB] = [new Set(a), new Set(b)];
  return equal(
    a.filter((key) => inB.has(key)),
    b.filter((key) => inA.has(key)),
  );
}
