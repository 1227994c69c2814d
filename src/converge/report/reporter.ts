// The only code that turns what happened to an object into Events, entries of the record, and the outcome from which
// logs, metrics and `vcsync status` are made. A problem gets its Event before it is recorded, and never a second one.
import { parsePath } from '../../json/path.js';
import { explainError } from '../../kube/errors.js';
import type { KubeObject } from '../../kube/object.js';
import type { ConvergeContext } from '../context.js';
import type { Wait } from '../decide/decision.js';
import { fieldsOf, problem, sameProblem } from '../decide/problems.js';
import { nameHash } from '../names.js';
import { RECREATED, resumedReplace, maskedDifferences, unchangedOutcome, type Outcome } from '../outcome.js';
import { stallKey, forgetTarget, hasReplaceEntries, extraWritesKey, type Problem } from '../record/record.js';
import { DEFAULT_TIMEOUT_MS, ruleFor } from '../replace/rules.js';
import { eventFor, type EventMessage } from './events.js';
import type { Stall, NotMirroredResult, PassResult } from './pass-result.js';
import { shownMessage, shownProblem } from './wording.js';

const WAIT_POLL_MS = { least: 100, most: 5_000 };
/** No watch of ours shows an object that is not ours, so its deletion is found by polling. */
export const CONFLICT_POLL_MS = 4_000;
/** An object that has waited this long for a dependency is reported as stuck. It goes on waiting. */
export const DEPENDENCY_DEADLINE_MS = 30_000;
/** The server gives times in whole seconds. */
const TIMESTAMP_STEP_MS = 1000;

type ReportedPart = Partial<
  Pick<Outcome, 'problems' | 'newProblems' | 'waiting' | 'requeueAfterMs' | 'change' | 'stalled'>
>;
type FinishedSpec = NonNullable<PassResult['spec']>;

export function soonest(...delaysMs: (number | undefined)[]): number | undefined {
  const least = Math.min(...delaysMs.map((delayMs) => delayMs ?? Infinity));
  return least === Infinity ? undefined : least;
}

export async function report(result: PassResult, context: ConvergeContext): Promise<Outcome> {
  const spec = result.spec ? await reportSpec(result, result.spec, context) : {};
  const change = result.change ?? spec.change;
  if (change && result.spec && !result.spec.waitsFor) await reportChange(result, context);
  const extraWrites = await reportExtraWrites(result, context);
  const stall = await reportStall(result, context);
  const parts = [spec, { problems: result.warnings }, extraWrites, stall] as ReportedPart[];
  const waiting = spec.waiting ?? stall.waiting;
  const outcome: Outcome = {
    name: result.name,
    live: result.live,
    change,
    differences: maskedDifferences(result.facts, result.differences),
    problems: parts.flatMap(({ problems = [] }) => problems).map(shownProblem),
    newProblems: parts.flatMap(({ newProblems = [] }) => newProblems).map(shownProblem),
    waiting: waiting && shownMessage(waiting),
    ...(result.stall?.is === 'waiting' && result.stall.waitsToDelete && { waitsToDelete: true }),
    stalled: stall.stalled && shownProblem(stall.stalled),
    requeueAfterMs: soonest(result.requeueAfterMs, ...parts.map(({ requeueAfterMs }) => requeueAfterMs)),
  };
  tellObserver(result, outcome, context);
  return outcome;
}

/** Tells the owner once that an object is not mirrored, and forgets that when it is no longer so. */
export async function reportNotMirrored({ key, found }: NotMirroredResult, context: ConvergeContext): Promise<void> {
  if (!found) {
    await recordProblems(key, [], context);
    return;
  }
  const { tenant, object, message } = found;
  const { apiVersion, kind, metadata } = object;
  // The state is one that every release knows, so that the record can still be read after a rollback.
  const notMirrored = problem('warning', metadata.uid ?? '', [], message);
  const event = (): EventMessage => ({ type: 'Warning', reason: 'NotMirrored', message });
  const newProblems = await recordProblems(key, [notMirrored], context, object, event);
  const name = { namespace: metadata.namespace, name: metadata.name };
  const outcome = { ...unchangedOutcome(name.name), newProblems, notMirrored };
  context.observer?.converged({ tenant, direction: 'toHost', apiVersion, kind, source: name, target: name, outcome });
}

/** Writes a Warning Event about something that vcsync has just done, or that concerns the whole tenant. */
export async function reportWarning(
  subject: KubeObject | undefined,
  message: Omit<EventMessage, 'type'>,
  context: ConvergeContext,
): Promise<void> {
  await emit(subject, { type: 'Warning', ...message }, context);
}

/** Reports drift that a bundle has corrected. All corrections in one namespace share one Event, so they do not pile up. */
export async function reportBundleDrift(
  bundle: string,
  subject: KubeObject | undefined,
  message: string,
  { mode, events }: ConvergeContext,
): Promise<void> {
  if (!subject || mode === 'plan') return;
  await events?.emitInSeries(`bundle-${bundle}`, subject, { type: 'Warning', reason: 'DriftReverted', message });
}

