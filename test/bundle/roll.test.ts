import { describe, expect, it } from 'vitest';
import { useClusters } from '../support/world.js';
import { configMap, deployment, newBundle, objectOf, podTemplate } from './fixtures.js';

const world = useClusters({ api: {} });

const settings = (mode: string, rest: any = {}) => configMap('settings', { data: { mode }, ...rest });
const login = (password: string) => objectOf('v1', 'Secret', 'login', { stringData: { password } });
const FROM_SETTINGS = { envFrom: [{ configMapRef: { name: 'settings' } }] };
const FROM_LOGIN = { envFrom: [{ secretRef: { name: 'login' } }] };
const web = deployment('web', { container: FROM_SETTINGS });

type Bundle = Awaited<ReturnType<typeof newBundle>>;

/** What must stay as it is for no Pod to restart. */
async function podsOf(bundle: Bundle, name = 'web') {
  const { metadata, spec } = await bundle.get('deployments', name);
  return { uid: metadata.uid, template: spec.template };
}

async function applied(input: object[], flags: string[] = []) {
  const bundle = await newBundle(world.api);
  await bundle.apply(input, flags);
  await bundle.writes();
  return { bundle, before: await podsOf(bundle) };
}

async function expectRolled(bundle: Bundle, before: any, name = 'web') {
  const after = await podsOf(bundle, name);
  expect(after.uid).toBe(before.uid);
  expect(after.template.spec).toEqual(before.template.spec);
  expect(after.template.metadata.annotations).not.toEqual(before.template.metadata.annotations);
}

describe('new content', () => {
  const usersOf = (name: string, [key, ref, volume, nameKey]: string[]) => {
    const withSpec = (id: string, spec: object) => {
      const template = podTemplate(id);
      return deployment(id, { spec: { template: { ...template, spec: { ...template.spec, ...spec } } } });
    };
    const envFrom = [{ [ref!]: { name } }];
    return [
      deployment('env', { container: { env: [{ name: 'A', valueFrom: { [key!]: { name, key: 'a' } } }] } }),
      deployment('from', { container: { envFrom } }),
      withSpec('init', { initContainers: [{ name: 'init', image: 'example.test/init:1', envFrom }] }),
      withSpec('projected', { volumes: [{ name: 'v', projected: { sources: [{ [volume!]: { name } }] } }] }),
      withSpec('volume', { volumes: [{ name: 'v', [volume!]: { [nameKey!]: name } }] }),
    ];
  };

  it.each([
    ['configmaps settings', settings, usersOf('settings', ['configMapKeyRef', 'configMapRef', 'configMap', 'name'])],
    ['secrets login', login, usersOf('login', ['secretKeyRef', 'secretRef', 'secret', 'secretName'])],
  ])('in %s rolls each workload that uses it, and no other', async (written, config, users) => {
    const { bundle } = await applied([config('one'), ...users, deployment('web')]);
    const names = users.map(({ metadata }) => metadata.name as string);
    const before = await Promise.all(names.map(async (name) => podsOf(bundle, name)));
    const next = [config('two'), ...users, deployment('web')];
    expect((await bundle.apply(next, ['--dry-run'])).changes).toHaveLength(6);
    await bundle.apply(next);
    expect((await bundle.changes()).sort()).toEqual(
      [...names.map((name) => `patch deployments ${name}`), `patch ${written}`].sort(),
    );
    for (const [index, name] of names.entries()) await expectRolled(bundle, before[index], name);
    await bundle.expectQuiet(next);
  });

  it('patches a CronJob, a StatefulSet and a DaemonSet, and leaves a Job and a Pod alone', async () => {
    const template = podTemplate('a', FROM_SETTINGS);
    const once = { spec: { ...template.spec, restartPolicy: 'Never' } };
    const set = { spec: { selector: { matchLabels: { app: 'a' } }, template } };
    const users = [
      objectOf('v1', 'ServiceAccount', 'default'),
      objectOf('batch/v1', 'CronJob', 'a', { spec: { schedule: '@daily', jobTemplate: { spec: { template: once } } } }),
      objectOf('apps/v1', 'StatefulSet', 'a', set),
      objectOf('apps/v1', 'DaemonSet', 'a', set),
      objectOf('batch/v1', 'Job', 'a', { spec: { template: once } }),
      objectOf('v1', 'Pod', 'a', once),
      deployment('web'),
    ];
    const { bundle } = await applied([settings('one'), ...users], ['--adopt']);
    await bundle.apply([settings('two'), ...users]);
    expect((await bundle.changes()).sort()).toEqual([
      'patch configmaps settings',
      'patch cronjobs a',
      'patch daemonsets a',
      'patch statefulsets a',
    ]);
  });

  it('rolls in the next run, if this one ends after the ConfigMap', async () => {
    const { bundle, before } = await applied([settings('one'), web]);
    await bundle.apply([settings('two')]);
    await bundle.writes();
    await bundle.apply([settings('two'), web]);
    expect(await bundle.changes()).toEqual(['patch deployments web']);
    await expectRolled(bundle, before);
  });

  it('has a digest that differs between bundles, for a Secret', async () => {
    const input = [login('one'), deployment('web', { container: FROM_LOGIN })];
    const [a, b] = await Promise.all([applied(input), applied(input)]);
    expect(a.before.template.metadata.annotations).not.toEqual(b.before.template.metadata.annotations);
  });
});

