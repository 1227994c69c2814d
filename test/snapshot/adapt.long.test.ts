// The tests share one snapshot, and act as the host's scheduler, kubelet and provisioner.
import { describe, expect, it } from 'vitest';
import { restorePlanText } from '../../src/cli/restore-text.js';
import { PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES } from '../../src/mirror/resources.js';
import { Release } from '../../src/release/release.js';
import { loadRecord, stopCopies } from '../../src/release/sleep/copies.js';
import { listClaimCopies } from '../../src/release/snapshot/adapt/claims.js';
import { adaptEntries } from '../../src/release/snapshot/adapt/entries.js';
import type { RestoreInput } from '../../src/release/snapshot/adapt/input.js';
import { freshPod } from '../../src/release/snapshot/adapt/pods.js';
import { prepareHost } from '../../src/release/snapshot/adapt/prepare.js';
import { previewRestore } from '../../src/release/snapshot/adapt/preview.js';
import { restoreRecords } from '../../src/release/snapshot/adapt/records.js';
import { deleteReservations } from '../../src/release/snapshot/adapt/reservations.js';
import { asCopy, readTarget, syncSpecFor } from '../../src/release/snapshot/adapt/target.js';
import type { Api } from '../support/api.js';
import { newTenant, useClusters } from '../support/world.js';
import { API_ADDRESS, bindClaim, startPod } from '../workloads/fixtures.js';
import { inputOf, PART, type StoredSnapshot } from './adapt-fixtures.js';

const tenantCluster = { controllerManager: true, flags: ['--storage-media-type=application/json'] };
const world = useClusters({
  host: {},
  virtual: tenantCluster,
  spare: { serviceCidr: '10.200.0.0/16' },
  rebuilt: { ...tenantCluster, serviceCidr: '10.200.0.0/16' },
});

const HOLD = 'vcsync.io/hold-traffic';
const containers = [{ name: 'app', image: 'app:1' }];
const shop = (name: string) => ({ namespace: 'shop', name });
const objectOf = (apiVersion: string, kind: string, name: string, rest: object) => ({
  apiVersion,
  kind,
  metadata: shop(name),
  ...rest,
});
const service = (name: string, spec: object = {}) =>
  objectOf('v1', 'Service', name, { spec: { selector: { app: 'web' }, ports: [{ port: 80 }], ...spec } });
const claim = (name: string) =>
  objectOf('v1', 'PersistentVolumeClaim', name, {
    spec: { accessModes: ['ReadWriteOnce'], storageClassName: 'fast', resources: { requests: { storage: '1Gi' } } },
  });
const job = (name: string) =>
  objectOf('batch/v1', 'Job', name, {
    spec: { backoffLimit: 0, template: { spec: { containers, restartPolicy: 'Never' } } },
  });
const INGRESS = objectOf('networking.k8s.io/v1', 'Ingress', 'web', {
  spec: { defaultBackend: { service: { name: 'web', port: { number: 80 } } } },
});
const FAST = {
  apiVersion: 'storage.k8s.io/v1',
  kind: 'StorageClass',
  metadata: { name: 'fast' },
  provisioner: 'a.b/c',
};
const accountIn = (namespace: string) => ({
  apiVersion: 'v1',
  kind: 'ServiceAccount',
  metadata: { namespace, name: 'default' },
});

/** A tenant, with the config Secret that the chart would write for it. */
async function install(host: Api, virtual: Api, settings: (name: string) => object = () => ({})) {
  const tenant = await newTenant({ host, virtual, sandbox: world.sandbox });
  Object.assign(tenant.entry, {
    preset: 'workloads',
    apiAddress: `${API_ADDRESS}:443`,
    dnsService: 'shop/dns',
    toHost: { ingresses: true },
    brake: { count: 1, fraction: 0.01 },
    isolation: { allow: { storageClasses: ['fast'] } },
    bundles: [{ name: 'edge', namespace: 'shop', prune: true, source: { inline: [INGRESS] } }],
    ...settings(tenant.name),
  });
  const { name, hostNamespace, hostNamespaces } = tenant.entry;
  await host.create(accountIn(hostNamespace));
  await host.create({
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { namespace: hostNamespace, name: 'main-config', labels: { 'vcsync.io/release': 'main' } },
    stringData: { 'config.yaml': JSON.stringify(tenant.config) },
  });
  const release = new Release(host.cluster, hostNamespace, 'main');
  const context = {
    release,
    tenant: { name, hostNamespace, hostNamespaces },
    deadlineMs: Infinity,
    progress: () => {},
  };
  const copies = async (resource: string) => host.list(resource, undefined, `vcsync.io/tenant=${name}`);
  const copy = async (resource: string, id: string) =>
    (await copies(resource)).find(({ metadata }) => metadata.annotations['vcsync.io/name'].startsWith(id));
  return { ...tenant, host, virtual, context, copies, copy };
}

