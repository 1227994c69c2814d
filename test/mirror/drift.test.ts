import { describe, expect, it } from 'vitest';
import { startWebhook } from '../support/webhook.js';
import { newTenant, NO_WRITES, useClusters } from '../support/world.js';

const world = useClusters({ host: {}, virtual: {} });

describe('drift on the host', () => {
  it('is reverted as it happens, and the Event names the field and the writer', async () => {
    const tenant = await newTenant(world);
    const source = await tenant.configMap('settings', { data: { mode: 'safe' } });
    const syncer = await tenant.run();
    const copy = await world.host.patch(await tenant.copyOf(source), { data: { mode: 'fast' } }, 'meddler');

    await expect.poll(async () => (await world.host.read(copy)).data).toEqual({ mode: 'safe' });
    await expect
      .poll(async () => world.virtual.events(source))
      .toMatchObject([{ reason: 'DriftReverted', message: 'data.mode changed by meddler on the host; reverted' }]);
    expect((await world.host.read(copy)).metadata.uid).toBe(copy.metadata.uid);
    expect((await syncer.fetch('/metrics')).text).toContain(
      `vcsync_drift_reverted_total{tenant="${tenant.name}",kind="ConfigMap"} 1`,
    );
  });

  it("is seen when it comes through a Secret's stringData", async () => {
    const tenant = await newTenant(world);
    const source = await tenant.secret('login', { stringData: { password: 'right-one' } });
    await tenant.sync();
    const { name, namespace } = (await tenant.copyOf(source)).metadata;
    await world.host.cluster.request({
      method: 'PATCH',
      path: `/api/v1/namespaces/${namespace}/secrets/${name}`,
      query: { fieldManager: 'meddler', force: 'true' },
      contentType: 'application/apply-patch+yaml',
      body: { apiVersion: 'v1', kind: 'Secret', metadata: { name }, stringData: { password: 'wrong-one', extra: 'x' } },
    });
    await tenant.sync();
    expect((await tenant.copyOf(source)).data).toEqual(source.data);
    await tenant.expectQuietRestart();
  });

  it('is reported once and left under onDrift: report, while changes at the source still arrive', async () => {
    const tenant = await newTenant(world);
    tenant.entry.toHost.configmaps.onDrift = 'report';
    const source = await tenant.configMap('settings', { data: { a: '1', b: '1' } });
    await tenant.sync();
    await world.host.patch(await tenant.copyOf(source), { data: { a: 'host' } }, 'meddler');

    expect(await tenant.sync()).toMatchObject({ changes: [], notes: [{ state: 'drifted', fields: ['data.a'] }] });
    await tenant.expectQuietRestart();
    await world.virtual.patch(source, { data: { b: '2' } });
    await tenant.sync();
    expect((await tenant.copyOf(source)).data).toEqual({ a: 'host', b: '2' });
    expect(await world.virtual.events(source)).toMatchObject([{ reason: 'Drifted', count: 1 }]);
  });

  it('is not what the host adds to metadata or appends to a list', async () => {
    const tenant = await newTenant(world);
    const source = await tenant.storageClass('efs', { mountOptions: ['tls'] });
    await tenant.sync();
    const metadata = { annotations: { 'host.example/cost': '3' }, labels: { audited: 'yes' } };
    await world.host.patch(await tenant.copyOf(source), { metadata, mountOptions: ['tls', 'iam'] }, 'host-controller');
    await tenant.expectQuietRestart();

    await world.virtual.patch(source, { mountOptions: ['ro', 'tls'] });
    await tenant.sync();
    expect(await tenant.copyOf(source)).toMatchObject({ metadata, mountOptions: ['ro', 'tls', 'iam'] });
    await tenant.expectQuietRestart();
  });

  it('stays in a field that is declared host-owned, and is repaired in the others', async () => {
    const tenant = await newTenant(world);
    tenant.entry.toHost.configmaps.hostOwned = ['data["ca.crt"]'];
    const source = await tenant.configMap('trust', { data: { 'ca.crt': 'placeholder', mode: 'strict' } });
    await tenant.sync();
    await world.host.patch(await tenant.copyOf(source), { data: { 'ca.crt': 'injected', mode: 'lax' } });
    await tenant.sync();
    expect((await tenant.copyOf(source)).data).toEqual({ 'ca.crt': 'injected', mode: 'strict' });
    await tenant.expectQuietRestart();
  });
});

