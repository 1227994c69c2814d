import { expect, it, onTestFinished } from 'vitest';
import { now, Term } from '../../src/runtime/election/term.js';

const VALID_MS = 600_000;

it.each(['monotonicMs', 'wallMs'] as const)('a term that is overdue by %s allows no write, timer or not', (clock) => {
  const sentAt = { ...now() };
  const term = new Term(VALID_MS, sentAt);
  onTestFinished(() => term.close('the test is over'));
  term.check();
  // As after a halt: the time has passed, and no timer has had its turn.
  sentAt[clock] -= VALID_MS;
  expect(term.over.aborted).toBe(false);
  expect(() => term.check()).toThrow('not renewed in time');
  term.extend(now());
  expect(() => term.check()).toThrow('not renewed in time');
});
