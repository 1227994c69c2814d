import { describe, expect, it } from 'vitest';
import { serviceEvents } from '../gateway/service-events.js';
import { startWebhook } from '../support/webhook.js';
import { useClusters } from '../support/world.js';
import { startCoreDns } from './coredns.js';
import { bindClaim, newWorkloads, startPod } from './fixtures.js';

const world = useClusters({ host: {}, virtual: { serviceCidr: '10.96.0.0/16,fd00:96::/112' } });

const hostService = async (namespace: string, spec: object) =>
  world.host.create({ apiVersion: 'v1', kind: 'Service', metadata: { generateName: 'theirs-', namespace }, spec });

describe('a Service', () => {
  it('gets the address that the tenant gave, and edits made during downtime', async () => {
    const tenant = await newWorkloads(world);
    const service = await tenant.service('web', { selector: { app: 'web' } });
    const headless = await tenant.service('peers', { selector: { app: 'web' }, clusterIP: 'None' });
    await tenant.sync();
    await world.virtual.patch(service, { spec: { ports: [{ port: 8080 }] } });
    await tenant.sync();
    expect((await tenant.copyOf(service)).spec).toMatchObject({
      clusterIP: service.spec.clusterIP,
      ports: [{ port: 8080 }],
    });
    expect((await tenant.copyOf(headless)).spec.clusterIP).toBe('None');
    await tenant.expectQuietRestart();
  });

  it('is refused where a node port that the tenant asked for is taken', async () => {
    const tenant = await newWorkloads(world);
    const spec = { type: 'NodePort', ports: [{ port: 80, nodePort: 30007 }] };
    await hostService(tenant.name, spec);
    const service = await tenant.service('web', spec);
    await tenant.sync(1);
    expect([await tenant.copies('svc'), await tenant.reasons(service)]).toEqual([
      [],
      [expect.stringMatching(/^Refused: .*30007/)],
    ]);
  });

  it("brings back a load balancer's address, keeps the host's health port, and clears both on becoming ClusterIP", async () => {
    const tenant = await newWorkloads(world);
    const service = await tenant.service('web', { type: 'LoadBalancer', externalTrafficPolicy: 'Local' });
    await hostService(tenant.name, {
      type: 'NodePort',
      ports: [{ port: 80, nodePort: service.spec.healthCheckNodePort }],
    });
    await tenant.sync();
    const copy = await world.host.setStatus(await tenant.copyOf(service), {
      loadBalancer: { ingress: [{ ip: '192.0.2.7' }] },
    });
    await world.virtual.patch(service, { metadata: { labels: { tier: 'front' } } });
    await tenant.sync();
    expect((await world.virtual.read(service)).status).toEqual(copy.status);
    expect(await world.host.read(copy)).toMatchObject({ metadata: { labels: { tier: 'front' } }, spec: copy.spec });

    await world.virtual.patch(service, { spec: { type: 'ClusterIP' } });
    await tenant.sync();
    const both = [await world.virtual.read(service), await world.host.read(copy)];
    expect(both.map(({ spec, status }) => [spec.type, status])).toEqual(
      Array(2).fill(['ClusterIP', { loadBalancer: {} }]),
    );
    expect(both[1].metadata.uid).toBe(copy.metadata.uid);
    await tenant.expectQuietRestart();
  });

  it('that is made again with another address is made again on the host', async () => {
    const tenant = await newWorkloads(world);
    const first = await tenant.service('web');
    await tenant.sync();
    await world.virtual.delete(first);
    const second = await tenant.service('web');
    expect((await tenant.sync()).changes).toMatchObject([{ action: 'replace', strategy: 'recreate' }]);
    expect((await tenant.copyOf(second)).spec.clusterIP).toBe(second.spec.clusterIP);
  });

  it("is refused for externalIPs, and an external name inside the cluster stays inside the tenant's", async () => {
    const tenant = await newWorkloads(world);
    const grabber = await tenant.service('grabber', { externalIPs: ['192.0.2.1'] });
    const alias = await tenant.service('alias', {
      type: 'ExternalName',
      externalName: 'db-0.db.kube-system.svc.cluster.local',
    });
    const outside = await tenant.service('outside', {
      type: 'ExternalName',
      externalName: 'billing.eu.svc.example.test',
    });
    await tenant.sync(1);
    expect((await tenant.copyOf(outside)).spec.externalName).toBe(outside.spec.externalName);
    expect(await tenant.reasons(grabber)).toEqual([expect.stringContaining('spec.externalIPs')]);
    expect((await tenant.copyOf(alias)).spec.externalName).toMatch(
      new RegExp(`^db-0\\.db-kube-system-.*\\.${tenant.copyNamespace}\\.svc\\.cluster\\.local$`),
    );
    tenant.entry.isolation = { allow: { externalIPs: ['192.0.2.0/24'] } };
    await tenant.sync();
    expect((await tenant.copyOf(grabber)).spec.externalIPs).toEqual(['192.0.2.1']);
  });
});

