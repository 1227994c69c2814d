import { describe, expect, it, onTestFinished } from 'vitest';
import { fetchGroups } from '../../src/kube/discovery/api-groups.js';
import { NO_WRITES, newTenant, useClusters } from '../support/world.js';
import { newWorkloads, type Workloads } from '../workloads/fixtures.js';

const world = useClusters({ host: {}, virtual: {} });

const onHost = async (name: string) => world.host.get('namespaces', undefined, name);
const isTerminating = async (name: string) => (await onHost(name)).metadata.deletionTimestamp !== undefined;
const namesIn = async (resource: string, namespace: string) =>
  (await world.host.list(resource, namespace)).map(({ metadata }) => metadata.name);
const configMap = (namespace: string, name: string) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { namespace, name },
});

/** A tenant that mirrors only ConfigMaps and PVCs, and has not run yet. */
async function newSmallTenant(options: object = {}) {
  const tenant = await newTenant(world);
  const { name, entry, selector } = tenant;
  entry.toHost = { configmaps: { selector }, persistentvolumeclaims: { selector } };
  entry.hostNamespaces = { pattern: `${name}-*`, selector, ...options };
  /** The tests share one cluster, so each namespace's name ends with the tenant's. */
  const namespace = async (id: string, labels: object = {}) => {
    const source = await world.virtual.createNamespace(`${id}-${name}`, { ...selector.matchLabels, ...labels });
    const settings = await tenant.configMap('settings', { metadata: { namespace: source.metadata.name } });
    return { source, settings, host: entry.hostNamespaces.pattern.replace('*', source.metadata.name) };
  };
  const reasons = async (object: any) =>
    (await world.virtual.events(object)).map(({ reason, message }) => `${reason}: ${message}`);
  const teardown = async (...flags: string[]) => tenant.command('teardown', '--tenant', name, '--yes', ...flags);
  return Object.assign(tenant, { namespace, reasons, teardown });
}

/** Plays the namespace controller, which these servers lack. */
async function removeNamespace(namespace: any) {
  const { virtual } = world;
  await virtual.delete(namespace);
  await virtual.deleteAll('configmaps', namespace.metadata.name);
  const path = `/api/v1/namespaces/${namespace.metadata.name}/finalize`;
  await virtual.cluster.request({ method: 'PUT', path, body: { ...(await virtual.read(namespace)), spec: {} } });
}

