import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import type { ControlPlane } from '../../src/sandbox/control-plane.js';
import { findPrograms, type Programs } from '../../src/sandbox/programs.js';
import { request } from '../../src/sandbox/request.js';
import { type Sandbox, startSandbox } from '../../src/sandbox/sandbox.js';
import { isListening } from './fixtures.js';

const CONFIGMAPS = '/api/v1/namespaces/default/configmaps';
const SECRETS = '/api/v1/namespaces/default/secrets';
const MERGE = { method: 'PATCH', contentType: 'application/merge-patch+json' };

let programs: Programs;
let sandbox: Sandbox;
let managed: ControlPlane;
let plain: ControlPlane;

beforeAll(async () => {
  programs = await findPrograms({ env: process.env, controllerManager: true });
  sandbox = await startSandbox({ programs });
  [managed, plain] = await Promise.all([
    sandbox.addCluster({ name: 'plain-too', controllerManager: true, serviceCidr: '10.200.0.0/24' }),
    // One name is a prefix of the other, as are their keys in etcd.
    sandbox.addCluster({
      name: 'plain',
      controllerManager: ['serviceaccount-controller'],
      flags: ['--watch-cache=false'],
    }),
  ]);
});
afterAll(() => sandbox.stop());

async function clientOf(cluster: ControlPlane, user = 'admin', groups = ['system:masters']) {
  const endpoint = { url: cluster.url, caPem: cluster.caPem, ...(await cluster.credentialsFor(user, groups)) };
  return async (path: string, options?: Parameters<typeof request>[2]) => {
    const { status, text } = await request(endpoint, path, options);
    return { status, body: JSON.parse(text) };
  };
}

const named = (name: string) => ({ body: { metadata: { name } } });

test('kubectl is admin with the kubeconfig, and can get a service-account token', () => {
  const kubectl = (...args: string[]) =>
    execFileSync(programs.kubectl!, args, {
      env: { KUBECONFIG: managed.kubeconfig, HOME: sandbox.directory },
      encoding: 'utf8',
    });
  expect(kubectl('auth', 'whoami')).toMatch(/admin[^]*system:masters/);
  expect(kubectl('create', 'token', 'default').split('.')).toHaveLength(3);
});

test('a certificate names its user and groups, and gives no rights of itself', async () => {
  const api = await clientOf(plain, 'system:ü, x=y', ['devs', 'ops']);
  const review = await api('/apis/authentication.k8s.io/v1/selfsubjectreviews', { body: {} });
  expect(review.body.status.userInfo).toMatchObject({
    username: 'system:ü, x=y',
    groups: ['devs', 'ops', 'system:authenticated'],
  });
  expect((await api(CONFIGMAPS)).status).toBe(403);
});

test("one cluster refuses another's credentials", async () => {
  const foreign = await managed.credentialsFor('admin', ['system:masters']);
  expect((await request({ url: plain.url, caPem: plain.caPem, ...foreign }, CONFIGMAPS)).status).toBe(401);
});

test('a kubeconfig can point at another address', async () => {
  const path = await plain.kubeconfigFor('../someone', { server: 'https://127.0.0.1:1' });
  expect(path.startsWith(sandbox.directory)).toBe(true);
  expect(readFileSync(path, 'utf8')).toContain('server: https://127.0.0.1:1\n');
});

test('a cluster with a controller manager publishes its CA, and takes a privileged Pod at once', async () => {
  const api = await clientOf(managed);
  const containers = [{ name: 'main', image: 'none', securityContext: { privileged: true } }];
  const pod = await api('/api/v1/namespaces/default/pods', { body: { metadata: { name: 'p' }, spec: { containers } } });
  expect(pod.status).toBe(201);
  await expect
    .poll(async () => (await api(`${CONFIGMAPS}/kube-root-ca.crt`)).body.data?.['ca.crt'])
    .toBe(managed.caPem);
  await expect
    .poll(async () => (await api('/api/v1/namespaces/default/services/kubernetes')).body.spec?.clusterIP)
    .toBe('10.200.0.1');
});

