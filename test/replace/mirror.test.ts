import { describe, expect, it } from 'vitest';
import { parse as parseYaml } from 'yaml';
import { RecordStore } from '../../src/converge/record/store.js';
import { spawnVcsync, vcsync } from '../support/program.js';
import { startWebhook } from '../support/webhook.js';
import { newTenant, useClusters, type Tenant } from '../support/world.js';
import { always, realWrites } from './bundle.js';

const world = useClusters({ host: { controllerManager: ['garbagecollector'] }, virtual: {} });
const base64 = (text: string) => Buffer.from(text).toString('base64');
const hostWrites = async (tenant: Tenant) => realWrites((await tenant.writes()).host);

/** A source that can still be edited, with a copy that the host has frozen: `data` differs, and so does a label. */
async function withFrozenCopy(tenant: Tenant, id = 'settings') {
  const source = await tenant.configMap(id, { data: { a: '1' } });
  await tenant.sync();
  const copy = await world.host.patch(await tenant.copyOf(source), { immutable: true }, 'host-admin');
  await world.virtual.patch(source, { metadata: { labels: { tier: 'gold' } }, data: { a: '2' } });
  await tenant.writes();
  return { source, copy, name: copy.metadata.name };
}

async function tenantWith(rules: any) {
  const tenant = await newTenant(world);
  Object.assign(tenant.config, rules);
  tenant.entry.toHost.configmaps.hostOwned = ['immutable'];
  return tenant;
}