/** Reports an object whose passes keep throwing this error. It never throws itself. */
export async function reportFailure(
  key: string,
  error: unknown,
  context: ConvergeContext,
  subject: KubeObject,
): Promise<void> {
  await recordStall(key, stallProblem({ is: 'failing', error, isPersistent: true }, subject), context, subject);
}

/**
 * Replaces the recorded problems under a key, and returns the new ones. A problem that does not fit in a full record
 * gets no Event, because every restart would repeat that Event.
 */
export async function recordProblems(
  key: string,
  problems: readonly Problem[],
  context: ConvergeContext,
  eventSubject?: KubeObject,
  eventOf = eventFor,
): Promise<Problem[]> {
  const { record, mode } = context;
  const recorded = record.state.verdicts[key] ?? [];
  const added = problems.filter((one) => !recorded.some((earlier) => sameProblem(earlier, one)));
  if (mode === 'plan' || (added.length === 0 && problems.length === recorded.length)) return [];
  if (recorded.length === 0 && record.isFull) return [];
  for (const one of added) await emit(eventSubject, eventOf(one), context);
  await record.setProblems(key, problems);
  return added;
}

async function emit(subject: KubeObject | undefined, message: EventMessage, context: ConvergeContext): Promise<void> {
  if (subject && context.mode === 'execute') await context.events?.emit(subject, message);
}

async function reportSpec(result: PassResult, spec: FinishedSpec, context: ConvergeContext): Promise<ReportedPart> {
  if (spec.waitsFor) return reportSpecWait(result, spec, spec.waitsFor, context);
  const { key, eventSubject } = result;
  const { backoff, record, mode } = context;
  const driftLoop = backoff.driftLoop(key);
  const problems = driftLoop ? withContested(result, spec.problems, context) : spec.problems;
  const has = (state: Problem['state']): boolean => problems.some((one) => one.state === state);
  let newProblems: Problem[] = [];
  if (spec.isRemoval && problems.length === 0 && mode === 'execute' && hasReplaceEntries(record.state, key))
    await record.update((draft) => forgetTarget(draft, key));
  // The brake is recorded once for the tenant, and not for each object that it holds.
  else if (!has('held')) newProblems = await recordProblems(key, problems, context, eventSubject);

  let requeueAfterMs = driftLoop && (driftLoop.pauseMs || driftLoop.endsInMs);
  if (has('refused')) requeueAfterMs = backoff.noteRefusal(key, spec.wasRefused);
  else backoff.noteSuccess(key);
  return { problems, newProblems, requeueAfterMs: has('conflict') ? CONFLICT_POLL_MS : requeueAfterMs };
}

/** Reports the wait for a replace or a deletion. After its deadline, the object is reported as stuck. */
async function reportSpecWait(
  { key, live, facts, eventSubject }: PassResult,
  { problems, policy }: FinishedSpec,
  { reason, stage = reason, since }: Wait,
  context: ConvergeContext,
): Promise<ReportedPart> {
  const { record, backoff } = context;
  const uid = live?.metadata.uid ?? '';
  const intent = record.state.replacing[key];
  const waitedMs = Math.max(
    backoff.waitedMs(key, `${uid} ${stage}`),
    since === undefined ? 0 : Date.now() - Date.parse(since) - TIMESTAMP_STEP_MS,
  );
  // The current rule sets the deadline, so that an operator can give a running replace more time.
  const rule = policy && ruleFor(policy.rules, facts, policy.subject, intent?.fields.map(parsePath) ?? []);
  const isLate = waitedMs > (rule?.timeout.ms ?? intent?.timeoutMs ?? DEFAULT_TIMEOUT_MS);
  const stuck = problem(
    'stuck',
    uid,
    intent?.fields ?? [],
    `the deadline has passed: ${reason}${intent ? '; the timeout of its replace rule sets the deadline' : ''}`,
  );
  // A restart measures the wait from zero again. A wait that was already reported as stuck stays in the record.
  const late = isLate ? [stuck] : (record.state.verdicts[key] ?? []).filter((one) => sameProblem(one, stuck));
  return {
    newProblems: await recordProblems(key, [...problems, ...late], context, eventSubject),
    problems: isLate ? [...problems, stuck] : problems,
    change: intent && resumedReplace(intent),
    waiting: isLate ? undefined : reason,
    requeueAfterMs: Math.min(WAIT_POLL_MS.most, Math.max(WAIT_POLL_MS.least, waitedMs / 5)),
  };
}

/** While another writer keeps undoing our corrections, one `contested` problem is reported in place of each drift. */
function withContested(
  { key, live, change, differences }: PassResult,
  problems: readonly Problem[],
  { record }: ConvergeContext,
): readonly Problem[] {
  const fields = fieldsOf(differences.filter(({ cause }) => cause === 'drift'));
  const message =
    change?.drift &&
    `${change.drift} again and again; corrections are slowed down; to allow that change, set onDrift: report`;
  const contested =
    record.state.verdicts[key]?.find(({ state }) => state === 'contested') ??
    (message ? problem('contested', live?.metadata.uid ?? '', fields, message) : undefined);
  return contested ? [...problems.filter(({ state }) => state !== 'drifted'), contested] : problems;
}

