import type { RunEntry, Runs } from '../../converge/record/runs.js';

export type Reason = RunEntry['reasons'][number];

/** What the source said when it was last asked for its revision. */
export type Poll =
  | { readonly is: 'unasked' }
  | { readonly is: 'at'; readonly revision: string }
  | { readonly is: 'failing'; readonly cause: string };

export interface TriggerFacts {
  readonly suspend: boolean;
  /** Whether a new revision is reason enough. Not so with `pollInterval: 0`. */
  readonly follows: boolean;
  readonly runs: Omit<Runs, 'limit'>;
  readonly spec: string;
  readonly poll: Poll;
  readonly isNewCluster: boolean;
  readonly isResyncDue: boolean;
  /** Whether the backoff after a run that did not succeed has passed. */
  readonly isRetryDue: boolean;
}

export type Trigger =
  | { readonly is: 'idle'; readonly why: 'suspended' | 'unchanged' | 'backoff' }
  | {
      readonly is: 'run';
      readonly reasons: readonly Reason[];
      /** `accepted` is the revision that the bundle is at already. */
      readonly takes: 'newest' | 'accepted';
      /** How many requests by command it has taken into account. A later one gets a run of its own. */
      readonly answers: number;
    };

/** Whether the last run that began has succeeded, on this cluster. One that was cut short has no entry. */
export function isUpToDate({ history, accepted }: TriggerFacts['runs']): boolean {
  return history[0]?.result === 'succeeded' && !accepted?.isUnfinished && !accepted?.isForOtherCluster;
}

/** A retry is a reason only where there is no other. */
function reasonsAfter(last: RunEntry, facts: TriggerFacts): Reason[] {
  const { runs, spec, poll, follows } = facts;
  const hasSucceeded = isUpToDate(runs);
  const polled = follows && poll.is === 'at' ? poll.revision : undefined;
  const holds: readonly (readonly [Reason, boolean])[] = [
    ['revision', polled !== undefined && polled !== (last.revision ?? runs.accepted?.revision)],
    ['spec', spec !== last.spec],
    ['cluster', facts.isNewCluster],
    ['asked', runs.asked !== runs.answered],
    ['resync', facts.isResyncDue && hasSucceeded],
    ['poll', hasSucceeded && follows && poll.is === 'failing'],
  ];
  const reasons = holds.flatMap(([reason, isSo]) => (isSo ? [reason] : []));
  if (reasons.length > 0 || hasSucceeded) return reasons;
  const isBackInReach = polled !== undefined && last.revision === undefined;
  return facts.isRetryDue || isBackInReach ? ['retry'] : [];
}

/** Whether a bundle is to run now, for which reasons, and on which revision. */
export function triggerOf(facts: TriggerFacts): Trigger {
  const { accepted, asked, history } = facts.runs;
  const [last] = history;
  if (facts.suspend) return { is: 'idle', why: 'suspended' };
  if (!last) return { is: 'run', reasons: ['first'], takes: 'newest', answers: asked };
  const reasons = reasonsAfter(last, facts);
  if (reasons.length === 0) return { is: 'idle', why: isUpToDate(facts.runs) ? 'unchanged' : 'backoff' };
  const isOwed = accepted?.spec !== facts.spec || accepted.asked !== asked;
  return { is: 'run', reasons, takes: facts.follows || isOwed ? 'newest' : 'accepted', answers: asked };
}
