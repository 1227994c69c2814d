import { parsePath, type FieldPath } from '../json/path.js';
import type { KubeObject, ObjectName, Resource } from '../kube/object.js';

/** How one kind is mirrored. What it does not mention is copied as it is. */
export interface MirroredKind {
  readonly resource: Resource;
  readonly shortNames?: readonly string[];
  /** Unless the config says otherwise, only objects that a synced object refers to are mirrored. */
  readonly onlyReferenced?: boolean;
  /** Fields that never reach the copy. */
  readonly withheld?: readonly FieldPath[];
  /** Fields that are all the tenant's, so that whatever else is added to them is drift. */
  readonly whole?: readonly FieldPath[];
  /** The object with every reference to another object passed through `refer`. */
  readonly references?: (object: KubeObject, refer: Refer) => KubeObject;
  /** Any further change to the copy. May throw `Untranslatable`. */
  readonly translate?: (copy: KubeObject) => KubeObject;
}

/** Gives the host's name for an object of the tenant. Throws `Untranslatable` where it has none. */
export type Refer = (resource: Resource, name: ObjectName, field: string) => ObjectName;

/** The object cannot be mirrored as it is. The message tells its owner why. */
export class Untranslatable extends Error {
  override readonly name = 'Untranslatable';

  constructor(
    readonly field: string,
    reason: string,
  ) {
    super(`${field}: ${reason}`);
  }
}

export function annotation(key: string): FieldPath {
  return [...parsePath('metadata.annotations'), key];
}
