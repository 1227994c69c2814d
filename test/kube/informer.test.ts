import { getEventListeners } from 'node:events';
import { describe, expect, it, onTestFinished } from 'vitest';
import { explainError } from '../../src/kube/errors.js';
import { Informer, type CacheEvent, type InformerOptions } from '../../src/kube/informer/informer.js';
import type { KubeObject } from '../../src/kube/object.js';
import { SharedWatches } from '../../src/kube/informer/shared-watches.js';
import { startProxy, type ProxiedRequest } from '../support/proxy.js';
import { configMap, configMaps, core, newNamespace, open, useBench } from './fixtures.js';

const bench = useBench({ dedicated: true });

/** An informer on a namespace of its own, through the proxy, and ways to write to that namespace around the proxy. */
async function setUp(options: Partial<InformerOptions> = {}) {
  const { admin, proxy } = bench;
  const namespace = await newNamespace(admin);
  const changes: CacheEvent[] = [];
  const timeline: string[] = [];
  const running = new AbortController();
  onTestFinished(() => running.abort());
  const informer = new Informer({
    cluster: await open(proxy.kubeconfig),
    resource: configMaps,
    namespace,
    onChange(change) {
      const { before, after, via } = change;
      changes.push(change);
      timeline.push(`${via} ${before ? (after ? '~' : '-') : '+'}${(after ?? before)!.metadata.name}`);
    },
    onState: ({ phase }) => timeline.push(phase),
    ...options,
  });
  return {
    namespace,
    informer,
    changes,
    timeline,
    running,
    start: () => informer.start(running.signal),
    watching: () => expect.poll(() => informer.state.phase).toBe('watching'),
    cached: (name: string): any => informer.get(`${namespace}/${name}`),
    lists: () => proxy.requests({ verb: 'list', namespace }),
    watches: () => proxy.requests({ verb: 'watch', namespace }),
    create: (name: string, rest?: object) => admin.create(configMaps, configMap(namespace, name, rest)),
    edit: (name: string, value: string) => admin.patch(configMaps, { namespace, name }, { data: { value } }),
    remove: ({ metadata }: KubeObject) => admin.delete(configMaps, metadata, { uid: metadata.uid! }),
  };
}

async function started(options?: Partial<InformerOptions>) {
  const t = await setUp(options);
  t.start();
  await t.watching();
  t.timeline.length = 0;
  return t;
}

