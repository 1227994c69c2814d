// A cluster that has gone back in time, or is a clone, must cost no object and repeat no work.
import { describe, expect, it } from 'vitest';
import { uniqueName, useClusters } from '../support/world.js';
import { bind, bindClaim, freezeWatchAtDelete, newWorkloads, startPod, statusOf, type Workloads } from './fixtures.js';

const world = useClusters({ host: {}, virtual: {} });
/** It has an etcd of its own, whose revision stays below that of the other two. */
const spare = useClusters({ older: { ownEtcd: true } });

type Side = 'host' | 'virtual';

/** An address of one cluster, which a test can lead to a server that has a backup of that cluster. */
async function addressOf(tenant: Workloads, side: Side) {
  // The server with the backup may lack the roles that were granted later.
  if (side === 'host') tenant.useHostAdmin();
  const proxy = await tenant.proxy(side);
  return {
    ...proxy,
    backUp: async () => spare.older.plane.restore(await world[side].plane.backUp()),
    leadToBackup: async () => proxy.leadTo(spare.older.plane),
    async restore() {
      await proxy.leadTo(spare.older.plane);
      proxy.breakWatches('reset');
    },
  };
}

async function runningPod(tenant: Workloads, name: string, spec = {}) {
  const pod = await tenant.pod(name, spec);
  await tenant.sync();
  const copy = await startPod(world.host, await tenant.copyOf(pod));
  await tenant.sync();
  return { pod, copy };
}

const resume = async (tenant: Workloads) => tenant.command('resume', '--tenant', tenant.entry.name, '--yes');
const brakeOf = async (tenant: Workloads) => (await tenant.command('status', '-o', 'json')).json.tenants[0].brake;
const deletesOn = async (side: Side, tenant: Workloads) =>
  (await world[side].writes(tenant.name)).filter((write) => write.startsWith('delete'));
const saysBrake = (syncer: { logs(): any[] }) => syncer.logs().some(({ msg }) => msg.includes('has already seen'));

