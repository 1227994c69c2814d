// Edits and mishaps after which a user expects to have lost nothing.
import { describe, expect, it } from 'vitest';
import { startWebhook } from '../support/webhook.js';
import { newTenant, uniqueName, useClusters, type Tenant } from '../support/world.js';
import { bind, bindClaim, newWorkloads, startPod, statusOf, type Workloads } from './fixtures.js';

const world = useClusters({ host: {}, virtual: {}, other: {} });

const isAlive = (object: any) => object !== undefined && !object.metadata.deletionTimestamp;
const actionsOf = ({ changes }: any) => changes.map(({ action, kind }: any) => `${action} ${kind}`);
const newHostNamespace = async () => (await world.host.createNamespace(uniqueName('moved'))).metadata.name;

describe('a running Pod', () => {
  async function running(spec: object = {}) {
    const tenant = await newWorkloads(world);
    const pod = await tenant.pod('web', spec);
    await tenant.sync();
    const copy = await startPod(world.host, await tenant.copyOf(pod));
    await tenant.sync();
    return { tenant, pod, copy };
  }

  it.each(['hostNamespace', 'naming'])('outlives an edit of %s, and the undoing of that', async (key) => {
    const { tenant, pod, copy } = await running();
    const before = structuredClone(tenant.entry);
    if (key === 'naming') tenant.entry.toHost.pods.naming = 'keep';
    else tenant.entry.hostNamespace = await newHostNamespace();
    await tenant.sync(1);
    expect(await tenant.reasons(pod)).toContainEqual(expect.stringContaining('scheduled under an earlier config'));
    Object.assign(tenant.entry, before);
    await tenant.sync();
    expect([await world.virtual.read(pod), await world.host.read(copy)].map(isAlive)).toEqual([true, true]);
  });

  it('that named its node outlives such an edit too', async () => {
    const tenant = await newWorkloads(world);
    tenant.entry.isolation = { allow: { nodeName: true } };
    const pod = await tenant.pod('web', { nodeName: 'node-1' });
    await tenant.sync();
    const copy = await tenant.copyOf(pod);
    await world.host.setStatus(copy, statusOf(copy, 'Running'));
    await tenant.sync();
    await tenant.expectQuietRestart();
    tenant.entry.hostNamespace = await newHostNamespace();
    await tenant.sync(1);
    expect([await world.virtual.read(pod), await world.host.read(copy)].map(isAlive)).toEqual([true, true]);
  });

  it("that was made from another's YAML is not taken to be running elsewhere when its copy is lost", async () => {
    const { tenant, pod: first } = await running();
    tenant.entry.isolation = { allow: { nodeName: true } };
    const { spec, metadata } = await world.virtual.read(first);
    const pod = await tenant.pod('clone', spec, { annotations: metadata.annotations });
    await tenant.sync();
    const copy = await tenant.copyOf(pod);
    await world.host.setStatus(copy, statusOf(copy, 'Running'));
    await tenant.sync();
    await world.host.delete(copy, 0);
    await tenant.sync();
    expect(isAlive(await world.virtual.read(pod))).toBe(false);
  });

  it('can still be deleted after such an edit', async () => {
    const { tenant, pod } = await running();
    tenant.entry.hostNamespace = await newHostNamespace();
    await world.virtual.delete(pod);
    await tenant.sync();
    expect(await world.virtual.read(pod)).toBeUndefined();
  });

  it('is not given up for lost while the brake is set', async () => {
    const { tenant, pod, copy } = await running();
    await world.host.delete(copy, 0);
    await world.host.delete(await world.host.get('secrets', tenant.name, `vcsync.tenant.${tenant.name}`));
    const { kubeconfig } = tenant.entry;
    tenant.entry.kubeconfig = world.other.plane.kubeconfig;
    await tenant.sync();
    tenant.entry.kubeconfig = kubeconfig;
    await tenant.sync(3);
    expect((await world.virtual.read(pod)).status.phase).toBe('Running');
    await tenant.command('resume', '--tenant', tenant.name, '--yes');
    await tenant.sync();
    expect(isAlive(await world.virtual.read(pod))).toBe(false);
  });

  it('keeps its Secret and its node when Pods are turned off', async () => {
    const { tenant } = await running({ volumes: [{ name: 'v', secret: { secretName: 'login' } }] });
    const secret = await tenant.secret('login');
    await tenant.sync();
    // Another test's tenant may own the stand-in for the usual node.
    const pod = await tenant.pod('alone');
    await tenant.sync();
    await bind(world.host, await tenant.copyOf(pod), tenant.name);
    await tenant.sync();
    tenant.entry.toHost.pods = false;
    expect(actionsOf(await tenant.sync())).toEqual([]);
    const left = [await tenant.copyOf(secret), await world.virtual.get('nodes', undefined, tenant.name)];
    expect(left.map(isAlive)).toEqual([true, true]);
  });
});