test('a list of controllers runs only those', async () => {
  const api = await clientOf(plain);
  await expect.poll(async () => (await api('/api/v1/namespaces/default/serviceaccounts/default')).status).toBe(200);
  expect((await api(`${CONFIGMAPS}/kube-root-ca.crt`)).status).toBe(404);
});

test("the audit log gives one user's writes in order, with dry runs and refusals, and no reads", async () => {
  const api = await clientOf(plain, 'writer');
  const patch = { data: { greeting: 'grüß\n' } };
  await api(`${CONFIGMAPS}?dryRun=All`, named('audited'));
  await api(CONFIGMAPS, named('audited'));
  await api(CONFIGMAPS, named('audited'));
  await api(CONFIGMAPS);
  const early = await plain.writes('writer');
  await api(`${CONFIGMAPS}/audited`, { ...MERGE, body: patch });
  await api(`${CONFIGMAPS}/audited`, { method: 'DELETE', body: { dryRun: ['All'] } });
  // The server ignores this query, and really deletes.
  await api(`${CONFIGMAPS}/audited?dryRun=All`, { method: 'DELETE', body: { propagationPolicy: 'Background' } });

  const target = { resource: 'configmaps', namespace: 'default', name: 'audited' };
  const [writes, again] = await Promise.all([plain.writes('writer'), plain.writes('writer')]);
  expect(writes).toMatchObject([
    { ...target, verb: 'create', dryRun: true, code: 201 },
    { ...target, verb: 'create', dryRun: false, code: 201 },
    { ...target, verb: 'create', dryRun: false, code: 409 },
    { ...target, verb: 'patch', dryRun: false, code: 200, body: patch },
    { ...target, verb: 'delete', dryRun: true, code: 200 },
    { ...target, verb: 'delete', dryRun: false, code: 200, body: { propagationPolicy: 'Background' } },
  ]);
  expect(again).toEqual(writes);
  expect(early).toHaveLength(3);
  expect((await api(`${CONFIGMAPS}/audited`)).status).toBe(404);
  expect(await managed.writes('writer')).toEqual([]);
});

test('a write is in the log as soon as it is answered', async () => {
  const api = await clientOf(plain, 'hasty');
  for (let count = 1; count <= 20; count++) {
    await api(`${CONFIGMAPS}?dryRun=All`, named('hasty'));
    expect(await plain.writes('hasty')).toHaveLength(count);
  }
});

test('a write that the server fails to log is an error, not a short count', async () => {
  const api = await clientOf(plain, 'yaml-writer');
  const body = 'apiVersion: v1\nkind: ConfigMap\nmetadata: { name: applied }\n';
  const apply = { method: 'PATCH', contentType: 'application/apply-patch+yaml', body };
  expect((await api(`${CONFIGMAPS}/applied?fieldManager=test`, apply)).status).toBe(201);
  await expect(plain.writes('yaml-writer')).rejects.toThrow(/could not audit a write by yaml-writer to .*applied/);
  expect(await plain.writes('someone-else')).toEqual([]);
});

test("a Secret's values stay out of the audit log", async () => {
  const api = await clientOf(plain, 'discreet');
  await api(SECRETS, { body: { metadata: { name: 's' }, stringData: { key: 'first-value' } } });
  await api(`${SECRETS}/s`, { ...MERGE, body: { stringData: { key: 'second-value' } } });
  await api(`${SECRETS}/s`, { method: 'DELETE', body: { dryRun: ['All'] } });
  const writes = await plain.writes('discreet');
  expect(writes.map(({ verb, dryRun, body }) => [verb, dryRun, body])).toEqual([
    ['create', false, undefined],
    ['patch', false, undefined],
    ['delete', true, undefined],
  ]);
  const log = execFileSync('sh', ['-c', 'cat state-*/clusters/plain/audit.log'], { cwd: sandbox.directory }).toString();
  expect(log).toContain('discreet');
  expect(log).not.toMatch(new RegExp(`first-value|second-value|${btoa('first-value')}`));
});