describe("a Service's cluster IP", () => {
  const HIDDEN = 'vcsync.io/hidden-from-dns';
  const MOVE = 'vcsync.io/cluster-ip-move';
  const held = ({ spec }: any) => [spec.type, spec.clusterIPs, spec.ports.map(({ nodePort }: any) => nodePort)];
  const takeOnHost = async ({ metadata, spec }: any) =>
    hostService(metadata.namespace, { clusterIP: spec.clusterIP, ports: [{ port: 80 }] });

  it("that someone else holds on the host is changed to the copy's, and is blocked until its owner has seen that", async () => {
    const tenant = await newWorkloads(world);
    const spec = { type: 'LoadBalancer', externalTrafficPolicy: 'Local', loadBalancerSourceRanges: ['192.0.2.0/24'] };
    const service = await tenant.service('web', spec);
    await hostService(tenant.name, { type: 'NodePort', clusterIP: service.spec.clusterIP, ports: service.spec.ports });
    await tenant.sync(3);

    const [moved, copy] = [await world.virtual.read(service), await tenant.copyOf(service)];
    expect(moved).toMatchObject({ metadata: { uid: service.metadata.uid, labels: service.metadata.labels }, spec });
    expect(moved.metadata.labels).not.toHaveProperty([HIDDEN]);
    expect(held(moved)).toEqual(held(copy));
    expect(moved.spec.clusterIP).not.toBe(service.spec.clusterIP);
    expect(moved.spec.ports[0].nodePort).not.toBe(service.spec.ports[0].nodePort);
    expect(await tenant.reasons(service)).toEqual([
      expect.stringMatching(`^Blocked: .*reach this Service at ${copy.spec.clusterIP}`),
    ]);
    expect((await tenant.command('status')).stdout).toContain('blocked');
    await tenant.expectQuietRestart(3);

    await world.virtual.patch(service, { metadata: { annotations: { [MOVE]: null } } });
    await tenant.sync();
    expect(await world.host.read(copy)).toEqual(copy);
  });

  it('is changed by the next start, if the syncer is killed between the two writes', async () => {
    const tenant = await newWorkloads(world);
    const service = await tenant.service('web', { type: 'NodePort' });
    await takeOnHost(service);
    let isFailing = true;
    await startWebhook(world.virtual, {
      resources: ['services'],
      operations: ['UPDATE'],
      rule: ({ oldObject }: any) =>
        isFailing && oldObject?.spec?.type === 'ExternalName' ? { deny: 'not now' } : undefined,
    });
    const process = await tenant.start();
    await expect.poll(async () => (await world.virtual.read(service)).spec.type).toBe('ExternalName');
    await process.stop();
    isFailing = false;

    const withoutPods = await newWorkloads(world);
    Object.assign(withoutPods.entry, { preset: 'none', toHost: { services: { selector: tenant.selector } } });
    await withoutPods.command('sync');
    expect(await withoutPods.copies('svc')).toHaveLength(1);
    expect((await world.virtual.read(service)).spec.type).toBe('ExternalName');

    const copy = await tenant.copyOf(service);
    await tenant.sync(3, '--retry');
    expect(held(await world.virtual.read(service))).toEqual(held(copy));
    expect(await world.host.read(copy)).toEqual(copy);
  });

  it('is in no DNS answer and no Pod unless its copy holds it', async () => {
    const tenant = await newWorkloads(world);
    const [healthy, imported, refused, stuck] = [
      await tenant.service('healthy'),
      await tenant.service('imported', { clusterIP: '10.96.0.20' }),
      await tenant.service('refused', { externalIPs: ['192.0.2.1'] }),
      await tenant.service('stuck'),
    ];
    for (const service of [imported, stuck]) await takeOnHost(service);
    // The host gives this one an address that the tenant's cluster has in use, so it cannot be moved there.
    const spare = await tenant.service('spare', { clusterIP: '10.96.0.21' }, { labels: { case: 'none' } });
    await startWebhook(world.host, {
      resources: ['services'],
      operations: ['CREATE'],
      rule: ({ object }: any) =>
        object.metadata.name?.startsWith('stuck') && !object.spec.clusterIP
          ? { patch: [{ op: 'add', path: '/spec/clusterIP', value: spare.spec.clusterIP }] }
          : undefined,
    });
    const pod = await tenant.pod('client');
    const [lookup] = await Promise.all([startCoreDns(world), tenant.sync(1)]);

    const { clusterIP } = (await tenant.copyOf(imported)).spec;
    await expect
      .poll(async () => Promise.all([healthy, imported, refused, stuck].map(lookup)))
      .toEqual([healthy.spec.clusterIP, clusterIP, 'ENOTFOUND', 'ENOTFOUND']);
    const { env } = (await tenant.copyOf(pod)).spec.containers[0];
    expect(env.filter(({ name }: any) => /(?<!KUBERNETES)_SERVICE_HOST/.test(name))).toEqual([
      { name: 'HEALTHY_SERVICE_HOST', value: healthy.spec.clusterIP },
      { name: 'IMPORTED_SERVICE_HOST', value: clusterIP },
      { name: 'STUCK_SERVICE_HOST', value: spare.spec.clusterIP },
    ]);
    expect(await world.virtual.read(healthy)).toEqual(healthy);
    expect((await world.virtual.read(stuck)).spec).toEqual(stuck.spec);
    expect(await tenant.reasons(stuck)).toContainEqual(expect.stringMatching(/^Blocked: .*DNS name does not work/));

    await world.virtual.patch(refused, { spec: { externalIPs: null } });
    await tenant.sync(3);
    await expect.poll(async () => lookup(refused)).toBe(refused.spec.clusterIP);
    await tenant.expectQuietRestart(3);
  });

  it('is asked of the host when an ExternalName Service gains one', async () => {
    const tenant = await newWorkloads(world);
    const external = { type: 'ExternalName', externalName: 'db.example.test', ports: undefined };
    const types = ['ClusterIP', 'NodePort', 'LoadBalancer'];
    const before = await Promise.all(types.map(async (type) => tenant.service(type.toLowerCase(), external)));
    const [headless, clashing] = [await tenant.service('headless', external), await tenant.service('clash', external)];
    await tenant.sync();
    const change = async (service: any, spec: object) =>
      world.virtual.patch(service, { spec: { externalName: null, ports: [{ port: 80 }], ...spec } });
    const after = await Promise.all(before.map(async (service, i) => change(service, { type: types[i] })));
    after.push(await change(headless, { type: 'ClusterIP', clusterIP: 'None' }));
    await tenant.sync();
    for (const service of after) expect(held(await tenant.copyOf(service))).toEqual(held(service));
    expect(await serviceEvents(world.virtual, tenant.name)).toEqual([]);
    await tenant.expectQuietRestart();

    const theirs = await takeOnHost(await change(clashing, { type: 'ClusterIP' }));
    await tenant.sync(3);
    await tenant.expectQuietRestart(3);
    const moved = await world.virtual.read(clashing);
    expect(held(moved)).toEqual(held(await tenant.copyOf(clashing)));
    expect(moved.spec.clusterIP).not.toBe(theirs.spec.clusterIP);
  });

  it('that changed unseen by way of ExternalName is changed back, and the host is not blamed', async () => {
    const tenant = await newWorkloads(world);
    const service = await tenant.service('web');
    await tenant.sync();
    await world.virtual.patch(service, { spec: { type: 'ExternalName', externalName: 'db.example.test' } });
    await world.virtual.patch(service, { spec: { type: 'ClusterIP', externalName: null } });
    await tenant.sync();
    expect((await world.virtual.read(service)).spec).toEqual(service.spec);
    expect(await tenant.reasons(service)).toEqual([expect.stringMatching(/^ClusterIPChanged: /)]);
  });

  it("is hidden from DNS while the host fails to create the copy, or keeps an earlier Service's", async () => {
    const tenant = await newWorkloads(world);
    const first = await tenant.service('again');
    await tenant.sync();
    await world.virtual.delete(first);
    const again = await tenant.service('again', { externalIPs: ['192.0.2.1'] });
    const failing = await tenant.service('failing');
    await startWebhook(world.host, {
      resources: ['services'],
      rule: ({ name }: any) => (name.startsWith('failing') ? { deny: 'out of order', code: 500 } : undefined),
    });
    const pod = await tenant.pod('client');
    await tenant.start();
    for (const service of [again, failing])
      await expect.poll(async () => (await world.virtual.read(service)).metadata.labels).toHaveProperty([HIDDEN]);
    const variables = JSON.stringify((await tenant.awaitCopy(pod)).spec.containers[0].env);
    for (const { spec } of [again, failing]) expect(variables).not.toContain(`"${spec.clusterIP}"`);
  });

  it('of the DNS Service is waited for by a Pod while the host fails, and the Pod is told if it is refused', async () => {
    const tenant = await newWorkloads(world);
    const dns = await tenant.service('dns');
    let isFailing = true;
    await startWebhook(world.host, {
      resources: ['services'],
      rule: ({ name }: any) => (isFailing && name.startsWith('dns') ? { deny: 'out of order', code: 500 } : undefined),
    });
    await tenant.command('sync');
    const pod = await tenant.pod('client');
    await tenant.command('sync');
    expect(await tenant.copyOf(pod)).toBeUndefined();
    isFailing = false;
    await tenant.sync();
    expect((await tenant.copyOf(pod)).spec.dnsConfig.nameservers).toEqual([dns.spec.clusterIP]);

    const other = await newWorkloads(world);
    await other.service('dns', { externalIPs: ['192.0.2.1'] });
    const told = await other.pod('client');
    await other.sync(1);
    expect(await other.reasons(told)).toEqual([expect.stringContaining('has no copy')]);
  });

  it("that a deleted Service had is kept, once that one's copy has gone", async () => {
    const tenant = await newWorkloads(world);
    const old = await tenant.service('old', { type: 'NodePort' });
    await tenant.sync();
    await world.virtual.delete(old);
    const service = await tenant.service('new', old.spec);
    await tenant.sync();
    expect(held(await tenant.copyOf(service))).toEqual(held(old));
    expect(await world.virtual.read(service)).toEqual(service);

    const kept = await world.host.patch(await tenant.copyOf(service), { metadata: { finalizers: ['example.test/a'] } });
    await world.virtual.delete(service);
    const last = await tenant.service('last', { clusterIP: old.spec.clusterIP });
    await tenant.start();
    expect((await tenant.awaitCopy(last)).spec.clusterIP).not.toBe(old.spec.clusterIP);
    await world.host.patch(kept, { metadata: { finalizers: null } });
  });

  it('of a second IP family that the host does not give is dropped, and the Service is not blocked', async () => {
    const tenant = await newWorkloads(world);
    const service = await tenant.service('web');
    await tenant.sync();
    const { spec } = await world.virtual.patch(service, { spec: { ipFamilyPolicy: 'PreferDualStack' } });
    expect(spec.clusterIPs).toHaveLength(2);
    await tenant.sync();
    const changed = await world.virtual.read(service);
    expect([changed.spec.clusterIPs, changed.metadata.labels]).toEqual([[spec.clusterIP], service.metadata.labels]);
    await tenant.expectQuietRestart();
  });

  it('that another tenant has hidden from DNS stays hidden, with a warning, unless that is a former name of this one', async () => {
    const [tenant, other] = [await newWorkloads(world), await newWorkloads(world)];
    const service = await tenant.service('web', { externalIPs: ['192.0.2.1'] });
    await tenant.sync(1);
    Object.assign(other.entry, {
      toHost: tenant.entry.toHost,
      isolation: { allow: { externalIPs: ['192.0.2.0/24'] } },
    });
    await other.sync();
    expect((await world.virtual.read(service)).metadata.labels).toHaveProperty([HIDDEN]);
    expect(await tenant.reasons(service)).toContainEqual(expect.stringContaining('another vcsync tenant'));

    const pod = await tenant.pod('client');
    await tenant.sync(1);
    await startPod(world.host, await tenant.copyOf(pod));
    await tenant.sync(1);
    await other.command('sync');
    expect((await other.command('resume', '--tenant', other.name, '--yes')).status).toBe(0);
    await other.command('sync');
    expect((await world.virtual.read(service)).metadata.labels).not.toHaveProperty([HIDDEN]);
  });

  it('is left alone where Pods are not mirrored', async () => {
    const tenant = await newWorkloads(world);
    Object.assign(tenant.entry, { preset: 'none', toHost: { services: { selector: tenant.selector } } });
    const service = await tenant.service('web');
    await takeOnHost(service);
    expect((await tenant.sync()).notes).toMatchObject([{ fields: ['spec.clusterIP'] }]);
    expect(await world.virtual.read(service)).toEqual(service);
  });
});

