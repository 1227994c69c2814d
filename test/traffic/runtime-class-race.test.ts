import { expect, it } from 'vitest';
import { requireRuntimeClass } from '../../src/mirror/kinds/runtime-classes.js';
import { PODS } from '../../src/mirror/resources.js';
import { tenantWith, translated } from './translation.js';

/** Returns what a Pod waits for, when its class is in the tenant's cluster and not yet in the cache. */
function waitsWith(runtimeclasses: unknown): string[] {
  const tenant = tenantWith({ toHost: { runtimeclasses }, isolation: { allow: { runtimeHandlers: ['runc'] } } });
  const waits: string[] = [];
  const needs = {
    readLive: () => ({ metadata: { name: 'fast', uid: 'class-1' }, handler: 'runc' }),
    waitFor: (reason: string) => waits.push(reason),
  };
  const toHost = (_: unknown, context: any) => void requireRuntimeClass('fast', context);
  translated(tenant, { resource: PODS, toHost }, { metadata: { namespace: 'shop', name: 'web' } }, { needs });
  return waits;
}

it('has a Pod wait for a class that the watch has not shown yet, unless the selector leaves that class out', () => {
  expect(waitsWith(true)).toEqual(['the RuntimeClass fast is on its way to the host']);
  expect(() => waitsWith({ selector: { matchLabels: { mirror: 'true' } } })).toThrow('is not mirrored');
});
