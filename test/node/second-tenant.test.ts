import { X509Certificate } from 'node:crypto';
import { get } from 'node:https';
import { connect } from 'node:tls';
import { afterAll, beforeAll, expect, inject, it, onTestFinished } from 'vitest';
import {
  fetchIn,
  IDLE,
  newNamespace,
  pod,
  podSpec,
  runsOf,
  server,
  service,
  sharedTenant,
  statefulSet,
  statusWithToken,
  WITH_NODE,
} from './fixtures.js';
import type { Kubectl } from './programs.js';
import { tenantNamed, uniqueName } from './tenant.js';

const a = sharedTenant();
const b = tenantNamed(uniqueName('vcsync-b'), inject('shared').folder);
/** As OpenShift assigns them: a user that no image knows, in the root group. */
const podSecurityContext = { runAsUser: 1000680000, runAsGroup: 0, fsGroup: 1000680000 };
const VALUES = {
  podSecurityContext,
  replicas: 2,
  quota: { enabled: true },
  limitRange: { enabled: true },
  networkPolicy: { enabled: true },
};
let forwarding: Awaited<ReturnType<typeof b.connect>> | undefined;

beforeAll(async () => {
  try {
    await b.createNamespace();
    await b.install(VALUES);
    forwarding = await b.connect();
    await b.dnsIsUp();
  } catch (error) {
    console.log(await b.diagnosis());
    throw error;
  }
});
afterAll(async () => {
  await forwarding?.stop();
  await b.remove();
});

it('two tenants on one host see nothing of each other', async () => {
  const name = uniqueName('same');
  const [inA, inB] = await Promise.all([newNamespace(a, name), newNamespace(b, name)]);
  const web = (text: string) => [service('web'), pod('web', podSpec(server(`echo ${text} >/tmp/index.html`)))];
  await inA.create(...web('a'), service('only-a', { selector: { app: 'web' } }), pod('only-a', podSpec(WITH_NODE)));
  await inB.create(...web('b'));
  await Promise.all([inA.ready('web', 'only-a'), inB.ready('web')]);

  await expect.poll(async () => fetchIn(inA, 'web', 'http://only-a')).toBe('a');
  await expect.poll(async () => fetchIn(inA, 'web', `http://web.${name}`)).toBe('a');
  await expect.poll(async () => fetchIn(inB, 'web', `http://web.${name}`)).toBe('b');
  await expect(fetchIn(inB, 'web', 'http://only-a')).rejects.toThrow('bad address');
  const everything = await inB.run('get', 'all,events,nodes,pv,configmaps,secrets,endpointslices', '-A', '-o', 'json');
  expect(everything).toContain(name);
  for (const word of ['only-a', a.name]) expect(everything).not.toContain(word);

  const { clusterIP } = (await b.host.get('service', `${b.name}-api`)).spec;
  expect(
    await statusWithToken(inA, 'only-a', `https://${clusterIP}/api`, (await b.files('kubeconfig'))['ca.crt']),
  ).toBe(401);
});

it("the kubelet API refuses a call with no certificate, or with another tenant's", async () => {
  const [inA, inB] = await Promise.all([newNamespace(a), newNamespace(b)]);
  await Promise.all([inA, inB].map(async (kubectl) => kubectl.create(pod('web', podSpec(server('echo private'))))));
  await Promise.all([inA.ready('web'), inB.ready('web')]);
  const [own, other, admin] = await Promise.all([
    a.files('control-plane'),
    b.files('control-plane'),
    a.files('kubeconfig'),
  ]);

  const logs = async ({ namespace }: Kubectl, cert?: string, key?: string) => {
    // kubectl ends a forwarding whose connection is reset.
    const { port, stop } = await a.host.forward(`service/${a.name}-gateway`, 10250);
    const tls = { cert, key, ca: own['gateway-ca.crt'], servername: `${a.name}-gateway.${a.name}.svc`, agent: false };
    return new Promise((resolve) => {
      get(`https://127.0.0.1:${port}/containerLogs/${namespace}/web/main`, tls, (answer) => {
        resolve(answer.resume().statusCode);
      }).on('error', () => resolve('refused'));
    }).finally(stop);
  };
  const REFUSED = expect.toBeOneOf(['refused', 401, 403]);
  expect(await logs(inA, own['kubelet-client.crt'], own['kubelet-client.key'])).toBe(200);
  expect(await logs(inA)).toEqual(REFUSED);
  expect(await logs(inA, other['kubelet-client.crt'], other['kubelet-client.key'])).toEqual(REFUSED);
  expect(await logs(inA, admin['admin.crt'], admin['admin.key'])).toEqual(REFUSED);
  // As for any Pod that the tenant does not have.
  expect(await logs(inB, own['kubelet-client.crt'], own['kubelet-client.key'])).toBe(400);
});

