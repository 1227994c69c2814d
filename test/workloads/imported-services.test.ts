import { describe, expect, it } from 'vitest';
import { vcsync } from '../support/program.js';
import { useClusters } from '../support/world.js';
import { startCoreDns } from './coredns.js';
import { newWorkloads } from './fixtures.js';

const world = useClusters({ host: {}, virtual: {} });
const PORTS = [{ name: 'sql', port: 5432, targetPort: 15432 }];

/** A tenant that imports the host's Service `db` as `postgres`, or every Service of that namespace. */
async function newImporter({ isWildcard = false } = {}) {
  const tenant = await newWorkloads(world, ['ingresses']);
  const { name } = tenant;
  const shared = `${name}-shared`;
  await world.host.createNamespace(shared);
  const mappings = isWildcard ? { [`${shared}/*`]: `${name}/*` } : { [`${shared}/db`]: `${name}/postgres` };
  tenant.entry.fromHost = { services: { mappings } };
  // The label of the test's selector would otherwise keep the imported EndpointSlices from the mirror's sight.
  tenant.entry.toHost.endpointslices = {
    selector: { matchExpressions: [{ key: 'vcsync.io/imported', operator: 'In', values: [name] }] },
  };
  const imported = {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { namespace: name, name: isWildcard ? 'db' : 'postgres' },
  };
  return Object.assign(tenant, {
    shared,
    imported,
    hostService: async (spec: object = {}) =>
      world.host.create({
        apiVersion: 'v1',
        kind: 'Service',
        metadata: { namespace: shared, name: 'db', labels: { case: name }, annotations: { account: '42' } },
        spec: { selector: { app: 'db' }, ports: PORTS, ...spec },
      }),
    slices: async () => world.virtual.list('endpointslices', name),
    status: async () => (await tenant.command('status')).stdout,
  });
}

