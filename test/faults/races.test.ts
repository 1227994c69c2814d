// Races of the kind that the fault suite looks for, each forced by hand.
import { describe, expect, it } from 'vitest';
import { useClusters } from '../support/world.js';
import { bind, newWorkloads, startPod } from '../workloads/fixtures.js';

const world = useClusters({ host: {}, virtual: {} });

async function proxiedTenant() {
  const tenant = await newWorkloads(world);
  const [host, virtual] = [await tenant.proxy('host'), await tenant.proxy('virtual')];
  return { tenant, host, virtual, syncer: await tenant.run() };
}

describe('a Pod', () => {
  it('that is made again while a write for the one before is on its way gets a copy of its own', async () => {
    const { tenant, virtual } = await proxiedTenant();
    const first = await tenant.pod('web');
    const binding = virtual.hold({ subresource: 'binding' }, { times: 1 });
    await startPod(world.host, await tenant.awaitCopy(first));
    await expect.poll(() => binding.hits.length).toBe(1);
    await world.virtual.delete(first, 0);
    const second = await tenant.pod('web');
    binding.release();

    await expect.poll(async () => (await tenant.copyOf(first)).metadata.deletionTimestamp).toBeDefined();
    expect((await world.virtual.read(second)).spec.nodeName).toBeUndefined();
    await world.host.delete(await tenant.copyOf(first), 0);
    expect((await tenant.awaitCopy(second)).metadata.annotations['vcsync.io/uid']).toBe(second.metadata.uid);
  });

  it('that is made again does not take over the unheard copy of the one before', async () => {
    const { tenant, host } = await proxiedTenant();
    host.freezeWatches({ resource: 'pods' });
    const outage = host.on({ resource: 'pods' }, { reset: true });
    host.on({ verb: 'create', resource: 'pods' }, { cutReply: true, times: 1 });
    const first = await tenant.pod('web');
    const { uid } = (await tenant.awaitCopy(first)).metadata;
    await world.virtual.delete(first, 0);
    const second = await tenant.pod('web');
    outage.release();

    const sourceUid = async () => (await tenant.copyOf(second))?.metadata.annotations['vcsync.io/uid'];
    await expect.poll(sourceUid).toBe(second.metadata.uid);
    expect((await tenant.copyOf(second)).metadata.uid).not.toBe(uid);
  });

  it('whose binding has landed unheard is not run again when its copy goes', async () => {
    const { tenant, virtual } = await proxiedTenant();
    const pod = await tenant.pod('web');
    const copy = await tenant.awaitCopy(pod);
    virtual.freezeWatches({ resource: 'pods' });
    virtual.on({ subresource: 'binding' }, { reset: true });
    virtual.on({ subresource: 'binding' }, { cutReply: true, times: 1 });
    await bind(world.host, copy);
    await expect.poll(async () => (await world.virtual.read(pod)).spec.nodeName).toBe('node-1');
    await world.host.delete(copy, 0);

    await expect.poll(async () => (await world.virtual.read(pod)).status.phase).toBe('Failed');
    expect((await tenant.writes()).host.filter((write) => write.startsWith('create pods'))).toHaveLength(1);
  });
});

describe('a claim', () => {
  it('whose copy was made unheard takes the copy with it', async () => {
    const { tenant, host } = await proxiedTenant();
    const resource = 'persistentvolumeclaims';
    host.freezeWatches({ resource });
    const outage = host.on({ resource }, { reset: true });
    host.on({ verb: 'create', resource }, { cutReply: true, times: 1 });
    const claim = await tenant.claim('data');
    await tenant.awaitCopy(claim);
    await world.virtual.delete(claim);
    outage.release();

    await expect
      .poll(async () => (await world.virtual.read(claim)).metadata.finalizers)
      .toEqual(['kubernetes.io/pvc-protection']);
    expect((await tenant.copyOf(claim)).metadata.deletionTimestamp).toBeDefined();
  });

  it('that is deleted before it has our finalizer gets no copy', async () => {
    const { tenant, virtual, syncer } = await proxiedTenant();
    const finalizer = virtual.hold({ verb: 'patch', resource: 'persistentvolumeclaims' }, { times: 1 });
    const claim = await tenant.claim('data');
    await expect.poll(() => finalizer.hits.length).toBe(1);
    await world.virtual.delete(claim);
    finalizer.release();
    await expect.poll(() => virtual.requests({ verb: 'get', name: 'data', status: 200 })).not.toEqual([]);
    await syncer.stop('SIGTERM');

    expect(await tenant.copies('pvc')).toEqual([]);
  });
});
