import { describe, expect, it, onTestFinished } from 'vitest';
import { ApiError, ConnectionError, explainError, lacksPermission } from '../../src/kube/errors.js';
import { startProxy } from '../support/proxy.js';
import { configMap, configMaps, core, failureOf, newNamespace, open, useBench } from './fixtures.js';

const bench = useBench();
const rbac = 'rbac.authorization.k8s.io';
const missing = { namespace: 'default', name: 'missing' };

async function setUp(options = {}) {
  const [cluster, namespace] = await Promise.all([open(bench.proxy.kubeconfig, options), newNamespace(bench.admin)]);
  return { cluster, namespace, a: { namespace, name: 'a' } };
}

describe('reading and writing', () => {
  it('carries odd keys, any Unicode and big integers intact, as vcsync, over one connection', async () => {
    const { cluster, namespace, a } = await setUp();
    const data = JSON.parse('{"__proto__": "\\u2028😀\\u0085", "constructor": ""}');
    await cluster.create(configMaps, configMap(namespace, 'a', { data }));
    const read = await cluster.get(configMaps, a);
    expect(Object.entries(read!.data!)).toEqual(Object.entries(data));
    expect(read!.metadata.managedFields).toMatchObject([{ manager: 'vcsync' }]);
    const spec = { terminationGracePeriodSeconds: 2n ** 53n + 1n, containers: [{ name: 'c', image: 'i' }] };
    const template = { apiVersion: 'v1', kind: 'PodTemplate', metadata: a, template: { spec } };
    expect(await cluster.create(core('PodTemplate'), template)).toMatchObject({ template: { spec } });
    expect(new Set(bench.proxy.requests().map(({ connection }) => connection)).size).toBe(1);
  });

  it('updates, patches in three ways, and changes nothing in a dry run', async () => {
    const { cluster, namespace, a } = await setUp();
    const created = await cluster.create(configMaps, configMap(namespace, 'a'));
    await cluster.update(configMaps, { ...created, data: { put: '1' } });
    await cluster.patch(configMaps, a, { data: { merge: '2' } });
    await cluster.patch(configMaps, a, [{ op: 'add', path: '/data/json', value: '3' }], { type: 'json' });
    const last = await cluster.patch(configMaps, a, { data: { strategic: '4' } }, { type: 'strategic' });
    await cluster.patch(configMaps, a, { data: null }, { dryRun: true });
    await cluster.create(configMaps, configMap(namespace, 'b'), { dryRun: true });
    await cluster.delete(configMaps, a, { uid: created.metadata.uid!, dryRun: true });
    expect(last.data).toEqual({ put: '1', merge: '2', json: '3', strategic: '4' });
    expect(await cluster.list(configMaps, { namespace })).toEqual([last]);
  });

  it('deletes only the object with the given UID', async () => {
    const { cluster, namespace, a } = await setUp();
    const { metadata } = await cluster.create(configMaps, configMap(namespace, 'a'));
    await expect(cluster.delete(configMaps, a, { uid: 'another' })).rejects.toMatchObject({ code: 409 });
    await cluster.delete(configMaps, a, { uid: metadata.uid! });
    expect(await cluster.get(configMaps, a)).toBeUndefined();
    await expect(cluster.delete(configMaps, a, { uid: metadata.uid! })).rejects.toMatchObject({ code: 404 });
  });

  it('answers a delete with what a read would show: the terminating object, or nothing', async () => {
    const { cluster, namespace, a } = await setUp();
    const held = configMap(namespace, 'a');
    for (const finalizers of [[], ['example.test/hold']]) {
      const { metadata } = await cluster.create(configMaps, { ...held, metadata: { ...held.metadata, finalizers } });
      const answer = await cluster.delete(configMaps, a, { uid: metadata.uid! });
      expect(answer).toEqual(await cluster.get(configMaps, a));
      expect(answer?.metadata.deletionTimestamp !== undefined).toBe(finalizers.length > 0);
    }
  });

  it('takes no other 404, and no stray 200, for a missing object', async () => {
    const { cluster } = await setUp();
    await expect(cluster.get(core('Widget'), missing)).rejects.toMatchObject({ code: 404 });
    bench.proxy.on({}, { status: 404, body: '<html>', times: 1 });
    await expect(cluster.get(configMaps, missing)).rejects.toThrow('the host answered HTTP 404 to get configmaps');
    bench.proxy.on({}, { body: '<html>secret', times: 1 });
    const line = explainError(await failureOf(cluster.get(configMaps, missing)));
    expect(line).toMatch(/does not answer as a Kubernetes API server \(the answer is not JSON\)/);
  });

  it('escapes names, and sends none that would address something else', async () => {
    const { cluster, namespace } = await setUp();
    const roles = { group: rbac, version: 'v1', kind: 'Role', plural: 'roles', namespaced: true };
    const metadata = { namespace, name: 'a:b c?d#é' };
    await cluster.create(roles, { apiVersion: `${rbac}/v1`, kind: 'Role', metadata });
    expect(await cluster.get(roles, metadata)).toMatchObject({ metadata });
    for (const name of ['', '.', '..', 'a/b']) {
      await expect(cluster.delete(roles, { namespace, name }, { uid: 'u' })).rejects.toThrow('cannot be a name');
    }
    expect(bench.proxy.requests({ method: 'DELETE' })).toEqual([]);
  });

  it.each([1, Infinity])('starts a paged list again when its token expires (%d times)', async (times) => {
    const { cluster, namespace } = await setUp();
    await Promise.all(['a', 'b', 'c'].map((name) => bench.admin.create(configMaps, configMap(namespace, name))));
    bench.proxy.on(({ query }) => query.continue !== undefined, { status: 410, times });
    const items = await cluster.list(configMaps, { namespace, pageSize: 2 });
    expect(items.map(({ kind, metadata }) => kind + metadata.name)).toEqual(['ConfigMapa', 'ConfigMapb', 'ConfigMapc']);
  });

  it('sizes each page by the objects of the one before', async () => {
    const { cluster, namespace } = await setUp();
    const data = { text: 'x'.repeat(100 * 1024) };
    const names = Array.from({ length: 75 }, (_, index) => `c${index + 10}`);
    for (const name of names) await bench.admin.create(configMaps, configMap(namespace, name, { data }));
    expect((await cluster.list(configMaps, { namespace })).map(({ metadata }) => metadata.name)).toEqual(names);
    expect(bench.proxy.requests({ verb: 'list' }).map(({ query }) => query.limit)).toEqual(['50', '21', '21']);
  });

  it('asks for fewer objects where a page is too large, and keeps the pages that it has', async () => {
    const { cluster, namespace } = await setUp();
    const names = ['a', 'b', 'c', 'd', 'e', 'f', 'g', 'h', 'i', 'j', 'k'];
    await Promise.all(names.map(async (name) => bench.admin.create(configMaps, configMap(namespace, name))));
    bench.proxy.on(({ query }) => query.continue !== undefined, { body: 'x'.repeat(33 * 2 ** 20), times: 1 });
    const listed = await cluster.list(configMaps, { namespace, pageSize: 9 });
    expect(listed.map(({ metadata }) => metadata.name)).toEqual(names);
    expect(bench.proxy.requests({ verb: 'list' }).map(({ query }) => query.limit)).toEqual(['9', '9', '2']);
  });

  it('keeps the path prefix of a server', async () => {
    const proxy = await startProxy(bench.plane, { prefix: '/k8s/clusters/a' });
    onTestFinished(() => proxy.close());
    const cluster = await open(proxy.kubeconfig);
    expect([cluster.server, await cluster.get(configMaps, missing)]).toEqual([proxy.url, undefined]);
  });
});

