import { EVERY, mapValuesAt, type FieldPath } from '../json/path.js';
import { parseJson, stableJson } from '../json/text.js';
import { entries, isObject, own, textAt, type Json, type JsonObject } from '../json/value.js';
import { FIELD_MANAGER, type KubeObject } from '../kube/object.js';
import type { PathStep } from './path-steps.js';

/** When an object has more than ten managers, the server merges the oldest under this name. That may include ours. */
const MERGED_MANAGERS = 'ancient-changes';

/** Returns a manager's `fieldsV1` without the entries below the path. */
function withoutChildrenAt(fields: Json, [step, ...rest]: FieldPath): Json {
  if (step === undefined) return {};
  if (step !== EVERY) return mapValuesAt(fields, [`f:${step}`], (inner) => withoutChildrenAt(inner, rest));
  return Object.fromEntries(entries(fields).map(([key, item]) => [key, withoutChildrenAt(item, rest)]));
}

/**
 * Shrinks `managedFields` for a cache. Each manager's fields become one string, which is parsed only when a field
 * differs. `intern` lets objects with equal fields share that string. Ownership below the `opaquePaths` paths is dropped.
 */
export function compactManagedFields(
  object: KubeObject,
  intern: (text: string) => string,
  opaquePaths: readonly FieldPath[] = [],
): KubeObject {
  const managedFields = object.metadata.managedFields
    ?.filter((entry) => entry.subresource !== 'status')
    .map(({ manager, subresource, fieldsV1 = {} }) => ({
      manager,
      subresource,
      fieldsV1:
        typeof fieldsV1 === 'string'
          ? fieldsV1
          : intern(JSON.stringify(opaquePaths.reduce(withoutChildrenAt, fieldsV1))),
    }));
  return { ...object, metadata: { ...object.metadata, managedFields } };
}

/** Formats a list item's identity for comparison. `managedFields` omits a key field that the item does not have. */
function identityText(identity: Json): string {
  return stableJson(
    isObject(identity) ? Object.fromEntries(entries(identity).filter(([, value]) => value !== null)) : identity,
  );
}

/** Answers which field manager last wrote each field of a live object, from its `managedFields`. */
export class FieldOwnership {
  private readonly entries: readonly JsonObject[];
  /** Each entry's fields are parsed on first use. Our own entry is the largest, and is rarely needed. */
  private readonly parsed = new Map<JsonObject, Json>();
  /** An index of the items by identity, for each list in a manager's fields. */
  private readonly lists = new Map<Json, Map<string, Json>>();

  constructor(managedFields: readonly JsonObject[] = []) {
    this.entries = managedFields.filter((entry) => entry.subresource !== 'status');
  }

  /**
   * False if our entry was cleared or merged into another. Admission can then no longer be distinguished from drift.
   */
  get hasOurEntry(): boolean {
    return this.entries.some(({ manager }) => manager === FIELD_MANAGER);
  }

  /** Whether vcsync is the only field manager, apart from those of the status. */
  get hasNoOtherManager(): boolean {
    return this.entries.length > 0 && this.entries.every(({ manager }) => manager === FIELD_MANAGER);
  }

  /** Whether we own the field or something inside it. */
  isOurs(steps: readonly PathStep[]): boolean {
    return this.entries.some((entry) => entry.manager === FIELD_MANAGER && this.owns(entry, steps));
  }

  /** Returns the other managers that own the field or something inside it. */
  otherManagers(steps: readonly PathStep[]): string[] {
    return this.entries
      .filter(
        (entry) => entry.manager !== FIELD_MANAGER && entry.manager !== MERGED_MANAGERS && this.owns(entry, steps),
      )
      .map((entry) => textAt(entry, 'manager') ?? '');
  }

  /** Whether the field was set through the scale subresource, as an autoscaler sets it. */
  isScaled(steps: readonly PathStep[]): boolean {
    return this.entries.some((entry) => entry.subresource === 'scale' && this.owns(entry, steps));
  }

  private owns(entry: JsonObject, steps: readonly PathStep[]): boolean {
    const { fieldsV1 = {} } = entry;
    const fields = this.parsed.get(entry) ?? (typeof fieldsV1 === 'string' ? parseJson(fieldsV1) : fieldsV1);
    this.parsed.set(entry, fields);
    return steps.reduce<Json | undefined>((found, step) => this.child(found, step), fields) !== undefined;
  }

  private child(fields: Json | undefined, step: PathStep): Json | undefined {
    if (fields === undefined) return undefined;
    if (typeof step === 'string') return own(fields, `f:${step}`);
    const items =
      this.lists.get(fields) ??
      new Map(
        entries(fields)
          .filter(([key]) => /^[kv]:/.test(key))
          .map(([key, item]) => [identityText(parseJson(key.slice(2))), item]),
      );
    this.lists.set(fields, items);
    return items.get(identityText(step.identity));
  }
}
