import { expect, test } from 'vitest';
import { NO_WRITES, uniqueName } from '../support/world.js';
import { startPod } from '../workloads/fixtures.js';
import { newGatewayTenant, useWorld } from './fixtures.js';

const world = useWorld();

test("a Service gets the host's addresses before its host namespace exists, and logs come from that namespace", async () => {
  const tenant = await newGatewayTenant(world);
  tenant.entry.hostNamespaces = { pattern: `${tenant.name}-*` };
  const process = await tenant.serve();
  const namespace = uniqueName('shop');
  const onHost = `${tenant.name}-${namespace}`;
  await world.virtual.createNamespace(namespace);

  const web = await tenant.service('web', { type: 'NodePort' }, { namespace });
  expect(web.metadata.annotations['vcsync.io/reserved-ip']).toBe(web.spec.clusterIP);
  const copy = await tenant.awaitCopy(web);
  const { clusterIP, ports } = web.spec;
  expect(copy).toMatchObject({ metadata: { namespace: onHost, name: 'web' }, spec: { clusterIP, ports } });
  expect(await world.host.list('services', tenant.name)).toEqual([]);

  const metadata = { namespace: 'default', name: uniqueName('other') };
  const other = await world.host.create({
    apiVersion: 'v1',
    kind: 'Service',
    metadata,
    spec: { ports: [{ port: 80 }] },
  });
  await expect(tenant.service('taken', { clusterIP: other.spec.clusterIP }, { namespace })).rejects.toThrow(
    'already allocated',
  );

  for (const [api, within] of [
    [world.host, onHost],
    [world.virtual, namespace],
  ] as const)
    await api.create({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { namespace: within, name: 'default' } });
  const pod = await tenant.pod('web', {}, { namespace });
  await startPod(world.host, await tenant.awaitCopy(pod));
  await expect.poll(async () => (await world.virtual.read(pod)).status.phase).toBe('Running');
  await expect
    .poll(async () => (await tenant.kubectl(['logs', '-n', namespace, 'web']).finish()).stdout)
    .toBe('a line of app\n');
  expect(world.kubelet.calls.at(-1)!.pathname).toBe(`/containerLogs/${onHost}/web/app`);

  await process.stop();
  await tenant.writes();
  await (await tenant.run()).stop();
  expect(await tenant.writes()).toEqual(NO_WRITES);
});
