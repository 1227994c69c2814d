import { once } from 'node:events';
import { existsSync, mkdtempSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { connect as connectSocket, createServer, type AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { afterAll, describe, expect, it, onTestFinished } from 'vitest';
import { parse } from 'yaml';
import { connect } from '../../src/kube/client/connect.js';
import { ensureAuthority, issueCertificate } from '../../src/pki/issuer.js';
import { freePort } from '../../src/sandbox/ports.js';
import { spawnVcsync, vcsync } from '../support/program.js';
import { uniqueName, useClusters } from '../support/world.js';
import { named, render } from './helm.js';

const HOUR_MS = 3_600_000;
const validity = { nowMs: Date.now(), lifetimeMs: 24 * HOUR_MS };
const authority = await ensureAuthority('a', undefined, validity);
const folder = mkdtempSync(join(tmpdir(), 'vcsync-connect-test-'));
const servingFile = join(folder, 'serving.pem');
afterAll(() => rmSync(folder, { recursive: true }));

/** Replaces the API server's certificate, as the kubelet does some time after the Secret has changed. */
async function serve(...hosts: string[]) {
  const subject = { commonName: 'kube-apiserver', hosts: ['kubernetes', ...hosts] };
  const { certPem, keyPem } = await issueCertificate(subject, authority, validity);
  writeFileSync(`${servingFile}.new`, certPem + keyPem);
  renameSync(`${servingFile}.new`, servingFile);
}
await serve();

// One API server is both the host and the tenant cluster.
const world = useClusters({
  server: {
    flags: [
      `--tls-sni-cert-key=${servingFile},${servingFile}:kubernetes,localhost`,
      '--service-account-max-token-expiration=48h',
      '--service-node-port-range=1024-65535',
    ],
  },
});
const serverPort = () => Number(new URL(world.server.plane.url).port);

/** A namespace with the objects of a release that `connect` reads. */
async function newRelease({ url, nodePort }: { url?: string; nodePort?: number } = {}) {
  const { server } = world;
  const namespace: string = (await server.createNamespace(uniqueName('r'))).metadata.name;
  const spec = { type: nodePort ? 'NodePort' : 'ClusterIP', ports: [{ port: 443, nodePort }] };
  await server.create({ apiVersion: 'v1', kind: 'Service', metadata: { namespace, name: 'a-api' }, spec });
  const { certPem, keyPem } = await server.plane.credentialsFor('admin', ['system:masters']);
  const secret = await server.create({
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { namespace, name: 'a-kubeconfig', labels: { 'vcsync.io/release': 'a' } },
    stringData: {
      'ca.crt': authority.certPem + server.plane.caPem,
      'admin.crt': certPem,
      'admin.key': keyPem,
      url: url ?? `https://a-api.${namespace}.svc`,
    },
  });
  const file = join(folder, namespace);
  const args = ['connect', 'a', '-n', namespace, '--write', file];
  const env = { KUBECONFIG: server.plane.kubeconfig };
  return {
    namespace,
    secret,
    file,
    connect: async (...more: string[]) => vcsync([...args, ...more], { env }),
    start: () => spawnVcsync(args, env),
    written: () => parse(readFileSync(file, 'utf8')),
  };
}

/** The HTTP status that a kubeconfig gets. */
async function statusOf(kubeconfig: string, path = '/api/v1/configmaps'): Promise<unknown> {
  const cluster = await connect({ label: 'a', kubeconfig, env: {} });
  try {
    await cluster.request({ method: 'GET', path });
    return 200;
  } catch (error: any) {
    return error.code ?? error.errno;
  } finally {
    cluster.close();
  }
}

describe('connect --service-account', () => {
  async function newAccount() {
    const release = await newRelease({ url: world.server.plane.url });
    const people = uniqueName('people');
    const rules = [{ apiGroups: [''], resources: ['configmaps'], verbs: ['list'] }];
    const apiVersion = 'rbac.authorization.k8s.io/v1';
    await world.server.create({ apiVersion, kind: 'ClusterRole', metadata: { name: people }, rules });
    return {
      ...release,
      people,
      binding: `vcsync:connect:${people}:ana`,
      grant: async (...more: string[]) =>
        release.connect(`--service-account=${people}/ana`, `--cluster-role=${people}`, ...more),
      lifetimeHours: () => {
        const [, claims] = release.written().users[0].user.token.split('.');
        const { exp, iat } = JSON.parse(Buffer.from(claims, 'base64url').toString());
        return (exp - iat) / 3600;
      },
    };
  }

  it('writes a token that has only that role, and that the printed commands revoke', async () => {
    const { server } = world;
    const { grant, file, written, people, binding, namespace } = await newAccount();
    const { status, stderr } = await grant();
    expect(status, stderr).toBe(0);
    expect(Object.keys(written().users[0].user)).toEqual(['token']);
    expect(stderr).not.toContain(written().users[0].user.token);
    expect(stderr).not.toContain('Warning');
    await expect.poll(async () => statusOf(file)).toBe(200);
    expect(await statusOf(file, '/api/v1/secrets')).toBe(403);

    expect(stderr).toContain(`vcsync connect a -n ${namespace} -- kubectl delete clusterrolebinding ${binding}\n`);
    await server.delete(await server.get('clusterrolebindings', undefined, binding));
    await expect.poll(async () => statusOf(file)).toBe(403);

    expect(stderr).toContain(`-- kubectl delete serviceaccount ana -n ${people}\n`);
    await server.delete(await server.get('serviceaccounts', people, 'ana'));
    const revoked = world.sandbox.addFile(uniqueName('revoked'), readFileSync(file, 'utf8'));
    await grant();
    // The API server remembers a valid token for 10 s. A new ServiceAccount of that name does not bring it back.
    await expect.poll(async () => statusOf(revoked), { timeout: 60_000 }).toBe(401);
    expect(await statusOf(file)).toBe(200);
  });

  it('asks for the given lifetime, and says so if the API server shortens it', async () => {
    const { grant, lifetimeHours } = await newAccount();
    await grant();
    expect(lifetimeHours()).toBe(24);
    expect((await grant('--expires=1h30m')).stderr).not.toContain('shortened');
    expect(lifetimeHours()).toBe(1.5);
    expect((await grant('--expires=720h')).stderr).toContain('shortened its lifetime from 2592000s to 172800s');
    expect(lifetimeHours()).toBe(48);
  });

  it('reuses its binding, and refuses a second role because earlier tokens would get it too', async () => {
    const { grant, binding, file } = await newAccount();
    await grant();
    const before = await world.server.get('clusterrolebindings', undefined, binding);
    expect((await grant()).status).toBe(0);
    rmSync(file);
    const refusal = await grant('--cluster-role=cluster-admin');
    expect(refusal).toMatchObject({ status: 1, stderr: expect.stringContaining('already has the ClusterRole') });
    expect(existsSync(file)).toBe(false);
    expect(await world.server.read(before)).toEqual(before);
  });

  it.each([
    ['has no label', { metadata: { labels: null } }],
    ['has other subjects', { subjects: [{ kind: 'User', name: 'bo' }] }],
  ])('leaves a binding alone that %s', async (_, patch) => {
    const { server } = world;
    const { grant, binding } = await newAccount();
    await grant();
    const theirs = await server.patch(await server.get('clusterrolebindings', undefined, binding), patch);
    expect(await grant()).toMatchObject({ status: 1, stderr: expect.stringContaining('so it is left alone') });
    expect(await server.read(theirs)).toEqual(theirs);
  });

  it('creates nothing for a ClusterRole that does not exist', async () => {
    const { grant, people, file } = await newAccount();
    const refusal = await grant('--cluster-role=veiw');
    expect(refusal).toMatchObject({ status: 1, stderr: expect.stringContaining('has no ClusterRole "veiw"') });
    expect(await world.server.get('namespaces', undefined, people)).toBeUndefined();
    expect(existsSync(file)).toBe(false);
  });

  it("binds nothing without a role, and warns of someone else's ServiceAccount", async () => {
    const { connect, namespace, file } = await newAccount();
    const metadata = { namespace, name: 'web' };
    const theirs = await world.server.create({ apiVersion: 'v1', kind: 'ServiceAccount', metadata });
    expect((await connect(`--service-account=${namespace}/web`)).stderr).toContain(
      'did not create this ServiceAccount',
    );
    expect(await statusOf(file)).toBe(403);
    expect(await world.server.read(theirs)).toEqual(theirs);
  });

  it.each([
    [['--cluster-role=view'], '--cluster-role: needs --service-account'],
    [['--expires=1h'], '--expires: needs --service-account'],
    [['--service-account='], 'must be NAMESPACE/NAME'],
    [['--service-account=ana'], 'must be NAMESPACE/NAME'],
    [['--service-account=a/b/c'], 'must be NAMESPACE/NAME'],
    [['--service-account=a/b', '--cluster-role='], 'must be the name of a ClusterRole'],
    [['--service-account=a/b', '--expires=24'], '--expires: has no unit'],
    [['--service-account=a/b', '--expires=5m'], 'the API server refuses other durations'],
    [['--service-account=a/b', '--expires=2000000h'], 'the API server refuses other durations'],
    [['--timeout=soon'], '--timeout: must be a duration'],
  ])('rejects %j', async (args, words) => {
    const result = await vcsync(['connect', 'a', ...args]);
    expect(result).toMatchObject({ status: 2, stdout: '', stderr: expect.stringContaining(words) });
  });
});

it('connect uses the node port of a ready node, and forwards for a command if that does not answer', async () => {
  const { server } = world;
  for (const [name, status, address] of [
    ['a-down', 'False', { type: 'ExternalIP', address: '127.0.0.2' }],
    ['b-up', 'True', { type: 'InternalIP', address: '127.0.0.1' }],
  ] as const) {
    const node = await server.create({ apiVersion: 'v1', kind: 'Node', metadata: { name } });
    await server.setStatus(node, { conditions: [{ type: 'Ready', status }], addresses: [address] });
  }
  const { connect, written, file } = await newRelease({ nodePort: serverPort() });
  expect(await connect()).toMatchObject({ status: 0, stderr: '' });
  expect(written().clusters[0].cluster).toMatchObject({ server: server.plane.url, 'tls-server-name': 'kubernetes' });
  expect(await statusOf(file)).toBe(200);

  const closed = await newRelease({ nodePort: await freePort() });
  expect((await closed.connect('--', 'true')).stderr).toMatch(/does not answer[^]*control plane of a is not running/);
});

describe('while the certificate for a new URL is still arriving, connect', () => {
  /** Passes TLS through to the API server, but only for the server name `localhost`, as an ingress controller would. */
  async function startRouter(): Promise<string> {
    const router = createServer((client) => {
      client.on('error', () => client.destroy());
      client.once('data', (hello) => {
        if (!hello.includes('localhost')) return void client.destroy();
        client.pause().unshift(hello);
        pipeline(client, connectSocket(serverPort(), '127.0.0.1'), client, () => undefined);
      });
    });
    await once(router.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void router.close());
    return `https://localhost:${(router.address() as AddressInfo).port}`;
  }

  it('waits for the URL of the present values, and uses a server name that the old certificate has', async () => {
    const url = `https://localhost:${serverPort()}`;
    const { start, namespace, secret, file, written } = await newRelease();
    const values = { controlPlane: { url: `${url}/` } };
    const deployment = named(await render(values, 'a'), 'Deployment', 'a-certificates');
    await world.server.create({ ...deployment, metadata: { ...deployment.metadata, namespace } });
    const process = start();
    await expect.poll(() => process.output.stderr).toContain(`Waiting for a certificate for ${url}.`);
    await world.server.patch(secret, { stringData: { url } });
    await expect.poll(() => existsSync(file)).toBe(true);
    expect(written().clusters[0].cluster).toMatchObject({ server: url, 'tls-server-name': 'kubernetes' });
    expect(await statusOf(file)).toBe(200);
  });

  it('waits behind a controller that routes by the server name, and writes nothing if it times out', async () => {
    const { connect, start, file, written } = await newRelease({ url: await startRouter() });
    expect(await connect('--timeout=0')).toMatchObject({ status: 1, stderr: expect.stringContaining('timed out') });
    const process = start();
    await expect.poll(() => process.output.stderr).toContain('Waiting for the API server to load its certificate');
    expect(existsSync(file)).toBe(false);
    await serve('localhost');
    // An API server that misses the change of the file reads it again within a minute.
    await expect.poll(() => existsSync(file), { timeout: 90_000 }).toBe(true);
    expect(written().clusters[0].cluster).not.toHaveProperty('tls-server-name');
    expect(await statusOf(file)).toBe(200);
  });
});

it('connect warns of a URL that does not answer, and still writes the kubeconfig', async () => {
  const url = `https://127.0.0.1:${await freePort()}`;
  const { connect, written } = await newRelease({ url });
  expect(await connect()).toMatchObject({ status: 0, stderr: expect.stringContaining('could not be checked') });
  expect(written().clusters[0].cluster.server).toBe(url);
});
