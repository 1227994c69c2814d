import { commandHint } from '../../config/command-hint.js';
import type { TenantConfig } from '../../config/schema.js';
import type { ConvergeContext } from '../../converge/converge.js';
import type { Cluster } from '../../kube/client/cluster.js';
import type { ObjectStore } from '../../kube/informer/informer.js';
import { requireKubeSystem } from '../../kube/namespaces.js';
import { isLater } from '../../kube/informer/object-cache.js';
import type { KubeObject, ObjectName } from '../../kube/object.js';
import { latestRevision, olderView, type OlderView } from '../../kube/informer/revision-history.js';
import type { ResourceSyncer } from '../cache/resource-syncer.js';
import { lifecycleOf } from '../lifecycle/lifecycles.js';
import type { Side } from '../mapping/name-mapper.js';
import { sourceRevisionOf } from '../mapping/source-revision.js';
import { findOtherTenants, prunableCopies } from './cache-scans.js';

/** This many orphans have their source read live before the brake is set, in case a list was wrongly empty. */
const SAMPLE_SIZE = 3;
const MAX_OTHER_TENANTS = 20;

export interface BrakeOptions {
  readonly tenant: Pick<TenantConfig, 'name' | 'brake' | 'scheduling'>;
  /** The other tenants in the config that use the same cluster. Each of them may bind that cluster's Pods. */
  readonly tenantsSharingCluster: readonly string[];
  readonly cluster: Cluster;
  readonly convergeContext: ConvergeContext;
  /** Called when a new cause is found outside `checkCaches`. The next call of `checkCaches` records it. */
  readonly onCause: () => void;
  /** Called once for each cause, before it is recorded. */
  readonly reportCause: (message: string) => Promise<void>;
}

function describeOlderView({ subject, seenRevision, answeredRevision }: OlderView): string {
  const answered = answeredRevision === undefined ? 'an earlier etcd revision' : `etcd revision ${answeredRevision}`;
  return (
    `an answer for ${subject} came from ${answered}, but vcsync has already seen revision ${seenRevision}; ` +
    'that cluster was restored, or its address leads to API servers with different data'
  );
}

/**
 * Stops deletes and overwrites when the tenant's cluster is not the one that the copies came from, because it is
 * another cluster, was wiped, or was restored to an earlier state. When the host shows an earlier state, the brake
 * protects the tenant's objects instead. When the cluster's Pods belong to another tenant, it stops all writes.
 */
export class DeletionBrake {
  /** The `kube-system` namespace, whose UID is the cluster's identity. */
  kubeSystemNamespace: KubeObject | undefined;
  /** How many copies had no source at the last `checkCaches`. */
  orphans = 0;
  /**
   * Set while there are too many orphans. It holds writes even before it is recorded, as in a plan or while caches are
   * listing.
   */
  private unrecordedCause: string | undefined;
  /** For each side, the last answer that was older than a revision already seen, and the epoch in which it came. */
  private readonly olderViews = new Map<Side, { readonly view: OlderView; readonly epoch: string }>();
  /** The other tenants that have bound Pods of this cluster, as of the last `checkCaches`. */
  private otherTenants: readonly string[] = [];
  private isFirstStart = false;
  private lastResumedAt = '';

  constructor(private readonly options: BrakeOptions) {}

  /** Why the brake is set, if it is. */
  get cause(): string | undefined {
    return this.tenantCause ?? this.hostCause;
  }

  /** Whether `vcsync resume` has allowed the current orphans to be deleted. */
  get isReleased(): boolean {
    return this.options.convergeContext.record.state.brake?.is === 'released';
  }

  get isAnotherCluster(): boolean {
    const { identity } = this.options.convergeContext.record.state;
    return (
      this.kubeSystemNamespace !== undefined &&
      identity !== undefined &&
      identity !== this.kubeSystemNamespace.metadata.uid
    );
  }

  /** Whether nothing at all may be written, not even a new copy. */
  get stopsAllWrites(): boolean {
    const { brake } = this.options.convergeContext.record.state;
    return this.otherTenants.length > 0 || (brake?.is === 'set' && brake.stopsAllWrites === true);
  }

  /** The cause of the brake, with the command that releases it. */
  get reason(): string | undefined {
    return this.reasonToHoldWrites('host') ?? this.reasonToHoldWrites('virtual');
  }

  /**
   * Returns why the copies on one side must not be deleted or overwritten, which is when the other side is not trusted.
   */
  reasonToHoldWrites(side: Side): string | undefined {
    const cause = side === 'host' ? this.tenantCause : this.hostCause;
    const effect = this.stopsAllWrites ? 'nothing is mirrored' : 'nothing is deleted or overwritten';
    const where = side === 'host' ? '' : " in the tenant's cluster";
    const command = commandHint('resume', this.options.tenant.name);
    return cause && `${cause}; ${effect}${where} until you run: ${command}`;
  }

