import { converge } from '../converge/converge.js';
import { CONFLICT_POLL_MS } from '../converge/ledger.js';
import { nameHash } from '../converge/names.js';
import { unchangedOutcome, type Outcome } from '../converge/outcome.js';
import { terminating } from '../converge/replace/replace-steps.js';
import { DEFAULT_TIMEOUT_MS, ruleFor } from '../converge/replace/rules.js';
import { refusalOfSuccessor } from '../converge/replace/successor-check.js';
import { tooDeepProblem, problem } from '../converge/decide/problems.js';
import { factsOf } from '../kinds/catalog.js';
import { tooDeepField } from '../kube/nesting.js';
import type { KubeObject } from '../kube/object.js';
import { copyBack } from './copy-back.js';
import { refusalOverLimit } from './copy-limit.js';
import { noticeOf } from './events.js';
import { finalize, finalizerWant } from './finalizer.js';
import { Awaiting, Untranslatable, type Write } from './kind.js';
import { leave, remove, store } from './leaving.js';
import { finalizerOf } from './mapping/names.js';
import { besideKey, type Pair } from './pair.js';
import type { CachedSyncContext } from './sync-context.js';
import { targetOf, translationOf } from './target.js';

const TERMINATION_POLL_MS = 1000;

const soonest = (...times: (number | undefined)[]): number | undefined => {
  const least = Math.min(...times.map((time) => time ?? Infinity));
  return least === Infinity ? undefined : least;
};

async function removeOrphan(pair: Pair): Promise<Outcome> {
  const home = pair.copy && pair.syncer.syncSpec.naming.otherHomeOf(pair.copy);
  if (!home) return remove(pair);
  const message = `it was made for a tenant of this name in the host namespace ${home}, and is kept`;
  return leave(pair, problem('kept', home, [], message));
}

/** Whether the copy of an earlier source must go first. An operator's rule has the say over all but a spent copy. */
function isSuperseded(pair: Pair, source: KubeObject): boolean {
  const { kind } = pair.syncer.syncSpec;
  const field = pair.copy && pair.isOutlived ? kind.supersedes?.(source, pair.copy) : undefined;
  if (!field || kind.isSpent) return field !== undefined;
  const { rules, tenant } = pair.tenantContext;
  const rule = ruleFor(
    rules,
    factsOf(kind.resource),
    { ...pair.name, labels: source.metadata.labels, tenant: tenant.name },
    [field],
  );
  return rule?.strategy !== 'block' && rule?.strategy !== 'ignore';
}

/** The outcome for a spent source whose copy is lost or going. */
async function lose(pair: Pair, source: KubeObject): Promise<Outcome> {
  const loss = pair.syncer.syncSpec.kind.loss?.(pair.context(source, pair.copy));
  return loss ? leave(pair, problem('refused', `lost ${source.metadata.uid ?? ''}`, [], loss)) : leave(pair);
}

/**
 * Reads both live before a step that cannot be taken back: giving a copy up for lost, or letting a source go.
 * A copy whose create had its answer lost may be in no cache yet.
 */
async function refreshIfFinal(pair: Pair): Promise<void> {
  const { source, copy, syncer, tenantContext } = pair;
  const { deletionTimestamp, finalizers = [] } = source?.metadata ?? {};
  const isLettingGo = deletionTimestamp && finalizers.includes(finalizerOf(tenantContext.tenant.name));
  const mayBeLost = source && !copy && syncer.syncSpec.kind.isSpent?.(pair.context(source, copy));
  if (isLettingGo || mayBeLost) await pair.refresh();
}

async function announce(
  { tenantContext, syncer, source, key }: Pair,
  { change, waiting }: Outcome,
  context: CachedSyncContext,
): Promise<void> {
  const { events, scope } = tenantContext;
  if (!source || !change || scope.mode === 'plan' || waiting !== undefined || syncer.syncSpec.to.side !== 'host')
    return;
  for (const warning of context.warnings) await events.emit(source, noticeOf(warning));
  if (change.drift !== undefined) {
    await events.emit(source, {
      type: 'Warning',
      reason: 'DriftReverted',
      message: `${change.drift} on the host; reverted`,
    });
  }
  if (change.action === 'replace' && !(key in scope.record.state.replacing)) {
    const message = `the host's copy was replaced (${change.strategy ?? ''}) to change ${change.fields.join(', ')}`;
    await events.emit(source, { type: 'Normal', reason: 'Replaced', message });
  }
}

