// For `hostNamespaces`: no copy is created before its host namespace is ours, and has its setup objects.
import { problem } from '../../converge/decide/problems.js';
import { nameHash } from '../../converge/names.js';
import type { Problem } from '../../converge/record/record.js';
import { lifecycleOf } from '../lifecycle/lifecycles.js';
import type { Snapshot } from '../snapshot.js';
import type { Collector } from './collector.js';

/** A companion has no problem of its own, because its source is told. */
function problemsOf({ source, syncSpec }: Snapshot, state: 'conflict' | 'refused', reason: string): Problem[] {
  const basis = nameHash(`${source?.metadata.uid ?? ''} ${reason}`);
  return syncSpec.isDerived ? [] : [problem(state, basis, ['metadata.namespace'], reason)];
}

/** If not even the lifecycle may decide about this object, returns its problems. It is then left as it is. */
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

/** If the copy may not be created now, returns the object's problems. A plan shows the create that is to come. */
export function gateBeforeCreate(snapshot: Snapshot, collected: Collector): Problem[] | undefined {
  const state = collected.hostNamespace;
  if (snapshot.copy) return undefined;
  if (state.is === 'conflict' || state.is === 'refused') return problemsOf(snapshot, state.is, state.reason);
  if (state.is !== 'pending' || snapshot.isDryRun) return undefined;
  collected.waitFor(state.reason);
  return [];
}