describe('an imported Service', () => {
  it("resolves to the host's cluster IP, follows a new one after kill -9, and is not mirrored back", async () => {
    const tenant = await newImporter();
    const lookUp = await startCoreDns(world);
    const first = await tenant.hostService({ type: 'NodePort' });
    expect((await tenant.command('check')).status).toBe(0);
    expect((await tenant.command('plan')).stdout).toContain('postgres');
    await tenant.sync();
    await expect.poll(async () => lookUp(tenant.imported)).toBe(first.spec.clusterIP);
    expect(await tenant.slices()).toMatchObject([{ ports: [{ name: 'sql', port: 5432 }] }]);
    const { metadata } = await world.virtual.read(tenant.imported);
    expect(metadata.annotations).not.toHaveProperty('account');
    await tenant.expectQuietRestart();

    const running = await tenant.run();
    await world.virtual.patch(tenant.imported, { spec: { selector: { app: 'mine' }, ipFamilyPolicy: 'SingleStack' } });
    await expect.poll(async () => (await world.virtual.read(tenant.imported)).spec.selector).toBeUndefined();
    await running.stop('SIGKILL');
    await world.host.delete(first);
    const second = await tenant.hostService();
    await tenant.sync();
    await expect.poll(async () => lookUp(tenant.imported)).toBe(second.spec.clusterIP);
    expect((await world.virtual.read(tenant.imported)).metadata.uid).toBe(metadata.uid);
    expect([await tenant.copies('services'), await tenant.copies('endpointslices')]).toEqual([[], []]);
    await tenant.expectQuietRestart();
    expect((await tenant.command('teardown', '--tenant', tenant.name, '--yes')).status).toBe(0);
    expect(await world.host.read(second)).toEqual(second);
  });

  it('follows the endpoints of a headless Service, with their host names, under a mapping with *', async () => {
    const tenant = await newImporter({ isWildcard: true });
    const lookUp = await startCoreDns(world);
    const service = await tenant.hostService({ clusterIP: 'None' });
    const endpointAt = (ip: string) => ({ addresses: [ip], hostname: 'db-0', nodeName: 'node-1' });
    const slice = await world.host.create({
      apiVersion: 'discovery.k8s.io/v1',
      kind: 'EndpointSlice',
      metadata: { namespace: tenant.shared, name: 'db-x', labels: { 'kubernetes.io/service-name': 'db' } },
      addressType: 'IPv4',
      endpoints: [endpointAt('10.244.1.1')],
      ports: [{ name: 'sql', port: 15432 }],
    });
    await tenant.sync();
    await tenant.expectQuietRestart();
    await tenant.run();
    const member = { metadata: { namespace: tenant.name, name: 'db-0.db' } };
    await expect.poll(async () => lookUp(member)).toBe('10.244.1.1');
    expect(JSON.stringify(await tenant.slices())).not.toContain('node-1');
    await world.host.patch(slice, { endpoints: [endpointAt('10.244.1.2')] });
    await expect.poll(async () => lookUp(tenant.imported)).toBe('10.244.1.2');
    await world.host.delete(service);
    await expect
      .poll(async () => [await world.virtual.read(tenant.imported), await tenant.slices()])
      .toEqual([undefined, []]);
  });

  it('follows an edited mapping, and keeps no EndpointSlice of the earlier one', async () => {
    const tenant = await newImporter({ isWildcard: true });
    const { name, shared, entry, imported } = tenant;
    const first = await tenant.hostService();
    await world.host.createNamespace(`${shared}-2`);
    const metadata = { namespace: `${shared}-2`, name: 'other' };
    const second = await world.host.create({ apiVersion: 'v1', kind: 'Service', metadata, spec: { ports: PORTS } });
    const uids = new Set<string>();
    for (const [from, to, source] of [
      [`${shared}/db`, `${name}/db`, first],
      [`${shared}-2/other`, `${name}/db`, second],
      [`${shared}/*`, `${name}/*`, first],
    ]) {
      entry.fromHost.services.mappings = { [from]: to };
      await tenant.sync();
      expect(await tenant.slices()).toMatchObject([{ endpoints: [{ addresses: [source.spec.clusterIP] }] }]);
      uids.add((await world.virtual.read(imported)).metadata.uid);
    }
    expect(uids.size).toBe(1);
    expect([await tenant.copies('services'), await tenant.copies('endpointslices')]).toEqual([[], []]);

    // A mapping with * does not take the import of another mapping into the same namespace.
    entry.fromHost.services.mappings[`${shared}-2/other`] = `${name}/other`;
    await tenant.sync();
    expect(await tenant.slices()).toHaveLength(2);
    await tenant.expectQuietRestart();
  });

  it('is reported while the host has no such Service, and follows a change of type', async () => {
    const tenant = await newImporter();
    await tenant.sync(3);
    expect(await tenant.status()).toContain(`the host has no Service ${tenant.shared}/db`);
    await tenant.expectQuietRestart(3);
    const service = await tenant.hostService();
    await tenant.sync();
    await world.host.patch(service, { spec: { type: 'ExternalName', externalName: 'db.example.com' } });
    await tenant.sync();
    expect((await world.virtual.read(tenant.imported)).spec.externalName).toBe('db.example.com');
    expect(await tenant.slices()).toEqual([]);
    await world.host.patch(service, { spec: { type: 'ClusterIP', externalName: null } });
    await tenant.sync();
    expect(await tenant.slices()).toHaveLength(1);
    await world.host.delete(service);
    await tenant.sync(3);
    expect([await world.virtual.read(tenant.imported), await tenant.slices()]).toEqual([undefined, []]);
  });

  it("leaves a tenant's own Service of that name alone, even with a forged label, and reports it", async () => {
    const tenant = await newImporter();
    await tenant.hostService();
    const own = await tenant.service(
      'postgres',
      { clusterIP: 'None' },
      { labels: { 'vcsync.io/imported': tenant.name } },
    );
    await tenant.sync(3);
    expect(await tenant.copyOf(own)).toBeDefined();
    expect(await tenant.slices()).toEqual([]);
    expect(await world.virtual.read(own)).toEqual(own);
    expect(await tenant.reasons(own)).toEqual([expect.stringContaining('this Service is in its place')]);
    await tenant.expectQuietRestart(3);
  });

  it('is refused as the backend of an Ingress, also behind an ExternalName Service', async () => {
    const tenant = await newImporter();
    await tenant.hostService();
    await tenant.sync();
    await tenant.service('alias', { type: 'ExternalName', externalName: `postgres.${tenant.name}.svc.cluster.local` });
    const ingressTo = async (name: string) =>
      tenant.make({
        apiVersion: 'networking.k8s.io/v1',
        kind: 'Ingress',
        metadata: { name },
        spec: { defaultBackend: { service: { name, port: { number: 5432 } } } },
      });
    const ingresses = [await ingressTo('postgres'), await ingressTo('alias')];
    await tenant.sync(1);
    for (const ingress of ingresses)
      expect(await tenant.reasons(ingress)).toEqual([expect.stringContaining('leads to an import from the host')]);
  });

  it.each(['*/db', 'shop/my.db', 'default/kubernetes'])('cannot be mapped to %s', async (target) => {
    const tenant = await newImporter();
    tenant.entry.fromHost.services.mappings = { 'shared/db': target };
    const { status, stderr } = await vcsync(['plan', '-c', tenant.file()]);
    expect([status, stderr]).toEqual([2, expect.stringMatching(/\.json:\d+.*fromHost\.services/)]);
  });
});