describe("a host's claim", () => {
  async function bound(tenant: Workloads) {
    const claim = await tenant.claim('data');
    await tenant.sync();
    const copy = await bindClaim(world.host, await tenant.copyOf(claim));
    await tenant.sync();
    const volume = await world.virtual.get('pv', undefined, (await world.virtual.read(claim)).spec.volumeName);
    return { claim, copy, volume };
  }

  it.each([
    ['Delete', false],
    ['Retain', true],
  ])("follows the policy %s of the tenant's volume", async (persistentVolumeReclaimPolicy, stays) => {
    const tenant = await newWorkloads(world);
    const { claim, copy, volume } = await bound(tenant);
    expect(volume.spec.persistentVolumeReclaimPolicy).toBe('Delete');
    await world.virtual.patch(volume, { spec: { persistentVolumeReclaimPolicy } });
    await tenant.expectQuietRestart();
    await world.virtual.delete(claim);
    await tenant.sync();
    expect((await world.virtual.read(claim)).metadata.finalizers).toEqual(['kubernetes.io/pvc-protection']);
    expect(isAlive(await world.host.read(copy))).toBe(stays);
  });

  it('stays retained through later claims of its name, until the tenant says Delete', async () => {
    const tenant = await newWorkloads(world);
    const { claim, copy, volume } = await bound(tenant);
    const setPolicy = async (persistentVolumeReclaimPolicy: string) =>
      world.virtual.patch(volume, { metadata: { finalizers: null }, spec: { persistentVolumeReclaimPolicy } });
    const deleteAndMakeAgain = async () => {
      await world.virtual.patch(volume, { metadata: { finalizers: null } });
      await world.virtual.delete(await world.virtual.read(claim));
      await tenant.sync();
      await world.virtual.patch(claim, { metadata: { finalizers: null } });
      await tenant.sync();
      expect(isAlive(await world.host.read(copy))).toBe(true);
      await tenant.claim('data');
      await tenant.sync();
      expect((await world.virtual.read(volume)).spec.persistentVolumeReclaimPolicy).toBe('Retain');
    };
    await setPolicy('Retain');
    await deleteAndMakeAgain();
    await deleteAndMakeAgain();
    await setPolicy('Delete');
    await world.virtual.delete(await world.virtual.read(claim));
    await tenant.sync();
    expect(isAlive(await world.host.read(copy))).toBe(false);
  });

  it('does not go with a later claim of its name that was never linked to it', async () => {
    const tenant = await newWorkloads(world);
    const { claim, copy, volume } = await bound(tenant);
    for (const object of [claim, volume]) await world.virtual.patch(object, { metadata: { finalizers: null } });
    await world.virtual.delete(claim);
    await tenant.sync();
    const larger = await tenant.claim('data', { resources: { requests: { storage: '2Gi' } } });
    await tenant.sync(1);
    expect(await tenant.reasons(larger)).toEqual([expect.stringMatching(/^Refused: .*resize/)]);
    await world.virtual.delete(larger);
    await tenant.sync();
    expect(isAlive(await world.host.read(copy))).toBe(true);
  });

  it.each([
    ['ReadWriteOnce', 'adopt', 0],
    ['ReadWriteMany', 'blocked', 3],
  ])('with the mode %s gets %s under ifEqual', async (mode, action, status) => {
    const tenant = await newWorkloads(world);
    Object.assign(tenant.entry.toHost.persistentvolumeclaims, { naming: 'keep', adopt: 'ifEqual' });
    const { apiVersion, kind, spec } = await tenant.claim('data');
    const metadata = { name: 'data', namespace: tenant.name };
    await world.host.create({ apiVersion, kind, metadata, spec: { ...spec, accessModes: [mode] } });
    expect(actionsOf(await tenant.sync(status))).toContain(`${action} PersistentVolumeClaim`);
  });
});

