// For Namespaces. A host namespace is never replaced, and is deleted only when nothing in it would be lost.
import { problem } from '../../converge/decide/problems.js';
import { nameHash } from '../../converge/names.js';
import { whyKept } from '../host-namespaces/contents.js';
import type { Snapshot } from '../snapshot.js';
import type { PlanRequests } from '../sync-context.js';
import type { Lifecycle, LifecyclePlan } from './lifecycle.js';

/** The copies of a deleted namespace's objects get this long to be deleted in their own passes. */
const COPIES_WAIT_MS = 10_000;
const COPIES_POLL_MS = 500;
const KEPT_POLL_MS = 60_000;

function planOrphan(snapshot: Snapshot, needs: PlanRequests): LifecyclePlan {
  const { copy, name, syncSpec, brake, isDryRun, waitedMs, record } = snapshot;
  if (!copy || copy.metadata.deletionTimestamp) return { action: { do: 'delete' } };
  const keep = (reason: string): LifecyclePlan => {
    needs.requeueAfter(KEPT_POLL_MS);
    const message = `the host namespace ${copy.metadata.name} is kept, because ${reason}`;
    // The names in the reason are left out of the basis, so that a busy namespace does not keep changing the record.
    const basis = nameHash(`${copy.metadata.uid ?? ''} ${reason.split(';').at(-1) ?? ''}`);
    return { action: { do: 'keep', problem: problem('kept', basis, [], message) } };
  };
  if (syncSpec.from.labelSelector && needs.readLive(syncSpec.kind.resource, name))
    return keep("hostNamespaces.selector no longer selects the tenant's namespace; restore its labels, or delete it");
  // The brake holds the delete and says so, whatever the namespace contains.
  if (brake.reason !== undefined) return { action: { do: 'delete' } };
  const contents = needs.readContents();
  if (!contents) return { action: { do: 'keep' } };
  // A plan deletes no copy, so all of them are still there.
  const reason = whyKept(isDryRun ? { ...contents, copies: [] } : contents);
  if (reason === undefined) return { action: { do: 'delete' } };
  const mayBecomeEmpty =
    !isDryRun && (contents.copies.length > 0 || !contents.canListClaims) && record.problems.length === 0;
  if (mayBecomeEmpty && waitedMs < COPIES_WAIT_MS) needs.waitFor('its objects are being deleted', COPIES_POLL_MS);
  return keep(reason);
}

export const holdsObjects: Lifecycle = {
  plan: ({ source, copy }) => ({
    action: source.metadata.deletionTimestamp && !copy ? { do: 'keep' } : { do: 'sync', isIrreplaceable: true },
  }),
  planOrphan,
};
