import { converge } from '../converge/converge.js';
import type { Outcome } from '../converge/outcome.js';
import { DEFAULT_TIMEOUT_MS } from '../converge/rules.js';
import type { Target } from '../converge/target.js';
import { STOPPING, verdict } from '../converge/verdicts.js';
import { readinessOf } from '../kinds/catalog.js';
import { pause } from '../kube/abort.js';
import type { Run, Tracked } from './bundle.js';
import { describe } from './members.js';

const POLL_MS = { least: 50, most: 2_000 };

export function isStopped({ verdicts }: Outcome): boolean {
  return verdicts.some(({ state }) => STOPPING.has(state));
}

/** The verdict on an object that `onDrift: report` leaves deleted. */
export const LEFT_DELETED = verdict('drifted', 'deleted', [], 'it has been deleted; left as it is');

function failedAs(outcome: Outcome, message: string): Outcome {
  return { ...outcome, waiting: undefined, verdicts: [verdict('stuck', '', [], message), ...outcome.verdicts] };
}

/** Of several outcomes for one object, the first change says the most, and the last verdicts stand. */
export function after(earlier: Outcome | undefined, later: Outcome): Outcome {
  return earlier?.change ? { ...later, change: earlier.change, differences: earlier.differences } : later;
}

/** Looks again, less and less often, until `isDone` or the deadline. Returns the last look. */
export async function poll<T>(
  { signal }: Run,
  timeoutMs: number,
  look: () => Promise<T>,
  isDone: (seen: T) => boolean,
): Promise<T> {
  const startMs = performance.now();
  for (;;) {
    const seen = await look();
    const waitedMs = performance.now() - startMs;
    if (isDone(seen) || waitedMs >= timeoutMs) return seen;
    await pause(Math.min(timeoutMs - waitedMs, POLL_MS.most, Math.max(POLL_MS.least, waitedMs / 4)), signal);
  }
}

/** One go at an object, which waits for nothing. */
export type Step = (target: Target) => Promise<Outcome>;

/** Converges one object until it waits for nothing. A plan takes one look. */
export async function settle(
  run: Run,
  target: Target,
  step: Step = async () => converge(target, run.scope),
): Promise<Outcome> {
  let earlier: Outcome | undefined;
  const look = async (): Promise<Outcome> => {
    earlier = after(earlier, await run.limit(async () => step(target)));
    return earlier;
  };
  if (run.scope.mode === 'plan') return look();
  const outcome = await poll(run, run.bundle.timeoutMs ?? Infinity, look, ({ waiting }) => {
    if (waiting !== undefined) run.onWait(describe(target.resource.kind, target.name), waiting);
    return waiting === undefined;
  });
  return outcome.waiting === undefined ? outcome : failedAs(outcome, `the deadline has passed: ${outcome.waiting}`);
}

/** The outcome once its object is ready, or with the verdict that it has failed or is late. */
export async function awaitReady(run: Run, { resource, name }: Tracked, outcome: Outcome): Promise<Outcome> {
  if (outcome.verdicts.includes(LEFT_DELETED)) return outcome;
  const { site, timeoutMs = DEFAULT_TIMEOUT_MS } = run.bundle;
  const readiness = await poll(
    run,
    timeoutMs,
    async () => {
      const live = await run.limit(async () => site.cluster.get(resource, { ...name, name: outcome.name }));
      return live ? readinessOf(live) : ({ is: 'failed', reason: 'it has been deleted' } as const);
    },
    (seen) => {
      if (seen.is === 'pending') run.onWait(describe(resource.kind, name), seen.reason);
      return seen.is !== 'pending';
    },
  );
  if (readiness.is === 'ready') return outcome;
  const lead = readiness.is === 'failed' ? 'it will not become ready' : 'it is not ready, and the deadline has passed';
  return failedAs(outcome, `${lead}: ${readiness.reason}`);
}
