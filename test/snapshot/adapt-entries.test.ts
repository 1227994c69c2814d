import { gzipSync } from 'node:zlib';
import { describe, expect, it } from 'vitest';
import { boundToCopy } from '../../src/mirror/kinds/storage/binding.js';
import { translatedName } from '../../src/mirror/mapping/names.js';
import { entryAdapter } from '../../src/release/snapshot/adapt/entries.js';
import type { PreparedHost } from '../../src/release/snapshot/adapt/input.js';
import { indexEntries } from '../../src/release/snapshot/adapt/snapshot-index.js';
import { inputOf, PART } from './adapt-fixtures.js';

/** `type` is `KIND` or `GROUP/KIND`, and `key` is `NAMESPACE/NAME` or `NAME`. */
function objectOf(type: string, key: string, { metadata, ...rest }: any = {}): any {
  const [kind, group] = type.split('/').reverse();
  const [name, namespace] = key.split('/').reverse();
  const apiVersion = group ? `${group}/v1` : 'v1';
  return { apiVersion, kind, metadata: { namespace, name, uid: `uid-${name}`, ...metadata }, ...rest };
}

const entryOf = (object: any) => ({ key: `objects/${object.metadata.name}`, object });
const KUBE_SYSTEM = objectOf('Namespace', 'kube-system');

interface Case extends Partial<PreparedHost> {
  isClone?: boolean;
  takesTraffic?: boolean;
  storedCopy?: any;
  stoppedPods?: object;
}

/** Adapts a snapshot of the tenant `a`. A clone's tenant is `b`. Returns each object as etcd would store it. */
async function adapt(objects: any[], { storedCopy, stoppedPods = {}, ...options }: Case = {}): Promise<any[]> {
  const state = { version: 1, digestKey: 'key', sleep: { version: 1, pods: stoppedPods } };
  const data = { 'record.json.gz': gzipSync(JSON.stringify(state)).toString('base64') };
  const records = [objectOf('Secret', 'a/vcsync.tenant.a', { type: 'vcsync.io/record', data })];
  const volumes = storedCopy ? [{ namespace: 'shop', name: 'data', copy: storedCopy, part: PART }] : [];
  const input = await inputOf(
    { tenant: 'a', entries: [KUBE_SYSTEM, ...objects].map(entryOf), records, volumes },
    options,
  );
  const tenant = options.isClone ? 'b' : 'a';
  const adapter = entryAdapter(input, {
    volumes: [],
    tenant,
    addresses: new Map(),
    claimCopies: new Map(),
    ...options,
  });
  const before = JSON.stringify(objects);
  const entries: any[] = objects.map((object) => adapter(entryOf(object)));
  expect(JSON.stringify(objects)).toBe(before);
  for (const entry of entries) if (entry) expect(entry.key).toBe(entryOf(entry.object).key);
  return entries.map((entry) => entry && JSON.parse(JSON.stringify(entry.object)));
}

const CLONE = { isClone: true };
const labelled = (labels: object) => ({ metadata: { labels } });
const IMPORTED = labelled({ 'vcsync.io/imported': 'a' });

