import * as z from 'zod';
import { formatKeyPath, type KeyPath } from '../../config/key-hints.js';
import { validate } from '../../config/validate.js';
import type { YamlDocument } from '../../yaml/documents.js';
import { entries, isObject, own, type Json, type JsonObject } from '../../json/value.js';

/** A key of the vcluster.yaml that has no effect on the config. */
export interface Omission {
  readonly key: string;
  readonly line: number | undefined;
  readonly reason: string;
}

/** What the keys of one file share: which of them have been dealt with, and why any was left out. */
interface ConversionState {
  readonly document: YamlDocument;
  readonly handled: Set<string>;
  readonly omissions: Omission[];
}

const SWITCH_VALUES: unknown[] = [true, false, 'true', 'false', 'auto'];
const switchSchema = z
  .unknown()
  .refine((value) => SWITCH_VALUES.includes(value), { error: 'must be true, false or auto' });

function isBlank(value: Json | undefined): boolean {
  if (Array.isArray(value)) return value.length === 0;
  return isObject(value) ? entries(value).every(([, item]) => isBlank(item)) : (value ?? '') === '';
}

/**
 * One key of a vcluster.yaml, present or not. Reading a key settles it, so whatever no converter has read can be
 * listed at the end, and nothing is lost in silence. A value of the wrong type throws an `InputError`.
 */
export class ValuesKey {
  private constructor(
    private readonly state: ConversionState,
    private readonly path: KeyPath,
    readonly value: Json | undefined,
  ) {}

  static rootOf(document: YamlDocument): ValuesKey {
    return new ValuesKey({ document, handled: new Set(), omissions: [] }, [], document.value);
  }

  get name(): string {
    return String(this.path.at(-1));
  }

  /** Whether it holds more than nulls, empty texts and empty collections. */
  get isSet(): boolean {
    return !isBlank(this.value);
  }

  at(...names: string[]): ValuesKey {
    return names.reduce<ValuesKey>((parent, name) => {
      if (!isObject(parent.value)) parent.check(z.object({}));
      return new ValuesKey(this.state, [...parent.path, name], own(parent.value, name));
    }, this);
  }

  children(): ValuesKey[] {
    this.check(z.object({}));
    return entries(this.value).map(([name]) => this.at(name));
  }

  items(): ValuesKey[] {
    this.check(z.array(z.unknown()));
    return (Array.isArray(this.value) ? this.value : []).map(
      (item, index) => new ValuesKey(this.state, [...this.path, index], item),
    );
  }

  /** The value as it is written, if it is set and the schema takes it. */
  take(schema: z.ZodType): Json | undefined {
    this.markHandled();
    if (!this.isSet) return undefined;
    this.check(schema);
    return this.value;
  }

  text(schema: z.ZodType = z.string()): string | undefined {
    const value = this.take(schema);
    return typeof value === 'string' ? value : undefined;
  }

  /** The whole map, with its nulls, which unset a default in Helm's values. */
  map(values: z.ZodType): JsonObject {
    this.markHandled();
    this.check(z.record(z.string(), values.nullable()));
    return isObject(this.value) ? this.value : {};
  }

  /** Undefined where it is left out or `auto`. */
  flag(): boolean | undefined {
    const value = this.take(switchSchema);
    return value === undefined || value === 'auto' ? undefined : value === true || value === 'true';
  }

  /** Marks it, with all under it, as needing nothing more. */
  markHandled(): void {
    this.state.handled.add(formatKeyPath(this.path));
  }

  /** Lists it as not carried over, unless it says nothing. */
  omit(reason: string): void {
    this.markHandled();
    const { line } = this.state.document.positionOf(this.path);
    if (this.isSet) this.state.omissions.push({ key: formatKeyPath(this.path), line, reason });
  }

  /** The same for a feature that has a switch. One that is off needs nothing. */
  omitIfOn(reason: string, byDefault = false): void {
    const flag = isObject(this.value) ? this.at('enabled').flag() : this.flag();
    if (flag ?? byDefault) this.omit(reason);
    else this.markDisabled();
  }

  /** For a feature that is off. One that has settings but no switch was perhaps meant to be on, and is listed. */
  markDisabled(): void {
    if (isObject(this.value) && this.at('enabled').value === undefined)
      this.omit('it is off, since it does not say enabled: true');
    else this.markHandled();
  }

  /** Omits all under it that nothing has read, and returns every omission in the order of the file. */
  omitRest(reason: string): Omission[] {
    const here = formatKeyPath(this.path);
    const { handled, omissions } = this.state;
    const isEntered =
      here === '' || [...handled].some((key) => key.startsWith(`${here}.`) || key.startsWith(`${here}[`));
    if (handled.has(here) || !this.isSet) this.markHandled();
    else if (!isEntered) this.omit(reason);
    else for (const key of Array.isArray(this.value) ? this.items() : this.children()) key.omitRest(reason);
    return omissions.toSorted((a, b) => (a.line ?? 0) - (b.line ?? 0));
  }

  private check(schema: z.ZodType): void {
    const { value = null, path, state } = this;
    if (value !== null) validate(schema, { value, positionOf: state.document.positionOf }, path);
  }
}