describe('an immutable field of a copy', () => {
  it('is blocked with no rule, reported once, and freed by pasting the rule from the report', async () => {
    const tenant = await tenantWith({});
    const { source, copy, name } = await withFrozenCopy(tenant);

    const { changes } = await tenant.sync(3);
    expect(changes).toMatchObject([{ action: 'blocked', fields: ['data.a'] }]);
    expect(await world.host.read(copy)).toEqual(copy);
    await tenant.expectQuietRestart(3);
    expect(await world.virtual.events(source)).toMatchObject([
      { reason: 'Blocked', count: 1, message: changes[0].reason },
    ]);

    tenant.config.replaceRules = parseYaml(changes[0].reason.split('replaceRules: ')[1]);
    await tenant.sync();
    expect(await hostWrites(tenant)).toEqual([`delete configmaps ${name}`, `create configmaps ${name}`]);
  });

  it('keeps its live value under ignore, and is still seen when the rule changes', async () => {
    const tenant = await tenantWith(always('ignore'));
    const { copy, name } = await withFrozenCopy(tenant);

    expect(await tenant.sync()).toMatchObject({
      changes: [{ action: 'patch', fields: ['metadata.labels.tier'] }],
      notes: [{ state: 'ignored', fields: ['data.a'] }],
    });
    const metadata = { uid: copy.metadata.uid, labels: { tier: 'gold' } };
    expect(await world.host.read(copy)).toMatchObject({ metadata, data: { a: '1' } });
    await tenant.expectQuietRestart();

    Object.assign(tenant.config, always('block'));
    expect((await tenant.sync(3)).changes).toMatchObject([
      { fields: ['data.a'], reason: expect.stringContaining('a rule blocks it') },
    ]);
    Object.assign(tenant.config, always('recreate'));
    await tenant.sync();
    expect(await hostWrites(tenant)).toEqual([`delete configmaps ${name}`, `create configmaps ${name}`]);
    expect((await world.host.read(copy)).data).toEqual({ a: '2' });
  });

  it.each([
    ['recreate', 'Background'],
    ['orphan', 'Orphan'],
  ])(
    'is changed by %s: validated, recorded, deleted by UID, and made with what the host had added',
    async (strategy, propagationPolicy) => {
      const tenant = await tenantWith(always(strategy));
      const { source, copy, name } = await withFrozenCopy(tenant);
      const owner = await world.host.create({
        apiVersion: 'v1',
        kind: 'ConfigMap',
        metadata: { name: 'owner', namespace: tenant.name },
      });
      const added = {
        labels: { team: 'x' },
        annotations: { 'host.example/note': 'y' },
        ownerReferences: [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'owner', uid: owner.metadata.uid }],
      };
      await world.host.patch(copy, { metadata: added }, 'host-admin');

      expect((await tenant.sync()).changes).toMatchObject([{ action: 'replace', strategy, fields: ['data.a'] }]);
      const record = `update secrets vcsync.tenant.${tenant.name}`;
      const { host } = await tenant.writes();
      expect(host.slice(-5)).toEqual([
        `dry create configmaps ${name}`,
        record,
        `delete configmaps ${name}`,
        `create configmaps ${name}`,
        record,
      ]);
      const deletion = (await world.host.plane.writes(tenant.name)).find(({ verb }) => verb === 'delete');
      expect(deletion?.body).toMatchObject({ propagationPolicy, preconditions: { uid: copy.metadata.uid } });
      expect(await world.host.read(copy)).toMatchObject({ metadata: added, data: { a: '2' }, immutable: true });
      expect((await world.virtual.events(source)).map(({ reason }) => reason)).toEqual(['Replaced']);
      await tenant.expectQuietRestart();
    },
  );

  it('is changed by create-first under a new name, which the running syncer follows until the source goes', async () => {
    const tenant = await tenantWith(always('create-first'));
    const { source, name } = await withFrozenCopy(tenant);
    await tenant.run();

    const successor = (await tenant.copyOf(source)).metadata.name;
    expect(successor).toMatch(new RegExp(`^${name}-[a-z2-7]{11}$`));
    await world.virtual.patch(source, { metadata: { labels: { tier: 'silver' } } });
    await expect.poll(async () => (await tenant.copyOf(source)).metadata.labels.tier).toBe('silver');
    await world.virtual.delete(source);
    await expect.poll(async () => tenant.copies('configmaps')).toEqual([]);
    expect(await hostWrites(tenant)).toEqual([
      `create configmaps ${successor}`,
      `delete configmaps ${name}`,
      `patch configmaps ${successor}`,
      `delete configmaps ${successor}`,
    ]);
  });

  it('gets a new name by create-first, though it was made again under the one that its new fields call for', async () => {
    const tenant = await tenantWith(always('create-first'));
    const { source } = await withFrozenCopy(tenant);
    const remake = async (a: string) => {
      await world.virtual.delete(await world.virtual.read(source));
      await tenant.configMap(source.metadata.name, { data: { a }, immutable: true });
      await tenant.sync();
      return tenant.copyOf(source);
    };
    const first = await remake('first');
    await world.host.delete(first);
    expect((await remake('other')).metadata.name).toBe(first.metadata.name);
    await remake('first');
    expect(await tenant.copies('configmaps')).toMatchObject([{ data: { a: 'first' } }]);
    await tenant.expectQuietRestart();
  });

  it('is not made again under its create-first name once the record has dropped that name unheard', async () => {
    const tenant = await tenantWith(always('create-first'));
    const { source, name } = await withFrozenCopy(tenant);
    const proxy = await tenant.proxy('host');
    await tenant.run();
    await expect.poll(() => proxy.openWatches({ resource: 'secrets' }).length).toBe(2);
    proxy.freezeWatches({ resource: 'secrets' });
    const remake = async () => tenant.configMap(source.metadata.name, { data: { a: 'again' } });
    proxy.on({ verb: 'update', resource: 'secrets' }, { times: 1, after: remake, cutReply: true });

    await world.virtual.delete(source);
    await expect.poll(async () => tenant.copies('configmaps')).toMatchObject([{ data: { a: 'again' } }]);
    expect((await tenant.copyOf(source)).metadata.name).toBe(name);
  });

  it('is not made again under a create-first name that only an older version of the record has', async () => {
    const tenant = await tenantWith(always('create-first'));
    const { source, name } = await withFrozenCopy(tenant);
    const proxy = await tenant.proxy('host');
    await tenant.run();
    await expect.poll(() => proxy.openWatches({ resource: 'secrets' }).length).toBe(2);
    proxy.freezeWatches({ resource: 'secrets' });
    const record = new RecordStore(world.host.cluster, {
      namespace: tenant.name,
      name: `vcsync.tenant.${tenant.name}`,
    });
    await record.load();
    await record.update((draft) => (draft.names = {}));
    await tenant.writes();

    await world.host.delete(await tenant.copyOf(source));
    await tenant.awaitCopy(source);
    expect(await hostWrites(tenant)).toEqual([`create configmaps ${name}`]);
  });
});

