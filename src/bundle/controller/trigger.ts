import type { RunEntry, Runs } from '../../converge/record/runs.js';

export type RunReason = RunEntry['reasons'][number];

/** The result of asking the source for its newest revision. */
export type PollResult =
  | { readonly is: 'notPolled' }
  | { readonly is: 'succeeded'; readonly revision: string }
  | { readonly is: 'failed'; readonly cause: string };

export interface TriggerInput {
  readonly suspend: boolean;
  /** Whether a new revision starts a run. It is false with `pollInterval: 0`. */
  readonly followsSource: boolean;
  readonly runs: Omit<Runs, 'limit'>;
  readonly spec: string;
  readonly poll: PollResult;
  readonly isNewCluster: boolean;
  readonly isResyncDue: boolean;
  /** Whether the backoff after a run that did not succeed has passed. */
  readonly isRetryDue: boolean;
}

export type TriggerDecision =
  | { readonly is: 'idle'; readonly why: 'suspended' | 'unchanged' | 'backoff' }
  | {
      readonly is: 'run';
      readonly reasons: readonly RunReason[];
      /** `accepted` is the revision that was applied last. */
      readonly revisionToUse: 'newest' | 'accepted';
      /** The number of `vcsync trigger` requests that this run covers. A later request gets its own run. */
      readonly requestCount: number;
    };

/** Whether the last run that started has succeeded on this cluster. An interrupted run has no history entry. */
export function isUpToDate({ history, accepted }: TriggerInput['runs']): boolean {
  return history[0]?.result === 'succeeded' && !accepted?.isUnfinished && !accepted?.isForOtherCluster;
}

/** Lists the reasons for a run. `retry` is listed only if there is no other reason. */
function reasonsAfter(last: RunEntry, input: TriggerInput): RunReason[] {
  const { runs, spec, poll, followsSource } = input;
  const hasSucceeded = isUpToDate(runs);
  const polled = followsSource && poll.is === 'succeeded' ? poll.revision : undefined;
  const conditions: readonly (readonly [RunReason, boolean])[] = [
    ['revision', polled !== undefined && polled !== (last.revision ?? runs.accepted?.revision)],
    ['spec', spec !== last.spec],
    ['cluster', input.isNewCluster],
    ['asked', runs.asked !== runs.answered],
    ['resync', input.isResyncDue && hasSucceeded],
    ['poll', hasSucceeded && followsSource && poll.is === 'failed'],
  ];
  const reasons = conditions.flatMap(([reason, isMet]) => (isMet ? [reason] : []));
  if (reasons.length > 0 || hasSucceeded) return reasons;
  const isReachableAgain = polled !== undefined && last.revision === undefined;
  return input.isRetryDue || isReachableAgain ? ['retry'] : [];
}

/** Decides whether a bundle runs now, for which reasons, and on which revision. */
export function decideTrigger(input: TriggerInput): TriggerDecision {
  const { accepted, asked, history } = input.runs;
  const [last] = history;
  if (input.suspend) return { is: 'idle', why: 'suspended' };
  if (!last) return { is: 'run', reasons: ['first'], revisionToUse: 'newest', requestCount: asked };
  const reasons = reasonsAfter(last, input);
  if (reasons.length === 0) return { is: 'idle', why: isUpToDate(input.runs) ? 'unchanged' : 'backoff' };
  const needsNewest = accepted?.spec !== input.spec || accepted.asked !== asked;
  return {
    is: 'run',
    reasons,
    revisionToUse: input.followsSource || needsNewest ? 'newest' : 'accepted',
    requestCount: asked,
  };
}