describe("an older view of the tenant's cluster", () => {
  it('sets the brake under a running syncer for a single Pod, and resume accepts it', async () => {
    const tenant = await newWorkloads(world);
    const address = await addressOf(tenant, 'virtual');
    await address.backUp();
    const { copy } = await runningPod(tenant, 'web');
    const syncer = await tenant.run();
    await address.restore();

    await expect.poll(() => saysBrake(syncer)).toBe(true);
    await expect.poll(async () => (await syncer.fetch('/readyz')).status).toBe(200);
    expect((await syncer.fetch('/metrics')).text).toContain(`vcsync_brake_set{tenant="${tenant.name}"} 1`);
    expect(await deletesOn('host', tenant)).toEqual([]);
    const events = await spare.older.list('events', 'default');
    expect(events.filter(({ message }) => message.includes(tenant.name))).toMatchObject([{ reason: 'BrakeSet' }]);

    expect((await resume(tenant)).stdout).toMatch(/delete +Pod .*web/);
    await expect.poll(async () => (await world.host.read(copy))?.metadata.deletionTimestamp).toBeDefined();
    expect(await brakeOf(tenant)).toBeUndefined();
  });

  it('sets the brake again if it comes back after a resume, with no change in between', async () => {
    const tenant = await newWorkloads(world, ['configmaps']);
    const address = await addressOf(tenant, 'virtual');
    await address.backUp();
    await world.virtual.createNamespace(uniqueName('after-the-backup'));
    const syncer = await tenant.run();
    const brakeMetric = async () => (await syncer.fetch('/metrics')).text.match(/^vcsync_brake_set\S* (\d)/m)?.[1];
    await address.restore();
    await expect.poll(brakeMetric).toBe('1');
    await expect.poll(() => address.openWatches({ resource: 'configmaps' })).not.toEqual([]);
    await address.leadTo(world.virtual.plane);
    const later = await tenant.configMap('later');
    address.breakWatches('reset');
    const copy = await tenant.awaitCopy(later);
    expect(copy.metadata.annotations['vcsync.io/source-revision']).toBe(`v1 ${later.metadata.resourceVersion}`);
    // Without the annotation, only the informer's history can show the second restore.
    await world.host.patch(copy, { metadata: { annotations: { 'vcsync.io/source-revision': null } } });
    await resume(tenant);
    await expect.poll(brakeMetric).toBe('0');

    await address.restore();
    await expect.poll(brakeMetric).toBe('1');
    expect(await deletesOn('host', tenant)).toEqual([]);
  });

  it('is recognised after a restart, which then deletes nothing and overwrites nothing', async () => {
    const tenant = await newWorkloads(world, ['configmaps']);
    const address = await addressOf(tenant, 'virtual');
    const settings = await tenant.configMap('settings', { data: { a: 'old' } });
    await address.backUp();
    await world.virtual.patch(settings, { data: { a: 'new' } });
    await runningPod(tenant, 'web');
    await address.leadToBackup();

    expect(await brakeOf(tenant)).toContain('has already seen');
    await tenant.sync(3);
    await tenant.expectQuietRestart(3);
    expect(await deletesOn('host', tenant)).toEqual([]);
    expect((await tenant.copyOf(settings)).data).toEqual({ a: 'new' });

    await resume(tenant);
    await tenant.sync();
    expect((await tenant.copyOf(settings)).data).toEqual({ a: 'old' });
    await tenant.expectQuietRestart();
  });

  it('that only a read gets, while the watches are current, proves no absence', async () => {
    const tenant = await newWorkloads(world);
    const address = await addressOf(tenant, 'virtual');
    await address.backUp();
    const secret = await tenant.secret('login');
    await runningPod(tenant, 'web', { imagePullSecrets: [{ name: 'login' }] });
    const syncer = await tenant.run();
    await address.leadToBackup();
    await world.virtual.patch(secret, { stringData: { password: 'x' } });

    await expect.poll(() => saysBrake(syncer)).toBe(true);
    expect(await deletesOn('host', tenant)).toEqual([]);
  });

  it('proves no absence when a load balancer sends only some requests to it, also after a resume', async () => {
    const tenant = await newWorkloads(world);
    const address = await addressOf(tenant, 'virtual');
    await address.backUp();
    await runningPod(tenant, 'web');
    await address.leadToBackup();
    await tenant.sync(3);
    await address.leadTo(world.virtual.plane);
    await resume(tenant);

    const planeFor = ({ query }: any) => (query.limit === '1' ? world.virtual.plane : spare.older.plane);
    address.on({}, { before: async (request) => address.leadTo(planeFor(request)) });
    expect((await tenant.command('sync')).status).not.toBe(0);
    expect(await deletesOn('host', tenant)).toEqual([]);
  });

  it('that only a read gets does not take a Secret back to an earlier value', async () => {
    const tenant = await newWorkloads(world);
    const address = await addressOf(tenant, 'virtual');
    const secret = await tenant.secret('login', { stringData: { password: 'first' } });
    await address.backUp();
    await world.virtual.patch(secret, { stringData: { password: 'second' } });
    await runningPod(tenant, 'web', { imagePullSecrets: [{ name: 'login' }] });
    const syncer = await tenant.run();
    await address.leadToBackup();
    await world.virtual.patch(secret, { stringData: { password: 'third' } });

    await expect.poll(() => saysBrake(syncer)).toBe(true);
    expect((await tenant.copyOf(secret)).data).toEqual({ password: btoa('second') });
  });
});

