import { describe, expect, it } from 'vitest';
import { Discovery, UnknownResourceError } from '../../src/kube/discovery/discovery.js';
import { ApiError } from '../../src/kube/errors.js';
import { apiVersionOf } from '../../src/kube/object.js';
import { OpenApi, createSharedSchemaCache } from '../../src/kube/discovery/openapi.js';
import { configMaps, failureOf, open, useBench } from './fixtures.js';

const bench = useBench();
const paths = () => bench.proxy.requests().map(({ path }) => path);
const discover = async () => new Discovery(await open(bench.proxy.kubeconfig));

async function define(kind: string, group: string) {
  const plural = `${kind.toLowerCase()}s`;
  const versions = [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: { type: 'object' } } }];
  await bench.admin.request({
    method: 'POST',
    path: '/apis/apiextensions.k8s.io/v1/customresourcedefinitions',
    body: {
      metadata: { name: `${plural}.${group}` },
      spec: { group, scope: 'Cluster', names: { kind, plural }, versions },
    },
  });
  return { group, version: 'v1', kind, plural, namespaced: false };
}

describe.each(['aggregated', 'one group at a time'])('discovery, %s', (form) => {
  async function setUp() {
    if (form !== 'aggregated') {
      bench.proxy.on({ path: '/apis' }, { body: await bench.admin.request({ method: 'GET', path: '/apis' }) });
    }
    return discover();
  }

  it('takes every spelling that kubectl takes', async () => {
    const discovery = await setUp();
    const spellings = {
      'v1 configmaps': ['configmaps', 'ConfigMap', 'CM', 'configmaps.v1.'],
      'v1 events': ['events'],
      'events.k8s.io/v1 events': ['events.events.k8s.io'],
      'storage.k8s.io/v1 storageclasses': ['sc', 'storageclass', 'sc.storage', 'StorageClass.v1.storage.k8s.io'],
      'autoscaling/v2 horizontalpodautoscalers': ['hpa'],
      'autoscaling/v1 horizontalpodautoscalers': ['hpa.v1.autoscaling'],
    };
    for (const [expected, list] of Object.entries(spellings)) {
      for (const spelling of list) {
        const resource = await discovery.resource(spelling);
        expect(`${apiVersionOf(resource)} ${resource.plural}`, spelling).toBe(expected);
      }
    }
    expect(await discovery.resource('cm')).toEqual(configMaps);
    expect(await discovery.resource('sc')).toMatchObject({ kind: 'StorageClass', namespaced: false });
  });

  it.each([
    ['configmpas', 'configmaps'],
    ['storageclases', 'storageclasses.storage.k8s.io'],
    ['deployments.app.io', 'deployments.apps'],
    ['zzz', undefined],
  ])('says that %s is unknown, and suggests %s', async (spelling, suggestion) => {
    const discovery = await setUp();
    await discovery.resource('sc');
    const error = await failureOf(discovery.resource(spelling));
    expect([error.constructor, error.suggestion]).toEqual([UnknownResourceError, suggestion]);
  });
});

