import type { RulesConfig, TenantConfig } from '../config/schema.js';
import type { SpecSnapshot } from '../converge/plan.js';
import type { Problem } from '../converge/record/record.js';
import type { KubeObject, ObjectName } from '../kube/object.js';
import type { NamespaceContents } from './host-namespaces/contents.js';
import type { HostNamespaceState } from './host-namespaces/state.js';
import type { SyncSpec } from './mapping/sync-spec.js';
import type { PodOwnerState } from './pod-owner/secret.js';
import type { CacheReader, History, TokenAnswer } from './sync-context.js';

/** What the current pass has already read and written. */
export interface PassProgress {
  /** Whether the object at the copy's name has been read live. */
  readonly hasReadCopy: boolean;
  /** Writing the copy has failed with an error, which the pass is about to report. */
  readonly hasCopyFailed: boolean;
  /** Other objects that were read live, by target key. */
  readonly liveReads: ReadonlyMap<string, KubeObject | undefined>;
  /** What the copy of a Namespace contains, if that has been read. */
  readonly contents?: NamespaceContents | undefined;
  readonly tokens: ReadonlyMap<string, TokenAnswer>;
  /** The labels of the writes that were sent. None is sent twice, even if the server did not store it. */
  readonly sent: ReadonlySet<string>;
  /** The writes that were refused, or held by the deletion brake, by label. */
  readonly refusedOrHeld: ReadonlyMap<string, Problem>;
}

/** Everything that `plan` needs for one source and its copy. A test can write one by hand. */
export interface Snapshot {
  readonly tenant: TenantConfig;
  readonly rules: RulesConfig;
  readonly syncSpec: SyncSpec;
  readonly isDryRun: boolean;
  readonly nowMs: number;
  /** The source's name. */
  readonly name: ObjectName;
  readonly source: KubeObject | undefined;
  /** The live copy, if the object at its name is ours. It may have been made for an earlier source of this name. */
  readonly copy: KubeObject | undefined;
  /** What `decide` needs to know about the object at the copy's name. */
  readonly copyState: SpecSnapshot;
  /** An earlier plan found the copy in sync, and nothing that its translation reads has changed since then. */
  readonly canSkipTranslation: boolean;
  readonly history: History;
  readonly brake: {
    /** Why this copy must not be deleted or overwritten. */
    readonly reason: string | undefined;
    /** Why a Pod or a PVC that has no copy must not get one. */
    readonly createHeldReason?: string | undefined;
    /** The tenant's cluster is not the one that the record names. */
    readonly isAnotherCluster?: boolean;
    /** Why nothing at all may be written. */
    readonly allWritesHeldReason: string | undefined;
  };
  readonly record: {
    /** The problems of the copy that have been reported. */
    readonly problems: readonly Problem[];
    /** Refusals of other writes that are not due to be tried again. */
    readonly refusedWrites: readonly Problem[];
    /** By resource, the status fields that the receiving server drops or fills in. */
    readonly unstored: Readonly<Record<string, readonly string[]>>;
    readonly revisionsResetAt?: string | undefined;
  };
  /** The size of all of the tenant's cached copies on the host. */
  readonly hostCopyBytes: number;
  /** How long this object has been waiting for dependencies. */
  readonly waitedMs: number;
  readonly progress: PassProgress;
  /** Set if the tenant has `hostNamespaces`. The object is planned again when a state other than `ready` changes. */
  readonly readHostNamespace?: (() => HostNamespaceState) | undefined;
  readonly readPodOwner: () => PodOwnerState;
  /** `onUnsynced` is called when a lookup goes to a cache that has not finished its first list. */
  readonly readCaches: (onUnsynced: (reason: string) => void) => CacheReader & { awaitLastLookup(): void };
}

/** Whether the copy was made for an earlier source of this name. */
export function hasStaleCopy({
  copy,
  source,
  name,
  syncSpec,
}: Pick<Snapshot, 'copy' | 'source' | 'name' | 'syncSpec'>): boolean {
  return copy !== undefined && syncSpec.mapper.ownerOf(copy, name, source?.metadata.uid).is === 'stale';
}