describe('an adopted workload', () => {
  async function unmarked() {
    const bundle = await newBundle(world.api);
    for (const object of [settings('one'), web])
      await world.api.create({ ...object, metadata: { ...object.metadata, namespace: bundle.name } });
    return { bundle, before: await podsOf(bundle) };
  }

  it('keeps its template until the first change', async () => {
    const { bundle, before } = await unmarked();
    await bundle.apply([settings('one'), web], ['--adopt']);
    expect(await podsOf(bundle)).toEqual(before);
    await bundle.expectQuiet([settings('one'), web]);
    await bundle.apply([settings('two'), web]);
    await expectRolled(bundle, before);
  });

  it('rolls if the adopting run changes the content', async () => {
    const { bundle, before } = await unmarked();
    await bundle.apply([settings('two'), web], ['--adopt']);
    await expectRolled(bundle, before);
    await bundle.expectQuiet([settings('two'), web]);
  });
});

describe('nothing rolls', () => {
  const createOnly = { metadata: { annotations: { 'vcsync.io/create-only': 'true' } } };

  it.each([
    [
      'a label',
      settings('one'),
      settings('one', { metadata: { labels: { a: 'b' } } }),
      0,
      ['patch configmaps settings'],
    ],
    ['a create-only ConfigMap', settings('one', createOnly), settings('two', createOnly), 0, []],
    ['a blocked ConfigMap', settings('one', { immutable: true }), settings('two', { immutable: true }), 3, []],
  ])('for an edit of %s', async (_, first, second, status, writes) => {
    const { bundle, before } = await applied([first, web]);
    await bundle.apply([second, web], [], status);
    expect(await bundle.changes()).toEqual(writes);
    expect(await podsOf(bundle)).toEqual(before);
  });

  it('when drift in the ConfigMap is undone', async () => {
    const { bundle } = await applied([settings('one'), web]);
    await world.api.patch(await bundle.get('configmaps', 'settings'), { data: { mode: 'other' } });
    await bundle.apply([settings('one'), web]);
    expect(await bundle.changes()).toEqual(['patch configmaps settings']);
  });

  it('when the digest key is lost, though the next change does', async () => {
    const user = deployment('web', { container: FROM_LOGIN });
    const { bundle, before } = await applied([login('one'), user]);
    await world.api.delete(await bundle.get('secrets', bundle.recordName));
    await bundle.apply([login('one'), user]);
    expect(await podsOf(bundle)).toEqual(before);
    await bundle.expectQuiet([login('one'), user]);
    await bundle.apply([login('two'), user]);
    await expectRolled(bundle, before);
  });

  it('with --no-roll, nor when it is left out again', async () => {
    const { bundle, before } = await applied([settings('one'), web]);
    await bundle.apply([settings('two'), web], ['--no-roll']);
    expect(await podsOf(bundle)).toEqual(before);
    await bundle.apply([settings('two'), web]);
    expect(await podsOf(bundle)).toEqual(before);
  });
});

it('keeps the order of env when a variable is inserted, or changes from value to valueFrom', async () => {
  const input = (env: object[]) => [settings('one'), deployment('web', { container: { env } })];
  const [a, b, c] = ['A', 'B', 'C'].map((name) => ({ name, value: name })) as [object, object, object];
  const fromSettings = { name: 'A', valueFrom: { configMapKeyRef: { name: 'settings', key: 'mode' } } };
  const { bundle, before } = await applied(input([a, c]));
  for (const env of [
    [a, b, c],
    [fromSettings, b, c],
  ]) {
    await bundle.apply(input(env));
    expect(await bundle.changes()).toEqual(['patch deployments web']);
    const { uid, template } = await podsOf(bundle);
    expect([uid, template.spec.containers[0].env]).toEqual([before.uid, env]);
    await bundle.expectQuiet(input(env));
  }
});
