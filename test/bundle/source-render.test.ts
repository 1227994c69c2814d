import { execFileSync } from 'node:child_process';
import { symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, it } from 'vitest';
import { helmIgnore } from '../../src/bundle/source/render/helm-ignore.js';
import { queueRender } from '../../src/bundle/source/render/render-queue.js';
import { configMap, folderOf, objectOf, widgetCrd } from './fixtures.js';
import { pathWithRenderers } from './programs.js';
import { manifestsOf, namesIn, newRepository, sourceOf } from './source-fixtures.js';

const env = { PATH: process.env.PATH };
beforeAll(async () => {
  env.PATH = await pathWithRenderers();
});

it('runs one renderer at a time, and drops a waiting one when its signal aborts', async () => {
  const started: string[] = [];
  const [kept, dropped] = [new AbortController(), new AbortController()];
  let fail = (_: Error) => {};
  const failing = new Promise((_, reject) => (fail = reject));
  const first = queueRender(async () => failing, kept.signal);
  const second = queueRender(async () => Promise.resolve(started.push('second')), dropped.signal);
  const third = queueRender(async () => Promise.resolve(started.push('third')), kept.signal);
  dropped.abort(new Error('dropped'));
  await expect(second).rejects.toThrow('dropped');
  expect(started).toEqual([]);
  fail(new Error('failed'));
  await expect(first).rejects.toThrow('failed');
  await third;
  expect(started).toEqual(['third']);
});

describe('kustomize', () => {
  const overlay = (kustomization: object) => ({
    'base/kustomization.yaml': [{ resources: ['a.yaml'] }],
    'base/a.yaml': [configMap('a')],
    'prod/kustomization.yaml': [{ namePrefix: 'prod-', ...kustomization }],
  });
  const build = async (path: string) => namesIn(sourceOf({ path, kustomize: { path: 'prod' } }, env));

  it('builds an overlay on a base elsewhere in the folder or repository', async () => {
    const { url } = newRepository(overlay({ resources: ['../base'] }));
    expect(await build(url)).toEqual(['prod-a']);
    expect(await namesIn(sourceOf({ git: { url, path: 'prod' }, kustomize: true }, env))).toEqual(['prod-a']);
  });

  it('finds every kind of file that a kustomization in git can name', async () => {
    const builtin = (kind: string, rest: object) => ({
      apiVersion: 'builtin',
      kind,
      metadata: { name: kind },
      ...rest,
    });
    const patch = (key: string) => [configMap('a', { data: { [key]: 'set' } })];
    const target = { kind: 'ConfigMap', name: 'a' };
    const { url } = newRepository({
      'base/Kustomization': [{ resources: ['a.yaml'] }],
      'base/a.yaml': [configMap('a', { data: { replaced: 'no', source: 'set' } })],
      'part/kustomization.yml': [
        { apiVersion: 'kustomize.config.k8s.io/v1alpha1', kind: 'Component', patches: [{ path: 'p.yaml' }] },
      ],
      'part/p.yaml': patch('component'),
      'plugins/kustomization.yaml': [{ resources: ['t.yaml'] }],
      'plugins/t.yaml': [builtin('PatchTransformer', { path: 'patches/folder.yaml' })],
      'prod/kustomization.yaml': [
        {
          resources: ['../linked'],
          components: ['../part'],
          configurations: ['fields.yaml'],
          crds: ['crd.json'],
          openapi: { path: 'schema.json' },
          patchesStrategicMerge: ['patches/merge.yaml'],
          patchesJson6902: [{ target: { ...target, version: 'v1' }, path: 'patches/json.yaml' }],
          replacements: [{ path: 'replacement.yaml' }],
          configMapGenerator: [{ name: 'a', behavior: 'merge', files: ['plain', 'named=data/x'], envs: ['.env'] }],
          generators: ['generator.yaml'],
          transformers: [
            '../plugins',
            't.yaml',
            JSON.stringify(builtin('PatchTransformer', { metadata: { name: 'inline' }, path: 'patches/inline.yaml' })),
          ],
        },
      ],
      linked: { symlink: 'base' },
      'prod/fields.yaml': [{ commonLabels: [{ path: '/metadata/labels', create: true }] }],
      'prod/crd.json': '{}',
      'prod/schema.json': '{"definitions": {}}',
      'prod/patches/merge.yaml': patch('merge'),
      'prod/patches/json.yaml': '- { op: add, path: /data/json, value: set }',
      'prod/patches/folder.yaml': patch('folder'),
      'prod/patches/file.yaml': patch('file'),
      'prod/patches/inline.yaml': patch('inline'),
      'prod/replacement.yaml': [
        {
          source: { ...target, fieldPath: 'data.source' },
          targets: [{ select: target, fieldPaths: ['data.replaced'] }],
        },
      ],
      'prod/t.yaml': [builtin('PatchStrategicMergeTransformer', { paths: ['patches/file.yaml'] })],
      'prod/generator.yaml': [builtin('ConfigMapGenerator', { metadata: { name: 'b' }, files: ['generated'] })],
      'prod/generated': 'set',
      'prod/plain': 'set',
      'prod/data/x': 'set',
      'prod/.env': 'env=set',
    });
    const manifests = await manifestsOf(sourceOf({ git: { url, path: 'prod' }, kustomize: true }, env));
    const keys = 'component env file folder generated inline json merge named plain replaced source'.split(' ');
    const data = Object.assign({}, ...manifests.map(({ object }) => object.data));
    expect(data).toEqual(Object.fromEntries(keys.map((key) => [key, 'set'])));
  });

  it('refuses a kustomization that is too large to parse', async () => {
    await expect(build(folderOf(overlay({ resources: Array(200_000).fill(0) })))).rejects.toThrow(
      '100,000 lines, keys and list items',
    );
  });

  it('refuses a base that is outside, remote, or behind a symlink', async () => {
    const outside = join(folderOf(overlay({})), 'base');
    await expect(build(folderOf(overlay({ Resources: [outside] })))).rejects.toThrow('is outside');
    await expect(build(folderOf(overlay({ resources: [`file://${outside}`] })))).rejects.toThrow('names a remote');
    const { url, commit } = newRepository(overlay({ resources: ['../link'] }));
    symlinkSync(outside, join(url, 'link'));
    commit();
    await expect(sourceOf({ git: { url, path: 'prod' }, kustomize: true }, env).read()).rejects.toThrow('by a symlink');
  });

  it("fails with the cause, and quotes no Secret's value", async () => {
    await expect(build(folderOf(overlay({ typo: 1 })))).rejects.toThrow(/^kustomize build failed: .*"typo"/);
    const nameless = { ...objectOf('v1', 'Secret', ''), stringData: { password: 's3cret' } };
    for (const files of [
      { ...overlay({ resources: ['s.yaml'] }), 'prod/s.yaml': [nameless] },
      {
        ...overlay({ resources: ['s.yaml'] }),
        'prod/s.yaml': 'apiVersion: v1\nkind: Secret\nmetadata: {name: a}\nstringData:\n  password: *s3cret\n',
      },
      overlay({ secretGenerator: [{ name: 'a', literals: ['s3cret'] }] }),
      overlay({ secretGenerator: [{ name: 'a', 'password:s3cret': null }] }),
    ])
      await expect(build(folderOf(files))).rejects.toThrow(/^kustomize build failed: (?!.*s3cret)/);
  });
});

