import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { describe, expect, test } from 'vitest';
import { openStream } from '../../src/kube/client/stream.js';
import { PODS, SERVICES } from '../../src/mirror/resources.js';
import { createAuthority } from '../../src/pki/in-memory-authority.js';
import type { KeyPair } from '../../src/pki/issuer.js';
import { request } from '../../src/sandbox/request.js';
import { startWebhook } from '../support/webhook.js';
import { NO_WRITES, uniqueName } from '../support/world.js';
import { startPod } from '../workloads/fixtures.js';
import { CLIENT_NAME, newGatewayTenant, useWorld } from './fixtures.js';
import { serviceEvents } from './service-events.js';

const world = useWorld();
type Tenant = Awaited<ReturnType<typeof newGatewayTenant>>;

const call = async (path: string, client: KeyPair = world.client, body?: any, caPem = world.authority.caPem) =>
  request({ url: `https://127.0.0.1:${world.port}`, caPem, ...client }, path, { body });

async function runningPod(tenant: Tenant) {
  const spec = { containers: [{ name: 'app', image: 'app:1', stdin: true }] };
  const pod = await tenant.pod('web', { ...spec, initContainers: [{ name: 'setup', image: 'app:1' }] });
  const copy = await startPod(world.host, await tenant.awaitCopy(pod));
  await expect.poll(async () => (await world.virtual.read(pod)).status.phase).toBe('Running');
  await expect.poll(async () => (await world.virtual.get('nodes', undefined, 'node-1'))?.status.addresses).toBeTruthy();
  return { pod, copy, onHost: `${tenant.name}/${copy.metadata.name}` };
}

