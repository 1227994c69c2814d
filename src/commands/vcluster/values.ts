import * as z from 'zod';
import { formatKeyPath, type KeyPath } from '../../json/key-path.js';
import { validate } from '../../config/validate.js';
import type { YamlDocument } from '../../yaml/documents.js';
import { entries, isObject, own, type Json, type JsonObject } from '../../json/value.js';

/** A key of the vcluster.yaml that has no effect on the config. */
export interface OmittedKey {
  readonly key: string;
  readonly line: number | undefined;
  readonly reason: string;
}

/** The state that all keys of one file share: which keys have been handled, and why some were omitted. */
interface ConversionState {
  readonly document: YamlDocument;
  readonly handled: Set<string>;
  readonly omissions: OmittedKey[];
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
 * One key of a vcluster.yaml, which may be absent. Reading a key marks it as handled, so the keys that no converter
 * read can be reported at the end. A value of the wrong type throws an `InputError`.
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

  /** Whether the value contains more than nulls, empty strings and empty collections. */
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

  /** Validates the value against the schema and returns it unchanged. Returns undefined if it is not set. */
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

  /** Returns undefined if the key is absent or `auto`. */
  flag(): boolean | undefined {
    const value = this.take(switchSchema);
    return value === undefined || value === 'auto' ? undefined : value === true || value === 'true';
  }

  /** Marks this key, and every key under it, as handled. */
  markHandled(): void {
    this.state.handled.add(formatKeyPath(this.path));
  }

  /** Reports this key as not converted, unless it is empty. */
  omit(reason: string): void {
    this.markHandled();
    const { line } = this.state.document.positionOf(this.path);
    if (this.isSet) this.state.omissions.push({ key: formatKeyPath(this.path), line, reason });
  }

  /** Reports a feature as not converted if it is enabled. */
  omitIfOn(reason: string, byDefault = false): void {
    const flag = isObject(this.value) ? this.at('enabled').flag() : this.flag();
    if (flag ?? byDefault) this.omit(reason);
    else this.markDisabled();
  }

  /** Handles a disabled feature. If it has settings but no `enabled` key, it is reported, as that may be a mistake. */
  markDisabled(): void {
    if (isObject(this.value) && this.at('enabled').value === undefined)
      this.omit('it is off, since it does not say enabled: true');
    else this.markHandled();
  }

  /** Reports every unread key under this one, and returns all omissions in the order of the file. */
  omitRest(reason: string): OmittedKey[] {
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