  /**
   * Returns why a tenant's object must not get a copy that can be made only once. An object that has not changed since
   * the older view may have had its copy in the time that the view does not show.
   */
  reasonToHoldFirstCopy(source: KubeObject): string | undefined {
    const revision = this.olderViewOf('virtual')?.answeredRevision;
    if (revision === undefined || isLater(source.metadata.resourceVersion, revision)) return undefined;
    return `it may have had a copy already, so it gets none yet: ${this.reasonToHoldWrites('host') ?? ''}`;
  }

  /**
   * Revisions can be compared only within one epoch. `vcsync resume` starts a new epoch, and so does another cluster.
   */
  epochOf(side: Side): string {
    // A restore of the host can take the record back to before a resume. That must not count as a new epoch.
    const { resumedAt = '' } = this.options.convergeContext.record.state;
    if (resumedAt > this.lastResumedAt) this.lastResumedAt = resumedAt;
    return side === 'host'
      ? this.lastResumedAt
      : `${this.lastResumedAt} ${this.kubeSystemNamespace?.metadata.uid ?? ''}`;
  }

  noteOlderView(side: Side, view: OlderView): void {
    if (side === 'virtual' && this.isAnotherCluster) return;
    this.olderViews.set(side, { view, epoch: this.epochOf(side) });
    this.options.onCause();
  }

  /** At the first start, nothing is mirrored until the list of Pods has shown which tenant the cluster belongs to. */
  awaitsFirstList(syncers: readonly ResourceSyncer[]): boolean {
    return (
      this.isFirstStart &&
      syncers.some(({ syncSpec, informers }) => lifecycleOf(syncSpec).placedBy && informers.some(isInFirstList))
    );
  }

  async readIdentity(): Promise<void> {
    this.kubeSystemNamespace = await requireKubeSystem(this.options.cluster);
  }

  /** Reads the cluster's identity, and records it if this is the tenant's first start. */
  async recordIdentity(): Promise<void> {
    await this.readIdentity();
    const { record, mode } = this.options.convergeContext;
    this.isFirstStart ||= !record.exists || record.state.identity === undefined;
    if (mode === 'plan' || !this.isFirstStart) return;
    await record.update((draft) => {
      draft.identity ??= this.kubeSystemNamespace?.metadata.uid;
    });
  }

  /** Checks the caches for each cause of the brake, and records what it finds. */
  async checkCaches(syncers: readonly ResourceSyncer[], isChangeSeen: (key: string) => boolean): Promise<void> {
    const toHost = syncers.filter(({ syncSpec }) => syncSpec.to.side === 'host' && !syncSpec.parent);
    const { tenant, tenantsSharingCluster, convergeContext } = this.options;
    const knownTenants = [tenant.name, ...tenantsSharingCluster, ...(convergeContext.record.state.formerTenants ?? [])];
    this.otherTenants = findOtherTenants(toHost, tenant, knownTenants).slice(0, MAX_OTHER_TENANTS);
    for (const syncer of toHost) if (syncer.phase === 'watching') await this.checkSourceRevisions(syncer);
    if (convergeContext.mode === 'execute') await this.recordCauses();
    await this.countOrphans(syncers, isChangeSeen);
  }

  /**
   * Reports and records each new cause. A change of cluster is never recorded, so that the brake is released when the
   * right cluster comes back.
   */
  async recordCauses(): Promise<void> {
    const { convergeContext, reportCause } = this.options;
    const { record } = convergeContext;
    const { brake, hostRollbackReason } = record.state;
    const stopsAllWrites = this.otherTenants.length > 0 || undefined;
    const reason = this.otherTenantsCause ?? this.olderViewCause('virtual');
    const isRecorded = brake?.is === 'set' && (!stopsAllWrites || brake.stopsAllWrites === true);
    if (reason !== undefined && !isRecorded && !this.isAnotherCluster) {
      await reportCause(this.reasonToHoldWrites('host') ?? reason);
      await record.update((draft) => {
        draft.brake = { is: 'set', reason, stopsAllWrites };
      });
    }
    const hostReason = this.olderViewCause('host');
    if (hostReason !== undefined && hostRollbackReason === undefined) {
      await reportCause(this.reasonToHoldWrites('virtual') ?? hostReason);
      await record.update((draft) => {
        draft.hostRollbackReason = hostReason;
      });
    }
  }

  /** Accepts the clusters in the state in which they were last seen, and allows the counted orphans to be deleted. */
  async release(): Promise<void> {
    const { kubeSystemNamespace, orphans, otherTenants } = this;
    const resetsRevisions = this.isAnotherCluster || this.olderViewCause('virtual') !== undefined;
    // The new time must be later than the previous one, which may have come from a machine whose clock is ahead.
    const lastMs = Date.parse(this.options.convergeContext.record.state.resumedAt ?? '') || 0;
    const resumedAt = new Date(Math.max(Date.now(), lastMs + 1)).toISOString();
    await this.options.convergeContext.record.update((draft) => {
      draft.identity = kubeSystemNamespace?.metadata.uid;
      draft.resumedAt = resumedAt;
      if (resetsRevisions) draft.revisionsResetAt = resumedAt;
      if (otherTenants.length > 0)
        draft.formerTenants = [...otherTenants, ...(draft.formerTenants ?? [])].slice(0, MAX_OTHER_TENANTS);
      delete draft.hostRollbackReason;
      if (orphans > 0) draft.brake = { is: 'released', orphans };
      else delete draft.brake;
    });
  }

