import { StaleError } from '../converge/executor.js';
import type { Stall } from '../converge/report/pass-result.js';
import { splitTargetKey } from '../converge/target.js';
import { ConnectionError, hasCode, lacksPermission } from '../kube/errors.js';
import { isNamespaceEnding } from '../kube/namespace-errors.js';
import type { ResourceSyncers } from './cache/resource-syncers.js';
import type { SyncSpec } from './mapping/sync-spec.js';
import { NAMESPACES } from './resources.js';

/** The limit on attempts for one key in `sync` and `plan`, which must end. */
export const MAX_ATTEMPTS = 4;
/**
 * In `run`, the owner is told after this many failures in a row. With the queue's backoff, that takes a few seconds.
 */
const PERSISTENT_FAILURES = 6;

export interface FailureTrackerOptions {
  readonly mode: 'run' | 'sync' | 'plan';
  readonly fail: (error: unknown, about?: string) => void;
}

/**
 * Whether the target namespace of an import may be missing. `fail` must get that error, because it creates the
 * namespace again.
 */
function lacksMappedNamespace(syncSpec: SyncSpec | undefined, error: unknown): boolean {
  return hasCode(error, 404) && syncSpec?.to.side === 'virtual' && syncSpec.mapper.copyNamespace !== undefined;
}

/** Decides which errors of a tenant's passes are reported, and when `sync` gives up. */
export class FailureTracker {
  /** Set when `sync` has found too often that a cache cannot be trusted. */
  hasGivenUp = false;
  private untrustedCaches = 0;
  private readonly consecutiveFailures = new Map<string, number>();

  constructor(
    private readonly syncers: ResourceSyncers,
    private readonly options: FailureTrackerOptions,
  ) {}

  /** Describes the error of a pass to the reporter. Call it before the queue calls `note` with that error. */
  stallFor(key: string, error: unknown): Stall {
    if (this.isCausedByNamespaceDeletion(key, error))
      return { is: 'waiting', reason: 'its namespace is being deleted' };
    const { from, isDerived } = this.syncers.get(splitTargetKey(key).resource)?.syncSpec ?? {};
    const count = (this.consecutiveFailures.get(key) ?? 0) + 1;
    // Imported Events and nodes have no owner to tell, and could fill the record.
    const hasOwner = !(isDerived && from?.side === 'host');
    const limit = this.options.mode === 'run' ? PERSISTENT_FAILURES : MAX_ATTEMPTS;
    return { is: 'failing', error, isPersistent: hasOwner && count >= limit && !(error instanceof StaleError) };
  }

  noteSuccess(key: string): void {
    this.consecutiveFailures.delete(key);
  }

  /** The queue calls this with the number of failures of the key in a row. */
  note(key: string, error: unknown, count: number): void {
    const { mode, fail } = this.options;
    const syncer = this.syncers.get(splitTargetKey(key).resource);
    const isLastAttempt = mode !== 'run' && count >= MAX_ATTEMPTS;
    if (this.isCausedByNamespaceDeletion(key, error) && !lacksMappedNamespace(syncer?.syncSpec, error)) return;
    this.consecutiveFailures.set(key, count);
    if (syncer && error instanceof StaleError && error.of === 'source') {
      // After one failure, the watch may just be late. After two, the cache is wrong.
      const sources = syncer.everyNamespace ?? syncer.sources;
      const isCacheWrong = count >= 2 && sources?.state.phase === 'watching';
      if (!isCacheWrong && !isLastAttempt) return;
      if (isCacheWrong) sources.relist();
      const list = `the list of ${syncer.syncSpec.kind.resource.plural} in ${syncer.from.cluster.label}`;
      this.noteUntrustedCache(new Error(`${list} disagrees with a live read; nothing is deleted`), isLastAttempt);
    } else if (mode === 'run' ? !(error instanceof StaleError) || count > 1 : isLastAttempt) {
      const concernsAllObjects = error instanceof ConnectionError || lacksPermission(error) || hasCode(error, 401, 404);
      fail(error, concernsAllObjects ? undefined : key);
    }
  }

  /** Notes that a cache cannot be trusted. `sync` gives up after a few of these, or if it was a key's last attempt. */
  noteUntrustedCache(error: unknown, isFinal = false): void {
    if (this.options.mode !== 'run') {
      if (this.hasGivenUp || (++this.untrustedCaches < MAX_ATTEMPTS && !isFinal)) return;
      this.hasGivenUp = true;
    }
    this.options.fail(error);
  }

  /**
   * Whether a request was refused because a namespace of the tenant, on either side, is being deleted. In `run` that is
   * no failure: the queue tries again, until the object has gone with its namespace.
   */
  private isCausedByNamespaceDeletion(key: string, error: unknown): boolean {
    const syncer = this.syncers.get(splitTargetKey(key).resource);
    if (this.options.mode !== 'run' || !syncer || !hasCode(error, 403, 404)) return false;
    const tenantClient = syncer.syncSpec.from.side === 'virtual' ? syncer.from : syncer.to;
    if (error.cluster !== tenantClient.cluster.label)
      return this.syncers.hostNamespaces?.isTerminating(error.namespace ?? '') ?? false;
    if (isNamespaceEnding(error)) return true;
    // Another object of the namespace has gone first, such as the ServiceAccount of a token request.
    const namespaces = this.syncers.metadataOf(NAMESPACES);
    if (error.code !== 404 || error.namespace === undefined || !namespaces?.hasSynced) return false;
    const namespace = namespaces.get(error.namespace);
    return !namespace || namespace.metadata.deletionTimestamp !== undefined;
  }
}
