import { expect, it } from 'vitest';
import { startWebhook } from '../support/webhook.js';
import { newTenant, useClusters } from '../support/world.js';
import { newWorkloads } from './fixtures.js';

const world = useClusters({ host: {}, virtual: {} });

it("shows every reason for a refusal in the Pod's status, until the Pod is admitted", async () => {
  const tenant = await newWorkloads(world);
  const volumes = [{ name: 'data', nfs: { server: 'nas', path: '/' } }];
  const pod = await tenant.pod('web', { hostPID: true, hostIPC: true, volumes });
  await tenant.sync(1);
  const { status } = await world.virtual.read(pod);
  expect(status).toMatchObject({ phase: 'Pending', reason: 'Refused' });
  for (const field of ['spec.hostPID', 'spec.hostIPC', 'spec.volumes[*].nfs']) expect(status.message).toContain(field);
  await tenant.expectQuietRestart(1);

  tenant.entry.isolation = { allow: { privileged: true, volumeTypes: ['nfs'] } };
  await tenant.sync();
  expect(await tenant.copyOf(pod)).toBeDefined();
  expect((await world.virtual.read(pod)).status).toEqual(pod.status);
});

it("masks a Secret's new value in a webhook's answer to a dry run", async () => {
  const tenant = await newTenant(world);
  const first = await tenant.secret('login', { immutable: true, stringData: { password: 'first-value' } });
  await tenant.sync();
  await world.virtual.delete(first);
  const second = await tenant.secret('login', { immutable: true, stringData: { password: 'second-value' } });
  await startWebhook(world.host, {
    resources: ['secrets'],
    rule: ({ namespace, object }) =>
      namespace === tenant.name && object.data?.password
        ? { deny: `weak password ${atob(object.data.password)}` }
        : undefined,
  });
  const shown = JSON.stringify([await tenant.sync(1), await world.virtual.events(second)]);
  expect(shown).toContain('weak password (hidden)');
  expect(shown).not.toContain('second-value');
});