describe('listing and watching', () => {
  it('reports a paged list once all of it is cached, then says watching, then follows changes', async () => {
    const t = await setUp({ pageSize: 2, transform: (object) => ({ ...object, seen: true }) });
    const [a] = await Promise.all(['a', 'b', 'c'].map((name) => t.create(name)));
    const lastPage = bench.proxy.hold(({ query }) => query.continue !== undefined);
    t.start();
    await expect.poll(() => lastPage.hits).toHaveLength(1);
    expect([t.informer.hasSynced, t.informer.size, t.timeline]).toEqual([false, 0, []]);
    lastPage.release();
    await t.watching();
    await t.edit('b', 'line\u2028separator\n😀'.repeat(20_000));
    await t.remove(a!);
    await expect.poll(() => t.timeline).toEqual(['list +a', 'list +b', 'list +c', 'watching', 'watch ~b', 'watch -a']);
    expect(t.cached('b').data.value).toBe('line\u2028separator\n😀'.repeat(20_000));
    expect([...t.informer.values()]).toMatchObject(Array(2).fill({ kind: 'ConfigMap', seen: true }));
  });

  it('holds only the metadata of selected objects when asked to', async () => {
    const t = await setUp({ metadataOnly: true, labelSelector: 'keep' });
    const rest = { metadata: { labels: { keep: '' } }, data: { a: 'b' } };
    await Promise.all([t.create('listed', rest), t.create('other')]);
    t.start();
    await t.watching();
    await t.create('watched', rest);
    await expect.poll(() => t.informer.size).toBe(2);
    const shape = { apiVersion: 'v1', kind: 'ConfigMap', metadata: expect.anything() };
    expect([t.cached('listed'), t.cached('watched')]).toEqual([shape, shape]);
  });

  it('resumes from the last version, with no list, after a watch has run its time', async () => {
    const t = await started({ watchTimeoutMs: 1000 });
    const { metadata } = await t.create('a');
    await expect
      .poll(() => Number(t.watches().at(-1)?.query.resourceVersion))
      .toBeGreaterThanOrEqual(Number(metadata.resourceVersion));
    expect(t.watches()[0]?.query).toMatchObject({ allowWatchBookmarks: 'true', timeoutSeconds: '1' });
    expect([t.lists().length, t.timeline]).toEqual([1, ['watch +a']]);
  });

  it('checks the revision after a long gap between two watches, and lists again only if it has gone back', async () => {
    const t = await started({ watchTimeoutMs: 1000 });
    const isCheck = ({ verb, query }: ProxiedRequest) => verb === 'list' && query.limit === '1';
    const delayNextWatch = () => bench.proxy.on({ verb: 'watch', namespace: t.namespace }, { delayMs: 2100, times: 1 });
    delayNextWatch();
    await expect.poll(() => t.lists().find(isCheck)?.status).toBe(200);
    await t.create('a');
    await expect.poll(() => t.timeline).toEqual(['watch +a']);

    bench.proxy.on(isCheck, { body: { metadata: { resourceVersion: '1' }, items: [] }, times: 1 });
    delayNextWatch();
    await expect.poll(() => t.timeline).toEqual(['watch +a', 'listing', 'watching']);
  });

  it.each([410, 'reset', 'end'] as const)('lists again after %s, and reports only real differences', async (how) => {
    const t = await setUp();
    const [gone, reborn] = await Promise.all(['gone', 'reborn', 'edited', 'same'].map((name) => t.create(name)));
    t.start();
    await t.watching();
    const same = t.cached('same');
    t.timeline.length = 0;
    bench.proxy.freezeWatches();
    await Promise.all([t.remove(gone!), t.remove(reborn!), t.edit('edited', 'new')]);
    await t.create('reborn');
    bench.proxy.breakWatches(how);
    await expect
      .poll(() => t.timeline)
      .toEqual(['listing', 'list ~edited', 'list -reborn', 'list +reborn', 'list -gone', 'watching']);
    expect(t.cached('same')).toBe(same);
  });

  it('gives up a watch that stays open but mute', async () => {
    const t = await started({ watchTimeoutMs: 1000 });
    await expect.poll(() => bench.proxy.freezeWatches().hits).toHaveLength(1);
    await t.create('a');
    await expect.poll(() => t.timeline).toEqual(['listing', 'list +a', 'watching']);
  });

  it('lists again on request, also when a list is already under way', async () => {
    const t = await started();
    const reply = bench.proxy.hold({ verb: 'list' }, { reply: true, times: 1 });
    t.informer.relist();
    expect(t.informer.state.phase).toBe('listing');
    await expect.poll(() => reply.hits).toHaveLength(1);
    await t.create('a');
    t.informer.relist();
    reply.release();
    await expect.poll(() => t.timeline).toEqual(['listing', 'list +a', 'watching']);
  });

  it('closes its watch and lets go of the signal when it is stopped', async () => {
    const t = await started();
    t.running.abort();
    await expect.poll(() => bench.proxy.openWatches({ namespace: t.namespace })).toEqual([]);
    expect([getEventListeners(t.running.signal, 'abort'), t.timeline]).toEqual([[], []]);
  });
});