describe('a replace of a copy', () => {
  it('whose delete is denied is reported, and a restart does not send it again', async () => {
    const tenant = await tenantWith(always('recreate'));
    const { copy } = await withFrozenCopy(tenant);
    const hook = await startWebhook(world.host, {
      resources: ['configmaps'],
      operations: ['DELETE'],
      rule: () => ({ deny: 'not today' }),
    });
    expect((await tenant.sync(1)).changes).toMatchObject([
      { action: 'refused', reason: expect.stringContaining('not today') },
    ]);
    await tenant.expectQuietRestart(1);

    await hook.remove();
    await tenant.sync(0, '--retry');
    expect((await world.host.read(copy)).data).toEqual({ a: '2' });
  });

  it.each(['recreate', 'create-first'])(
    'by %s ends well though the syncer is killed after every write',
    async (strategy) => {
      const tenant = await tenantWith(always(strategy));
      const { copy } = await withFrozenCopy(tenant);
      await world.host.patch(copy, { metadata: { labels: { team: 'x' } } });
      const proxy = await tenant.proxy('host');

      for (let step = 0; step < 4; step++) {
        proxy.on({ write: true }, { times: 1, after: async () => process.stop('SIGKILL') });
        const process = spawnVcsync(['run', '-c', await tenant.grantedFile()]);
        await process.exited;
      }
      expect((await hostWrites(tenant)).map((write) => write.split(' ')[0]).sort()).toEqual(['create', 'delete']);
      expect(await tenant.copies('configmaps')).toMatchObject([
        { metadata: { labels: { team: 'x' } }, data: { a: '2' } },
      ]);
      await tenant.expectQuietRestart();
    },
  );
});

describe('a source that was deleted and made again', () => {
  async function remade(tenant: Tenant) {
    const make = async (value: string) => [
      await tenant.storageClass('efs', { parameters: { gid: value } }),
      await tenant.configMap('frozen', { immutable: true, data: { a: value } }),
      await tenant.secret('typed', { type: `example.test/v${value}`, stringData: { key: 'constant' } }),
      await tenant.configMap('plain', { data: { a: value } }),
    ];
    const sources = await make('1');
    await tenant.sync();
    const uids = async () => Promise.all(sources.map(async (source) => (await tenant.copyOf(source)).metadata.uid));
    const before = await uids();
    for (const source of sources) await world.virtual.delete(source);
    await make('2');
    return { sources, kept: async () => (await uids()).map((uid) => before.includes(uid)) };
  }

  it('is followed with no rule, by a replace only where a patch will not do', async () => {
    const tenant = await newTenant(world);
    const { sources, kept } = await remade(tenant);
    await tenant.sync();
    expect(await kept()).toEqual([false, false, false, true]);
    expect((await tenant.copyOf(sources[0])).parameters).toEqual({ gid: '2' });
    await tenant.expectQuietRestart();
  });

  it('obeys a rule that matches, and a Secret is never given a hashed name', async () => {
    const tenant = await newTenant(world);
    tenant.config.replaceRules = [
      { match: { kind: 'StorageClass' }, strategy: 'block' },
      { match: { name: 'typed' }, strategy: 'create-first' },
    ];
    const { kept } = await remade(tenant);
    const { changes } = await tenant.sync(3);
    expect(await kept()).toEqual([true, false, true, true]);
    expect(changes.find(({ kind }: any) => kind === 'Secret').reason).toContain('a hash of its values');
    await tenant.expectQuietRestart(3);
  });
});

