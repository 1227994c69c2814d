import { isLater } from '../../kube/informer/object-cache.js';
import { olderView, type OlderView } from '../../kube/informer/revision-history.js';
import type { KubeObject } from '../../kube/object.js';
import { holderOf, renewalOf } from './lease.js';

/**
 * Detects a restore of the host from the revisions of a Lease. The Lease usually expires during a restore, and the next
 * leader's informers start with no history. Every replica watches the Lease, so any of them can tell.
 */
export class LeaseRevisions {
  private highest = '0';
  private lastObserved: KubeObject | undefined;

  /** `identity` is that of this replica. */
  constructor(private readonly identity: string) {}

  observe(lease: KubeObject | undefined): void {
    const revision = lease?.metadata.resourceVersion;
    if (!lease || revision === undefined) return;
    // Once another replica has led since a restore, it is that replica's job to set the brake.
    if (this.isRenewedByOther(lease) || isLater(revision, this.highest)) this.highest = revision;
    this.lastObserved = lease;
  }

  /** Runs the write that takes the Lease. `olderView` is set if that write got an older revision than one seen before. */
  async checkTake(take: () => Promise<KubeObject>): Promise<{ taken: KubeObject; olderView: OlderView | undefined }> {
    // The watch may show later writes before this one is answered.
    const highestBefore = this.highest;
    const taken = await take();
    const { resourceVersion = '0' } = taken.metadata;
    this.highest = resourceVersion;
    this.lastObserved = taken;
    return { taken, olderView: olderView("the tenant's Lease in the host", highestBefore, resourceVersion) };
  }

  private isRenewedByOther(lease: KubeObject): boolean {
    const { lastObserved, identity } = this;
    if (!lastObserved || (holderOf(lease) ?? identity) === identity) return false;
    const isNewer = isLater(lease.metadata.resourceVersion, lastObserved.metadata.resourceVersion);
    return isNewer && renewalOf(lease) !== renewalOf(lastObserved);
  }
}
