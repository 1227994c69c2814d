import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { StartupLimiter } from '../../src/runtime/tenants/startup-limiter.js';

function queueUp(count: number, isReady = false) {
  const line = new StartupLimiter();
  const tenants = Array.from({ length: count }, () => ({
    hasBegun: false,
    isReady,
    stop: new AbortController(),
  }));
  for (const tenant of tenants)
    void line.waitForTurn(() => tenant.isReady, tenant.stop.signal).then(() => (tenant.hasBegun = true));
  return { tenants, begun: () => tenants.flatMap(({ hasBegun }, index) => (hasBegun ? index : [])) };
}

it('starts four at a time, and lets one that is stopped leave the line', async () => {
  const { tenants, begun } = queueUp(6);
  await nextTurn();
  expect(begun()).toEqual([0, 1, 2, 3]);
  tenants[5]!.stop.abort();
  await nextTurn();
  expect(begun()).toEqual([0, 1, 2, 3, 5]);
});

it('gives the turn of a tenant that is ready to the next at once', async () => {
  const { tenants, begun } = queueUp(6, true);
  await nextTurn();
  expect(begun()).toHaveLength(tenants.length);
});

it('is not held up for good by tenants that never get ready', async () => {
  await expect.poll(queueUp(5).begun).toHaveLength(5);
});
