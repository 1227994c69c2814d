import { describe, expect, it, onTestFinished } from 'vitest';
import { NO_WRITES, useClusters } from '../support/world.js';
import { bind, newWorkloads, type Workloads } from './fixtures.js';
import { runWithout } from './optional-permissions.js';

const world = useClusters({ host: {}, virtual: {} });

const NO_GATEWAY = { type: 'Hostname', address: 'no-gateway.vcsync.invalid.' };
const FACT_LABELS = {
  'kubernetes.io/arch': 'arm64',
  'kubernetes.io/os': 'linux',
  'kubernetes.io/hostname': 'machine',
  'topology.kubernetes.io/zone': 'north-a',
  'topology.kubernetes.io/region': 'north',
};
const ready = (lastHeartbeatTime: string) => [{ type: 'Ready', status: 'True', lastHeartbeatTime }];
const taint = (key: string, effect = 'NoSchedule', value?: string) => ({ key, effect, ...(value && { value }) });

async function hostNode(tenant: Workloads, id: string, labels: object = {}, spec: object = { taints: null }) {
  const node = await world.host.create({
    apiVersion: 'v1',
    kind: 'Node',
    metadata: { name: `${id}-${tenant.name}`, labels: { ...FACT_LABELS, pool: tenant.name, ...labels } },
    status: {
      capacity: { cpu: '8', 'example.com/gpu': '2' },
      addresses: [
        { type: 'InternalIP', address: '192.0.2.7' },
        { type: 'ExternalIP', address: '198.51.100.7' },
        { type: 'Hostname', address: 'machine' },
      ],
      nodeInfo: { architecture: 'arm64', kubeletVersion: 'v1.34.0', machineID: 'm', bootID: 'b', systemUUID: 's' },
      conditions: ready('2026-01-01T00:00:00Z'),
    },
  });
  onTestFinished(async () => world.host.delete(node));
  return world.host.patch(node, { spec });
}

async function podOn(tenant: Workloads, node: any) {
  const pod = await tenant.pod('web');
  await tenant.sync();
  await bind(world.host, await tenant.copyOf(pod), node.metadata.name);
  await tenant.sync();
  return pod;
}

const label = async (node: any, labels: object, api = world.virtual) => api.patch(node, { metadata: { labels } });

describe('a placeholder Node', () => {
  it("shows the facts of the host's node and nothing else, and keeps the tenant's labels and taints", async () => {
    const tenant = await newWorkloads(world);
    const [node, unused] = [await hostNode(tenant, 'used'), await hostNode(tenant, 'unused')];
    await podOn(tenant, node);
    const { metadata, status } = await world.virtual.read(node);
    expect(metadata.labels).toEqual({ ...FACT_LABELS, 'vcsync.io/imported': tenant.name });
    expect(status.addresses).toEqual([{ type: 'InternalIP', address: '192.0.2.7' }, NO_GATEWAY]);
    expect(status.nodeInfo).toMatchObject({ kubeletVersion: 'v1.34.0', machineID: '', bootID: '', systemUUID: '' });
    expect([status.capacity.cpu, status.conditions[0].reason]).toEqual(['1k', 'StandIn']);
    expect(await world.virtual.read(unused)).toBeUndefined();
    await tenant.expectQuietRestart();

    await tenant.run();
    await label(node, { mine: 'yes', 'topology.kubernetes.io/zone': 'own' });
    await world.virtual.patch(node, { spec: { taints: [taint('mine')] } });
    await label(
      node,
      { 'topology.kubernetes.io/zone': 'south-a', 'topology.kubernetes.io/region': 'south' },
      world.host,
    );
    const seen = async () => world.virtual.read(node);
    await expect.poll(seen).toMatchObject({
      metadata: {
        labels: { mine: 'yes', 'topology.kubernetes.io/zone': 'own', 'topology.kubernetes.io/region': 'south' },
      },
      spec: { taints: [taint('mine')] },
    });
    await label(node, { 'topology.kubernetes.io/zone': null });
    await expect.poll(seen).toMatchObject({ metadata: { labels: { 'topology.kubernetes.io/zone': 'south-a' } } });
  });

  it('gets its address from a Pod while the host denies reading nodes, and its facts once that is granted', async () => {
    const tenant = await newWorkloads(world);
    const node = await hostNode(tenant, 'used');
    const run = await runWithout(world.host, tenant, 'nodes');
    const copy = await tenant.awaitCopy(await tenant.pod('web'));
    await bind(world.host, copy, node.metadata.name);
    await expect.poll(async () => (await world.virtual.read(node))?.status.capacity).toBeDefined();
    await world.host.setStatus(copy, { hostIP: '192.0.2.8' });
    const addresses = async () => (await world.virtual.read(node)).status.addresses;
    await expect.poll(addresses).toEqual([{ type: 'InternalIP', address: '192.0.2.8' }, NO_GATEWAY]);
    const before = await world.virtual.read(node);
    expect(before.metadata.labels).not.toHaveProperty(['kubernetes.io/arch']);
    expect(run.logs().filter(({ level }) => level === 'error')).toEqual([]);
    await run.stop();

    tenant.useHostAdmin();
    await tenant.sync();
    expect(await world.virtual.read(node)).toMatchObject({
      metadata: { uid: before.metadata.uid, labels: FACT_LABELS },
      status: { capacity: before.status.capacity, conditions: before.status.conditions },
    });
  });
});

