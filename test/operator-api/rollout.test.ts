import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { planRollout, rolloutMemberOf, type RolloutMember } from '../../src/operator/rollout.js';
import { tenantOf } from './fixtures.js';

const NOW = 1_000_000;
const OLD = { appliedRevision: 'old', isReady: true, isInactive: false, isStalled: false, hasOwnChange: false };
const STATES: Record<string, Partial<RolloutMember>> = {
  old: {},
  edited: { hasOwnChange: true },
  stalled: { isStalled: true, hasOwnChange: true },
  moved: { appliedRevision: 'other/old', hasOwnChange: true },
  down: { isReady: false },
  asleep: { isInactive: true },
  created: { appliedRevision: undefined, isReady: false },
  done: { appliedRevision: 'new' },
  brokeLater: { appliedRevision: 'new', isReady: false },
  updating: { appliedRevision: 'new', isReady: false, updateStartedAtMs: NOW - 1000 },
  failed: { appliedRevision: 'new', isReady: false, updateStartedAtMs: 0 },
  failedAsleep: { appliedRevision: 'new', isReady: false, updateStartedAtMs: 0, isInactive: true },
  failedBefore: { isReady: false, updateStartedAtMs: 0 },
};

const membersOf = (states: string[]): RolloutMember[] =>
  states.map((state, index) => ({ ...OLD, updateStartedAtMs: undefined, key: `n/${index}`, ...STATES[state] }));
const planOf = (states: string, settings: object = { maxConcurrent: 2 }) =>
  planRollout({ revision: 'new', settings, members: membersOf(states.split(' ')), nowMs: NOW });

