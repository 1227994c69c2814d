import { valuesAt, within } from '../json/path.js';
import { isObject, type JsonObject } from '../json/value.js';
import { extendsSelector } from './defaults.js';
import { childrenOf, itemsOf, type Field } from './field.js';
import { isCoarse, leafOf, type Digest } from './memory.js';
import type { Ownership } from './ownership.js';
import { liesIn, type ComparePolicy } from './policy.js';
import { itemStep, pathOf, valueAt, type Step } from './steps.js';

export interface Evidence {
  /** Normalized. */
  readonly wanted: JsonObject;
  /** The wanted object as its author spelled it, with its nulls and zero values. */
  readonly spelled: JsonObject;
  readonly digest: Digest;
  readonly ownership: Ownership;
  /** The field that another manager writes to set this one, as `stringData` sets `data`. */
  readonly alias?: ((steps: readonly Step[]) => readonly Step[] | undefined) | undefined;
  readonly policy: ComparePolicy;
}

/** Says whose a live value is: ours, another writer's, or the server's. */
export class Authorship {
  constructor(private readonly evidence: Evidence) {}

  /** Another manager that wrote the field, or something inside it. */
  writerOf(field: Field): string | undefined {
    return this.evidence.ownership.others(field.ownedAt ?? field.steps)[0] ?? this.aliasWriterOf(field);
  }

  /** Whether the last write to the field was ours, whatever admission made of it. */
  isOurs(field: Field): boolean {
    const { ownership } = this.evidence;
    const { shape, steps, wanted, ownedAt } = field;
    if (ownedAt || shape.type !== 'list' || shape.identity === undefined || !Array.isArray(wanted)) {
      return ownership.isOurs(ownedAt ?? steps) && this.aliasWriterOf(field) === undefined;
    }
    // A keyed list has owners item by item, even where a repeated key makes it one value to us.
    const items = wanted.map((item) => [...steps, itemStep(item, shape)]);
    return ownership.isOurs(steps) && items.every((item) => ownership.isOurs(item) && !ownership.others(item)[0]);
  }

  /** Whether a live value that is not wanted is there because it once was, and is ours to remove. */
  isDropped(field: Field): boolean {
    const { past, live } = field;
    const { policy, ownership, digest } = this.evidence;
    if (past.is === 'changed') return this.isOurs(field);
    // The server counts the defaults of our write as ours too.
    if (past.is === 'unknown') return field.isEntry === true && this.isOurs(field);
    if (past.is !== 'known') return false;
    const isScalar = typeof past.memory === 'string' && !isCoarse(past.memory) && !Array.isArray(live);
    if (policy.style === 'copy' || !isScalar || this.isOurs(field) || this.writerOf(field) === undefined) return true;
    // An adopted field that we never had to write still names its first writer.
    return past.memory === leafOf(live ?? null, digest) && !ownership.isScaled(field.steps);
  }

  /** Whether a dropped struct, map or list holds something that must outlive our part of it. */
  isShared(field: Field): boolean {
    const { steps, past, live } = field;
    const { ownership, policy } = this.evidence;
    if (field.ownedAt || field.shape.atomic || typeof steps.at(-1) !== 'string') return false;
    if (past.is !== 'known' && past.is !== 'changed') return false;
    const path = pathOf(steps);
    if (policy.ignored.some((kept) => within(kept, path) && valuesAt(live, kept.slice(path.length)).length > 0)) {
      return true;
    }
    // Whoever wrote our values before we adopted them also owns the defaults beside them.
    const coauthors = new Set(this.coauthorsOf(field));
    return ownership.others(steps).some((manager) => !coauthors.has(manager));
  }

  /** Whether a field that was never wanted is drift: another writer added it to something that is all ours. */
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

  /** `paused: false` is stored as absence, yet it forbids `true`. Other zero values ask for a default. */
  private isSpelledAsZero({ shape, steps }: Field): boolean {
    if (shape.type !== 'scalar' || (shape.format !== 'boolean' && shape.default !== 0)) return false;
    const spelled = valueAt(this.evidence.spelled, steps);
    return spelled === false || spelled === 0;
  }

  /** The other managers that hold a value which we wanted, unchanged. */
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
