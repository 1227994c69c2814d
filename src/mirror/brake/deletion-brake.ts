import type { TenantConfig } from '../../config/schema.js';
import type { ConvergeContext } from '../../converge/converge.js';
import type { Cluster } from '../../kube/client/cluster.js';
import type { Informer } from '../../kube/informer/informer.js';
import { requireAnchor } from '../../kube/namespaces.js';
import { isLater } from '../../kube/informer/object-cache.js';
import type { KubeObject, ObjectName } from '../../kube/object.js';
import { latestRevision, olderView, type OlderView } from '../../kube/informer/revision-history.js';
import type { ResourceSyncer } from '../cache/resource-syncer.js';
import { lifecycleOf } from '../lifecycle/lifecycles.js';
import type { Side } from '../mapping/name-mapper.js';
import { sourceRevisionOf } from '../mapping/source-revision.js';
import { findOtherTenants, prunableCopies } from './cache-scans.js';

/** So many orphans are read live before the brake is set, in case a list was wrongly empty. */
const SAMPLE_SIZE = 3;
const MAX_OTHER_TENANTS = 20;

export interface BrakeOptions {
  readonly tenant: Pick<TenantConfig, 'name' | 'brake'>;
  /** The other tenants in the config that use the same cluster. Each may place Pods there. */
  readonly tenantsSharingCluster: readonly string[];
  readonly cluster: Cluster;
  readonly convergeContext: ConvergeContext;
  /** Called when a new cause is found outside a census. The next census records it. */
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
 * The deletion brake. It stops deletes and overwrites when the tenant's cluster is not the one that the copies came
 * from: another cluster, a wiped one, or an earlier state of it. When it is the host that shows an earlier state, the
 * brake protects the tenant's objects instead. When the cluster's Pods belong to another tenant, it stops all writes.
 */
export class DeletionBrake {
  /** The `kube-system` namespace, whose UID is the cluster's identity. */
  kubeSystemNamespace: KubeObject | undefined;
  /** Orphans found by the last census. */
  orphans = 0;
  /** A hold that is not recorded: the census is not complete, or this is a plan. */
  private unrecordedCause: string | undefined;
  /** The last older view of each side, with the epoch in which it was found. */
  private readonly olderViews = new Map<Side, { readonly cause: string; readonly epoch: string }>();
  /** The tenants under whose names the last census found Pods placed. */
  private otherTenants: readonly string[] = [];
  private isFirstStart = false;
  private lastResumedAt = '';

  constructor(private readonly options: BrakeOptions) {}

  /** Why the brake is set, if it is. */
  get cause(): string | undefined {
    return this.tenantCause ?? this.hostCause;
  }

  /** Whether the operator's consent is in force. */
  get isReleased(): boolean {
    return this.options.convergeContext.record.state.brake?.is === 'released';
  }

  /** Whether nothing at all may be written, not even a new copy. */
  get stopsAllWrites(): boolean {
    const { brake } = this.options.convergeContext.record.state;
    return this.otherTenants.length > 0 || (brake?.is === 'set' && brake.stopsAllWrites === true);
  }

  /** The cause with the remedy. */
  get reason(): string | undefined {
    return this.reasonToHoldWrites('host') ?? this.reasonToHoldWrites('virtual');
  }

  /** Why the copies on one side must not be deleted or overwritten, if that is so. The other side is in doubt then. */
  reasonToHoldWrites(side: Side): string | undefined {
    const cause = side === 'host' ? this.tenantCause : this.hostCause;
    const effect = this.stopsAllWrites ? 'nothing is mirrored' : 'nothing is deleted or overwritten';
    const where = side === 'host' ? '' : " in the tenant's cluster";
    const command = `vcsync resume -c FILE --tenant ${this.options.tenant.name}`;
    return cause && `${cause}; ${effect}${where} until you run: ${command}`;
  }

  /** Revisions can be compared only within one epoch. A resume starts a new one, and so does another cluster. */
  epochOf(side: Side): string {
    // A restore of the host can take the record back to before a resume. That is no resume.
    const { resumedAt = '' } = this.options.convergeContext.record.state;
    if (resumedAt > this.lastResumedAt) this.lastResumedAt = resumedAt;
    return side === 'host'
      ? this.lastResumedAt
      : `${this.lastResumedAt} ${this.kubeSystemNamespace?.metadata.uid ?? ''}`;
  }

  noteOlderView(side: Side, view: OlderView): void {
    if (side === 'virtual' && this.isAnotherCluster) return;
    this.olderViews.set(side, { cause: describeOlderView(view), epoch: this.epochOf(side) });
    this.options.onCause();
  }

  /** At a first start, no kind is mirrored before the list of Pods has shown whose cluster this is. */
  awaitsFirstList(syncers: readonly ResourceSyncer[]): boolean {
    return (
      this.isFirstStart &&
      syncers.some(({ syncSpec, informers }) => lifecycleOf(syncSpec).placedBy && informers.some(isInFirstList))
    );
  }

  async readIdentity(): Promise<void> {
    this.kubeSystemNamespace = await requireAnchor(this.options.cluster);
  }