describe('a rollout', () => {
  // "go" takes the revision and is waited for, "free" takes it and is not, and "-" has it.
  it.each([
    ['old old old', 'go go wait', 'Progressing'],
    ['updating old old', '- go wait', 'Progressing'],
    ['updating done old', '- - wait', 'Progressing'],
    ['done updating old old', '- - go wait', 'Progressing'],
    ['failed old old edited', '- wait wait wait', 'Stopped'],
    ['failed down asleep created', '- free free free', 'Stopped'],
    ['down asleep brokeLater old old', 'free free - go go', 'Progressing'],
    ['failedAsleep old', '- go', 'Progressing'],
    ['failedBefore failedBefore old', 'go go wait', 'Progressing'],
    ['old old old edited', 'go wait wait go', 'Progressing'],
    ['updating updating edited', '- - wait', 'Progressing'],
    ['stalled done old old', 'wait - go go', 'Progressing'],
    ['stalled done done', 'go - -', 'Progressing'],
    ['moved done', 'free -', 'Complete'],
    ['done brokeLater', '- -', 'Complete'],
  ])('two at a time, over "%s", says "%s"', (states, expected, state) => {
    const plan = planOf(states);
    const words = [...plan.turns.values()].map((turn) =>
      turn.type === 'update' ? (turn.isAwaited ? 'go' : 'free') : { current: '-', wait: 'wait' }[turn.type],
    );
    expect([words.join(' '), plan.state]).toEqual([expected, state]);
  });

  it('names the failed Tenant to the class, and not to the other Tenants', () => {
    const { failed, turns } = planOf('failed edited');
    expect(failed).toEqual(['n/0']);
    expect(turns.get('n/1')).toMatchObject({
      reason: 'RolloutStopped',
      message: expect.stringContaining('this Tenant'),
    });
    expect(JSON.stringify(turns.get('n/1'))).not.toContain('n/0');
  });

  it('can be paused, can ignore a Tenant, and is planned again at the next timeout', () => {
    expect(planOf('old', { maxConcurrent: 0 }).turns.get('n/0')).toMatchObject({ reason: 'RolloutPaused' });
    expect(planOf('failed old', { ignore: ['n/0'] }).turns.get('n/1')).toEqual({ type: 'update', isAwaited: true });
    expect(planOf('updating old', { timeoutSeconds: 60 }).requeueAfterMs).toBe(59_000);
  });

  it("reads all of a member's state from its Tenant", () => {
    const tenant = tenantOf();
    tenant.metadata.generation = 2;
    const conditions = [{ type: 'Available', status: 'True' }];
    tenant.status = { conditions, classRevision: 'old', appliedGeneration: 1, updateStartedAt: '1970-01-01T00:00:01Z' };
    const member = { ...OLD, key: 'team-a/shop', hasOwnChange: true, updateStartedAtMs: 1000 };
    expect(rolloutMemberOf(tenant, false)).toEqual(member);
    expect(rolloutMemberOf(tenant, true).isInactive).toBe(true);
    expect(rolloutMemberOf(tenantOf({ sleep: true }), false).isInactive).toBe(true);
  });

  const sleeping = (status: string, ms: number) => ({
    type: 'Sleeping',
    status,
    lastTransitionTime: new Date(ms).toISOString(),
  });
  const stalled = (reason: string) => ({ type: 'Stalled', status: 'True', reason });
  it.each([
    ['has stayed awake', sleeping('False', 0), 1, 'Stopped'],
    ['is about to wake', sleeping('True', 2000), 2, 'Complete'],
    ['is waking', sleeping('False', NOW), 1, 'Complete'],
    ['has an edit that is refused', stalled('NotAllowedByClass'), 2, 'Complete'],
    ['may no longer use the class', stalled('NamespaceNotAllowed'), 1, 'Complete'],
    ['could not be applied', stalled('ApplyFailed'), 2, 'Stopped'],
  ])('judges a Tenant that is past its timeout and %s', (_, condition, generation, state) => {
    const tenant = tenantOf();
    tenant.metadata.generation = generation;
    const updateStartedAt = '1970-01-01T00:00:01Z';
    tenant.status = { conditions: [condition], classRevision: 'new', appliedGeneration: 1, updateStartedAt };
    const members = [rolloutMemberOf(tenant, false)];
    expect(planRollout({ revision: 'new', settings: {}, members, nowMs: NOW }).state).toBe(state);
  });

  it('breaks no more Tenants than its width with bad revisions, in any order of events, and a good one reaches all', () => {
    const fleet = fc.array(fc.constantFrom('old', 'old', 'edited', 'down', 'asleep'), { minLength: 1, maxLength: 10 });
    const order = fc.array(fc.nat(9), { minLength: 10, maxLength: 30 });
    fc.assert(
      fc.property(fleet, fc.integer({ min: 1, max: 4 }), order, (states, maxConcurrent, order) => {
        const members = membersOf(states);
        const isHealthy = (index: number): boolean => ['old', 'edited'].includes(states[index]!);
        let nowMs = NOW;
        const plan = (revision: string) => planRollout({ revision, settings: { maxConcurrent }, members, nowMs });
        const reconcile = (index: number, revision: string): void => {
          const member = members[index]!;
          const turn = plan(revision).turns.get(member.key)!;
          if (turn.type === 'update') {
            const updateStartedAtMs = turn.isAwaited ? nowMs : undefined;
            members[index] = { ...member, appliedRevision: revision, isReady: false, updateStartedAtMs };
          } else if (turn.type === 'current' && revision === 'good' && isHealthy(index))
            members[index] = { ...member, isReady: true, updateStartedAtMs: undefined };
          expect(members.filter(({ isReady }, i) => isHealthy(i) && !isReady).length).toBeLessThanOrEqual(
            maxConcurrent,
          );
        };
        for (const revision of ['bad', 'bad too'])
          for (const index of order) {
            nowMs += 30_000;
            reconcile(index % members.length, revision);
          }
        for (let round = 0; round < 2 * members.length + 2; round++)
          for (const index of members.keys()) reconcile(index, 'good');
        expect(plan('good').state).toBe('Complete');
        expect(members.filter(({ appliedRevision }) => appliedRevision !== 'good')).toEqual([]);
      }),
      { seed: 19, numRuns: 100 },
    );
  });
});
