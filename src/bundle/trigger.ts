import type { RunEntry, Runs } from '../converge/record-runs.js';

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
  /** `accepted` is the revision that the bundle is at already. */
  | { readonly is: 'run'; readonly reasons: readonly Reason[]; readonly takes: 'newest' | 'accepted' };

/** Whether a bundle is to run now, for which reasons, and on which revision. */
export function triggerOf(facts: TriggerFacts): Trigger {
  const { runs, spec, poll, follows } = facts;
  const { accepted, asked, answered } = runs;
  const [last] = runs.history;
  if (facts.suspend) return { is: 'idle', why: 'suspended' };
  if (!last) return { is: 'run', reasons: ['first'], takes: 'newest' };
  const hasSucceeded = last.result === 'succeeded';
  const polled = follows && poll.is === 'at' ? poll.revision : undefined;
  const isBack = polled !== undefined && last.revision === undefined;
  const holds: readonly (readonly [Reason, boolean])[] = [
    ['revision', polled !== undefined && polled !== (last.revision ?? accepted?.revision)],
    ['spec', spec !== last.spec],
    ['cluster', facts.isNewCluster],
    ['asked', asked !== answered],
    ['resync', facts.isResyncDue && hasSucceeded],
    ['retry', !hasSucceeded && (facts.isRetryDue || isBack)],
    ['poll', hasSucceeded && follows && poll.is === 'failing'],
  ];
  const reasons = holds.flatMap(([reason, isSo]) => (isSo ? [reason] : []));
  if (reasons.length === 0) return { is: 'idle', why: hasSucceeded ? 'unchanged' : 'backoff' };
  const isOwed = accepted?.spec !== spec || accepted.asked !== asked;
  return { is: 'run', reasons, takes: follows || isOwed ? 'newest' : 'accepted' };
}