describe('a fight', () => {
  it('with a webhook that rewrites every write costs one write for each change', async () => {
    const tenant = await newTenant(world);
    let calls = 0;
    await startWebhook(world.host, {
      resources: ['configmaps'],
      rule: () => ({ patch: [{ op: 'add', path: '/data/stamp', value: `${++calls}` }] }),
    });
    const source = await tenant.configMap('settings', { data: { stamp: 'mine', a: '1' } });
    const syncer = await tenant.run();
    await world.virtual.patch(source, { data: { a: '2' } });
    await expect.poll(async () => (await tenant.copyOf(source)).data.a).toBe('2');
    await syncer.stop('SIGTERM');

    expect((await tenant.writes()).host.filter((write) => write.includes('configmaps'))).toHaveLength(2);
    await tenant.expectQuietRestart();
  });

  it('with another controller slows down, and names the field and that controller', async () => {
    const tenant = await newTenant(world);
    const source = await tenant.configMap('settings', { data: { mode: 'safe' } });
    const syncer = await tenant.run();
    const copy = await tenant.copyOf(source);
    const mode = async () => (await world.host.read(copy)).data.mode;
    for (let round = 0; round < 3; round++) {
      await world.host.patch(copy, { data: { mode: 'fast' } }, 'rival-controller');
      await expect.poll(mode).toBe('safe');
    }
    await expect
      .poll(async () => (await world.virtual.events(source)).find(({ reason }) => reason === 'Contested')?.message)
      .toMatch(/data\.mode changed by rival-controller.*slowed down/);

    // The pause delays corrections, and does not end them.
    await world.host.patch(copy, { data: { mode: 'fast' } }, 'rival-controller');
    await expect.poll(mode).toBe('safe');
    expect(syncer.logs().filter(({ state }) => state === 'contested')).toHaveLength(1);
    expect((await world.virtual.events(source)).map(({ reason }) => reason).sort()).toEqual([
      'Contested',
      'DriftReverted',
    ]);
  });

  it('that a correction cannot win is reported as not converging, and is not repeated', async () => {
    const tenant = await newTenant(world);
    const source = await tenant.configMap('settings', { data: { mode: 'safe' } });
    await tenant.sync();
    await world.host.patch(await tenant.copyOf(source), { data: { mode: 'forced' } }, 'meddler');
    await startWebhook(world.host, {
      resources: ['configmaps'],
      rule: () => ({ patch: [{ op: 'add', path: '/data/mode', value: 'forced' }] }),
    });

    expect((await tenant.sync()).notes).toMatchObject([{ state: 'notConverging', fields: ['data.mode'] }]);
    await tenant.writes();
    expect((await tenant.sync()).notes).toMatchObject([{ state: 'notConverging' }]);
    expect(await tenant.writes()).toEqual(NO_WRITES);
  });
});

describe('a refusal by the host', () => {
  it('of a create gets one Event, holds up no other object, and ends when the host relents', async () => {
    const tenant = await newTenant(world);
    const webhook = await startWebhook(world.host, {
      resources: ['secrets'],
      rule: ({ object }) =>
        object.data?.password
          ? { deny: `"${atob(object.data.password)}" (${object.data.password}) is too weak` }
          : undefined,
    });
    const weak = await tenant.secret('weak', { stringData: { password: 'hunter2-value' } });
    const other = await tenant.secret('other', { stringData: { key: 'x' } });
    const syncer = await tenant.run();
    expect(await tenant.copyOf(other)).toBeDefined();
    const events = await world.virtual.events(weak);
    expect(events).toMatchObject([{ reason: 'Refused', message: expect.stringContaining('is too weak') }]);

    await webhook.remove();
    await tenant.awaitCopy(weak);
    expect(await world.virtual.events(weak)).toEqual(events);
    expect(JSON.stringify(events) + syncer.output.stderr).not.toMatch(new RegExp(`hunter2|${weak.data.password}`));
  });

  it('of a patch is not sent again by a restart, but is by --retry', async () => {
    const tenant = await newTenant(world);
    const source = await tenant.configMap('settings', { data: { a: '1' } });
    await tenant.sync();
    const webhook = await startWebhook(world.host, {
      resources: ['configmaps'],
      rule: () => ({ deny: 'frozen for the holidays' }),
    });
    await world.virtual.patch(source, { data: { a: '2' } });

    expect((await tenant.sync(1)).changes).toMatchObject([
      { action: 'refused', reason: expect.stringContaining('frozen for the holidays') },
    ]);
    await tenant.expectQuietRestart(1);
    await webhook.remove();
    await tenant.sync(0, '--retry');
    expect((await tenant.copyOf(source)).data).toEqual({ a: '2' });
  });
});