/** The Events about a change that was made to a copy on the host. */
async function reportChange(result: PassResult, context: ConvergeContext): Promise<void> {
  const { key, change, warnings = [], eventSubject, identity } = result;
  if (!change || identity?.direction !== 'toHost') return;
  for (const warning of warnings) await emit(eventSubject, eventFor(warning), context);
  if (change.drift !== undefined) {
    const message = `${change.drift} on the host; reverted`;
    await emit(eventSubject, { type: 'Warning', reason: 'DriftReverted', message }, context);
  }
  if (change.action === 'replace' && change !== RECREATED && !(key in context.record.state.replacing)) {
    const message = `the host's copy was replaced (${change.strategy ?? ''}) to change ${change.fields.join(', ')}`;
    await emit(eventSubject, { type: 'Normal', reason: 'Replaced', message }, context);
  }
}

async function reportExtraWrites(
  { key, extraWrites, eventSubject }: PassResult,
  context: ConvergeContext,
): Promise<ReportedPart> {
  if (!extraWrites) return {};
  const { problems, wasRefused } = extraWrites;
  const toRecord = problems.filter(({ state }) => state !== 'held');
  const newProblems = await recordProblems(extraWritesKey(key), toRecord, context, eventSubject);
  if (problems.some(({ state }) => state === 'refused'))
    return { problems, newProblems, requeueAfterMs: context.backoff.noteRefusal(extraWritesKey(key), wasRefused) };
  context.backoff.noteSuccess(extraWritesKey(key));
  return { problems, newProblems };
}

/** Reports a wait for a dependency, or a request that keeps failing, once it has lasted. A later success clears it. */
async function reportStall(result: PassResult, context: ConvergeContext): Promise<ReportedPart> {
  const { key, live, stall, eventSubject } = result;
  const { record, backoff, mode } = context;
  const [recorded] = record.state.verdicts[stallKey(key)] ?? [];
  if (!stall) {
    backoff.noteDependenciesReady(key);
    await recordProblems(stallKey(key), [], context);
    // `vcsync plan` does not wait or retry, so it shows the stall that the running syncer has recorded.
    return { stalled: mode === 'plan' && (eventSubject ?? live) ? recorded : undefined };
  }
  const leftMs = stall.is === 'waiting' ? DEPENDENCY_DEADLINE_MS - backoff.noteDependencyWait(key) : 0;
  const isDue = stall.is === 'waiting' ? leftMs <= 0 : stall.isPersistent;
  const stalled = isDue ? stallProblem(stall, eventSubject) : recorded;
  const newProblems = isDue && stalled && eventSubject ? await recordStall(key, stalled, context, eventSubject) : [];
  if (stall.is === 'failing') return { stalled, newProblems };
  const requeueAfterMs = soonest(stall.requeueAfterMs, isDue ? undefined : leftMs);
  return { stalled, newProblems, waiting: stall.reason, requeueAfterMs };
}

/** The record is on the host, which may be what is failing. The problem is then kept in memory until it can be stored. */
async function recordStall(
  key: string,
  stalled: Problem,
  context: ConvergeContext,
  subject: KubeObject,
): Promise<Problem[]> {
  try {
    return await recordProblems(stallKey(key), [stalled], context, subject);
  } catch {
    context.record.setProblemsLater(stallKey(key), [stalled]);
    return [stalled];
  }
}

function stallProblem(stall: Stall, subject: KubeObject | undefined): Problem {
  const uid = subject?.metadata.uid ?? '';
  if (stall.is === 'failing')
    return problem(
      'stuck',
      `failing ${uid}`,
      [],
      `vcsync keeps failing to sync it, and goes on trying: ${explainError(stall.error)}`,
    );
  const reason = stall.detail === undefined ? stall.reason : `${stall.reason}: ${stall.detail}`;
  const message = `it has waited for more than ${DEPENDENCY_DEADLINE_MS / 1000} s, and goes on waiting: ${reason}`;
  return problem('stuck', `waiting ${nameHash(`${uid} ${stall.reason}`)}`, [], message);
}

function tellObserver(result: PassResult, outcome: Outcome, { observer }: ConvergeContext): void {
  const { identity, isListedWhenUnchanged, sourceChange, stall } = result;
  if (identity && result.plans) observer?.planned?.(identity.kind, result.plans);
  const hasNews = (outcome.change ?? outcome.waiting ?? outcome.problems[0] ?? outcome.stalled) !== undefined;
  if (identity && (hasNews || (isListedWhenUnchanged && !stall))) observer?.converged({ ...identity, outcome });
  if (!sourceChange) return;
  const { change, ...source } = sourceChange;
  observer?.converged({ ...source, outcome: { ...unchangedOutcome(source.target.name), change } });
}
