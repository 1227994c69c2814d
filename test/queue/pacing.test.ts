import { expect, it } from 'vitest';
import { Pacing } from '../../src/converge/pacing.js';
import { ManualClock } from './manual-clock.js';

it('looks once more at a refusal that is due, and rests if that sends nothing either', () => {
  const clock = new ManualClock();
  const pacing = new Pacing(clock);
  const restMs = pacing.noteRefusal('a', false);
  for (let round = 0; round < 3; round++) {
    clock.advance(restMs - 1);
    expect([pacing.isRetryDue('a'), pacing.noteRefusal('a', false)]).toEqual([false, 1]);
    clock.advance(2);
    expect([pacing.noteRefusal('a', false), pacing.isRetryDue('a')]).toEqual([0, true]);
    expect([pacing.noteRefusal('a', false), pacing.isRetryDue('a')]).toEqual([restMs, false]);
  }
});