describe('helm', () => {
  const chart = (data = '{{ toJson .Values }}') => ({
    'Chart.yaml': 'apiVersion: v2\nname: shop\nversion: 1.0.0\n',
    'values.yaml': 'a: chart\nb: chart\nc: chart\n',
    'prod,eu.yaml': 'b: file\nc: file\n',
    'crds/widget.yaml': [widgetCrd('example.test')],
    'templates/a.yaml': `apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Release.Name }}-{{ .Release.Namespace }}\ndata: ${data}\n`,
  });

  it('renders a chart with its CRDs, where values win over files', async () => {
    const helm = {
      values: { c: 'inline' },
      valuesFiles: ['prod,eu.yaml'],
      kubeVersion: '1.34.0',
      apiVersions: ['a/v1'],
    };
    const [crd, map] = await manifestsOf(sourceOf({ git: { url: newRepository(chart()).url }, helm }, env));
    expect(crd!.object.kind).toBe('CustomResourceDefinition');
    expect(map!.object).toMatchObject({
      metadata: { name: 'base-shop' },
      data: { a: 'chart', b: 'file', c: 'inline' },
    });
    expect(map!.positionOf([]).file).toBe('shop/templates/a.yaml (rendered)');
  });

  it('has a new revision when any file of the chart changes', async () => {
    const path = folderOf(chart());
    const source = sourceOf({ path, helm: {} }, env);
    const { revision } = await source.read();
    writeFileSync(join(path, 'templates/_names.tpl'), '');
    expect(await source.revision()).not.toBe(revision);
  });

  it('fails with the cause, and quotes no value', async () => {
    const path = folderOf(chart('{{ fail (print "too weak: " .Values.password) }}'));
    const reading = sourceOf({ path, helm: { values: { password: 's3cret' } } }, env).read();
    await expect(reading).rejects.toThrow(/^helm template failed: .*templates\/a.yaml.*too weak: \*\*\*$/);
  });

  it.each([
    ['*s3cret', '\n  a: {{ .Values.password }}', "unknown anchor '***' referenced"],
    ['s3c"ret', '{{ fail (printf "bad %q" .Values.password) }}', 'bad "***"'],
    ['s3cret', '{{ fail (print "bad " (b64enc .Values.password)) }}', 'bad ***'],
    [482913, '{{ fail (print "bad " .Values.password) }}', 'bad ***'],
    [48291377, '{{ fail (print "bad " .Values.password) }}', 'bad ***'],
  ])('masks %s in another spelling', async (password, data, shown) => {
    const reading = sourceOf({ path: folderOf(chart(data)), helm: { values: { password } } }, env).read();
    await expect(reading).rejects.toThrow(shown);
  });

  it('quotes no value that has become a key', async () => {
    const schema = JSON.stringify({ properties: { auth: { additionalProperties: false } } });
    const path = folderOf({ ...chart(), 'values.schema.json': schema, 'typo.yaml': 'auth: {password:s3cret}' });
    await expect(sourceOf({ path, helm: { valuesFiles: ['typo.yaml'] } }, env).read()).rejects.toThrow(
      /^(?!.*s3cret).*auth.*\*\*\*/,
    );
    const doubled = folderOf(chart('{{ "{{password: s3cret}}" }}'));
    await expect(sourceOf({ path: doubled, helm: {} }, env).read()).rejects.toThrow(/invalid map key$/);
  });

  it('renders with a file of values that is too large to mask, and then shows only the place of an error', async () => {
    const values = `password: s3cret\nmany: [${'0,'.repeat(100_001)}]`;
    const render = async (data: string) =>
      namesIn(sourceOf({ path: folderOf({ ...chart(data), values }), helm: { valuesFiles: ['values'] } }, env));
    expect(await render('{}')).toContain('base-shop');
    await expect(render('{{ fail .Values.password }}')).rejects.toThrow(/^(?!.*s3cret).*shop\/templates\/a.yaml:5/);
  });

  it('checks out a file that .helmignore excludes under one name, and not under another', async () => {
    const { url } = newRepository({
      ...chart('{ a: {{ .Files.Get "public/a.txt" }} }'),
      '.helmignore': 'files/a.txt\n',
      'files/a.txt': 'found',
      public: { symlink: 'files' },
    });
    expect((await manifestsOf(sourceOf({ git: { url }, helm: {} }, env)))[1]!.object.data).toEqual({ a: 'found' });
  });

  it.each([
    ['*.png', 'a/b.png', false, true],
    ['*.png', 'a/bxpng', false, false],
    ['docs/', 'a/docs', true, true],
    ['docs/', 'docs', false, false],
    ['/docs', 'docs', true, true],
    ['/docs', 'a/docs', true, false],
    ['a/*', 'a/b', false, true],
    ['a/*', 'x/a/b', false, false],
    ['  a?c \r', 'abc', false, true],
    ['#a', '#a', false, false],
    ['!a', 'a', false, false],
    ['[ab]', '[ab]', false, false],
    ['', 'templates/.swap', false, true],
  ])('reads the .helmignore line %j for %s', (line, path, isFolder, isIgnored) => {
    expect(helmIgnore(line)(path, isFolder)).toBe(isIgnored);
  });

  it('has a new revision when the values beside a packaged chart change', async () => {
    const folder = folderOf({ 'prod.yaml': 'a: one' });
    execFileSync('helm', ['package', folderOf(chart()), '-d', folder], { env: { ...env, HOME: folder } });
    const source = sourceOf({ path: join(folder, 'shop-1.0.0.tgz'), helm: { valuesFiles: ['../prod.yaml'] } }, env);
    const { revision } = await source.read();
    writeFileSync(join(folder, 'prod.yaml'), 'a: two');
    expect(await source.revision()).not.toBe(revision);
  });

  it.each(['.hidden', '..hidden'])('refuses a file of values, or a symlink %s, that leads out', async (link) => {
    const outside = join(folderOf({ 'values.yaml': 'a: b' }), 'values.yaml');
    const { url, commit } = newRepository(chart());
    await expect(sourceOf({ git: { url }, helm: { valuesFiles: [outside] } }, env).read()).rejects.toThrow(
      'is outside',
    );
    symlinkSync(outside, join(url, link));
    commit();
    await expect(sourceOf({ git: { url }, helm: {} }, env).read()).rejects.toThrow('by a symlink');
  });
});
