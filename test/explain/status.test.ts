// What `vcsync status` says about an object beyond its spec: a lasting failure, and its health.
import { describe, expect, it } from 'vitest';
import { healthOf } from '../../src/kinds/health.js';
import { startWebhook } from '../support/webhook.js';
import { newTenant, useClusters } from '../support/world.js';
import { bindClaim, newWorkloads, startPod } from '../workloads/fixtures.js';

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
    const { json } = await tenant.command('explain', 'cm', `${tenant.name}/settings`, '-o', 'json');
    expect(json).toMatchObject({ state: 'blocked', reason: stuck.reason });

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

const UNSCHEDULABLE = { conditions: [{ type: 'PodScheduled', status: 'False', message: '0/3 nodes are available' }] };

describe('health', () => {
  const object = (kind: string, status?: object, rest = {}): any => ({
    apiVersion: 'v1',
    kind,
    metadata: { name: 'a' },
    status,
    ...rest,
  });
  const container = (status: object) => object('Pod', { containerStatuses: [{ name: 'app', ...status }] });
  const crashed = { restartCount: 4, lastState: { terminated: { exitCode: 137, reason: 'OOMKilled' } } };
  const ready = { conditions: [{ type: 'Ready', status: 'True' }] };

  it.each([
    ['a ready Pod', object('Pod', ready), 'healthy'],
    ['a Pod that has succeeded', object('Pod', { phase: 'Succeeded' }), 'healthy'],
    ['a starting Pod', container({ state: { waiting: { reason: 'ContainerCreating' } } }), 'notReady'],
    ['a gated Pod', object('Pod', UNSCHEDULABLE, { spec: { schedulingGates: [{ name: 'a' }] } }), 'notReady'],
    ['a terminating Pod', object('Pod', ready, { metadata: { name: 'a', deletionTimestamp: 'now' } }), 'notReady'],
    ['an unschedulable Pod', object('Pod', UNSCHEDULABLE), 'unhealthy'],
    ['a Pod that cannot pull', container({ state: { waiting: { reason: 'ImagePullBackOff' } } }), 'unhealthy'],
    ['a Pod between two crashes', container({ ...crashed, state: { running: {} } }), 'unhealthy'],
    ['a Pod whose crashed container has recovered', container({ ...crashed, ready: true }), 'notReady'],
    ['a failed Pod', object('Pod', { phase: 'Failed' }), 'unhealthy'],
    ['a pending PVC', object('PersistentVolumeClaim', { phase: 'Pending' }), 'notReady'],
    ['a lost PVC', object('PersistentVolumeClaim', { phase: 'Lost' }), 'unhealthy'],
    ['a custom resource', object('Widget', { conditions: [{ type: 'Ready', status: 'False' }] }), 'notReady'],
    ['a ConfigMap', object('ConfigMap'), undefined],
  ])('of %s', (_, live, state) => {
    expect(healthOf(live)?.state).toBe(state);
  });

  it('is shown by status for objects that are in sync, and leaves its exit status alone', async () => {
    const tenant = await newWorkloads(world);
    const sources = [await tenant.pod('big'), await tenant.pod('web'), await tenant.claim('data')];
    await tenant.pod('new');
    await tenant.sync();
    const [big, web, data] = await Promise.all(sources.map(tenant.copyOf));
    await world.host.setStatus(big, UNSCHEDULABLE);
    await startPod(world.host, web);
    await bindClaim(world.host, data);
    await world.host.setStatus(data, { phase: 'Lost' });
    await tenant.sync();

    const { status, json } = await tenant.command('status', '-o', 'json');
    expect(status).toBe(0);
    expect(json.tenants[0].health).toMatchObject([
      { kind: 'PersistentVolumeClaim', name: 'data', state: 'unhealthy' },
      { kind: 'Pod', name: 'big', state: 'unhealthy' },
      { kind: 'Pod', name: 'new', state: 'notReady' },
    ]);
    const { stdout } = await tenant.command('status');
    expect(stdout).toMatch(/Pod +toHost +3 +0 +0 +0\n[^]*2 unhealthy, 1 not ready\./);
    expect(stdout).toContain(`unhealthy Pod ${tenant.name}/big: it cannot be scheduled: 0/3 nodes are available`);
  });
});
