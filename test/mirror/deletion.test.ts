import { describe, expect, it } from 'vitest';
import { vcsync } from '../support/program.js';
import { newTenant, useClusters, type Tenant } from '../support/world.js';

const world = useClusters({ host: {}, virtual: {}, other: { dedicated: true } });

const many = async (tenant: Tenant, count: number) =>
  Promise.all(Array.from({ length: count }, async (_, i) => tenant.configMap(`c${i}`, { data: { a: '1' } })));
const uids = async (tenant: Tenant) => (await tenant.copies('cm')).map(({ metadata }) => metadata.uid);
const resume = async (tenant: Tenant, stdin: string) =>
  vcsync(['resume', '-c', await tenant.grantedFile(), '--tenant', tenant.name], { stdin });

describe('a copy', () => {
  it('goes when its source is deleted or deselected, by UID and after a live read', async () => {
    const tenant = await newTenant(world);
    const proxy = await tenant.proxy('virtual');
    const [deleted, deselected] = await many(tenant, 2);
    // The syncer must find the copies in its list. A late watch event of its own create would cause one more read.
    await tenant.sync();
    await tenant.run();
    const before = await uids(tenant);
    await world.virtual.delete(deleted);
    await world.virtual.patch(deselected, { metadata: { labels: { case: null } } });

    await expect.poll(async () => tenant.copies('cm')).toEqual([]);
    const deletes = (await world.host.plane.writes(tenant.name)).filter(({ verb }) => verb === 'delete');
    expect(deletes.map(({ body }: any) => body.preconditions.uid).sort()).toEqual(before.sort());
    expect(
      proxy
        .requests({ verb: 'get', resource: 'configmaps' })
        .map(({ name }) => name)
        .sort(),
    ).toEqual(['c0', 'c1']);
  });

  it('stays under prune: false, and when its kind is turned off', async () => {
    const tenant = await newTenant(world);
    const sources = [await tenant.configMap('kept'), await tenant.secret('kept')];
    await tenant.sync();
    for (const source of sources) await world.virtual.delete(source);
    tenant.entry.toHost.configmaps.prune = false;
    tenant.entry.toHost.secrets = false;
    await tenant.expectQuietRestart();
    for (const source of sources) expect(await tenant.copyOf(source)).toBeDefined();
  });

  it('that is deleted on the host is made again, and the source is untouched', async () => {
    const tenant = await newTenant(world);
    const source = await tenant.secret('login', { stringData: { password: 'x' } });
    await tenant.run();
    const copy = await tenant.copyOf(source);
    await world.host.delete(copy);
    expect((await tenant.awaitCopy(source)).metadata.uid).not.toBe(copy.metadata.uid);
    expect((await tenant.writes()).virtual).toEqual([]);
  });

  it('is kept and linked again when its source comes back with a new UID', async () => {
    const tenant = await newTenant(world);
    const first = await tenant.configMap('settings', { data: { a: '1' } });
    await tenant.sync();
    const before = await uids(tenant);
    await world.virtual.delete(first);
    const second = await tenant.configMap('settings', { data: { b: '2' } });
    await tenant.sync();
    const copy = await tenant.copyOf(second);
    expect([[copy.metadata.uid], copy.data, copy.metadata.annotations['vcsync.io/uid']]).toEqual([
      before,
      { b: '2' },
      second.metadata.uid,
    ]);
  });
});

