import { parseJson } from '../json/text.js';
import { entries, equal, own, textAt, type Json, type JsonObject } from '../json/value.js';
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
    .map(({ manager, fieldsV1 = {} }) => ({
      manager,
      fieldsV1: typeof fieldsV1 === 'string' ? fieldsV1 : intern(JSON.stringify(fieldsV1)),
    }));
  return { ...object, metadata: { ...object.metadata, managedFields } };
}

function child(fields: Json | undefined, step: Step): Json | undefined {
  if (typeof step === 'string') return own(fields, `f:${step}`);
  return entries(fields).find(([key]) => /^[kv]:/.test(key) && equal(parseJson(key.slice(2)), step.identity))?.[1];
}

/** Who last wrote each field of a live object, by its `managedFields`. */
export class Ownership {
  private parsed: { manager: string; fields: Json }[] | undefined;

  constructor(private readonly managedFields: readonly JsonObject[] = []) {}

  private get managers(): { manager: string; fields: Json }[] {
    return (this.parsed ??= this.managedFields
      .filter((entry) => entry.subresource !== 'status')
      .map((entry) => ({
        manager: textAt(entry, 'manager') ?? '',
        fields: typeof entry.fieldsV1 === 'string' ? parseJson(entry.fieldsV1) : (entry.fieldsV1 ?? {}),
      })));
  }

  /** False once our entry has been cleared or merged away: from then on, nothing tells admission from drift. */
  get tracksUs(): boolean {
    return this.managers.some(({ manager }) => manager === FIELD_MANAGER);
  }

  private owners(steps: readonly Step[]): string[] {
    return this.managers
      .filter(({ fields }) => steps.reduce(child, fields) !== undefined)
      .map(({ manager }) => manager);
  }

  /** Whether we own the field or something inside it. */
  isOurs(steps: readonly Step[]): boolean {
    return this.owners(steps).includes(FIELD_MANAGER);
  }

  /** The other managers that own the field or something inside it. */
  others(steps: readonly Step[]): string[] {
    return this.owners(steps).filter((manager) => manager !== FIELD_MANAGER && manager !== MERGED_MANAGERS);
  }
}
