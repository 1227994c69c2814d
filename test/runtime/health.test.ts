import { expect, it } from 'vitest';
import { HealthProbes } from '../../src/runtime/health.js';

it('liveness fails only once every tenant has had a dead watch for two minutes', () => {
  const tenantOf = (name: string) => ({
    name,
    isReady: false,
    hasPermanentWatchErrors: false,
    deadWatches: ['pods in the host'],
  });
  const tenants = new Map(['a', 'b'].map((name) => [name, tenantOf(name)]));
  let nowMs = 0;
  const health = new HealthProbes(tenants, () => nowMs);
  const liveAt = (seconds: number) => ((nowMs = seconds * 1000), health.liveness().ok);
  expect([liveAt(0), liveAt(119), liveAt(120)]).toEqual([true, true, false]);
  tenants.get('a')!.deadWatches = [];
  expect(liveAt(500)).toBe(true);
  tenants.set('a', tenantOf('a'));
  expect([liveAt(501), liveAt(621)]).toEqual([true, false]);
  tenants.get('a')!.hasPermanentWatchErrors = true;
  expect([liveAt(622), liveAt(999)]).toEqual([true, true]);
});