describe('an outage', () => {
  const listOf = (resource: string) => ({ verb: 'list', resource });

  it.each([1, 3, 30])(
    'in which a list of %i objects comes back wrongly empty deletes nothing, and sets no brake',
    async (count) => {
      const tenant = await newTenant(world);
      const proxy = await tenant.proxy('virtual');
      const [last] = (await many(tenant, count)).sort(
        (a, b) => b.metadata.resourceVersion - a.metadata.resourceVersion,
      );
      await tenant.sync();
      await tenant.writes();
      const empty = proxy.on(listOf('configmaps'), {
        body: {
          kind: 'ConfigMapList',
          apiVersion: 'v1',
          metadata: { resourceVersion: last.metadata.resourceVersion },
          items: [],
        },
      });

      expect((await tenant.sync(1)).errors).toEqual([expect.stringContaining('nothing is deleted')]);
      expect((await tenant.writes()).host).toEqual([]);
      empty.release();
      await tenant.expectQuietRestart();
    },
  );

  it("in which one kind's list fails holds back every orphan, and the other kinds keep syncing", async () => {
    const tenant = await newTenant(world);
    const proxy = await tenant.proxy('virtual');
    const [orphan, edited, deleted] = await many(tenant, 3);
    const storageClass = await tenant.storageClass('efs');
    await tenant.sync();
    await world.virtual.delete(orphan);
    const failure = proxy.on(({ path }) => path.includes('storage.k8s.io'), { status: 503 });
    await tenant.sync(1);
    const syncer = await tenant.start();

    await world.virtual.patch(edited, { data: { a: '2' } });
    await expect.poll(async () => (await tenant.copyOf(edited)).data.a).toBe('2');
    await world.virtual.delete(deleted);
    await expect.poll(async () => tenant.copyOf(deleted)).toBeUndefined();
    expect(await tenant.copyOf(orphan)).toBeDefined();
    expect((await syncer.fetch('/readyz')).status).toBe(503);

    failure.release();
    await expect.poll(async () => tenant.copyOf(orphan)).toBeUndefined();
    expect(await tenant.copyOf(storageClass)).toBeDefined();
    expect((await syncer.fetch('/readyz')).status).toBe(200);
  });

  it("in which one kind's cache fills late deletes nothing, not even what only that kind refers to", async () => {
    const tenant = await newTenant(world);
    const proxy = await tenant.proxy('virtual');
    tenant.entry.toHost.secrets = {};
    await tenant.secret('key');
    await tenant.storageClass('ceph', { parameters: { secretName: 'key', secretNamespace: tenant.name } });
    await tenant.sync();
    await tenant.writes();
    const slow = proxy.hold(listOf('storageclasses'));
    const marker = await tenant.configMap('marker');
    const syncer = await tenant.start();

    const copy = await tenant.awaitCopy(marker);
    slow.release();
    await syncer.caughtUp();
    expect((await tenant.writes()).host).toEqual([`create configmaps ${copy.metadata.name}`]);
  });

  it('of the host is retried, marks nothing as failed, and loses nothing', async () => {
    const tenant = await newTenant(world);
    const proxy = await tenant.proxy('host');
    const [edited, deleted] = await many(tenant, 2);
    const syncer = await tenant.run();
    const outage = proxy.on(() => true, { status: 500 });
    await world.virtual.patch(edited, { data: { a: '2' } });
    await world.virtual.delete(deleted);
    await expect.poll(() => outage.hits.length).toBeGreaterThan(5);
    expect(await tenant.copies('cm')).toHaveLength(2);

    outage.release();
    await expect.poll(async () => tenant.copies('cm')).toMatchObject([{ data: { a: '2' } }]);
    expect((await tenant.writes()).virtual).toEqual([]);
    expect(syncer.logs().filter(({ state }) => state !== undefined)).toEqual([]);
  });

  it('that cuts the reply to a create leaves one copy', async () => {
    const tenant = await newTenant(world);
    const proxy = await tenant.proxy('host');
    const source = await tenant.configMap('settings');
    const cut = proxy.on({ verb: 'create', resource: 'configmaps' }, { cutReply: true, times: 1 });
    await tenant.sync();
    expect([cut.hits.length, (await tenant.copies('cm')).length, await world.virtual.events(source)]).toEqual([
      1,
      1,
      [],
    ]);
    await tenant.expectQuietRestart();
  });

  it('of a watch, mute or expired, is recovered from, and readiness tells the truth meanwhile', async () => {
    const tenant = await newTenant(world);
    const proxy = await tenant.proxy('virtual');
    tenant.entry.watchTimeout = '1s';
    const [source] = await many(tenant, 1);
    const syncer = await tenant.run();
    const breaks = [
      () => proxy.freezeWatches({ resource: 'configmaps' }),
      () => proxy.breakWatches(410, { resource: 'configmaps' }),
    ];
    for (const [round, breakWatch] of breaks.entries()) {
      const relist = proxy.hold(listOf('configmaps'));
      // A watch that is being renewed just then is missed, so this goes on until one is caught.
      await expect.poll(() => (breakWatch(), relist.hits.length)).toBeGreaterThan(0);
      await world.virtual.patch(source, { data: { a: `round ${round}` } });
      expect((await syncer.fetch('/readyz')).status).toBe(503);
      relist.release();
      await expect.poll(async () => (await tenant.copyOf(source)).data.a).toBe(`round ${round}`);
      await expect.poll(async () => (await syncer.fetch('/readyz')).status).toBe(200);
    }
  });
});

