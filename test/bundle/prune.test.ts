import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { startWebhook } from '../support/webhook.js';
import { useClusters } from '../support/world.js';
import {
  actionsOf,
  configMap,
  deployment,
  folderOf,
  namespace,
  newBundle,
  objectOf,
  podTemplate,
  widgetCrd,
} from './fixtures.js';

const world = useClusters({ api: { controllerManager: true } });
const PRUNE = ['--prune', '--allow-empty'];

describe('an object that has left the manifests', () => {
  it('stays tracked and is mentioned without --prune, and goes with it later', async () => {
    const bundle = await newBundle(world.api);
    await bundle.apply([configMap('kept'), configMap('dropped')]);
    const report = await bundle.expectQuiet([configMap('kept')]);
    expect(report).toMatchObject({
      unchanged: 1,
      warnings: [expect.stringContaining(`ConfigMap ${bundle.name}/dropped`)],
    });
    expect(actionsOf(await bundle.expectQuiet([configMap('kept')], ['--prune', '--dry-run']))).toEqual([
      'delete ConfigMap dropped',
    ]);

    await bundle.apply([configMap('kept')], ['--prune']);
    expect(await bundle.writes()).toEqual(['delete configmaps dropped', 'update record']);
    expect(await bundle.inventory()).toEqual([`configmaps/${bundle.name}/kept`]);
    await bundle.expectQuiet([configMap('kept')], ['--prune']);
  });

  it('is not pruned after a run in which something else was refused', async () => {
    const bundle = await newBundle(world.api);
    await bundle.apply([configMap('old')]);
    const report = await bundle.apply([configMap('Not_A_Name')], ['--prune'], 1);
    expect(report.warnings).toEqual([expect.stringContaining('nothing is pruned until all else is applied')]);
    expect((await bundle.changes()).filter((write) => write.startsWith('delete'))).toEqual([]);
  });

  it('stays tracked when a webhook refuses the prune, and the run fails visibly', async () => {
    const bundle = await newBundle(world.api);
    await bundle.apply([configMap('guarded'), configMap('free')]);
    const rule = ({ name }: any) => (name === 'guarded' ? { deny: 'still in use' } : undefined);
    const webhook = await startWebhook(world.api, { resources: ['configmaps'], operations: ['DELETE'], rule });
    const report = await bundle.apply([], PRUNE, 1);
    expect(actionsOf(report).sort()).toEqual(['delete ConfigMap free', 'refused ConfigMap guarded']);
    expect(JSON.stringify(report)).toContain('still in use');
    expect(await bundle.inventory()).toEqual([`configmaps/${bundle.name}/guarded`]);

    await webhook.remove();
    expect(actionsOf(await bundle.apply([], PRUNE))).toEqual(['delete ConfigMap guarded']);
    expect(await bundle.record()).toSatisfy(
      ({ inventory, verdicts }: any) => Object.keys({ ...inventory, ...verdicts }).length === 0,
    );
  });

  it('stays while an object of a later stage, which may need it, cannot be pruned', async () => {
    const bundle = await newBundle(world.api);
    await bundle.apply([configMap('settings'), deployment('db')]);
    const rule = () => ({ deny: 'protected' });
    const webhook = await startWebhook(world.api, { resources: ['deployments'], operations: ['DELETE'], rule });
    const report = await bundle.apply([], PRUNE, 1);
    expect(actionsOf(report)).toEqual(['refused Deployment db']);
    expect(report.warnings).toEqual([expect.stringContaining(`may need them: ConfigMap ${bundle.name}/settings`)]);
    await webhook.remove();
    expect(actionsOf(await bundle.apply([], PRUNE))).toEqual(['delete Deployment db', 'delete ConfigMap settings']);
  });

  it("is kept by Helm's policy where only its manifest had that, as for a create-only object", async () => {
    const bundle = await newBundle(world.api);
    const once = (more = {}) =>
      configMap('once', { metadata: { annotations: { 'vcsync.io/create-only': 'true', ...more } } });
    await bundle.apply([once()]);
    await bundle.apply([once({ 'helm.sh/resource-policy': 'keep' })]);
    const report = await bundle.apply([], PRUNE);
    expect([actionsOf(report), report.warnings]).toEqual([[], [expect.stringContaining('helm.sh/resource-policy')]]);
  });

  it("is left alone where someone has made another under its name, or Helm's policy keeps it", async () => {
    const bundle = await newBundle(world.api);
    await bundle.apply([
      configMap('taken'),
      configMap('kept', { metadata: { annotations: { 'helm.sh/resource-policy': 'keep' } } }),
    ]);
    await world.api.delete(await bundle.get('configmaps', 'taken'));
    await world.api.create(configMap('taken', { metadata: { namespace: bundle.name } }));
    await bundle.writes();
    expect((await bundle.apply([], PRUNE)).warnings).toEqual([expect.stringContaining('helm.sh/resource-policy')]);
    expect(await bundle.changes()).toEqual([]);
    expect(await bundle.inventory()).toEqual([`configmaps/${bundle.name}/kept`]);
  });
});