describe('which objects a restore keeps', () => {
  it.each([
    ['ConfigMap', 'shop/settings', {}, true, true],
    ['example.com/Node', 'shop/db', {}, true, true],
    ['coordination.k8s.io/Lease', 'shop/leader', {}, true, true],
    ['ConfigMap', 'shop/kube-root-ca.crt', {}, true, false],
    ['ConfigMap', 'kube-system/extension-apiserver-authentication', {}, true, false],
    ['Node', 'node-1', {}, true, false],
    ['coordination.k8s.io/Lease', 'kube-node-lease/node-1', {}, true, false],
    ['certificates.k8s.io/CertificateSigningRequest', 'jane', {}, true, false],
    ['Secret', 'shop/pull', IMPORTED, true, false],
    ['PersistentVolume', 'nfs', {}, true, false],
    ['snapshot.storage.k8s.io/VolumeSnapshotContent', 'nightly', {}, true, false],
    ['Service', 'default/kubernetes', {}, false, false],
    ['Service', 'kube-system/vcsync-metrics', labelled({ 'vcsync.io/metrics-of': 'a' }), false, false],
    ['admissionregistration.k8s.io/MutatingWebhookConfiguration', 'vcsync-a', {}, false, false],
    ['coordination.k8s.io/Lease', 'kube-system/kube-controller-manager', {}, false, false],
    [
      'discovery.k8s.io/EndpointSlice',
      'shop/web-1',
      labelled({ 'endpointslice.kubernetes.io/managed-by': 'endpointslice-controller.k8s.io' }),
      false,
      false,
    ],
  ])('decides on the %s %s', async (type, key, rest, inPlace, inClone) => {
    const object = objectOf(type, key, rest);
    expect(await adapt([object])).toEqual([inPlace ? object : undefined]);
    expect(await adapt([object], CLONE)).toEqual([inClone ? object : undefined]);
  });

  it("leaves out the allocators' keys, and passes on a value that it cannot read", async () => {
    const input = await inputOf({ tenant: 'a', entries: [entryOf(KUBE_SYSTEM)] });
    const adapter = entryAdapter(input, { volumes: [], tenant: 'a', addresses: new Map(), claimCopies: new Map() });
    const keys = ['ranges/servicenodeports', 'ipaddresses/10.96.0.1', 'servicecidrs/kubernetes', 'secrets/shop/key'];
    expect(keys.flatMap((key) => adapter({ key, value: 'AA==' }) ?? [])).toEqual([{ key: keys[3], value: 'AA==' }]);
  });

  it('refuses a snapshot without kube-system', async () => {
    await expect(indexEntries([])).rejects.toThrow('no readable namespace kube-system');
  });
});

describe('the Pods of a restore', () => {
  const ofJob = {
    ownerReferences: [{ uid: 'job', controller: true }],
    finalizers: ['batch.kubernetes.io/job-tracking'],
  };
  const pod = (phase: string, metadata: object = {}) =>
    objectOf('Pod', 'shop/web', {
      metadata: { annotations: { 'vcsync.io/placed-by': 'a', 'vcsync.io/placed-as': 'digest' }, ...metadata },
      spec: { nodeName: 'node-1', containers: [{ name: 'app' }] },
      status: { phase, podIPs: [{ ip: '10.244.0.9' }] },
    });

  it('leaves out an unfinished Pod that has a controller or is terminating', async () => {
    const pods = [pod('Running', ofJob), pod('Running', { deletionTimestamp: '2026-01-01T00:00:00Z' })];
    expect(await adapt(pods)).toEqual([undefined, undefined]);
  });

  it('starts a Pod without a controller afresh, and leaves it the owner of its ephemeral volume', async () => {
    const owned = objectOf('PersistentVolumeClaim', 'shop/web-tmp', {
      metadata: { ownerReferences: [{ uid: 'uid-web' }] },
    });
    const [fresh, claim] = await adapt([pod('Running'), owned]);
    expect(fresh.metadata.uid).toMatch(/^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/);
    expect([fresh.metadata.annotations, fresh.spec.nodeName, fresh.status]).toEqual([
      {},
      undefined,
      { phase: 'Pending' },
    ]);
    expect(claim.metadata.ownerReferences).toEqual([{ uid: fresh.metadata.uid }]);
    expect(await adapt([pod('Running')])).toEqual([fresh]);
  });

  it('keeps the node that the author of a Pod chose', async () => {
    const fieldsV1 = { 'f:spec': { 'f:nodeName': {} } };
    const managedFields = [{ manager: 'kubectl', operation: 'Update', fieldsType: 'FieldsV1', fieldsV1 }];
    expect(await adapt([pod('Running', { managedFields })])).toMatchObject([{ spec: { nodeName: 'node-1' } }]);
  });

  it("keeps a finished Pod for its Job to count, under the clone's tenant name", async () => {
    const [ended] = await adapt([pod('Failed', ofJob)], CLONE);
    expect(ended.metadata).toMatchObject({ uid: 'uid-web', ...ofJob });
    expect(ended.metadata.annotations).toEqual({ 'vcsync.io/placed-by': 'b' });
    expect(ended.status).toEqual({ phase: 'Failed', conditions: [] });
  });

  it('gives a Pod that finished during a quiesce its last status', async () => {
    const stoppedPods = {
      'uid-web': { is: 'finished', phase: 'Succeeded', containers: [{ name: 'app', exitCode: 0 }] },
    };
    const status = { phase: 'Succeeded', containerStatuses: [{ state: { terminated: { exitCode: 0 } } }] };
    const ended = { metadata: { uid: 'uid-web' }, status };
    expect(await adapt([pod('Running', ofJob), pod('Running')], { stoppedPods })).toMatchObject([ended, ended]);
  });

  it("removes the addresses of the snapshot's Pods from endpoints that the tenant wrote", async () => {
    const [own, outside] = [{ ip: '10.244.0.9' }, { ip: '192.0.2.1' }];
    const endpoints = objectOf('Endpoints', 'shop/db', {
      subsets: [{ addresses: [own] }, { addresses: [own, outside] }],
    });
    expect((await adapt([endpoints, pod('Running')]))[0].subsets).toEqual([{ addresses: [outside] }]);
  });
});