describe('a retained PersistentVolume under naming: keep', () => {
  const claimRef = { apiVersion: 'v1', kind: 'PersistentVolumeClaim', namespace: 'books', name: 'ledger-data' };

  async function keptVolume(tenant: Tenant, spec: object, annotations = {}) {
    tenant.entry.toHost.persistentvolumes = { selector: tenant.selector, naming: 'keep' };
    const volume = await world.virtual.create({
      apiVersion: 'v1',
      kind: 'PersistentVolume',
      metadata: { name: tenant.name, labels: { case: tenant.name }, annotations },
      spec: {
        capacity: { storage: '1Gi' },
        accessModes: ['ReadWriteOnce'],
        nfs: { server: 'nfs.example', path: '/' },
        ...spec,
      },
    });
    await tenant.sync();
    await world.host.setStatus(volume, { phase: 'Available' });
    return volume;
  }

  it('keeps its claimRef and its class, also when the tenant reserves it for another claim', async () => {
    const tenant = await newTenant(world);
    const volume = await keptVolume(tenant, { claimRef, storageClassName: 'archive' });
    await tenant.expectQuietRestart();
    expect((await world.host.read(volume)).spec).toEqual(volume.spec);
    const moved = await world.virtual.patch(volume, { spec: { claimRef: { namespace: 'audit' } } });
    await tenant.sync();
    expect((await world.host.read(volume)).spec).toEqual(moved.spec);
  });

  it("has no UID of the tenant's claim on the host, and a claimRef from an earlier release is corrected", async () => {
    const tenant = await newTenant(world);
    const bound = { ...claimRef, uid: 'in-the-tenant', resourceVersion: '7' };
    const volume = await keptVolume(tenant, { claimRef: bound }, { 'volume.beta.kubernetes.io/storage-class': 'old' });
    expect((await world.host.read(volume)).spec).toEqual({ ...volume.spec, claimRef, storageClassName: 'old' });
    for (const wrong of [{ namespace: tenant.name, name: `ledger-data-books-${tenant.name}-aaaaaaaaaaa` }, bound]) {
      await world.host.patch(volume, { spec: { claimRef: wrong } }, 'vcsync');
      await tenant.sync();
      expect((await world.host.read(volume)).spec.claimRef).toEqual(claimRef);
    }
    await world.host.patch(volume, { spec: { claimRef: { name: 'other', uid: 'on-the-host' } } });
    await world.host.setStatus(volume, { phase: 'Bound' });
    await tenant.expectQuietRestart();
  });

  it('has the same class on the host as the copy of a claim that names it', async () => {
    const tenant = await newWorkloads(world);
    const volume = await keptVolume(tenant, { storageClassName: 'archive' });
    const claim = await tenant.claim('data', { storageClassName: 'archive', volumeName: volume.metadata.name });
    await tenant.sync();
    expect((await tenant.copyOf(claim)).spec).toMatchObject({ storageClassName: 'archive', volumeName: tenant.name });
  });

  it('gets a warning where it is reserved for a claim whose copy has another name', async () => {
    const tenant = await newWorkloads(world);
    await tenant.claim('data', { storageClassName: '' });
    const volume = await keptVolume(tenant, { claimRef: { namespace: tenant.name, name: 'data' } });
    await tenant.expectQuietRestart();
    expect((await world.host.read(volume)).spec.claimRef).toEqual(volume.spec.claimRef);
    expect(await tenant.reasons(volume)).toEqual([expect.stringContaining('cannot bind to it')]);
  });
});