test('compaction expires an old resource version', async () => {
  const api = await clientOf(plain);
  const old = (await api(CONFIGMAPS, named('before'))).body.metadata.resourceVersion;
  await api(CONFIGMAPS, named('after'));
  const path = `${CONFIGMAPS}?resourceVersion=${old}&resourceVersionMatch=Exact`;
  expect((await api(path)).status).toBe(200);
  await sandbox.compact();
  await sandbox.compact();
  expect((await api(path)).status).toBe(410);
});

test('a restart keeps the data, and a wipe empties that cluster alone', async () => {
  const [api, neighbour] = [await clientOf(plain, 'keeper'), await clientOf(managed)];
  const { uid } = (await api(CONFIGMAPS, named('kept'))).body.metadata;
  const identity = (await api('/api/v1/namespaces/kube-system')).body.metadata.uid;
  await neighbour(CONFIGMAPS, named('kept'));

  await plain.stop();
  expect(await isListening(plain.url)).toBe(false);
  expect(await plain.writes('keeper')).toHaveLength(1);
  await Promise.all([plain.start(), plain.start()]);
  expect((await api(`${CONFIGMAPS}/kept`)).body.metadata.uid).toBe(uid);

  await plain.wipe();
  expect((await api(`${CONFIGMAPS}/kept`)).status).toBe(404);
  expect((await api('/api/v1/namespaces/kube-system')).body.metadata.uid).not.toBe(identity);
  expect((await neighbour(`${CONFIGMAPS}/kept`)).status).toBe(200);
  expect(await plain.writes('keeper')).toHaveLength(1);
});

test('a reset returns to a backup with no restart, however much was stored since, and forgets the writes', async () => {
  const api = await clientOf(plain, 'filler');
  const { metadata } = (await api(CONFIGMAPS, named('earlier'))).body;
  const backup = await plain.backUp();
  await api(`${CONFIGMAPS}/earlier`, { ...MERGE, body: { data: { a: 'changed' } } });
  // More than etcd gives in one answer, with names on both sides of the key that stays.
  for (const name of ['a', 'earlie', 'earlier-2', 'y', 'z'])
    await api(CONFIGMAPS, { body: { metadata: { name }, data: { a: 'x'.repeat(1_000_000) } } });

  await plain.resetTo(backup);
  const { items } = (await api(CONFIGMAPS)).body;
  expect(items.map((one: any) => [one.metadata.uid, one.data])).toEqual([[metadata.uid, undefined]]);
  await api(CONFIGMAPS, named('later'));
  expect(await plain.writes('filler')).toMatchObject([{ name: 'later' }]);
});

test('SIGTERM stops a cluster too, and no stop counts as a crash', async () => {
  await plain.stop('SIGTERM');
  expect(await isListening(plain.url)).toBe(false);
  expect(await Promise.race([sandbox.crashed, Promise.resolve('none')])).toBe('none');
});

test("a failed start shows the server's log, and frees the name", async () => {
  const add = () => sandbox.addCluster({ name: 'broken', flags: ['--no-such-flag'] });
  await expect(add()).rejects.toThrow(/kube-apiserver of broken exited with status 1[^]*unknown flag: --no-such-flag/);
  await expect(add()).rejects.toThrow('unknown flag');
});

test('a bad or repeated name, or a missing controller manager, is refused', async () => {
  await expect(sandbox.addCluster({ name: '../up' })).rejects.toThrow('not a DNS label');
  await expect(sandbox.addCluster({ name: 'plain' })).rejects.toThrow('already has a cluster called plain');
  await expect(
    sandbox.addCluster({ name: 'x', controllerManager: true, programs: { ...programs, controllerManager: undefined } }),
  ).rejects.toThrow('needs kube-controller-manager');
});
