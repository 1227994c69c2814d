import { beforeAll, describe, expect, test } from 'vitest';
import type { ComparePolicy } from '../../src/compare/diff.js';
import { DIGESTS_ANNOTATION } from '../../src/converge/decide/comparison.js';
import { parsePaths } from '../../src/json/path.js';
import {
  appOf,
  configMap,
  COPY,
  deployment,
  expectSettled,
  MANIFEST,
  podOf,
  STYLES,
  useServer,
  widget,
  WIDGETS,
  type Subject,
} from './fixtures.js';

const server = useServer();
beforeAll(() => server.define(WIDGETS));

const ADMITTED = { labels: { admit: 'yes' } };
const POD = 'spec.template.spec';
const APP = `${POD}.containers[*]`;

/** A merge patch less the memory and the precondition that each one has. */
function content({ type, body: { metadata, ...rest } }: any) {
  expect(type).toBe('merge');
  const {
    resourceVersion,
    annotations: { [DIGESTS_ANNOTATION]: memory, ...annotations } = {} as any,
    ...others
  } = metadata;
  expect(resourceVersion).toMatch(/^\d+$/);
  const left = { ...others, ...(Object.keys(annotations).length > 0 && { annotations }) };
  return Object.keys(left).length > 0 ? { metadata: left, ...rest } : rest;
}

const variables = (...names: string[]) => names.map((name) => ({ name: name.slice(0, 1), value: name }));
const envOf = ({ live }: Subject): string[] => appOf(live).env.map(({ value }: any) => value);
const tolerating = (...keys: string[]) => keys.map((key) => ({ key, operator: 'Exists' }));