/** The wants that come before the copy's own. */
function preparations(pair: Pair, context: CachedSyncContext): (Write | undefined)[] {
  const { kind } = pair.syncer.syncSpec;
  // The finalizer is there before the copy is, so that no deletion of the source can slip past.
  const guard =
    kind.finalizer && !context.source.metadata.deletionTimestamp
      ? finalizerWant(pair, context.source, true)
      : undefined;
  return [guard, ...(pair.isOutlived ? [] : (kind.wantsFirst?.(context) ?? []))];
}

/** Whether an object that is not ours is at the copy's name, and is to be left there without a word. */
async function givesWay(pair: Pair): Promise<boolean> {
  const { kind, config } = pair.syncer.syncSpec;
  if (kind.unmarked !== 'stays' || config.adopt !== 'never' || pair.copy) return false;
  return (await pair.refresh()) !== pair.copy;
}

async function keepInStep(pair: Pair, source: KubeObject): Promise<Outcome> {
  const { scope } = pair.tenantContext;
  const { config, from } = pair.syncer.syncSpec;
  const context = pair.context(source, pair.copy);
  const translation = await translationOf(pair, context);
  pair.verdicts.push(...context.refusedParts);
  if (!translation) return remove(pair);
  const overLimit = refusalOverLimit(pair, translation.whole);
  if (overLimit) return { ...(await leave(pair, overLimit.problem)), requeueAfterMs: overLimit.requeueAfterMs };
  // No watch of ours shows that object, or its deletion.
  if (await givesWay(pair)) return { ...(await leave(pair)), requeueAfterMs: CONFLICT_POLL_MS };
  let target = targetOf(pair, translation);
  if (config.onDrift === 'copyBack' && !tooDeepField(pair.copy)) {
    const edit = await copyBack(pair, target, source);
    if (edit === 'carried' && pair.source) return keepInStep(pair, pair.source);
    if (edit === 'left') target = { ...target, policy: { ...target.policy, onDrift: 'report' } };
  }
  await pair.pursue((now) => preparations(pair, now));
  // They may have found the source gone or going, and then it has no finalizer to see a new copy off.
  const { uid, deletionTimestamp } = pair.source?.metadata ?? {};
  if (uid !== source.metadata.uid || deletionTimestamp !== source.metadata.deletionTimestamp) return convergeCopy(pair);
  const outcome = await converge(target, scope);
  if (scope.mode === 'execute' && outcome.live) pair.accept('copy', outcome.live);
  await announce(pair, outcome, context);
  const requeueAfterMs = soonest(outcome.requeueAfterMs, context.lookAgainAtMs && context.lookAgainAtMs - Date.now());
  return {
    ...outcome,
    requeueAfterMs,
    problems: [...outcome.problems, ...(from.side === 'virtual' ? context.warnings : [])],
  };
}

/** A spent copy must end whatever becomes of the new one. Any other stays unless the new one is valid. */
async function refusedSuccession(pair: Pair, source: KubeObject): Promise<Outcome | undefined> {
  const { copy, syncer, tenantContext } = pair;
  if (!copy || syncer.syncSpec.kind.isSpent) return undefined;
  const target = targetOf(pair, await translationOf(pair, pair.context(source, copy)));
  const refusal = await refusalOfSuccessor(target, copy, tenantContext.scope);
  return refusal && { ...(await leave(pair, refusal.problem)), requeueAfterMs: refusal.requeueAfterMs };
}