describe('the kubelet API', () => {
  const lastCall = () => world.kubelet.calls.at(-1)!;

  test('kubectl reads logs, and runs exec, attach and port-forward over both protocols, on the printed rights', async () => {
    const tenant = await newGatewayTenant(world);
    await tenant.run();
    const { onHost, pod } = await runningPod(tenant);

    const options = ['--previous', '--timestamps', '--tail=3', '--limit-bytes=99', '--since-time=2026-01-01T00:00:00Z'];
    expect((await tenant.kubectl(['logs', 'web', ...options]).finish()).stdout).toBe('a line of app\n');
    expect(lastCall().pathname).toBe(`/containerLogs/${onHost}/app`);
    expect(Object.fromEntries(lastCall().searchParams)).toMatchObject({
      ...{ previous: 'true', timestamps: 'true', tailLines: '3', limitBytes: '99', sinceTime: '2026-01-01T00:00:00Z' },
    });
    const early = await tenant.kubectl(['logs', 'web', '-c', 'setup']).finish();
    expect(early.stderr).toContain('"setup" in pod "web" is waiting to start');
    const idle = await tenant.kubectl(['exec', 'web', '-c', 'setup', '--', 'ls']).finish();
    expect(idle.stderr).toContain('container "setup" in pod "web" is not running');

    const follower = tenant.kubectl(['logs', 'web', '--follow']);
    await expect.poll(() => follower.output.stdout).toBe('a line of app\n');
    for (const log of world.kubelet.following) log.write('later\n');
    await expect.poll(() => follower.output.stdout).toContain('later');
    follower.child.kill();
    await expect.poll(() => world.kubelet.following.size).toBe(0);

    const command = ['sh', '-c', 'a&container=b #%2F+é\n', ''];
    const input = randomBytes(1_000_000).toString('hex');
    for (const choice of ['true', 'false']) {
      const env = { KUBECTL_REMOTE_COMMAND_WEBSOCKETS: choice, KUBECTL_PORT_FORWARD_WEBSOCKETS: choice };
      const exec = await tenant.kubectl(['exec', '-i', 'web', '--', ...command], env).finish(input);
      expect([exec.status, exec.stdout === input], exec.stderr).toEqual([0, true]);
      expect(lastCall().pathname).toBe(`/exec/${onHost}/app`);
      expect(lastCall().searchParams.getAll('command')).toEqual(command);

      expect((await tenant.kubectl(['attach', '-iq', 'web'], env).finish('hello')).stdout).toBe('hello');
      expect(lastCall().pathname).toBe(`/attach/${onHost}/app`);

      const forward = tenant.kubectl(['port-forward', '--address=127.0.0.1', 'web', ':80'], env);
      await expect.poll(() => forward.output.stdout).toMatch(/:\d+ -> 80/);
      const socket = connect(Number(/:(\d+) ->/.exec(forward.output.stdout)![1]), '127.0.0.1');
      expect(await text(socket.end('ping'))).toBe('ping');
      forward.child.kill();
      await expect.poll(() => world.kubelet.sessions.size).toBe(0);
    }

    // The API server turns kubectl's WebSocket into SPDY, and passes an older client's on as it is.
    const { socket, headers } = await openStream(world.virtual.cluster, PODS, pod.metadata, {
      ...{
        method: 'GET',
        subresource: 'portforward',
        query: [['ports', '80,81']],
        signal: AbortSignal.timeout(30_000),
      },
      headers: {
        ...{ connection: 'Upgrade', upgrade: 'websocket', 'sec-websocket-protocol': 'v4.channel.k8s.io' },
        ...{ 'sec-websocket-version': '13', 'sec-websocket-key': 'dGhlIHNhbXBsZSBub25jZQ==' },
      },
    });
    expect(headers['sec-websocket-accept']).toBe('s3pPLMBiTxaQ9kYGzzhZRbK+xOo=');
    expect(lastCall().searchParams.get('port')).toBe('80,81');
    socket.write('frames');
    expect(String((await once(socket, 'data'))[0])).toBe('frames');
    for (const session of world.kubelet.sessions) session.end('last words');
    expect(await text(socket)).toBe('last words');
  });

  test("only the tenant's API server is answered, and only about the tenant's own containers", async () => {
    const tenant = await newGatewayTenant(world);
    const sidecar = { op: 'add', path: '/spec/containers/-', value: { name: 'mesh', image: 'mesh:1' } };
    await startWebhook(world.host, { resources: ['pods'], operations: ['CREATE'], rule: () => ({ patch: [sidecar] }) });
    tenant.entry.fromHost = { nodes: { all: true } };
    const process = await tenant.run();
    const { pod, copy, onHost } = await runningPod(tenant);
    expect((await world.virtual.get('nodes', undefined, 'node-1')).status).toMatchObject({
      addresses: [
        { type: 'InternalIP', address: '127.0.0.1' },
        { type: 'Hostname', address: '127.0.0.1' },
      ],
      daemonEndpoints: { kubeletEndpoint: { Port: world.port } },
    });
    const logs = `/containerLogs/${tenant.name}/web`;
    expect(await call(`${logs}/app?container=mesh`)).toEqual({ status: 200, text: 'a line of app\n' });

    const debuggers = (...names: string[]) => ({
      spec: { ephemeralContainers: names.map((name) => ({ name, image: 'debug:1' })) },
    });
    await world.host.patch(copy, debuggers('admins'), 'kubectl-debug', 'ephemeralcontainers');
    await world.virtual.patch(pod, debuggers('admins', 'own'), 'kubectl-debug', 'ephemeralcontainers');
    await expect.poll(async () => (await call(`${logs}/own`)).text).toBe('a line of own\n');

    const before = world.kubelet.calls.length;
    const stranger = await (await createAuthority('gateway')).issueClient(CLIENT_NAME);
    const callers = [{ certPem: '', keyPem: '' }, stranger, await world.authority.issueClient('admin')];
    for (const path of [`${logs}/app`, '/admit/services']) {
      const answers = await Promise.all(callers.map(async (caller) => (await call(path, caller)).status));
      expect(answers).toEqual([401, 401, 403]);
    }
    const statuses = {
      [`${logs}/mesh`]: 400,
      [`${logs}/admins`]: 400,
      [`/containerLogs/${onHost}/app`]: 400,
      [`/exec/${tenant.name}/web/app?command=ls`]: 400,
      [`${logs}%2Fapp/app`]: 404,
      '/stats/summary': 404,
      '/admit/services': 405,
    };
    for (const [path, status] of Object.entries(statuses)) expect((await call(path)).status, path).toBe(status);
    expect((await call('/admit/services', world.client, 'no review')).status).toBe(400);

    await world.host.patch(copy, { metadata: { managedFields: [{}] } });
    expect((await call(`${logs}/admins`)).status).toBe(400);

    await world.host.patch(copy, { metadata: { labels: { 'vcsync.io/tenant': 'another' } } });
    expect(await call(`${logs}/app`)).toEqual({ status: 400, text: 'pod "web" is not on the host' });
    expect(world.kubelet.calls.length).toBe(before);
    expect(await process.stop('SIGTERM')).toBe(0);
  });

  test('renewed files are taken up with no restart, and half-written ones are not', async () => {
    const tenant = await newGatewayTenant(world);
    const process = await tenant.run();
    const { certificate, key, ca } = tenant.entry.gateway;
    const authority = await createAuthority('renewed');
    const [serving, client] = [await authority.issueServing(), await authority.issueClient(CLIENT_NAME)];
    await writeFile(certificate, serving.certPem);
    await expect.poll(() => process.output.stderr).toContain('keeps its last certificate');
    expect((await call('/')).status).toBe(404);

    await Promise.all([writeFile(key, serving.keyPem), writeFile(ca, serving.caPem)]);
    await expect.poll(async () => (await call('/', client, undefined, serving.caPem)).status).toBe(404);
    expect((await call('/', world.client, undefined, serving.caPem)).status).toBe(401);
    await expect.poll(async () => (await tenant.webhook()).webhooks[0].clientConfig.caBundle).toBe(btoa(serving.caPem));
  });
});

