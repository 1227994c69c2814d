import { expect, it } from 'vitest';
import { NO_WRITES, useClusters } from '../support/world.js';
import { installCrds, newOperatorTenant } from './fixtures.js';

const world = useClusters({ host: {}, virtual: {} });

it('imports what is tied to the copy in the host namespace of the referrer', async () => {
  const { host, virtual } = world;
  await Promise.all([installCrds(host), installCrds(virtual)]);
  const tenant = await newOperatorTenant(world, 'cert-manager');
  const { name, entry } = tenant;
  const namespace = `${name}-${name}`;
  entry.preset = 'none';
  entry.toHost = { secrets: {}, 'certificates.cert-manager.io': entry.toHost['certificates.cert-manager.io'] };
  entry.hostNamespaces = { pattern: `${name}-*`, selector: { matchLabels: { 'kubernetes.io/metadata.name': name } } };
  const certificate = await tenant.custom('Certificate', 'shop', { secretName: 'tls' });
  const annotations = { 'cert-manager.io/certificate-name': 'shop' };
  // The same name and annotation in another namespace tie nothing.
  await tenant.hostSecret('tls', { annotations }, { stringData: { key: 'elsewhere' } });
  const first = await tenant.run();
  expect((await tenant.awaitCopy(certificate)).metadata).toMatchObject({ namespace, name: 'shop' });
  await tenant.hostSecret('platform', { namespace });
  const original = await tenant.hostSecret('tls', { namespace, annotations });
  await expect.poll(async () => tenant.valueOf('tls')).toBe('first-value');
  await host.patch(original, { stringData: { key: 'second-value' } });
  await expect.poll(async () => tenant.valueOf('tls')).toBe('second-value');
  await first.stop('SIGKILL');

  await tenant.writes();
  const second = await tenant.run();
  expect(await tenant.writes()).toEqual(NO_WRITES);
  await second.stop('SIGKILL');

  await virtual.delete(certificate);
  const refused = await tenant.custom('Certificate', 'other', { secretName: 'platform' });
  // The host may prune the namespace, and the operator would then write to the referrer's own.
  const elsewhere = await tenant.custom('Certificate', 'elsewhere', { secretName: 'platform', namespace: 'default' });
  await tenant.sync(1);
  expect((await tenant.reasons(elsewhere)).join()).toContain('was not created for this object');
  expect(await tenant.copyOf(elsewhere)).toBeUndefined();
  expect((await tenant.reasons(refused)).join()).toContain('was not created for this object');
  expect(await tenant.copyOf(refused)).toBeUndefined();
  expect(await virtual.list('secrets', name)).toEqual([]);
  expect(await host.read(original)).toBeDefined();
});
