import { execFileSync } from 'node:child_process';
import { readFileSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { ManualClock } from '../queue/manual-clock.js';
import { vcsync } from '../support/program.js';
import { startWebhook } from '../support/webhook.js';
import { useClusters } from '../support/world.js';
import { actionsOf, configMap, deployment, folderOf, objectOf } from './fixtures.js';
import { newKept, settings } from './kept.js';
import { pathWithRenderers } from './programs.js';
import { newRepository } from './source-fixtures.js';

const world = useClusters({ host: {}, virtual: {} });

const edit = async (object: any, manager = 'an-editor') =>
  world.virtual.patch(object, { data: { value: 'edited' } }, manager);
const many = (length: number) => Array.from({ length }, (_, index) => settings('1', `c${index}`));

it('only reports an edit and a deletion under onDrift: report, on a resync too', async () => {
  const kept = await newKept(world, [settings('1'), settings('1', 'gone')], {
    onDrift: 'report',
    resyncInterval: '200ms',
  });
  const { runs, warnings } = await kept.keep();
  await kept.writes();
  await edit(await kept.get());
  await world.virtual.delete(await kept.get('gone'));
  await expect
    .poll(() => warnings.toSorted())
    .toEqual(['data.value changed by an-editor; left as it is', 'it has been deleted; left as it is']);
  const { length } = runs;
  await expect.poll(() => runs.length).toBeGreaterThan(length + 1);
  expect((await kept.writes()).virtual.map((write) => write.replace(/-\w+$/, '')).sort()).toEqual([
    'create events gone',
    'create events settings',
  ]);
  expect((await kept.command('status')).stdout).toContain('settings: data.value changed by an-editor');
  kept.commit([settings('1'), settings('2', 'gone')]);
  await expect.poll(async () => kept.value('gone')).toBe('2');
  expect(await kept.value()).toBe('edited');
});

it('does not wait for an object that it leaves deleted', async () => {
  const options = { onDrift: 'report', wait: true };
  const kept = await newKept(world, [settings('1', 'gone'), settings('1', 'old')], options);
  await kept.sync();
  await world.virtual.delete(await kept.get('gone'));
  kept.commit([settings('1', 'gone')]);
  await kept.sync();
  expect([(await kept.runs())[0], await kept.get('gone'), await kept.get('old')]).toEqual([
    '2 revision succeeded',
    undefined,
    undefined,
  ]);
});

it('marks an object that it adopts, though all labels and annotations are ignored', async () => {
  const ignoreFields = [{ fields: ['metadata.labels', 'metadata.annotations'] }];
  const notes = { labels: { a: 'b' }, annotations: { a: 'b' } };
  const kept = await newKept(world, [configMap('settings', { metadata: notes })], { adopt: 'always', ignoreFields });
  await world.virtual.create(configMap('settings', { metadata: { namespace: kept.name } }));
  await kept.sync();
  const { labels, annotations } = (await kept.get()).metadata;
  expect(labels).toEqual({ 'vcsync.io/bundle': 'base' });
  expect([annotations['vcsync.io/member'], annotations.a]).toEqual([expect.any(String), undefined]);
  await kept.expectQuietRestart();
});

it.each(['spec.template.metadata.annotations', 'spec'])('rolls a workload whose %s is ignored', async (field) => {
  const web = (image: string) =>
    deployment('web', { container: { image, envFrom: [{ configMapRef: { name: 'settings' } }] } });
  const ignoreFields = [{ kind: 'Deployment', fields: [field, 'spec.template.spec'] }];
  const kept = await newKept(world, [settings('1'), web('app:1')], { ignoreFields });
  await kept.sync();
  const before = (await kept.get('web', 'deployments')).spec.template;
  kept.commit([settings('2'), web('app:2')]);
  await kept.sync();
  const { metadata, spec } = (await kept.get('web', 'deployments')).spec.template;
  expect(metadata.annotations).not.toEqual(before.metadata.annotations);
  expect(spec).toEqual(before.spec);
});

it('rolls no workload for an ignored field of its ConfigMap, nor for a change of what is ignored', async () => {
  const web = deployment('web', { container: { envFrom: [{ configMapRef: { name: 'settings' } }] } });
  const commit = (value: string, other: string) =>
    kept.commit([configMap('settings', { data: { value, other } }), web]);
  const kept = await newKept(world, [configMap('settings', { data: { value: '1', other: '1' } }), web]);
  const synced = async () => {
    await kept.sync();
    return (await kept.get('web', 'deployments')).spec.template;
  };
  const first = await synced();
  kept.bundle.ignoreFields = [{ kind: 'ConfigMap', fields: ['data.value'] }];
  expect(await synced()).toEqual(first);
  commit('2', '1');
  expect(await synced()).toEqual(first);
  commit('1', '2');
  const rolled = await synced();
  expect(rolled).not.toEqual(first);
  delete kept.bundle.ignoreFields;
  expect(await synced()).toEqual(rolled);
});

it("leaves declared fields and an autoscaler's replicas, and sets back a person's scaling", async () => {
  const web = (name: string) => deployment(name, { spec: { replicas: 1, minReadySeconds: 1 } });
  const scaleTargetRef = { apiVersion: 'apps/v1', kind: 'Deployment', name: 'targeted' };
  const autoscaler = objectOf('autoscaling/v2', 'HorizontalPodAutoscaler', 'a', {
    spec: { scaleTargetRef, maxReplicas: 9 },
  });
  const fields = ['spec.minReadySeconds'];
  const ignoreFields = [
    { kind: 'Deployment', name: 'au*', fields },
    { kind: 'Deploymnet', fields },
  ];
  const kept = await newKept(world, [web('auto'), web('targeted'), web('manual'), autoscaler], { ignoreFields });
  const { runs, warnings } = await kept.keep();
  expect(warnings).toEqual(['bundle base: ignoreFields[1] matches none of the manifests']);
  await kept.writes();
  const spec = async (name: string) => (await kept.get(name, 'deployments')).spec;
  const change = async (name: string, changed: object, manager: string, subresource?: string) =>
    world.virtual.patch(await kept.get(name, 'deployments'), { spec: changed }, manager, subresource);
  await change('auto', { replicas: 5 }, 'kube-controller-manager', 'scale');
  await change('auto', { minReadySeconds: 9 }, 'a-tuner');
  await change('targeted', { replicas: 5 }, 'kubectl', 'scale');
  await change('manual', { replicas: 5 }, 'kubectl', 'scale');
  await expect.poll(async () => (await spec('manual')).replicas).toBe(1);
  await kept.about('trigger');
  await expect.poll(() => runs).toEqual(['first succeeded', 'asked succeeded']);
  expect([await spec('auto'), await spec('targeted')]).toMatchObject([
    { replicas: 5, minReadySeconds: 9 },
    { replicas: 5 },
  ]);
  expect(await kept.objectWrites()).toEqual(['patch deployments manual']);
});

it('slows down in a fight, names the controller, and still has the last word', async () => {
  const kept = await newKept(world, [settings('1')]);
  const { warnings } = await kept.keep();
  for (let round = 0; round < 4; round++) {
    await edit(await kept.get(), 'a-rival');
    await expect.poll(kept.value).toBe('1');
  }
  expect(warnings).toEqual([
    'data.value changed by a-rival again and again; corrections are slowed down; to allow that change, set onDrift: report',
  ]);
  await expect
    .poll(kept.history)
    .toMatchObject([{ corrections: { count: 4, recent: [{ count: 4, writer: 'a-rival' }] } }]);
});

it('rolls a workload for new content, and not for a restart or a correction', async () => {
  const web = deployment('web', { container: { envFrom: [{ configMapRef: { name: 'settings' } }] } });
  const kept = await newKept(world, [settings('1'), web]);
  await kept.sync();
  const { metadata, spec } = await kept.get('web', 'deployments');
  await kept.writes();
  const { runs } = await kept.keep();
  await edit(await kept.get());
  await expect.poll(kept.value).toBe('1');
  expect(await kept.objectWrites()).toEqual(['patch configmaps settings']);
  kept.commit([settings('2'), web]);
  await expect.poll(() => runs).toEqual(['revision succeeded']);
  expect(await kept.objectWrites()).toEqual(['patch configmaps settings', 'patch deployments web']);
  const rolled = await kept.get('web', 'deployments');
  expect(rolled.metadata.uid).toBe(metadata.uid);
  expect(rolled.spec.template).not.toEqual(spec.template);
});

it('keeps to the history limit while corrections, runs and a prune are refused, and recovers by itself', async () => {
  const kept = await newKept(world, [settings('0'), settings('0', 'old')]);
  const { runs, warnings } = await kept.keep();
  let denied = ['UPDATE', 'DELETE'];
  await startWebhook(world.virtual, {
    resources: ['configmaps'],
    operations: ['UPDATE', 'DELETE'],
    rule: ({ userInfo, operation }) =>
      userInfo.username === kept.name && denied.includes(operation) ? { deny: 'not today' } : undefined,
  });
  await edit(await kept.get());
  await expect.poll(() => warnings.join()).toContain('not today');
  for (const value of ['1', '2', '3']) {
    const revision = kept.commit([settings(value)]);
    await expect.poll(kept.history).toMatchObject([{ revision, result: 'failed' }, {}]);
  }
  denied = ['DELETE'];
  await expect.poll(async () => (await kept.history())[0].cause).toMatch(/\/old: .*not today/);
  expect([await kept.value(), await kept.value('old')]).toEqual(['3', '0']);
  denied = [];
  await expect.poll(() => runs.at(-1)).toBe('retry succeeded');
  expect([await kept.value('old'), (await kept.history()).length]).toEqual([undefined, 2]);
  expect(await world.host.list('secrets', kept.name)).toHaveLength(1);
});

it('follows a sync from another process, and leaves nothing behind that the sync pruned', async () => {
  const kept = await newKept(world, [settings('1'), settings('1', 'old')], { pollInterval: 0 });
  await kept.keep();
  kept.commit([settings('2')]);
  await kept.sync();
  const names = async () => (await world.virtual.list('configmaps', kept.name)).map(({ metadata }) => metadata.name);
  await expect.poll(async () => [await names(), await kept.value()]).toEqual([['settings'], '2']);
});

it('does not undo a sync that ended while a run of its own was failing to read', async () => {
  const kept = await newKept(world, [settings('1')], { pollInterval: '1m' });
  const direct = kept.config.host.kubeconfig;
  const proxy = await kept.proxy('host');
  const clock = new ManualClock();
  const { runs } = await kept.keep(clock);
  kept.config.host.kubeconfig = direct;
  const held = proxy.hold({ verb: 'update', resource: 'secrets' });
  renameSync(join(kept.url, '.git'), join(kept.url, 'away'));
  await expect.poll(() => clock.waitsMs).not.toEqual([]);
  clock.advance(60_000);
  await expect.poll(() => held.hits).toHaveLength(1);
  renameSync(join(kept.url, 'away'), join(kept.url, '.git'));
  const revision = kept.commit([settings('2')]);
  await kept.sync();
  held.release();
  await expect.poll(() => runs).toContain('poll failed');
  expect((await kept.record()).runs.accepted.revision).toBe(revision);
});

it('stops writing in the middle of a run when it is stopped, and finishes after the next start', async () => {
  const kept = await newKept(world, many(60));
  const hook = await startWebhook(world.virtual, { resources: ['configmaps'], rule: () => void keeping.stop() });
  const keeping = await kept.begin();
  const count = async () => (await world.virtual.list('configmaps', kept.name)).length;
  await expect.poll(count).toBeGreaterThan(0);
  await keeping.stop();
  expect(await count()).toBeLessThanOrEqual(16);
  await hook.remove();
  await kept.sync();
  expect([await count(), await kept.runs()]).toEqual([60, ['1 first succeeded']]);
});

describe('a run that is cut short while it waits', () => {
  async function cutShort() {
    const kept = await newKept(world, [settings('1')], { wait: true });
    const keeping = await kept.keep();
    kept.commit([settings('2'), deployment('web')]);
    await expect.poll(async () => kept.get('web', 'deployments')).toBeDefined();
    await keeping.stop();
    expect(await kept.runs()).toEqual(['1 first succeeded']);
    return kept;
  }

  it('is not undone by a start that cannot reach the source', async () => {
    const kept = await cutShort();
    renameSync(join(kept.url, '.git'), join(kept.url, 'away'));
    await kept.writes();
    await kept.keep();
    expect([await kept.value(), await kept.objectWrites()]).toEqual(['2', []]);
    expect(await kept.runs()).toEqual(['2 retry failed', '1 first succeeded']);
  });

  it('is undone, with its new objects, where the source has gone back', async () => {
    const kept = await cutShort();
    execFileSync('git', ['-C', kept.url, 'reset', '--quiet', '--hard', kept.first]);
    await kept.keep();
    expect([await kept.value(), await kept.get('web', 'deployments')]).toEqual(['1', undefined]);
    expect(await kept.runs()).toEqual(['2 retry succeeded', '1 first succeeded']);
    expect((await kept.record()).runs.accepted).toEqual({ revision: kept.first, spec: expect.any(String), asked: 0 });
  });
});

it('keeps a chart and a kustomization applied, and renders no new random value for a resync', async () => {
  const { url } = newRepository({
    'chart/Chart.yaml': 'apiVersion: v2\nname: shop\nversion: 1.0.0\n',
    'chart/templates/a.yaml': [settings('{{ .Values.lead }}{{ randAlpha 8 }}')],
    'overlay/kustomization.yaml': 'resources: [a.yaml]\nnamePrefix: prod-\n',
    'overlay/a.yaml': [settings('1')],
  });
  const source = { git: { url, path: 'chart' }, helm: { values: { lead: 'x-' } } };
  const kept = await newKept(world, [], { source, resyncInterval: '200ms' });
  kept.entry.bundles.push({
    name: 'other',
    namespace: kept.name,
    source: { git: { url, path: 'overlay' }, kustomize: true },
  });
  kept.env.PATH = await pathWithRenderers();
  const { runs } = await kept.keep();
  await expect.poll(() => runs).toContain('resync succeeded');
  expect(await kept.value()).toMatch(/^x-\w{8}$/);
  expect((await kept.writes()).virtual.sort()).toEqual([
    'create configmaps prod-settings',
    'create configmaps settings',
  ]);
});

it('applies the example bundles.yaml', async () => {
  const folder = folderOf({
    'bundles.yaml': readFileSync('config/examples/bundles.yaml'),
    'host.kubeconfig': readFileSync(world.host.plane.kubeconfig),
    'team-a.kubeconfig': readFileSync(world.virtual.plane.kubeconfig),
  });
  newRepository({ 'base/dns.yaml': [deployment('coredns')] }).git(
    'clone',
    '--bare',
    '-q',
    '.',
    join(folder, 'manifests.git'),
  );
  await world.host.createNamespace('team-a');
  const { status, json } = await vcsync(['sync', '-c', join(folder, 'bundles.yaml'), '-o', 'json'], {
    env: { HOME: folder },
  });
  expect([status, json.warnings, actionsOf(json)]).toEqual([
    0,
    [],
    ['create ConfigMap welcome', 'create Deployment coredns'],
  ]);
});
