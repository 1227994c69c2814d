// What a kind declares. docs/contributing/adding-a-kind.md shows how to add one.
import { parsePath, type FieldPath } from '../json/path.js';
import type { Refusal } from '../kinds/inquiry.js';
import type { KubeObject, ObjectName, Resource } from '../kube/object.js';
import type { FromHostReference } from './operator-imports/references.js';
import type { Refer, SyncContext } from './sync-context.js';
import type { Writes } from './write.js';

/** Each is a file in `lifecycle/`, with its rules for deletion and loss. */
export type LifecycleName = 'plain' | 'runOnce' | 'holdsData' | 'holdsObjects' | 'appendOnly';

/**
 * Gets the source under the copy's name, with its references already translated, and returns the copy. Undefined
 * means that the source calls for no copy. It must be pure, and may throw `Untranslatable`.
 */
export type Translate = (object: KubeObject, context: SyncContext) => KubeObject | undefined;

/** Returns the writes that are wanted for a source and its live copy. A write that changes nothing is not sent. */
export type PlanWrites = (source: KubeObject, copy: KubeObject, context: SyncContext) => Writes;

/** Which fields are sent and compared. A field that no rule mentions is copied and kept in sync. */
export interface FieldRules {
  /** These never reach the copy. */
  readonly withheld?: readonly FieldPath[];
  /** These belong to the source as a whole, so whatever another writer adds to them is drift. */
  readonly fullyOwned?: readonly FieldPath[];
  /** These are sent at creation, and never compared. */
  readonly hostOwned?: readonly FieldPath[];
  /** Like `hostOwned`, for large lists that are the same in many copies. The cache keeps each list once. */
  readonly bulk?: readonly FieldPath[];
  /** If a re-created source differs here from the copy of the earlier one, that copy is re-created too. */
  readonly identity?: FieldPath;
  /** Whether a copy that was not made for this source is deleted and created again, although a patch would be valid. */
  readonly replacesStaleCopy?: (source: KubeObject, copy: KubeObject) => boolean;
  /** Returns the part of a translation that is kept in sync. The rest is sent at creation only. */
  readonly compared?: (copy: KubeObject, context: SyncContext) => KubeObject;
  /** Called when the host rejects a create. Returns the object without optional requests, such as a cluster IP. */
  readonly withoutRefused?: (object: KubeObject, refusal: Refusal, compared: KubeObject) => KubeObject | undefined;
}

/** What the informers keep and index for a kind. */
export interface CacheOptions {
  /** Unless the config says otherwise, only objects that a synced object refers to are mirrored. */
  readonly onlyReferenced?: boolean;
  /** A Pod reads it as it starts, so the Pod waits for it. See `CacheReader.isAwaitingSync`. */
  readonly isMounted?: boolean;
  /** What a live copy holds, such as its node and its addresses. See `CacheReader.isHeldByCopy`. */
  readonly indexKeys?: (copy: KubeObject) => readonly string[];
  /** Makes up a source for a name that is referred to and cannot be read. */
  readonly placeholder?: (name: ObjectName) => KubeObject;
  /** Resources of the tenant's cluster that the kind looks up with `CacheReader.metadataOf`. */
  readonly readsMetadataOf?: readonly Resource[];
  /** What cached sources keep of their `managedFields`. By default they keep nothing. */
  readonly managedFields?: 'fields' | 'managers';
}

interface KindBasics {
  readonly resource: Resource;
  readonly lifecycle: LifecycleName;
  readonly fields?: FieldRules;
  readonly cache?: CacheOptions;
  /** Writes to the copy that its ordinary patch cannot make, such as those to a subresource. */
  readonly updateCopy?: PlanWrites;
  /** The same, for writes that must be sent before that patch. */
  readonly updateCopyFirst?: PlanWrites;
  /** An unmarked object at a copy's name is left without a conflict, or is adopted whatever the config's `adopt` says. */
  readonly onUnmarkedObject?: 'leave' | 'adopt';
}

/** A kind that is mirrored from the tenant's cluster to the host. */
export interface KindSync extends KindBasics {
  /** Returns the source with every reference to another of the tenant's objects passed through `refer`. */
  readonly references?: (source: KubeObject, refer: Refer) => KubeObject;
  /** The references whose objects an operator on the host creates. They come from the config. */
  readonly fromHostReferences?: readonly FromHostReference[];
  readonly toHost?: Translate;
  /**
   * `references` and `toHost` read neither the status of the source or the copy, nor the source's managedFields. A
   * change of status alone then needs no translation and no comparison.
   */
  readonly translationIgnoresStatus?: true;
  /** What comes back from the copy, such as its status. */
  readonly toVirtual?: PlanWrites;
  /** Takes the place of `toVirtual` while the source has no copy of its own, or writing the copy has failed. */
  readonly withoutCopy?: (context: SyncContext, why: 'absent' | 'pending') => Writes;
  readonly companions?: readonly Companion[];
  /** RBAC permissions on the host, beyond those for the copies themselves. */
  readonly hostPermissions?: readonly {
    readonly resource: Resource;
    readonly subresource?: string;
    readonly verbs: readonly string[];
  }[];
}

/** A kind that is imported from the host. Its source is the host's object, and its copy is in the tenant's cluster. */
export interface KindImport extends KindBasics {
  readonly toVirtual?: Translate;
}

/** An object of another kind that each source calls for, such as the Secret that holds a Pod's tokens. */
export interface Companion extends Pick<KindBasics, 'resource' | 'fields' | 'cache' | 'updateCopy'> {
  /** One word, which is in its name and its marks. */
  readonly purpose: string;
  readonly on: 'host' | 'virtual';
  /** Gets an empty object with the companion's name. The source is in the context. */
  readonly translate: Translate;
  /** The companion is planned again only when this value changes. The default is the source's resourceVersion. */
  readonly sourceVersion?: (source: KubeObject) => string | undefined;
}

export function annotation(key: string): FieldPath {
  return [...parsePath('metadata.annotations'), key];
}