it("a tenant's Pod shares the control plane's namespace, and reaches neither its etcd, its Secrets nor its Service", async () => {
  const kubectl = await newNamespace(a);
  const [plane] = await a.podsOf('control-plane');
  const volumes = [{ name: 'keys', secret: { secretName: `${a.name}-authority`, optional: true } }];
  const spec = podSpec({ ...server('true'), volumeMounts: [{ name: 'keys', mountPath: '/keys' }] }, { volumes });
  const { selector } = (await a.host.get('service', `${a.name}-api`)).spec;
  await kubectl.create({ ...pod('curious', spec), metadata: { name: 'curious', labels: selector } });
  await kubectl.ready('curious');

  expect(await kubectl.exec('curious', 'ls', '/keys')).toBe('');
  const script =
    'for port in 2379 2380 2381 6443; do nc -w 5 $0 $port </dev/null &>/dev/null && echo $port; done; true';
  expect(await kubectl.exec('curious', 'sh', '-c', script, plane.status.podIP)).toBe('6443');
  const slices = await a.host.list('endpointslices', '-l', `kubernetes.io/service-name=${a.name}-api`);
  expect(slices.flatMap(({ endpoints }) => endpoints)).toMatchObject([{ addresses: [plane.status.podIP] }]);
});

it('ssh, which git needs, runs as a user that the image does not know', async () => {
  expect(await b.host.exec(`deployment/${b.name}-syncer`, 'sh', '-c', 'id -u; ssh -G git@localhost')).toMatch(
    /^1000680000$[^]*^user git$/m,
  );
});

it('an upgrade with a config that the syncer rejects fails with the cause, and changes nothing', async () => {
  const before = await b.files('config');
  const replaceRules = [{ match: { kind: 'Statefulset' }, strategy: 'orphan' }];
  await expect(b.install({ ...VALUES, replaceRules })).rejects.toThrow(/did you mean .{1,2}StatefulSet/);
  expect(await b.files('config')).toEqual(before);
});

it('an upgrade keeps the authorities, and renewed certificates come into use with no restart', async () => {
  const kubectl = await newNamespace(b);
  await kubectl.create(pod('idle', podSpec(IDLE)));
  await kubectl.ready('idle');
  const pods = async () => b.host.list('pods', '-l', 'vcsync.io/component in (control-plane,syncer)');
  const before = { authority: await b.files('authority'), syncer: await b.files('syncer'), runs: runsOf(await pods()) };

  // Every certificate now has too long to live.
  await b.install({ ...VALUES, certificates: { lifetimeDays: 30 } });
  await expect.poll(async () => (await b.files('syncer'))['gateway.crt']).not.toBe(before.syncer['gateway.crt']);
  // A change to a Pod makes the kubelet refresh its Secrets now, and not within a minute or two.
  await b.host.run('annotate', 'pods', ...(await pods()).map(({ metadata }) => metadata.name), 'refresh=now');

  const isServed = async (
    target: string,
    port: number,
    [part, file, ca]: [string, string, string],
    servername: string,
  ) => {
    const files = await b.files(part);
    const { 'kubelet-client.crt': cert, 'kubelet-client.key': key } = await b.files('control-plane');
    const forwarded = await b.host.forward(target, port);
    const serial = await new Promise((resolve, reject) => {
      const options = { host: '127.0.0.1', port: forwarded.port, ca: files[ca], servername, cert, key };
      const socket = connect(options, () => resolve(socket.getPeerX509Certificate()?.serialNumber)).on('error', reject);
    }).finally(forwarded.stop);
    return serial === new X509Certificate(files[file]!).serialNumber;
  };
  const gatewayName = `${b.name}-gateway.${b.name}.svc`;
  await expect
    .poll(async () =>
      isServed(`service/${b.name}-api`, 443, ['control-plane', 'apiserver.crt', 'ca.crt'], 'kubernetes'),
    )
    .toBe(true);
  await expect
    .poll(async () =>
      isServed(`service/${b.name}-gateway`, 10250, ['syncer', 'gateway.crt', 'gateway-ca.crt'], gatewayName),
    )
    .toBe(true);

  // This kubeconfig is from before the upgrade. An API server cuts its connections as it takes up a client certificate.
  await expect.poll(async () => kubectl.exec('idle', 'hostname')).toBe('idle');
  expect(await b.files('authority')).toEqual(before.authority);
  expect(runsOf(await pods())).toEqual(before.runs);
});

it('an uninstall stops the Pods and keeps the data for the next install, unless it is told to delete that', async () => {
  onTestFinished(async ({ task }) => {
    if (task.result?.state === 'fail') console.log(await b.diagnosis());
  });
  const kubectl = b.in('default');
  await kubectl.create(service('db'), statefulSet('db'));
  await kubectl.rolledOut('statefulset/db');
  await kubectl.exec('db-0', 'sh', '-c', 'echo precious >/data/kept');
  const left = async () =>
    (await b.host.run('get', 'pods,services,secrets,pvc,roles', '-o', 'name')).split('\n').slice(0, -1);

  await b.uninstall();
  await expect
    .poll(left)
    .toEqual([
      `secret/${b.name}-authority`,
      ...['db-0', 'db-1', b.name].map((name) => expect.stringMatching(`^persistentvolumeclaim/data-${name}-`)),
    ]);

  await b.install({ podSecurityContext, uninstall: { deleteData: true } });
  await expect.poll(async () => fetchIn(kubectl, 'db-1', 'http://db')).toMatch(/^db-[01]$/);
  await expect.poll(async () => kubectl.exec('db-0', 'cat', '/data/kept')).toBe('precious');

  await b.uninstall();
  await expect.poll(left).toEqual([]);
});
