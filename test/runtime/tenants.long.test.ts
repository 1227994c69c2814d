import { readFileSync } from 'node:fs';
import { describe, expect, it, onTestFinished } from 'vitest';
import { startProxy } from '../support/proxy.js';
import { newTenant, useClusters } from '../support/world.js';

const world = useClusters({ host: {}, virtual: {} });

async function proxyTo(api: typeof world.host) {
  const proxy = await startProxy(api.plane);
  onTestFinished(async () => proxy.close());
  return proxy;
}

async function neighbours() {
  const [a, b] = await Promise.all([newTenant(world), newTenant(world)]);
  a.config.tenants.push(b.entry);
  return [a, b] as const;
}

describe('tenants in one process', () => {
  it('share one watch of each kind of copy, and the schemas', async () => {
    const [a, b] = await neighbours();
    // One watch for several tenants spans their namespaces, which the printed Roles do not allow.
    a.useHostAdmin();
    const host = await a.proxy('host');
    await a.run();
    for (const tenant of [a, b]) {
      const source = await tenant.configMap('one', { data: { mode: 'wanted' } });
      await world.host.patch(await tenant.awaitCopy(source), { data: { mode: 'drifted' } });
      await expect.poll(async () => (await tenant.copyOf(source)).data).toEqual({ mode: 'wanted' });
    }
    expect(host.openWatches({ resource: 'configmaps' })).toHaveLength(1);
    expect(host.requests({ path: '/openapi/v3/api/v1' })).toHaveLength(1);
  });

  it('are not held up by one whose writes hang or whose watch is dead, and health names that watch', async () => {
    const [a, b] = await neighbours();
    const [host, virtual] = [await proxyTo(world.host), await proxyTo(world.virtual)];
    a.config.concurrency = 4;
    Object.assign(b.entry, {
      kubeconfig: virtual.kubeconfig,
      host: { kubeconfig: host.kubeconfig, requestTimeout: '1h' },
    });
    const run = await a.run();
    const hung = host.hold({ write: true });
    await Promise.all([1, 2, 3, 4, 5, 6].map(async (index) => b.configMap(`burst-${index}`)));
    await expect.poll(() => hung.hits.length).toBeGreaterThan(1);
    await a.awaitCopy(await a.configMap('one'));

    virtual.on({ resource: 'secrets' }, { status: 500 });
    virtual.breakWatches('reset', { resource: 'secrets' });
    const dead = `${b.name}: no watch of secrets in the cluster of ${b.name}\n`;
    await expect.poll(async () => run.fetch('/readyz')).toEqual({ status: 503, text: `not ready: ${b.name}\n${dead}` });
    expect(await run.fetch('/healthz')).toEqual({ status: 200, text: `ok\n${dead}` });
    expect((await run.fetch(`/readyz/${a.name}`)).status).toBe(200);
    expect((await run.fetch('/readyz/nobody')).status).toBe(404);
    await a.awaitCopy(await a.secret('two'));
    expect(await run.stop('SIGTERM')).toBe(0);
  });

  it('all stop at SIGTERM, though the cluster of one never sends its schema', async () => {
    const [a, b] = await neighbours();
    const host = await proxyTo(world.host);
    b.entry.host = { kubeconfig: host.kubeconfig, requestTimeout: '1h' };
    const hung = host.hold(({ path }) => path.startsWith('/openapi'));
    await b.configMap('one');
    const run = await a.start();
    await expect.poll(() => hung.hits).not.toEqual([]);
    expect(await run.stop('SIGTERM')).toBe(0);
  });

  it.each([
    ['objects', { objects: 2 }],
    ['bytes', { bytes: '25Ki' }],
  ])('go on while one is past its limit of %s, which is told so and loses nothing', async (limit, limits) => {
    const [a, b] = await neighbours();
    b.entry.limits = limits;
    const data = { text: 'x'.repeat(10_000) };
    const [first] = [await b.configMap('one', { data }), await b.configMap('two', { data })];
    const run = await a.run();
    const third = await b.configMap('three', { data });
    const events = async () => (await world.virtual.list('events', 'default')).map(({ message }) => message).join('\n');
    await expect.poll(events).toMatch(new RegExp(`${b.name} is past its limit of \\d+ ${limit}.*limits.${limit}`));
    await a.awaitCopy(await a.configMap('one'));
    expect(await b.copies('configmaps')).toHaveLength(2);
    const status = await a.command('status', '--tenant', b.name);
    expect([status.status, status.stdout + status.stderr]).toEqual([1, expect.stringContaining(`limits.${limit}`)]);

    await world.virtual.delete(first);
    await b.awaitCopy(third);
    await expect.poll(async () => (await run.fetch('/readyz')).status).toBe(200);
  });
});

describe('metrics', () => {
  it('count writes, skips, replaces and blocks, and have all that the alerts and the dashboard read', async () => {
    const tenant = await newTenant(world);
    const efs = await tenant.storageClass('efs', { parameters: { gid: '1' } });
    await tenant.configMap('one');
    await tenant.sync();
    await world.virtual.delete(efs);
    await tenant.storageClass('efs', { parameters: { gid: '2' } });
    const taken = await tenant.storageClass('taken');
    await world.host.create({ ...taken, metadata: { name: taken.metadata.name } });
    const run = await tenant.run();
    await tenant.awaitCopy(await tenant.secret('two'));
    const metrics = async () => (await run.fetch('/metrics')).text.replaceAll(`tenant="${tenant.name}"`, 'T');
    await expect.poll(metrics).toContain('vcsync_replaces_total{T,kind="StorageClass",strategy="recreate"} 1');
    const text = await metrics();
    expect(text).toContain('vcsync_writes_total{T,cluster="host",verb="delete",outcome="ok"} 1');
    expect(text).toContain('vcsync_skipped_writes_total{T,kind="ConfigMap"} 1');
    expect(text).toMatch(/^vcsync_lag_seconds_count\{T\} [1-9]/m);
    expect(text).toContain('vcsync_blocked_objects{T} 0');
    await run.stop();

    tenant.entry.toHost.storageclasses.naming = 'keep';
    expect((await (await tenant.run()).fetch('/metrics')).text).toMatch(/^vcsync_blocked_objects\{.*\} 1$/m);
    for (const file of [
      'config/monitoring/alerts.yaml',
      'config/monitoring/dashboard.json',
      'docs/reference/monitoring.md',
    ]) {
      const names = readFileSync(file, 'utf8').match(/vcsync_[a-z_]+/g)!;
      expect(names.filter((name) => !text.includes(`# TYPE ${name.replace(/_bucket$/, '')} `))).toEqual([]);
    }
  });
});
