import { describe, expect, it, onTestFinished } from 'vitest';
import { vcsync } from '../support/program.js';
import { startProxy } from '../support/proxy.js';
import { always, merged } from './bundle.js';
import { configMap, service } from './manifests.js';
import { actionsOf, REPLACED, usePlainCluster } from './plain.js';

const { world, installed, denying } = usePlainCluster();

describe('a service account', () => {
  const specOf = (account: object) => ({ ...account, containers: [{ name: 'app', image: 'example.test/app:1' }] });
  const pod = (account: object) => ({ apiVersion: 'v1', kind: 'Pod', metadata: { name: 'p' }, spec: specOf(account) });
  const template = (account: object) => ({
    ...{ apiVersion: 'v1', kind: 'PodTemplate', metadata: { name: 't' } },
    template: { spec: specOf(account) },
  });

  it('changes and goes under either of its names, though the server fills in each from the other', async () => {
    const bundle = await installed({}, template({ serviceAccountName: 'admin' }));
    await bundle.expectQuietRerun([template({ serviceAccount: 'admin' })]);
    for (const [account, expected] of [
      [{ serviceAccount: 'other' }, 'other'],
      [{}, undefined],
    ] as const) {
      const { changes } = await bundle.apply([template(account)]);
      expect(changes).toMatchObject([{ action: 'patch', fields: ['template.spec.serviceAccountName'] }]);
      expect((await bundle.get('podtemplates', 't')).template.spec.serviceAccountName).toBe(expected);
    }
  });

  it('that is the default one can be dropped from a Pod with no replace', async () => {
    const bundle = await installed(always('recreate'), pod({ serviceAccountName: 'default' }));
    const uids = await bundle.uids('pods');
    await bundle.apply([pod({})]);
    expect(await bundle.uids('pods')).toEqual(uids);
  });
});

it("a plan hides a Secret's values in other tools' annotations", async () => {
  const secret = (password: string) => ({
    ...{ apiVersion: 'v1', kind: 'Secret', stringData: { password } },
    metadata: { name: 's', annotations: { 'kapp.k14s.io/original': JSON.stringify({ password }) } },
  });
  const bundle = await installed({}, secret('hunter-one'));
  const { stdout } = await vcsync([...bundle.args([secret('hunter-two')]), '--dry-run']);
  expect(stdout).toContain('kapp.k14s.io/original"]: (hidden)');
  expect(stdout).not.toContain('hunter');
});

