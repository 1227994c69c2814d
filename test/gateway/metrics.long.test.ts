import { networkInterfaces } from 'node:os';
import { expect, onTestFinished, test } from 'vitest';
import { discoverCapabilities } from '../../src/bundle/source/render/capabilities.js';
import { gatewayOrganization } from '../../src/gateway/release-binding.js';
import { toHostMapper } from '../../src/mirror/mapping/mappers.js';
import { PODS } from '../../src/mirror/resources.js';
import { freePort } from '../../src/sandbox/ports.js';
import { NO_WRITES } from '../support/world.js';
import { CLIENT_NAME } from './fixtures.js';
import {
  apiServiceFor,
  apiServiceIn,
  isAvailableIn,
  newMetricsTenant,
  ROOT,
  serveHostMetrics,
  useMetricsWorld,
} from './metrics-fixtures.js';

const world = useMetricsWorld();
/** An endpoint cannot be a loopback address, so some tests have the gateway listen on this machine's own address. */
const OWN_IP = Object.values(networkInterfaces())
  .flat()
  .find((one) => one?.family === 'IPv4' && !one.internal && !one.address.startsWith('169.254.'))?.address;

test("the tenant reads only its own Pods' metrics, under its own names", async () => {
  const hostMetrics = await serveHostMetrics(world);
  const tenant = await newMetricsTenant(world);
  await tenant.run();
  const sidecar = { name: 'proxy', image: 'app:1', restartPolicy: 'Always' };
  const web = await tenant.runningPod('web', { initContainers: [sidecar] }, { labels: { tier: 'front' } });
  const [db, fresh] = [await tenant.runningPod('db'), await tenant.runningPod('fresh')];
  hostMetrics.measure(web.copy, { app: '100m', proxy: '5000000n', injected: '7' });
  hostMetrics.measure(db.copy, { app: '1' });
  hostMetrics.measure(fresh.copy, { app: '7' }, new Date(Date.now() - 3_600_000));
  // The mirror leaves these Pods alone. Their names on the host are held by another tenant and by an earlier Pod.
  for (const [name, owner, uid] of [
    ['theirs', 'another', undefined],
    ['again', tenant.name, 'earlier'],
  ]) {
    const metadata = { namespace: tenant.name, name };
    const spec = { containers: [{ name: 'app', image: 'app:1' }] };
    const pod = await world.virtual.create({ apiVersion: 'v1', kind: 'Pod', metadata, spec });
    const copy = {
      ...toHostMapper(tenant.entry, PODS, 'translate').copyOf(pod.metadata),
      labels: { 'vcsync.io/tenant': owner },
      annotations: { 'vcsync.io/name': name, 'vcsync.io/namespace': tenant.name, 'vcsync.io/uid': uid },
      finalizers: ['example.test/keep'],
    };
    hostMetrics.measure(await world.host.create({ apiVersion: 'v1', kind: 'Pod', metadata: copy, spec }), { app: '7' });
  }
  await tenant.isServed();

  const pods = `/namespaces/${tenant.name}/pods`;
  const names = async (path: string) => (await tenant.read(path)).items.map(({ metadata }: any) => metadata.name);
  expect(await names('/pods')).toEqual(['db', 'web']);
  expect(await names(`${pods}?labelSelector=tier+in+(front)`)).toEqual(['web']);
  expect(await names(`${pods}?fieldSelector=metadata.name!%3Dweb`)).toEqual(['db']);
  expect(await names(`/namespaces/default/pods?fieldSelector=metadata.namespace%3D${tenant.name}`)).toEqual([]);
  expect(await tenant.read(`${pods}/web`)).toEqual({
    apiVersion: 'metrics.k8s.io/v1beta1',
    kind: 'PodMetrics',
    metadata: {
      namespace: tenant.name,
      name: 'web',
      labels: web.pod.metadata.labels,
      creationTimestamp: expect.any(String),
    },
    timestamp: expect.any(String),
    window: '15s',
    containers: [
      { name: 'app', usage: { cpu: '100m', memory: '1Mi' } },
      { name: 'proxy', usage: { cpu: '5000000n', memory: '1Mi' } },
    ],
  });
  for (const name of ['theirs', 'again', 'fresh', web.copy.metadata.name])
    await expect(tenant.read(`${pods}/${name}`)).rejects.toMatchObject({ code: 404, reason: 'NotFound' });
  await expect(tenant.read(`${pods}?labelSelector=a+b`)).rejects.toMatchObject({ code: 400 });
  await expect.poll(async () => (await tenant.read('/nodes/node-1')).usage).toEqual({ cpu: '1105m', memory: '3Mi' });
  const table = await tenant.read(`${pods}/web`, 'application/json;as=Table;v=v1;g=meta.k8s.io,application/json');
  expect(table.rows.map(({ cells }: any) => cells)).toEqual([['web', '105m', '2Mi', '15s']]);

  hostMetrics.items.push({ padding: 'x'.repeat(33 * 2 ** 20) });
  await expect.poll(async () => tenant.read(pods).catch((error: unknown) => (error as any).code)).toBe(503);
});

