import { beforeEach, describe, expect, it } from 'vitest';
import { useClusters } from '../support/world.js';
import { bindClaim, newWorkloads, type Workloads } from './fixtures.js';
import { runWithout } from './optional-permissions.js';

const world = useClusters({ host: {}, virtual: {} });

const DEFAULT = 'storageclass.kubernetes.io/is-default-class';
const storageClass = (name: string, isDefault: boolean, rest: object = {}) => ({
  apiVersion: 'storage.k8s.io/v1',
  kind: 'StorageClass',
  metadata: { name, annotations: { [DEFAULT]: String(isDefault) } },
  provisioner: 'example.test/disk',
  allowVolumeExpansion: true,
  ...rest,
});
const SECRET_PARAMETERS = { parameters: { 'csi.storage.k8s.io/provisioner-secret-name': 'admin' } };

// An `afterEach` would run while the last test's syncer can still import a class.
beforeEach(async () => {
  for (const api of [world.host, world.virtual]) await api.deleteAll('sc');
});

/** The tenant's classes, with a star after each default. */
const shown = async () =>
  (await world.virtual.list('sc')).map(
    ({ metadata }) => `${metadata.name}${metadata.annotations?.[DEFAULT] === 'true' ? '*' : ''}`,
  );
const setDefault = async (object: any, isDefault: boolean) =>
  world.host.patch(object, { metadata: { annotations: { [DEFAULT]: String(isDefault) } } });

/** Admission reads the classes from a cache of its own. */
async function awaitDefault(tenant: Workloads, name: string | undefined, api = world.virtual) {
  const claim = {
    apiVersion: 'v1',
    kind: 'PersistentVolumeClaim',
    metadata: { name: 'probe', namespace: tenant.name },
    spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
  };
  const resource = await api.discovery.resource('pvc');
  await expect
    .poll(async () => ((await api.cluster.create(resource, claim, { dryRun: true })) as any).spec.storageClassName)
    .toBe(name);
}

async function boundClaim(tenant: Workloads, name: string) {
  const claim = await tenant.claim(name);
  await tenant.sync();
  await bindClaim(world.host, await tenant.copyOf(claim));
  await tenant.sync();
  return claim;
}

async function expectGrowth(tenant: Workloads, claim: any) {
  const resources = { requests: { storage: '2Gi' } };
  await expect.poll(async () => world.virtual.patch(claim, { spec: { resources } })).toBeDefined();
  await tenant.sync();
  expect((await tenant.copyOf(claim)).spec.resources).toEqual(resources);
}

describe("the host's default StorageClass", () => {
  it('is the only one that is shown and usable, and a PVC with no class grows, also after the default changes', async () => {
    const tenant = await newWorkloads(world);
    const old = await world.host.create(storageClass('old', true, SECRET_PARAMETERS));
    const gold = await world.host.create(storageClass('gold', false));
    await tenant.sync();
    expect(await shown()).toEqual(['old*']);
    expect((await world.virtual.read(old)).parameters).toBeUndefined();
    await awaitDefault(tenant, 'old');
    const claim = await boundClaim(tenant, 'data');
    const refused = await tenant.claim('refused', { storageClassName: 'gold' });
    await tenant.sync(1);
    expect(await tenant.copyOf(refused)).toBeUndefined();

    await setDefault(old, false);
    await setDefault(gold, true);
    await tenant.sync();
    expect(await shown()).toEqual(['gold*', 'old']);
    await expectGrowth(tenant, claim);
    await tenant.expectQuietRestart();

    const late = await tenant.claim('late', { storageClassName: 'old' });
    await tenant.sync();
    expect((await tenant.copyOf(late)).spec.storageClassName).toBe('gold');
    expect(await tenant.reasons(late)).toEqual([expect.stringContaining('this PVC gets the current default')]);

    await tenant.run();
    const copy = await tenant.copyOf(claim);
    await world.host.patch(copy, { metadata: { finalizers: null } });
    await world.host.delete(copy);
    await expect.poll(shown).toEqual(['gold*']);
  });

  it("gives way to the tenant's own default, and to its own class of that name", async () => {
    const tenant = await newWorkloads(world);
    await world.host.create(storageClass('standard', true));
    const sameName = await world.virtual.create(storageClass('standard', false));
    const run = await tenant.run();
    expect(await world.virtual.read(sameName)).toEqual(sameName);
    await world.virtual.delete(sameName);
    await expect.poll(shown).toEqual(['standard*']);
    const own = await world.virtual.create(storageClass('own', true));
    await expect.poll(shown).toEqual(['own*', 'standard']);
    await world.virtual.delete(own);
    await expect.poll(shown).toEqual(['standard*']);
    expect(run.logs().filter(({ level }) => level !== 'info')).toEqual([]);
  });

  it('leaves a bound PVC with no class alone, which grows once the tenant names the class', async () => {
    const tenant = await newWorkloads(world);
    await world.host.create(storageClass('standard', true));
    const run = await runWithout(world.host, tenant, 'storageclasses', 'storage.k8s.io');
    const claim = await tenant.claim('data');
    const copy = await bindClaim(world.host, await tenant.awaitCopy(claim));
    await expect.poll(async () => (await world.virtual.read(claim)).status.phase).toBe('Bound');
    expect(await shown()).toEqual([]);
    await run.stop();

    tenant.useHostAdmin();
    await tenant.sync();
    const { spec } = await world.virtual.patch(claim, { spec: { storageClassName: 'standard' } });
    await tenant.sync();
    expect((await world.virtual.get('pv', undefined, spec.volumeName)).spec.storageClassName).toBe('standard');
    expect(await world.host.read(copy)).toEqual(copy);
    await expectGrowth(tenant, claim);
  });

  it('is imported whole once the config lists StorageClasses, and other imports stay when it no longer does', async () => {
    const tenant = await newWorkloads(world);
    const standard = await world.host.create(storageClass('standard', true, SECRET_PARAMETERS));
    await world.host.create(storageClass('gold', false));
    await tenant.sync();
    tenant.entry.fromHost = { storageclasses: true };
    await tenant.sync();
    expect(await world.virtual.read(standard)).toMatchObject(SECRET_PARAMETERS);
    tenant.entry.fromHost = {};
    await tenant.sync();
    expect(await shown()).toEqual(['gold', 'standard*']);
    await tenant.expectQuietRestart();
  });

  it("is not imported where a PVC with no class can bind to the tenant's own volumes", async () => {
    const tenant = await newWorkloads(world, ['persistentvolumes']);
    await world.host.create(storageClass('standard', true));
    await tenant.sync();
    expect(await shown()).toEqual([]);
  });

  it('stays the class of a pending copy, with a warning, if the tenant names another class later', async () => {
    const tenant = await newWorkloads(world, ['persistentvolumes']);
    await world.host.create(storageClass('basic', true));
    await awaitDefault(tenant, 'basic', world.host);
    await awaitDefault(tenant, undefined);
    const [same, other] = [await tenant.claim('same'), await tenant.claim('other')];
    await tenant.sync();
    await world.virtual.patch(same, { spec: { storageClassName: 'basic' } });
    await world.virtual.patch(other, { spec: { storageClassName: 'fast' } });
    await tenant.sync();
    expect((await tenant.copyOf(other)).spec.storageClassName).toBe('basic');
    expect(await tenant.reasons(other)).toEqual([expect.stringContaining('created without this value')]);
    expect(await tenant.reasons(same)).toEqual([]);
  });
});
