import { expect, it } from 'vitest';
import { backoffMs } from '../../src/queue/backoff.js';

const waits = (random: number) =>
  [1, 2, 3, 4, 5000].map((failures) => backoffMs(failures, { baseMs: 100, capMs: 500 }, () => random));

it('doubles from the base up to the cap, however many failures there are', () => {
  expect(waits(1)).toEqual([100, 200, 400, 500, 500]);
});

it('takes at most half off for jitter, at the cap too', () => {
  expect(waits(0)).toEqual([50, 100, 200, 250, 250]);
});