/** Deletes the copy of an earlier source, and makes the new one once that has gone. */
async function succeed(pair: Pair, source: KubeObject): Promise<Outcome> {
  const { scope } = pair.tenantContext;
  const change = {
    action: 'replace',
    strategy: 'recreate',
    fields: [],
    reason: 'the source was re-created',
    consequences: [],
  } as const;
  if (!pair.copy?.metadata.deletionTimestamp) {
    const refused = await refusedSuccession(pair, source);
    if (refused) return refused;
    const outcome = await converge(
      targetOf(pair, undefined, (fresh) => fresh?.metadata.uid === source.metadata.uid),
      scope,
    );
    if (outcome.problems.length > 0) return outcome;
    if (scope.mode === 'plan') return { ...outcome, change };
    await pair.refresh();
  }
  if (!pair.copy) return { ...(await convergeCopy(pair)), change };
  const { deletionTimestamp = '' } = pair.copy.metadata;
  const isLate = Date.now() - Date.parse(deletionTimestamp) > DEFAULT_TIMEOUT_MS;
  const { reason } = terminating(pair.copy);
  if (isLate)
    return leave(pair, problem('stuck', pair.copy.metadata.uid ?? '', [], `the deadline has passed: ${reason}`));
  return { ...(await leave(pair)), change, waiting: reason, requeueAfterMs: TERMINATION_POLL_MS };
}

async function convergeCopy(pair: Pair): Promise<Outcome> {
  const { kind } = pair.syncer.syncSpec;
  await refreshIfFinal(pair);
  const { source } = pair;
  if (kind.finalizer && (!source || source.metadata.deletionTimestamp)) return finalize(pair);
  if (!source) return removeOrphan(pair);
  const tooDeep = tooDeepField(source);
  if (tooDeep) return leave(pair, tooDeepProblem(source, tooDeep, 'the object'));
  try {
    if (isSuperseded(pair, source)) return await succeed(pair, source);
    const isCopyGone = !pair.copy || pair.copy.metadata.deletionTimestamp !== undefined;
    if (isCopyGone && kind.isSpent?.(pair.context(source, pair.copy))) return await lose(pair, source);
    return await keepInStep(pair, source);
  } catch (error) {
    if (!(error instanceof Untranslatable)) throw error;
    return leave(
      pair,
      problem('refused', nameHash(`${source.metadata.uid ?? ''} ${error.message}`), [error.field], error.message),
    );
  }
}

/** The outcome while the brake stops all writes. A source that another tenant has placed also gives its own reason. */
function stopped(pair: Pair): Outcome {
  const { tenantContext, syncer, name, source, copy } = pair;
  const { kind } = syncer.syncSpec;
  const loss = source && !copy && kind.placedBy?.(source) ? kind.loss?.(pair.context(source, copy)) : undefined;
  return unchangedOutcome(tenantContext.syncers.copyName(syncer, name).name, [
    ...(loss ? [problem('refused', 'lost', [], loss)] : []),
    problem('held', 'mirror', [], tenantContext.brake.reason ?? ''),
  ]);
}

/** Brings a source's copy to its wanted state, and then whatever else the kind wants of either. */
export async function reconcile(pair: Pair): Promise<Outcome> {
  const { kind } = pair.syncer.syncSpec;
  const { scope, brake } = pair.tenantContext;
  const { pacing } = scope;
  if (brake.stopsAllWrites) return stopped(pair);
  const outcome = await convergeCopy(pair).catch(async (error: unknown) => {
    // The first error is the one to report, and its retry repeats these wants too.
    if (!(error instanceof Awaiting))
      await pair.pursue((context) => kind.wantsWhileCopyIsPending?.(context) ?? []).catch(() => undefined);
    throw error;
  });
  pair.syncer.noteSettled(pair.name, pair.source);
  await pair.pursue((context) =>
    tooDeepField(context.source) || tooDeepField(context.copy)
      ? []
      : ((pair.isOutlived ? kind.wantsWhileCopyIsPending : kind.wants)?.(context) ?? []),
  );
  const key = besideKey(pair.key);
  const beside = pair.verdicts.filter(({ state }) => state !== 'held');
  const fresh = await store(pair, key, beside);
  const isRefused = beside.some(({ state }) => state === 'refused');
  if (!isRefused) pacing.noteSuccess(key);
  return {
    ...outcome,
    change: outcome.change ?? pair.changes.copy,
    problems: [...outcome.problems, ...pair.verdicts],
    newProblems: [...outcome.newProblems, ...fresh],
    requeueAfterMs: soonest(outcome.requeueAfterMs, isRefused ? pacing.noteRefusal(key, pair.wasRefused) : undefined),
  };
}
