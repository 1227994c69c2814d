import { valuesAt, within } from '../json/path.js';
import { isObject, type JsonObject } from '../json/value.js';
import { extendsSelector } from './defaults.js';
import { childrenOf, itemsOf, type Field } from './field.js';
import { isCoarse, leafOf, type Digest } from './memory.js';
import type { Ownership } from './ownership.js';
import { liesIn, type ComparePolicy } from './policy.js';
import { itemStep, pathOf, valueAt, type Step } from './steps.js';

export interface Evidence {
  /** The wanted object, normalized. */
  readonly wanted: JsonObject;
  /** The wanted object as its author wrote it, including nulls and zero values. */
  readonly spelled: JsonObject;
  readonly digest: Digest;
  readonly ownership: Ownership;
  /** Returns the other field through which a manager can set this one, as `stringData` sets a Secret's `data`. */
  readonly alias?: ((steps: readonly Step[]) => readonly Step[] | undefined) | undefined;
  readonly policy: ComparePolicy;
}

/** Decides who is responsible for a live value: vcsync, another field manager, or the API server. */
export class Authorship {
  constructor(private readonly evidence: Evidence) {}

  /** Returns another field manager that wrote the field or something inside it. */
  writerOf(field: Field): string | undefined {
    return this.evidence.ownership.others(field.ownedAt ?? field.steps)[0] ?? this.aliasWriterOf(field);
  }

  /** Whether vcsync wrote the field last, even if admission changed the value during that write. */
  isOurs(field: Field): boolean {
    const { ownership } = this.evidence;
    const { shape, steps, wanted, ownedAt } = field;
    if (ownedAt || shape.type !== 'list' || shape.identity === undefined || !Array.isArray(wanted)) {
      return ownership.isOurs(ownedAt ?? steps) && this.aliasWriterOf(field) === undefined;
    }
    // `managedFields` records an owner for each item of a keyed list, even if a duplicate key makes us compare the list
    // as one value.
    const items = wanted.map((item) => [...steps, itemStep(item, shape)]);
    return ownership.isOurs(steps) && items.every((item) => ownership.isOurs(item) && !ownership.others(item)[0]);
  }

  /**
   * Whether vcsync should remove a live field, because an earlier version of the source had it and this one does not.
   */
  isDropped(field: Field): boolean {
    const { past, live } = field;
    const { policy, ownership, digest } = this.evidence;
    if (past.is === 'changed') return this.isOurs(field);
    // `managedFields` also lists server defaults as ours, so only map entries and list items can safely be removed.
    if (past.is === 'unknown') return field.isEntry === true && this.isOurs(field);
    if (past.is !== 'known') return false;
    const isScalar = typeof past.memory === 'string' && !isCoarse(past.memory) && !Array.isArray(live);
    if (policy.style === 'copy' || !isScalar || this.isOurs(field) || this.writerOf(field) === undefined) return true;
    // In an adopted object, a field that vcsync never had to write is still owned by its original manager.
    return past.memory === leafOf(live ?? null, digest) && !ownership.isScaled(field.steps);
  }

  /** Whether a struct, map or list that the source dropped contains ignored fields or fields of other managers. */
  isShared(field: Field): boolean {
    const { steps, past, live } = field;
    const { ownership, policy } = this.evidence;
    if (field.ownedAt || field.shape.atomic || typeof steps.at(-1) !== 'string') return false;
    if (past.is !== 'known' && past.is !== 'changed') return false;
    const path = pathOf(steps);
    if (policy.ignored.some((kept) => within(kept, path) && valuesAt(live, kept.slice(path.length)).length > 0)) {
      return true;
    }
    // The manager that wrote our values before adoption also owns the defaults next to them, so it does not count.
    const coauthors = new Set(this.coauthorsOf(field));
    return ownership.others(steps).some((manager) => !coauthors.has(manager));
  }

  /** Whether a field that was never wanted is drift, because another manager added it to a value that we fully own. */
  isIntruder(field: Field): boolean {
    const { policy, ownership, wanted } = this.evidence;
    const { steps, ownedAt } = field;
    if (liesIn(policy.whole, steps)) return this.writerOf(field) !== undefined || !ownership.tracksUs;
    if (this.writerOf(field) === undefined) return false;
    if (this.isSpelledAsZero(field)) return true;
    if (!ownedAt || valueAt(wanted, ownedAt) === undefined) return false;
    if (field.isEntry === true) return true;
    return field.shape.type === 'list' && !extendsSelector(valueAt(wanted, ownedAt.slice(0, -1)));
  }

  /**
   * The server does not store `paused: false`, but it still means that `true` is drift. Other zero values ask for the
   * server's default.
   */
  private isSpelledAsZero({ shape, steps }: Field): boolean {
    if (shape.type !== 'scalar' || (shape.format !== 'boolean' && shape.default !== 0)) return false;
    const spelled = valueAt(this.evidence.spelled, steps);
    return spelled === false || spelled === 0;
  }

  /** Returns the other field managers that own a value which is still exactly what vcsync last applied. */
  private coauthorsOf(field: Field): string[] {
    const { ownership, digest } = this.evidence;
    const { past, live } = field;
    if (past.is !== 'known' || live === undefined) return [];
    const inner = isObject(live) ? childrenOf(field, digest) : itemsOf(field, digest)?.fields;
    if (inner?.length) return inner.flatMap((child) => this.coauthorsOf(child));
    return isObject(live) || past.memory === leafOf(live, digest) ? ownership.others(field.ownedAt ?? field.steps) : [];
  }

  private aliasWriterOf({ steps }: Field): string | undefined {
    const alias = this.evidence.alias?.(steps);
    return alias && this.evidence.ownership.others(alias)[0];
  }
}