describe('endpoints', () => {
  const subsets = (...ips: string[]) => [{ addresses: ips.map((ip) => ({ ip })), ports: [{ port: 80 }] }];

  it.each(['Service first', 'Endpoints first'])('of a selector-less Service follow it: %s', async (order) => {
    const tenant = await newWorkloads(world);
    tenant.entry.isolation = { allow: { endpointRanges: ['192.0.2.0/24'] } };
    await tenant.run();
    const name = 'a-name-that-is-long-enough-to-be-cut-short-when-it-is-translated'.slice(0, 63);
    const steps = [
      async () => tenant.service(name),
      async () =>
        tenant.make({ apiVersion: 'v1', kind: 'Endpoints', metadata: { name }, subsets: subsets('192.0.2.1') }),
      async () =>
        tenant.make({
          ...{
            apiVersion: 'discovery.k8s.io/v1',
            kind: 'EndpointSlice',
            addressType: 'IPv4',
            endpoints: [{ addresses: ['192.0.2.1'] }],
          },
          metadata: { name: 'slice', labels: { 'kubernetes.io/service-name': name } },
        }),
    ];
    const made = [];
    for (const step of order === 'Service first' ? steps : steps.toReversed()) made.push(await step());
    const [service, endpoints, slice] = await Promise.all(
      (order === 'Service first' ? made : made.toReversed()).map(tenant.awaitCopy),
    );
    expect([endpoints.metadata.name, slice.metadata.labels['kubernetes.io/service-name']]).toEqual([
      service.metadata.name,
      service.metadata.name,
    ]);

    await world.virtual.patch(
      made.find(({ kind }) => kind === 'EndpointSlice'),
      { endpoints: [{ addresses: ['192.0.2.2'] }] },
    );
    await expect
      .poll(async () => world.host.read(slice))
      .toMatchObject({ metadata: { labels: slice.metadata.labels }, endpoints: [{ addresses: ['192.0.2.2'] }] });
    await tenant.expectQuietRestart();
  });

  it("hold only the addresses of the tenant's own Pods, for as long as those have them", async () => {
    const tenant = await newWorkloads(world);
    const pod = await tenant.pod('web');
    await tenant.service('db');
    await tenant.run();
    const copy = await startPod(world.host, await tenant.copyOf(pod), 'Running', '10.244.0.5');
    const endpoints = await tenant.make({
      apiVersion: 'v1',
      kind: 'Endpoints',
      metadata: { name: 'db' },
      subsets: subsets('10.244.0.5', '10.244.9.9'),
    });

    expect((await tenant.awaitCopy(endpoints)).subsets[0].addresses).toEqual([{ ip: '10.244.0.5' }]);
    await expect
      .poll(async () => tenant.reasons(endpoints))
      .toContainEqual(expect.stringMatching(/^Refused: .*10\.244\.9\.9/));
    await world.host.delete(copy, 0);
    await expect.poll(async () => tenant.copyOf(endpoints)).toBeUndefined();
  });
});

