// All that a kind or a lifecycle may know and ask for while it plans one object. Nothing here does I/O.
import type { TenantConfig } from '../config/schema.js';
import type { StoppedPod } from '../converge/record/stopped-pods.js';
import type { JsonObject } from '../json/value.js';
import type { KubeObject, ObjectName, Resource } from '../kube/object.js';
import type { NamespaceContents } from './host-namespaces/contents.js';
import type { NameMapper } from './mapping/name-mapper.js';
import type { ImportRequest } from './operator-imports/references.js';
import type { PodOwnerState } from './pod-owner/secret.js';

/** Gives the host's name for an object of the tenant. A `fromHost` reference does not cause it to be mirrored. */
export type Refer = (resource: Resource, name: ObjectName, direction?: 'toHost' | 'fromHost') => ObjectName;

/** Another of the tenant's mirrored objects. */
export interface Counterpart {
  readonly source: KubeObject | undefined;
  readonly copy: KubeObject | undefined;
  /** It is refused or blocked, so there is no point in waiting for its copy. */
  readonly isBlocked: boolean;
  /** The message of the problem that blocks it. */
  readonly blockedBecause?: string | undefined;
}

/**
 * Looks up other objects in the caches. The object is planned again when something that it has looked up changes,
 * except for `counterpartsInNamespace`, `countCopies` and `namespaces`. If a cache has not synced yet, the object waits
 * for it.
 */
export interface CacheReader {
  readonly refer: Refer;
  /** Undefined if that resource is not mirrored to the host. */
  mapperOf(resource: Resource): NameMapper | undefined;
  /** Undefined if that resource is not mirrored to the host. */
  counterpart(resource: Resource, name: ObjectName): Counterpart | undefined;
  counterpartsInNamespace(resource: Resource, namespace: string | undefined): Counterpart[];
  /** How many copies of that resource are in the cache, with or without a source. */
  countCopies(resource: Resource): number;
  /** The syncer's user name on the host. It is known only while a RoleBinding is being created. */
  hostUser(): string | undefined;
  /** Plans the object again when any source of that resource changes. */
  dependOnAll(resource: Resource): void;
  /** Whether this very source has a copy. Only the creation or deletion of either counts as a change. */
  hasCopy(resource: Resource, source: KubeObject): boolean;
  /** The source and the copy behind a host object's name. Only the creation or deletion of either counts as a change. */
  counterpartOfCopy(of: Pick<KubeObject, 'apiVersion' | 'kind'>, name: ObjectName): Counterpart | undefined;
  /** Whether a ConfigMap or Secret has a version that has not been sent to the host yet. */
  isAwaitingSync(resource: Resource, name: ObjectName): boolean;
  /** The name and the live object of one of this source's companions. */
  companion(purpose: string): { readonly name: string; readonly live: KubeObject | undefined };
  /** A host object and its copy in the tenant's cluster. Undefined if no sync spec with this id is running. */
  counterpartOfImport(syncSpecId: string, hostName: ObjectName): Counterpart | undefined;
  /** Whether a host object of this name is imported into the tenant's cluster. */
  isImported(resource: Resource, name: string): boolean;
  /** The host's object behind an import. Undefined if the host has none that the import selects; never a placeholder. */
  importedSource(resource: Resource, name: ObjectName): KubeObject | undefined;
  /** Every host object that the import of this cluster-scoped resource watches, whether or not it has a copy. */
  importedSources(resource: Resource): KubeObject[];
  /** What a `fromHost` reference names. */
  importRequest(resource: Resource, name: ObjectName): ImportRequest | undefined;
  /** Any one live copy of that resource that has this among its `indexKeys`. */
  findCopyByIndexKey(resource: Resource, indexKey: string): KubeObject | undefined;
  /** Whether a live copy of that resource has this among its `indexKeys`. */
  isHeldByCopy(resource: Resource, indexKey: string): boolean;
  metadataOf(resource: Resource, name: ObjectName): KubeObject | undefined;
  allMetadataOf(resource: Resource): KubeObject[];
  namespaces(): KubeObject[];
  /** Replaces the host's names with the tenant's in a text about one of the tenant's objects. */
  withTenantNames(text: string, about: KubeObject): string;
}

/** Tells the owner about a part of the object, while the rest is mirrored. */
export interface ProblemCollector {
  /** Something was dropped, or may not work as the owner expects. */
  warn(field: string, message: string): void;
  refusePart(field: string, message: string): void;
  /** The part cannot work until someone acts. */
  blockPart(field: string, message: string): void;
}

export type TokenAnswer = { readonly token: string } | { readonly refusal: string };

/**
 * Asks for what the plan still lacks. If the caller waits, or asks for a read or a token that is not there yet, its
 * result is discarded and it is called again later.
 */
export interface PlanRequests {
  /** Waits for a change of the object that was looked up last. With `pollMs`, it also tries again after that time. */
  waitFor(reason: string, pollMs?: number): void;
  /** The same, but does nothing once the object has waited for `limitMs`. */
  waitAtMost(limitMs: number, reason: string): void;
  /** Reads an object of the tenant's cluster live, once in a pass. */
  readLive(resource: Resource, name: ObjectName): KubeObject | undefined;
  /** For a Namespace: reads live what its copy contains, once in a pass. */
  readContents(): NamespaceContents | undefined;
  /** Requests a token from the tenant's cluster, once in a pass for each `id`. Undefined until the answer has come. */
  requestToken(id: string, serviceAccount: ObjectName, spec: JsonObject): TokenAnswer | undefined;
  /** Plans the object again after this time. The caller's result is still used. */
  requeueAfter(delayMs: number): void;
}

/** What is known about this object and its tenant, beyond the source and the copy. */
export interface History {
  /** The copy as a watch last showed it, if it has been deleted. */
  readonly deletedCopy: KubeObject | undefined;
  /** A live read has just found the copy gone, and the watch has not shown that yet. */
  readonly isDeletionUnseen: boolean;
  /** Other tenant names of this cluster, which `vcsync resume` has accepted. */
  readonly formerTenants: readonly string[];
  readonly msSinceIssuedToken: number;
  /** Set if a sleep has recorded the copy. It says whether the copy had finished. */
  readonly stoppedForSleep?: StoppedPod | undefined;
}

export interface SyncContext {
  readonly tenant: TenantConfig;
  readonly source: KubeObject;
  /** The live copy, if the object at its name is ours. */
  readonly copy: KubeObject | undefined;
  /** The object at the copy's name, if a live read has found one that is not this source's copy. */
  readonly otherAtCopyName: KubeObject | undefined;
  /** For `vcsync plan` and `vcsync status`, which create nothing, and so must not wait for anything. */
  readonly isDryRun: boolean;
  readonly nowMs: number;
  readonly history: History;
  /** The mapper of this object's resource. Use it for selectors, and use `refer` for the names of other objects. */
  readonly mapper: NameMapper;
  /** Whether that resource is mirrored to the host, and its copies have the names of their sources. */
  readonly keepsNames: (resource: Resource) => boolean;
  readonly refer: Refer;
  /** Applies the config's `patches`, for a part that is sent apart from the translation. */
  readonly withPatches: (object: KubeObject) => KubeObject;
  /** Looks up the owner of the tenant's Pods on the host. The object is planned again when the answer changes. */
  readonly podOwner: () => PodOwnerState;
  readonly cache: CacheReader;
  readonly problems: ProblemCollector;
  readonly needs: PlanRequests;
}
