import { describe, expect, it } from 'vitest';
import { parse as parseYaml } from 'yaml';
import { uniqueName } from '../support/world.js';
import { always, merged } from './bundle.js';
import { claimTemplate, configMap, deployment, podTemplate } from './manifests.js';
import { actionsOf, REPLACED, usePlainCluster } from './plain.js';

const { world, installed, denying } = usePlainCluster();

describe('a rule', () => {
  it('matches by glob, selector and fields, and the first match wins', async () => {
    const all = (value: string) => [
      configMap('web-1', { x: value }),
      configMap('web-kept', { x: value }),
      configMap('my-web-1', { x: value }),
      configMap('labelled', { x: value }, { metadata: { labels: { tier: 'cache' } } }),
      configMap('covered', { a: value, b: '' }, { metadata: { labels: { mutable: value } } }),
      configMap('half-covered', { a: value, b: value }),
    ];
    const bundle = await installed({}, ...all('1'));
    const before = await bundle.uids('cm');
    bundle.rules.replaceRules = [
      { match: { name: '*-kept' }, strategy: 'block' },
      { match: { namespace: 'other-*' }, strategy: 'recreate' },
      { match: { group: 'apps' }, strategy: 'recreate' },
      { match: { group: '', kind: 'ConfigMap', name: 'web-*', namespace: 'b-*', bundle: 'b-*' }, strategy: 'recreate' },
      {
        match: { selector: { matchExpressions: [{ key: 'tier', operator: 'In', values: ['cache'] }] } },
        strategy: 'recreate',
      },
      { match: { fields: ['data.a'] }, strategy: 'recreate' },
    ];

    const actions = actionsOf(await bundle.apply(all('2'), 3));
    const kept = Object.entries(await bundle.uids('cm')).flatMap(([name, uid]) => (before[name] === uid ? name : []));
    expect(kept).toEqual(['half-covered', 'my-web-1', 'web-kept']);
    expect(kept.map((name) => actions[name])).toEqual(Array(3).fill('blocked'));
    expect(await bundle.writes()).toHaveLength(6);
  });

  it('replaces a claim only where it names the kind and allows the loss, as the rule to paste does', async () => {
    const claim = (className: string) => ({
      apiVersion: 'v1',
      kind: 'PersistentVolumeClaim',
      ...claimTemplate('data', '1Gi', className),
    });
    const bundle = await installed(always('recreate'), claim('fast'));
    // No controller runs here to take the protection off.
    await world.cluster.patch(await bundle.get('pvc', 'data'), { metadata: { finalizers: null } });
    await bundle.apply([claim('slow')], 3);
    bundle.rules.replaceRules[0].match.kind = 'PersistentVolumeClaim';
    const { changes } = await bundle.apply([claim('slow')], 3);
    expect(await bundle.writes()).toEqual([]);

    bundle.rules.replaceRules = parseYaml(changes[0].reason.split('replaceRules: ')[1]);
    expect((await bundle.apply([claim('slow')])).changes).toMatchObject([
      { action: 'replace', consequences: ['the data that it holds is lost'] },
    ]);
  });

  it('can be pasted whole however many and long the fields are', async () => {
    const wide = (value: string) =>
      configMap('c', Object.fromEntries(Array.from({ length: 60 }, (_, i) => [`${'k'.repeat(200)}${i}`, value])));
    const bundle = await installed({}, wide('1'));
    const { changes } = await bundle.apply([wide('2')], 3);
    const pasted = parseYaml(changes[0].reason.split('replaceRules: ')[1]);

    bundle.rules = always('ignore');
    await bundle.apply([wide('2')]);
    await bundle.expectQuietRerun([wide('2')]);
    bundle.rules = { replaceRules: pasted };
    await bundle.apply([wide('2')]);
    expect(await bundle.writes()).toEqual(REPLACED);
  });
});