describe('a replace', () => {
  it.each(['recreate', 'create-first'])(
    'by %s never costs a live Service for a manifest with no ports',
    async (strategy) => {
      const bundle = await installed(always(strategy), service('web'));
      const live = await bundle.get('svc', 'web');
      const { changes } = await bundle.apply([service('web', { ports: null, clusterIP: '10.96.0.99' })], 1);
      expect(changes).toMatchObject([{ action: 'refused', fields: ['spec.ports'] }]);
      expect([await bundle.writes(), await bundle.list('svc')]).toEqual([[], [live]]);
    },
  );

  it('of a Service says that the address changes, and waits for an address that another Service holds', async () => {
    const bundle = await installed(always('recreate'), service('web', { clusterIP: '10.96.0.60' }));
    const holder = await world.cluster.create(
      merged(service('holder', { clusterIP: '10.96.0.61' }), { metadata: { namespace: bundle.name } }),
    );
    const moved = [service('web', { clusterIP: '10.96.0.61' })];
    expect((await bundle.apply(moved, 3)).changes[0].reason).toContain('holder holds the cluster IP');
    await bundle.expectQuietRerun(moved, 3);

    await world.cluster.delete(holder);
    expect((await vcsync([...bundle.args(moved), '--dry-run'])).stdout).toContain('\n    then: the address changes');
    expect((await bundle.apply(moved)).changes[0].consequences).toEqual([
      'the address changes: cluster IP 10.96.0.60 is given up',
    ]);
  });

  it('deletes nothing where the replacement would be denied for a label that it inherits', async () => {
    const bundle = await installed(always('recreate'), configMap('c', { a: '1' }));
    await world.cluster.patch(await bundle.get('cm', 'c'), { metadata: { labels: { approved: 'yes' } } });
    await denying(bundle, 'configmaps', 'CREATE', 403, ({ object }) => 'approved' in object.metadata.labels);
    expect(actionsOf(await bundle.apply([configMap('c', { a: '2' })], 1))).toEqual({ c: 'refused' });
    expect(await bundle.writes()).toEqual([]);
  });

  it('whose delete is denied is reported, and is dropped when the manifest goes back', async () => {
    const bundle = await installed(always('recreate'), configMap('c', { a: '1' }));
    const uids = await bundle.uids('cm');
    await denying(bundle, 'configmaps', 'DELETE', 403);
    expect(actionsOf(await bundle.apply([configMap('c', { a: '2' })], 1))).toEqual({ c: 'refused' });

    expect((await bundle.apply([configMap('c', { a: '1' })])).changes).toEqual([]);
    expect(await bundle.uids('cm')).toEqual(uids);
    await bundle.expectQuietRerun([configMap('c', { a: '1' })]);
  });

  it('waits for a terminating object until a deadline, deletes it once, and finishes when it has gone', async () => {
    const bundle = await installed(always('recreate', { timeout: '1s' }), configMap('c', { a: '1' }));
    const held = await world.cluster.patch(await bundle.get('cm', 'c'), {
      metadata: { finalizers: ['example.test/hold'], labels: { team: 'x' } },
    });
    const changed = [configMap('c', { a: '2' })];

    expect((await bundle.apply(changed, 1)).changes).toMatchObject([
      { action: 'failed', reason: expect.stringContaining('example.test/hold') },
    ]);
    await bundle.expectQuietRerun(changed, 1);
    await world.cluster.patch(held, { metadata: { finalizers: null } });
    expect(actionsOf(await bundle.apply(changed))).toEqual({ c: 'recreate' });
    expect(await bundle.writes()).toEqual(['create configmaps c']);
    expect(await bundle.get('cm', 'c')).toMatchObject({ metadata: { labels: { team: 'x' } }, data: { a: '2' } });
  });

  it('is made once for one wanted state, however often another writer puts the old object back', async () => {
    const bundle = await installed(always('recreate'), configMap('c', { a: '1' }));
    const old = merged(await bundle.get('cm', 'c'), { metadata: { uid: null, resourceVersion: null } });
    const changed = [configMap('c', { a: '2' })];
    await bundle.apply(changed);
    await world.cluster.delete(old);
    await world.cluster.create(old, 'restorer');
    await bundle.requests();

    expect((await bundle.apply(changed, 3)).changes[0].reason).toContain('replaced once');
    expect(await bundle.writes()).toEqual([]);
    await bundle.expectQuietRerun(changed, 3);
    await bundle.apply(changed, 0, '--retry');
    expect(await bundle.writes()).toEqual(REPLACED);
  });

  it.each([
    { restores: 1, status: 0, value: '2' },
    { restores: 2, status: 3, value: '1' },
  ])(
    'starts again only once if the old object is restored before its delete (restores: $restores)',
    async (expected) => {
      const bundle = await installed(always('recreate'), configMap('c', { a: '1' }));
      const old = merged(await bundle.get('cm', 'c'), { metadata: { uid: null, resourceVersion: null } });
      const changed = [configMap('c', { a: '2' })];
      for (let restore = 0; restore < expected.restores; restore++) {
        const proxy = await startProxy(world.cluster.plane);
        onTestFinished(async () => proxy.close());
        proxy.on({ method: 'DELETE', resource: 'configmaps' }, { status: 403 });
        expect((await vcsync(bundle.args(changed, proxy.kubeconfig))).status).toBe(1);
        await world.cluster.delete(old);
        await world.cluster.create(old, 'restorer');
      }

      await bundle.apply(changed, expected.status);
      expect((await bundle.get('cm', 'c')).data).toEqual({ a: expected.value });
      await bundle.expectQuietRerun(changed, expected.status);
    },
  );

  it('is made again for an earlier wanted state, once the object has been patched away from it', async () => {
    const [frozen, thawed] = [configMap('c', { a: '1' }), configMap('c', { a: '2' }, { immutable: null })];
    const bundle = await installed(always('recreate'), frozen);
    const actions = [];
    for (const manifest of [thawed, frozen, thawed]) actions.push(actionsOf(await bundle.apply([manifest])).c);
    expect(actions).toEqual(['recreate', 'patch', 'recreate']);
  });

  it.each(['recreate', 'create-first'])(
    'by %s takes the place of an object that is being adopted',
    async (strategy) => {
      const bundle = await installed({}, service('other'));
      const made = await world.cluster.create(configMap('c', { a: '1' }, { metadata: { namespace: bundle.name } }));
      const changed = [configMap('c', { a: '2' })];
      expect((await bundle.apply(changed, 3, '--adopt')).changes).toMatchObject([{ fields: ['data.a'] }]);
      bundle.rules = always(strategy);
      await bundle.apply(changed, 3);
      expect(await bundle.list('cm')).toEqual([made]);

      await bundle.apply(changed, 0, '--adopt');
      expect(await bundle.list('cm')).toMatchObject([{ data: { a: '2' } }]);
      await bundle.expectQuietRerun(changed);
    },
  );

  it('by create-first keeps the old object if the manifest goes back before the successor is made', async () => {
    const bundle = await installed(always('create-first'), configMap('c', { a: '1' }));
    const uids = await bundle.uids('cm');
    const proxy = await startProxy(world.cluster.plane);
    onTestFinished(async () => proxy.close());
    proxy.on({ write: true, resource: 'configmaps' }, { status: 422 });
    expect((await vcsync(bundle.args([configMap('c', { a: '2' })], proxy.kubeconfig))).status).toBe(1);

    for (const flags of [['--dry-run'], []])
      expect((await bundle.apply([configMap('c', { a: '1' })], 0, ...flags)).changes).toEqual([]);
    expect([await bundle.writes(), await bundle.uids('cm')]).toEqual([[], uids]);
    await bundle.expectQuietRerun([configMap('c', { a: '1' })]);
  });
});
