import { describe, expect, it } from 'vitest';
import { newTenant, useClusters, type Tenant } from '../support/world.js';

const world = useClusters({ host: {}, virtual: {} });

const leaseOf = async ({ name }: Tenant) => world.host.get('leases', name, `vcsync.tenant.${name}`);
const holderOf = async (tenant: Tenant) => (await leaseOf(tenant))?.spec.holderIdentity;
const said = (replica: { logs: () => any[] }, text: string) => replica.logs().filter(({ msg }) => msg.includes(text));
const identityOf = async (replica: { logs: () => any[] }) => {
  await expect.poll(() => said(replica, 'took the Lease')).not.toEqual([]);
  return said(replica, 'took the Lease')[0].replica;
};
const syncWrites = async (tenant: Tenant) => {
  const { host, virtual } = await tenant.writes();
  return [...host, ...virtual].filter((write) => !write.includes(' leases '));
};

describe('replicas', () => {
  it('spread the tenants, and hand them over on SIGTERM without a write or a wait for the Lease', async () => {
    const tenants = await Promise.all([1, 2, 3, 4].map(async () => newTenant(world)));
    const [first] = tenants as [Tenant];
    first.config.tenants = tenants.map(({ entry }) => entry);
    // Far beyond the test's patience: only a handover can pass it.
    first.config.leaderElection = { leaseDuration: '10m' };
    await Promise.all(tenants.map(async (tenant) => tenant.configMap('one')));
    const a = await first.run();
    await Promise.all(tenants.map(syncWrites));

    const b = await first.start();
    const [ofA, ofB] = [await identityOf(a), await identityOf(b)];
    const holders = async () => (await Promise.all(tenants.map(holderOf))).sort();
    await expect.poll(holders).toEqual([ofA, ofA, ofB, ofB].sort());
    await expect.poll(async () => (await b.fetch('/readyz')).status).toBe(200);
    expect((await a.fetch('/metrics')).text.match(/^vcsync_leader\{.*\} 1$/gm)).toHaveLength(2);

    expect(await a.stop('SIGTERM')).toBe(0);
    await expect.poll(holders).toEqual([ofB, ofB, ofB, ofB]);
    await b.caughtUp();
    expect((await Promise.all(tenants.map(syncWrites))).flat()).toEqual([]);
    for (const tenant of tenants) await tenant.awaitCopy(await tenant.configMap('two'));
    expect(await b.stop('SIGTERM')).toBe(0);
    expect(await holders()).toEqual(['', '', '', '']);
  });

  it('take over from one that was killed, with exactly the rights that rbac prints', async () => {
    const tenant = await newTenant(world);
    tenant.config.leaderElection = { leaseDuration: '4s' };
    const a = await tenant.run();
    const b = await tenant.start();
    await expect.poll(async () => (await b.fetch('/readyz')).status).toBe(200);
    await a.stop();
    await tenant.awaitCopy(await tenant.configMap('one'));
    expect(await holderOf(tenant)).toBe(await identityOf(b));
    await b.stop('SIGTERM');
    expect((await tenant.command('teardown', '--tenant', tenant.name, '--yes')).status).toBe(0);
    expect(await leaseOf(tenant)).toBeUndefined();
  });

  it('send nothing that was due when they were frozen past the Lease', async () => {
    const tenant = await newTenant(world);
    tenant.config.leaderElection = { leaseDuration: '4s' };
    const direct = tenant.config.host.kubeconfig;
    const proxy = await tenant.proxy('host');
    const a = await tenant.run();
    // A write that waits out a Retry-After is due at the moment of waking.
    const throttle = proxy.on({ verb: 'create', resource: 'configmaps' }, { status: 429, retryAfterSeconds: 3 });
    const one = await tenant.configMap('one');
    await expect.poll(() => throttle.hits[0]?.status).toBe(429);
    a.child.kill('SIGSTOP');

    tenant.config.host.kubeconfig = direct;
    const b = await tenant.run();
    await tenant.awaitCopy(one);
    await world.virtual.delete(one);
    await expect.poll(async () => tenant.copyOf(one)).toBeUndefined();
    await tenant.awaitCopy(await tenant.configMap('two'));
    proxy.heal();
    proxy.clearRequests();
    a.child.kill('SIGCONT');
    await expect.poll(() => said(a, 'stopped writing')).not.toEqual([]);
    await expect.poll(async () => (await a.fetch('/readyz')).status).toBe(200);
    expect(proxy.requests((request) => request.write && request.resource !== 'leases')).toEqual([]);
    expect(await holderOf(tenant)).toBe(await identityOf(b));
    await proxy.close();
  });

  it('stop when the Lease cannot be renewed or is taken, and go on once they hold it again', async () => {
    const tenant = await newTenant(world);
    tenant.config.leaderElection = { leaseDuration: '3s' };
    const proxy = await tenant.proxy('host');
    const run = await tenant.run();
    const refusal = proxy.on({ verb: 'patch', resource: 'leases' }, { status: 500 });
    const metrics = async () => (await run.fetch('/metrics')).text;
    await expect.poll(() => refusal.hits).not.toEqual([]);
    await expect.poll(metrics).toContain(`vcsync_leader{tenant="${tenant.name}"} 0`);
    await expect.poll(() => said(run, 'not renewed in time')).not.toEqual([]);
    const one = await tenant.configMap('one');
    const { length } = refusal.hits;
    await expect.poll(() => refusal.hits.length).toBeGreaterThan(length + 1);
    expect(await tenant.copyOf(one)).toBeUndefined();
    refusal.release();
    await tenant.awaitCopy(one);

    await world.host.patch(await leaseOf(tenant), { spec: { holderIdentity: 'other', leaseDurationSeconds: 600 } });
    await expect.poll(metrics).toContain(`vcsync_leader{tenant="${tenant.name}"} 0`);
    await world.host.patch(await leaseOf(tenant), { spec: { holderIdentity: '' } });
    await tenant.awaitCopy(await tenant.configMap('two'));
    await proxy.close();
  });
});