describe.each(STYLES)('for a $style', (style: ComparePolicy) => {
  test('a patch carries only what the source changed, added or dropped', async () => {
    const subject = await server.create(configMap({ same: '1', changed: '1', dropped: '1' }, { labels: { a: '1' } }));
    subject.want((manifest) => {
      manifest.data = { same: '1', changed: '2', added: '' };
      delete manifest.metadata.labels;
    });
    expect(content(await subject.mend(style))).toEqual({
      metadata: { labels: { a: null } },
      data: { changed: '2', added: '', dropped: null },
    });
  });

  test('what admission rewrote, removed or added stays, also through later edits by us and by others', async () => {
    await server.admit(({ data }) => ({
      patch: [
        { op: 'add', path: '/data', value: { ...data, rewritten: 'theirs', removed: undefined, added: 'theirs' } },
      ],
    }));
    const subject = await server.create(configMap({ rewritten: '1', removed: '1' }, ADMITTED));
    expect(subject.live.data).toEqual({ rewritten: 'theirs', added: 'theirs' });
    expectSettled(await subject.compare(style));
    await subject.patch({ metadata: { labels: { theirs: '1' } } });
    subject.want(({ metadata }) => (metadata.labels.ours = '1'));
    expect(content(await subject.mend(style))).toEqual({ metadata: { labels: { ours: '1' } } });
    subject.want(({ data }) => (data.rewritten = '2'));
    expect(content(await subject.mend(style))).toEqual({ data: { rewritten: '2' } });
  });

  test("a webhook's rewrite during someone else's edit looks like admission", async () => {
    const subject = await server.create(configMap({ a: '1' }));
    await server.admit(() => ({ patch: [{ op: 'add', path: '/data/a', value: 'theirs' }] }));
    await subject.patch({ metadata: ADMITTED });
    expect(subject.live.data).toEqual({ a: 'theirs' });
    expectSettled(await subject.compare(style));
  });

  test('what another writer changed or removed is drift, with a name unless it was removed', async () => {
    const subject = await server.create(configMap({ changed: '1', removed: '1', same: '1' }));
    await subject.patch({ data: { changed: '2', removed: null } });
    expect(await subject.differences(style)).toEqual(['drift set data.changed by other', 'drift set data.removed']);
    expect(content(await subject.mend(style))).toEqual({ data: { changed: '1', removed: '1' } });
  });

  test('what another writer added stays, except where we own the whole', async () => {
    const subject = await server.create(configMap({ a: '1' }));
    await subject.patch({
      metadata: { annotations: { note: '1' }, finalizers: ['example.test/hold'] },
      data: { b: '1' },
    });
    expect(await subject.differences(style)).toEqual(style === COPY ? ['drift remove data.b by other'] : []);
  });

  test("another manager's stringData, applied on the server, is drift", async () => {
    const subject = await server.create({ apiVersion: 'v1', kind: 'Secret', stringData: { a: 'ours' } });
    const { name } = subject.live.metadata;
    subject.live = await server.cluster.request({
      method: 'PATCH',
      path: `/api/v1/namespaces/default/secrets/${name}`,
      query: { fieldManager: 'applier' },
      contentType: 'application/apply-patch+yaml',
      body: { apiVersion: 'v1', kind: 'Secret', metadata: { name }, stringData: { a: 'theirs', b: 'theirs' } },
    });
    const added = style === COPY ? ['drift remove data.b by applier'] : [];
    expect(await subject.differences(style)).toEqual(['drift set data.a by applier', ...added]);
    await subject.mend(style);
    expect(atob(subject.live.data.a)).toBe('ours');
  });

  test('with managedFields cleared, defaults still rest, and drift and dropped fields are still seen', async () => {
    const subject = await server.create(deployment({ args: ['a'], env: variables('A', 'B') }));
    await subject.patch({ metadata: { managedFields: [{}] } });
    expect(subject.live.metadata.managedFields).toBeUndefined();
    expectSettled(await subject.compare(style));
    await subject.edit((live) => (appOf(live).image = 'theirs'));
    subject.want((manifest) => (delete appOf(manifest).args, appOf(manifest).env.pop()));
    expect((await subject.differences(style)).sort()).toEqual([
      `drift set ${APP}.image`,
      `source remove ${APP}.args`,
      `source remove ${APP}.env[*]`,
    ]);
    await subject.mend(style);
  });

  test('with managedFields cleared, what admission did looks like drift', async () => {
    await server.admit(() => ({ patch: [{ op: 'add', path: '/data/a', value: 'theirs' }] }));
    const subject = await server.create(configMap({ a: '1' }, ADMITTED));
    await subject.patch({ metadata: { managedFields: [{}] } });
    expect(await subject.differences(style)).toEqual(['drift set data.a']);
  });

  test('a lost memory is written again, and keys that we wrote and no longer want still go', async () => {
    const subject = await server.create(configMap({ a: '1', b: '1' }));
    await subject.patch({ metadata: { annotations: { [DIGESTS_ANNOTATION]: '{"v":' } } });
    subject.want(({ data }) => delete data.b);
    expect(content(await subject.mend(style))).toEqual({ data: { b: null } });
  });

  test('a change that another writer made first is remembered, so that dropping it later works', async () => {
    const subject = await server.create(configMap({}));
    await subject.patch({ metadata: { labels: { a: '1' } } });
    subject.want(({ metadata }) => (metadata.labels = { a: '1' }));
    expect(content(await subject.mend(style))).toEqual({});
    subject.want(({ metadata }) => delete metadata.labels);
    expect(content(await subject.mend(style))).toEqual({ metadata: { labels: { a: null } } });
  });

  test('adopting an equal object writes the memory alone, and its dropped structs go with their defaults', async () => {
    const subject = await server.createAsOther(deployment({ livenessProbe: { tcpSocket: { port: 80 } } }));
    expect(content(await subject.mend(style, false))).toEqual({});
    subject.want((manifest) => delete appOf(manifest).livenessProbe);
    await subject.mend(style);
    expect(appOf(subject.live)).not.toHaveProperty('livenessProbe');
  });

  test('a false that the server stores as absence still forbids true', async () => {
    const subject = await server.create(deployment({}, {}, { paused: false }));
    await subject.patch({ spec: { paused: true } });
    expect(await subject.differences(style)).toEqual(['drift remove spec.paused by other']);
    await subject.mend(style);
  });

  test('an ignored field stays, also when the struct around it is dropped', async () => {
    const policy = { ...style, ignored: parsePaths('spec.options.a') };
    const subject = await server.create(widget({ count: 1, options: { a: '1', b: '1' } }));
    await subject.patch({ spec: { count: 2, options: { a: 'theirs' } } });
    expect(content(await subject.mend(policy))).toEqual({ spec: { count: 1 } });
    subject.want(({ spec }) => delete spec.options);
    await subject.mend(policy);
    expect(subject.live.spec.options).toEqual({ a: 'theirs' });
  });

  test('a withheld change is still a change of the source after the rest is patched', async () => {
    const subject = await server.create(configMap({ changed: '1', dropped: '1', sent: '1' }));
    subject.want((manifest) => (manifest.data = { changed: '2', added: '2', sent: '2' }));
    const split = async () => {
      const comparison = await subject.compare(style);
      const sent = comparison.differences.filter(({ steps }) => steps[1] === 'sent');
      return comparison.patch(
        sent,
        comparison.differences.filter((one) => !sent.includes(one)),
      );
    };
    await subject.patch((await split())!.body, { fieldManager: 'vcsync' });
    expect(await subject.differences(style)).toEqual([
      'source set data.changed',
      'source set data.added',
      'source remove data.dropped',
    ]);
    expect(await split()).toBeUndefined();
  });

  describe('a list without keys', () => {
    test("keeps another writer's tolerations when ours are first wanted, changed and dropped", async () => {
      const subject = await server.create(deployment());
      await subject.edit((live) => (podOf(live).tolerations = tolerating('x')));
      for (const keys of [['a', 'b'], ['a'], ['c', 'a'], []]) {
        expectSettled(await subject.compare(style));
        subject.want((manifest) => (podOf(manifest).tolerations = tolerating(...keys)));
        await subject.mend(style);
        expect(podOf(subject.live).tolerations).toEqual(tolerating(...keys, 'x'));
      }
    });

    test("lets a Pod's tolerations grow beside those that admission appended", async () => {
      const subject = await server.create({ apiVersion: 'v1', kind: 'Pod', spec: podOf(deployment()) });
      for (const keys of [['a'], ['a', 'b']]) {
        subject.want(({ spec }) => (spec.tolerations = tolerating(...keys)));
        await subject.mend(style);
        expect(subject.live.spec.tolerations).toHaveLength(keys.length + 2);
      }
    });

    test('keeps an appended argument in a copy only', async () => {
      const subject = await server.create(deployment({ args: ['a'] }));
      await subject.edit((live) => appOf(live).args.push('x'));
      expect(await subject.differences(style)).toEqual(style === COPY ? [] : [`drift set ${APP}.args by other`]);
      subject.want((manifest) => (appOf(manifest).args = ['b']));
      await subject.mend(style);
      expect(appOf(subject.live).args).toEqual(style === COPY ? ['b', 'x'] : ['b']);
    });

    test('has drifted where another writer widened an item', async () => {
      const spec = { podSelector: {}, ingress: [{ from: [{ podSelector: {} }], ports: [{ port: 80 }] }] };
      const subject = await server.create({ apiVersion: 'networking.k8s.io/v1', kind: 'NetworkPolicy', spec });
      await subject.edit(({ spec }) => (spec.ingress[0].from[0].namespaceSelector = {}));
      expect(await subject.differences(style)).toEqual([
        'drift set spec.ingress[*].from[*].namespaceSelector by other',
      ]);
      await subject.mend(style);
    });

    test("tells a custom resource's default in an item from another writer's field", async () => {
      const subject = await server.createAsOther(widget({ rules: [{ a: '1' }] }));
      expect(content(await subject.mend(style, false))).toEqual({});
      await subject.edit(({ spec }) => (spec.rules[0].b = 'theirs'));
      expect(await subject.differences(style)).toEqual(['drift set spec.rules[*].b by other']);
    });
  });

  describe('a keyed list', () => {
    const wantEnv = async (subject: Subject, ...names: string[]) => {
      subject.want((manifest) => (appOf(manifest).env = variables(...names)));
      await subject.mend(style);
      return envOf(subject);
    };

    test("takes insertions, reorderings and removals around another writer's item", async () => {
      const subject = await server.create(deployment({ env: variables('A', 'C') }));
      await subject.edit((live) => appOf(live).env.splice(1, 0, ...variables('X')));
      expectSettled(await subject.compare(style));
      expect(await wantEnv(subject, 'F', 'A', 'B', 'C')).toEqual(['F', 'A', 'B', 'X', 'C']);
      expect(await wantEnv(subject, 'C', 'B', 'A', 'F')).toEqual(['C', 'B', 'A', 'X', 'F']);
      expect(await wantEnv(subject)).toEqual(['X']);
    });

    test('gets a removed item back in its place', async () => {
      const subject = await server.create(deployment({ env: variables('A', 'B', 'C') }));
      await subject.edit((live) => appOf(live).env.splice(1, 1));
      expect(await subject.differences(style)).toEqual([`drift set ${APP}.env[*]`]);
      await subject.mend(style);
      expect(envOf(subject)).toEqual(['A', 'B', 'C']);
    });

    test('follows the source back to an order that another writer had anticipated', async () => {
      const subject = await server.create(deployment({ env: variables('A', 'B') }));
      await subject.edit((live) => appOf(live).env.reverse());
      expectSettled(await subject.compare(style));
      expect(await wantEnv(subject, 'B', 'A')).toEqual(['B', 'A']);
      expect(await wantEnv(subject, 'A', 'B')).toEqual(['A', 'B']);
    });

    test('turns a value into a valueFrom and back', async () => {
      const subject = await server.create(deployment({ env: variables('A') }));
      subject.want(
        (manifest) => (appOf(manifest).env = [{ name: 'A', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } }]),
      );
      await subject.mend(style);
      expect(appOf(subject.live).env).toEqual([
        { name: 'A', valueFrom: { fieldRef: { apiVersion: 'v1', fieldPath: 'metadata.name' } } },
      ]);
      await wantEnv(subject, 'A');
      expect(appOf(subject.live).env).toEqual(variables('A'));
    });

    test("gains and loses a repeated key, and keeps another writer's item throughout", async () => {
      const subject = await server.create(deployment({ env: variables('A1', 'B') }));
      await subject.edit((live) => appOf(live).env.push(...variables('X')));
      for (const names of [['A1', 'B', 'A2'], ['A1', 'A3'], ['A1', 'C'], ['A1', 'A2'], []]) {
        expect(await wantEnv(subject, ...names)).toEqual([...names, 'X']);
      }
    });

    test.each([
      ['changes a repeated item', (env: any[]) => (env[2].value = 'theirs')],
      ['removes a repeated item', (env: any[]) => env.pop()],
      ['changes an item beside a repeated one', (env: any[]) => (env[1].value = 'theirs')],
      ['removes an item beside a repeated one', (env: any[]) => env.splice(1, 1)],
      ['repeats a key', (env: any[]) => env.push(...variables('B2'))],
    ])('has drifted where another writer %s', async (_, edit) => {
      const subject = await server.create(deployment({ env: variables('A1', 'B', 'A2') }));
      await subject.edit((live) => edit(appOf(live).env));
      expect((await subject.compare(style)).differences.map(({ cause }) => cause)).toEqual(['drift']);
      await subject.mend(style);
      expect(envOf(subject)).toEqual(['A1', 'B', 'A2']);
    });
  });

  describe('what the source drops', () => {
    const spec = {
      options: { a: '1' },
      map: { a: '1' },
      parts: [{ name: 'a' }],
      tags: ['a'],
      free: { deep: { a: 1 } },
    };

    test('goes whole where it is all ours', async () => {
      const subject = await server.create(widget(spec));
      subject.want((manifest) => (manifest.spec = {}));
      await subject.mend(style);
      expect(subject.live.spec).toEqual({});
    });

    test("leaves another manager's fields, entries and items, however deep", async () => {
      const subject = await server.create(widget(spec));
      await subject.patch({
        spec: {
          options: { b: 'x' },
          map: { x: 'x' },
          parts: [{ name: 'a' }, { name: 'x' }],
          tags: ['a', 'x'],
          free: { deep: { x: 1 } },
        },
      });
      subject.want((manifest) => (manifest.spec = {}));
      await subject.mend(style);
      expect(subject.live.spec).toEqual({
        options: { b: 'x' },
        map: { x: 'x' },
        parts: [{ name: 'x' }],
        tags: ['x'],
        free: { deep: { x: 1 } },
      });
    });

    test('takes the defaults inside a built-in struct with it', async () => {
      const subject = await server.create(
        deployment({ livenessProbe: { httpGet: { port: 80 } } }, { nodeSelector: { a: '1' } }),
      );
      subject.want((manifest) => (manifest.spec = deployment().spec));
      await subject.mend(style);
      expect(podOf(subject.live)).toEqual(podOf((await server.create(deployment())).live));
    });

    test("takes another manager's fields inside a list item with it", async () => {
      const subject = await server.create(widget({ parts: [{ name: 'a' }, { name: 'b', a: '1' }] }));
      await subject.edit(({ spec }) => (spec.parts[1].b = 'x'));
      subject.want(({ spec }) => spec.parts.pop());
      await subject.mend(style);
      expect(subject.live.spec.parts).toEqual([{ name: 'a' }]);
    });

    test.each([[[]], [[5]], [[5, 3]]])('is left to whoever scaled it to %j, in a manifest only', async (sizes) => {
      const subject = await server.create(deployment({}, {}, { replicas: 3 }));
      for (const replicas of sizes) await subject.patch({ spec: { replicas } }, { subresource: 'scale' });
      subject.want(({ spec }) => delete spec.replicas);
      await subject.mend(style);
      expect(subject.live.spec.replicas).toBe((style === MANIFEST ? sizes.at(-1) : undefined) ?? 1);
    });
  });
});

