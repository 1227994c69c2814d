import { describe, expect, it } from 'vitest';
import { repeatsLastRun } from '../../src/bundle/controller/history.js';
import { decideTrigger, type TriggerInput } from '../../src/bundle/controller/trigger.js';
import type { RunEntry } from '../../src/converge/record/runs.js';

const last: RunEntry = {
  number: 1,
  reasons: ['first'],
  revision: 'a',
  spec: 's',
  at: '',
  result: 'succeeded',
  changed: 1,
  count: 1,
};
const runs = { asked: 0, answered: 0, accepted: { revision: 'a', spec: 's', asked: 0 }, history: [last] };
const calm: TriggerInput = {
  ...{ suspend: false, followsSource: true, runs, spec: 's', poll: { is: 'succeeded', revision: 'a' } },
  ...{ isNewCluster: false, isResyncDue: false, isRetryDue: false },
};
const CAUSES: Record<string, Partial<TriggerInput>> = {
  revision: { poll: { is: 'succeeded', revision: 'b' } },
  spec: { spec: 't' },
  cluster: { isNewCluster: true },
  asked: { runs: { ...runs, asked: 1 } },
  resync: { isResyncDue: true },
};
const subsets = Object.keys(CAUSES).reduce<string[][]>(
  (all, one) => all.flatMap((rest) => [rest, [...rest, one]]),
  [[]],
);
const factsWith = (names: string[], rest: Partial<TriggerInput> = {}): TriggerInput =>
  Object.assign({}, calm, ...names.map((name) => CAUSES[name]), rest);

describe('any set of causes', () => {
  it('makes one run that names them all, and none makes none', () => {
    expect(subsets.map((names) => decideTrigger(factsWith(names)))).toMatchObject(
      subsets.map((reasons) =>
        reasons.length > 0 ? { is: 'run', reasons, revisionToUse: 'newest' } : { why: 'unchanged' },
      ),
    );
  });

  it('makes none while the bundle is suspended', () => {
    for (const names of subsets)
      expect(decideTrigger(factsWith(names, { suspend: true }))).toEqual({ is: 'idle', why: 'suspended' });
  });

  it('with polling off, takes a newer revision only for a spec or a command', () => {
    for (const names of subsets) {
      const reasons = names.filter((name) => name !== 'revision');
      const revisionToUse = names.includes('spec') || names.includes('asked') ? 'newest' : 'accepted';
      expect(decideTrigger(factsWith(names, { followsSource: false }))).toMatchObject(
        reasons.length > 0 ? { reasons, revisionToUse } : { is: 'idle' },
      );
    }
  });
});

describe('after a failure', () => {
  const failure: RunEntry = { ...last, result: 'failed', cause: 'no answer after 3 ms' };
  const failed = { runs: { ...runs, history: [failure] } };

  it('a run waits for the backoff, unless there is news', () => {
    expect(decideTrigger(factsWith(['resync'], failed))).toEqual({ is: 'idle', why: 'backoff' });
    expect(decideTrigger(factsWith([], { ...failed, isRetryDue: true }))).toMatchObject({ reasons: ['retry'] });
    expect(decideTrigger(factsWith(['revision'], { ...failed, isRetryDue: true }))).toMatchObject({
      reasons: ['revision'],
    });
  });

  it('the same cause with other figures is no new entry', () => {
    expect(repeatsLastRun(failure, { ...failure, cause: 'no answer after 12 ms' })).toBe(true);
    expect(repeatsLastRun(failure, { ...failure, cause: 'no such branch' })).toBe(false);
  });
});