describe('the Services of a restore', () => {
  it('makes a dual-stack Service single-stack if the host gave it one address', async () => {
    const service = objectOf('Service', 'shop/web', {
      metadata: { labels: { 'vcsync.io/hidden-from-dns': 'x' } },
      spec: {
        clusterIP: '10.96.0.5',
        clusterIPs: ['10.96.0.5', 'fd00::5'],
        ipFamilies: ['IPv4', 'IPv6'],
        ipFamilyPolicy: 'RequireDualStack',
        ports: [{ port: 80, protocol: 'TCP', nodePort: 30001 }],
      },
    });
    const given = { clusterIPs: ['10.200.0.7'], ipFamilies: ['IPv4'], nodePorts: { '80/TCP': 30002 } };
    const [adapted] = await adapt([service], { addresses: new Map([['shop/web', given]]) });
    expect(adapted.metadata.labels).toEqual({});
    expect(adapted.spec).toEqual({
      clusterIP: '10.200.0.7',
      clusterIPs: ['10.200.0.7'],
      ipFamilies: ['IPv4'],
      ipFamilyPolicy: 'SingleStack',
      ports: [{ port: 80, protocol: 'TCP', nodePort: 30002 }],
    });
  });

  it.each([
    ['networking.k8s.io/Ingress', {}],
    ['gateway.networking.k8s.io/Gateway', {}],
    ['gateway.networking.k8s.io/HTTPRoute', {}],
    ['Service', { spec: { type: 'LoadBalancer' } }],
    ['Service', { spec: { externalIPs: ['192.0.2.1'] } }],
    ['Service', { metadata: { annotations: { 'external-dns.alpha.kubernetes.io/hostname': 'example.com' } } }],
  ])('holds the traffic of a %s with %j, in a clone only', async (type, rest) => {
    const object = objectOf(type, 'shop/web', {
      ...rest,
      status: { loadBalancer: { ingress: [{ ip: '192.0.2.2' }] } },
    });
    const [held] = await adapt([object], CLONE);
    expect([held.metadata.annotations['vcsync.io/hold-traffic'], held.status]).toEqual(['true', undefined]);
    expect(await adapt([object], { ...CLONE, takesTraffic: true })).toEqual([{ ...object, status: undefined }]);
    expect(await adapt([object])).toEqual([object]);
  });
});

