import { BLOCKING_STATES } from '../../converge/decide/problems.js';
import type { Outcome } from '../../converge/outcome.js';
import type { PassResult } from '../../converge/report/pass-result.js';
import type { TenantContext } from '../tenant-context.js';
import type { SourceAndCopy } from './source-and-copy.js';

/**
 * Tells the objects that depend on this one what a pass has done. They cannot wait for a watch event, because `vcsync
 * sync` ignores those.
 */
export function notifyDependents(
  { syncers, brake, converge }: TenantContext,
  { syncer, name, source, copy, cachedCopy }: SourceAndCopy,
  result: PassResult,
  outcome: Outcome,
): void {
  if (result.spec && !brake.stopsAllWrites) syncer.noteSynced(name, source);
  if (converge.mode === 'plan') {
    const wouldChange = outcome.change && !outcome.problems.some(({ state }) => BLOCKING_STATES.has(state));
    if (cachedCopy && wouldChange) syncer.dependents.dropReferencesOf(cachedCopy);
    return;
  }
  const hasCopyChanged = copy?.metadata.resourceVersion !== cachedCopy?.metadata.resourceVersion;
  if (hasCopyChanged || result.sourceChange || outcome.newProblems.length > 0)
    syncers.noteWrite(syncer, name, copy, cachedCopy);
}