describe('failing', () => {
  it.each([
    ['a 500', { status: 500 }],
    ['a 200 that is no list', { body: { metadata: { resourceVersion: '1' } } }],
    ['a list with no version', { body: { metadata: {}, items: [] } }],
  ])('keeps its cache while lists are answered with %s', async (_, fault) => {
    const t = await started();
    await t.create('a');
    await expect.poll(() => t.informer.size).toBe(1);
    bench.proxy.on({ verb: 'list' }, { ...fault, times: 2 });
    bench.proxy.breakWatches('reset');
    await expect.poll(() => t.timeline).toEqual(['watch +a', 'listing', 'failing', 'failing', 'watching']);
  });

  it('counts a throw from beforeList as a failed list, and sends none', async () => {
    let calls = 0;
    const t = await setUp({ beforeList: () => (++calls < 2 ? Promise.reject(new Error('no')) : Promise.resolve()) });
    t.start();
    await t.watching();
    expect([t.timeline, t.lists().length]).toEqual([['failing', 'watching'], 1]);
  });

  it('never says watching while it may list but not watch', async () => {
    const t = await setUp();
    bench.proxy.on({ verb: 'watch' }, { status: 403 });
    t.start();
    await expect.poll(() => t.timeline.length).toBeGreaterThan(1);
    expect([t.informer.hasSynced, new Set(t.timeline)]).toEqual([true, new Set(['failing'])]);
  });

  it('says failing when every watch ends at once', async () => {
    const t = await setUp();
    bench.proxy.on({ verb: 'watch' }, { body: '' });
    t.start();
    await expect.poll(() => t.timeline).toContain('failing');
  });
});

describe('observe', () => {
  it('shows a write at once, keeps it through older events, and leaves the report to the watch', async () => {
    const seen: unknown[] = [];
    const t = await started({ onChange: ({ after }) => seen.push([after?.data, t.cached('a').data]) });
    const frozen = bench.proxy.freezeWatches();
    const old = await t.create('a', { data: { value: 'old' } });
    t.informer.observe(await t.edit('a', 'new'));
    t.informer.observe(old);
    expect([t.cached('a').data, t.informer.size, seen]).toEqual([{ value: 'new' }, 1, []]);
    frozen.release();
    await expect
      .poll(() => seen)
      .toEqual([
        [{ value: 'old' }, { value: 'new' }],
        [{ value: 'new' }, { value: 'new' }],
      ]);
  });

  it('keeps one object in memory for a write and its watch event', async () => {
    const t = await started();
    const frozen = bench.proxy.freezeWatches();
    t.informer.observe(await t.create('a'));
    const observed = t.cached('a');
    frozen.release();
    await expect.poll(() => t.timeline).toContain('watch +a');
    expect(t.cached('a')).toBe(observed);
  });

  it('raises no ghost of an object whose deletion the watch has shown', async () => {
    const t = await started();
    const created = await t.create('a');
    await t.remove(created);
    await expect.poll(() => t.timeline).toContain('watch -a');
    t.informer.observe(created);
    expect(t.cached('a')).toBeUndefined();
  });

  it('is not undone by an older list', async () => {
    const t = await setUp();
    const reply = bench.proxy.hold({ verb: 'list' }, { reply: true });
    const watch = bench.proxy.hold({ verb: 'watch' });
    t.start();
    await expect.poll(() => reply.hits).toHaveLength(1);
    t.informer.observe(await t.create('a'));
    reply.release();
    await expect.poll(() => watch.hits).toHaveLength(1);
    expect([t.informer.hasSynced, t.informer.size]).toEqual([true, 1]);
    watch.release();
    await expect.poll(() => t.timeline).toEqual(['watching', 'watch +a']);
  });

  it('reports the removal of an object that came and went while the watch was down', async () => {
    const t = await started();
    bench.proxy.freezeWatches();
    const created = await t.create('a');
    t.informer.observe(created);
    await t.remove(created);
    bench.proxy.breakWatches('reset');
    await expect.poll(() => t.timeline).toEqual(['listing', 'list -a', 'watching']);
  });

  it('ignores an object that the watch would never show', async () => {
    const t = await started({ labelSelector: 'owner=us' });
    t.informer.observe(await t.create('foreign'));
    expect(t.informer.size).toBe(0);
  });
});

it('says why a stopped server fails, and starts afresh when it comes back wiped', async () => {
  const t = await started({ cluster: await open(bench.plane.kubeconfig) });
  await t.create('a');
  await expect.poll(() => t.informer.size).toBe(1);
  await bench.plane.stop();
  await expect
    .poll(() => explainError((t.informer.state as any).error))
    .toMatch(/^cannot reach the host at .*ECONNREFUSED/);
  expect(t.informer.size).toBe(1);
  await bench.plane.wipe();
  await t.watching();
  expect([t.informer.size, t.timeline.slice(-2)]).toEqual([0, ['list -a', 'watching']]);
});

