import { expect, it, onTestFinished } from 'vitest';
import { readClocks, HeldLease } from '../../src/runtime/election/held-lease.js';

const VALID_MS = 600_000;

it.each(['monotonicMs', 'wallMs'] as const)('a Lease that is overdue by %s allows no write, timer or not', (clock) => {
  const sentAt = { ...readClocks() };
  const heldLease = new HeldLease(VALID_MS, sentAt);
  onTestFinished(() => heldLease.end('the test is over'));
  heldLease.assertHeld();
  // As after a halt: the time has passed, and no timer has had its turn.
  sentAt[clock] -= VALID_MS;
  expect(heldLease.ended.aborted).toBe(false);
  expect(() => heldLease.assertHeld()).toThrow('not renewed in time');
  heldLease.extend(readClocks());
  expect(() => heldLease.assertHeld()).toThrow('not renewed in time');
});
