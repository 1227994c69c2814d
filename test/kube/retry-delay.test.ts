import { expect, it } from 'vitest';
import { retryDelayMs } from '../../src/kube/client/retry-delay.js';

const answer = (statusCode: number, after?: string) => ({ statusCode, headers: { 'retry-after': after } });

it.each([
  [429, undefined, 0, 100],
  [429, 'soon', 2, 400],
  [429, '0', 3, 800],
  [429, '2', 0, 2000],
  [429, '3600', 0, 30_000],
  [503, '3600', 4, 30_000],
  [503, 'Thu, 01 Jan 2015 00:00:00 GMT', 0, 100],
])('a write that meets a %d with Retry-After %s, after %d retries, waits %d ms', (code, after, retries, ms) => {
  const delayMs = retryDelayMs(answer(code, after), retries, false);
  expect(delayMs).toBeGreaterThanOrEqual(ms);
  expect(delayMs).toBeLessThanOrEqual(ms * 1.25);
});

it.each([
  [429, '1', 5, true],
  [503, undefined, 0, true],
  [504, '1', 0, false],
  [409, '1', 0, true],
])('a %d with Retry-After %s, after %d retries, is final (repeatable: %s)', (code, after, retries, repeatable) => {
  expect(retryDelayMs(answer(code, after), retries, repeatable)).toBeUndefined();
});