describe('on a shared watch', () => {
  const owned = (owner: string) => ({ metadata: { labels: { owner } } });
  const sharing = async (kubeconfig = bench.proxy.kubeconfig) => {
    const watches = new SharedWatches(await open(kubeconfig));
    return (owner: string) => ({ watches, sharedLabelSelector: 'owner', labelSelector: `owner=${owner}` });
  };

  it('each informer sees only its own, also what leaves its selection, and the last to stop ends the watch', async () => {
    const of = await sharing();
    const [a, b] = [await started(of('a')), await started(of('b'))];
    expect(bench.proxy.openWatches().map(({ namespace, query }) => [namespace, query.labelSelector])).toEqual([
      [undefined, 'owner'],
    ]);
    await a.create('foreign', owned('b'));
    await b.create('two', owned('b'));
    const one = await a.create('one', owned('a'));
    await bench.admin.patch(configMaps, one.metadata, owned('b'));
    await expect.poll(() => a.timeline).toEqual(['watch +one', 'watch -one']);
    a.running.abort();
    await b.edit('two', 'x');
    await expect.poll(() => b.timeline).toEqual(['watch +two', 'watch ~two']);
    b.running.abort();
    await expect.poll(() => bench.proxy.openWatches()).toEqual([]);
  });

  it('one that joins misses nothing around its list, and sees nothing twice', async () => {
    const of = await sharing();
    const a = await started(of('a'));
    const b = await setUp({
      ...of('b'),
      beforeList: async () => {
        await b.create('before', owned('b'));
      },
    });
    const list = bench.proxy.hold({ verb: 'list', namespace: b.namespace }, { reply: true });
    b.start();
    await expect.poll(() => list.hits).toHaveLength(1);
    await b.create('during', owned('b'));
    await a.create('later', owned('a'));
    await expect.poll(() => a.timeline).toEqual(['watch +later']);
    list.release();
    await expect
      .poll(() => b.timeline.filter((line) => line.includes('+')).map((line) => line.split(' ')[1]))
      .toEqual(['+before', '+during']);
    expect(b.timeline.filter((line) => line.includes('~'))).toEqual([]);
  });

  it('all list again when it breaks', async () => {
    const of = await sharing();
    const all = [await started(of('a')), await started(of('a'))];
    bench.proxy.freezeWatches();
    for (const t of all) await t.create('missed', owned('a'));
    bench.proxy.breakWatches('reset');
    for (const t of all) await expect.poll(() => t.timeline).toEqual(['listing', 'list +missed', 'watching']);
    expect(bench.proxy.openWatches()).toHaveLength(1);
  });

  it('it stays within a namespace where the rights end there', async () => {
    const namespace = await newNamespace(bench.admin);
    const rbac = (kind: string) => ({ ...core(kind), group: 'rbac.authorization.k8s.io' });
    const object = (kind: string, rest: object) => ({
      ...{ apiVersion: 'rbac.authorization.k8s.io/v1', kind, metadata: { namespace, name: 'read' } },
      ...rest,
    });
    const rules = [{ apiGroups: [''], resources: ['configmaps'], verbs: ['list', 'watch'] }];
    await bench.admin.create(rbac('Role'), object('Role', { rules }));
    const binding = { roleRef: { kind: 'Role', name: 'read' }, subjects: [{ kind: 'User', name: 'narrow' }] };
    await bench.admin.create(rbac('RoleBinding'), object('RoleBinding', binding));
    const proxy = await startProxy(bench.plane, { user: 'narrow', groups: [] });
    onTestFinished(async () => proxy.close());
    const of = await sharing(proxy.kubeconfig);
    const [a, b] = [await started({ ...of('a'), namespace }), await started({ ...of('b'), namespace })];
    for (const owner of ['a', 'b']) await bench.admin.create(configMaps, configMap(namespace, owner, owned(owner)));
    await expect.poll(() => [a.timeline, b.timeline]).toEqual([['watch +a'], ['watch +b']]);
    expect(proxy.openWatches().map((watch) => watch.namespace)).toEqual([namespace]);
    expect(proxy.requests({ status: 403, namespace: undefined })).toHaveLength(1);
  });
});
