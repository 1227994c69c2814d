import { parseJson, stableJson } from '../json/text.js';
import { entries, isObject, own, textAt, type Json, type JsonObject } from '../json/value.js';
import { FIELD_MANAGER } from '../kube/cluster.js';
import type { KubeObject } from '../kube/object.js';
import type { Step } from './steps.js';

/** The server merges the oldest managers under this name once there are more than ten. Ours may be among them. */
const MERGED_MANAGERS = 'ancient-changes';

/**
 * Shrinks `managedFields` for a cache: each manager's fields become one string, which is parsed only when a field
 * differs. `intern` lets objects that were written alike share it.
 */
export function digestManagedFields(object: KubeObject, intern: (text: string) => string): KubeObject {
  const managedFields = object.metadata.managedFields
    ?.filter((entry) => entry.subresource !== 'status')
    .map(({ manager, subresource, fieldsV1 = {} }) => ({
      manager,
      subresource,
      fieldsV1: typeof fieldsV1 === 'string' ? fieldsV1 : intern(JSON.stringify(fieldsV1)),
    }));
  return { ...object, metadata: { ...object.metadata, managedFields } };
}

interface Manager {
  readonly name: string;
  readonly subresource: string | undefined;
  readonly fields: Json;
}

/** `managedFields` leaves out a key field that an item lacks. */
function identityText(identity: Json): string {
  return stableJson(
    isObject(identity) ? Object.fromEntries(entries(identity).filter(([, value]) => value !== null)) : identity,
  );
}

/** Who last wrote each field of a live object, by its `managedFields`. */
export class Ownership {
  private parsed: Manager[] | undefined;
  /** For each list in a manager's fields, its items by identity. */
  private readonly lists = new Map<Json, Map<string, Json>>();

  constructor(private readonly managedFields: readonly JsonObject[] = []) {}

  /** False once our entry has been cleared or merged away: from then on, nothing tells admission from drift. */
  get tracksUs(): boolean {
    return this.managedFields.some(({ manager, subresource }) => manager === FIELD_MANAGER && subresource !== 'status');
  }

  /** Whether we own the field or something inside it. */
  isOurs(steps: readonly Step[]): boolean {
    return this.owners(steps).some(({ name }) => name === FIELD_MANAGER);
  }

  /** The other managers that own the field or something inside it. */
  others(steps: readonly Step[]): string[] {
    return this.owners(steps)
      .map(({ name }) => name)
      .filter((name) => name !== FIELD_MANAGER && name !== MERGED_MANAGERS);
  }

  /** Whether the field was set through the scale subresource, as an autoscaler sets it. */
  isScaled(steps: readonly Step[]): boolean {
    return this.owners(steps).some(({ subresource }) => subresource === 'scale');
  }

  private owners(steps: readonly Step[]): Manager[] {
    this.parsed ??= this.managedFields
      .filter((entry) => entry.subresource !== 'status')
      .map((entry) => ({
        name: textAt(entry, 'manager') ?? '',
        subresource: textAt(entry, 'subresource'),
        fields: typeof entry.fieldsV1 === 'string' ? parseJson(entry.fieldsV1) : (entry.fieldsV1 ?? {}),
      }));
    return this.parsed.filter(
      ({ fields }) => steps.reduce<Json | undefined>((found, step) => this.child(found, step), fields) !== undefined,
    );
  }

  private child(fields: Json | undefined, step: Step): Json | undefined {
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
