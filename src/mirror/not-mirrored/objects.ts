import type { TenantConfig } from '../../config/schema.js';
import { recordedKeys } from '../../converge/record/record.js';
import type { RecordStore } from '../../converge/record/store.js';
import type { NotMirroredResult } from '../../converge/report/pass-result.js';
import { splitTargetKey, targetKey } from '../../converge/target.js';
import { ConnectionError, explainError, hasCode, lacksPermission } from '../../kube/errors.js';
import { CacheBudget } from '../../kube/informer/budget.js';
import { Informer } from '../../kube/informer/informer.js';
import { resourceName, type Resource } from '../../kube/object.js';
import { nameOnly } from '../cache/cached-forms.js';
import type { ClusterConnection } from '../cache/cluster-connection.js';
import { notMirroredMessage, notMirroredResources } from './kinds.js';

/** Starts the key of such an object in the queue and in the record. It is a stored format. */
const KEY_PREFIX = 'notMirrored.v1:';

export const isNotMirroredKey = (key: string): boolean => key.startsWith(KEY_PREFIX);

export interface NotMirroredObjectsOptions {
  readonly tenant: TenantConfig;
  readonly virtual: ClusterConnection;
  readonly record: RecordStore;
  readonly onKey: (key: string) => void;
  readonly warn: (message: string) => void;
}

/**
 * Watches the names of the objects that look as if they worked, but whose kind is not mirrored. These informers are
 * optional: readiness, health and the cache sync barrier do not wait for them, and their errors are only warnings.
 */
export class NotMirroredObjects {
  private readonly informers = new Map<Resource, Informer>();
  /** The resources whose informer has failed with an error that was logged, and has not recovered since. */
  private readonly warnedOf = new Set<Resource>();
  private hasStarted = false;

  constructor(private readonly options: NotMirroredObjectsOptions) {
    const { tenant, virtual, onKey } = options;
    // The budget is their own, so that these objects cannot crowd out the mirrored ones.
    const budget = new CacheBudget(tenant.limits, (limit) => `they are past limits.${limit}`);
    for (const resource of notMirroredResources(tenant)) {
      const informer = new Informer({
        cluster: virtual.client.cluster,
        watchTimeoutMs: virtual.watchTimeoutMs,
        resource,
        budget,
        metadataOnly: true,
        transform: nameOnly,
        onChange: ({ before, after }) => {
          const object = after ?? before;
          if (object && !(before && after)) onKey(KEY_PREFIX + targetKey(resource, object.metadata));
        },
        onState: ({ phase }) => {
          if (phase === 'watching') this.onSynced(resource);
          this.warnOfFailures();
        },
      });
      this.informers.set(resource, informer);
    }
  }

  get isListing(): boolean {
    return this.hasStarted && [...this.informers.values()].some(({ state }) => state.phase === 'listing');
  }

  /** The number of objects of each kind that could be listed. */
  get counts(): { kind: string; count: number }[] {
    return [...this.informers].flatMap(([{ kind }, { hasSynced, size }]) => (hasSynced ? { kind, count: size } : []));
  }

  start(signal: AbortSignal): void {
    this.hasStarted = true;
    for (const informer of this.informers.values()) informer.start(signal);
  }

  /** What there is to report under a key. Undefined before the first list, when a cache miss proves nothing. */
  resultFor(key: string): NotMirroredResult | undefined {
    const { tenant } = this.options;
    const { resource: name, objectKey } = splitTargetKey(key.slice(KEY_PREFIX.length));
    const [resource, informer] = [...this.informers].find(([one]) => resourceName(one) === name) ?? [];
    if (informer && !informer.hasSynced) return undefined;
    const object = informer?.get(objectKey);
    const found = resource && object && { object, tenant: tenant.name, message: notMirroredMessage(tenant, resource) };
    return { key, found };
  }

  /** An object that was deleted while vcsync was down is in no list, so only the record has its key. */
  private onSynced(resource: Resource): void {
    const { record, onKey } = this.options;
    this.warnedOf.delete(resource);
    const prefix = `${KEY_PREFIX}${resourceName(resource)}/`;
    for (const key of recordedKeys(record.state)) if (key.startsWith(prefix)) onKey(key);
  }

  /** Waits for every list to end, so that kinds which fail together share one warning. */
  private warnOfFailures(): void {
    if (this.isListing) return;
    const failures = [...this.informers].flatMap(([resource, { state }]) =>
      state.phase === 'failing' && !this.warnedOf.has(resource) && isWorthWarning(state.error)
        ? { resource, error: state.error }
        : [],
    );
    const [first] = failures;
    if (!first) return;
    for (const { resource } of failures) this.warnedOf.add(resource);
    const names = failures.map(({ resource }) => resourceName(resource)).join(', ');
    const cause = lacksPermission(first.error)
      ? "vcsync lacks the RBAC permissions to list and watch them in the tenant's cluster"
      : explainError(first.error);
    this.options.warn(`the owners of ${names} are not told that these are not mirrored: ${cause}`);
  }
}

/** A kind that is not served has no objects, and the mirror's own informers report a cluster that cannot be reached. */
function isWorthWarning(error: unknown): boolean {
  return !(error instanceof ConnectionError) && !hasCode(error, 401, 404);
}
