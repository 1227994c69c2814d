import { renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { ManualClock } from '../queue/manual-clock.js';
import { NO_WRITES, uniqueName, useClusters } from '../support/world.js';
import { actionsOf, folderOf, objectOf, textOf, widgetCrd } from './fixtures.js';
import { newKept, settings } from './kept.js';

const world = useClusters({ host: {}, virtual: {} });

const FAILURE_EVENT = expect.stringMatching(/^create events kube-system-/);
const [MINUTE_MS, HOUR_MS] = [60_000, 3_600_000];

/** Moves the clock, and resolves when the bundle has done all that was due and sleeps again. */
async function pass(clock: ManualClock, ms: number) {
  const asleep = async () => expect.poll(() => clock.waitsMs, { interval: 5 }).not.toEqual([]);
  await asleep();
  clock.advance(ms);
  await asleep();
}

describe('a bundle runs', () => {
  it('once for a commit, once for a resync, once for both, and never for a poll that finds nothing', async () => {
    const kept = await newKept(world, [settings('1')], { pollInterval: '1m', resyncInterval: '1h' });
    const clock = new ManualClock();
    const { runs } = await kept.keep(clock);
    await kept.writes();
    for (let polls = 0; polls < 3; polls++) await pass(clock, MINUTE_MS);
    expect([runs, await kept.writes()]).toEqual([['first succeeded'], NO_WRITES]);

    const revision = kept.commit([settings('2')]);
    await pass(clock, MINUTE_MS);
    expect((await kept.history())[0]).toMatchObject({ revision, changed: 1, count: 1 });
    expect(await kept.writes()).toEqual({
      // One as the run begins, and one as it ends.
      host: [`update secrets ${kept.recordName}`, `update secrets ${kept.recordName}`],
      virtual: ['patch configmaps settings'],
    });
    await pass(clock, HOUR_MS);
    expect((await kept.writes()).virtual).toEqual([]);
    kept.commit([settings('3')]);
    await pass(clock, HOUR_MS);
    await pass(clock, MINUTE_MS);
    expect(runs).toEqual(['first', 'revision', 'resync', 'revision+resync'].map((why) => `${why} succeeded`));
    expect(await kept.runs()).toEqual(['4 revision+resync succeeded', '3 resync succeeded']);
  });

  it('once for a command, once for a reloaded spec, and once for those and a commit while it was down', async () => {
    const kept = await newKept(world, [settings('1')], { historyLimit: 9 });
    const file = await kept.grantedFile();
    const process = await kept.serve(file);
    const { uid } = (await kept.get()).metadata;
    const logged = () => process.logs().flatMap(({ reasons }) => reasons ?? []);
    await kept.about('trigger');
    await expect.poll(logged).toEqual(['first', 'asked']);
    kept.bundle.adopt = 'always';
    writeFileSync(file, JSON.stringify(kept.config));
    await expect.poll(logged).toEqual(['first', 'asked', 'spec']);
    expect(await process.stop('SIGTERM')).toBe(0);

    kept.bundle.adopt = 'never';
    kept.commit([settings('3')]);
    await kept.about('trigger');
    await kept.about('trigger');
    await kept.keep();
    const { json } = await kept.about('history', '-o', 'json');
    expect(json.map(({ reasons }: any) => reasons.join('+'))).toEqual([
      'revision+spec+asked',
      'spec',
      'asked',
      'first',
    ]);
    expect(await kept.get()).toMatchObject({ metadata: { uid }, data: { value: '3' } });
  });

  it('with polling off, from the applied commit until it is asked for a newer one', async () => {
    const kept = await newKept(world, [settings('1')], { pollInterval: 0, resyncInterval: '1h' });
    await kept.sync();
    kept.commit([settings('2')]);
    rmSync(join(kept.env.HOME, '.cache'), { recursive: true });
    await world.virtual.patch(await kept.get(), { data: { value: 'edited' } });
    const clock = new ManualClock();
    const { runs } = await kept.keep(clock);
    await pass(clock, HOUR_MS);
    await pass(clock, HOUR_MS);
    expect(await kept.history()).toMatchObject([
      { number: 2, reasons: ['resync'], revision: kept.first, count: 2 },
      { number: 1, corrections: { count: 1 } },
    ]);
    expect(await kept.value()).toBe('1');
    await kept.about('trigger');
    await expect.poll(() => runs).toEqual(['resync succeeded', 'resync succeeded', 'asked succeeded']);
    expect(await kept.value()).toBe('2');
  });

  it('with polling off, on the commit of a sync that did not end, once that has had its time', async () => {
    const kept = await newKept(world, [settings('1')], { pollInterval: 0 });
    const clock = new ManualClock();
    const { runs } = await kept.keep(clock);
    const revision = kept.commit([settings('2')]);
    kept.commit([settings('3')]);
    await kept.editRecord((state) => Object.assign(state.runs.accepted, { revision, isUnfinished: true }));
    await expect.poll(() => clock.waitsMs).toEqual([5 * MINUTE_MS]);
    expect([await kept.value(), runs]).toEqual(['1', ['first succeeded']]);
    clock.advance(5 * MINUTE_MS);
    await expect.poll(() => runs).toEqual(['first succeeded', 'retry succeeded']);
    expect(await kept.value()).toBe('2');
  });

  it('with polling off, not at all from a folder that has moved on, and says so', async () => {
    const path = folderOf({ 'all.yaml': [settings('1')] });
    const kept = await newKept(world, [], { pollInterval: 0, source: { path } });
    await kept.sync();
    writeFileSync(join(path, 'all.yaml'), textOf([settings('2')]));
    await kept.writes();
    const { errors } = await kept.keep();
    expect(errors[0]).toContain('no longer has the revision that was applied');
    expect(await kept.writes()).toEqual({ host: [`update secrets ${kept.recordName}`], virtual: [FAILURE_EVENT] });
    await kept.about('trigger');
    await expect.poll(kept.value).toBe('2');
  });

  it('not for a plan, for a sync with nothing changed, for other intervals, or while it is suspended', async () => {
    const kept = await newKept(world, [settings('1')]);
    expect(actionsOf((await kept.command('plan', '-o', 'json')).json)).toEqual(['create ConfigMap settings']);
    expect(await kept.writes()).toEqual({ host: [], virtual: ['dry create configmaps settings'] });
    await kept.sync();
    Object.assign(kept.bundle, { pollInterval: '5m', resyncInterval: '1h' });
    await kept.expectQuietRestart();
    kept.commit([settings('2')]);
    kept.bundle.suspend = true;
    await kept.expectQuietRestart();
    expect((await kept.about('trigger')).status).toBe(3);
    expect((await kept.about('history')).stdout).toMatch(/^#1 .* succeeded {2}first .*\n.*settings: create\n$/);
    expect((await kept.command('status')).stdout).toContain('Bundle base (suspended): run #1 succeeded');
  });

  it('with an integer beyond 2^53 in its spec', async () => {
    const inline = [
      { apiVersion: 'v1', kind: 'ResourceQuota', metadata: { name: 'q' }, spec: { hard: { pods: 1e17 } } },
    ];
    const kept = await newKept(world, [], { source: { inline } });
    expect(actionsOf(await kept.sync())).toEqual(['create ResourceQuota q']);
  });
});

describe('bad input', () => {
  it('fails plan and sync with its cause, prunes nothing, is written once, and keeps to the history limit', async () => {
    const kept = await newKept(world, [settings('1')]);
    await kept.sync();
    await kept.writes();
    const { git } = kept.bundle.source;
    const linked = folderOf({});
    symlinkSync(join(kept.url, 'all.yaml'), join(linked, 'all.yaml'));
    const faults: [() => unknown, RegExp][] = [
      [() => kept.commit('a: [b'), /all\.yaml:1: not valid YAML/],
      [() => kept.commit(''), /holds no manifests/],
      [() => (git.path = 'missing'), /missing does not exist/],
      [() => (git.ref = '-absent'), /no branch or tag -absent/],
      [() => (git.url = join(linked, 'none')), /cannot read /],
      [() => (kept.bundle.source = { path: linked }), /by a symlink, and is refused/],
      [() => (kept.bundle.source = { path: join(linked, 'none') }), /none does not exist/],
      [() => (kept.bundle.source = { path: kept.url, kustomize: true }), /kustomiz/],
      [() => (kept.bundle.source = { inline: '['.repeat(500) }), /nested too deeply/],
    ];
    for (const [cause, wording] of faults) {
      cause();
      expect(await kept.command('plan')).toMatchObject({ status: 1, stderr: expect.stringMatching(wording) });
      await kept.sync(1);
      await kept.sync(1);
      expect((await kept.history())[0].cause).toMatch(wording);
      expect(await kept.writes()).toEqual({ host: [`update secrets ${kept.recordName}`], virtual: [FAILURE_EVENT] });
    }
    expect((await kept.history()).map(({ number }) => number)).toEqual([10, 9]);

    Object.assign(kept.bundle, { source: { path: kept.url }, allowEmpty: true });
    expect(actionsOf(await kept.sync())).toEqual(['delete ConfigMap settings']);
  });

  it('is retried less and less often as one entry, while drift is repaired, after a restart too', async () => {
    const kept = await newKept(world, [settings('1')], { historyLimit: 9, pollInterval: '1h' });
    const clock = new ManualClock();
    const first = await kept.keep(clock);
    renameSync(join(kept.url, '.git'), join(kept.url, '.away'));
    await pass(clock, HOUR_MS);
    for (const mostMs of [1000, 2000, 4000]) {
      expect(clock.waitsMs[0]).toBeGreaterThanOrEqual(mostMs / 2);
      await pass(clock, mostMs);
    }
    expect(first.runs).toEqual(['first succeeded', 'poll failed', ...Array(3).fill('retry failed')]);
    await first.stop();

    await kept.writes();
    const second = await kept.keep(clock);
    expect(await kept.writes()).toEqual(NO_WRITES);
    await world.virtual.delete(await kept.get());
    await expect.poll(kept.value).toBe('1');
    renameSync(join(kept.url, '.away'), join(kept.url, '.git'));
    await pass(clock, 1000);
    await expect.poll(() => second.runs).toEqual(['retry succeeded']);
    expect(await kept.runs()).toEqual(['3 retry succeeded', '2 poll failed', '1 first succeeded']);
    expect((await kept.history())[1].count).toBe(4);
  });

  it('in one bundle holds up no other, and shows in status after the source is mended', async () => {
    const kept = await newKept(world, 'a: [b');
    kept.entry.bundles.push({ name: 'other', namespace: kept.name, source: { inline: [settings('1', 'other')] } });
    expect(actionsOf(await kept.sync(1))).toEqual(['create ConfigMap other']);
    kept.commit([settings('1')]);
    const { status, stdout } = await kept.command('status');
    expect([status, stdout]).toEqual([
      1,
      expect.stringMatching(/Bundle base: run #1 failed .*: all\.yaml:1: not valid/),
    ]);
    await kept.sync();
    expect((await kept.command('status')).status).toBe(0);
  });
});

describe('what is not ours', () => {
  it('is not deleted for marks that were forged, or for a record that was edited', async () => {
    const kept = await newKept(world, [settings('1')]);
    await kept.sync();
    const { labels, annotations } = (await kept.get()).metadata;
    const member = annotations['vcsync.io/member'].replace(/settings$/, 'forged');
    await kept.configMap('forged', { metadata: { labels, annotations: { 'vcsync.io/member': member } } });
    const { uid } = (await kept.configMap('victim')).metadata;
    await kept.editRecord(({ inventory, replacing, names }) => {
      const [key] = Object.keys(inventory) as [string];
      const intent = {
        ...{ strategy: 'create-first', restartsPods: false, timeoutMs: 1000, wanted: '', fields: [] },
        ...{ retiring: [{ name: 'victim', uid }], kept: { labels: {}, annotations: {}, fields: [] } },
      };
      for (const name of ['settings', 'victim', 'absent']) {
        inventory[key.replace(/settings$/, name)] = inventory[key];
        replacing[key.replace(/settings$/, name)] = intent;
      }
      names[key.replace(/settings$/, 'victim')] = 'elsewhere';
    });
    await kept.writes();
    await kept.sync();
    expect((await kept.writes()).virtual).toEqual([]);
    expect(Object.keys((await kept.record()).inventory)).toHaveLength(1);
  });

  it('is not pruned once it has lost our marks, nor in another cluster', async () => {
    const kept = await newKept(
      world,
      ['a', 'b', 'c', 'd'].map((name) => settings('1', name)),
    );
    await kept.sync();
    await world.virtual.patch(await kept.get('b'), { metadata: { annotations: { 'vcsync.io/member': null } } });
    const { labels, annotations } = (await kept.get('c')).metadata;
    const twin = await world.host.create({
      ...settings('1'),
      metadata: { name: 'c', namespace: kept.name, labels, annotations },
    });
    kept.commit([settings('1', 'c'), settings('1', 'd')]);
    expect(actionsOf(await kept.sync())).toEqual(['delete ConfigMap a']);

    kept.entry.kubeconfig = world.host.plane.kubeconfig;
    kept.commit([settings('1', 'd')]);
    expect(actionsOf((await kept.command('sync', '-o', 'json')).json)).toEqual(['create ConfigMap d']);
    expect((await world.host.read(twin)).metadata.uid).toBe(twin.metadata.uid);
    expect((await kept.runs())[0]).toBe('3 revision+cluster succeeded');
  });

  it('is a conflict that names the other bundle, until that one has pruned it', async () => {
    const kept = await newKept(world, [settings('1')]);
    kept.entry.bundles.push({
      name: 'other',
      namespace: kept.name,
      source: { inline: [settings('2')] },
      adopt: 'always',
    });
    expect((await kept.sync(3)).changes[1].reason).toContain(`the bundle base of the tenant ${kept.name}`);
    await kept.expectQuietRestart(3);
    const { status, json } = await kept.command('status', '-o', 'json');
    expect([status, json.tenants[0].bundles[1].lastRun.result, json.tenants[0].kinds[1].blocked]).toEqual([
      3,
      'blocked',
      1,
    ]);
    const { runs } = await kept.keep();
    kept.commit([settings('1', 'another')]);
    await expect.poll(() => runs.toSorted()).toEqual(['retry succeeded', 'revision succeeded']);
    expect(await kept.value()).toBe('2');
  });
});

it('prunes on, once the CRD of an object that has left the manifests is gone', async () => {
  const group = `${uniqueName('g')}.example.test`;
  const crd = await world.virtual.create(widgetCrd(group));
  await expect.poll(async () => world.virtual.list(crd.metadata.name)).toEqual([]);
  const kept = await newKept(world, [settings('1', 'old'), objectOf(`${group}/v1`, 'Widget', 'a')]);
  await kept.keep();
  await expect.poll(async () => (await kept.runs())[0]).toContain('succeeded');
  await world.virtual.delete(crd);
  await expect.poll(async () => world.virtual.read(crd)).toBeUndefined();
  kept.commit([settings('1')]);
  await expect
    .poll(async () => Object.keys((await kept.record()).inventory))
    .toEqual([`configmaps/${kept.name}/settings`]);
  expect(await kept.get('old')).toBeUndefined();
});

it('follows a replace rule for a tenant and a bundle', async () => {
  const frozen = (value: string) => [{ ...settings(value), immutable: true }];
  const kept = await newKept(world, frozen('1'));
  await kept.sync();
  kept.commit(frozen('2'));
  await kept.sync(3);
  kept.config.replaceRules = [{ match: { tenant: kept.name, bundle: 'base' }, strategy: 'recreate' }];
  expect(actionsOf(await kept.sync())).toEqual(['replace ConfigMap settings']);
  expect(await kept.runs()).toEqual(['3 retry succeeded', '2 revision blocked']);
});

it("names a bundle's record in rbac, deletes it in teardown, and needs only the host for history", async () => {
  const kept = await newKept(world, [settings('1')]);
  await kept.sync();
  expect((await kept.command('rbac')).stdout).toContain(`- ${kept.recordName}\n`);
  kept.entry.kubeconfig = 'absent';
  expect((await kept.about('history', '-o', 'json')).json).toHaveLength(1);
  expect((await kept.command('teardown', '--tenant', kept.name, '--host-only', '--yes')).status).toBe(0);
  expect([await world.host.list('secrets', kept.name), await kept.value()]).toEqual([[], '1']);
});