describe('retries and deadlines', () => {
  it('retries a 429 a bounded number of times', async () => {
    const { cluster, namespace } = await setUp();
    bench.proxy.on({}, { status: 429, times: 1 });
    await cluster.create(configMaps, configMap(namespace, 'a'));
    const always = bench.proxy.on({}, { status: 429, retryAfterSeconds: 0 });
    await expect(cluster.get(configMaps, missing)).rejects.toMatchObject({ code: 429 });
    expect(always.hits).toHaveLength(6);
  });

  it.each([
    ['a plain 500', { status: 500 }],
    ['a 504 with Retry-After', { status: 504, retryAfterSeconds: 0 }],
    ['a reply that was cut', { cutReply: true }],
  ])('does not resend a write after %s', async (_, fault) => {
    const { cluster, namespace } = await setUp();
    await cluster.get(configMaps, missing);
    const rule = bench.proxy.on({}, fault);
    const error = await failureOf(cluster.create(configMaps, configMap(namespace, 'a')));
    expect([error.constructor, rule.hits.length]).toEqual(['cutReply' in fault ? ConnectionError : ApiError, 1]);
  });

  it('resends a read that met a stale connection', async () => {
    const { cluster } = await setUp();
    await cluster.get(configMaps, missing);
    bench.proxy.on({}, { reset: true, times: 1 });
    expect(await cluster.get(configMaps, missing)).toBeUndefined();
  });

  it('gives up at the deadline', async () => {
    const { cluster } = await setUp({ requestTimeoutMs: 200 });
    bench.proxy.hold({});
    expect(explainError(await failureOf(cluster.get(configMaps, missing)))).toMatch(
      /cannot reach .*no answer in 0.2 s/,
    );
  });

  it('aborts requests that are under way, queued for a socket or held back by the rate limit', async () => {
    const stop = new AbortController();
    const { cluster } = await setUp({ signal: stop.signal, requestsPerSecond: 0.001, burst: 70 });
    const held = bench.proxy.hold({});
    const failures = Array.from({ length: 80 }, () => failureOf(cluster.get(configMaps, missing)));
    await expect.poll(() => held.hits).toHaveLength(64);
    stop.abort();
    expect(new Set((await Promise.all(failures)).map(({ name }) => name))).toEqual(new Set(['AbortError']));
  });

  it('serves requests however many watches are open', async () => {
    const { cluster, namespace } = await setUp();
    let opened = 0;
    const { resourceVersion } = await cluster.listWithVersion(configMaps, { namespace });
    const options = {
      namespace,
      resourceVersion,
      timeoutSeconds: 60,
      signal: cluster.closed,
      onEvent: () => undefined,
    };
    const watches = Array.from({ length: 70 }, () =>
      failureOf(cluster.watch(configMaps, { ...options, onOpen: () => opened++ })),
    );
    await expect.poll(() => opened).toBe(70);
    expect(await cluster.get(configMaps, missing)).toBeUndefined();
    cluster.close();
    await Promise.all(watches);
  });
});