type Installed = Awaited<ReturnType<typeof install>>;

async function startWorkloads(tenant: Installed) {
  const { host, virtual } = tenant;
  await host.create(FAST);
  await virtual.createNamespace('shop');
  await expect.poll(async () => virtual.get('serviceaccounts', 'shop', 'default')).toBeDefined();
  const syncer = await tenant.run();
  const volumes = [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }];
  for (const object of [
    service('dns', { ports: [{ port: 53, protocol: 'UDP' }] }),
    service('web', { type: 'NodePort' }),
    service('edge', { type: 'LoadBalancer', externalTrafficPolicy: 'Local' }),
    service('peers', { clusterIP: 'None' }),
    claim('data'),
    job('done'),
    job('import'),
    objectOf('v1', 'Pod', 'debug', { spec: { containers, volumes } }),
  ])
    await virtual.create(object);
  await expect.poll(async () => tenant.copies('pods')).toHaveLength(3);
  await bindClaim(host, await tenant.copy('pvc', 'data'));
  await startPod(host, await tenant.copy('pods', 'done'), 'Succeeded');
  for (const name of ['import', 'debug']) await startPod(host, await tenant.copy('pods', name));
  await expect.poll(async () => (await virtual.get('jobs', 'shop', 'done')).status.succeeded).toBe(1);
  await expect.poll(async () => (await virtual.get('pvc', 'shop', 'data')).status.phase).toBe('Bound');
  await expect.poll(async () => (await virtual.get('pods', 'shop', 'debug')).status.phase).toBe('Running');
  await virtual.patch((await virtual.list('pv'))[0], { spec: { persistentVolumeReclaimPolicy: 'Retain' } });
  await syncer.stop();
}

async function takeSnapshot({ host, virtual, context, name }: Installed): Promise<StoredSnapshot> {
  const entries = [...(await virtual.plane.backUp())].map(([path, value]) => {
    const key = path.slice(1);
    const text = Buffer.from(value, 'base64').toString();
    return text.startsWith('{') ? { key, object: JSON.parse(text) } : { key, value };
  });
  const volumes = (await listClaimCopies(context)).map((volume) => ({ ...volume, part: PART }));
  const records = (await host.list('secrets', name)).filter(({ type }) => type === 'vcsync.io/record');
  return { tenant: name, entries, volumes, records };
}

let shared: Promise<{ original: Installed; snapshot: StoredSnapshot }> | undefined;
const useSnapshot = async () =>
  (shared ??= (async () => {
    const original = await install(world.host, world.virtual);
    await startWorkloads(original);
    return { original, snapshot: await takeSnapshot(original) };
  })());

/** The steps of `vcsync snapshot restore`, without the Jobs. */
async function restore(target: Installed, { entries }: StoredSnapshot, input: RestoreInput) {
  const { host, virtual, context } = target;
  await stopCopies(context.release, context.tenant, await target.copies('pods'));
  for (const pod of await target.copies('pods'))
    await host.delete(await host.patch(pod, { metadata: { finalizers: null } }), 0);
  await virtual.plane.stop();
  const first = await prepareHost(context, input);
  const writes = await host.writes('admin');
  const prepared = await prepareHost(context, input);
  expect(prepared).toEqual(first);
  expect(await host.writes('admin')).toEqual(writes);
  const backup = new Map<string, string>();
  for await (const entry of adaptEntries(entries, input, prepared))
    backup.set(
      `/${entry.key}`,
      'value' in entry ? entry.value : Buffer.from(JSON.stringify(entry.object)).toString('base64'),
    );
  await virtual.plane.resetTo(backup);
  await restoreRecords(context, input);
  await virtual.plane.start();
  for (const { claim: copy } of prepared.volumes) {
    await host.create(accountIn(copy.metadata.namespace!)).catch(() => undefined);
    if ((copy as any).status.phase !== 'Bound') await bindClaim(host, copy);
  }
}

