import { valuesAt, within } from '../json/path.js';
import { isObject, type JsonObject } from '../json/value.js';
import { usesMatchLabelKeys } from './defaults.js';
import { childrenOf, itemsOf, type ComparedField } from './field.js';
import { isCollapsed, leafDigest, type DigestFunction } from './field-digests.js';
import type { FieldOwnership } from './ownership.js';
import { isUnderAny, type ComparePolicy } from './policy.js';
import { itemStep, pathOf, valueAt, type PathStep } from './path-steps.js';

export interface DiffContext {
  /** The wanted object, normalized. */
  readonly wanted: JsonObject;
  /** The wanted object as its author wrote it, including nulls and zero values. */
  readonly asWritten: JsonObject;
  readonly digest: DigestFunction;
  readonly ownership: FieldOwnership;
  /** Returns the other field through which a manager can set this one, as `stringData` sets a Secret's `data`. */
  readonly alias?: ((steps: readonly PathStep[]) => readonly PathStep[] | undefined) | undefined;
  readonly policy: ComparePolicy;
}

/** Decides who is responsible for a live value: vcsync, another field manager, or the API server. */
export class Authorship {
  constructor(private readonly context: DiffContext) {}

  /** Returns another field manager that wrote the field or something inside it. */
  writerOf(field: ComparedField): string | undefined {
    return this.context.ownership.otherManagers(field.atomicParent ?? field.steps)[0] ?? this.aliasWriterOf(field);
  }

  /** Whether vcsync wrote the field last, even if admission changed the value during that write. */
  isOurs(field: ComparedField): boolean {
    const { ownership } = this.context;
    const { shape, steps, wanted, atomicParent } = field;
    if (atomicParent || shape.type !== 'list' || shape.identity === undefined || !Array.isArray(wanted)) {
      return ownership.isOurs(atomicParent ?? steps) && this.aliasWriterOf(field) === undefined;
    }
    // `managedFields` records an owner for each item of a keyed list, even if a duplicate key makes us compare the list
    // as one value.
    const items = wanted.map((item) => [...steps, itemStep(item, shape)]);
    return (
      ownership.isOurs(steps) && items.every((item) => ownership.isOurs(item) && !ownership.otherManagers(item)[0])
    );
  }

  /**
   * Whether vcsync should remove a live field, because an earlier version of the source had it and this one does not.
   */
  isDroppedFromSource(field: ComparedField): boolean {
    const { lastApplied, live } = field;
    const { policy, ownership, digest } = this.context;
    if (lastApplied.is === 'subtreeChanged') return this.isOurs(field);
    // `managedFields` also lists server defaults as ours, so only map entries and list items can safely be removed.
    if (lastApplied.is === 'noDigests') return field.isEntry === true && this.isOurs(field);
    if (lastApplied.is !== 'recorded') return false;
    const isScalar =
      typeof lastApplied.digests === 'string' && !isCollapsed(lastApplied.digests) && !Array.isArray(live);
    if (policy.style === 'copy' || !isScalar || this.isOurs(field) || this.writerOf(field) === undefined) return true;
    // In an adopted object, a field that vcsync never had to write is still owned by its original manager.
    return lastApplied.digests === leafDigest(live ?? null, digest) && !ownership.isScaled(field.steps);
  }

  /** Whether a struct, map or list that the source dropped contains ignored fields or fields of other managers. */
  hasFieldsOfOthers(field: ComparedField): boolean {
    const { steps, lastApplied, live } = field;
    const { ownership, policy } = this.context;
    if (field.atomicParent || field.shape.atomic || typeof steps.at(-1) !== 'string') return false;
    if (lastApplied.is !== 'recorded' && lastApplied.is !== 'subtreeChanged') return false;
    const path = pathOf(steps);
    if (policy.ignored.some((kept) => within(kept, path) && valuesAt(live, kept.slice(path.length)).length > 0)) {
      return true;
    }
    // The manager that wrote our values before adoption also owns the defaults next to them, so it does not count.
    const coOwners = new Set(this.coOwnersOf(field));
    return ownership.otherManagers(steps).some((manager) => !coOwners.has(manager));
  }

  /** Whether a field that was never wanted is drift, because another manager added it to a value that we fully own. */
  isAddedByOthers(field: ComparedField): boolean {
    const { policy, ownership, wanted } = this.context;
    const { steps, atomicParent } = field;
    if (isUnderAny(policy.fullyOwned, steps)) return this.writerOf(field) !== undefined || !ownership.hasOurEntry;
    if (this.writerOf(field) === undefined) return false;
    if (this.isWrittenAsZero(field)) return true;
    if (!atomicParent || valueAt(wanted, atomicParent) === undefined) return false;
    if (field.isEntry === true) return true;
    return field.shape.type === 'list' && !usesMatchLabelKeys(valueAt(wanted, atomicParent.slice(0, -1)));
  }

  /**
   * The server does not store `paused: false`, but it still means that `true` is drift. Other zero values ask for the
   * server's default.
   */
  private isWrittenAsZero({ shape, steps }: ComparedField): boolean {
    if (shape.type !== 'scalar' || (shape.format !== 'boolean' && shape.default !== 0)) return false;
    const asWritten = valueAt(this.context.asWritten, steps);
    return asWritten === false || asWritten === 0;
  }

  /** Returns the other field managers that own a value which is still exactly what vcsync last applied. */
  private coOwnersOf(field: ComparedField): string[] {
    const { ownership, digest } = this.context;
    const { lastApplied, live } = field;
    if (lastApplied.is !== 'recorded' || live === undefined) return [];
    const inner = isObject(live) ? childrenOf(field, digest) : itemsOf(field, digest)?.fields;
    if (inner?.length) return inner.flatMap((child) => this.coOwnersOf(child));
    return isObject(live) || lastApplied.digests === leafDigest(live, digest)
      ? ownership.otherManagers(field.atomicParent ?? field.steps)
      : [];
  }

  private aliasWriterOf({ steps }: ComparedField): string | undefined {
    const alias = this.context.alias?.(steps);
    return alias && this.context.ownership.otherManagers(alias)[0];
  }
}