describe('a null in a custom resource', () => {
  test.each([
    ['a field', { a: null, kept: 1 }],
    ['a new object', { b: { a: null } }],
    ['a list', { list: [null, { a: null }] }],
  ])('arrives in %s, by a JSON patch', async (_, free) => {
    const subject = await server.create({
      ...widget({ free: { a: 1, kept: 1 } }, { labels: { a: '1' } }),
      extra: { a: 1 },
    });
    await subject.patch({ metadata: { annotations: { theirs: '1' } }, spec: { count: 2n ** 62n + 1n } });
    subject.want((manifest) => {
      manifest.spec.free = free;
      delete manifest.extra;
      delete manifest.metadata.labels;
    });
    expect((await subject.mend(COPY)).type).toBe('json');
    expect(subject.live.spec).toEqual({ free, count: 2n ** 62n + 1n });
    expect(subject.live.metadata.annotations.theirs).toBe('1');
    expect([subject.live.extra, subject.live.metadata.labels]).toEqual([undefined, undefined]);

    subject.want(({ spec }) => (spec.free = { kept: 2 }));
    expect((await subject.mend(COPY)).type).toBe('merge');
    expect(subject.live.spec.free).toEqual({ kept: 2 });
  });

  test('would be lost from a list in a merge patch', async () => {
    const subject = await server.create(widget({ free: {} }));
    await subject.patch({ spec: { free: { list: [{ a: null }] } } });
    expect(subject.live.spec.free.list).toEqual([{}]);
  });

  test('is no difference where the schema makes the server prune it', async () => {
    expectSettled(await (await server.create(widget({ size: null, free: null, map: { a: null } }))).compare(COPY));
  });
});