describe('plan', () => {
  it('makes the decisions that sync makes, with reads and dry runs only, and says by its status what it found', async () => {
    const tenant = await tenantWith({
      replaceRules: ['recreate', 'create-first', 'ignore'].map((strategy) => ({ match: { name: strategy }, strategy })),
    });
    const doomed = await tenant.configMap('doomed');
    expect((await tenant.command('plan', '--exit-code')).status).toBe(4);
    expect(await hostWrites(tenant)).toEqual([]);
    expect(await world.host.list('secrets', tenant.name)).toEqual([]);
    const sources = await Promise.all(
      ['recreate', 'create-first', 'ignore', 'blocked', 'patched'].map(async (id) =>
        tenant.configMap(id, { data: { a: '1' } }),
      ),
    );
    await tenant.sync();
    expect((await tenant.command('plan', '--exit-code')).status).toBe(0);
    for (const source of sources) {
      if (source.metadata.name !== 'patched') await world.host.patch(await tenant.copyOf(source), { immutable: true });
      await world.virtual.patch(source, { data: { a: '2' } });
    }
    await world.virtual.delete(doomed);
    await tenant.configMap('new');
    await tenant.writes();

    const plan = await tenant.command('plan', '-o', 'json', '--exit-code');
    const { host, virtual } = await tenant.writes();
    expect([plan.status, virtual, host.filter((write) => !write.startsWith('dry '))]).toEqual([3, [], []]);
    expect(plan.json.changes.map(({ source, action }: any) => `${source.name}: ${action}`)).toEqual([
      'blocked: blocked',
      'create-first: replace',
      'doomed: delete',
      'new: create',
      'patched: patch',
      'recreate: replace',
    ]);
    expect(await tenant.sync(3)).toEqual(plan.json);
  });

  it('shows a field diff and a summary, in colour unless NO_COLOR is set', async () => {
    const tenant = await tenantWith(always('recreate'));
    await withFrozenCopy(tenant);
    const text = async (env: NodeJS.ProcessEnv) => (await vcsync(['plan', '-c', tenant.file()], { env })).stdout;

    const plain = await text({});
    expect(plain).toMatch(/^± replace \(recreate\) ConfigMap .*\n {4}data\.a cannot change in place\n/);
    expect(plain).toContain('    - data.a: "1"\n    + data.a: "2"\n');
    expect(plain).toContain('\nPlan: 1 to replace, 0 unchanged.\n');
    expect(await text({ FORCE_COLOR: '1' })).toContain('\x1b[32m+ data.a: "2"\x1b[39m');
    expect(await text({ FORCE_COLOR: '1', NO_COLOR: '1' })).toBe(plain);
  });

  it("shows no Secret's value, nor does sync or an Event, even where a webhook's denial quotes it", async () => {
    const tenant = await newTenant(world);
    const values = ['first-password', 'second "pass"\nword'];
    const [shown, denied] = await Promise.all(
      ['shown', 'denied'].map(async (id) => tenant.secret(id, { stringData: { key: values[0] } })),
    );
    await tenant.sync();
    await startWebhook(world.host, {
      resources: ['secrets'],
      rule: ({ name, object, oldObject }) => {
        if (!name.startsWith('denied')) return undefined;
        const decoded = Buffer.from(object.data.key, 'base64').toString();
        return { deny: `weak: ${decoded}, ${JSON.stringify([decoded, object.data, oldObject.data])}` };
      },
    });
    for (const source of [shown, denied]) await world.virtual.patch(source, { stringData: { key: values[1] } });

    const results = [
      await tenant.command('plan'),
      await tenant.command('plan', '-o', 'json'),
      await tenant.command('sync'),
    ];
    expect(results[0]!.stdout).toContain('    - data.key: (hidden)\n    + data.key: (hidden)\n');
    const events = await world.virtual.events(denied);
    for (const text of [...results.map(({ stdout, stderr }) => stdout + stderr), JSON.stringify(events)]) {
      expect(text).toContain('weak: (hidden)');
      for (const form of ['first-password', 'second', ...values.map(base64)]) expect(text).not.toContain(form);
    }
  });
});

describe("vcsync's ownership annotations in a report", () => {
  const UID_FIELD = 'metadata.annotations["vcsync.io/uid"]';

  /** A tenant that has deleted a mirrored ConfigMap, and created it again with this data. */
  async function withRecreatedSource(data: object) {
    const tenant = await newTenant(world);
    const source = await tenant.configMap('settings', { data: { a: '1' } });
    await tenant.sync();
    await world.virtual.delete(source);
    await tenant.configMap('settings', { data });
    return tenant;
  }

  it('are left out of the text beside a real change, and stay in the JSON', async () => {
    const tenant = await withRecreatedSource({ a: '2' });
    expect((await tenant.command('plan', '-o', 'json')).json.changes[0].fields).toContain(UID_FIELD);
    for (const command of ['plan', 'sync']) {
      const { stdout } = await tenant.command(command);
      expect(stdout).toContain('data.a');
      expect(stdout).not.toContain('vcsync.io/');
    }
  });

  it('are listed where nothing else changes', async () => {
    const tenant = await withRecreatedSource({ a: '1' });
    for (const command of ['plan', 'sync']) expect((await tenant.command(command)).stdout).toContain(UID_FIELD);
  });
});