it("a Service's copy makes no way for a successor that is refused, by us or by the host", async () => {
  const tenant = await newWorkloads(world);
  let service = await tenant.service('web');
  await tenant.sync();
  const copy = await tenant.copyOf(service);
  const rule = ({ object }: any) => (object.metadata.labels?.bad ? { deny: 'not here' } : undefined);
  await startWebhook(world.host, { resources: ['services'], operations: ['CREATE'], rule });
  const again = async (spec: object, labels: object, status: number) => {
    await world.virtual.delete(service);
    service = await tenant.service('web', { clusterIP: 'None', ...spec }, { labels });
    await tenant.sync(status);
    await tenant.expectQuietRestart(status);
    return (await tenant.copyOf(service)).metadata.uid === copy.metadata.uid;
  };
  expect(await again({ externalIPs: ['192.0.2.7'] }, {}, 1)).toBe(true);
  expect(await again({}, { bad: 'yes' }, 1)).toBe(true);
  expect(await tenant.reasons(service)).toEqual([expect.stringContaining('not here')]);
  expect(await again({}, {}, 0)).toBe(false);
});

it.each([
  ['another port', { ports: [{ port: 8080 }] }, false],
  ['a node port', { type: 'NodePort' }, true],
])('under a quota that its copy fills, a Service that is made again with %s', async (_, spec, stays) => {
  const tenant = await newWorkloads(world);
  const old = await tenant.service('web');
  await tenant.sync();
  const copy = await tenant.copyOf(old);
  const hard = { services: '1', 'services.nodeports': '0' };
  const metadata = { name: 'full', namespace: tenant.name };
  const quota = await world.host.create({ apiVersion: 'v1', kind: 'ResourceQuota', metadata, spec: { hard } });
  await world.host.setStatus(quota, { hard, used: hard });
  await world.virtual.delete(old);
  await tenant.service('web', spec);
  // No quota controller runs here to make room for the new copy.
  await tenant.sync(1);
  expect(isAlive(await world.host.read(copy))).toBe(stays);
});

it("a host object of another kind that has a copy's name and marks is not ours", async () => {
  const tenant = await newTenant(world);
  const source = await tenant.configMap('db');
  await tenant.sync();
  const { name, namespace, labels, annotations } = (await tenant.copyOf(source)).metadata;
  const child = await world.host.create({
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name, namespace, labels, annotations },
  });
  await tenant.expectQuietRestart();
  expect(await world.host.read(child)).toEqual(child);
});

it('a cluster-wide copy is not deleted by another config that uses the same tenant name', async () => {
  const tenant = await newTenant(world);
  const source = await tenant.storageClass('efs');
  await tenant.sync();
  const copy = await tenant.copyOf(source);
  Object.assign(tenant.entry, { hostNamespace: await newHostNamespace(), kubeconfig: world.other.plane.kubeconfig });
  await tenant.sync();
  expect((await tenant.command('teardown', '--tenant', tenant.name, '--yes')).status).toBe(0);
  expect(await world.host.read(copy)).toEqual(copy);
});

it("nor do such copies set that config's brake", async () => {
  const tenant = await newTenant(world);
  for (let i = 0; i < 21; i++) await tenant.storageClass(`c${i}`);
  await tenant.sync();
  Object.assign(tenant.entry, { hostNamespace: await newHostNamespace(), kubeconfig: world.other.plane.kubeconfig });
  await world.other.createNamespace(tenant.name);
  const metadata = { name: 'settings', namespace: tenant.name, labels: { case: tenant.name } };
  const map = await world.other.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { a: '1' } });
  await tenant.sync();
  await world.other.patch(map, { data: { a: '2' } });
  expect(actionsOf(await tenant.sync())).toContain('patch ConfigMap');
});
