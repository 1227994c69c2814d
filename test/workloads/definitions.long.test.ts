// A custom kind's CRD differs between the clusters, or changes while `run` goes on.
import { once } from 'node:events';
import { createServer, type AddressInfo } from 'node:net';
import { describe, expect, it, onTestFinished } from 'vitest';
import { newTenant, useClusters, type Tenant } from '../support/world.js';

const world = useClusters({ host: {}, virtual: {} });

const groupOf = (tenant: Tenant) => `${tenant.name}.example.test`;

function version(name: string, fields: string[], rest: object = {}) {
  const spec = { type: 'object', properties: Object.fromEntries(fields.map((one) => [one, { type: 'string' }])) };
  const schema = { openAPIV3Schema: { type: 'object', properties: { spec } } };
  return { name, served: true, storage: true, schema, ...rest };
}

/** Installs a CRD on the host, and lists it in the tenant's config. */
async function define(tenant: Tenant, kind: string, spec: object = {}) {
  const [group, plural] = [groupOf(tenant), `${kind.toLowerCase()}s`];
  const crd = await world.host.create({
    ...{ apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition' },
    metadata: { name: `${plural}.${group}` },
    spec: { group, scope: 'Namespaced', names: { kind, plural }, versions: [version('v1beta1', ['size'])], ...spec },
  });
  await expect.poll(async () => world.host.list(crd.metadata.name)).toEqual([]);
  tenant.entry.toHost[crd.metadata.name] = {};
  return crd;
}

async function expectMirrored(tenant: Tenant, kind: string, apiVersion: string, spec: object) {
  const group = groupOf(tenant);
  const metadata = { generateName: 'w', namespace: tenant.name };
  const object = { apiVersion: `${group}/${apiVersion}`, kind, metadata, spec };
  await expect.poll(async () => (await world.virtual.create(object)).spec, { interval: 250 }).toEqual(spec);
  const specs = async () =>
    (await world.host.list(`${kind.toLowerCase()}s.${apiVersion}.${group}`)).map((one) => one.spec);
  await expect.poll(specs).toContainEqual(spec);
}

it('follows a CRD of the host to a new field, and to a new version once the old one is no longer served', async () => {
  const tenant = await newTenant(world);
  const crd = await define(tenant, 'Widget');
  await tenant.run();
  await expectMirrored(tenant, 'Widget', 'v1beta1', { size: 'a' });
  const fields = ['size', 'colour'];
  await world.host.patch(crd, { spec: { versions: [version('v1beta1', fields)] } });
  await expectMirrored(tenant, 'Widget', 'v1beta1', { size: 'b', colour: 'red' });
  const retired = version('v1beta1', fields, { served: false, storage: false });
  await world.host.patch(crd, { spec: { versions: [retired, version('v1', fields)] } });
  await expectMirrored(tenant, 'Widget', 'v1', { size: 'c' });
});

it('goes on while an operator with two CRDs is installed again, one CRD at a time', async () => {
  const tenant = await newTenant(world);
  const crds = [await define(tenant, 'Widget'), await define(tenant, 'Gadget')];
  const process = await tenant.run();
  for (const crd of crds) await world.host.delete(crd);
  for (const crd of crds) await expect.poll(async () => world.host.read(crd)).toBeUndefined();
  const newer = { versions: [version('v1beta1', ['size', 'colour'])] };
  await define(tenant, 'Widget', newer);
  await expect.poll(() => process.logs().map(({ msg }) => msg)).toContainEqual(expect.stringContaining('starts again'));
  await tenant.awaitCopy(await tenant.configMap('meanwhile'));
  await define(tenant, 'Gadget', newer);
  for (const kind of ['Widget', 'Gadget']) await expectMirrored(tenant, kind, 'v1beta1', { colour: 'red' });
  await expect.poll(async () => (await process.fetch('/readyz')).status).toBe(200);
});

it('keeps the version that the tenant has stored where a host that converts by webhook gets another', async () => {
  const tenant = await newTenant(world);
  // It is never called, since the host has no object of the kind.
  const server = createServer((socket) => socket.destroy());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const clientConfig = { url: `https://127.0.0.1:${(server.address() as AddressInfo).port}` };
  const conversion = { strategy: 'Webhook', webhook: { conversionReviewVersions: ['v1'], clientConfig } };
  const crd = await define(tenant, 'Widget', { conversion });
  await tenant.sync();
  const old = version('v1beta1', ['size', 'colour'], { storage: false });
  await world.host.patch(crd, { spec: { versions: [old, version('v1', ['size', 'colour'])] } });
  await expect.poll(async () => world.host.list(`widgets.v1.${groupOf(tenant)}`)).toEqual([]);
  await tenant.sync();
  expect((await world.virtual.read(crd)).spec.versions).toEqual([{ ...old, storage: true }]);
  await tenant.expectQuietRestart();
});

it("mirrors in a version that the tenant's own CRD serves", async () => {
  const tenant = await newTenant(world);
  const old = version('v1beta1', ['size']);
  const crd = await define(tenant, 'Widget', { versions: [{ ...old, storage: false }, version('v1', ['size'])] });
  await world.virtual.create({ ...crd, metadata: { name: crd.metadata.name }, spec: { ...crd.spec, versions: [old] } });
  await tenant.run();
  await expectMirrored(tenant, 'Widget', 'v1beta1', { size: 'a' });
});

describe('status', () => {
  const OPEN = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const versionsWith = (hasSubresource: boolean, schema: object = OPEN) => [
    version('v1', [], { schema, subresources: hasSubresource ? { status: {} } : {} }),
  ];

  /** Defines Widgets for `toHost` and Gadgets for `fromHost`, and makes one of each. `inTenant` is the tenant's own CRD. */
  async function setUp(onHost: boolean, inTenant?: object[]) {
    const tenant = await newTenant(world);
    const crds = [];
    for (const kind of ['Widget', 'Gadget']) {
      const crd = await define(tenant, kind, { versions: versionsWith(onHost) });
      const own = { ...crd, metadata: { name: crd.metadata.name }, spec: { ...crd.spec, versions: inTenant } };
      if (inTenant) await world.virtual.create(own);
      crds.push(crd);
    }
    const gadgets = crds[1].metadata.name;
    tenant.entry.toHost[gadgets] = undefined;
    tenant.entry.fromHost = { [gadgets]: { mappings: { [`${tenant.name}/*`]: `${tenant.name}/*` } } };
    await tenant.sync();
    const object = (kind: string) => ({
      apiVersion: `${groupOf(tenant)}/v1`,
      kind,
      metadata: { name: 'one', namespace: tenant.name },
      spec: { size: 'a' },
    });
    const inTheTenant = [await world.virtual.create(object('Widget')), await world.host.create(object('Gadget'))];
    await tenant.sync();
    const onTheHost = [await tenant.copyOf({ ...inTheTenant[0], kind: crds[0].metadata.name }), inTheTenant[1]];
    /** As a controller does. It tries again while the host's API server catches up with a changed CRD. */
    const report = async (phase: string, hasSubresource: boolean) => {
      for (const one of onTheHost) {
        const write = async () => {
          const status = { phase, observedGeneration: (await world.host.read(one)).metadata.generation };
          return (await world.host.patch(one, { status }, 'operator', hasSubresource ? 'status' : undefined)).status;
        };
        await expect.poll(write).toMatchObject({ phase });
      }
    };
    const shown = async () => Promise.all(inTheTenant.map(async (one) => world.virtual.read(one)));
    const phases = async () => (await shown()).map(({ status }) => status?.phase);
    return { tenant, crds, report, shown, phases };
  }

  it.each([
    ['the host', true, false],
    ['the tenant', false, true],
  ])('arrives with one write where only the CRD of %s has the subresource', async (_, onHost, inTenant) => {
    const { tenant, report, shown, phases } = await setUp(onHost, versionsWith(inTenant));
    await report('Ready', onHost);
    await tenant.writes();
    await tenant.sync();
    expect(await phases()).toEqual(['Ready', 'Ready']);
    const { host, virtual } = await tenant.writes();
    expect([host, virtual.length]).toEqual([[], 2]);
    if (inTenant)
      for (const { metadata, status } of await shown()) expect(status.observedGeneration).toBe(metadata.generation);
    await tenant.expectQuietRestart();
  });

  it("is reported as lost, and not sent again and again, where the tenant's own CRD has no such field", async () => {
    const { tenant, report, shown } = await setUp(true, [version('v1', ['size'])]);
    await report('Ready', true);
    await tenant.sync();
    const [event] = await world.virtual.events((await shown())[0]);
    expect(event.message).toContain('has no status field');
    await tenant.expectQuietRestart();
  });

  it("arrives after the tenant's own CRD has gained or lost the subresource during a run", async () => {
    const { tenant, crds, report, phases } = await setUp(true, versionsWith(false));
    const process = await tenant.run();
    for (const hasSubresource of [true, false]) {
      for (const crd of crds) await world.virtual.patch(crd, { spec: { versions: versionsWith(hasSubresource) } });
      await report(`${hasSubresource}`, true);
      await expect.poll(phases).toEqual([`${hasSubresource}`, `${hasSubresource}`]);
    }
    await process.stop();
    await tenant.sync();
    await tenant.expectQuietRestart();
  });

  it("arrives after the host's CRD has gained or lost the subresource, during a run or between two", async () => {
    const { tenant, crds, report, phases } = await setUp(false);
    const redefine = async (hasSubresource: boolean, phase: string) => {
      for (const crd of crds) await world.host.patch(crd, { spec: { versions: versionsWith(hasSubresource) } });
      await report(phase, hasSubresource);
    };
    for (const hasSubresource of [true, false]) {
      await redefine(hasSubresource, `sync ${hasSubresource}`);
      await tenant.sync();
      expect(await phases()).toEqual([`sync ${hasSubresource}`, `sync ${hasSubresource}`]);
    }
    await tenant.run();
    for (const hasSubresource of [true, false]) {
      await redefine(hasSubresource, `run ${hasSubresource}`);
      await expect.poll(phases).toEqual([`run ${hasSubresource}`, `run ${hasSubresource}`]);
    }
  });
});