/** Starts the syncer, and checks what holds after every restore. */
async function expectWorkingTenant(target: Installed, snapshot: StoredSnapshot, meanwhile = async () => {}) {
  const { virtual, context } = target;
  const syncer = await target.run();
  const podNames = async () =>
    (await target.copies('pods')).map(({ metadata }) => metadata.annotations['vcsync.io/name'].split('-')[0]).sort();
  await expect.poll(podNames).toEqual(['debug', 'import']);
  const oldUids = snapshot.entries.flatMap((entry) => ('object' in entry ? [entry.object.metadata.uid] : []));
  for (const { metadata } of await target.copies('pods'))
    expect(oldUids).not.toContain(metadata.annotations['vcsync.io/uid']);
  expect((await virtual.get('jobs', 'shop', 'import')).status.failed).toBeUndefined();
  for (const name of ['dns', 'web', 'edge', 'peers']) {
    const { spec, metadata } = await virtual.get('services', 'shop', name);
    const { clusterIP, ports } = spec;
    await expect
      .poll(async () => target.copy('services', name))
      .toMatchObject({
        metadata: { annotations: { 'vcsync.io/uid': metadata.uid } },
        spec: { clusterIP, ports, selector: { app: 'web' } },
      });
  }
  await expect
    .poll(async () => (await virtual.get('pvc', 'shop', 'data')).metadata.annotations['vcsync.io/bound-to'])
    .toContain(`v1 ${context.tenant.name} `);
  const { spec, status } = await virtual.get('pvc', 'shop', 'data');
  expect(status.phase).toBe('Bound');
  expect(await virtual.list('pv')).toMatchObject([
    { metadata: { name: spec.volumeName }, spec: { persistentVolumeReclaimPolicy: 'Retain' } },
  ]);
  await meanwhile();
  const record = async () => (await loadRecord(context.release, context.tenant)).state;
  await expect.poll(async () => (await record()).brake).toBeUndefined();
  for (const pod of await target.copies('pods')) await startPod(target.host, pod);
  await expect
    .poll(async () => (await virtual.list('pods', 'shop')).map((pod) => pod.status.phase).sort())
    .toEqual(['Running', 'Running', 'Succeeded']);
  await expect.poll(async () => virtual.list('nodes')).toMatchObject([{ status: { conditions: [{ type: 'Ready' }] } }]);
  await syncer.stop();
  const reasons = (await virtual.list('events')).flatMap((event) =>
    event.source?.component === 'vcsync' && !event.message.includes(HOLD) && event.type === 'Warning'
      ? [`${event.reason}: ${event.message}`]
      : [],
  );
  expect(reasons.filter((reason) => !reason.startsWith('Kept'))).toEqual([]);
  await target.expectQuietRestart();
}

