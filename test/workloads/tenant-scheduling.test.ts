import { describe, expect, it, onTestFinished } from 'vitest';
import { useClusters } from '../support/world.js';
import { bind, newWorkloads, startPod, statusOf } from './fixtures.js';

const world = useClusters({ host: {}, virtual: {} });

/** A tenant with `scheduling: tenant`, and the one node of the host that it may use. The tests play both schedulers. */
async function withNode(taints: object[] = []) {
  const tenant = await newWorkloads(world);
  const pool = { pool: tenant.name };
  Object.assign(tenant.entry, { scheduling: 'tenant', isolation: { force: { nodeSelector: pool } } });
  const resources = { cpu: '4', 'example.test/gpu': '1' };
  const node = await world.host.create({
    ...{ apiVersion: 'v1', kind: 'Node', metadata: { name: tenant.name, labels: pool } },
    ...{ spec: { taints }, status: { capacity: resources, allocatable: resources } },
  });
  onTestFinished(async () => world.host.delete(node));
  return { tenant, node: node.metadata.name as string };
}

const requiring = (node: string) => ({
  nodeAffinity: {
    requiredDuringSchedulingIgnoredDuringExecution: {
      nodeSelectorTerms: [{ matchFields: [{ key: 'metadata.name', operator: 'In', values: [node] }] }],
    },
  },
});

describe('with scheduling: tenant', () => {
  it("a Pod gets its copy once it is bound, with the node as an affinity and without the tenant's own rules", async () => {
    const { tenant, node } = await withNode();
    const limits = { cpu: '1', 'example.test/gpu': '1', 'example.test/license': '1' };
    const term = { topologyKey: 'rack', labelSelector: { matchLabels: { app: 'web' } } };
    const pod = await tenant.pod('web', {
      containers: [{ name: 'app', image: 'app:1', resources: { limits } }],
      ...{ nodeSelector: { rack: 'a' }, schedulerName: 'own', priorityClassName: 'system-node-critical' },
      tolerations: [{ key: 'reserved-by-tenant', operator: 'Exists' }],
      affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term] } },
      topologySpreadConstraints: [{ ...term, maxSkew: 1, whenUnsatisfiable: 'DoNotSchedule' }],
    });
    await tenant.service('dns');
    await tenant.sync();
    expect(await tenant.copyOf(pod)).toBeUndefined();
    await tenant.expectQuietRestart();

    await bind(world.virtual, pod, node);
    await tenant.sync();
    const copy = await tenant.copyOf(pod);
    const { nodeName, affinity, nodeSelector, topologySpreadConstraints, schedulerName, containers } = copy.spec;
    expect({ nodeName, affinity, nodeSelector, topologySpreadConstraints, schedulerName }).toEqual({
      ...{ affinity: requiring(node), nodeSelector: { pool: tenant.name }, schedulerName: 'default-scheduler' },
    });
    expect(containers[0].resources.limits).toEqual({ cpu: '1', 'example.test/gpu': '1' });
    expect(await tenant.reasons(pod)).toEqual([]);
    await tenant.expectQuietRestart();

    await bind(world.host, copy, node);
    await world.host.setStatus(copy, statusOf(copy, 'Running'));
    await tenant.sync();
    expect((await world.virtual.read(pod)).status.phase).toBe('Running');
    await tenant.expectQuietRestart();
  });

  it("a Pod cannot name its way past the host's scheduler, its taints or the tenant's nodes", async () => {
    const { tenant, node } = await withNode([{ key: 'reserved', effect: 'NoSchedule' }]);
    tenant.entry.isolation.allow = { nodeName: true };
    await world.host.create({ apiVersion: 'v1', kind: 'Node', metadata: { name: `${node}-other` } });
    const named = await tenant.pod('named', { nodeName: node, tolerations: [{ key: 'reserved', operator: 'Exists' }] });
    const outside = await tenant.pod('outside', { nodeName: `${node}-other` });
    await tenant.sync(1);

    const { spec } = await tenant.copyOf(named);
    expect([spec.nodeName, spec.affinity]).toEqual([undefined, requiring(node)]);
    expect(spec.tolerations.map(({ key }: any) => key)).not.toContain('reserved');
    expect(await tenant.reasons(named)).toContainEqual(expect.stringContaining('dropped the tolerations of reserved'));
    expect(await tenant.copyOf(outside)).toBeUndefined();
    expect((await world.virtual.read(outside)).status.message).toContain("is not one of the host's nodes");
  });

  it('a lost copy is made again only if it never had a node on the host', async () => {
    const { tenant, node } = await withNode();
    const [waiting, placed] = [await tenant.pod('waiting'), await tenant.pod('placed')];
    for (const pod of [waiting, placed]) await bind(world.virtual, pod, node);
    await tenant.sync();
    await bind(world.host, await tenant.copyOf(placed), node);
    await tenant.sync();

    for (const pod of [waiting, placed]) await world.host.delete(await tenant.copyOf(pod), 0);
    await tenant.sync();

    expect(await tenant.copyOf(waiting)).toBeDefined();
    expect(await tenant.copyOf(placed)).toBeUndefined();
    expect((await world.virtual.read(placed)).status).toMatchObject({ phase: 'Failed', reason: 'HostPodLost' });
  });

  it('a copy from before the setting keeps running, although the two schedulers chose different nodes', async () => {
    const { tenant, node } = await withNode();
    tenant.entry.scheduling = 'host';
    const pod = await tenant.pod('web');
    await tenant.sync();
    tenant.entry.scheduling = 'tenant';
    await bind(world.virtual, pod, node);
    const copy = await startPod(world.host, await tenant.copyOf(pod));
    await tenant.sync();

    expect((await world.host.read(copy)).metadata.deletionTimestamp).toBeUndefined();
    expect((await world.virtual.read(pod)).status.phase).toBe('Running');
    await tenant.expectQuietRestart();
  });

  it("a Pod restored with another tenant's annotations runs, and one deleted before it has a copy goes", async () => {
    const { tenant, node } = await withNode();
    const annotations = { 'vcsync.io/placed-by': 'other', 'vcsync.io/placed-as': 'other' };
    const [restored, deleted] = [await tenant.pod('restored', {}, { annotations }), await tenant.pod('deleted')];
    for (const pod of [restored, deleted]) await bind(world.virtual, pod, node);
    await world.virtual.delete(deleted);
    await tenant.sync();

    expect(await tenant.copies('pods')).toMatchObject([
      { metadata: { annotations: { 'vcsync.io/name': 'restored' } } },
    ]);
    expect(await world.virtual.read(deleted)).toBeUndefined();
  });
});
