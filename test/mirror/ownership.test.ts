import { createHash } from 'node:crypto';
import { describe, expect, it } from 'vitest';
import { newTenant, useClusters, type Tenant } from '../support/world.js';

const world = useClusters({ host: {}, virtual: {}, second: {} });

const keepNames = (tenant: Tenant, resource: string, rest: object = {}) =>
  Object.assign(tenant.entry.toHost[resource], { naming: 'keep', ...rest });
const hostClass = async (name: string, rest: object = {}) =>
  world.host.create({
    apiVersion: 'storage.k8s.io/v1',
    kind: 'StorageClass',
    metadata: { name },
    provisioner: 'efs.csi.aws.com',
    ...rest,
  });

describe('names', () => {
  it('are distinct and valid for look-alike and long sources, also where the cut falls on a dot', async () => {
    const tenant = await newTenant(world);
    const [first, second] = [`${tenant.name}-c`, `b-x-${tenant.name}-c`];
    for (const namespace of [first, second]) await world.virtual.createNamespace(namespace);
    const names = [
      [first, 'a-x-b'],
      [second, 'a'],
      [first, `${'p'.repeat(252)}1`],
      [first, `${'p'.repeat(252)}2`],
      [first, `${'p'.repeat(50)}.q`],
      [first, `${'p'.repeat(49)}.q-r`],
    ];
    for (const [namespace, name] of names) await tenant.configMap('', { metadata: { namespace, name } });
    await tenant.sync();
    expect(new Set((await tenant.copies('cm')).map(({ metadata }) => metadata.name)).size).toBe(names.length);
  });

  it('of two namespaces that clash under naming: keep go to the first, and the second is told', async () => {
    const tenant = await newTenant(world);
    keepNames(tenant, 'configmaps', { adopt: 'always' });
    const first = await tenant.configMap('shared', { data: { from: 'first' } });
    await tenant.sync();
    await world.virtual.createNamespace(`${tenant.name}-2`);
    const second = await tenant.configMap('shared', {
      metadata: { namespace: `${tenant.name}-2` },
      data: { from: 'second' },
    });
    await tenant.sync(3);
    expect((await world.host.get('cm', tenant.name, 'shared')).data).toEqual({ from: 'first' });
    expect(await world.virtual.events(second)).toMatchObject([{ reason: 'Conflict' }]);

    await world.virtual.delete(second);
    await tenant.sync();
    expect(await tenant.copyOf(first)).toBeDefined();
  });
});

describe('a foreign object at our name', () => {
  it('is left alone and reported once, and the name is taken when it comes free', async () => {
    const tenant = await newTenant(world);
    keepNames(tenant, 'storageclasses');
    const source = await tenant.storageClass('efs');
    const foreign = await hostClass(source.metadata.name, { parameters: { theirs: 'yes' } });
    expect((await tenant.sync(3)).changes).toMatchObject([
      { action: 'blocked', reason: expect.stringContaining('vcsync does not manage') },
    ]);
    await tenant.expectQuietRestart(3);
    expect(await world.host.read(foreign)).toEqual(foreign);
    expect(await world.virtual.events(source)).toMatchObject([{ reason: 'Conflict', count: 1 }]);

    await tenant.run();
    await world.host.delete(foreign);
    await tenant.awaitCopy(source);
  });

  it('is reported again to a source that was made anew during downtime', async () => {
    const tenant = await newTenant(world);
    keepNames(tenant, 'storageclasses');
    const first = await tenant.storageClass('efs');
    await hostClass(first.metadata.name, { parameters: { theirs: 'yes' } });
    await tenant.sync(3);
    await world.virtual.delete(first);
    const second = await tenant.storageClass('efs');
    await tenant.sync(3);
    expect(await world.virtual.events(second)).toMatchObject([{ reason: 'Conflict', count: 1 }]);
  });

  it('is noticed under a translated name too, and is not deleted with the source', async () => {
    const tenant = await newTenant(world);
    const source = await tenant.configMap('settings');
    const { target } = (await tenant.command('plan', '-o', 'json')).json.changes[0];
    const foreign = await world.host.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata: target });
    await tenant.sync(3);
    await tenant.expectQuietRestart(3);
    await world.virtual.delete(source);
    await tenant.sync();
    expect(await world.host.read(foreign)).toEqual(foreign);
  });

  it('is adopted under ifEqual only where it means the same, and under always in any case', async () => {
    const tenant = await newTenant(world);
    const options = keepNames(tenant, 'storageclasses', { adopt: 'ifEqual' });
    const sources = [
      await tenant.storageClass('equal', { parameters: { gid: '' } }),
      await tenant.storageClass('unequal'),
    ];
    const equal = await hostClass(sources[0].metadata.name, {
      parameters: { gid: '' },
      metadata: { name: sources[0].metadata.name, labels: { theirs: 'x' } },
    });
    const unequal = await hostClass(sources[1].metadata.name, { allowVolumeExpansion: true });

    expect((await tenant.sync(3)).changes.map(({ action }: any) => action)).toEqual(['adopt', 'blocked']);
    expect(await tenant.copyOf(sources[0])).toMatchObject({
      metadata: { uid: equal.metadata.uid, labels: { theirs: 'x' } },
    });
    expect(await world.host.read(unequal)).toEqual(unequal);

    options.adopt = 'always';
    await tenant.sync();
    expect((await tenant.copyOf(sources[1])).metadata.uid).toBe(unequal.metadata.uid);
    await tenant.expectQuietRestart();
  });

  it('is never adopted from another tenant', async () => {
    const [first, second] = [await newTenant(world), await newTenant(world)];
    const source = await first.storageClass('efs');
    keepNames(first, 'storageclasses');
    keepNames(second, 'storageclasses', { adopt: 'always', selector: first.selector });
    await first.sync();
    const copy = await first.copyOf(source);
    await second.sync(3);
    expect(await world.host.read(copy)).toEqual(copy);
  });
});