describe('with scheduling: tenant', () => {
  async function schedulingTenant() {
    const tenant = await newWorkloads(world);
    Object.assign(tenant.entry, {
      scheduling: 'tenant',
      fromHost: { nodes: { selector: { matchLabels: { pool: tenant.name } } } },
      isolation: { force: { nodeSelector: { tier: 'a' }, tolerations: [{ key: 'tenants', operator: 'Exists' }] } },
    });
    return tenant;
  }
  const specOf = async (node: any) => (await world.virtual.read(node)).spec;

  it("the host's taints and cordon come and go beside the tenant's own", async () => {
    const tenant = await schedulingTenant();
    const taints = [taint('tenants'), taint('broken', 'NoExecute'), taint('broken'), taint('slow', 'PreferNoSchedule')];
    const node = await hostNode(tenant, 'a', { tier: 'a' }, { taints, unschedulable: true });
    const others = [await hostNode(tenant, 'b', { tier: 'b' }), await hostNode(tenant, 'c', { tier: 'a', pool: 'x' })];
    await tenant.sync();
    expect(await specOf(node)).toEqual({ unschedulable: true, taints: [taint('broken'), taints[3]] });
    for (const other of others) expect(await world.virtual.read(other)).toBeUndefined();

    const own = [taint('mine', 'NoExecute'), taint('slow', 'PreferNoSchedule', 'own')];
    await world.virtual.patch(node, { spec: { taints: own, unschedulable: null } });
    await tenant.sync();
    expect(await specOf(node)).toEqual({ unschedulable: true, taints: [...own, taint('broken')] });
    expect(await world.host.read(node)).toEqual(node);
    await tenant.expectQuietRestart();

    await world.host.patch(node, { spec: { taints: null, unschedulable: null } });
    await tenant.sync();
    expect(await specOf(node)).toEqual({ taints: own });

    await world.virtual.patch(node, { spec: { unschedulable: true } });
    for (const unschedulable of [true, null]) {
      await world.host.patch(node, { spec: { unschedulable, taints: [taint('broken')] } });
      await tenant.sync();
    }
    expect((await specOf(node)).unschedulable).toBe(true);
    await tenant.expectQuietRestart();

    tenant.entry.scheduling = 'host';
    await tenant.sync();
    expect((await specOf(node)).taints).toEqual(own);
  });

  it("the tenant's extended resources stay while the host's come and go", async () => {
    const tenant = await schedulingTenant();
    const node = await hostNode(tenant, 'a', { tier: 'a' });
    await tenant.sync();
    const resourcesAfterSync = async () => {
      await tenant.sync();
      await tenant.expectQuietRestart();
      const { capacity, allocatable } = (await world.virtual.read(node)).status;
      return { capacity, allocatable };
    };
    await world.virtual.setStatus(node, {
      capacity: { 'own.io/a': '5', 'own.io/b': '5' },
      allocatable: { 'own.io/b': '3' },
    });
    const withoutGpu = { cpu: '4', 'example.com/gpu': null };
    await world.host.setStatus(node, { capacity: withoutGpu, allocatable: withoutGpu });
    expect(await resourcesAfterSync()).toEqual({
      capacity: { cpu: '4', 'own.io/a': '5', 'own.io/b': '5' },
      allocatable: { cpu: '4', 'own.io/a': '5', 'own.io/b': '3' },
    });
    await world.virtual.setStatus(node, { capacity: { 'own.io/a': null, 'example.com/gpu': '1' } });
    expect(await resourcesAfterSync()).toEqual({
      capacity: { cpu: '4', 'own.io/b': '5', 'example.com/gpu': '1' },
      allocatable: { cpu: '4', 'own.io/b': '3', 'example.com/gpu': '1' },
    });
    expect((await world.host.read(node)).status.capacity).toEqual({ cpu: '4' });

    await world.host.setStatus(node, { conditions: ready('2026-01-01T00:05:00Z') });
    await tenant.sync();
    expect(await tenant.writes()).toEqual(NO_WRITES);
  });

  it('a node that the tenant may no longer use takes no new Pod', async () => {
    const tenant = await schedulingTenant();
    const node = await hostNode(tenant, 'a', { tier: 'a' });
    tenant.entry.scheduling = 'host';
    await podOn(tenant, node);
    tenant.entry.scheduling = 'tenant';
    await label(node, { tier: 'b' }, world.host);
    await tenant.sync();
    expect(await specOf(node)).toEqual({ unschedulable: true, taints: [taint('vcsync.io/unavailable')] });
  });

  it.each([
    [false, 'is turned off'],
    [{ all: false }, 'has all: false'],
  ])('nodes: %j is an error with its file and line', async (nodes, text) => {
    const tenant = await schedulingTenant();
    tenant.entry.fromHost = { nodes };
    tenant.useHostAdmin();
    const { status, stderr } = await tenant.command('sync');
    expect(status).not.toBe(0);
    expect(stderr).toMatch(new RegExp(`\\.json:\\d+.*fromHost\\.nodes ${text}`));
  });
});
