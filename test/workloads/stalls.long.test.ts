// What keeps vcsync from an object for long is told to its owner, shown by `vcsync status`, and counted.
import { describe, expect, it } from 'vitest';
import { startWebhook } from '../support/webhook.js';
import { useClusters } from '../support/world.js';
import { newWorkloads, startPod, type Workloads } from './fixtures.js';

const world = useClusters({ host: {}, virtual: {} });
const NO_TOKEN = { automountServiceAccountToken: false };
const PAST_THE_DEADLINE = { timeout: 90_000 };

const blockedObjects = async (run: any) =>
  Number(/^vcsync_blocked_objects\{.*\} (\d+)$/m.exec((await run.fetch('/metrics')).text)?.[1]);

/** Checks the Event, the status line and the metric, and that a restart repeats no Event. Returns the second process. */
async function expectReportedOnce(tenant: Workloads, run: any, object: any, text: string) {
  await expect.poll(async () => (await tenant.reasons(object)).join('\n'), PAST_THE_DEADLINE).toContain(text);
  await expect.poll(async () => blockedObjects(run)).toBeGreaterThan(0);
  await run.stop('SIGTERM');
  const status = await tenant.command('status');
  expect(status.status).not.toBe(0);
  expect(
    status.stdout
      .split('\n')
      .filter((line) => line.includes(`/${object.metadata.name}:`))
      .join(),
  ).toContain(text);

  await tenant.writes();
  const again = await tenant.start();
  await expect.poll(async () => blockedObjects(again)).toBeGreaterThan(0);
  return again;
}

async function expectNoEventSince(tenant: Workloads) {
  expect((await tenant.writes()).virtual.filter((write) => write.includes('events'))).toEqual([]);
}

describe('a host that keeps failing', () => {
  it('is reported while its webhook is down, and no longer once it is back', async () => {
    const tenant = await newWorkloads(world);
    let failures = 0;
    const webhook = await startWebhook(world.host, {
      resources: ['pods'],
      rule: ({ namespace }) =>
        namespace === tenant.name ? (failures++, { deny: 'the policy engine is down', code: 500 }) : undefined,
    });
    const run = await tenant.run();
    const pod = await tenant.pod('web');
    const again = await expectReportedOnce(tenant, run, pod, 'the policy engine is down');

    const before = failures;
    await expect.poll(() => failures).toBeGreaterThan(before + 6);
    await expectNoEventSince(tenant);
    await webhook.remove();
    await tenant.awaitCopy(pod);
    await expect.poll(async () => blockedObjects(again)).toBe(0);
  });

  it('is reported for each object, and holds up no other, while the record cannot be written either', async () => {
    const tenant = await newWorkloads(world);
    const run = await tenant.run();
    const running = await tenant.pod('running', NO_TOKEN);
    const copy = await tenant.awaitCopy(running);
    await startWebhook(world.host, {
      resources: ['pods', 'secrets'],
      rule: ({ namespace }) =>
        namespace === tenant.name ? { deny: 'the policy engine is down', code: 500 } : undefined,
    });
    for (const name of ['first', 'second']) {
      const pod = await tenant.pod(name, NO_TOKEN);
      await expect.poll(async () => (await tenant.reasons(pod)).join()).toContain('the policy engine is down');
    }
    await startPod(world.host, copy);
    await expect.poll(async () => (await world.virtual.read(running)).status.phase).toBe('Running');
    await expect.poll(async () => blockedObjects(run)).toBe(2);
  });

  it('is reported when a token cannot be stored', async () => {
    const tenant = await newWorkloads(world);
    const pod = await tenant.pod('web');
    await tenant.run();
    const [secret] = await world.host.list('secrets', tenant.name, 'vcsync.io/purpose=tokens');
    await startWebhook(world.host, {
      resources: ['secrets'],
      rule: ({ name, userInfo }) =>
        name === secret.metadata.name && userInfo.username === tenant.name ? { deny: 'down', code: 500 } : undefined,
    });
    await world.host.patch(secret, { data: null });
    await expect.poll(async () => (await tenant.reasons(pod)).join()).toContain('keeps failing');
  });

  it.each([
    ['create', 'create pods'],
    ['list', 'cannot be listed'],
  ])('is reported when the permission to %s Pods is revoked', async (verb, text) => {
    const tenant = await newWorkloads(world);
    await tenant.grantedFile();
    const [role] = await world.host.list('roles', tenant.name);
    const rules = role.rules.map((rule: any) =>
      rule.resources.includes('pods') ? { ...rule, verbs: rule.verbs.filter((one: string) => one !== verb) } : rule,
    );
    await world.host.patch(role, { rules });
    const run = await tenant.start();
    const pod = await tenant.pod('web');
    await expect.poll(async () => (await tenant.reasons(pod)).join('\n'), PAST_THE_DEADLINE).toContain(text);
    await expect.poll(async () => blockedObjects(run)).toBeGreaterThan(0);

    await world.host.patch(role, { rules: role.rules });
    await expect.poll(async () => tenant.copyOf(pod), PAST_THE_DEADLINE).toBeDefined();
    await expect.poll(async () => blockedObjects(run)).toBe(0);
  });

  it('is reported when the host namespace is terminating', async () => {
    const tenant = await newWorkloads(world);
    const run = await tenant.run();
    await world.host.delete(await world.host.get('namespaces', undefined, tenant.name));
    const pod = await tenant.pod('web', NO_TOKEN);
    await expectReportedOnce(tenant, run, pod, 'being terminated');
  });
});

it('reports a Pod that waits past the deadline, and starts it when it can', async () => {
  const tenant = await newWorkloads(world);
  const account = { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'deployer' } };
  const created = await tenant.make(account);
  const pod = await tenant.pod('web', { serviceAccountName: 'deployer' });
  await world.virtual.delete(created);
  const again = await expectReportedOnce(tenant, await tenant.run(), pod, 'the ServiceAccount deployer does not exist');
  await again.caughtUp();
  await expectNoEventSince(tenant);

  await tenant.make(account);
  await tenant.awaitCopy(pod);
  await expect.poll(async () => blockedObjects(again)).toBe(0);
});