test.each([
  ['json', null],
  ['merge', 2],
])('a %s patch meets a conflict once the object has changed', async (type, a) => {
  const subject = await server.create({ ...widget({ free: { a: 1 } }), extra: { a: 1 } });
  subject.want((manifest) => ((manifest.spec.free.a = a), delete manifest.extra));
  const comparison = await subject.compare(COPY);
  const patch = comparison.patch(comparison.differences)!;
  expect(patch.type).toBe(type);
  await subject.patch({ spec: null, extra: null });
  await expect(subject.patch(patch.body, { type: patch.type })).rejects.toMatchObject({ code: 409 });
});

test('keys that shadow a prototype, and any Unicode, are added, changed and removed', async () => {
  const keys = ['__proto__', 'constructor', 'hasOwnProperty', 'toString', 'valueOf', 'toJSON', '0', '10', '007'];
  const subject = await server.create(configMap({}));
  for (const value of ['\u0000\u0085\u2028\ufeff😀', '2', undefined]) {
    const pairs = value === undefined ? [] : keys.map((key) => [key, value]);
    subject.want((manifest) => (manifest.data = Object.fromEntries(pairs)));
    await subject.mend(COPY);
    expect(Object.entries(subject.live.data ?? {}).sort()).toEqual(pairs.sort());
  }
});

