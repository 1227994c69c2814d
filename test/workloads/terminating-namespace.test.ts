import { expect, it } from 'vitest';
import { useClusters } from '../support/world.js';
import { bind, newWorkloads } from './fixtures.js';

const world = useClusters({ host: {}, virtual: {} });

it("a terminating namespace's refusals of Events, tokens, Bindings and imports are waited out with no error", async () => {
  const tenant = await newWorkloads(world);
  const { name } = tenant;
  await world.host.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'ca', namespace: name } });
  tenant.entry.fromHost = { configmaps: { mappings: { [`${name}/ca`]: `${name}/ca` } } };
  await tenant.pod('with-token');
  const tolerations = [{ key: 'dropped-with-an-event', operator: 'Exists' }];
  const pod = await tenant.pod('with-event', { automountServiceAccountToken: false, tolerations });
  await world.virtual.delete(await world.virtual.get('namespaces', undefined, name));
  await expect
    .poll(async () => tenant.configMap('probe').then(async (made) => world.virtual.delete(made), String))
    .toMatch(/being terminated/);

  const run = await tenant.start();
  await bind(world.host, await tenant.awaitCopy(pod));
  const attempts = async () => (await world.virtual.writes(name)).map((write) => JSON.stringify(write));
  for (const resource of ['events', 'token', 'binding', 'configmaps'])
    await expect.poll(attempts).toContainEqual(expect.stringContaining(resource));
  await run.stop();
  expect(run.logs().filter(({ level }) => level !== 'info')).toEqual([]);
});