test('each client certificate opens only its own paths', async () => {
  const tenant = await newMetricsTenant(world);
  const process = await tenant.run();
  await expect.poll(() => process.output.stderr).toContain('gateway started');
  const { authority, frontProxy } = world;
  const paths: [string, object?][] = [[ROOT], ['/containerLogs/a/b/c'], ['/admit/services', { request: { uid: '1' } }]];
  const codes = async (issuer: typeof authority, name: string, groups?: string[]) => {
    const client = await issuer.issueClient(name, groups);
    return Promise.all(paths.map(async ([path, body]) => (await tenant.call(client, path, body)).status));
  };
  expect(await codes(frontProxy, 'front-proxy-client')).toEqual([200, 401, 401]);
  expect(await codes(frontProxy, CLIENT_NAME)).toEqual([403, 401, 401]);
  expect(await codes(frontProxy, 'front-proxy-client', [gatewayOrganization('clone')])).toEqual([403, 401, 401]);
  expect(await codes(authority, 'front-proxy-client')).toEqual([401, 403, 403]);
  expect(await codes(authority, CLIENT_NAME)).toEqual([401, 400, 200]);
  expect((await tenant.call({ certPem: '', keyPem: '' }, ROOT)).status).toBe(401);
});

test('the APIService follows the host, survives its outage and a restart, and is not mirrored', async () => {
  const tenant = await newMetricsTenant(world);
  tenant.entry.toHost.services = {};
  await tenant.runUntil('the host does not serve metrics.k8s.io');
  expect(await tenant.registered()).toEqual([]);

  const hostMetrics = await serveHostMetrics(world);
  let process = await tenant.run();
  await tenant.isServed();
  expect((await apiServiceIn(world.virtual)).spec).toHaveProperty('caBundle');
  await expect.poll(async () => (await tenant.registered()).length).toBe(3);
  const capabilities = await discoverCapabilities(world.virtual.cluster);
  await process.stop();
  await tenant.sync();
  expect(await tenant.copies('services')).toEqual([]);
  expect(await world.virtual.list('events', 'kube-system')).toEqual([]);

  // A chart sees the same API versions while the gateway is down.
  await world.virtual.patch(await apiServiceIn(world.virtual), { metadata: { annotations: { check: 'again' } } });
  await expect.poll(async () => isAvailableIn(world.virtual), { timeout: 60_000 }).toBe(false);
  expect(await discoverCapabilities(world.virtual.cluster)).toEqual(capabilities);

  await tenant.writes();
  hostMetrics.code = 404;
  process = await tenant.run();
  await expect.poll(() => process.output.stderr).toContain("the host's metrics.k8s.io/v1beta1 is unavailable");
  await tenant.isServed();
  await expect(tenant.read('/pods')).rejects.toThrow('vcsync could not read the metrics');
  await process.stop();
  expect(await tenant.writes()).toEqual(NO_WRITES);

  await hostMetrics.remove();
  await tenant.runUntil('removed the registration');
  expect(await tenant.registered()).toEqual([]);
});

test('a certificate without the name is not verified, and the APIService goes with the permission or a teardown', async () => {
  await serveHostMetrics(world);
  const tenant = await newMetricsTenant(world);
  await tenant.serveAt('127.0.0.1', []);
  const process = await tenant.run();
  await tenant.isServed();
  expect(process.output.stderr).toContain('add the DNS name vcsync-metrics.kube-system.svc');
  await process.stop();
  expect((await tenant.command('teardown', '--tenant', tenant.name, '--yes')).status).toBe(0);
  expect(await tenant.registered()).toEqual([]);

  await tenant.runUntil('registered the APIService');
  for (const role of await world.host.list('roles', tenant.name))
    await world.host.patch(role, { rules: role.rules.filter((rule: any) => rule.apiGroups[0] !== 'metrics.k8s.io') });
  await tenant.runUntil('removed the registration of the metrics API, because the host does not grant');
  expect(await tenant.registered()).toEqual([]);
});