describe('a large object', () => {
  const data = Object.fromEntries(Array.from({ length: 20_000 }, (_, index) => [`key-${index}`, `${index}`]));

  test('with 20,000 keys keeps a small memory, and is patched in just the keys that differ', async () => {
    const subject = await server.create(configMap(data, { labels: { a: '1' } }));
    expect(subject.live.metadata.annotations[DIGESTS_ANNOTATION].length).toBeLessThan(200);
    await subject.patch({ data: { 'key-1': 'theirs' } });
    expect(await subject.differences(COPY)).toEqual(['drift set data.key-1 by other']);
    subject.want(({ data }) => ((data['key-2'] = 'new'), delete data['key-3']));
    expect(content(await subject.mend(COPY))).toEqual({ data: { 'key-1': '1', 'key-2': 'new', 'key-3': null } });
  });

  test("finds room for its memory beside another writer's annotations", async () => {
    const subject = await server.create(configMap({ a: '1' }));
    await subject.patch({ metadata: { annotations: { theirs: 'é'.repeat(124 * 1024) } } });
    subject.want((manifest) => (manifest.data = Object.fromEntries(Object.entries(data).slice(0, 1000))));
    await subject.mend(COPY);
    expect(Object.keys(subject.live.data)).toHaveLength(1000);
  });
});