  private get tenantCause(): string | undefined {
    const { brake } = this.options.convergeContext.record.state;
    if (this.isAnotherCluster) return "the tenant's cluster is another one than before, or was wiped";
    const recorded = brake?.is === 'set' ? brake.reason : undefined;
    return this.otherTenantsCause ?? recorded ?? this.olderViewCause('virtual') ?? this.unrecordedCause;
  }

  private get hostCause(): string | undefined {
    return this.options.convergeContext.record.state.hostRollbackReason ?? this.olderViewCause('host');
  }

  private get otherTenantsCause(): string | undefined {
    if (this.otherTenants.length === 0) return undefined;
    return (
      `the cluster's Pods were placed under the tenant name ${this.otherTenants.join(' and ')}, ` +
      `not ${this.options.tenant.name}; the tenant was renamed, or this cluster is a clone of another tenant's`
    );
  }

  private olderViewOf(side: Side): OlderView | undefined {
    const found = this.olderViews.get(side);
    return found?.epoch === this.epochOf(side) ? found.view : undefined;
  }

  private olderViewCause(side: Side): string | undefined {
    const view = this.olderViewOf(side);
    return view && describeOlderView(view);
  }

  /**
   * Checks whether a copy was made from a later revision than the cache has. The watch may just be late, so a live read
   * decides.
   */
  private async checkSourceRevisions({ copies, sources, syncSpec }: ResourceSyncer): Promise<void> {
    const { cluster, convergeContext } = this.options;
    let seen = '0';
    for (const copy of copies.values())
      seen = latestRevision(seen, sourceRevisionOf(copy, syncSpec.mapper, convergeContext.record.state));
    if (!sources || !isLater(seen, sources.revision) || this.isAnotherCluster || this.olderViewCause('virtual')) return;
    const view = olderView(sources.subject, seen, (await cluster.listOne(syncSpec.kind.resource, {})).revision);
    if (view) this.olderViews.set('virtual', { view, epoch: this.epochOf('virtual') });
  }

  /**
   * Counts the copies whose source disappeared without a watch event. It counts only syncers whose caches are current.
   */
  private async countOrphans(
    syncers: readonly ResourceSyncer[],
    isChangeSeen: (key: string) => boolean,
  ): Promise<void> {
    const counted = syncers.filter((syncer) => syncer.phase === 'watching');
    const copies = prunableCopies(counted);
    const { record, mode } = this.options.convergeContext;
    // A host namespace that is known to be kept stays an orphan, as a kept PVC does.
    const isKept = (syncer: ResourceSyncer, name: ObjectName): boolean =>
      syncer.syncSpec.kind.lifecycle === 'holdsObjects' &&
      (record.state.verdicts[syncer.keyOf(name)] ?? []).some(({ state }) => state === 'kept');
    const orphans = copies.filter(
      ({ syncer, name }) => !syncer.cachedSource(name) && !isChangeSeen(syncer.keyOf(name)) && !isKept(syncer, name),
    );
    const { brake } = record.state;
    const { count, fraction } = this.options.tenant.brake;
    const allowed = Math.max(count, fraction * copies.length, brake?.is === 'released' ? brake.orphans : 0);
    const reason = `${orphans.length} of ${copies.length} copies have lost their source, as after a restore`;
    this.orphans = orphans.length;
    this.unrecordedCause = orphans.length > allowed ? reason : undefined;
    const isListing = syncers.some(({ perNamespace }) => perNamespace?.states.some(({ phase }) => phase === 'listing'));
    if (mode === 'plan' || counted.length < syncers.length || isListing) return;
    if (this.unrecordedCause === undefined) {
      if (orphans.length === 0 && brake?.is === 'released') await this.endRelease();
    } else if (brake?.is !== 'set' && (await this.areReallyGone(orphans.slice(0, SAMPLE_SIZE)))) {
      await this.options.reportCause(this.reasonToHoldWrites('host') ?? reason);
      await record.update((draft) => {
        draft.brake = { is: 'set', reason };
      });
    }
  }

  /**
   * A release covers only the orphans that `vcsync resume` showed. It ends once they are gone, so that it covers no
   * others.
   */
  private async endRelease(): Promise<void> {
    await this.options.convergeContext.record.update((draft) => {
      if (draft.brake?.is === 'released') delete draft.brake;
    });
  }

  private async areReallyGone(sample: readonly { syncer: ResourceSyncer; name: ObjectName }[]): Promise<boolean> {
    for (const { syncer, name } of sample) {
      if (!(await syncer.readSource(name))) continue;
      syncer.sources?.relist();
      throw new Error(
        `a list of ${syncer.syncSpec.kind.resource.plural} in ${this.options.cluster.label} missed objects that exist; nothing is deleted`,
      );
    }
    return true;
  }
}

function isInFirstList(informer: ObjectStore): boolean {
  return !informer.hasSynced && informer.state.phase === 'listing';
}
