import { once } from 'node:events';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { beforeAll, expect, onTestFinished } from 'vitest';
import { METRICS_SERVER_NAME } from '../../src/kinds/metrics-api.js';
import { createAuthority, type InMemoryAuthority } from '../../src/pki/in-memory-authority.js';
import { freePort } from '../../src/sandbox/ports.js';
import { request } from '../../src/sandbox/request.js';
import { apiOf, type Api } from '../support/api.js';
import { programsOf, TEST_FLAGS } from '../support/pool.js';
import { uniqueName, useClusters } from '../support/world.js';
import { newWorkloads, startPod } from '../workloads/fixtures.js';

export const ROOT = '/apis/metrics.k8s.io/v1beta1';
const API_SERVICE = 'v1beta1.metrics.k8s.io';

export const apiServiceFor = (service: object) => ({
  apiVersion: 'apiregistration.k8s.io/v1',
  kind: 'APIService',
  metadata: { name: API_SERVICE },
  spec: {
    group: 'metrics.k8s.io',
    version: 'v1beta1',
    groupPriorityMinimum: 100,
    versionPriority: 100,
    insecureSkipTLSVerify: true,
    service,
  },
});

export const apiServiceIn = async (api: Api) => api.get('apiservices', undefined, API_SERVICE);
export const isAvailableIn = async (api: Api) => (await apiServiceIn(api))?.status.conditions?.[0].status === 'True';

export type MetricsWorld = ReturnType<typeof useMetricsWorld>;

/** `virtual` has the aggregation layer, `routing` has it with aggregator routing, and `plain` lacks it. */
export function useMetricsWorld() {
  const world = useClusters({ host: {}, plain: {} });
  const added = {} as Record<'virtual' | 'routing', Api> & Record<'authority' | 'frontProxy', InMemoryAuthority>;
  const whole = Object.assign(world, added);
  beforeAll(async () => {
    const { sandbox } = world;
    [whole.authority, whole.frontProxy] = [await createAuthority('gateway'), await createAuthority('front proxy')];
    const client = await whole.frontProxy.issueClient('front-proxy-client');
    const flags = [
      ...TEST_FLAGS,
      `--proxy-client-cert-file=${sandbox.addFile('proxy.crt', client.certPem)}`,
      `--proxy-client-key-file=${sandbox.addFile('proxy.key', client.keyPem)}`,
      `--requestheader-client-ca-file=${sandbox.addFile('proxy-ca.crt', whole.frontProxy.caPem)}`,
      '--requestheader-allowed-names=front-proxy-client',
      '--requestheader-username-headers=X-Remote-User',
    ];
    const routing = { programs: await programsOf('1.30'), flags: [...flags, '--enable-aggregator-routing=true'] };
    [whole.virtual, whole.routing] = await Promise.all([
      sandbox.addCluster({ name: 'virtual', flags }).then(apiOf),
      sandbox.addCluster({ name: 'routing', ...routing }).then(apiOf),
    ]);
    return () => [whole.virtual, whole.routing].forEach(({ cluster }) => cluster.close());
  });
  return whole;
}

/** A stand-in for the host's metrics-server, behind a real APIService. It ignores namespaces and selectors. */
export async function serveHostMetrics({ host, authority }: MetricsWorld) {
  const state = { items: [] as object[], code: 200 };
  const { certPem: cert, keyPem: key } = await authority.issueServing();
  const resources = [{ name: 'pods', singularName: '', namespaced: true, kind: 'PodMetrics', verbs: ['get', 'list'] }];
  const server = createServer({ cert, key }, ({ url = '' }, response) => {
    const body = url.includes('/pods')
      ? { kind: 'PodMetricsList', metadata: {}, items: state.items }
      : { kind: 'APIResourceList', groupVersion: 'metrics.k8s.io/v1beta1', resources };
    const code = url.startsWith(ROOT) ? state.code : 404;
    response.writeHead(code, { 'content-type': 'application/json' }).end(code === 200 ? JSON.stringify(body) : '');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const metadata = { namespace: 'default', name: uniqueName('metrics') };
  const spec = { type: 'ExternalName', externalName: '127.0.0.1' };
  await host.create({ apiVersion: 'v1', kind: 'Service', metadata, spec });
  const apiService = await host.create(apiServiceFor({ ...metadata, port: (server.address() as AddressInfo).port }));
  const remove = async () => {
    if (await host.read(apiService)) await host.delete(apiService);
    await expect.poll(async () => host.cluster.requestText({ method: 'GET', path: '/apis' })).not.toContain('metrics');
  };
  onTestFinished(async () => {
    await remove();
    server.close().closeAllConnections();
  });
  await expect.poll(async () => host.cluster.request({ method: 'GET', path: ROOT })).toHaveProperty('resources');
  const measure = ({ metadata: { namespace, name, labels } }: any, cpu: Record<string, string>, at = new Date()) =>
    state.items.push({
      metadata: { namespace, name, labels },
      timestamp: at.toISOString(),
      window: '15s',
      containers: Object.entries(cpu).map(([name, cpu]) => ({ name, usage: { cpu, memory: '1Mi' } })),
    });
  return Object.assign(state, { measure, remove });
}

/** A tenant with a gateway. What it has registered is removed when the test ends. */
export async function newMetricsTenant(world: MetricsWorld, virtual = world.virtual) {
  const tenant = await newWorkloads({ ...world, virtual });
  const port = await freePort();
  const file = (content: string) => world.sandbox.addFile(`${uniqueName('gateway')}.pem`, content);
  const serveAt = async (host: string, names = [METRICS_SERVER_NAME]) => {
    const { certPem, keyPem, caPem } = await world.authority.issueServing([host, ...names]);
    const address = `${host}:${port}`;
    tenant.entry.gateway = { listen: address, address, certificate: file(certPem), key: file(keyPem), ca: file(caPem) };
  };
  await serveAt('127.0.0.1');
  const registered = async () => {
    const resources = ['apiservices', 'services', 'endpoints', 'endpointslices', 'clusterroles'];
    const lists = resources.map(async (one) => virtual.list(one, undefined, `vcsync.io/metrics-of=${tenant.name}`));
    return (await Promise.all(lists)).flat();
  };
  onTestFinished(async () => {
    const webhooks = await virtual.list('mutatingwebhookconfigurations');
    for (const object of [...(await registered()), ...webhooks, ...(await virtual.list('nodes'))])
      // The API server deletes a Service's Endpoints with it.
      if (await virtual.read(object)) await virtual.delete(object);
  });
  const read = async (path: string, accept?: string): Promise<any> =>
    virtual.cluster.request({ method: 'GET', path: ROOT + path, accept });
  return Object.assign(tenant, {
    serveAt,
    registered,
    read,
    isServed: async () => expect.poll(async () => read(''), { timeout: 60_000 }).toHaveProperty('resources'),
    /** Calls the gateway itself. */
    call: async (client: { certPem: string; keyPem: string }, path: string, body?: any) =>
      request({ ...client, url: `https://127.0.0.1:${port}`, caPem: world.authority.caPem }, path, { body }),
    /** Starts `run`, and stops it once it has logged this. */
    async runUntil(text: string) {
      const process = await tenant.run();
      await expect.poll(() => process.output.stderr).toContain(text);
      await process.stop();
    },
    async runningPod(name: string, spec = {}, metadata = {}) {
      const pod = await tenant.pod(name, spec, metadata);
      const copy = await startPod(world.host, await tenant.awaitCopy(pod));
      await expect.poll(async () => (await virtual.read(pod)).status.phase).toBe('Running');
      return { pod, copy };
    },
  });
}
