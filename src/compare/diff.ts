import { equal, isObject, type Json, type JsonObject } from '../json/value.js';
import { Authorship, type DiffContext } from './authorship.js';
import { SERVICE_ACCOUNT_FIELD } from './defaults.js';
import { childrenOf, hasChanged, itemsOf, type ComparedField, type ComparedItems } from './field.js';
import { isCollapsed, type FieldDigests } from './field-digests.js';
import { isVcsyncMetadata, isUnderAny, mayContainVcsyncMetadata } from './policy.js';
import type { ListShape, Shape } from './shape.js';
import { splitByOwner } from './shared-list.js';
import { pathOf, valueAt, type PathStep } from './path-steps.js';
import { matchesWithDefaults, differingFields, type FieldDifference } from './values.js';

export type { ComparePolicy } from './policy.js';

export type FieldEdit =
  | { readonly op: 'set'; readonly value: Json }
  /** `also` names a sibling field that must be removed too, because the server would restore this field from it. */
  | { readonly op: 'remove'; readonly also?: string }
  | { readonly op: 'reorder'; readonly list: ListShape; readonly order: readonly string[] };

/** One edit that brings the live object closer to the wanted object, with its cause. */
export interface DiffEntry {
  readonly steps: readonly PathStep[];
  readonly edit: FieldEdit;
  readonly cause: 'source' | 'drift';
  /** The field manager that caused the drift. `managedFields` does not record who removed a field. */
  readonly writer?: string | undefined;
  readonly fields: readonly FieldDifference[];
}

export interface DiffInput extends DiffContext {
  /** The live object, normalized. */
  readonly live: JsonObject;
  readonly shape: Shape;
  /** The field digests of `wanted`. */
  readonly digests: FieldDigests;
  /** The field digests from the live object's annotation. Without them, every wanted field counts as changed. */
  readonly stored: FieldDigests | undefined;
}

export interface Diff {
  readonly differences: readonly DiffEntry[];
  /** The source changed and the live object already matches it, but the stored digests must still be updated. */
  readonly digestsAreStale: boolean;
}

/**
 * Compares two objects semantically, and distinguishes a change in the source from drift and from changes that
 * admission made to our own write.
 */
export function diff(input: DiffInput): Diff {
  const { shape, wanted, live, digests, stored } = input;
  const visitor = new DiffVisitor(input);
  const lastApplied =
    stored === undefined ? ({ is: 'noDigests' } as const) : ({ is: 'recorded', digests: stored } as const);
  visitor.visit({ steps: [], shape, wanted, live, digests, lastApplied });
  return { differences: visitor.differences, digestsAreStale: visitor.digestsAreStale || stored === undefined };
}

class DiffVisitor {
  readonly differences: DiffEntry[] = [];
  digestsAreStale = false;
  private readonly authorship: Authorship;

  constructor(private readonly context: DiffContext) {
    this.authorship = new Authorship(context);
  }