  /** Records the identity at a tenant's first start. */
  async recordIdentity(): Promise<void> {
    await this.readIdentity();
    const { record, mode } = this.options.convergeContext;
    this.isFirstStart ||= !record.exists || record.state.identity === undefined;
    if (mode === 'plan' || !this.isFirstStart) return;
    await record.update((draft) => {
      draft.identity ??= this.kubeSystemNamespace?.metadata.uid;
    });
  }

  /** Looks for each cause in the caches, and records what it finds. */
  async checkCaches(syncers: readonly ResourceSyncer[], isChangeSeen: (key: string) => boolean): Promise<void> {
    const toHost = syncers.filter(({ syncSpec }) => syncSpec.to.side === 'host' && !syncSpec.parent);
    const { tenant, tenantsSharingCluster, convergeContext } = this.options;
    const knownTenants = [tenant.name, ...tenantsSharingCluster, ...(convergeContext.record.state.formerTenants ?? [])];
    this.otherTenants = findOtherTenants(toHost, knownTenants).slice(0, MAX_OTHER_TENANTS);
    for (const syncer of toHost) if (syncer.phase === 'watching') await this.checkSourceRevisions(syncer);
    if (convergeContext.mode === 'execute') await this.recordCauses();
    await this.countOrphans(syncers, isChangeSeen);
  }

  /** Accepts the clusters as they were last seen, with the orphans that were counted. */
  async release(): Promise<void> {
    const { kubeSystemNamespace: anchor, orphans, otherTenants } = this;
    const resetsRevisions = this.isAnotherCluster || this.olderViewCause('virtual') !== undefined;
    // It must be later than the last, which may have come from a machine whose clock is ahead.
    const lastMs = Date.parse(this.options.convergeContext.record.state.resumedAt ?? '') || 0;
    const resumedAt = new Date(Math.max(Date.now(), lastMs + 1)).toISOString();
    await this.options.convergeContext.record.update((draft) => {
      draft.identity = anchor?.metadata.uid;
      draft.resumedAt = resumedAt;
      if (resetsRevisions) draft.revisionsResetAt = resumedAt;
      if (otherTenants.length > 0)
        draft.formerTenants = [...otherTenants, ...(draft.formerTenants ?? [])].slice(0, MAX_OTHER_TENANTS);
      delete draft.hostRollbackReason;
      if (orphans > 0) draft.brake = { is: 'released', orphans };
      else delete draft.brake;
    });
  }

  private get isAnotherCluster(): boolean {
    const { identity } = this.options.convergeContext.record.state;
    return (
      this.kubeSystemNamespace !== undefined &&
      identity !== undefined &&
      identity !== this.kubeSystemNamespace.metadata.uid
    );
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

  private olderViewCause(side: Side): string | undefined {
    const found = this.olderViews.get(side);
    return found?.epoch === this.epochOf(side) ? found.cause : undefined;
  }

  /** A copy that was made from a later revision than the cache's may only be ahead of the watch, so a read decides. */
  private async checkSourceRevisions({ copies, sources, syncSpec }: ResourceSyncer): Promise<void> {
    const { cluster, convergeContext } = this.options;
    let seen = '0';
    for (const copy of copies.values())
      seen = latestRevision(seen, sourceRevisionOf(copy, syncSpec.mapper, convergeContext.record.state));
    if (!sources || !isLater(seen, sources.revision) || this.isAnotherCluster || this.olderViewCause('virtual')) return;
    const view = olderView(sources.subject, seen, (await cluster.listOne(syncSpec.kind.resource, {})).revision);
    if (view) this.olderViews.set('virtual', { cause: describeOlderView(view), epoch: this.epochOf('virtual') });
  }

  /** Another cluster is never recorded as a cause, so that the brake lifts when the right one comes back. */
  private async recordCauses(): Promise<void> {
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

  /** Counts the copies whose source went with no watch to see it go. Only flows with current caches can be counted. */
  private async countOrphans(
    syncers: readonly ResourceSyncer[],
    isChangeSeen: (key: string) => boolean,
  ): Promise<void> {
    const counted = syncers.filter((syncer) => syncer.phase === 'watching');
    const copies = prunableCopies(counted);
    const orphans = copies.filter(
      ({ syncer, name }) => !syncer.cachedSource(name) && !isChangeSeen(syncer.keyOf(name)),
    );
    const { record, mode } = this.options.convergeContext;
    const { brake } = record.state;
    const { count, fraction } = this.options.tenant.brake;
    const allowed = Math.max(count, fraction * copies.length, brake?.is === 'released' ? brake.orphans : 0);
    const reason = `${orphans.length} of ${copies.length} copies have lost their source, as after a restore`;
    this.orphans = orphans.length;
    this.unrecordedCause = orphans.length > allowed ? reason : undefined;
    if (mode === 'plan' || counted.length < syncers.length) return;
    if (this.unrecordedCause === undefined) {
      if (orphans.length === 0 && brake?.is === 'released') await this.endRelease();
    } else if (brake?.is !== 'set' && (await this.areReallyGone(orphans.slice(0, SAMPLE_SIZE)))) {
      await this.options.reportCause(this.reasonToHoldWrites('host') ?? reason);
      await record.update((draft) => {
        draft.brake = { is: 'set', reason };
      });
    }
  }

  /** Consent covers the orphans that the operator saw. Once they are gone, it must not cover the next lot. */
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

function isInFirstList(informer: Informer): boolean {
  return !informer.filled && informer.state.phase === 'listing';
}
