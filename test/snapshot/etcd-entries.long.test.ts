import { randomBytes } from 'node:crypto';
import { Readable } from 'node:stream';
import { describe, expect, it, onTestFinished } from 'vitest';
import { readEntries, storedValuesOf } from '../../src/release/snapshot/etcd/entries.js';
import { KeyRange } from '../../src/release/snapshot/etcd/key-range.js';
import type { KubernetesVersion } from '../../src/sandbox/programs.js';
import { startSandbox } from '../../src/sandbox/sandbox.js';
import { clientOfSandbox } from '../etcd/sandbox-client.js';
import { apiOf } from '../support/api.js';
import { programsOf, TEST_FLAGS } from '../support/pool.js';

const BIG = 9223372036854775807n;
const RBAC = 'rbac.authorization.k8s.io/v1';
const containers = [{ name: 'app', image: 'app:1', resources: { limits: { cpu: '1500m', memory: '1Gi' } } }];
const template = { metadata: { labels: { app: 'web' } }, spec: { containers } };
const selector = { matchLabels: { app: 'web' } };
const jobSpec = { template: { spec: { containers, restartPolicy: 'Never' } }, activeDeadlineSeconds: BIG };

const objectOf = (apiVersion: string, kind: string, rest: any = {}, name = 'web') => ({
  apiVersion,
  kind,
  metadata: { name, namespace: 'shop' },
  ...rest,
});
const clusterObjectOf = (apiVersion: string, kind: string, rest: any, name = 'web') =>
  objectOf(apiVersion, kind, { metadata: { name }, ...rest });

const CRD = clusterObjectOf(
  'apiextensions.k8s.io/v1',
  'CustomResourceDefinition',
  {
    spec: {
      group: 'example.com',
      scope: 'Namespaced',
      names: { plural: 'widgets', kind: 'Widget' },
      versions: [
        {
          name: 'v1',
          served: true,
          storage: true,
          schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
        },
      ],
    },
  },
  'widgets.example.com',
);
const WIDGET = objectOf('example.com/v1', 'Widget', { spec: { size: BIG, ratio: 0.1 } });
const DEEP_WIDGET = objectOf(
  'example.com/v1',
  'Widget',
  { spec: JSON.parse(`${'['.repeat(600)}${']'.repeat(600)}`) },
  'deep',
);

