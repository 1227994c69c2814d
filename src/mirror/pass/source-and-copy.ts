import { StaleError } from '../../converge/executor.js';
import { SpecPass } from '../../converge/spec-pass.js';
import { lacksPermission } from '../../kube/errors.js';
import { keyOf, type KubeObject, type ObjectName } from '../../kube/object.js';
import type { ResourceSyncer } from '../cache/resource-syncer.js';
import { READY, type HostNamespaceState } from '../host-namespaces/state.js';
import { sourceRevisionOf } from '../mapping/source-revision.js';
import type { TenantContext } from '../tenant-context.js';

/** A source and its copy during one pass. They start as the caches have them, and follow each live read and write. */
export class SourceAndCopy {
  readonly key: string;
  /** Holds the object at the copy's name, and does the work on its spec. */
  readonly copyWriter: SpecPass;
  /** The copy as the cache had it when the pass began. */
  readonly cachedCopy: KubeObject | undefined;
  hasReadCopy = false;
  hasReadBoth = false;
  private isAbsenceConfirmed = false;

  constructor(
    private readonly context: TenantContext,
    readonly syncer: ResourceSyncer,
    readonly name: ObjectName,
    public source: KubeObject | undefined,
    isDeleteStillRight: (liveSource: KubeObject | undefined) => boolean,
  ) {
    const { to, mapper } = syncer.syncSpec;
    const copyName = context.syncers.copyName(syncer, name);
    this.key = syncer.keyOf(name);
    this.copyWriter = new SpecPass(
      {
        key: this.key,
        client: syncer.to,
        resource: to.resource,
        name: { namespace: copyName.namespace, name: mapper.copyOf(name).name },
        cache: syncer.copies,
        confirm: async () => {
          const confirmed = await this.confirmSource();
          syncer.dependents.keepIndexKeys(name, this.copy);
          return confirmed !== undefined && isDeleteStillRight(confirmed.source);
        },
        brakeReason: () => this.brakeReason,
        canDryRun: () => this.hostNamespaceState.is === 'ready',
      },
      context.converge,
    );
    this.copyWriter.live = syncer.copies.get(keyOf(copyName));
    this.cachedCopy = this.copy;
  }

  /** The object at the copy's name, if its marks say that it is the copy for this name. */
  get copy(): KubeObject | undefined {
    const { live } = this.copyWriter;
    const marked = live && this.syncer.syncSpec.mapper.sourceOf(live);
    return marked && keyOf(marked) === keyOf(this.name) ? live : undefined;
  }

  /** Why the copy must not be deleted or overwritten. */
  get brakeReason(): string | undefined {
    const { to, isExemptFromBrake } = this.syncer.syncSpec;
    return isExemptFromBrake ? undefined : this.context.brake.reasonToHoldWrites(to.side);
  }

  get hostNamespaceState(): HostNamespaceState {
    return this.context.syncers.hostNamespaces?.stateOf(this.syncer, this.name, this.source !== undefined) ?? READY;
  }

  /** A host namespace that is not ours is not read, and holds no copy that we could use. */
  async readCopy(): Promise<void> {
    const { syncer, copyWriter } = this;
    const isReadable = syncer.perNamespace !== syncer.copies || syncer.perNamespace.has(copyWriter.namespace ?? '');
    try {
      if (isReadable) await copyWriter.readLive();
      else copyWriter.accept(undefined);
    } catch (error) {
      if (!lacksPermission(error) || !this.context.syncers.hostNamespaces?.isRoleBindingSyncer(syncer)) throw error;
      copyWriter.accept(undefined);
    }
    this.hasReadCopy = true;
  }

  async readBoth(): Promise<void> {
    await this.readCopy();
    this.acceptSource(await this.syncer.readSource(this.name));
    this.hasReadBoth = true;
  }

  /** Takes the server's latest answer about the source. */
  acceptSource(source: KubeObject | undefined): void {
    if (source) this.syncer.sources?.observe(source);
    this.source = source;
  }

  /**
   * Confirms that a missing copy is really gone, before its source is deleted or marked as failed. If the answer comes
   * from an older revision, this sets the brake.
   */
  async confirmAbsenceOfCopy(): Promise<void> {
    const { syncer, name, source } = this;
    const { brake, syncers } = this.context;
    if (this.copy || this.isAbsenceConfirmed || !source || source.metadata.deletionTimestamp) return;
    if (brake.reason !== undefined) return;
    const { object, isConfirmed, olderView } = await syncer.copies.readConfirmed(syncers.copyName(syncer, name));
    if (olderView) brake.noteOlderView(syncer.syncSpec.to.side, olderView);
    else if (!this.copyWriter.live && (object || !isConfirmed)) throw new StaleError('object');
    this.isAbsenceConfirmed = true;
  }

  /** Reads the source live before a delete. Undefined if the answer proves nothing. An older view also sets the brake. */
  private async confirmSource(): Promise<{ source: KubeObject | undefined } | undefined> {
    const { syncer, name, copy } = this;
    const { brake, converge } = this.context;
    const { from, mapper, isExemptFromBrake } = syncer.syncSpec;
    const seenRevision = copy && sourceRevisionOf(copy, mapper, converge.record.state);
    const { source, isConfirmed, olderView } = await syncer.confirmSource(name, seenRevision);
    // This comes after the read, so that the answer cannot be from a cluster that was swapped in unnoticed.
    await brake.readIdentity();
    if (olderView && !(from.side === 'host' && isExemptFromBrake)) brake.noteOlderView(from.side, olderView);
    return isConfirmed && this.brakeReason === undefined ? { source } : undefined;
  }
}