describe('Service admission', () => {
  const held = ({ spec }: any) => [spec.type, spec.clusterIPs, spec.ports.map(({ nodePort }: any) => nodePort)];
  const hostServices = async (tenant: Tenant) => world.host.list('services', tenant.name);

  /** The copy, once it is no longer a reservation. */
  async function settledCopy(tenant: Tenant, service: any) {
    const mark = async () => (await tenant.copyOf(service))?.metadata.annotations['vcsync.io/uid'];
    await expect.poll(mark).toBe(service.metadata.uid);
    return tenant.copyOf(service);
  }

  /** A refusal that comes after the gateway's answer, and that no dry run foretells. */
  async function refuseLate() {
    const common = { apiVersion: 'admissionregistration.k8s.io/v1', metadata: { name: uniqueName('late') } };
    const rule = { apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['services'] };
    const expression =
      "object.metadata.name != 'probe' && (request.dryRun || !has(object.metadata.labels) || !('refuse' in object.metadata.labels))";
    const spec = {
      matchConstraints: { resourceRules: [rule] },
      validations: [{ expression, message: 'refused late' }],
    };
    await world.virtual.create({ ...common, kind: 'ValidatingAdmissionPolicy', spec });
    const binding = { policyName: common.metadata.name, validationActions: ['Deny'] };
    await world.virtual.create({ ...common, kind: 'ValidatingAdmissionPolicyBinding', spec: binding });
    const metadata = { namespace: 'default', name: 'probe' };
    const probe = { apiVersion: 'v1', kind: 'Service', metadata, spec: { clusterIP: 'None' } };
    await expect
      .poll(async () => world.virtual.cluster.create(SERVICES, probe, { dryRun: true }).catch(String))
      .toContain('refused late');
    return { labels: { refuse: 'yes' } };
  }

  test("a Service is created with the host's cluster IP and node ports, and a restart writes nothing", async () => {
    const tenant = await newGatewayTenant(world);
    const process = await tenant.serve();
    await tenant.writes();
    const spec = { selector: { app: 'web' }, ports: [{ port: 80, targetPort: 'http' }], sessionAffinity: 'ClientIP' };
    const web = await tenant.service('web', spec);
    const copy = await settledCopy(tenant, web);
    expect(copy.spec).toMatchObject({ ...spec, clusterIP: web.spec.clusterIP });
    expect(Object.keys(copy.metadata.annotations).join()).not.toContain('reserved');
    const writes = ['create', 'patch', 'patch'].map((verb) => `${verb} services ${copy.metadata.name}`);
    expect(await tenant.writes()).toEqual({ host: writes, virtual: ['dry create services web'] });

    const ports = [
      { name: 'tcp', port: 53 },
      { name: 'udp', port: 53, protocol: 'UDP' },
    ];
    // Only a few at once: on a starved machine a crowd would outlast the webhook's timeout, and go the other way.
    const services = [
      await tenant.service('asked', {
        type: 'NodePort',
        ports: [...ports, { name: 'own', port: 80, nodePort: 30_001 }],
      }),
      await tenant.service('fixed', { type: 'NodePort', clusterIP: '10.96.0.10' }),
      await tenant.service('balanced', { type: 'LoadBalancer' }),
      await tenant.service('headless', { clusterIP: 'None' }),
      await tenant.service('', {}, { generateName: 'made-' }),
      ...(await Promise.all(['a', 'b', 'c'].map(async (name) => tenant.service(name, { type: 'NodePort' })))),
    ];
    for (const service of services) expect(held(await settledCopy(tenant, service))).toEqual(held(service));
    expect(services[0].spec.ports[2].nodePort).toBe(30_001);
    expect(services[1].spec.clusterIP).toBe('10.96.0.10');
    expect(services[4].metadata.name).toMatch(/^made-\w{5}$/);
    expect((await tenant.writes()).host.filter((write) => write.startsWith('delete'))).toEqual([
      expect.stringContaining('balanced'),
    ]);
    expect(await serviceEvents(world.virtual, tenant.name)).toEqual([]);

    await world.virtual.delete(web);
    const again = await tenant.service('web');
    expect(held(await settledCopy(tenant, again))).toEqual(held(again));
    expect(await hostServices(tenant)).toHaveLength(services.length + 1);

    expect(await process.stop('SIGTERM')).toBe(0);
    expect(process.logs().filter(({ level }) => level === 'error')).toEqual([]);
    await tenant.writes();
    await tenant.run();
    await expect.poll(async () => (await call('/')).status).toBe(404);
    expect(await tenant.writes()).toEqual(NO_WRITES);
  });

  test('a dry run, a taken name, a refusal and a forbidden address leave nothing on the host', async () => {
    const tenant = await newGatewayTenant(world);
    await tenant.serve();
    const copy = await settledCopy(tenant, await tenant.service('web'));
    await tenant.writes();
    const metadata = { namespace: tenant.name, name: 'dry', labels: { case: tenant.name } };
    const dry = { apiVersion: 'v1', kind: 'Service', metadata, spec: { ports: [{ port: 80 }] } };
    await world.virtual.cluster.create(SERVICES, dry, { dryRun: true });
    await expect(tenant.service('web', { type: 'NodePort' })).rejects.toThrow('already exists');
    await world.virtual.create({ ...dry, metadata: { ...metadata, name: 'deselected', labels: {} } });
    const outside = await tenant.service('outside', { externalIPs: ['192.0.2.1'] });
    await expect.poll(async () => (await tenant.reasons(outside)).join()).toContain('externalIPs');
    expect((await tenant.writes()).host.filter((write) => write.includes('services'))).toEqual([]);

    await expect(tenant.service('invalid', { sessionAffinity: 'Sticky' })).rejects.toThrow('sessionAffinity');
    expect(await hostServices(tenant)).toEqual([copy]);
  });

  test('a cluster IP or node port that someone else holds on the host is refused, as by a real cluster', async () => {
    const tenant = await newGatewayTenant(world);
    await tenant.serve();
    const theirs = await world.host.create({
      apiVersion: 'v1',
      kind: 'Service',
      metadata: { namespace: tenant.name, name: 'secret-name' },
      spec: { type: 'NodePort', clusterIP: '10.96.0.14', ipFamilyPolicy: 'RequireDualStack', ports: [{ port: 80 }] },
    });
    const { clusterIP, clusterIPs, ports } = theirs.spec;
    const { nodePort } = ports[0];
    const balanced = { type: 'LoadBalancer', externalTrafficPolicy: 'Local' };
    const dualStack = { ipFamilyPolicy: 'RequireDualStack', clusterIP: '10.96.0.15' };
    const cases: [object, string][] = [
      [{ clusterIP }, 'spec.clusterIPs'],
      [{ ...dualStack, clusterIPs: ['10.96.0.15', clusterIPs[1]] }, 'spec.clusterIPs'],
      [{ type: 'NodePort', ports }, 'spec.ports[0].nodePort'],
      [{ ...balanced, allocateLoadBalancerNodePorts: false, ports }, 'spec.ports[0].nodePort'],
      [{ ...balanced, healthCheckNodePort: nodePort }, 'spec.healthCheckNodePort'],
    ];
    const alias = await tenant.service('alias', { type: 'ExternalName', externalName: 'db.example.test' });
    await settledCopy(tenant, alias);
    for (const [spec, field] of cases) {
      const metadata = { namespace: tenant.name, name: 'kv', labels: { case: tenant.name } };
      const manifest = { apiVersion: 'v1', kind: 'Service', metadata, spec: { ports: [{ port: 80 }], ...spec } };
      const patch = { spec: { type: 'ClusterIP', externalName: null, ...spec } };
      for (const write of [
        async () => world.virtual.create(manifest),
        async () => world.virtual.cluster.create(SERVICES, manifest, { dryRun: true }),
        async () => world.virtual.patch(alias, patch),
      ]) {
        const error = await write().catch((failure: unknown) => failure);
        expect(error, JSON.stringify(spec)).toMatchObject({ code: 422, reason: 'Invalid', causes: [{ field }] });
        expect(error.message).toMatch(/is already allocated$/);
        expect(error.message).not.toContain('secret-name');
      }
    }
    expect(await hostServices(tenant)).toHaveLength(2);
    await world.host.delete(theirs);
  });

  test('a Service can be made again with its own address and node port, under its name or another', async () => {
    const tenant = await newGatewayTenant(world);
    await tenant.serve();
    const web = await tenant.service('web', { type: 'NodePort' });
    await settledCopy(tenant, web);
    const replace = await tenant.kubectl(['replace', '--force', '-o=json', '-f-']).finish(JSON.stringify(web));
    expect(replace.stderr).toBe('');
    const replaced = await world.virtual.read(web);
    expect([held(replaced), held(await settledCopy(tenant, replaced))]).toEqual([held(web), held(web)]);

    await world.virtual.delete(web);
    const renamed = await tenant.service('renamed', web.spec);
    expect(held(await settledCopy(tenant, renamed))).toEqual(held(web));
    expect(await serviceEvents(world.virtual, tenant.name)).toEqual([]);
  });

  test("each update that allocates an address or a node port gets the host's", async () => {
    const tenant = await newGatewayTenant(world);
    const process = await tenant.serve();
    const external = { type: 'ExternalName', externalName: 'db.example.test' };
    const service = await tenant.service('web', { ...external, ports: [{ name: 'a', port: 80 }] });
    const { uid } = (await settledCopy(tenant, service)).metadata;
    const changes = [
      { type: 'ClusterIP', externalName: null },
      { type: 'NodePort' },
      {
        ports: [
          { name: 'a', port: 80 },
          { name: 'b', port: 81 },
        ],
      },
      { ipFamilyPolicy: 'PreferDualStack' },
      external,
      { type: 'LoadBalancer', externalName: null, externalTrafficPolicy: 'Local' },
    ];
    await tenant.writes();
    for (const spec of changes) {
      const updated = await world.virtual.patch(service, { spec });
      await expect.poll(async () => held(await tenant.copyOf(service))).toEqual(held(updated));
      const asksHost = (await tenant.writes()).host.some((write) => write.startsWith('create services'));
      expect(asksHost, JSON.stringify(spec)).toBe(spec !== external);
    }
    await expect.poll(async () => (await world.virtual.read(service)).metadata.annotations).toBeUndefined();
    expect(await hostServices(tenant)).toMatchObject([{ metadata: { uid }, spec: { externalTrafficPolicy: 'Local' } }]);
    expect(await serviceEvents(world.virtual, tenant.name)).toEqual([]);
    expect(await process.stop('SIGTERM')).toBe(0);
    await tenant.expectQuietRestart();
  });

  test('a webhook that an earlier release registered is updated once', async () => {
    const tenant = await newGatewayTenant(world);
    await (await tenant.serve()).stop('SIGTERM');
    const current = await tenant.webhook();
    await world.virtual.patch(current, [
      { op: 'replace', path: '/webhooks/0/rules/0/operations', value: ['CREATE'] },
      { op: 'remove', path: '/webhooks/0/matchConditions' },
    ]);
    await tenant.writes();
    await tenant.run();
    await expect.poll(async () => (await tenant.webhook()).webhooks).toEqual(current.webhooks);
    expect((await tenant.writes()).virtual).toEqual([`update mutatingwebhookconfigurations ${current.metadata.name}`]);
  });

  test('after kill -9 Services are still created, and the next start settles every reservation', async () => {
    const tenant = await newGatewayTenant(world);
    const [process, refused] = await Promise.all([tenant.serve(), refuseLate()]);
    const spec = { type: 'LoadBalancer', selector: { app: 'web' } };
    for (const name of ['never', 'never', 'other'])
      await expect(tenant.service(name, spec, refused)).rejects.toThrow('refused late');
    await expect(tenant.service('stored', {}, refused)).rejects.toThrow('refused late');
    await process.stop();
    const reserved = await hostServices(tenant);
    expect(reserved.map(({ spec }) => [spec.type, spec.selector])).toEqual(
      ['NodePort', 'NodePort', 'ClusterIP'].map((type) => [type, undefined]),
    );

    const { clusterIP } = reserved[2].spec;
    const stored = await tenant.service(
      'stored',
      { clusterIP },
      { annotations: { 'vcsync.io/reserved-ip': clusterIP } },
    );
    const other = await tenant.service('other', { clusterIP: '10.96.0.11' });
    const plain = await tenant.service('plain', { clusterIP: '10.96.0.12' });
    await tenant.run();
    for (const service of [stored, other, plain])
      expect(held(await settledCopy(tenant, service))).toEqual(held(service));
    expect((await tenant.copyOf(stored)).metadata.uid).toBe(reserved[2].metadata.uid);
    await expect.poll(async () => hostServices(tenant)).toHaveLength(3);
  });

  test('teardown removes the webhook and what is reserved', async () => {
    const tenant = await newGatewayTenant(world);
    const [process, refused] = await Promise.all([tenant.serve(), refuseLate()]);
    await expect(tenant.service('never', {}, refused)).rejects.toThrow('refused late');
    await process.stop();
    const webhook = async () => world.virtual.get('mutatingwebhookconfigurations', undefined, `vcsync-${tenant.name}`);
    expect([await hostServices(tenant), await webhook()]).toEqual([[expect.anything()], expect.anything()]);
    expect((await tenant.command('teardown', '--tenant', tenant.name, '--yes')).status).toBe(0);
    expect([await hostServices(tenant), await webhook()]).toEqual([[], undefined]);
  });

  test("an address or port that the tenant's cluster could not take is not offered", async () => {
    const tenant = await newGatewayTenant(world);
    tenant.entry.gateway.nodePortRange = '20000-20100';
    await tenant.serve();
    const taken = await tenant.service('kept-home', { clusterIP: '10.96.0.13' }, { labels: { case: 'none' } });
    const picks = [taken.spec.clusterIP];
    const patch = [{ op: 'add', path: '/spec/clusterIP', value: picks[0] }];
    const rule = () => (picks.pop() ? { patch } : undefined);
    await startWebhook(world.host, { resources: ['services'], operations: ['CREATE'], rule });
    const web = await tenant.service('web', { type: 'NodePort' });
    const copy = await settledCopy(tenant, web);
    expect([picks, copy.spec.clusterIP]).toEqual([[], web.spec.clusterIP]);
    // The port comes later, as it does with no gateway.
    await expect.poll(async () => held(await world.virtual.read(web))).toEqual(held(copy));
  });

  test('with another Service range, a Service keeps its own address and its author is told', async () => {
    const tenant = await newGatewayTenant(world, world.apart);
    const process = await tenant.serve();
    const metadata = { name: 'web', labels: { case: tenant.name } };
    const manifest = { apiVersion: 'v1', kind: 'Service', metadata, spec: { ports: [{ port: 80 }] } };
    const { stdout, stderr } = await tenant.kubectl(['create', '-o=json', '-f-']).finish(JSON.stringify(manifest));
    expect(stderr).toContain('Warning: vcsync: the host reserved no address');
    const web = JSON.parse(stdout);
    expect(web.spec.clusterIP).toMatch(/^10\.200\./);
    expect((await settledCopy(tenant, web)).spec.clusterIP).toMatch(/^10\.96\./);
    expect(process.output.stderr).toContain("the host's Service range");

    await expect.poll(async () => tenant.reasons(web)).toEqual([expect.stringContaining('the same Service range')]);
    const hidden = await world.apart.read(web);
    expect([hidden.spec, Object.keys(hidden.metadata.labels)]).toEqual([
      web.spec,
      ['case', 'vcsync.io/hidden-from-dns'],
    ]);
    expect(await process.stop('SIGTERM')).toBe(0);
    await tenant.expectQuietRestart();
  });
});

