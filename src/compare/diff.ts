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
  /** `also` names a sibling field that must be removed too, because the server would restore this field from it. */
  | { readonly op: 'remove'; readonly also?: string }
  | { readonly op: 'reorder'; readonly list: ListShape; readonly order: readonly string[] };

/** One edit that brings the live object closer to the wanted object, with its cause. */
export interface Difference {
  readonly steps: readonly Step[];
  readonly edit: Edit;
  readonly cause: 'source' | 'drift';
  /** The field manager that caused the drift. `managedFields` does not record who removed a field. */
  readonly writer?: string | undefined;
  readonly fields: readonly FieldDifference[];
}

export interface DiffInput extends Evidence {
  /** The live object, normalized. */
  readonly live: JsonObject;
  readonly shape: Shape;
  /** The field digests of `wanted`. */
  readonly memory: Memory;
  /** The field digests from the live object's annotation. Without them, every wanted field counts as changed. */
  readonly stored: Memory | undefined;
}

export interface Diff {
  readonly differences: readonly Difference[];
  /** The source changed and the live object already matches it, but the stored digests must still be updated. */
  readonly memoryIsStale: boolean;
}

/**
 * Compares two objects semantically, and distinguishes a change in the source from drift and from changes that
 * admission made to our own write.
 */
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

  /** No field manager owns the order of a keyed list, so the order is corrected only when the source changes it. */
  private visitItems({ steps }: Field, { list, fields, wantedOrder, liveOrder, pastOrder }: Items): void {
    for (const item of fields) this.visit(item);
    if (pastOrder && equal([...pastOrder], [...wantedOrder])) return;
    if (pastOrder) this.memoryIsStale = true;
    if (list.identity === 'value' || sameOrder(wantedOrder, liveOrder)) return;
    const [before, after] = [liveOrder, wantedOrder].map((keys) => keys.map((key) => key.slice(1)));
    const edit = { op: 'reorder', list, order: wantedOrder } as const;
    this.differences.push({ steps, edit, cause: 'source', fields: [{ path: pathOf(steps), before, after }] });
  }

  /** Compares a value that is written as a whole: a scalar, an atomic list, or a struct that the live object lacks. */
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
    // For a null in a map, a create stores '' and `kubectl apply` stores nothing. Both match the null.
    if (live === undefined) return wanted === '' && valueAt(this.evidence.spelled, steps) === null;
    // If we wrote this value and the source has changed it, extra live fields may be ones that the source dropped. They
    // cannot be accepted as defaults.
    const weWroteIt = past.is === 'unknown' ? this.authorship.isOurs(field) : past.is !== 'new';
    return !(changed && weWroteIt) && covers(live, wanted, shape);
  }

  /**
   * Whether the source now states a value that the server had defaulted. The field needs no digest, because removing it
   * from the source again would not change the live object.
   */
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
    // If the server treats an empty container as absent, or others have fields in it, remove only its contents.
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

/** Whether the field is compared key by key, and not as one value. */
function hasChildren({ wanted, live, shape }: Field): boolean {
  return isObject(wanted) && (isObject(live) || (live === undefined && shape.omitsEmpty === true));
}

/**
 * Builds the edit that removes a field. For the `default` ServiceAccount the deprecated field is kept: it means the
 * same as no ServiceAccount, and the server rejects its removal from a Pod.
 */
function removalOf({ shape: { formerName }, live }: Field): Edit {
  return formerName === undefined || live === SERVICE_ACCOUNT.default
    ? { op: 'remove' }
    : { op: 'remove', also: formerName };
}

/** Whether the keys that both lists share are in the same order. */
function sameOrder(a: readonly string[], b: readonly string[]): boolean {
  const [inA, inB] = [new Set(a), new Set(b)];
  return equal(
    a.filter((key) => inB.has(key)),
    b.filter((key) => inA.has(key)),
  );
}
