// For `hostNamespaces`: no copy is created before its host namespace is ours, and has its setup objects.
import { problem } from '../../converge/decide/problems.js';
import { nameHash } from '../../converge/names.js';
import type { Problem } from '../../converge/record/record.js';
import { lifecycleOf } from '../lifecycle/lifecycles.js';
import type { Snapshot } from '../snapshot.js';
import type { Collector } from './collector.js';

/** A derived object, such as a companion, reports no problem. Its source reports the same one. */
function problemsOf({ source, syncSpec }: Snapshot, state: 'conflict' | 'refused', reason: string): Problem[] {
  const basis = nameHash(`${source?.metadata.uid ?? ''} ${reason}`);
  return syncSpec.isDerived ? [] : [problem(state, basis, ['metadata.namespace'], reason)];
}

/**
 * Returns undefined if the lifecycle may plan this object. Otherwise it returns the problems to report, and the copy is
 * left as it is.
 */
export function gateBeforeLifecycle(snapshot: Snapshot, collected: Collector): Problem[] | undefined {
  const { source, syncSpec } = snapshot;
  const state = collected.hostNamespace;
  if (state.is === 'unknown') collected.waitFor(state.reason);
  if (state.is === 'unknown' || state.is === 'terminating') return [];
  // A namespace that has lost our marks may still hold the copy, which must not count as lost.
  const mayHaveCopy =
    state.is === 'conflict' && source && lifecycleOf(syncSpec).needsLiveRead?.(collected.contextFor(source));
  return mayHaveCopy ? problemsOf(snapshot, state.is, state.reason) : undefined;
}

/**
 * Returns undefined if the copy exists or may be created, and otherwise the problems to report. `vcsync plan` does not
 * wait for a pending host namespace, so that it shows the create.
 */
export function gateBeforeCreate(snapshot: Snapshot, collected: Collector): Problem[] | undefined {
  const state = collected.hostNamespace;
  if (snapshot.copy) return undefined;
  if (state.is === 'conflict' || state.is === 'refused') return problemsOf(snapshot, state.is, state.reason);
  if (state.is !== 'pending' || snapshot.isDryRun) return undefined;
  collected.waitFor(state.reason);
  return [];
}
