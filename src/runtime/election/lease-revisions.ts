import { isLater } from '../../kube/informer/object-cache.js';
import { olderView, type OlderView } from '../../kube/informer/revision-history.js';

/**
 * Detects a restore of the host from the revisions of a Lease. A restore usually outlasts the Lease, and the next
 * leader's informers start with no history. Every replica watches the Lease, so any of them can tell.
 */
export class LeaseRevisions {
  private highest = '0';
  private last = '0';
  private highestBeforeTaking = '0';

  observe(revision: string | undefined, holder: 'anotherReplica' | 'thisReplicaOrNone'): void {
    if (revision === undefined) return;
    // Another replica has written the Lease since the last look, so it leads, and has dealt with any restore.
    const isRenewedByOther = holder === 'anotherReplica' && isLater(revision, this.last);
    if (isRenewedByOther || isLater(revision, this.highest)) this.highest = revision;
    this.last = revision;
  }

  /** Call this before the write that takes the Lease. The watch may show later writes before that one is answered. */
  noteTaking(): void {
    this.highestBeforeTaking = this.highest;
  }

  /** Takes the revision of the write that took the Lease. Returns an older view if the host has gone back. */
  noteTaken(revision = '0'): OlderView | undefined {
    const view = olderView("the tenant's Lease in the host", this.highestBeforeTaking, revision);
    this.highest = this.last = revision;
    return view;
  }
}
