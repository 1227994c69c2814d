import { expect, it } from 'vitest';
import { BackoffTracker } from '../../src/converge/backoff-tracker.js';
import { ManualClock } from './manual-clock.js';

it('looks once more at a refusal that is due, and rests if that sends nothing either', () => {
  const clock = new ManualClock();
  const backoff = new BackoffTracker(clock);
  const restMs = backoff.noteRefusal('a', false);
  for (let round = 0; round < 3; round++) {
    clock.advance(restMs - 1);
    expect([backoff.isRetryDue('a'), backoff.noteRefusal('a', false)]).toEqual([false, 1]);
    clock.advance(2);
    expect([backoff.noteRefusal('a', false), backoff.isRetryDue('a')]).toEqual([0, true]);
    expect([backoff.noteRefusal('a', false), backoff.isRetryDue('a')]).toEqual([restMs, false]);
  }
});