describe('a host namespace', () => {
  it("gets the platform team's settings before any object, and none of the tenant's labels", async () => {
    const tenant = await newSmallTenant({
      labels: { 'pod-security.kubernetes.io/enforce': 'baseline', team: 'a' },
      resourceQuotas: { objects: { hard: { pods: '10' } } },
      limitRanges: { defaults: { limits: [{ type: 'Container', defaultRequest: { cpu: '0.1' } }] } },
      networkPolicies: { deny: { podSelector: {}, policyTypes: ['Ingress'] } },
    });
    const shop = await tenant.namespace('shop', { 'pod-security.kubernetes.io/enforce': 'privileged', mesh: 'on' });
    for (const name of ['kube-root-ca.crt', 'vcsync.kube-root-ca.crt'])
      await tenant.configMap(name, { metadata: { namespace: shop.source.metadata.name } });
    const planned = (await tenant.command('plan', '-o', 'json')).json;
    expect(planned.changes.map(({ action, kind }: any) => `${action} ${kind}`).sort()).toEqual([
      ...Array(3).fill('create ConfigMap'),
      'create Namespace',
    ]);
    expect(await onHost(shop.host)).toBeUndefined();

    await tenant.writes();
    await tenant.sync();
    const created = (await tenant.writes()).host.map((write) => write.split(' ')[1]);
    expect(created.slice(created.indexOf('configmaps'))).toEqual(Array(3).fill('configmaps'));
    const { labels } = (await onHost(shop.host)).metadata;
    expect(labels).toMatchObject({ 'pod-security.kubernetes.io/enforce': 'baseline', 'vcsync.io/tenant': tenant.name });
    expect(labels).not.toHaveProperty('mesh');
    const resources = ['configmaps', 'rolebindings', 'quota', 'limitranges', 'networkpolicies'];
    expect(await Promise.all(resources.map(async (resource) => namesIn(resource, shop.host)))).toEqual([
      ['settings', 'vcsync.kube-root-ca.crt', expect.stringMatching(/^vcsync\.vcsync\.kube-root-ca/)],
      ['vcsync'],
      ['objects'],
      ['defaults'],
      ['vcsync.deny'],
    ]);
    await tenant.expectQuietRestart();

    await world.host.patch(await onHost(shop.host), { metadata: { labels: { team: 'b' } } });
    await world.host.delete(await world.host.get('rolebindings', shop.host, 'vcsync'));
    Object.assign(tenant.entry.hostNamespaces, { labels: { team: 'a' }, resourceQuotas: {} });
    await tenant.sync();
    const changed = (await onHost(shop.host)).metadata.labels;
    expect([changed.team, changed['pod-security.kubernetes.io/enforce']]).toEqual(['a', undefined]);
    expect([await namesIn('quota', shop.host), await namesIn('rolebindings', shop.host)]).toEqual([[], ['vcsync']]);
  });

  it('is refused, and its objects are told why, if its name is taken or too long, or there are too many', async () => {
    const [tenant, other] = [await newSmallTenant({ limit: 5 }), await newSmallTenant()];
    // Even with every permission, nothing is written into a namespace that is not the tenant's.
    tenant.useHostAdmin();
    const [taken, shared] = [await tenant.namespace('taken'), await tenant.namespace('x-web')];
    const [long, fine] = [await tenant.namespace('l'.repeat(50)), await tenant.namespace('fine')];
    await world.host.createNamespace(taken.host);
    other.entry.hostNamespaces.pattern = `${tenant.name}-x-*`;
    await world.virtual.createNamespace(`web-${tenant.name}`, other.selector.matchLabels);
    await other.sync();
    const before = [await onHost(taken.host), await onHost(shared.host)];
    await tenant.sync(1);
    expect([await onHost(taken.host), await onHost(shared.host)]).toEqual(before);
    const all = [taken, shared, long, fine];
    expect(await Promise.all(all.map(async ({ host }) => namesIn('cm', host)))).toEqual([[], [], [], ['settings']]);
    const conflict = [expect.stringMatching(/^Conflict: .*exists and is not this tenant's/)];
    expect(await Promise.all(all.map(async ({ settings }) => tenant.reasons(settings)))).toEqual([
      conflict,
      conflict,
      [expect.stringMatching(/^Refused: .*more than 63 characters/)],
      [],
    ]);
    await tenant.expectQuietRestart(1);

    tenant.entry.hostNamespaces.limit = 1;
    const extra = await tenant.namespace('extra');
    await tenant.sync(1);
    expect([await onHost(extra.host), await tenant.reasons(extra.settings)]).toEqual([
      undefined,
      [expect.stringContaining('limit of 1 host namespaces')],
    ]);
  });

  it("is deleted with the tenant's namespace or by a teardown, unless it holds a PVC or another's object", async () => {
    const tenant = await newSmallTenant();
    const ids = ['plain', 'data', 'shared', 'last'];
    const [plain, data, shared, last] = (await Promise.all(ids.map(async (id) => tenant.namespace(id)))) as any[];
    await tenant.sync();
    const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
    await world.host.create({ ...configMap(data.host, 'kept'), kind: 'PersistentVolumeClaim', spec });
    await world.host.create(configMap(shared.host, 'theirs'));
    await world.host.create(configMap(plain.host, 'kube-root-ca.crt'));
    for (const { source } of [plain, data, shared]) await removeNamespace(source);
    const { notes } = await tenant.sync();
    const terminating = async () =>
      Promise.all([plain, data, shared, last].map(async ({ host }) => isTerminating(host)));
    expect(await terminating()).toEqual([true, false, false, false]);
    expect(notes.map(({ reason }: any) => reason).sort()).toEqual([
      expect.stringContaining('holds PersistentVolumeClaim kept'),
      expect.stringContaining('holds ConfigMap theirs'),
    ]);
    await tenant.expectQuietRestart();

    expect((await tenant.command('teardown', '--tenant', tenant.name, '--yes')).status).toBe(0);
    expect(await terminating()).toEqual([true, false, false, true]);
  });

  it('does not count for the limit if its name is taken or too long', async () => {
    const tenant = await newSmallTenant({ limit: 1 });
    await world.host.createNamespace((await tenant.namespace('a')).host);
    await tenant.sync(3);
    await tenant.namespace('a'.repeat(50));
    const [first, second] = [await tenant.namespace('b'), await tenant.namespace('c')];
    await tenant.sync(1);
    expect([await namesIn('cm', first.host), await onHost(second.host)]).toEqual([['settings'], undefined]);
  });

  it("is kept for a VolumeSnapshot or an object with only a copy's labels, but not for an ignored object", async () => {
    const tenant = await newSmallTenant();
    const all = [await tenant.namespace('mesh'), await tenant.namespace('backup'), await tenant.namespace('child')];
    const [mesh, backup, child] = all.map(({ host }) => host) as [string, string, string];
    const group = 'snapshot.storage.k8s.io';
    const schema = { openAPIV3Schema: { type: 'object' } };
    const crd = await world.host.create({
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: `volumesnapshots.${group}`, annotations: { 'api-approved.kubernetes.io': 'unapproved' } },
      spec: {
        group,
        scope: 'Namespaced',
        names: { kind: 'VolumeSnapshot', plural: 'volumesnapshots' },
        versions: [{ name: 'v1', served: true, storage: true, schema }],
      },
    });
    onTestFinished(async () => world.host.delete(crd));
    await tenant.sync();
    await world.host.create({ ...configMap(backup, 'nightly'), apiVersion: `${group}/v1`, kind: 'VolumeSnapshot' });
    await world.host.create(configMap(mesh, 'istio-ca-root-cert'));
    const { labels } = (await world.host.get('configmaps', child, 'settings')).metadata;
    await world.host.create({ ...configMap(child, ''), metadata: { namespace: child, name: 'generated', labels } });
    const { status, stdout } = await tenant.teardown();
    expect([status, await Promise.all([mesh, backup, child].map(isTerminating))]).toEqual([0, [true, false, false]]);
    expect(stdout).toContain(`${backup}, because it holds VolumeSnapshot nightly`);

    tenant.entry.hostNamespaces.ignoredObjects = ['configmaps/gen*'];
    await tenant.teardown();
    expect([await isTerminating(backup), await isTerminating(child)]).toEqual([false, true]);
  });

  it('is reported by a teardown as what became of it', async () => {
    const tenant = await newSmallTenant();
    const all = [await tenant.namespace('owned'), await tenant.namespace('data'), await tenant.namespace('late')];
    const [owned, data, late] = all.map(({ host }) => host) as [string, string, string];
    await tenant.sync();
    // This host has no garbage collector, so the dependent outlives its owner.
    const { uid } = (await world.host.get('configmaps', owned, 'settings')).metadata;
    const ownerReferences = [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'settings', uid }];
    await world.host.create({
      ...configMap(owned, ''),
      metadata: { namespace: owned, name: 'child', ownerReferences },
    });
    const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
    await world.host.create({ ...configMap(data, 'theirs'), kind: 'PersistentVolumeClaim', spec });
    const deletes = (await tenant.proxy('host')).hold({ verb: 'delete' });
    const running = tenant.teardown('--delete-volumes');
    await expect.poll(() => deletes.hits.length).toBeGreaterThan(0);
    await world.host.create(configMap(late, 'new'));
    deletes.release();
    const { stdout } = await running;
    expect(await Promise.all([owned, data, late].map(isTerminating))).toEqual([true, false, false]);
    expect(stdout).toContain(`keep   Namespace ${data}, because it holds PersistentVolumeClaim theirs`);
    expect(stdout).toContain(`kept   Namespace ${late}, because it holds ConfigMap new`);
    expect(stdout).toContain('\n4 deleted');
  });

  it('is kept while an aggregated API other than a metrics API is unavailable, and its copies are deleted', async () => {
    const tenant = await newSmallTenant();
    const shop = await tenant.namespace('shop');
    await tenant.sync();
    const register = async (group: string) => {
      const service = { namespace: tenant.name, name: 'missing' };
      const object = await world.host.create({
        apiVersion: 'apiregistration.k8s.io/v1',
        kind: 'APIService',
        metadata: { name: `v1beta1.${group}` },
        spec: { group, version: 'v1beta1', service, groupPriorityMinimum: 100, versionPriority: 100 },
      });
      onTestFinished(async () => ((await world.host.read(object)) ? world.host.delete(object) : undefined));
      return object;
    };
    const groups = async () => (await fetchGroups(world.host.cluster)).map(({ group }) => group);
    const [, other] = [await register('metrics.k8s.io'), await register('down.example.test')];
    await expect.poll(groups).toEqual(expect.arrayContaining(['metrics.k8s.io', 'down.example.test']));
    const { status, stdout } = await tenant.teardown();
    expect([status, await isTerminating(shop.host), await namesIn('cm', shop.host)]).toEqual([0, false, []]);
    expect(stdout).toContain('API down.example.test/v1beta1 is unavailable');

    await world.host.delete(other);
    await expect.poll(groups).not.toContain('down.example.test');
    await tenant.teardown();
    expect(await isTerminating(shop.host)).toBe(true);
  });

  it('is part of the name that name --from-host takes', async () => {
    const tenant = await newSmallTenant();
    const shop = await tenant.namespace('shop');
    await tenant.sync();
    const find = async (name: string) => tenant.command('name', 'configmap', name, '--from-host');
    expect(await Promise.all([`${shop.host}/settings`, 'settings', 'other/settings'].map(find))).toMatchObject([
      { status: 0, stdout: `${shop.source.metadata.name}/settings\n` },
      { status: 2, stderr: expect.stringContaining('write HOST-NAMESPACE/settings') },
      { status: 1, stderr: expect.stringContaining('the host has no copy') },
    ]);
  });

  it('is not deleted while the brake is set', async () => {
    const tenant = await newSmallTenant();
    tenant.entry.brake = { count: 1, fraction: 0 };
    const all = [await tenant.namespace('a'), await tenant.namespace('b')];
    await tenant.sync();
    for (const { source } of all) await removeNamespace(source);
    await tenant.sync(3);
    for (const { host } of all)
      expect([await isTerminating(host), await namesIn('cm', host)]).toEqual([false, ['settings']]);
  });

  it('is set up quietly by a running syncer, while another one cannot be listed', async () => {
    const tenant = await newSmallTenant();
    const broken = await tenant.namespace('broken');
    await tenant.sync();
    const binding = await world.host.get('rolebindings', broken.host, 'vcsync');
    await world.host.patch(binding, { subjects: [{ kind: 'User', name: 'someone-else' }] });
    await world.virtual.delete(broken.settings);
    const syncer = await tenant.start();
    const shop = await tenant.namespace('shop');
    await tenant.awaitCopy(shop.settings);
    expect(await namesIn('cm', broken.host)).toEqual(['settings']);

    await world.host.patch(binding, { subjects: binding.subjects });
    await expect.poll(async () => namesIn('cm', broken.host)).toEqual([]);
    expect(JSON.stringify(syncer.logs().filter(({ level }) => level !== 'info'))).not.toContain(shop.host);
    await syncer.stop('SIGKILL');
    await tenant.expectQuietRestart();
  });
});