describe('a claim', () => {
  const unprotect = async (api: typeof world.host, claim: any) => {
    const { finalizers = [] } = (await api.read(claim)).metadata;
    await api.patch(claim, {
      metadata: { finalizers: finalizers.filter((one: string) => one !== 'kubernetes.io/pvc-protection') },
    });
  };

  async function bound() {
    const tenant = await newWorkloads(world, ['storageclasses']);
    const storageClass = await tenant.storageClass('fast', { allowVolumeExpansion: true });
    const claim = await tenant.claim('data', { storageClassName: storageClass.metadata.name });
    await tenant.sync();
    const copy = await bindClaim(world.host, await tenant.copyOf(claim));
    await tenant.sync();
    return { tenant, storageClass, claim, copy };
  }

  it.for(['storageClassName', 'volumeName'])(
    'gets a warning if its %s is set after its copy was created',
    async (field) => {
      const tenant = await newWorkloads(world);
      const claim = await tenant.claim('data');
      await tenant.sync();
      const copy = await tenant.copyOf(claim);
      expect(await tenant.reasons(claim)).toEqual([]);

      await world.virtual.patch(claim, { spec: { [field]: 'late' } });
      await tenant.sync();
      expect(await tenant.reasons(claim)).toEqual([expect.stringMatching(`spec.${field}.*created without this value`)]);
      expect(await world.host.read(copy)).toEqual(copy);
      await tenant.expectQuietRestart();
    },
  );

  it('binds on the host, gets a volume to match, and grows with only its size changing', async () => {
    const { tenant, storageClass, claim, copy } = await bound();
    expect(copy.spec.storageClassName).toBe((await tenant.copyOf(storageClass)).metadata.name);
    const { spec, status } = await world.virtual.read(claim);
    expect(status).toEqual(copy.status);
    expect(await world.virtual.get('pv', undefined, spec.volumeName)).toMatchObject({
      spec: { claimRef: { uid: claim.metadata.uid }, capacity: { storage: '1Gi' } },
      status: { phase: 'Bound' },
    });
    await tenant.expectQuietRestart();

    await world.virtual.patch(claim, { spec: { resources: { requests: { storage: '5Gi' } } } });
    await tenant.sync();
    expect((await world.host.read(copy)).spec).toEqual({ ...copy.spec, resources: { requests: { storage: '5Gi' } } });
    await world.host.setStatus(copy, { capacity: { storage: '5Gi' } });
    await tenant.sync();
    expect((await world.virtual.read(claim)).status.capacity).toEqual({ storage: '5Gi' });
    await tenant.expectQuietRestart();
  });

  it('is deleted on the host when our finalizer has seen the tenant delete it, and no other holds it back', async () => {
    const { tenant, claim, copy } = await bound();
    await unprotect(world.virtual, claim);
    await unprotect(world.host, copy);
    const { finalizers } = (await world.virtual.read(claim)).metadata;
    await world.virtual.patch(claim, { metadata: { finalizers: [...finalizers, 'example.test/backup'] } });
    await world.virtual.delete(claim);
    expect((await tenant.sync()).notes).toMatchObject([{ state: 'kept' }]);
    expect((await world.host.read(copy)).metadata.deletionTimestamp).toBeUndefined();

    await world.virtual.patch(claim, { metadata: { finalizers } });
    await tenant.sync();
    expect([await world.virtual.read(claim), await world.host.read(copy)]).toEqual([undefined, undefined]);
    await tenant.expectQuietRestart();
  });

  it('is kept and reported otherwise, and is linked again when its name returns with a new UID', async () => {
    const { tenant, storageClass, claim, copy } = await bound();
    await world.virtual.patch(claim, { metadata: { finalizers: null } });
    await world.virtual.delete(claim);
    expect((await tenant.sync()).notes).toMatchObject([{ state: 'kept', kind: 'PersistentVolumeClaim' }]);
    for (const volume of await world.virtual.list('pv', undefined, `vcsync.io/imported=${tenant.name}`))
      await world.virtual.patch(volume, { metadata: { finalizers: null } });
    await tenant.expectQuietRestart();

    const restored = await tenant.claim('data', { storageClassName: storageClass.metadata.name });
    await tenant.sync();
    expect((await tenant.copyOf(restored)).metadata).toMatchObject({
      uid: copy.metadata.uid,
      annotations: { 'vcsync.io/uid': restored.metadata.uid },
    });
    expect((await world.virtual.read(restored)).status.phase).toBe('Bound');
  });

  it('that is restored during downtime is told anew that its copy has lost its volume', async () => {
    const { tenant, claim, copy } = await bound();
    await world.host.setStatus(copy, { phase: 'Lost' });
    await tenant.sync();
    await world.virtual.patch(claim, { metadata: { finalizers: null } });
    await world.virtual.delete(claim);
    for (const volume of await world.virtual.list('pv', undefined, `vcsync.io/imported=${tenant.name}`))
      await world.virtual.patch(volume, { metadata: { finalizers: null } });
    const restored = await tenant.claim('data', { storageClassName: claim.spec.storageClassName });
    await tenant.sync();
    expect(await tenant.reasons(restored)).toContainEqual(expect.stringContaining('lost its volume'));
  });

  it('that is lost on the host is reported, and no empty volume takes its place', async () => {
    const { tenant, claim, copy } = await bound();
    await world.host.setStatus(copy, { phase: 'Lost' });
    expect((await tenant.sync()).notes).toMatchObject([{ fields: ['status.phase'] }]);
    await unprotect(world.host, copy);
    await world.host.delete(copy);
    await tenant.sync(1);
    expect([await tenant.copies('pvc'), await tenant.reasons(claim)]).toEqual([
      [],
      expect.arrayContaining([expect.stringContaining('no empty volume')]),
    ]);
    await tenant.expectQuietRestart(1);
  });

  it('may name only a class or a volume that is its own or allowed', async () => {
    const tenant = await newWorkloads(world, ['pv']);
    const volume = await tenant.make({
      ...{ apiVersion: 'v1', kind: 'PersistentVolume', metadata: { name: `own-${tenant.name}` } },
      spec: {
        capacity: { storage: '1Gi' },
        accessModes: ['ReadWriteOnce'],
        nfs: { server: 'nfs.example', path: '/' },
        claimRef: { namespace: tenant.name, name: 'own' },
      },
    });
    const own = await tenant.claim('own', { volumeName: volume.metadata.name });
    const [byName, byClass] = [
      await tenant.claim('by-name', { volumeName: 'theirs' }),
      await tenant.claim('by-class', { storageClassName: 'premium' }),
    ];
    const classless = await tenant.claim('classless', { storageClassName: '' });
    await tenant.sync(1);
    expect([await tenant.reasons(byName), await tenant.reasons(byClass)]).toEqual([
      [expect.stringContaining('spec.volumeName')],
      [expect.stringContaining('"premium"')],
    ]);
    const [ownCopy, volumeCopy] = [await tenant.copyOf(own), await tenant.copyOf(volume)];
    expect([ownCopy.spec.volumeName, volumeCopy.spec.claimRef]).toEqual([
      volumeCopy.metadata.name,
      { namespace: tenant.copyNamespace, name: ownCopy.metadata.name },
    ]);
    expect((await tenant.copyOf(classless)).spec.selector).toEqual({
      matchLabels: { 'vcsync.io/tenant': tenant.name },
    });

    tenant.entry.isolation = { allow: { storageClasses: ['prem*'], volumeNames: ['theirs'] } };
    await tenant.sync();
    expect((await tenant.copyOf(byClass)).spec.storageClassName).toBe('premium');
  });

  it("shares with the tenant's free volume a class that no other claim on the host can have", async () => {
    const tenant = await newWorkloads(world, ['pv']);
    tenant.entry.isolation = { allow: { storageClasses: ['standard'] } };
    const volumeOf = async (storageClassName: string) =>
      tenant.make({
        ...{ apiVersion: 'v1', kind: 'PersistentVolume', metadata: { name: `free${storageClassName}-${tenant.name}` } },
        spec: {
          storageClassName,
          capacity: { storage: '1Gi' },
          accessModes: ['ReadWriteOnce'],
          nfs: { server: 'nfs.example', path: '/' },
        },
      });
    const sources = [
      await volumeOf('standard'),
      await tenant.claim('fits', { storageClassName: 'standard' }),
      await volumeOf(''),
      await tenant.claim('classless'),
      await tenant.claim('large', { storageClassName: 'standard', resources: { requests: { storage: '9Gi' } } }),
    ];
    await tenant.sync();
    const classes = (await Promise.all(sources.map(tenant.copyOf))).map(({ spec }) => spec.storageClassName);
    const [named, , none] = classes;
    expect(classes).toEqual([named, named, none, none, 'standard']);
    expect([named, none]).toEqual(Array(2).fill(expect.stringContaining(tenant.name)));
  });

  it('can take a retained volume again once the tenant has freed it', async () => {
    const tenant = await newWorkloads(world, ['pv']);
    const claimRef = { namespace: tenant.name, name: 'gone', uid: 'of-a-deleted-claim' };
    const volume = await tenant.make({
      ...{ apiVersion: 'v1', kind: 'PersistentVolume', metadata: { name: `kept-${tenant.name}` } },
      spec: {
        claimRef,
        capacity: { storage: '1Gi' },
        accessModes: ['ReadWriteOnce'],
        nfs: { server: 'nfs.example', path: '/' },
      },
    });
    await tenant.sync();
    const copy = await world.host.patch(await tenant.copyOf(volume), { spec: { claimRef: { uid: 'of-its-copy' } } });
    await world.host.setStatus(copy, { phase: 'Released' });
    await tenant.expectQuietRestart();

    const claim = await tenant.claim('next', { volumeName: volume.metadata.name });
    await world.virtual.patch(volume, { spec: { claimRef: { name: 'next', uid: claim.metadata.uid } } });
    await tenant.sync();
    const { namespace, name } = (await tenant.copyOf(claim)).metadata;
    expect((await world.host.read(copy)).spec.claimRef).toEqual({ namespace, name });
    await tenant.expectQuietRestart();
  });

  it("survives a teardown, which removes this tenant's other copies and our finalizer, and can be run again", async () => {
    const { tenant, claim, copy } = await bound();
    const other = await newWorkloads(world, [], { hostNamespace: tenant.name });
    const theirs = await other.service('web');
    await Promise.all([tenant.pod('web'), tenant.service('web')]);
    await Promise.all([tenant.sync(), other.sync()]);
    const teardown = async (...flags: string[]) =>
      (await tenant.command('teardown', '--tenant', tenant.name, ...flags)).status;

    expect([await teardown(), (await tenant.copies('pods')).length]).toEqual([3, 1]);
    expect([await teardown('--yes'), await teardown('--yes')]).toEqual([0, 0]);
    for (const resource of ['pods', 'svc', 'secrets', 'sc']) expect(await tenant.copies(resource)).toEqual([]);
    expect(await world.host.get('secrets', tenant.name, `vcsync.tenant.${tenant.name}`)).toBeUndefined();
    expect((await world.host.read(copy)).metadata.deletionTimestamp).toBeUndefined();
    expect((await world.virtual.read(claim)).metadata.finalizers).toEqual(['kubernetes.io/pvc-protection']);
    expect(await other.copyOf(theirs)).toBeDefined();

    expect(await teardown('--yes', '--delete-volumes')).toBe(0);
    expect((await world.host.read(copy)).metadata.deletionTimestamp).toBeDefined();
  });
});