describe('the plan for a volume', { timeout: 120_000 }, () => {
  const data = shop('data');
  const namespace = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'kube-system', uid: 'system' } };

  /** A tenant with a bound copy of `shop/data`, and a snapshot of another tenant whose PVC has this spec. */
  async function setUp(spec: object, liveSpec: object = {}) {
    const target = await install(world.host, world.virtual, () => ({ toHost: { persistentvolumes: true } }));
    const withSpec = (fields: object): any => {
      const base: any = claim('data');
      return {
        ...base,
        metadata: { ...data, uid: 'data' },
        spec: { ...base.spec, storageClassName: undefined, ...fields },
      };
    };
    const host = await readTarget(target.context);
    const wanted = asCopy(syncSpecFor(host, PERSISTENT_VOLUME_CLAIMS)!, withSpec(liveSpec));
    const live = await world.host.setStatus(await world.host.create(wanted), { phase: 'Bound' });
    const stored = withSpec(spec);
    const entries = [namespace, stored].map((object) => ({ key: object.kind, object }));
    const snapshot = { tenant: 'original', entries, volumes: [{ ...data, copy: stored, part: PART }] };
    return { ...target, snapshot, live, target: host };
  }

  it("refuses a clone whose PVC may have the original's storage", async () => {
    const { context, snapshot, live, target } = await setUp({ volumeName: 'nfs' }, { volumeName: 'nfs-of-clone' });
    const input = await inputOf(snapshot, { isClone: true });
    for (const step of [previewRestore, prepareHost])
      await expect(step(context, input)).rejects.toThrow("could overwrite the original's files");

    await world.host.delete(await world.host.patch(live, { metadata: { finalizers: null } }));
    const spec = { accessModes: ['ReadWriteOnce'], capacity: { storage: '1Gi' }, nfs: { server: 'nfs', path: '/' } };
    const source = { apiVersion: 'v1', kind: 'PersistentVolume', metadata: { name: 'nfs', uid: 'nfs' }, spec };
    const volume = await world.host.create(asCopy(syncSpecFor(target, PERSISTENT_VOLUMES)!, source));
    await expect(previewRestore(context, input)).rejects.toThrow("could bind to the clone's PersistentVolume nfs");

    await world.host.delete(await world.host.patch(volume, { metadata: { finalizers: null } }));
    await prepareHost(context, input);
    expect(await previewRestore(context, input)).toMatchObject({ replacedVolumes: [data] });
  });

  it('says that a PVC is deleted, and refuses if the host would not accept the new one', async () => {
    const { context, snapshot, name } = await setUp({ resources: { requests: { storage: '5Gi' } } });
    const input = await inputOf(snapshot);
    const impact = await previewRestore(context, input);
    expect(impact).toMatchObject({ replacedVolumes: [], createdVolumes: [], recreatedVolumes: [data] });
    expect(restorePlanText('main', { manifest: input.manifest, impact } as any)).toContain(
      'created again:\n  shop/data',
    );
    const limits = [{ type: 'PersistentVolumeClaim', max: { storage: '2Gi' } }];
    await world.host.create({
      apiVersion: 'v1',
      kind: 'LimitRange',
      metadata: { namespace: name, name },
      spec: { limits },
    });
    await expect
      .poll(async () => previewRestore(context, input).catch(String))
      .toMatch(/host refuses.*maximum storage/);
  });

  it('writes neither a ReadOnlyMany PVC nor one that is skipped', async () => {
    const { context, snapshot } = await setUp({ accessModes: ['ReadOnlyMany'] });
    const readOnly = await inputOf(snapshot);
    const unreadVolumes = [{ ...data, reason: 'it is skipped' }];
    const skipped = { ...readOnly, manifest: { ...readOnly.manifest, volumes: [], unreadVolumes } };
    for (const [input, reason] of [
      [readOnly, 'it is ReadOnlyMany'],
      [skipped, 'it is skipped'],
    ] as const) {
      const impact = await previewRestore(context, input);
      const text = restorePlanText('main', { manifest: input.manifest, impact } as any);
      expect(text).toContain(`shop/data keeps its present files (${reason}`);
      const prepared = await prepareHost(context, input);
      expect(prepared.volumes).toEqual([]);
      expect([...prepared.claimCopies.keys()]).toEqual(['shop/data']);
    }
  });
});