describe('a caller with terms of its own', () => {
  const { signal } = new AbortController();

  it.each(['its handshake', 'a socket'])('sends no write whose time ran out while it waited for %s', async (wait) => {
    const { cluster, namespace, a } = await setUp();
    const held = bench.proxy.hold({ verb: 'get' });
    const crowd = Array.from({ length: wait === 'a socket' ? 64 : 0 }, async () => cluster.get(configMaps, a));
    await expect.poll(() => held.hits).toHaveLength(crowd.length);
    let isOver = false;
    const beforeWrite = () => {
      if (isOver) throw new Error('the term is over');
      setImmediate(() => {
        isOver = true;
        held.release();
      });
    };
    const write = cluster.withScope({ signal, beforeWrite }).create(configMaps, configMap(namespace, 'a'));
    await expect(write).rejects.toThrow('the term is over');
    await Promise.all(crowd);
    expect(await cluster.get(configMaps, a)).toBeUndefined();
    expect(bench.proxy.requests({ write: true })).toEqual([]);
  });

  it('is served, if it is urgent, while other requests take every socket', async () => {
    const { cluster, namespace, a } = await setUp({ requestTimeoutMs: 600_000 });
    const held = bench.proxy.hold({ verb: 'get' });
    const crowd = Array.from({ length: 70 }, async () => cluster.get(configMaps, a));
    await expect.poll(() => held.hits).toHaveLength(64);
    await cluster.withScope({ signal, priorityTimeoutMs: 30_000 }).create(configMaps, configMap(namespace, 'a'));
    held.release();
    expect(await Promise.all(crowd)).toMatchObject(Array(70).fill({ metadata: a }));
  });
});

describe('refusals', () => {
  it('names the missing right', async () => {
    const cluster = await open(await bench.plane.kubeconfigFor('nobody'));
    const classes = { ...core('StorageClass', false), group: 'storage.k8s.io', plural: 'storageclasses' };
    const errors = await Promise.all(
      [
        cluster.patch(core('Pod'), missing, {}, { subresource: 'status' }),
        cluster.list(classes),
        cluster.request({ method: 'GET', path: '/metrics' }),
      ].map(failureOf),
    );
    expect(errors.map(lacksPermission)).toEqual([true, true, true]);
    expect(errors[0]).toMatchObject({
      cluster: 'the host',
      verb: 'patch',
      resource: 'pods/status',
      namespace: 'default',
    });
    expect(errors.map(explainError)).toEqual([
      'the host does not let user "nobody" patch pods/status in namespace default; grant that RBAC permission with a Role and a RoleBinding',
      expect.stringContaining(
        'list storageclasses.storage.k8s.io cluster-wide; grant that RBAC permission with a ClusterRole',
      ),
      expect.stringContaining('get /metrics cluster-wide'),
    ]);
  });

  it('does not take a 403 from admission for a missing right', async () => {
    const { cluster, a } = await setUp();
    const spec = { serviceAccountName: 'absent', containers: [{ name: 'c', image: 'i' }] };
    const error = await failureOf(cluster.create(core('Pod'), { apiVersion: 'v1', kind: 'Pod', metadata: a, spec }));
    expect([error.code, lacksPermission(error), explainError(error)]).toEqual([403, false, error.message]);
  });

  it('gives the causes of an invalid object', async () => {
    const { cluster, namespace } = await setUp();
    const error = await failureOf(cluster.create(configMaps, configMap(namespace, 'Upper')));
    expect(error).toMatchObject({ code: 422, reason: 'Invalid', causes: [{ field: 'metadata.name' }] });
  });
});