describe('discovery', () => {
  it('spends one request on all core names, and one on all others', async () => {
    const discovery = await discover();
    await Promise.all(['cm', 'secrets', 'cm'].map((name) => discovery.resource(name)));
    await Promise.all(['storageclasses.storage.k8s.io', 'deploy'].map((name) => discovery.resource(name)));
    expect(paths()).toEqual(['/api/v1', '/apis']);
  });

  it('finds a CRD that was made after a miss', async () => {
    const discovery = await discover();
    await expect(discovery.kind('new.example.io/v1', 'Gadget')).rejects.toThrow(UnknownResourceError);
    await expect(discovery.resource('gadgets')).rejects.toThrow(UnknownResourceError);
    const gadgets = await define('Gadget', 'new.example.io');
    await expect.poll(() => discovery.kind('new.example.io/v1', 'Gadget')).toEqual(gadgets);
    await expect.poll(() => discovery.resource('gadgets')).toEqual(gadgets);
    await expect(discovery.kind('apps/v1', 'deployment')).rejects.toMatchObject({ suggestion: 'Deployment' });
  });

  it('does not take a failure or a stray 404 for an unknown resource, nor remember it', async () => {
    const discovery = await discover();
    bench.proxy.on({ path: '/api/v1' }, { status: 500 });
    bench.proxy.on({ path: '/apis/apps/v1' }, { status: 404 });
    await expect(discovery.resource('events')).rejects.toThrow(ApiError);
    await expect(discovery.kind('apps/v1', 'Deployment')).rejects.toThrow(ApiError);
    bench.proxy.heal();
    expect(await discovery.resource('events')).toMatchObject({ group: '' });
  });

  it('keeps a group whose server is down from harming the others', async () => {
    const group = 'down.example.io';
    // The Service does not exist, so the API server has no address to call.
    const service = { namespace: 'default', name: 'absent' };
    const spec = { group, version: 'v1', service, groupPriorityMinimum: 20_000, versionPriority: 1 };
    const path = '/apis/apiregistration.k8s.io/v1/apiservices';
    await bench.admin.request({ method: 'POST', path, body: { metadata: { name: `v1.${group}` }, spec } });
    const discovery = await discover();
    await expect.poll(() => failureOf(discovery.resource(`things.${group}`))).toMatchObject({ code: 503 });
    expect(await discovery.resource('sc')).toMatchObject({ kind: 'StorageClass' });
    await expect(discovery.resource('things.apps')).rejects.toThrow(UnknownResourceError);
    await expect(discovery.resource('things')).rejects.toThrow(ApiError);
    await bench.admin.request({ method: 'DELETE', path: `${path}/v1.${group}` });
    await expect.poll(() => failureOf(discovery.resource('things'))).toBeInstanceOf(UnknownResourceError);
  });
});

describe('schemas', () => {
  it('fetches a document once for concurrent calls, and for clusters that share', async () => {
    const [cluster, shared] = [await open(bench.proxy.kubeconfig), createSharedSchemaCache()];
    const openApi = new OpenApi(cluster, shared);
    const [first, second] = await Promise.all([openApi.document(configMaps), openApi.document(configMaps)]);
    expect(Object.keys(first!)).toContain('io.k8s.api.core.v1.ConfigMap');
    expect(second).toBe(first);
    expect(await new OpenApi(cluster, shared).document(configMaps)).toBe(first);
    expect(paths()).toEqual(['/openapi/v3', '/openapi/v3/api/v1', '/openapi/v3']);
  });

  it('does not share a document that does not have the hash claimed for it', async () => {
    const shared = createSharedSchemaCache();
    bench.proxy.on({ path: '/openapi/v3/api/v1' }, { body: { components: { schemas: {} } } });
    expect(await new OpenApi(await open(bench.proxy.kubeconfig), shared).document(configMaps)).toEqual({});
    expect(shared.size).toBe(0);
  });

  it('gives the current schemas when CRDs change between the index and the document, however often', async () => {
    const group = 'busy.example.io';
    const published = async (kind: string) => {
      const resource = await define(kind, group);
      await expect
        .poll(async () => Object.keys((await new OpenApi(bench.admin).document(resource)) ?? {}))
        .toContain(`io.example.busy.v1.${kind}`);
      return resource;
    };
    const resource = await published('First');
    const index = await bench.admin.request({ method: 'GET', path: '/openapi/v3' });
    await published('Second');
    const cluster = await open(bench.proxy.kubeconfig);
    for (const times of [2, undefined]) {
      bench.proxy.on({ path: '/openapi/v3' }, { body: index, times });
      expect(Object.keys((await new OpenApi(cluster).document(resource))!)).toContain('io.example.busy.v1.Second');
    }
  });

  it('finds the schema of a new group, and of a new kind in a known one', async () => {
    const openApi = new OpenApi(bench.admin);
    const core = await openApi.document(configMaps);
    expect(await openApi.document({ ...configMaps, group: 'late.example.io' })).toBeUndefined();
    for (const kind of ['First', 'Second']) {
      const resource = await define(kind, 'late.example.io');
      await expect
        .poll(async () => Object.keys((await openApi.document(resource)) ?? {}))
        .toContain(`io.example.late.v1.${kind}`);
    }
    expect(await openApi.document(configMaps)).toBe(core);
  });
});
