import type { TenantConfig } from '../config/schema.js';
import type { Amendment } from '../converge/amend.js';
import { parsePath, type FieldPath } from '../json/path.js';
import type { JsonObject } from '../json/value.js';
import type { Refusal } from '../kinds/inquiry.js';
import type { KubeObject, ObjectName, Resource } from '../kube/object.js';

/** How one kind is mirrored. What it does not mention is copied as it is. */
export interface KindSync {
  /** The resource of its sources. */
  readonly resource: Resource;
  /** Unless the config says otherwise, only objects that a synced object refers to are mirrored. */
  readonly onlyReferenced?: boolean;
  /** A Pod reads it as it starts, so `SyncContext.isOnItsWay` answers for it. */
  readonly isMounted?: boolean;
  /** Fields that never reach the copy. */
  readonly withheld?: readonly FieldPath[];
  /** Fields that are all the source's, so that whatever else is added to them is drift. */
  readonly whole?: readonly FieldPath[];
  /** Fields that are sent at creation, and never compared. */
  readonly hostOwned?: readonly FieldPath[];
  /** The same, for large lists that many copies have alike. The cache keeps one of each. */
  readonly bulk?: readonly FieldPath[];
  /** The source with every reference to another of the tenant's objects passed through `refer`. */
  readonly references?: (source: KubeObject, refer: Refer) => KubeObject;
  /** Keys that a live copy vouches for, such as its node and its addresses. See `SyncContext.isVouchedFor`. */
  readonly vouchesFor?: (copy: KubeObject) => readonly string[];
  /** The rest of the translation. Undefined where the source calls for no copy. May throw `Untranslatable` or `Awaiting`. */
  readonly translate?: (
    copy: KubeObject,
    context: SyncContext,
  ) => KubeObject | undefined | Promise<KubeObject | undefined>;
  /** The part of a translation that is kept in step. The rest is sent at creation only. */
  readonly compared?: (copy: KubeObject, context: SyncContext) => KubeObject;
  /** The object to create in place of one that the server has refused, where it only held a wish. */
  readonly concede?: (object: KubeObject, refusal: Refusal, compared: KubeObject) => KubeObject | undefined;
  /** The field, if any, for which the copy of an earlier source of this name must go and cannot be patched. */
  readonly supersedes?: (source: KubeObject, copy: KubeObject) => FieldPath | undefined;
  /** Whether the source has had its one copy. If that is lost, no other is made, and no rule replaces it. */
  readonly isSpent?: (context: SyncContext) => boolean;
  /** What to report, if anything, of a spent source that has no copy. */
  readonly loss?: (context: SyncContext) => string | undefined;
  /** The tenant name under which the source was given a node. Another tenant's name stops the mirror. */
  readonly placedBy?: (source: KubeObject) => string | undefined;
  /** A copy is deleted only when our finalizer has seen its source deleted. Otherwise it is kept. */
  readonly finalizer?: boolean;
  /** Whether the tenant has asked that the copy outlive a source that the finalizer holds. */
  readonly isRetained?: (context: SyncContext) => Promise<boolean>;
  /** Further wanted states of the source and the copy, in order. They are asked for again after each write. */
  readonly wants?: (context: SyncContext) => readonly (Write | undefined)[];
  /** Wants that take the place of `wants` where converging the copy has failed, or the copy is an earlier source's. */
  readonly wantsWhileCopyIsPending?: (context: SyncContext) => readonly (Write | undefined)[];
  /** Wants that come before the copy is converged. */
  readonly wantsFirst?: (context: SyncContext) => readonly (Write | undefined)[];
  /** Other objects that each source calls for. */
  readonly companions?: readonly Companion[];
  /** A source for a name that is referred to and does not exist. */
  readonly standIn?: (name: ObjectName) => KubeObject;
  /** Resources of the tenant's cluster whose metadata `SyncContext.metadataOf` gives. */
  readonly reads?: readonly Resource[];
  /** What sources keep of their `managedFields`. */
  readonly readsOwners?: 'fields' | 'managers';
  /** An unmarked object at a copy's name `stays` with no conflict, or is `taken` whatever `adopt` says. */
  readonly unmarked?: 'stays' | 'taken';
  /** Its objects are a by-product: left out of reports while unchanged, and not counted by the brake. */
  readonly incidental?: boolean;
  /** Rights on the host beyond those for the copies themselves. */
  readonly hostRights?: readonly {
    readonly resource: Resource;
    readonly subresource?: string;
    readonly verbs: readonly string[];
  }[];
}

