// What `vcsync status` says about an object beyond its spec: a lasting failure, and its health.
import { describe, expect, it } from 'vitest';
import { startWebhook } from '../support/webhook.js';
import { newTenant, useClusters } from '../support/world.js';

const world = useClusters({ host: {}, virtual: {} });

describe('a request that keeps failing', () => {
  it('is a note in plan and sync, and counts as blocked in status until a sync succeeds', async () => {
    const tenant = await newTenant(world);
    await tenant.configMap('settings');
    const webhook = await startWebhook(world.host, {
      resources: ['configmaps'],
      rule: ({ namespace }) => (namespace === tenant.name ? { deny: 'the backend is down', code: 500 } : undefined),
    });
    const stuck = { kind: 'ConfigMap', state: 'stuck', reason: expect.stringContaining('the backend is down') };
    expect(await tenant.sync(1)).toMatchObject({ unchanged: 0, changes: [], notes: [stuck] });
    expect((await tenant.command('plan')).stdout).toContain('Plan: 1 stuck, 0 unchanged');

    // Only the record still knows of the failure.
    await webhook.remove();
    const plan = await tenant.command('plan', '-o', 'json');
    expect(plan.status).toBe(0);
    expect(plan.json).toMatchObject({ unchanged: 0, changes: [{ action: 'create' }], notes: [stuck] });
    const status = await tenant.command('status');
    expect(status.status).toBe(3);
    expect(status.stdout).toMatch(/ConfigMap +toHost +0 +0 +1 +0/);
    expect(status.stdout).toMatch(/blocked ConfigMap \S+\/settings: vcsync keeps failing.*the backend is down/);

    await tenant.sync();
    expect((await tenant.command('status')).status).toBe(0);
  });
});