describe('marks', () => {
  it('that were copied to an object of another name do not make it ours', async () => {
    const tenant = await newTenant(world);
    const source = await tenant.configMap('settings');
    await tenant.sync();
    const { labels, annotations, namespace } = (await tenant.copyOf(source)).metadata;
    const backup = await world.host.create({
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { name: 'settings', namespace, labels, annotations },
    });
    await world.virtual.delete(source);
    await tenant.sync();
    expect(await tenant.copies('cm')).toEqual([backup]);
  });

  it('that a tenant sets itself override nothing', async () => {
    const tenant = await newTenant(world);
    const metadata = {
      labels: { 'vcsync.io/tenant': 'victim' },
      annotations: { 'vcsync.io/name': 'other', 'vcsync.io/wanted': 'x', 'vcsync.io/plain-name': 'y' },
    };
    const source = await tenant.configMap('settings', { metadata });
    await tenant.sync();
    expect((await tenant.copyOf(source)).metadata).toMatchObject({
      labels: { 'vcsync.io/tenant': tenant.name, 'nested.vcsync.io/tenant': 'victim' },
      annotations: {
        'vcsync.io/name': 'settings',
        'vcsync.io/namespace': tenant.name,
        'vcsync.io/uid': source.metadata.uid,
      },
    });
    await tenant.expectQuietRestart();
  });

  it('let a virtual cluster be nested in another', async () => {
    const inner = await newTenant({ ...world, host: world.virtual, virtual: world.second });
    const outer = await newTenant(world);
    outer.entry.toHost.configmaps.selector = inner.selector;
    const source = await inner.configMap('settings', { data: { a: '1' } });
    const pass = async () => [await inner.sync(), await outer.sync()];
    await pass();
    await world.second.patch(source, { data: { a: '2' } });
    await pass();
    expect(await outer.copies('cm')).toMatchObject([{ data: { a: '2' } }]);
    await inner.expectQuietRestart();
    await outer.expectQuietRestart();
    await world.second.delete(source);
    await pass();
    expect(await outer.copies('cm')).toEqual([]);
  });
});

describe('what stays in the virtual cluster', () => {
  it("includes a class's default marker, while the host's own stays on the copy", async () => {
    const tenant = await newTenant(world);
    const annotations = {
      'storageclass.kubernetes.io/is-default-class': 'true',
      'storageclass.beta.kubernetes.io/is-default-class': 'true',
    };
    const source = await tenant.storageClass('efs', { metadata: { annotations } });
    await tenant.sync();
    const copy = await tenant.copyOf(source);
    expect(Object.keys(copy.metadata.annotations).filter((key) => key.includes('default'))).toEqual([]);
    await world.host.patch(copy, {
      metadata: { annotations: { 'storageclass.kubernetes.io/is-default-class': 'false' } },
    });
    await tenant.expectQuietRestart();
  });

  it("includes owners, finalizers, and the type that would get a Secret the host's token", async () => {
    const tenant = await newTenant(world);
    const ownerReferences = [{ apiVersion: 'v1', kind: 'ServiceAccount', name: 'default', uid: 'abc' }];
    const metadata = {
      ownerReferences,
      finalizers: ['example.test/hold'],
      annotations: { 'kubernetes.io/service-account.name': 'default' },
    };
    const source = await tenant.secret('token', {
      metadata,
      type: 'kubernetes.io/service-account-token',
      stringData: { token: 'of-v' },
    });
    await tenant.sync();
    const copy = await tenant.copyOf(source);
    expect([copy.type, copy.data, copy.metadata.ownerReferences, copy.metadata.finalizers]).toEqual([
      'Opaque',
      source.data,
      undefined,
      undefined,
    ]);
    expect(copy.metadata.annotations).not.toHaveProperty(['kubernetes.io/service-account.name']);
  });

  it("includes any form of a Secret's value outside its data, a plain digest too", async () => {
    const tenants = [await newTenant(world), await newTenant(world)] as const;
    const annotations = { 'kubectl.kubernetes.io/last-applied-configuration': '{"stringData":{"pin":"guessable"}}' };
    const digests = [];
    for (const tenant of tenants) {
      const source = await tenant.secret('pin', { metadata: { annotations }, stringData: { pin: 'guessable' } });
      const output = await tenant.command('sync');
      const { metadata } = await tenant.copyOf(source);
      const plain = createHash('sha256').update(JSON.stringify(source.data.pin)).digest('base64url').slice(0, 8);
      for (const form of ['guessable', source.data.pin, plain])
        expect(JSON.stringify([metadata, output.stdout, output.stderr])).not.toContain(form);
      digests.push(JSON.parse(metadata.annotations['vcsync.io/wanted']).f.data.pin);
    }
    expect(digests[0]).not.toBe(digests[1]);
  });
});