describe('the brake', () => {
  it('holds deletes and overwrites when a start finds most copies orphaned, until resume is confirmed', async () => {
    const tenant = await newTenant(world);
    const [edited, ...lost] = await many(tenant, 23);
    await tenant.sync();
    const before = await uids(tenant);
    await Promise.all(lost.map(async (source) => world.virtual.delete(source)));
    await world.virtual.patch(edited, { data: { a: 'old' } });

    expect((await tenant.sync(3)).changes[0].reason).toContain('22 of 23 copies');
    const events = await world.virtual.list('events', 'default');
    expect(events.filter(({ message }) => message.includes(tenant.name))).toMatchObject([{ reason: 'BrakeSet' }]);
    await tenant.expectQuietRestart(3);
    const declined = await resume(tenant, 'n\n');
    expect(declined.status).toBe(3);
    expect(declined.stdout.match(/^ {2}delete /gm)).toHaveLength(22);
    expect(declined.stdout).toMatch(/overwrite .*c0 .*data\.a/);
    await tenant.sync(3);
    expect([await uids(tenant), (await tenant.copyOf(edited)).data]).toEqual([before, { a: '1' }]);

    expect((await resume(tenant, 'yes\n')).status).toBe(0);
    await tenant.sync();
    expect(await tenant.copies('cm')).toMatchObject([{ data: { a: 'old' } }]);
    await tenant.expectQuietRestart();

    // The consent is spent.
    const next = await Promise.all(Array.from({ length: 21 }, async (_, i) => tenant.secret(`s${i}`)));
    await tenant.sync();
    await Promise.all(next.map(async (source) => world.virtual.delete(source)));
    await tenant.sync(3);
  });

  it('is released under a running syncer whose first reads of the record fail', async () => {
    const tenant = await newTenant(world);
    tenant.entry.brake = { count: 1 };
    const lost = await many(tenant, 3);
    await tenant.sync();
    await Promise.all(lost.map(async (source) => world.virtual.delete(source)));
    const direct = tenant.config.host.kubeconfig;
    const proxy = await tenant.proxy('host');
    const process = await tenant.run();
    const fault = proxy.on({ verb: 'get', resource: 'secrets' }, { status: 500 });
    tenant.config.host.kubeconfig = direct;
    expect((await resume(tenant, 'yes\n')).status).toBe(0);
    await expect.poll(() => process.logs().map(({ level }) => level)).toContain('error');
    expect(await tenant.copies('cm')).toHaveLength(3);
    fault.release();
    await expect.poll(async () => tenant.copies('cm')).toEqual([]);
  });

  it('spends the consent with the last delete, though the watch has not shown it', async () => {
    const tenant = await newTenant(world);
    tenant.entry.brake = { count: 1 };
    const proxy = await tenant.proxy('host');
    const lost = await many(tenant, 3);
    await tenant.sync();
    await Promise.all(lost.map(async (source) => world.virtual.delete(source)));
    await tenant.sync(3);
    await resume(tenant, 'yes\n');

    const deletes = proxy.hold({ verb: 'delete' });
    const syncing = tenant.sync();
    await expect.poll(() => deletes.hits.length && proxy.openWatches({ resource: 'configmaps' }).length).toBeTruthy();
    proxy.freezeWatches({ resource: 'configmaps' });
    deletes.release();
    await syncing;
    expect(await tenant.copies('cm')).toEqual([]);
    await tenant.expectQuietRestart();
  });

  it.each([
    { brake: {}, copies: 20, lost: 20, status: 0 },
    { brake: { count: 2 }, copies: 6, lost: 3, status: 0 },
    { brake: { count: 2 }, copies: 5, lost: 3, status: 3 },
    { brake: { count: 2, fraction: 0.1 }, copies: 6, lost: 3, status: 3 },
  ])('with $brake and $lost of $copies lost gives exit status $status', async ({ brake, copies, lost, status }) => {
    const tenant = await newTenant(world);
    tenant.entry.brake = brake;
    const sources = await many(tenant, copies);
    await tenant.sync();
    await Promise.all(sources.slice(0, lost).map(async (source) => world.virtual.delete(source)));
    await tenant.sync(status);
    expect(await tenant.copies('cm')).toHaveLength(status === 0 ? copies - lost : copies);
  });

  it('is not set by deletions that a watch saw', async () => {
    const tenant = await newTenant(world);
    const sources = await many(tenant, 25);
    await tenant.run();
    await Promise.all(sources.map(async (source) => world.virtual.delete(source)));
    await expect.poll(async () => tenant.copies('cm')).toEqual([]);
  });

  it('holds while the kubeconfig leads to another cluster, and lifts when that is put right', async () => {
    const tenant = await newTenant(world);
    await many(tenant, 2);
    await tenant.sync();
    const copies = await tenant.copies('cm');
    await world.other.createNamespace(tenant.name);
    await world.other.create({
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { name: 'c0', namespace: tenant.name, labels: tenant.selector.matchLabels },
    });
    const { kubeconfig } = tenant.entry;
    tenant.entry.kubeconfig = world.other.plane.kubeconfig;

    expect((await tenant.sync(3)).warnings).toEqual([expect.stringContaining('another one than before')]);
    expect(await tenant.copies('cm')).toEqual(copies);
    tenant.entry.kubeconfig = kubeconfig;
    expect(await tenant.sync()).toMatchObject({ unchanged: 2, changes: [] });
  });

  it('holds when the cluster is wiped under a running syncer, which goes on once it is released', async () => {
    const tenant = await newTenant({ ...world, virtual: world.other });
    await many(tenant, 2);
    const syncer = await tenant.run();
    const copies = await tenant.copies('cm');
    await world.other.plane.wipe();

    await expect.poll(() => syncer.logs().some(({ msg }) => msg.includes('was wiped'))).toBe(true);
    await expect.poll(async () => (await syncer.fetch('/readyz')).status).toBe(200);
    expect((await syncer.fetch('/metrics')).text).toContain(`vcsync_brake_set{tenant="${tenant.name}"} 1`);
    expect(await tenant.copies('cm')).toEqual(copies);
    expect((await tenant.command('resume', '--tenant', tenant.name, '--yes')).status).toBe(0);
    await expect.poll(async () => tenant.copies('cm')).toEqual([]);
  });
});

describe('Secrets that nothing refers to', () => {
  it('are listed and watched by name only, and never read', async () => {
    const tenant = await newTenant(world);
    const proxy = await tenant.proxy('virtual');
    tenant.entry.toHost.secrets = {};
    await tenant.secret('large', { stringData: { blob: 'x'.repeat(500_000) } });
    await tenant.sync();
    const requests = proxy.requests({ resource: 'secrets' });
    expect(requests.map(({ verb, headers }) => [verb, headers.accept?.includes('PartialObjectMetadata')])).toEqual([
      ['list', true],
      ['watch', true],
    ]);
    expect(await tenant.copies('secrets')).toEqual([]);
  });
});
