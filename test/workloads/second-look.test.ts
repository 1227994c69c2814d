// What `run` has judged once, it judges again when the grounds change. So it never differs from a fresh start.
import { expect, it } from 'vitest';
import { spawnVcsync } from '../support/program.js';
import { newTenant, useClusters } from '../support/world.js';
import { bind, bindClaim, newWorkloads, statusOf } from './fixtures.js';

const world = useClusters({ host: {}, virtual: {} });

it("brings an Event that came while its object was not yet marked as the present source's copy", async () => {
  const tenant = await newWorkloads(world);
  const proxy = await tenant.proxy('host');
  const [earlier, other] = [await tenant.service('web', { clusterIP: 'None' }), await tenant.service('other')];
  await tenant.sync();
  // Like a reservation that has just been handed over, the copy stays and gets the new source's UID by a patch.
  await world.virtual.delete(earlier);
  const service = await tenant.service('web', { clusterIP: 'None' });
  const held = proxy.hold({ verb: 'patch', resource: 'services' });
  await tenant.start();
  await expect.poll(() => held.hits).toHaveLength(1);
  for (const about of [service, other]) {
    const { name, namespace, uid } = (await tenant.copyOf(about)).metadata;
    const involvedObject = { apiVersion: 'v1', kind: 'Service', namespace, name, uid };
    await world.host.create({ apiVersion: 'v1', kind: 'Event', metadata: { name, namespace }, involvedObject });
  }

  const imported = async () =>
    (await world.virtual.list('events', undefined, `vcsync.io/imported=${tenant.name}`)).map(
      ({ involvedObject }) => involvedObject.uid,
    );
  await expect.poll(imported).toEqual([other.metadata.uid]);
  held.release();
  await expect.poll(imported).toEqual([other.metadata.uid, service.metadata.uid]);
  await tenant.expectQuietRestart();
});

it('stops vouching for the address and the node of a Pod that went while its status was being written', async () => {
  const tenant = await newWorkloads(world);
  const proxy = await tenant.proxy('virtual');
  const pod = await tenant.pod('web');
  await tenant.service('db');
  await tenant.run();
  const copy = await tenant.copyOf(pod);
  await bind(world.host, copy, 'left');
  await world.host.setStatus(copy, statusOf(copy, 'Running', '10.244.0.9'));
  const subsets = [{ addresses: [{ ip: '10.244.0.9' }], ports: [{ port: 80 }] }];
  await tenant.awaitCopy(await tenant.make({ apiVersion: 'v1', kind: 'Endpoints', metadata: { name: 'db' }, subsets }));
  const vouchedFor = async () =>
    [...(await tenant.copies('endpoints')), await world.virtual.get('nodes', undefined, 'left')].filter(Boolean);
  await expect
    .poll(async () => [(await world.virtual.read(pod)).status.phase, (await vouchedFor()).length])
    .toEqual(['Running', 2]);

  const held = proxy.hold({ verb: 'patch', resource: 'pods', subresource: 'status' }, { reply: true });
  await world.host.setStatus(copy, { message: 'news' });
  await expect.poll(() => held.hits).toHaveLength(1);
  await world.host.delete(copy, 0);
  await world.virtual.delete(pod, 0);
  await expect.poll(vouchedFor).toEqual([]);
  held.release();
  await expect.poll(() => held.hits[0]?.status).toBeDefined();
  // These queue up behind whatever that answer has set off.
  for (const name of ['later', 'last']) await tenant.awaitCopy(await tenant.service(name));
  expect(await vouchedFor()).toEqual([]);
});

it("shows a node once the tenant's own Node of that name has gone", async () => {
  const tenant = await newWorkloads(world);
  const own = await world.virtual.create({ apiVersion: 'v1', kind: 'Node', metadata: { name: 'own' } });
  const pod = await tenant.pod('web');
  await tenant.sync();
  await bind(world.host, await tenant.copyOf(pod), 'own');
  await tenant.run();
  await world.virtual.delete(own);
  await expect
    .poll(async () => (await world.virtual.get('nodes', undefined, 'own'))?.metadata.labels)
    .toMatchObject({ 'vcsync.io/imported': tenant.name });
});