describe('the config', () => {
  test('rights for the kubelet API are printed only with a gateway', async () => {
    const tenant = await newGatewayTenant(world);
    expect((await tenant.command('rbac', '--user', 'u')).stdout).toContain('pods/exec');
    delete tenant.entry.gateway;
    expect((await tenant.command('rbac', '--user', 'u')).stdout).not.toMatch(/pods\/(log|exec|attach|portforward)/);
  });

  test('each fault of a gateway is named, with exit status 2', async () => {
    const tenant = await newGatewayTenant(world);
    const good = tenant.entry.gateway;
    const faults: [object, string][] = [
      [{ address: '127.0.0.1' }, 'gateway.address must be HOST:PORT'],
      [{ nodePortRange: '9-1' }, 'must be FIRST-LAST'],
      [{ address: '127.0.0.2:1' }, 'gateway.certificate is not valid for 127.0.0.2'],
      [{ key: 'missing.key' }, 'missing.key: gateway.key cannot be read'],
      [{ key: good.ca }, 'gateway.key is not the PEM private key'],
      [{ ca: world.sandbox.addFile('empty.crt', '') }, 'gateway.ca holds no PEM certificate'],
      [{ listen: `127.0.0.1:${world.kubelet.port}` }, 'EADDRINUSE'],
    ];
    for (const [change, message] of faults) {
      tenant.entry.gateway = { ...good, ...change };
      expect(await tenant.command('run')).toMatchObject({ status: 2, stderr: expect.stringContaining(message) });
    }
    tenant.config.tenants.push({ ...tenant.entry, name: 'second' });
    expect((await tenant.command('plan')).stderr).toContain('has the port of tenants[0].gateway.listen');
  });
});
