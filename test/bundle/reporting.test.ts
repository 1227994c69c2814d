import { renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { startProxy } from '../support/proxy.js';
import { startWebhook } from '../support/webhook.js';
import { NO_WRITES, useClusters } from '../support/world.js';
import { configMap, deployment, folderOf, objectOf, textOf } from './fixtures.js';
import { newKept, settings } from './kept.js';

const world = useClusters({ host: {}, virtual: {} });

type Kept = Awaited<ReturnType<typeof newKept>>;
type Syncer = Awaited<ReturnType<Kept['serve']>>;

/** Events on `kube-system` are in `default`, which all tests share. So each test's bundle has its tenant's name. */
async function newBundle(...args: [input: any, options?: object]) {
  const kept = await newKept(world, ...args);
  kept.bundle.name = kept.name;
  const events = async (namespace = kept.name) =>
    (await world.virtual.list('events', namespace)).filter(({ message }) =>
      message.startsWith(`bundle ${kept.name}: `),
    );
  return {
    ...kept,
    events,
    /** Each Event in the bundle's namespace, as `Warning Refused ConfigMap/a 1`. */
    summaries: async (namespace?: string) =>
      (await events(namespace))
        .map(({ type, reason, involvedObject: { kind, name }, count }) => `${type} ${reason} ${kind}/${name} ${count}`)
        .sort(),
    status: async () => (await kept.command('status')).stdout,
    history: async (...flags: string[]) =>
      kept.command('history', '--tenant', kept.name, '--bundle', kept.name, ...flags),
  };
}

async function metric(syncer: Syncer, name: string) {
  return new RegExp(`^vcsync_${name}\\{.*\\} (\\d+)$`, 'm').exec((await syncer.fetch('/metrics')).text)?.[1];
}

/** Starts the syncer again, and checks that it has sent nothing but retries of refused creates by the time that it is ready. */
async function restartQuietly(kept: Pick<Kept, 'writes' | 'serve'>, old: Syncer, mayRetry: string[] = []) {
  await old.stop('SIGTERM');
  await kept.writes();
  const syncer = await kept.serve();
  await expect.poll(async () => metric(syncer, 'dead_watches')).toBe('0');
  const { host, virtual } = await kept.writes();
  expect({ host, virtual: virtual.filter((write) => !mayRetry.includes(write)) }).toEqual(NO_WRITES);
  return syncer;
}

const FAILED = ['Warning BundleFailed Namespace/kube-system 1'];

describe('an object of a bundle', () => {
  it('that is blocked gets one Warning and is counted, until it is unblocked', async () => {
    const kept = await newBundle([settings('1'), settings('1', 'taken')]);
    const taken = await world.virtual.create(configMap('taken', { metadata: { namespace: kept.name } }));
    const first = await kept.serve();
    expect(await kept.summaries()).toEqual(['Warning Conflict ConfigMap/taken 1']);
    expect((await kept.events())[0].involvedObject.uid).toBe(taken.metadata.uid);
    expect([await metric(first, 'blocked_objects'), await metric(first, 'bundle_failed')]).toEqual(['1', '0']);
    expect(await kept.status()).toMatch(/blocked ConfigMap \S+\/taken: the name taken is taken/);

    const second = await restartQuietly(kept, first);
    expect(await metric(second, 'blocked_objects')).toBe('1');
    await world.virtual.delete(taken);
    await expect.poll(async () => metric(second, 'blocked_objects')).toBe('0');
    expect(await kept.summaries()).toEqual(['Warning Conflict ConfigMap/taken 1']);
  });

  it('that is refused gets a Warning although it does not exist, and is not counted once it has left', async () => {
    const invalid = (name: string) => configMap(name, { data: { 'not a key': '' } });
    const kept = await newBundle([settings('1'), invalid('a'), invalid('b')], { prune: false });
    const first = await kept.serve();
    expect(await kept.summaries()).toEqual(['Warning Refused ConfigMap/a 1', 'Warning Refused ConfigMap/b 1']);
    expect(await kept.summaries('default')).toEqual(FAILED);
    expect(await metric(first, 'blocked_objects')).toBe('2');

    const second = await restartQuietly(kept, first, ['create configmaps a', 'create configmaps b']);
    kept.commit([settings('1')]);
    await expect.poll(async () => metric(second, 'blocked_objects')).toBe('0');
  });

  it('whose namespace is missing is reported on kube-system, and only once', async () => {
    const kept = await newBundle([]);
    const namespace = `${kept.name}-later`;
    kept.commit([configMap('a', { metadata: { namespace } })]);
    const syncer = await kept.serve();
    const expected = [...FAILED, 'Warning Refused Namespace/kube-system 1'];
    await expect.poll(async () => (await kept.history('-o', 'json')).json[0].count).toBeGreaterThan(1);
    expect([await kept.summaries('default'), await metric(syncer, 'blocked_objects')]).toEqual([expected, '1']);
    expect(syncer.output.stderr).not.toContain('an Event was not written');

    await world.virtual.createNamespace(namespace);
    await expect.poll(async () => metric(syncer, 'bundle_failed')).toBe('0');
    expect([await kept.summaries('default'), await metric(syncer, 'blocked_objects')]).toEqual([expected, '0']);
  });

  it('that misses its deadline gets a Warning that names the setting, and no second one from a later sync', async () => {
    const kept = await newBundle([deployment('web')], { wait: true, timeout: '200ms' });
    await kept.sync(1);
    expect(await kept.summaries()).toEqual(['Warning Stuck Deployment/web 1']);
    expect((await kept.events())[0].message).toContain("raise the bundle's timeout");
    await kept.expectQuietRestart(1);
  });

  it('that cannot be repaired for a while gets a Warning, and is counted until the repair succeeds', async () => {
    const kept = await newBundle([settings('1')]);
    const syncer = await kept.serve();
    const hook = await startWebhook(world.virtual, {
      resources: ['configmaps'],
      rule: ({ userInfo }) => (userInfo.username === kept.name ? { deny: 'out of order', code: 500 } : undefined),
    });
    await world.virtual.patch(await kept.get(), { data: { value: 'edited' } });
    await expect.poll(kept.summaries).toEqual(['Warning Stuck ConfigMap/settings 1']);
    await expect.poll(async () => metric(syncer, 'blocked_objects')).toBe('1');
    const { stdout, stderr } = await kept.command('status');
    expect(stdout + stderr).toMatch(/settings: .*out of order/);
    await hook.remove();
    await expect.poll(async () => [await kept.value(), await metric(syncer, 'blocked_objects')]).toEqual(['1', '0']);
  });
});

describe('a bundle', () => {
  it('whose source is unreachable gets one Event and a metric, however often it retries or restarts', async () => {
    const kept = await newBundle([settings('1')]);
    const first = await kept.serve();
    expect(await metric(first, 'bundle_failed')).toBe('0');
    renameSync(join(kept.url, '.git'), join(kept.url, 'away'));
    await expect.poll(async () => (await kept.history('-o', 'json')).json[0].count).toBeGreaterThan(1);
    expect([await kept.summaries('default'), await metric(first, 'bundle_failed')]).toEqual([FAILED, '1']);
    expect((await kept.events('default'))[0].message).toContain(`the run failed: cannot read ${kept.url}`);
    expect(await kept.status()).toMatch(/run #2 failed .*cannot read/);

    const second = await restartQuietly(kept, first);
    expect(await metric(second, 'bundle_failed')).toBe('1');
    renameSync(join(kept.url, 'away'), join(kept.url, '.git'));
    await expect.poll(async () => metric(second, 'bundle_failed')).toBe('0');
  });

  it('that has lost its applied revision says once that drift is not repaired', async () => {
    const path = folderOf({ 'all.yaml': [settings('1')] });
    const kept = await newBundle([], { source: { path }, pollInterval: 0 });
    await kept.sync();
    writeFileSync(join(path, 'all.yaml'), textOf([settings('2')]));
    const first = await kept.serve();
    expect([await kept.summaries('default'), await metric(first, 'bundle_failed')]).toEqual([FAILED, '1']);
    expect(await kept.status()).toContain('Drift is not repaired: the source no longer has the revision');

    const second = await restartQuietly(kept, first);
    await kept.command('trigger', '--tenant', kept.name, '--bundle', kept.name);
    await expect.poll(async () => metric(second, 'bundle_failed')).toBe('0');
    expect(await kept.status()).not.toContain('Drift is not repaired');
  });

  it('counts its corrections in one Event, which names the latest object', async () => {
    const kept = await newBundle([settings('1'), settings('1', 'other')]);
    const first = await kept.serve();
    expect(await kept.events()).toEqual([]);
    const edited = await world.virtual.patch(await kept.get(), { data: { value: 'edited' } }, 'an-editor');
    await expect.poll(kept.summaries).toEqual(['Warning DriftReverted ConfigMap/settings 1']);
    expect((await kept.events())[0]).toMatchObject({
      involvedObject: { uid: edited.metadata.uid },
      message: expect.stringContaining('settings: data.value changed by an-editor; reverted'),
    });
    // A correction enters the history after its Event, so the next one could overtake it.
    await expect.poll(kept.status).toContain('Corrections of drift: 1,');
    await world.virtual.delete(await kept.get('other'));
    await expect.poll(kept.summaries).toEqual(['Warning DriftReverted ConfigMap/other 2']);
    expect((await kept.events())[0].message).toContain('other was missing');
    await expect.poll(kept.status).toMatch(/Corrections of drift: 2, .*\/other, ConfigMap \S+\/settings/);
    expect(await metric(first, 'drift_reverted_total')).toBe('2');
    await restartQuietly(kept, first);
  });

  it('reports drift that a run reverts, and puts no Secret value in an Event or the history', async () => {
    const secret = (rest: object) =>
      objectOf('v1', 'Secret', 'login', { stringData: { password: 'hunter-2', ...rest } });
    const kept = await newBundle([secret({})]);
    await kept.sync();
    await world.virtual.patch(await kept.get('login', 'secrets'), { data: { password: btoa('hunter-3') } });
    kept.commit([secret({ user: 'hunter-4' })]);
    await kept.sync();
    expect(await kept.summaries()).toEqual(['Warning DriftReverted Secret/login 1']);
    const shown = JSON.stringify([await kept.events(), (await kept.history('-o', 'json')).json]);
    expect(shown).toContain('data.password');
    expect(shown).not.toMatch(new RegExp(`hunter|${btoa('hunter')}`));
  });

  it('is still applied by a user who may not write Events', async () => {
    const kept = await newBundle([settings('1')]);
    const user = `${kept.name}-no-events`;
    const rbac = 'rbac.authorization.k8s.io';
    const rules = [
      { apiGroups: [''], resources: ['configmaps'], verbs: ['*'] },
      { apiGroups: [''], resources: ['namespaces'], verbs: ['get'] },
    ];
    await world.virtual.create(objectOf(`${rbac}/v1`, 'ClusterRole', user, { rules }));
    await world.virtual.create(
      objectOf(`${rbac}/v1`, 'ClusterRoleBinding', user, {
        roleRef: { apiGroup: rbac, kind: 'ClusterRole', name: user },
        subjects: [{ apiGroup: rbac, kind: 'User', name: user }],
      }),
    );
    kept.entry.kubeconfig = await world.virtual.plane.kubeconfigFor(user);
    await expect.poll(async () => (await kept.command('sync')).status).toBe(0);
    await world.virtual.patch(await kept.get(), { data: { value: 'edited' } });
    const { warnings } = await kept.sync();
    expect([await kept.value(), await kept.events()]).toEqual(['1', []]);
    expect(warnings).toEqual([expect.stringContaining('an Event was not written')]);
  });
});

it('history names up to 20 objects of a run, replaced and deleted ones first', async () => {
  const many = (value: string) => Array.from({ length: 25 }, (_, index) => settings(value, `c${index}`));
  const frozen = (value: string) => configMap('frozen', { immutable: true, data: { value } });
  const kept = await newBundle([...many('1'), frozen('1'), settings('1', 'old')]);
  kept.config.replaceRules = [{ match: { kind: 'ConfigMap' }, strategy: 'recreate' }];
  await kept.sync();
  kept.commit([...many('2'), frozen('2')]);
  await kept.sync();
  const [{ changed, changes }] = (await kept.history('-o', 'json')).json;
  expect([changed, changes.length]).toEqual([27, 20]);
  expect(changes.slice(0, 3)).toEqual([
    { object: `ConfigMap ${kept.name}/frozen`, action: 'replace', strategy: 'recreate', fields: ['data.value'] },
    { object: `ConfigMap ${kept.name}/old`, action: 'delete', fields: [] },
    { object: `ConfigMap ${kept.name}/c0`, action: 'patch', fields: ['data.value'] },
  ]);
  expect((await kept.history()).stdout).toMatch(/frozen: replace \(recreate\) data.value\n.*and 7 more\n/s);
});

it('a dead watch of a record is logged and counted, and does not make the tenant unready', async () => {
  const kept = await newBundle([settings('1')]);
  const proxy = await startProxy(world.host.plane);
  onTestFinished(async () => proxy.close());
  kept.config.host = { kubeconfig: proxy.kubeconfig };
  const syncer = await kept.serve();
  await expect.poll(() => proxy.openWatches({ resource: 'secrets' })).toHaveLength(2);
  proxy.on(({ resource, verb }) => resource === 'secrets' && (verb === 'list' || verb === 'watch'), { status: 500 });
  proxy.breakWatches('reset', { resource: 'secrets' });
  const watches = ['its record in the host', `the record of its bundle ${kept.name} in the host`];
  await expect
    .poll(async () => (await syncer.fetch('/healthz')).text)
    .toBe(['ok\n', ...watches.map((watch) => `${kept.name}: no watch of ${watch}\n`)].join(''));
  expect([await metric(syncer, 'dead_watches'), (await syncer.fetch('/readyz')).status]).toEqual(['2', 200]);
  for (const watch of watches) await expect.poll(() => syncer.output.stderr).toContain(`no watch of ${watch}`);
  proxy.heal();
  await expect.poll(async () => metric(syncer, 'dead_watches')).toBe('0');
});

it('does not send a refused adoption of a create-only object again', async () => {
  const annotations = { 'vcsync.io/create-only': 'true' };
  const kept = await newBundle([configMap('once', { metadata: { annotations } })], {
    adopt: 'always',
    pollInterval: '1h',
  });
  await world.virtual.create(configMap('once', { metadata: { namespace: kept.name } }));
  await startWebhook(world.virtual, {
    resources: ['configmaps'],
    rule: ({ namespace }) => (namespace === kept.name ? { deny: 'frozen' } : undefined),
  });
  expect((await kept.command('sync')).status).toBe(1);
  await kept.writes();
  expect((await kept.command('sync')).status).toBe(1);
  expect(await kept.writes()).toEqual(NO_WRITES);
});