it('refuses to turn hostNamespaces on or off for an existing tenant, or to change the pattern', async () => {
  const [tenant, plain] = [await newSmallTenant(), await newSmallTenant()];
  const { hostNamespaces } = plain.entry;
  plain.entry.hostNamespaces = undefined;
  await Promise.all([tenant.sync(), plain.sync()]);
  const expectRefusal = async (one: typeof tenant, setting: unknown, ...command: [string, ...string[]]) => {
    one.entry.hostNamespaces = setting;
    await one.writes();
    const { status, stdout, stderr } = await one.command(...command);
    expect([status, stdout + stderr]).toEqual([1, expect.stringContaining('cannot move to other host namespaces')]);
    expect(await one.writes()).toEqual(NO_WRITES);
  };
  await expectRefusal(plain, hostNamespaces, 'sync');
  await expectRefusal(tenant, { pattern: 'other-*' }, 'sync');
  await expectRefusal(tenant, undefined, 'teardown', '--tenant', tenant.name, '--yes');
});

it('stops a teardown that cannot fetch the record, but not one whose record is damaged', async () => {
  const tenant = await newSmallTenant();
  await tenant.sync();
  tenant.entry.hostNamespaces = undefined;
  const record = async () => world.host.get('secrets', tenant.name, `vcsync.tenant.${tenant.name}`);
  const proxy = await tenant.proxy('host');
  // The outage ends when the teardown goes on to list the copies.
  const outage = proxy.on(
    ({ verb, resource }) => verb === 'get' && resource === 'secrets' && proxy.requests({ verb: 'list' }).length === 0,
    { status: 500 },
  );
  expect([(await tenant.teardown()).status, await record()]).toEqual([1, expect.anything()]);
  outage.release();
  await world.host.patch(await record(), { data: { 'record.json.gz': btoa('damaged') } });
  expect([(await tenant.teardown()).status, await record()]).toEqual([0, undefined]);
});