describe('adapting a snapshot to its host', { timeout: 300_000 }, () => {
  it('restores in place, over copies that have changed or have lost their source', async () => {
    const { original, snapshot } = await useSnapshot();
    const { host, virtual } = original;
    const before = await virtual.list('services', 'shop');
    const syncer = await original.run();
    for (const object of [service('late-1'), service('late-2'), claim('late')]) await virtual.create(object);
    await virtual.delete(await virtual.get('services', 'shop', 'dns'));
    await virtual.patch(service('web'), { spec: { type: 'ClusterIP', ports: [{ port: 81 }] } });
    await expect.poll(async () => (await original.copy('services', 'web')).spec.type).toBe('ClusterIP');
    await expect.poll(async () => original.copy('services', 'dns')).toBeUndefined();
    await expect.poll(async () => original.copy('pvc', 'late')).toBeDefined();
    await syncer.stop();
    const edge = await original.copy('services', 'edge');
    await host.patch(edge, { metadata: { annotations: { 'vcsync.io/source-revision': 'v1 999999999' } } });

    const input = await inputOf(snapshot);
    expect(await previewRestore(original.context, input)).toEqual({
      replacedVolumes: [shop('data')],
      createdVolumes: [],
      recreatedVolumes: [],
      unrestoredVolumes: [],
      keptVolumes: [shop('late')],
      deletedCopies: ['late-1', 'late-2'].map((name) => ({ kind: 'Service', ...shop(name) })),
      stoppedPodCount: 3,
      unfinishedJobs: [shop('import')],
      cronJobs: [],
      restartedPods: [shop('debug')],
      heldTraffic: [],
    });
    await restore(original, snapshot, input);
    await expectWorkingTenant(original, snapshot, async () => {
      await expect.poll(async () => original.copy('services', 'late')).toBeUndefined();
    });
    expect((await virtual.list('services', 'shop')).map(({ spec }) => spec.clusterIP)).toEqual(
      before.map(({ spec }) => spec.clusterIP),
    );
    expect((await original.copy('services', 'edge')).metadata.uid).toBe(edge.metadata.uid);
    expect((await original.copy('pvc', 'data')).metadata.uid).toBe(snapshot.volumes![0]!.copy.metadata.uid);
    expect(await original.copy('pvc', 'late')).toBeDefined();
  });

  it('rebuilds the tenant on a host with another Service range, once that has the StorageClass', async () => {
    const { original, snapshot } = await useSnapshot();
    const { name } = original;
    await world.spare.createNamespace(name);
    const target = await install(world.spare, world.rebuilt, () => ({ name, hostNamespace: name }));
    target.useHostAdmin();
    const input = await inputOf(snapshot);
    await expect(previewRestore(target.context, input)).rejects.toThrow(
      'the PVC shop/data needs a new volume, and the host has no StorageClass fast',
    );
    await world.spare.create(FAST);
    expect(await previewRestore(target.context, input)).toMatchObject({ createdVolumes: [shop('data')] });
    await restore(target, snapshot, input);
    await expectWorkingTenant(target, snapshot);
    expect((await target.copy('services', 'edge')).spec).toMatchObject({
      type: 'LoadBalancer',
      clusterIP: expect.stringMatching(/^10\.200\./),
    });
    expect(await target.copy('ingresses', 'web')).toBeDefined();
    expect(await world.spare.writes(target.name)).toContainEqual(expect.stringMatching(/^delete services edge/));
  });

  it('makes a clone with host namespaces, which takes no traffic until the tenant allows it', async () => {
    const { original, snapshot } = await useSnapshot();
    const { host, virtual } = world;
    const ofOriginal = async () => host.list('services', original.name);
    const before = await ofOriginal();
    const clone = await install(host, virtual, (name) => ({ hostNamespaces: { pattern: `${name}-*` } }));
    const input = await inputOf(snapshot, { isClone: true });
    expect((await previewRestore(clone.context, input)).heldTraffic).toEqual([
      { kind: 'Ingress', ...shop('web') },
      { kind: 'Service', ...shop('edge') },
    ]);
    await restore(clone, snapshot, input);
    await expectWorkingTenant(clone, snapshot);
    expect((await virtual.get('namespaces', undefined, 'kube-system')).metadata.uid).not.toBe(input.index.identity);
    expect(await ofOriginal()).toEqual(before);
    expect((await clone.copy('pvc', 'data')).metadata).toMatchObject({
      namespace: `${clone.name}-shop`,
      annotations: { 'vcsync.io/retained': 'true', 'vcsync.io/created-by-restore': 'true' },
    });
    expect(await clone.copies('ingresses')).toEqual([]);
    expect((await clone.copy('services', 'edge')).spec.type).toBe('NodePort');
    const ingress = await virtual.read(INGRESS);
    for (const held of [ingress, await virtual.read(service('edge'))])
      expect(await virtual.events(held)).toMatchObject([{ message: expect.stringContaining(HOLD) }]);

    for (const object of [ingress, service('edge')])
      await virtual.patch(object, { metadata: { annotations: { [HOLD]: null } } });
    await clone.sync();
    expect(await clone.copies('ingresses')).toHaveLength(1);
    expect((await clone.copy('services', 'edge')).spec.type).toBe('LoadBalancer');
  });

  it('deletes the reservations of a restore that is given up, and no copy', async () => {
    const { original, snapshot } = await useSnapshot();
    const before = await original.copies('services');
    await deleteReservations(original.context);
    expect(await original.copies('services')).toEqual(before);
    const clone = await install(world.host, world.virtual);
    await prepareHost(clone.context, await inputOf(snapshot, { isClone: true }));
    expect(await clone.copies('services')).toHaveLength(3);
    await deleteReservations(clone.context);
    expect(await clone.copies('services')).toEqual([]);
  });

  it('gives a Pod that the API server accepts as a create', async () => {
    const { virtual } = (await useSnapshot()).original;
    const pod = await virtual.get('pods', 'shop', 'debug');
    const fresh = freshPod(pod);
    const created = await virtual.create({ ...fresh, metadata: { ...fresh.metadata, name: 'debug-again' } });
    expect(created.spec).toEqual({ ...pod.spec, nodeName: undefined });
  });
});
