import { converge } from '../../converge/converge.js';
import type { Outcome } from '../../converge/outcome.js';
import { DEFAULT_TIMEOUT_MS } from '../../converge/replace/rules.js';
import type { Target } from '../../converge/target.js';
import { BLOCKING_STATES, problem } from '../../converge/decide/problems.js';
import { readinessOf } from '../../kinds/catalog.js';
import type { Readiness } from '../../kinds/facts.js';
import { pause } from '../../kube/abort.js';
import type { BundleRun, InventoryObject } from '../bundle.js';
import { describeObject } from './resolve-manifests.js';
import { explainAbsence, explainFailure, explainPending, isClaim } from './wait-causes.js';

const POLL_MS = { least: 50, most: 2_000 };
const EXPLAIN_INTERVAL_MS = 5_000;

export function isBlockedOrFailed({ problems }: Outcome): boolean {
  return problems.some(({ state }) => BLOCKING_STATES.has(state));
}

/** The problem that is reported for an object that `onDrift: report` leaves deleted. */
export const LEFT_DELETED = problem('drifted', 'deleted', [], 'it has been deleted; left as it is');

function timeoutHint({ bundle }: BundleRun): string {
  return `to wait longer, raise ${bundle.tenant === undefined ? '--timeout' : "the bundle's timeout"}`;
}

function withStuckProblem(outcome: Outcome, message: string): Outcome {
  return { ...outcome, waiting: undefined, problems: [problem('stuck', '', [], message), ...outcome.problems] };
}

/** Combines two outcomes of one object. It keeps the first change, which has the cause, and the latest problems. */
export function mergeOutcomes(earlier: Outcome | undefined, later: Outcome): Outcome {
  return earlier?.change ? { ...later, change: earlier.change, differences: earlier.differences } : later;
}

/** Calls `attempt` at growing intervals until `isDone` or the timeout. Returns the last result. */
export async function poll<T>(
  { signal }: BundleRun,
  timeoutMs: number,
  attempt: () => Promise<T>,
  isDone: (seen: T) => boolean,
): Promise<T> {
  const startMs = performance.now();
  for (;;) {
    const seen = await attempt();
    const waitedMs = performance.now() - startMs;
    if (isDone(seen) || waitedMs >= timeoutMs) return seen;
    await pause(Math.min(timeoutMs - waitedMs, POLL_MS.most, Math.max(POLL_MS.least, waitedMs / 4)), signal);
  }
}

/** Whether a `create-first` replace waits for a new object that has failed, or that is paused. */
function willNeverBeReady({ waiting, live }: Outcome): boolean {
  const readiness = live && !live.metadata.deletionTimestamp ? readinessOf(live) : undefined;
  return (readiness?.is === 'failed' || readiness?.is === 'idle') && waiting?.endsWith(readiness.reason) === true;
}

/** Converges one object repeatedly, until it no longer waits for anything. A plan makes only one attempt. */
export async function convergeAndWait(
  run: BundleRun,
  target: Target,
  convergeOnce = async (): Promise<Outcome> => converge(target, run.context),
): Promise<Outcome> {
  let earlier: Outcome | undefined;
  const attempt = async (): Promise<Outcome> => {
    earlier = mergeOutcomes(earlier, await run.limit(convergeOnce));
    return earlier;
  };
  if (run.context.mode === 'plan') return attempt();
  const outcome = await poll(run, run.bundle.timeoutMs ?? Infinity, attempt, (seen) => {
    if (seen.waiting !== undefined) run.onWait(describeObject(target.resource.kind, target.name), seen.waiting);
    return seen.waiting === undefined || willNeverBeReady(seen);
  });
  if (outcome.waiting === undefined) return outcome;
  if (willNeverBeReady(outcome))
    return withStuckProblem(outcome, `the new object will not become ready: ${outcome.waiting}`);
  return withStuckProblem(outcome, `the deadline has passed: ${outcome.waiting}; ${timeoutHint(run)}`);
}

/** Reads an object's readiness. The related objects that explain a wait cost more to read, so they are read less often. */
function readinessReader(
  run: BundleRun,
  { resource, name }: InventoryObject,
  outcome: Outcome,
): (isLast: boolean) => Promise<Readiness> {
  const { client } = run.bundle;
  let lastSeen = outcome.live;
  let explainAtMs = performance.now() + (lastSeen && isClaim(lastSeen) ? 0 : EXPLAIN_INTERVAL_MS);
  let explained: { reason: string; as: Readiness } | undefined;
  return async (isLast) => {
    const live = await client.cluster.get(resource, { ...name, name: outcome.name });
    if (!live) return explainAbsence(client, lastSeen);
    lastSeen = live;
    const readiness = readinessOf(live);
    if (readiness.is === 'ready' || readiness.is === 'idle') return readiness;
    if (readiness.is === 'failed') return explainFailure(client, live, readiness.reason);
    if (isLast || performance.now() >= explainAtMs) {
      explained = { reason: readiness.reason, as: await explainPending(client, live, readiness.reason) };
      explainAtMs = performance.now() + EXPLAIN_INTERVAL_MS;
    }
    return explained?.reason === readiness.reason ? explained.as : readiness;
  };
}

/** Waits until the object is ready or idle. If it fails or the timeout passes, the outcome gets a `stuck` problem. */
export async function waitUntilReady(
  run: BundleRun,
  inventoryObject: InventoryObject,
  outcome: Outcome,
): Promise<Outcome> {
  if (outcome.problems.includes(LEFT_DELETED)) return outcome;
  const about = describeObject(inventoryObject.resource.kind, inventoryObject.name);
  const read = readinessReader(run, inventoryObject, outcome);
  const polled = await poll(
    run,
    run.bundle.timeoutMs ?? DEFAULT_TIMEOUT_MS,
    async () => run.limit(async () => read(false)),
    (seen) => {
      if (seen.is === 'pending') run.onWait(about, seen.reason);
      return seen.is !== 'pending';
    },
  );
  const readiness = polled.is === 'pending' ? await run.limit(async () => read(true)) : polled;
  if (readiness.is === 'idle') run.observer.warned(`not waiting for ${about}: ${readiness.reason}`);
  if (readiness.is === 'ready' || readiness.is === 'idle') return outcome;
  if (readiness.is === 'failed') return withStuckProblem(outcome, `it will not become ready: ${readiness.reason}`);
  const message = `it is not ready, and the deadline has passed: ${readiness.reason}; ${timeoutHint(run)}`;
  return withStuckProblem(outcome, message);
}