it('makes the namespace of a mapping again', async () => {
  const tenant = await newTenant(world);
  const to = `${tenant.name}-new`;
  tenant.entry.fromHost = { configmaps: { mappings: { [`${tenant.name}/*`]: `${to}/*` } } };
  await tenant.run();
  const namespace = await world.virtual.get('namespaces', undefined, to);
  await world.virtual.delete(namespace);
  // The namespace controller's part.
  const finalized = { ...(await world.virtual.read(namespace)), spec: { finalizers: [] } };
  await world.virtual.cluster.update(await world.virtual.discovery.resource('namespaces'), finalized, {
    subresource: 'finalize',
  });
  await expect.poll(async () => world.virtual.read(namespace)).toBeUndefined();
  await world.host.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'ca', namespace: tenant.name } });
  await expect.poll(async () => world.virtual.get('cm', to, 'ca')).toBeDefined();
});

it('mirrors a claim that was refused for its class once the tenant has a volume for it', async () => {
  const tenant = await newWorkloads(world, ['persistentvolumes']);
  const claim = await tenant.claim('data', { storageClassName: 'manual' });
  await tenant.run();
  expect(await tenant.reasons(claim)).toEqual([expect.stringContaining('Refused: spec.storageClassName')]);
  await tenant.make({
    ...{ apiVersion: 'v1', kind: 'PersistentVolume', metadata: { name: tenant.name } },
    spec: {
      ...{ storageClassName: 'manual', accessModes: ['ReadWriteOnce'], capacity: { storage: '1Gi' } },
      nfs: { server: 'nfs.example', path: '/' },
    },
  });
  await tenant.awaitCopy(claim);
});

it("sends a refusal's Event again after an outage", async () => {
  const tenant = await newWorkloads(world);
  const proxy = await tenant.proxy('virtual');
  const fault = proxy.on({ verb: 'create', resource: 'events' }, { status: 500, times: 1 });
  const pod = await tenant.pod('web', { hostNetwork: true });
  await tenant.run();
  await expect.poll(async () => tenant.reasons(pod)).toEqual([expect.stringContaining('Refused: spec.hostNetwork')]);
  expect(fault.hits).toHaveLength(1);
});

it("does not renew a token again and again where its clock is far ahead of the server's", async () => {
  const tenant = await newWorkloads(world);
  const sources = [{ serviceAccountToken: { path: 'token', expirationSeconds: 600 } }];
  const pod = await tenant.pod('web', {
    automountServiceAccountToken: false,
    volumes: [{ name: 'v', projected: { sources } }],
  });
  const ahead = world.sandbox.addFile('ahead.cjs', 'const { now } = Date; Date.now = () => now() + 9 * 60_000;');
  spawnVcsync(['run', '-c', await tenant.grantedFile()], { NODE_OPTIONS: `--require ${ahead}` });
  await tenant.awaitCopy(pod);
  for (const name of ['later', 'last']) await tenant.awaitCopy(await tenant.service(name));
  expect((await tenant.writes()).virtual.filter((write) => write.includes('token'))).toHaveLength(1);
});