describe('an object that has only moved', () => {
  it('is not pruned for another API version or another file', async () => {
    const bundle = await newBundle(world.api);
    const scaler = (apiVersion: string) =>
      objectOf(apiVersion, 'HorizontalPodAutoscaler', 'web', {
        spec: { scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' }, maxReplicas: 3 },
      });
    const uids = async () =>
      [await bundle.get('hpa', 'web'), await bundle.get('configmaps', 'c')].map(({ metadata }) => metadata.uid);
    await bundle.command(['-f', folderOf({ 'all.yaml': [scaler('autoscaling/v1'), configMap('c')] })]);
    const before = await uids();
    await bundle.writes();
    const moved = folderOf({ 'scale/hpa.yml': [scaler('autoscaling/v2')], 'c.json': [configMap('c')] });
    expect((await bundle.command(['-f', moved, '--prune'])).status).toBe(0);
    expect(await bundle.changes()).toEqual([]);
    expect(await uids()).toEqual(before);
  });
});

describe('a source that has gone', () => {
  it('prunes nothing when one of its folders is a git submodule that is not checked out', async () => {
    const bundle = await newBundle(world.api);
    await bundle.apply([configMap('web'), configMap('storage')]);
    const folder = folderOf({
      '.gitmodules': '[submodule "storage"]\n\tpath = shop/storage\n\turl = ../storage.git\n',
      'shop/web.yaml': [configMap('web')],
    });
    mkdirSync(join(folder, 'shop/storage'));
    const { status, stderr } = await bundle.command(['-f', join(folder, 'shop'), '--prune']);
    expect([status, stderr]).toEqual([2, expect.stringContaining('git submodule update --init')]);
    expect(await bundle.get('cm', 'storage')).toBeDefined();
  });

  it('prunes nothing when it is missing or empty, without consent', async () => {
    const bundle = await newBundle(world.api);
    const [full, empty] = [
      folderOf({ 'a.yaml': [configMap('a')] }),
      folderOf({ 'notes.txt': 'none', 'b.yaml': '# later\n---\n' }),
    ];
    await bundle.apply([configMap('a'), configMap('b')]);
    await bundle.writes();
    for (const [flags, message] of [
      [['-f', `${empty}/gone`, '--allow-empty'], 'no such file or folder'],
      [['-f', empty], 'holds no manifests'],
      [['-f', '-'], 'holds no manifests'],
      [['-f', full, '-f', empty], `${empty}: holds no manifests`],
    ] as const) {
      expect(await bundle.command([...flags, '--prune'])).toMatchObject({
        status: 2,
        stderr: expect.stringContaining(message),
      });
    }
    expect(await bundle.writes()).toEqual([]);

    expect((await bundle.command(['-f', empty, ...PRUNE])).status).toBe(0);
    expect((await bundle.changes()).sort()).toEqual(['delete configmaps a', 'delete configmaps b']);
  });
});

describe('a Namespace that has left the manifests', () => {
  it("is not pruned while its contents stay, ours or anyone's", async () => {
    const bundle = await newBundle(world.api);
    const space = `${bundle.name}-x`;
    const ours = configMap('ours', { metadata: { namespace: space } });
    await bundle.apply([namespace(space), ours]);
    expect((await bundle.expectQuiet([ours], PRUNE)).warnings).toEqual([
      `Namespace ${space} is not pruned: it still holds ConfigMap ${space}/ours`,
    ]);

    const theirs = await world.api.create(objectOf('v1', 'Secret', 'theirs', { metadata: { namespace: space } }));
    expect((await bundle.apply([], PRUNE)).warnings).toEqual([
      `Namespace ${space} is not pruned: it still holds Secret ${space}/theirs`,
    ]);
    expect(await bundle.changes()).toEqual(['delete configmaps ours']);

    await world.api.delete(theirs);
    await bundle.apply([], PRUNE);
    expect(await bundle.changes()).toEqual([`delete namespaces ${space}`]);
  });

  it('goes last, with all that controllers made for our objects, as the plan says', async () => {
    const bundle = await newBundle(world.api);
    const metadata = { namespace: `${bundle.name}-x` };
    await bundle.apply([
      namespace(metadata.namespace),
      deployment('web', { metadata }),
      objectOf('v1', 'Service', 'web', { metadata, spec: { selector: { app: 'web' }, ports: [{ port: 80 }] } }),
      // Admission refuses it until a controller has given the new namespace its account.
      objectOf('v1', 'Pod', 'bare', { metadata, spec: podTemplate('bare').spec }),
    ]);
    await expect.poll(async () => world.api.list('pods', metadata.namespace)).toHaveLength(2);
    await expect.poll(async () => world.api.list('endpoints', metadata.namespace)).toHaveLength(1);
    const planned = actionsOf(await bundle.expectQuiet([], [...PRUNE, '--dry-run']));
    expect(planned).toEqual([
      'delete Deployment web',
      'delete Pod bare',
      'delete Service web',
      `delete Namespace ${metadata.namespace}`,
    ]);
    expect(actionsOf(await bundle.apply([], PRUNE))).toEqual(planned);
    expect((await bundle.changes()).slice(2)).toEqual([
      'delete services web',
      `delete namespaces ${metadata.namespace}`,
    ]);
  });

  it('is never pruned while it holds the record', async () => {
    const bundle = await newBundle(world.api, { namespaceExists: false });
    await bundle.apply([namespace(bundle.name)]);
    expect((await bundle.expectQuiet([], PRUNE)).warnings).toEqual([
      expect.stringContaining("holds this bundle's record"),
    ]);
  });

  it('is not pruned by a user who cannot see all that it holds', async () => {
    const bundle = await newBundle(world.api, { groups: [] });
    const rbac = 'rbac.authorization.k8s.io';
    await (
      await newBundle(world.api)
    ).apply([
      objectOf(`${rbac}/v1`, 'ClusterRole', bundle.name, {
        rules: [{ apiGroups: [''], resources: ['namespaces', 'secrets'], verbs: ['*'] }],
      }),
      objectOf(`${rbac}/v1`, 'ClusterRoleBinding', bundle.name, {
        roleRef: { apiGroup: rbac, kind: 'ClusterRole', name: bundle.name },
        subjects: [{ kind: 'User', name: bundle.name }],
      }),
    ]);
    await expect.poll(async () => (await bundle.run([namespace(`${bundle.name}-x`)])).status).toBe(0);
    expect((await bundle.expectQuiet([], PRUNE)).warnings).toEqual([
      expect.stringContaining('what it holds cannot be listed'),
    ]);
  });
});

describe('a CRD that has left the manifests', () => {
  it('is not pruned while any object of its kind stays', async () => {
    const bundle = await newBundle(world.api);
    const group = `${bundle.name}.test`;
    const widget = (name: string) => objectOf(`${group}/v1`, 'Widget', name, { metadata: { namespace: bundle.name } });
    await bundle.apply([widgetCrd(group), widget('ours')]);
    expect((await bundle.expectQuiet([widget('ours')], PRUNE)).warnings).toEqual([expect.stringContaining('/ours')]);

    const theirs = await world.api.create(widget('theirs'));
    expect((await bundle.apply([], PRUNE)).warnings).toEqual([expect.stringContaining('/theirs')]);
    await world.api.delete(theirs);
    await bundle.apply([], PRUNE);
    expect(await bundle.changes()).toEqual([
      'delete widgets ours',
      `delete customresourcedefinitions widgets.${group}`,
    ]);
    expect(await bundle.inventory()).toEqual([]);
  });
});