describe('ignore', () => {
  it('also holds back what cannot change without the frozen field, and patches the rest', async () => {
    const bundle = await installed(always('ignore'), deployment());
    const labels = { app: 'other' };
    const changed = [
      deployment({
        selector: { matchLabels: labels },
        template: podTemplate('example.test/app:2', labels),
        strategy: { type: 'Recreate' },
      }),
    ];

    const { notes } = await bundle.apply(changed);
    expect(notes).toMatchObject([{ fields: ['spec.selector.matchLabels.app', 'spec.template.metadata.labels.app'] }]);
    expect(await bundle.writes()).toEqual(['patch deployments web']);
    expect((await bundle.get('deploy', 'web')).spec).toMatchObject({
      template: podTemplate('example.test/app:2'),
      strategy: { type: 'Recreate' },
    });
    await bundle.expectQuietRerun(changed);
  });

  it('sees a dropped field again when the rule changes, and nothing once the manifest goes back', async () => {
    const bundle = await installed(always('ignore'), configMap('c', { a: '1', b: '1' }));
    const dropped = [configMap('c', { a: '1' }, { metadata: { labels: { tier: 'x' } } })];
    await bundle.apply(dropped);
    await bundle.expectQuietRerun(dropped);
    bundle.rules = {};
    expect((await bundle.apply(dropped, 3)).changes).toMatchObject([{ fields: ['data.b'] }]);
    expect(await bundle.apply([merged(dropped[0], { data: { b: '1' } })])).toMatchObject({ changes: [], notes: [] });
  });
});

describe('what is immutable', () => {
  it('is declared by the user where a webhook refuses in its own words', async () => {
    const plain = (engine: string, size = '1') => configMap('c', { engine, size }, { immutable: null });
    const bundle = await installed(always('recreate'), plain('pg'));
    await denying(
      bundle,
      'configmaps',
      'UPDATE',
      400,
      ({ object, oldObject }) => object.data.engine !== oldObject.data.engine,
    );
    const uids = await bundle.uids('cm');
    expect((await bundle.apply([plain('mysql')], 1)).changes).toMatchObject([
      { action: 'refused', reason: expect.stringContaining('not on my watch') },
    ]);

    bundle.rules.immutableFields = [{ kind: 'ConfigMap', fields: ['data.engine'] }];
    await bundle.apply([plain('pg', '2')]);
    expect(await bundle.uids('cm')).toEqual(uids);
    await bundle.requests();
    expect((await bundle.apply([plain('mysql', '3')])).changes).toMatchObject([
      { action: 'replace', fields: ['data.engine'] },
    ]);
    expect(await bundle.writes()).toEqual(REPLACED);
  });

  it("is read from a CRD's rules, on a field or on its parent, and names a successor whatever the way there", async () => {
    const group = `${uniqueName('g')}.test`;
    const properties = {
      engine: { type: 'string', 'x-kubernetes-validations': [{ rule: 'self == oldSelf', message: 'pick once' }] },
      zone: { type: 'string' },
      size: { type: 'integer' },
    };
    const spec = { type: 'object', properties, 'x-kubernetes-validations': [{ rule: 'self.zone == oldSelf.zone' }] };
    const versions = [
      {
        name: 'v1',
        served: true,
        storage: true,
        schema: { openAPIV3Schema: { type: 'object', properties: { spec } } },
      },
    ];
    const crd = {
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: `databases.${group}` },
      spec: { group, scope: 'Namespaced', names: { plural: 'databases', kind: 'Database' }, versions },
    };
    const database = (engine: string, zone: string, size: number) => [
      crd,
      { apiVersion: `${group}/v1`, kind: 'Database', metadata: { name: 'db' }, spec: { engine, zone, size } },
    ];
    const bundle = await installed(always('create-first'), ...database('pg', 'a', 1));

    const [direct] = (await bundle.apply(database('mysql', 'b', 2), 0, '--dry-run')).changes;
    expect(direct.fields).toEqual(['spec.engine', 'spec.zone']);
    await bundle.apply(database('mysql', 'a', 1));
    await bundle.apply(database('mysql', 'b', 3));
    expect(Object.keys(await bundle.uids(`databases.${group}`))).toEqual([direct.target.name]);
  });

  it.each([
    ['every update', () => true],
    [
      'any change of annotations',
      ({ object, oldObject }: any) =>
        JSON.stringify(object.metadata.annotations) !== JSON.stringify(oldObject.metadata.annotations),
    ],
  ])('is nothing where a policy answers 422 to %s', async (_, when) => {
    const bundle = await installed(always('recreate'), configMap('c', { a: '1' }, { immutable: null }));
    await denying(bundle, 'configmaps', 'UPDATE', 422, when);
    expect(actionsOf(await bundle.apply([configMap('c', { a: '2' }, { immutable: null })], 1))).toEqual({
      c: 'refused',
    });
    expect(await bundle.writes()).toEqual(['patch configmaps c']);
  });
});