/** An object of another kind that goes with a source, such as the Secret that holds a Pod's tokens. */
export interface Companion extends Pick<KindSync, 'translate' | 'wants' | 'whole' | 'hostOwned' | 'reads'> {
  /** One word, which is in its name and its marks. */
  readonly purpose: string;
  readonly on: 'host' | 'virtual';
  readonly resource: Resource;
}

/** Gives the host's name for an object of the tenant. */
export type Refer = (resource: Resource, name: ObjectName) => ObjectName;

export type Write = Amendment & {
  readonly on: 'source' | 'copy';
  /** What it is, for people, such as `its status`. Unique among one source's wants. */
  readonly label: string;
  /** The label of a want that must not have been refused. */
  readonly after?: string;
  /** The labels of wants that this one stands in for. Once it is met, their refusals are not reported. */
  readonly fallbackFor?: readonly string[];
  /** It rests on an absence, so both objects are read live first. A delete always is. */
  readonly needsProof?: boolean;
  /** An Event for the source, once it is done. */
  readonly notice?: { readonly reason: string; readonly message: string };
};

/** Another of the tenant's mirrored objects. */
export interface Counterpart {
  readonly source: KubeObject | undefined;
  readonly copy: KubeObject | undefined;
  /** It has a standing refusal, so its copy is not on its way. */
  readonly isStopped: boolean;
}

/**
 * All that a kind may know while it works on one source. Whatever it looks up, it is called again when that changes.
 * `neighbours`, `namespaces` and `read` are the exceptions, for what is settled as the copy is created.
 */
export interface SyncContext {
  readonly tenant: TenantConfig;
  readonly source: KubeObject;
  /** The live copy, where it is ours. */
  readonly copy: KubeObject | undefined;
  /** The copy as it last was, where a watch saw it deleted. */
  readonly departed: KubeObject | undefined;
  /** In a plan nothing is made, so nothing is to be awaited or requested. */
  readonly isPlan: boolean;
  /** The other tenant names of this cluster that `vcsync resume` has accepted. */
  readonly formerTenants: readonly string[];
  readonly refer: Refer;
  /** Undefined where that resource is not mirrored to the host. */
  counterpart(resource: Resource, name: ObjectName): Counterpart | undefined;
  /** The same for all in the source's namespace, or all that have none, as they are now. */
  neighbours(resource: Resource): Counterpart[];
  /** Has the kind called again when any source of that resource changes. */
  follow(resource: Resource): void;
  /** Whether an object of a kind that `isMounted` has a version that is yet to be sent to the host. */
  isOnItsWay(resource: Resource, name: ObjectName): boolean;
  /** An object with the operator's patches, for a part that is sent apart from the translation. */
  patched(object: KubeObject): KubeObject;
  /** The source behind a host object, if that is one of the tenant's copies. */
  origin(of: { apiVersion: string; kind: string }, name: ObjectName): Counterpart | undefined;
  /** This source's companion. */
  companion(purpose: string): { readonly name: string; readonly live: KubeObject | undefined };
  /** Whether a host object of this name is imported into the tenant's cluster. */
  isImported(resource: Resource, name: string): boolean;
  isVouchedFor(key: string): boolean;
  metadataOf(resource: Resource, name: ObjectName): KubeObject | undefined;
  /** The tenant's namespaces, for a kind that reads them. */
  namespaces(): KubeObject[];
  /** A live read of the tenant's cluster. */
  read(resource: Resource, name: ObjectName): Promise<KubeObject | undefined>;
  requestToken(account: ObjectName, spec: JsonObject): Promise<string>;
  /** A text from the host about one of the tenant's objects, with the tenant's names in it. */
  inTenantTerms(text: string, about: KubeObject): string;
  /** Tells the owner of something that was dropped or is amiss. */
  warn(field: string, message: string): void;
  /** Tells the owner that a part was refused, while the rest is mirrored. */
  refusePart(field: string, message: string): void;
  /** Tells the owner that a part cannot work until someone acts, while the rest is mirrored. */
  blockPart(field: string, message: string): void;
  /** Whether a step passes. If it throws `Untranslatable`, that part is refused. */
  tries(step: () => void): boolean;
  lookAgainAt(timeMs: number): void;
}

/** The object cannot be mirrored as it is. The message tells its owner why. */
export class Untranslatable extends Error {
  override readonly name = 'Untranslatable';

  constructor(
    readonly field: string,
    readonly reason: string,
  ) {
    super(`${field}: ${reason}`);
  }
}

/** Something that the translation has looked up is still on its way. */
export class Awaiting extends Error {
  override readonly name = 'Awaiting';

  constructor(
    message: string,
    /** When to try again, if no watch will report the end of the wait. */
    readonly requeueAfterMs?: number,
  ) {
    super(message);
  }
}

export function annotation(key: string): FieldPath {
  return [...parsePath('metadata.annotations'), key];
}
