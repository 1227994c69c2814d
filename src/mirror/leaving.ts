import { converge } from '../converge/converge.js';
import { unchangedOutcome, type Outcome } from '../converge/outcome.js';
import type { Problem } from '../converge/record/record.js';
import { storeProblems } from '../converge/decide/problems.js';
import type { KubeObject } from '../kube/object.js';
import { noticeOf } from './events.js';
import type { Pair } from './pair.js';
import { targetOf } from './target.js';

// The two ends for a copy that is not to be kept in step: it is left, or it is removed.

export async function store(
  { tenantContext: { scope, events }, source }: Pair,
  key: string,
  verdicts: readonly Problem[],
): Promise<Problem[]> {
  const announce = source && (async (one: Problem): Promise<void> => events.emit(source, noticeOf(one)));
  return scope.mode === 'plan' ? [] : storeProblems(scope.record, key, verdicts, announce);
}

/** Leaves any copy as it is, and makes these the verdicts on it. */
export async function leave(pair: Pair, ...verdicts: Problem[]): Promise<Outcome> {
  const { name } = pair.tenantContext.syncers.copyName(pair.syncer, pair.name);
  return { ...unchangedOutcome(name, verdicts), live: pair.copy, newProblems: await store(pair, pair.key, verdicts) };
}

export async function remove(pair: Pair, stillHolds?: (fresh: KubeObject | undefined) => boolean): Promise<Outcome> {
  if (!pair.syncer.syncSpec.config.prune) return leave(pair);
  const outcome = await converge(targetOf(pair, undefined, stillHolds), pair.tenantContext.scope);
  if (outcome.change?.action === 'delete') pair.copy = undefined;
  return outcome;
}
