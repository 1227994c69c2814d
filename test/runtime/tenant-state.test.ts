import { expect, it } from 'vitest';
import { INITIAL_STATE, leadershipOf, nextState } from '../../src/runtime/tenants/tenant-state.js';

// The transitions only compare and carry these, so any object will do.
const [lease, mirror, nextMirror] = [{}, {}, {}];

const EVENTS: Record<string, any> = {
  election: { is: 'configured', mode: 'election' },
  noElection: { is: 'configured', mode: 'noElection' },
  removed: { is: 'configured', mode: 'removed' },
  acquired: { is: 'leaseAcquired', lease },
  draining: { is: 'leaseDraining', reason: 'lost' },
  drained: { is: 'drained', mode: 'election' },
  drainedNoElection: { is: 'drained', mode: 'noElection' },
  drainedRemoved: { is: 'drained', mode: 'removed' },
  started: { is: 'mirrorStarted', mirror },
  nextStarted: { is: 'mirrorStarted', mirror: nextMirror },
  ended: { is: 'mirrorEnded', mirror, reason: 'a CRD has changed' },
  failed: { is: 'mirrorFailed', reason: 'bad config' },
};

it.each([
  ['waits for its Lease', 'election', 'standby', undefined],
  ['starts at once without an election', 'noElection', 'starting', 'noElection'],
  ['runs under the Lease that it took', 'election acquired started', 'running', 'lease'],
  ['keeps running through a reload', 'election acquired started election', 'running', 'lease'],
  ['stops leading when its Lease drains', 'election acquired started draining', 'stopping', undefined],
  ['is not revived by a late mirror', 'election acquired draining started', 'stopping', undefined],
  ['starts nothing on a reload while it drains', 'election acquired draining noElection', 'stopping', undefined],
  ['is a standby after draining', 'election acquired started draining ended drained', 'standby', undefined],
  [
    'leads after draining if the election is off',
    'election acquired draining drainedNoElection',
    'starting',
    'noElection',
  ],
  ['stops leading when an election is turned on', 'noElection started election', 'standby', undefined],
  ['starts again when its mirror ends', 'noElection started ended', 'starting', 'noElection'],
  ['ignores the end of a replaced mirror', 'noElection started nextStarted ended', 'running', 'noElection'],
  ['keeps its Lease after a config error', 'election acquired started ended failed', 'failed', 'lease'],
  ['retries after a config error on a reload', 'election acquired failed election', 'starting', 'lease'],
  ['stops when it leaves the config', 'noElection started removed', 'stopping', undefined],
  ['does not come back once removed', 'election acquired draining removed drainedRemoved', 'stopping', undefined],
])('a tenant %s', (_, events, is, by) => {
  const state = events.split(' ').reduce((current, name) => nextState(current, EVENTS[name]), INITIAL_STATE);
  expect([state.is, leadershipOf(state)?.by]).toEqual([is, by]);
});