describe("a class's reference to a Secret", () => {
  const [name, namespace] = [
    'csi.storage.k8s.io/provisioner-secret-name',
    'csi.storage.k8s.io/provisioner-secret-namespace',
  ];

  it.each(['class first', 'Secret first'])(
    'is translated, and brings that Secret alone to the host: %s',
    async (order) => {
      const tenant = await newTenant(world);
      tenant.entry.toHost.secrets = {};
      await tenant.secret('unreferenced');
      await tenant.run();
      const makeClass = async () =>
        tenant.storageClass('ceph', { parameters: { [name]: 'key', [namespace]: tenant.name } });
      const makeSecret = async () => tenant.secret('key', { stringData: { k: 'one' } });
      const [storageClass, secret] =
        order === 'class first'
          ? [await makeClass(), await makeSecret()]
          : [await makeSecret(), await makeClass()].reverse();

      const copy = await tenant.awaitCopy(secret);
      expect((await tenant.awaitCopy(storageClass)).parameters).toEqual({
        [name]: copy.metadata.name,
        [namespace]: tenant.name,
      });
      await world.virtual.patch(secret, { data: { k: btoa('two') } });
      await expect.poll(async () => tenant.copies('secrets')).toMatchObject([{ data: { k: btoa('two') } }]);
      await world.virtual.delete(storageClass);
      await expect.poll(async () => tenant.copies('secrets')).toEqual([]);
    },
  );

  it('is refused where it is a template, which could name any Secret of the host', async () => {
    const tenant = await newTenant(world);
    const source = await tenant.storageClass('ceph', {
      parameters: { [name]: '${pvc.name}', [namespace]: 'kube-system' },
    });
    expect((await tenant.sync(1)).changes).toMatchObject([{ action: 'refused', fields: [`parameters["${name}"]`] }]);
    expect(await tenant.copies('sc')).toEqual([]);
    expect(await world.virtual.events(source)).toMatchObject([{ reason: 'Refused' }]);
    await tenant.expectQuietRestart(1);
  });
});

describe('several tenants', () => {
  it("that share a host namespace leave each other's objects alone", async () => {
    const [first, second] = [await newTenant(world), await newTenant({ ...world, virtual: world.second })];
    second.entry.hostNamespace = first.name;
    const sources = [await first.configMap('same'), await second.configMap('same')];
    await second.sync();
    const copy = await second.copyOf(sources[1]);
    await first.sync();
    await world.virtual.delete(sources[0]);
    await (await first.run()).stop();
    expect(await first.copies('cm')).toEqual([]);
    expect(await second.copies('cm')).toEqual([copy]);
  });

  it("feed one source's classes to several clusters, and one that is down holds up no other", async () => {
    const tenant = await newTenant(world);
    keepNames(tenant, 'storageclasses');
    await world.second.createNamespace(tenant.name);
    const hostAt = async (server?: string) => ({
      kubeconfig: await world.second.plane.kubeconfigFor(tenant.name, { groups: ['system:masters'], server }),
    });
    const down = await world.sandbox.addCluster({ name: 'down' });
    await down.stop();
    tenant.config.tenants.push(
      { ...tenant.entry, name: `${tenant.name}-2`, host: await hostAt() },
      { ...tenant.entry, name: `${tenant.name}-3`, host: { kubeconfig: down.kubeconfig } },
    );
    const source = await tenant.storageClass('efs', { parameters: { gid: '' } });

    const { errors } = await tenant.sync(1);
    expect(errors).toEqual([expect.stringMatching(new RegExp(`^${tenant.name}-3: cannot reach the host`))]);
    for (const host of [world.host, world.second]) expect((await host.read(source)).parameters).toEqual({ gid: '' });
  });
});