test("the tenant's own APIService is left alone, and so is a cluster without the aggregation layer", async () => {
  await serveHostMetrics(world);
  const plain = await newMetricsTenant(world, world.plain);
  await plain.runUntil('has no --requestheader-client-ca-file');
  expect(await plain.registered()).toEqual([]);

  const tenant = await newMetricsTenant(world);
  const own = await world.virtual.create(apiServiceFor({ namespace: 'kube-system', name: 'metrics-server' }));
  onTestFinished(async () => world.virtual.delete(own));
  // `kubectl apply` of another server's manifest would leave this label.
  await world.virtual.patch(own, { metadata: { labels: { 'vcsync.io/metrics-of': tenant.name } } });
  await tenant.runUntil('belongs to another server');
  await tenant.command('teardown', '--tenant', tenant.name, '--yes');
  expect((await world.virtual.read(own)).spec).toEqual(own.spec);
  await world.virtual.patch(own, { metadata: { labels: null } });
});

test('two replicas agree, also while only one has a certificate with the name', async () => {
  await serveHostMetrics(world);
  const tenant = await newMetricsTenant(world);
  tenant.config.leaderElection = true;
  await tenant.start();
  await tenant.isServed();
  await expect.poll(async () => isAvailableIn(world.virtual)).toBe(true);
  await expect.poll(async () => (await tenant.registered()).length).toBe(3);
  await tenant.writes();

  await tenant.serveAt('127.0.0.1', []);
  tenant.entry.gateway.listen = `127.0.0.1:${await freePort()}`;
  const proxy = await tenant.proxy('virtual');
  await tenant.start();
  // The ClusterRole is the last object that a replica checks.
  await expect.poll(() => proxy.requests({ name: 'vcsync-metrics-reader' })).not.toEqual([]);
  expect((await tenant.writes()).virtual).toEqual([]);
});

test.skipIf(!OWN_IP)('the Service takes the form that the API server can resolve', async () => {
  await serveHostMetrics(world);
  const kinds = async (tenant: typeof direct) => (await tenant.registered()).map(({ kind }) => kind);
  const direct = await newMetricsTenant(world);
  await direct.serveAt(OWN_IP!);
  const process = await direct.run();
  await direct.isServed();
  await expect.poll(async () => kinds(direct)).toEqual(['APIService', 'Service', 'ClusterRole']);
  await process.stop();

  const routed = await newMetricsTenant(world, world.routing);
  Object.assign(routed.entry.toHost, { services: {}, endpoints: {}, endpointslices: {} });
  await routed.runUntil('neither loopback nor link-local');
  expect(await apiServiceIn(world.routing)).toBeUndefined();
  await routed.serveAt(OWN_IP!);
  const restarted = await routed.run();
  await routed.isServed();
  expect(await kinds(routed)).toEqual(['APIService', 'Service', 'Endpoints', 'EndpointSlice', 'ClusterRole']);
  await restarted.stop();
  await routed.sync();
  expect((await routed.writes()).host.filter((write) => /service|endpoint/.test(write))).toEqual([]);
});

test('under hostNamespaces, the metrics come from each host namespace', async () => {
  const hostMetrics = await serveHostMetrics(world);
  const tenant = await newMetricsTenant(world);
  tenant.entry.hostNamespaces = { pattern: `${tenant.name}-*` };
  await tenant.run();
  await tenant.awaitCopy(await tenant.service('web', { clusterIP: 'None' }));
  const metadata = { namespace: `${tenant.name}-${tenant.name}`, name: 'default' };
  await world.host.create({ apiVersion: 'v1', kind: 'ServiceAccount', metadata });
  hostMetrics.measure((await tenant.runningPod('web')).copy, { app: '100m' });
  await tenant.isServed();
  expect((await tenant.read('/pods')).items).toMatchObject([
    { metadata: { namespace: tenant.name, name: 'web' }, containers: [{ usage: { cpu: '100m' } }] },
  ]);
});
