import { converge } from '../converge/converge.js';
import { settledAs, type Outcome } from '../converge/outcome.js';
import type { Verdict } from '../converge/record/record.js';
import { storeVerdicts } from '../converge/decide/problems.js';
import type { KubeObject } from '../kube/object.js';
import { noticeOf } from './events.js';
import type { Pair } from './pair.js';
import { targetOf } from './target.js';

// The two ends for a copy that is not to be kept in step: it is left, or it is removed.

export async function store(
  { tenancy: { scope, events }, source }: Pair,
  key: string,
  verdicts: readonly Verdict[],
): Promise<Verdict[]> {
  const announce = source && (async (one: Verdict): Promise<void> => events.emit(source, noticeOf(one)));
  return scope.mode === 'plan' ? [] : storeVerdicts(scope.record, key, verdicts, announce);
}

/** Leaves any copy as it is, and makes these the verdicts on it. */
export async function leave(pair: Pair, ...verdicts: Verdict[]): Promise<Outcome> {
  const { name } = pair.tenancy.flows.copyName(pair.flow, pair.name);
  return { ...settledAs(name, verdicts), live: pair.copy, fresh: await store(pair, pair.key, verdicts) };
}

export async function remove(pair: Pair, stillHolds?: (fresh: KubeObject | undefined) => boolean): Promise<Outcome> {
  if (!pair.flow.route.config.prune) return leave(pair);
  const outcome = await converge(targetOf(pair, undefined, stillHolds), pair.tenancy.scope);
  if (outcome.change?.action === 'delete') pair.copy = undefined;
  return outcome;
}