it.each([
  ['isolation.force.serviceAccountName must be default', {}, { force: { serviceAccountName: 'runner' } }],
  ['kube-system fits', { pattern: `${'a'.repeat(50)}*abc` }, {}],
  ['must be RESOURCE/NAME', { ignoredObjects: ['ca-bundle'] }, {}],
])('exits 2 with the file, the line and "%s"', async (words, options, isolation) => {
  const tenant = await newSmallTenant(options);
  tenant.entry.isolation = isolation;
  const { status, stderr } = await tenant.command('sync');
  expect([status, stderr]).toEqual([2, expect.stringMatching(`\\.json:\\d+.*${words}`)]);
});

it('rejects naming: translate, with the file and the line', async () => {
  const tenant = await newSmallTenant();
  tenant.entry.toHost.configmaps.naming = 'translate';
  const { status, stderr } = await tenant.command('sync');
  expect([status, stderr]).toEqual([
    2,
    expect.stringMatching(/\.json:\d+.*configmaps\.naming: translate has no effect/),
  ]);
});

it("keeps a tenant's selectors, DNS names and Events within its own host namespaces", async () => {
  const tenant: Workloads = await newWorkloads(world, ['networkpolicies']);
  const { name, copyNamespace } = tenant;
  await world.virtual.createNamespace(`db-${name}`, tenant.selector.matchLabels);
  const ownPods = { podSelector: { matchLabels: { 'vcsync.io/tenant': name } } };
  tenant.entry.isolation = { networkPolicy: { ingress: [{ from: [ownPods] }], egress: [] } };
  const term = { topologyKey: 'zone', labelSelector: { matchLabels: { app: 'db' } }, namespaceSelector: {} };
  const affinity = { podAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term] } };
  const pod = await tenant.pod('web', { affinity, dnsPolicy: 'Default' });
  const policy = await tenant.make({
    apiVersion: 'networking.k8s.io/v1',
    kind: 'NetworkPolicy',
    metadata: { name: 'open' },
    spec: { podSelector: {}, ingress: [{ from: [{ namespaceSelector: {} }] }] },
  });
  const alias = async (id: string, namespace: string) =>
    tenant.service(id, { type: 'ExternalName', externalName: `db.${namespace}.svc.cluster.local` });
  const [own, foreign] = [await alias('own', `db-${name}`), await alias('foreign', 'theirs')];
  await tenant.sync();

  const namespaceSelector = { matchLabels: { 'vcsync.io/tenant': name, 'vcsync.io/host-namespace': name } };
  const copy = await tenant.copyOf(pod);
  expect(copy.metadata).toMatchObject({
    name: 'web',
    ownerReferences: [{ kind: 'Namespace', uid: (await onHost(copyNamespace)).metadata.uid }],
  });
  expect(copy.spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution).toMatchObject([
    { namespaceSelector, labelSelector: ownPods.podSelector },
  ]);
  expect((await tenant.copyOf(policy)).spec.ingress).toEqual([{ from: [{ ...ownPods, namespaceSelector }] }]);
  expect((await tenant.copyOf(own)).spec.externalName).toBe(`db.${name}-db-${name}.svc.cluster.local`);
  expect((await tenant.copyOf(foreign)).spec.externalName).toMatch(`.${copyNamespace}.svc.cluster.local`);

  await world.host.create({
    apiVersion: 'v1',
    kind: 'Event',
    metadata: { namespace: copyNamespace, name: 'scheduled' },
    involvedObject: { apiVersion: 'v1', kind: 'Pod', namespace: copyNamespace, name: 'web', uid: copy.metadata.uid },
    reason: 'Scheduled',
    message: `Successfully assigned ${copyNamespace}/web to node-1`,
  });
  await tenant.sync();
  expect((await world.virtual.list('events', name)).map(({ message }) => message)).toEqual([
    `Successfully assigned ${name}/web to node-1`,
  ]);
  await tenant.expectQuietRestart();
});