  visit(field: ComparedField): void {
    const { wanted, live, lastApplied } = field;
    const { policy, digest } = this.context;
    if (lastApplied.is === 'recorded' && wanted !== undefined && equal(wanted, live) && !hasChanged(field, digest))
      return;
    if (isUnderAny(policy.ignored, field.steps) && !isVcsyncMetadata(field.steps)) {
      if (hasChildren(field) && mayContainVcsyncMetadata(field.steps)) this.visitChildren(field);
      return;
    }
    if (lastApplied.is === 'recorded' && isCollapsed(lastApplied.digests) && hasChanged(field, digest))
      this.digestsAreStale = true;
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

  private visitChildren(field: ComparedField): void {
    for (const child of childrenOf(field, this.context.digest)) this.visit(child);
  }

  /** No field manager owns the order of a keyed list, so the order is corrected only when the source changes it. */
  private visitItems(
    { steps }: ComparedField,
    { list, fields, wantedOrder, liveOrder, lastAppliedOrder }: ComparedItems,
  ): void {
    for (const item of fields) this.visit(item);
    if (lastAppliedOrder && equal([...lastAppliedOrder], [...wantedOrder])) return;
    if (lastAppliedOrder) this.digestsAreStale = true;
    if (list.identity === 'value' || sameOrder(wantedOrder, liveOrder)) return;
    const [before, after] = [liveOrder, wantedOrder].map((keys) => keys.map((key) => key.slice(1)));
    const edit = { op: 'reorder', list, order: wantedOrder } as const;
    this.differences.push({ steps, edit, cause: 'source', fields: [{ path: pathOf(steps), before, after }] });
  }

  /** Compares a value that is written as a whole: a scalar, an atomic list, or a struct that the live object lacks. */
  private visitValue(field: ComparedField, wanted: Json): void {
    const changed = hasChanged(field, this.context.digest);
    const { ours, theirs } = splitByOwner(field, this.context);
    if (this.liveSatisfies(ours, wanted, field, changed)) {
      if (changed && !this.isExplicitDefault(field)) this.digestsAreStale = true;
    } else if (changed || !this.authorship.isOurs(field)) {
      const value = Array.isArray(wanted) ? [...wanted, ...theirs] : wanted;
      this.add(field, { op: 'set', value }, changed ? 'source' : 'drift');
    }
  }

  private liveSatisfies(live: Json | undefined, wanted: Json, field: ComparedField, changed: boolean): boolean {
    const { lastApplied, steps, shape } = field;
    if (equal(live, wanted)) return true;
    // For a null in a map, a create stores '' and `kubectl apply` stores nothing. Both match the null.
    if (live === undefined) return wanted === '' && valueAt(this.context.asWritten, steps) === null;
    // If we wrote this value and the source has changed it, extra live fields may be ones that the source dropped. They
    // cannot be accepted as defaults.
    const weWroteIt = lastApplied.is === 'noDigests' ? this.authorship.isOurs(field) : lastApplied.is !== 'absent';
    return !(changed && weWroteIt) && matchesWithDefaults(live, wanted, shape);
  }

  /**
   * Whether the source now states a value that the server had defaulted. The field needs no digest, because removing it
   * from the source again would not change the live object.
   */
  private isExplicitDefault(field: ComparedField): boolean {
    return (
      field.lastApplied.is === 'absent' &&
      field.isEntry !== true &&
      this.context.ownership.hasOurEntry &&
      this.authorship.writerOf(field) === undefined
    );
  }

  private visitUnwanted(field: ComparedField): void {
    const { lastApplied, live, shape } = field;
    if (lastApplied.is === 'recorded') this.digestsAreStale = true;
    if (live === undefined) return;
    const items = itemsOf(field, this.context.digest);
    // If the server treats an empty container as absent, or others have fields in it, remove only its contents.
    if ((items || isObject(live)) && (shape.omitsEmpty || this.authorship.hasFieldsOfOthers(field))) {
      if (items) this.visitItems(field, items);
      else this.visitChildren(field);
    } else if (this.authorship.isDroppedFromSource(field)) {
      const { theirs } = splitByOwner(field, this.context);
      if (theirs.length === 0) this.add(field, removalOf(field), 'source');
      else if (!equal([...theirs], live)) this.add(field, { op: 'set', value: [...theirs] }, 'source');
    } else if (lastApplied.is !== 'recorded' && this.authorship.isAddedByOthers(field)) {
      this.add(field, removalOf(field), 'drift');
    }
  }

  private add(field: ComparedField, edit: FieldEdit, cause: DiffEntry['cause']): void {
    const { steps, live, shape } = field;
    const fields = differingFields(edit.op === 'set' ? edit.value : undefined, live, shape, pathOf(steps));
    const writer = cause === 'drift' ? this.authorship.writerOf(field) : undefined;
    this.differences.push({ steps, edit, cause, writer, fields });
  }
}

/** Whether the field is compared key by key, and not as one value. */
function hasChildren({ wanted, live, shape }: ComparedField): boolean {
  return isObject(wanted) && (isObject(live) || (live === undefined && shape.omitsEmpty === true));
}

/**
 * Builds the edit that removes a field. For the `default` ServiceAccount the deprecated field is kept: it means the
 * same as no ServiceAccount, and the server rejects its removal from a Pod.
 */
function removalOf({ shape: { formerName }, live }: ComparedField): FieldEdit {
  return formerName === undefined || live === SERVICE_ACCOUNT_FIELD.default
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
