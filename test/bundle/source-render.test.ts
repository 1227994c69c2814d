import { execFileSync } from 'node:child_process';
import { symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, it } from 'vitest';
import { configMap, folderOf, objectOf, widgetCrd } from './fixtures.js';
import { pathWithRenderers } from './programs.js';
import { manifestsOf, namesIn, newRepository, sourceOf } from './source-fixtures.js';

const env = { PATH: process.env.PATH };
beforeAll(async () => {
  env.PATH = await pathWithRenderers();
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