describe("a restore of the host's etcd", () => {
  it.each(['up', 'down'])(
    'stops the copy of a Pod that has ended, and reports the lost volume of a claim, with the syncer %s',
    async (syncerIs) => {
      const tenant = await newWorkloads(world);
      const address = await addressOf(tenant, 'host');
      const [pod, claim] = [await tenant.pod('job', { restartPolicy: 'Never' }), await tenant.claim('data')];
      await tenant.sync();
      const [podCopy, claimCopy] = [await tenant.copyOf(pod), await tenant.copyOf(claim)];
      await address.backUp();
      await startPod(world.host, podCopy, 'Succeeded');
      await bindClaim(world.host, claimCopy);
      await tenant.sync();
      const syncer = syncerIs === 'up' ? await tenant.run() : undefined;
      if (!syncer) freezeWatchAtDelete(address, 'pods');
      await address.restore();
      if (!syncer) await tenant.sync(1);

      await expect.poll(async () => spare.older.read(podCopy)).toBeUndefined();
      await expect.poll(async () => tenant.reasons(pod)).toContainEqual(expect.stringMatching(/^HostPodStopped/));
      await expect.poll(async () => tenant.reasons(claim)).toEqual([expect.stringContaining('its data may be gone')]);
      await expect.poll(async () => spare.older.list('secrets', tenant.name, 'vcsync.io/purpose=tokens')).toEqual([]);
      await syncer?.stop('SIGTERM');
      expect((await world.virtual.read(pod)).status.phase).toBe('Succeeded');

      // A new volume does not end the report.
      await bindClaim(spare.older, claimCopy);
      expect((await tenant.sync(1)).changes).toMatchObject([{ action: 'refused', kind: 'PersistentVolumeClaim' }]);
      expect(await spare.older.read(podCopy)).toBeUndefined();
      await tenant.expectQuietRestart(1);
      await world.virtual.patch(claim, { metadata: { annotations: { 'vcsync.io/bound-to': null } } });
      await tenant.sync();
    },
  );

  it('stops the copy of a running Pod that the host has scheduled again, on another node', async () => {
    const tenant = await newWorkloads(world);
    const address = await addressOf(tenant, 'host');
    const pod = await tenant.pod('job', { restartPolicy: 'Never' });
    await tenant.sync();
    const copy = await tenant.copyOf(pod);
    await address.backUp();
    await startPod(world.host, copy);
    await tenant.sync();
    await address.leadToBackup();
    await bind(spare.older, copy, 'node-2');
    await tenant.sync();
    expect((await spare.older.read(copy)).metadata.deletionTimestamp).toBeDefined();
    expect((await world.virtual.read(pod)).status.phase).toBe('Running');
  });

  it('is not taken to have happened where one cluster feeds two hosts, whose copies differ', async () => {
    const tenant = await newWorkloads(world);
    const { name: second } = await newWorkloads(world);
    tenant.config.tenants.push({ ...tenant.entry, name: second, hostNamespace: second });
    // A Pod that is never restarted does not always get a copy on each host. See docs/how-it-works/deletion-brake.md.
    const [pod, claim] = [await tenant.pod('web'), await tenant.claim('data')];
    await tenant.sync();
    await bindClaim(world.host, await tenant.copyOf(claim));
    const copy = await startPod(world.host, await tenant.copyOf(pod));
    await tenant.sync();
    await bindClaim(world.host, (await world.host.list('pvc', second))[0]);
    await startPod(world.host, (await world.host.list('pods', second))[0], 'Succeeded');
    await tenant.sync();
    await tenant.sync();
    expect((await world.host.read(copy)).metadata.deletionTimestamp).toBeUndefined();
    expect(await tenant.reasons(claim)).toEqual([]);
  });

  it('leaves the status of a Pod that succeeded when the kubelet fails its stopped copy', async () => {
    const tenant = await newWorkloads(world);
    const address = await addressOf(tenant, 'host');
    const { pod, copy } = await runningPod(tenant, 'job', { restartPolicy: 'OnFailure' });
    await address.backUp();
    await world.host.setStatus(copy, statusOf(copy, 'Succeeded'));
    await tenant.sync();
    await address.leadToBackup();
    await tenant.sync();
    expect((await spare.older.read(copy)).metadata.deletionTimestamp).toBeDefined();
    await spare.older.setStatus(copy, { phase: 'Failed' });
    await tenant.sync();
    expect((await world.virtual.read(pod)).status.phase).toBe('Succeeded');
  });

  it('deletes no Pod of the tenant whose copy it lacks, until a running syncer hears of resume', async () => {
    const tenant = await newWorkloads(world, ['configmaps']);
    const address = await addressOf(tenant, 'host');
    await tenant.sync();
    await address.backUp();
    const { pod } = await runningPod(tenant, 'web');
    const syncer = await tenant.run();
    await address.restore();

    await expect.poll(() => saysBrake(syncer)).toBe(true);
    expect((await world.virtual.read(pod)).status.phase).toBe('Running');
    expect((await resume(tenant)).status).toBe(0);
    await expect.poll(async () => world.virtual.read(pod)).toBeUndefined();
  });

  it('that costs the leader its Lease sets the brake in the next term', async () => {
    const tenant = await newWorkloads(world, ['configmaps']);
    tenant.config.leaderElection = { leaseDuration: '15s' };
    const address = await addressOf(tenant, 'host');
    await address.backUp();
    const syncer = await tenant.run();
    await address.restore();

    const brakeLine = () => syncer.logs().find(({ msg }) => msg.includes('has already seen'))?.msg;
    await expect.poll(brakeLine, { timeout: 60_000 }).toContain("the tenant's Lease in the host");
    await expect.poll(async () => brakeOf(tenant)).toContain("the tenant's Lease in the host");
    expect((await resume(tenant)).status).toBe(0);
    await expect.poll(async () => brakeOf(tenant)).toBeUndefined();
  });

  it('sets the brake on a standby that takes over, and records it before any list is answered', async () => {
    const tenant = await newWorkloads(world, ['configmaps']);
    tenant.config.leaderElection = { leaseDuration: '15s' };
    const address = await addressOf(tenant, 'host');
    await tenant.sync();
    await address.backUp();
    const leader = await tenant.run();
    const standby = await tenant.start();
    await expect.poll(() => address.openWatches({ resource: 'leases' })).toHaveLength(2);
    await leader.stop('SIGKILL');
    const lists = address.hold({ verb: 'list', resource: 'pods' });
    await address.restore();

    await expect.poll(() => lists.hits, { timeout: 60_000 }).not.toEqual([]);
    await standby.stop('SIGKILL');
    lists.release();
    expect(await brakeOf(tenant)).toContain("the tenant's Lease in the host");
    await tenant.expectQuietRestart();
  });

  it('that lacks a shared Service leaves the import its address until resume', async () => {
    const tenant = await newWorkloads(world);
    const shared = uniqueName('shared');
    await world.host.createNamespace(shared);
    tenant.entry.fromHost = { services: { mappings: { [`${shared}/*`]: `${tenant.name}/*` } } };
    const address = await addressOf(tenant, 'host');
    await tenant.sync();
    await address.backUp();
    const metadata = { namespace: shared, name: 'db' };
    await world.host.create({ apiVersion: 'v1', kind: 'Service', metadata, spec: { ports: [{ port: 5432 }] } });
    const syncer = await tenant.run();
    const slices = async () => world.virtual.list('endpointslices', tenant.name);
    await expect.poll(slices).toHaveLength(1);
    const before = await slices();
    await address.restore();

    await expect.poll(() => saysBrake(syncer) && syncer.logs().at(-1).msg).toBe('caught up');
    expect(await slices()).toEqual(before);
    expect((await resume(tenant)).stdout).toMatch(/delete +EndpointSlice /);
    await expect.poll(slices).toEqual([]);
  });

  it('that takes the record to a lower resourceVersion does not hide a resume', async () => {
    const tenant = await newWorkloads(world, ['configmaps']);
    tenant.entry.brake = { count: 1 };
    const address = await addressOf(tenant, 'host');
    const lost = await Promise.all(['a', 'b', 'c'].map(async (name) => tenant.configMap(name)));
    await tenant.sync();
    await Promise.all(lost.map(async (source) => world.virtual.delete(source)));
    await tenant.run();
    await address.backUp();
    await address.restore();

    expect((await resume(tenant)).stdout).toContain('Released');
    await expect.poll(async () => spare.older.list('cm', tenant.name)).toEqual([]);
  });
});

