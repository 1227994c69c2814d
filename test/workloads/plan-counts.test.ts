import { expect, it } from 'vitest';
import { useClusters } from '../support/world.js';
import { newWorkloads, startPod, statusOf } from './fixtures.js';

const world = useClusters({ host: {}, virtual: {} });

it('plans a Pod at most 3 times when it is created, once for a status change, never for an Event, and at most 4 times when it is deleted', async () => {
  const { host, virtual } = world;
  const tenant = await newWorkloads(world);
  await tenant.configMap('kube-root-ca.crt');
  await tenant.service('dns');
  delete tenant.entry.toHost.configmaps;
  tenant.config.concurrency = 1;
  const run = await tenant.run();
  const plansOf = async (kind: string) =>
    Number(
      new RegExp(`^vcsync_plans_total\\{.*kind="${kind}"\\} (\\d+)$`, 'm').exec(
        (await run.fetch('/metrics')).text,
      )?.[1] ?? 0,
    );

  // Watch events arrive in order, and there is one worker. So once a change of another Pod has gone each way, the work
  // on all earlier changes is done.
  const marker = await tenant.pod('marker', { automountServiceAccountToken: false });
  const markerCopy = await startPod(host, await tenant.awaitCopy(marker));
  const markerPatches = () =>
    run
      .logs()
      .filter(
        ({ source, direction, action }) => source?.endsWith('/marker') && direction === 'toHost' && action === 'patch',
      );
  let marks = 0;
  let seen = { pod: 0, token: 0 };
  const plansSinceLastCall = async () => {
    const message = `mark ${++marks}`;
    await host.setStatus(markerCopy, { message });
    await expect.poll(async () => (await virtual.read(marker)).status.message).toBe(message);
    await virtual.patch(marker, { metadata: { annotations: { mark: message } } });
    await expect.poll(markerPatches).toHaveLength(marks);
    const before = seen;
    seen = { pod: await plansOf('Pod'), token: await plansOf('Secret') };
    return { pod: seen.pod - before.pod, token: seen.token - before.token };
  };
  await plansSinceLastCall();
  const markerCost = (await plansSinceLastCall()).pod;
  const cost = async () => {
    const { pod, token } = await plansSinceLastCall();
    return { pod: pod - markerCost, token };
  };

  const pod = await tenant.pod('web');
  const copy = await tenant.awaitCopy(pod);
  expect((await cost()).pod).toBeLessThanOrEqual(3);

  await startPod(host, copy);
  await expect.poll(async () => (await virtual.read(pod)).status.phase).toBe('Running');
  await cost();
  for (const index of [1, 2, 3, 4, 5]) {
    const involvedObject = {
      apiVersion: 'v1',
      kind: 'Pod',
      namespace: tenant.name,
      name: copy.metadata.name,
      uid: copy.metadata.uid,
    };
    const metadata = { namespace: tenant.name, name: `event-${index}` };
    await host.create({ apiVersion: 'v1', kind: 'Event', metadata, involvedObject, reason: 'Pulled' });
  }
  await expect
    .poll(async () => (await virtual.list('events', tenant.name)).filter(({ reason }) => reason === 'Pulled'))
    .toHaveLength(5);
  expect(await cost()).toEqual({ pod: 0, token: 0 });

  const eventPlans = await plansOf('Event');
  await host.setStatus(copy, { ...statusOf(copy, 'Running'), message: 'changed' });
  await expect.poll(async () => (await virtual.read(pod)).status.message).toBe('changed');
  expect(await cost()).toEqual({ pod: 1, token: 0 });
  expect(await plansOf('Event')).toBe(eventPlans);

  await virtual.delete(pod);
  await expect.poll(async () => (await host.read(copy)).metadata.deletionTimestamp).toBeDefined();
  await host.delete(copy, 0);
  await expect.poll(async () => virtual.read(pod)).toBeUndefined();
  expect((await cost()).pod).toBeLessThanOrEqual(4);
});

it('does not take the late watch event of its own write for having seen a later deletion', async () => {
  const { host, virtual } = world;
  const tenant = await newWorkloads(world);
  tenant.entry.brake = { count: 2, fraction: 0.2 };
  tenant.config.concurrency = 1;
  const proxy = await tenant.proxy('virtual');
  const run = await tenant.run();
  const noToken = { automountServiceAccountToken: false };
  const pods = await Promise.all(['a', 'b', 'c', 'd'].map(async (name) => tenant.pod(name, noToken)));
  const copies = await Promise.all(pods.map(async (pod) => tenant.awaitCopy(pod)));
  const late = proxy.freezeWatches({ resource: 'pods' });
  for (const copy of copies) await startPod(host, copy);
  for (const pod of pods) await expect.poll(async () => (await virtual.read(pod)).status.phase).toBe('Running');
  late.release();
  await tenant.awaitCopy(await tenant.pod('after-the-late-events', noToken));

  proxy.freezeWatches({ resource: 'pods' });
  for (const pod of pods) await virtual.delete(pod, 0);
  proxy.breakWatches(410, { resource: 'pods' });
  await expect.poll(() => JSON.stringify(run.logs())).toContain('4 of 5 copies have lost their source');
  expect((await tenant.copies('pods')).filter(({ metadata }) => !metadata.deletionTimestamp)).toHaveLength(5);
});