const OBJECTS = [
  objectOf('v1', 'ServiceAccount', {}, 'default'),
  objectOf('v1', 'Secret', { data: { bytes: randomBytes(900_000).toString('base64') } }),
  objectOf('v1', 'ConfigMap', { data: { text: 'grüße <&> \u2028' }, binaryData: { bytes: '/wD+' } }),
  objectOf('v1', 'ConfigMap', { data: { text: '"'.repeat(900_000) } }, 'quotes'),
  objectOf('v1', 'Pod', { spec: { containers } }),
  objectOf('v1', 'Service', { spec: { type: 'NodePort', ports: [{ port: 80, targetPort: 'http' }] } }),
  objectOf('v1', 'Endpoints', { subsets: [{ addresses: [{ ip: '10.1.0.1' }] }] }, 'manual'),
  objectOf('v1', 'PersistentVolumeClaim', {
    spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
  }),
  objectOf('apps/v1', 'Deployment', { spec: { selector, template } }),
  objectOf('apps/v1', 'StatefulSet', { spec: { selector, template, serviceName: 'web' } }),
  objectOf('apps/v1', 'ControllerRevision', { revision: 1, data: { spec: { template } } }),
  objectOf('batch/v1', 'Job', { spec: jobSpec }),
  objectOf('batch/v1', 'CronJob', { spec: { schedule: '@daily', jobTemplate: { spec: jobSpec } } }),
  objectOf('autoscaling/v2', 'HorizontalPodAutoscaler', {
    spec: { maxReplicas: 3, scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' } },
  }),
  objectOf('policy/v1', 'PodDisruptionBudget', { spec: { selector, maxUnavailable: '10%' } }),
  objectOf('networking.k8s.io/v1', 'Ingress', {
    spec: { defaultBackend: { service: { name: 'web', port: { number: 80 } } } },
  }),
  objectOf('coordination.k8s.io/v1', 'Lease', { spec: { renewTime: '2026-01-02T03:04:05.678901Z' } }),
  objectOf(RBAC, 'Role', { rules: [] }, 'größe:reader'),
  clusterObjectOf('v1', 'Node', {}),
  clusterObjectOf('storage.k8s.io/v1', 'StorageClass', { provisioner: 'example.com/disk' }),
];

async function toArray<T>(items: AsyncIterable<T>): Promise<T[]> {
  const all: T[] = [];
  for await (const item of items) all.push(item);
  return all;
}

const withoutVersion = (object: any) => ({ ...object, metadata: { ...object.metadata, resourceVersion: undefined } });

async function newSandbox(version: KubernetesVersion) {
  const sandbox = await startSandbox({ programs: await programsOf(version) });
  onTestFinished(async () => sandbox.stop());
  return {
    sandbox,
    rangeOf: (name: string) => new KeyRange(clientOfSandbox(sandbox), `/${name}`),
    start: async (name: string, ...flags: string[]) => {
      const api = await apiOf(await sandbox.addCluster({ name, flags: [...TEST_FLAGS, ...flags] }));
      onTestFinished(() => api.cluster.close());
      return api;
    },
  };
}

describe("a snapshot's etcd entries", () => {
  it.each(['1.34', '1.30'] as const)('give Kubernetes %s the same objects, as of one revision', async (version) => {
    const { start, rangeOf } = await newSandbox(version);
    const source = await start('source');
    await source.createNamespace('shop');
    await source.create(CRD);
    const objects = [];
    for (const object of OBJECTS) objects.push(await source.create(object));
    await expect.poll(async () => source.create(WIDGET)).toBeDefined();
    objects.push(await source.read(WIDGET), await source.read(CRD));
    await source.create(DEEP_WIDGET);
    // etcd sorts `shop-a/…` before `shop/…`, and these fill several pages.
    await source.createNamespace('shop-a');
    for (let index = 0; index < 70; index++)
      await source.create(objectOf('v1', 'ConfigMap', { metadata: { namespace: 'shop-a', name: `c${index}` } }));
    await source.create(objectOf('v1', 'Event', { involvedObject: { namespace: 'shop' } }));

    const revision = await rangeOf('source').currentRevision();
    await source.patch(objects[2], { data: { text: 'later' } });
    await source.delete(objects[1]);
    await source.create(objectOf('v1', 'ConfigMap', {}, 'later'));
    const entries = await toArray(readEntries(rangeOf('source'), source.cluster, revision));

    // Newer versions keep Service addresses in IPAddress objects.
    const keptValues = entries.filter((entry) => 'value' in entry && entry.key !== 'ranges/serviceips');
    expect(keptValues.map(({ key }) => key)).toEqual([
      'configmaps/shop/quotes',
      'example.com/widgets/shop/deep',
      'ranges/servicenodeports',
    ]);
    expect(entries.filter(({ key }) => /^(events|masterleases)\/|later/.test(key))).toEqual([]);
    expect(entries.filter((entry) => 'object' in entry && 'resourceVersion' in entry.object.metadata)).toEqual([]);

    expect(await rangeOf('target').replaceWith(storedValuesOf(Readable.from(entries)))).toBe(entries.length);
    const target = await start('target');
    await expect.poll(async () => target.read(DEEP_WIDGET)).toBeDefined();
    for (const object of objects) expect(withoutVersion(await target.read(object))).toEqual(withoutVersion(object));
    expect((await target.read(WIDGET)).spec.size).toBe(BIG);

    // The restored cluster has JSON and protobuf values side by side, and can be read again.
    await target.patch(objectOf('v1', 'ConfigMap', { metadata: { namespace: 'shop-a', name: 'c9' } }), {
      data: { a: 'b' },
    });
    const again = await toArray(
      readEntries(rangeOf('target'), target.cluster, await rangeOf('target').currentRevision()),
    );
    expect(again.find(({ key }) => key === 'configmaps/shop-a/c9')).toMatchObject({ object: { data: { a: 'b' } } });

    for (const object of objects) {
      const patched = await target.patch(object, { metadata: { labels: { edited: 'yes' }, finalizers: null } });
      expect(patched.metadata).toMatchObject({ uid: object.metadata.uid, labels: { edited: 'yes' } });
      await target.delete(patched, 0);
      await expect.poll(async () => target.read(object)).toBeUndefined();
    }
  });

  it('keep an encrypted value as it is, and say so when a compaction ends the read', async () => {
    const { sandbox, start, rangeOf } = await newSandbox('1.34');
    const providers = [{ aescbc: { keys: [{ name: 'one', secret: randomBytes(32).toString('base64') }] } }];
    const config = {
      apiVersion: 'apiserver.config.k8s.io/v1',
      kind: 'EncryptionConfiguration',
      resources: [{ resources: ['secrets'], providers }],
    };
    const file = sandbox.addFile('encryption.json', JSON.stringify(config));
    const api = await start('source', `--encryption-provider-config=${file}`, '--watch-cache=false');
    await api.createNamespace('shop');
    await api.create(objectOf('v1', 'Secret', { stringData: { password: 'hunter2' } }));
    const range = rangeOf('source');
    const revision = await range.currentRevision();

    const entries = await toArray(readEntries(range, api.cluster, revision));
    const secret: any = entries.find(({ key }) => key === 'secrets/shop/web');
    expect(atob(secret.value)).toMatch(/^k8s:enc:aescbc:/);

    const started = readEntries(range, api.cluster, revision);
    await started.next();
    await api.createNamespace('later');
    await sandbox.compact();
    const message = `etcd dropped the revision ${revision} while it was being read`;
    await expect(toArray(started)).rejects.toThrow(message);
    await expect(toArray(readEntries(range, api.cluster, revision))).rejects.toThrow(message);
  });
});