describe('a cluster whose Pods were placed under another tenant name', () => {
  it('is not mirrored at all until resume, and its Pods can then be deleted', async () => {
    const tenant = await newWorkloads(world);
    const claim = await tenant.claim('data');
    await tenant.service('db');
    const { pod, copy } = await runningPod(tenant, 'web');
    await bindClaim(world.host, await tenant.copyOf(claim));
    await tenant.sync();
    await tenant.writes();
    tenant.entry.name = uniqueName('renamed');

    const { warnings } = await tenant.sync(1);
    expect(warnings).toEqual([expect.stringContaining(`placed under the tenant name ${tenant.name}`)]);
    const writes = await tenant.writes();
    expect(writes.host.filter((write) => !write.endsWith(`vcsync.tenant.${tenant.entry.name}`))).toEqual([]);
    expect(writes.virtual).toEqual([expect.stringMatching(/^create events kube-system/)]);
    expect(await brakeOf(tenant)).toContain('renamed, or this cluster is a clone');
    await tenant.expectQuietRestart(1);

    const syncer = await tenant.run();
    expect((await resume(tenant)).status).toBe(0);
    const copies = async () => world.host.list('svc', tenant.name, `vcsync.io/tenant=${tenant.entry.name}`);
    await expect.poll(copies).toHaveLength(1);
    await expect.poll(async () => tenant.reasons(claim)).toEqual([expect.stringContaining('was bound for the tenant')]);
    await world.virtual.delete(pod);
    await expect.poll(async () => world.virtual.read(pod)).toBeUndefined();
    await syncer.stop('SIGTERM');
    expect((await world.host.read(copy)).metadata.deletionTimestamp).toBeUndefined();
    expect(await brakeOf(tenant)).toBeUndefined();
  });

  it('still feeds a second tenant of the same config, and one that mirrors no Pods', async () => {
    const tenant = await newWorkloads(world);
    await runningPod(tenant, 'web');
    await tenant.configMap('settings');
    tenant.config.tenants.push({ ...tenant.entry, name: uniqueName('second') });
    expect((await tenant.command('status', '-o', 'json')).json.tenants.map(({ brake }: any) => brake)).toEqual([
      undefined,
      undefined,
    ]);
    const toHost = { configmaps: { selector: tenant.selector } };
    tenant.config.tenants = [{ ...tenant.entry, name: uniqueName('third'), preset: 'none', toHost }];
    expect((await tenant.sync()).changes).toMatchObject([{ action: 'create', kind: 'ConfigMap' }]);
  });

  it('is not confused with a manifest that was exported from another tenant', async () => {
    const tenant = await newWorkloads(world);
    await tenant.pod('web', {}, { annotations: { 'vcsync.io/placed-by': 'other' } });
    await tenant.sync();
    expect(await tenant.copies('pods')).toHaveLength(1);
  });
});