it('keeps the Secret of an Ingress whose edit is refused, for as long as the old copy names it', async () => {
  const tenant = await newWorkloads(world, ['ingresses']);
  const [spring, autumn] = [await tenant.secret('spring-cert'), await tenant.secret('autumn-cert')];
  const ingress = await tenant.make({
    apiVersion: 'networking.k8s.io/v1',
    kind: 'Ingress',
    metadata: { name: 'shop' },
    spec: { tls: [{ secretName: 'spring-cert' }], defaultBackend: { service: { name: 'web', port: { number: 80 } } } },
  });
  const edit = async (snippet: string | null) =>
    world.virtual.patch(ingress, {
      metadata: { annotations: { 'nginx.ingress.kubernetes.io/server-snippet': snippet } },
      spec: { tls: [{ secretName: 'autumn-cert' }] },
    });
  const syncer = await tenant.run();
  const copy = await tenant.copyOf(spring);
  await edit('deny all;');
  await expect.poll(async () => tenant.reasons(ingress)).toEqual([expect.stringMatching(/^Refused/)]);
  await world.virtual.patch(spring, { stringData: { key: 'renewed' } });
  await expect.poll(async () => (await world.host.read(copy)).data).toEqual({ key: btoa('renewed') });
  await syncer.stop('SIGTERM');
  await tenant.sync(1);
  await tenant.expectQuietRestart(1);
  expect((await tenant.copyOf(spring)).metadata.uid).toBe(copy.metadata.uid);
  await world.host.delete(copy);
  await tenant.sync(1);
  expect(await tenant.copyOf(spring)).toBeDefined();

  await edit(null);
  const actionsOf = ({ changes }: any) => changes.map(({ action, source }: any) => `${action} ${source.name}`);
  expect(actionsOf((await tenant.command('plan', '-o', 'json')).json)).toEqual(['patch shop', 'delete spring-cert']);
  expect(actionsOf(await tenant.sync())).toEqual(['patch shop', 'delete spring-cert']);
  expect(await tenant.copyOf(autumn)).toBeDefined();
  await tenant.expectQuietRestart();
});

it('keeps the Secret of a StorageClass whose change is blocked', async () => {
  const tenant = await newWorkloads(world, ['storageclasses']);
  const parametersOf = (secretName: string) => ({ parameters: { secretName, secretNamespace: tenant.name } });
  tenant.config.replaceRules = [{ match: { kind: 'StorageClass' }, strategy: 'block' }];
  const old = await tenant.secret('old');
  const storageClass = await tenant.storageClass('ceph', parametersOf('old'));
  await tenant.sync();
  await world.virtual.delete(storageClass);
  await tenant.storageClass('ceph', parametersOf('new'));
  await tenant.sync(3);
  expect(await tenant.copyOf(old)).toBeDefined();
});

it("leaves the conditions that the tenant's own controllers set on a claim, and removes those that the host has", async () => {
  const tenant = await newWorkloads(world);
  const claim = await tenant.claim('data');
  await tenant.sync();
  const copy = await bindClaim(world.host, await tenant.copyOf(claim));
  const condition = (type: string, status = 'True') => ({ type, status });
  await world.host.setStatus(copy, { conditions: [condition('Resizing'), condition('Unused', 'False')] });
  await tenant.sync();
  const conditions = async () => (await world.virtual.read(claim)).status.conditions;
  await world.virtual.setStatus(claim, { conditions: [condition('Unused'), ...(await conditions())] });
  await tenant.expectQuietRestart();
  await world.host.setStatus(copy, { conditions: null });
  await tenant.sync();
  expect(await conditions()).toMatchObject([condition('Unused')]);
});

it("gives a Pod no other namespace's Secret under naming: keep", async () => {
  const tenant = await newWorkloads(world);
  tenant.entry.toHost.secrets = { naming: 'keep' };
  const { name: namespace } = await newTenant(world);
  await world.virtual.create({ apiVersion: 'v1', kind: 'Secret', metadata: { name: 'password', namespace } });
  await tenant.pod('web', { volumes: [{ name: 'password', secret: { secretName: 'password' } }] });
  await tenant.sync();
  await tenant.expectQuietRestart();
  expect(await world.host.get('secrets', tenant.name, 'password')).toBeUndefined();
});

it("waits for the gateway's reservation at a Service's name, and reports no conflict", async () => {
  const tenant = await newWorkloads(world);
  const proxy = await tenant.proxy('host');
  const service = await tenant.service('web');
  const name = (await tenant.command('plan', '-o', 'json')).json.changes[0].target.name;
  const labels = { 'vcsync.io/tenant': tenant.name, 'vcsync.io/purpose': 'reservation' };
  const metadata = { namespace: tenant.name, name, labels };
  const reservation = await world.host.create({ apiVersion: 'v1', kind: 'Service', metadata, spec: service.spec });
  await tenant.start();
  await expect.poll(() => proxy.requests({ verb: 'get', name }).length).toBeGreaterThan(1);
  await world.host.delete(reservation);
  await tenant.awaitCopy(service);
  expect((await tenant.writes()).virtual).toEqual([]);
});
