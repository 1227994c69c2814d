import type { TenantConfig } from '../../config/schema.js';
import type { Problem } from '../../converge/record/record.js';
import type { KubeObject } from '../../kube/object.js';
import type { Snapshot } from '../snapshot.js';
import type { CacheReader, PlanRequests, SyncContext } from '../sync-context.js';
import type { Write, Writes } from '../write.js';

/** Limits on how a copy is kept in sync. */
export interface SyncRules {
  /** No replace rule applies to the copy. */
  readonly isIrreplaceable?: boolean;
  /** The copy stays even if its source no longer calls for one. */
  readonly neverDeletes?: boolean;
  readonly keepsDrift?: boolean;
}

/** Whether the copy is synced, kept, deleted or re-created. */
export type CopyAction =
  /** Translate the source, and create or patch the copy. */
  | ({ readonly do: 'sync' } & SyncRules)
  /** Leave the copy as it is, or absent. */
  | { readonly do: 'keep'; readonly problem?: Problem | undefined }
  /** Delete the copy, if a live read shows that the source is still absent, or still the same object. */
  | { readonly do: 'delete' }
  /** Delete the copy of an earlier source of this name, and create a new one once it is gone. */
  | { readonly do: 'recreate'; readonly validatesSuccessor: boolean };

export interface LifecyclePlan {
  readonly action: CopyAction;
  /** Sent before the copy is created or patched. */
  readonly writesBefore?: Writes;
  /** Sent once the copy needs nothing more. */
  readonly writesAfter?: Writes;
}

/** The rules for deleting a copy, and for a copy that is lost. All of them are pure. */
export interface Lifecycle {
  plan(context: SyncContext, snapshot: Snapshot): LifecyclePlan;
  /** For a name that has no source. It may have a copy. */
  planOrphan(snapshot: Snapshot, needs: PlanRequests, cache: CacheReader): LifecyclePlan;
  /** Whether the caches are not enough for this plan, because it may take a step that cannot be undone. */
  needsLiveRead?(context: SyncContext): boolean;
  /** A write that shows, on a source that has no copy, why it has none. */
  showProblems?(context: SyncContext, problems: readonly Problem[]): Write | undefined;
  /** The name of the tenant that gave this source its node. The brake stops all writes if it finds another tenant's. */
  readonly placedBy?: (source: KubeObject, tenant: Pick<TenantConfig, 'scheduling'>) => string | undefined;
}
