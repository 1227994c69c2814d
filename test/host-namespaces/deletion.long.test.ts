import { expect, it } from 'vitest';
import { newTenant, useClusters } from '../support/world.js';

const controllerManager = [
  'namespace-controller',
  'serviceaccount-controller',
  'root-ca-certificate-publisher-controller',
];
const world = useClusters({ host: { controllerManager }, virtual: { controllerManager } });

it("creates a deleted host namespace again, and deletes it with the tenant's, with no error", async () => {
  const tenant = await newTenant(world);
  const { name, entry } = tenant;
  Object.assign(entry, { preset: 'workloads', apiAddress: '10.96.4.2:443', toHost: {} });
  entry.hostNamespaces = { pattern: `${name}-*` };
  const syncer = await tenant.run();
  const onHost = async () => world.host.get('namespaces', undefined, `${name}-shop`);
  const shop = await world.virtual.createNamespace('shop');
  await expect.poll(async () => world.virtual.get('serviceaccounts', 'shop', 'default')).toBeDefined();
  const pod = await world.virtual.create({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { namespace: 'shop', name: 'web' },
    spec: { containers: [{ name: 'app', image: 'app:1' }] },
  });
  const first = await tenant.awaitCopy(pod);
  expect(JSON.stringify(first.spec.volumes)).toContain('"vcsync.kube-root-ca.crt"');

  // The Pod has had no node, so it may get another copy.
  await world.host.delete(await onHost());
  const copyUid = async () => (await tenant.copyOf(pod))?.metadata.uid ?? first.metadata.uid;
  await expect.poll(copyUid, { timeout: 60_000 }).not.toBe(first.metadata.uid);

  await world.virtual.delete(shop);
  await expect.poll(onHost, { timeout: 60_000 }).toBeUndefined();
  expect(syncer.logs().filter(({ level }) => level === 'error')).toEqual([]);
  await syncer.stop('SIGKILL');
  await tenant.expectQuietRestart();
}, 240_000);