describe('the PVCs of a restore', () => {
  const placeholderOf = (tenant: string) => translatedName(tenant, { namespace: 'shop', name: 'data' }, 'volume');
  const claimOn = (volumeName: string, spec: object = {}) =>
    objectOf('PersistentVolumeClaim', 'shop/data', {
      metadata: {
        annotations: { 'vcsync.io/bound': 'true', 'vcsync.io/bound-to': 'v1 a old' },
        finalizers: ['a.vcsync.io/copy'],
      },
      spec: { volumeName, ...spec },
      status: { phase: 'Bound' },
    });
  const claimRef = { namespace: 'shop', name: 'data' };
  const copies = (copy: any) => new Map([['shop/data', copy]]);

  it("renames a clone's placeholder volume, and notes the copy's volume", async () => {
    const copy = claimOn('pvc-new');
    const volume = objectOf('PersistentVolume', placeholderOf('a'), {
      ...labelled({ 'vcsync.io/imported': 'a', 'vcsync.io/purpose': 'volume' }),
      spec: { claimRef, persistentVolumeReclaimPolicy: 'Retain' },
    });
    expect(await adapt([claimOn(placeholderOf('a')), volume], { ...CLONE, claimCopies: copies(copy) })).toMatchObject([
      {
        metadata: { annotations: { 'vcsync.io/bound-to': boundToCopy('b', copy) }, finalizers: ['b.vcsync.io/copy'] },
        spec: { volumeName: placeholderOf('b') },
      },
      {
        metadata: { name: placeholderOf('b'), labels: { 'vcsync.io/imported': 'b' } },
        spec: { persistentVolumeReclaimPolicy: 'Retain', csi: { volumeHandle: placeholderOf('b') } },
      },
    ]);
  });

  it('lets a PVC without a copy get an empty volume', async () => {
    const [claim] = await adapt([claimOn(placeholderOf('a'), { dataSource: { name: 'seed' } })]);
    expect([claim.metadata.annotations, claim.spec]).toEqual([{}, { volumeName: placeholderOf('a') }]);
  });

  it('keeps a PVC on its own PersistentVolume only while its copy has that volume', async () => {
    const objects = [
      claimOn('nfs', { selector: {}, storageClassName: '' }),
      objectOf('PersistentVolume', 'nfs', { spec: { claimRef } }),
    ];
    const storedCopy = claimOn('nfs-a');
    expect(await adapt(objects, { storedCopy, claimCopies: copies(storedCopy) })).toMatchObject([
      { spec: { volumeName: 'nfs' } },
      { metadata: { name: 'nfs' } },
    ]);
    for (const options of [
      { storedCopy, claimCopies: copies(claimOn('pvc-new')) },
      { ...CLONE, tenant: 'a' },
    ]) {
      const [claim, volume] = await adapt(objects, options);
      expect([claim.spec, claim.status, volume]).toEqual([{}, { phase: 'Pending' }, undefined]);
    }
  });
});

describe('a clone', () => {
  it("has its own identity and tokens, and its tenant's name in every mark", async () => {
    const data = { token: 'dA==', 'ca.crt': 'Yw==', namespace: 'bg==' };
    const member = (tenant: string) => ({ 'vcsync.io/member': `tenant.${tenant}/edge/ConfigMap/shop/web` });
    const [namespace, token, ofBundle, crd] = await adapt(
      [
        KUBE_SYSTEM,
        objectOf('Secret', 'shop/ci', { type: 'kubernetes.io/service-account-token', data }),
        objectOf('ConfigMap', 'shop/web', { metadata: { annotations: member('a') } }),
        objectOf('apiextensions.k8s.io/CustomResourceDefinition', 'widgets.example.com', IMPORTED),
      ],
      CLONE,
    );
    expect(namespace.metadata.uid).not.toBe(KUBE_SYSTEM.metadata.uid);
    expect(token.data).toEqual({ namespace: 'bg==' });
    expect(ofBundle.metadata.annotations).toEqual(member('b'));
    expect(crd.metadata.labels).toEqual({ 'vcsync.io/imported': 'b' });
  });
});
