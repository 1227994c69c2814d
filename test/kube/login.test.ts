import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { connect, createServer } from 'node:tls';
import { describe, expect, it, onTestFinished } from 'vitest';
import type { Cluster } from '../../src/kube/client/cluster.js';
import { explainError, KubeconfigError } from '../../src/kube/errors.js';
import { createAuthority } from '../../src/pki/in-memory-authority.js';
import { vcsync } from '../support/program.js';
import { core, failureOf, kubeconfigOf, newNamespace, open, scratch, useBench } from './fixtures.js';
import { createChain } from './intermediate-ca.js';
import { startTunnel } from './tunnels.js';

const bench = useBench();

async function userInfo(cluster: Cluster) {
  const path = '/apis/authentication.k8s.io/v1/selfsubjectreviews';
  return ((await cluster.request({ method: 'POST', path, body: {} })) as any).status.userInfo;
}

const whoIs = async (cluster: Cluster) => (await userInfo(cluster)).username.split(':').at(-1);

async function tokenFor(name: string): Promise<string> {
  const metadata = { namespace: await newNamespace(bench.admin), name };
  await bench.admin.create(core('ServiceAccount'), { apiVersion: 'v1', kind: 'ServiceAccount', metadata });
  const request = { apiVersion: 'authentication.k8s.io/v1', kind: 'TokenRequest', metadata, spec: {} };
  return ((await bench.admin.create(core('ServiceAccount'), request, { subresource: 'token' })) as any).status.token;
}

async function certificateFor(name: string, groups?: string[]) {
  const { certPem, keyPem } = await bench.plane.credentialsFor(name, groups);
  return { 'client-certificate-data': btoa(certPem), 'client-key-data': btoa(keyPem) };
}

function setUp() {
  const { directory, write } = scratch();
  const server = { server: bench.plane.url, 'certificate-authority-data': btoa(bench.plane.caPem) };
  const save = (user: object, cluster: object = {}) => write('config', kubeconfigOf({ ...server, ...cluster }, user));
  return { directory, write, save, login: (user: object, cluster?: object) => open(save(user, cluster)) };
}

describe('credentials in files', () => {
  it('reads a certificate, its key and the CA from beside the kubeconfig', async () => {
    const { write, login } = setUp();
    const { certPem, keyPem } = await bench.plane.credentialsFor('ann');
    write('ann.crt', certPem.replaceAll('\n', '\r\n'));
    write('ann.key', keyPem);
    write('ca.crt', bench.plane.caPem);
    const trust = { 'certificate-authority-data': undefined, 'certificate-authority': 'ca.crt' };
    expect(await whoIs(await login({ 'client-certificate': 'ann.crt', 'client-key': './ann.key' }, trust))).toBe('ann');
  });

  it('takes a token, also from an oidc auth-provider', async () => {
    const token = await tokenFor('bot');
    expect(await whoIs(await setUp().login({ token }))).toBe('bot');
    expect(await whoIs(await setUp().login({ 'auth-provider': { name: 'oidc', config: { 'id-token': token } } }))).toBe(
      'bot',
    );
  });

  it('sends a name and password as basic authentication', async () => {
    const proxied = { server: bench.proxy.url, 'certificate-authority-data': btoa(bench.proxy.caPem) };
    await whoIs(await setUp().login({ username: 'ann', password: 'open' }, proxied));
    expect(bench.proxy.requests()[0]?.headers.authorization).toBe(`Basic ${btoa('ann:open')}`);
  });

  it('explains a refused token without showing it, and picks up a rotated token file', async () => {
    const { write, login } = setUp();
    write('token', 'expired-token\n');
    const cluster = await login({ tokenFile: 'token' });
    expect(explainError(await failureOf(whoIs(cluster)))).toBe(
      'the host refused the credential (401); renew the token or certificate in its kubeconfig',
    );
    write('token', `${await tokenFor('rotated')}\n`);
    expect(await whoIs(cluster)).toBe('rotated');
  });

  it('picks up a renewed kubeconfig, but not one that is for another server', async () => {
    const { save, login } = setUp();
    const cluster = await login({ token: 'expired' });
    save(await certificateFor('elsewhere'), { server: bench.proxy.url });
    await expect(whoIs(cluster)).rejects.toMatchObject({ code: 401 });
    save(await certificateFor('renewed'));
    expect(await whoIs(cluster)).toBe('renewed');
  });

  it('impersonates a user, with groups and extras', async () => {
    const as = { as: 'zoë', 'as-uid': '7', 'as-groups': ['a', 'b'], 'as-user-extra': { 'example.io/scope': ['x'] } };
    const cluster = await setUp().login({ ...(await certificateFor('root', ['system:masters'])), ...as });
    expect(await userInfo(cluster)).toEqual({
      username: 'zoë',
      uid: '7',
      groups: ['a', 'b', 'system:authenticated'],
      extra: { 'example.io/scope': ['x'] },
    });
  });

  it("uses a Pod's service account before KUBECONFIG, unless kubectl's order is asked for", async () => {
    const { directory, write } = setUp();
    write('token', await tokenFor('pod'));
    write('ca.crt', bench.plane.caPem);
    write('namespace', 'ours');
    const pod = { KUBERNETES_SERVICE_HOST: '127.0.0.1', KUBERNETES_SERVICE_PORT: new URL(bench.plane.url).port };
    const options = { env: { ...pod, KUBECONFIG: bench.plane.kubeconfig }, serviceAccountDirectory: directory };
    const cluster = await open(undefined, options);
    expect([await whoIs(cluster), cluster.defaultNamespace]).toEqual(['pod', 'ours']);
    expect(await whoIs(await open(undefined, { ...options, prefer: 'kubeconfig' }))).toBe('admin');
    expect(await whoIs(await open(undefined, { ...options, env: pod, prefer: 'kubeconfig' }))).toBe('pod');
  });
});

describe('exec plugins', () => {
  /** A plugin that notes each run, and prints the next of these statuses. */
  async function withPlugin(...statuses: object[]) {
    const { directory, write, login } = setUp();
    const log = write('runs', '');
    const script = `#!${process.execPath}
      const fs = require('node:fs');
      const run = fs.readFileSync(process.env.LOG, 'utf8').split('\\n').length - 1;
      fs.appendFileSync(process.env.LOG, process.env.KUBERNETES_EXEC_INFO + '\\n');
      console.log(JSON.stringify({ kind: 'ExecCredential', status: JSON.parse(process.argv[2])[run] }));`;
    write('plugin.cjs', script, 0o755);
    const exec = {
      apiVersion: 'client.authentication.k8s.io/v1',
      command: './plugin.cjs',
      args: [JSON.stringify(statuses)],
      env: [{ name: 'LOG', value: log }],
      provideClusterInfo: true,
    };
    const runs = () => readFileSync(join(directory, 'runs'), 'utf8').split('\n').slice(0, -1);
    return { cluster: await login({ exec }), runs };
  }

  it('runs once for many requests, when first needed, and is told of the cluster', async () => {
    const { cluster, runs } = await withPlugin({ token: await tokenFor('bot') });
    expect(runs()).toEqual([]);
    expect(await Promise.all([1, 2, 3].map(() => whoIs(cluster)))).toEqual(['bot', 'bot', 'bot']);
    expect(runs().map((line) => JSON.parse(line))).toMatchObject([
      {
        apiVersion: 'client.authentication.k8s.io/v1',
        spec: { interactive: false, cluster: { server: bench.plane.url } },
      },
    ]);
  });

  it('runs again, once, after a 401', async () => {
    const { cluster, runs } = await withPlugin({ token: 'revoked' }, { token: await tokenFor('bot') });
    expect(await Promise.all([1, 2, 3].map(() => whoIs(cluster)))).toEqual(['bot', 'bot', 'bot']);
    expect(runs()).toHaveLength(2);
  });

  it('replaces a certificate that has expired, on a new connection', async () => {
    const [first, second] = await Promise.all(
      ['first', 'second'].map(async (name) => {
        const { certPem, keyPem } = await bench.plane.credentialsFor(name);
        return { clientCertificateData: certPem, clientKeyData: keyPem };
      }),
    );
    const { cluster } = await withPlugin({ ...first, expirationTimestamp: '2001-01-01T00:00:00Z' }, second!);
    expect([await whoIs(cluster), await whoIs(cluster), await whoIs(cluster)]).toEqual(['first', 'second', 'second']);
  });

  it.each([
    [{ command: './absent', installHint: 'Install it\nwith brew' }, /is not installed; Install it with brew$/],
    [
      {
        command: process.execPath,
        args: ['-e', `console.error('session ${'s3cr3t'.repeat(6)} expired'); process.exit(3)`],
      },
      /failed with 3 \(session … expired\); log in again/,
    ],
    [{ command: process.execPath, args: ['-p', '"s3cr3t"'] }, /printed no ExecCredential/],
  ])('says in one line why a plugin gave no credential (%#)', async (exec, expected) => {
    const error = await failureOf(whoIs(await setUp().login({ exec: { apiVersion: 'v1', ...exec } })));
    expect(error).toBeInstanceOf(KubeconfigError);
    expect(error.message).toMatch(expected);
    expect(error.message).not.toMatch(/s3cr3t|\n/);
  });
});

describe('trust', () => {
  it('refuses a certificate from another CA, unless told not to verify', async () => {
    const [user, { caPem }] = await Promise.all([certificateFor('ann'), createAuthority('other')]);
    const other = { 'certificate-authority-data': btoa(caPem) };
    expect(explainError(await failureOf(whoIs(await setUp().login(user, other))))).toMatch(
      /^the certificate of the host at .* is not trusted .*certificate-authority-data/,
    );
    expect(await whoIs(await setUp().login(user, { ...other, 'insecure-skip-tls-verify': true }))).toBe('ann');
  });

  it('picks up a kubeconfig that was renewed with the CA that the server has now', async () => {
    const [user, { caPem }] = await Promise.all([certificateFor('ann'), createAuthority('earlier')]);
    const { save, login } = setUp();
    const cluster = await login(user, { 'certificate-authority-data': btoa(caPem) });
    await expect(whoIs(cluster)).rejects.toThrow('no usable answer');
    save(user);
    expect(await whoIs(cluster)).toBe('ann');
  });

  it('checks the certificate against tls-server-name', async () => {
    const user = await certificateFor('ann');
    expect(await whoIs(await setUp().login(user, { 'tls-server-name': 'kubernetes.default.svc' }))).toBe('ann');
    const wrong = await setUp().login(user, { 'tls-server-name': 'other.example' });
    expect(explainError(await failureOf(whoIs(wrong)))).toMatch(/is for another name/);
  });

  it('says so when the context has no credential', async () => {
    expect(explainError(await failureOf(whoIs(await setUp().login({}))))).toMatch(/got no credential/);
  });
});

describe.each(['http', 'socks5'] as const)('through a proxy-url with %s', (scheme) => {
  it('keeps one tunnel alive, leaves the name to the proxy, and still verifies the server', async () => {
    const { port } = new URL(bench.plane.url);
    const { address, asked } = await startTunnel(scheme, Number(port));
    const secret = scheme === 'http' ? 'ann:open' : '';
    const through = { server: `https://localhost:${port}`, 'proxy-url': `${scheme}://${secret}@${address}` };
    const user = await certificateFor('ann');
    const cluster = await setUp().login(user, through);
    expect([await whoIs(cluster), await whoIs(cluster)]).toEqual(['ann', 'ann']);
    expect(asked).toEqual([`localhost:${port} ${secret}`.trim()]);
    const wrong = await setUp().login(user, { ...through, 'tls-server-name': 'other.example' });
    const line = explainError(await failureOf(whoIs(wrong)));
    expect(line).toMatch(/is for another name/);
    expect(line).not.toContain('ann:open');
  });
});

describe('a server whose certificate comes from an intermediate CA', () => {
  it.each([
    ['intermediate', undefined, true],
    ['root', undefined, true],
    ['leaf', undefined, true],
    ['sibling', undefined, false],
    ['intermediate', 'http', true],
    ['intermediate', 'https', true],
    ['intermediate', 'socks5', true],
    ['sibling', 'https', false],
  ] as const)('with the %s as CA and the proxy %s, is trusted: %s', async (anchor, scheme, isTrusted) => {
    const chain = await createChain();
    const serving = { cert: chain.leaf.cert + chain.intermediate.cert, key: chain.leaf.key };
    const { certPem, keyPem } = await bench.plane.credentialsFor('root', ['system:masters']);
    const upstream = { host: '127.0.0.1', port: Number(new URL(bench.plane.url).port), ca: bench.plane.caPem };
    const front = createServer(serving, (client) => {
      pipeline(client, connect({ ...upstream, cert: certPem, key: keyPem }), client, () => undefined);
    });
    await once(front.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void front.close());
    const { port } = front.address() as { port: number };
    const tunnel = scheme && (await startTunnel(scheme, port, serving));
    const kubeconfig = setUp().save(
      {},
      {
        server: `https://localhost:${port}`,
        'certificate-authority-data': btoa(chain[anchor].cert),
        'proxy-url': tunnel && `${scheme}://${tunnel.address.replace('127.0.0.1', 'localhost')}`,
      },
    );
    const flags = ['-f', '-', '--name', 'a', '--dry-run', '--kubeconfig', kubeconfig];
    const result = await vcsync(['apply', ...flags], {
      stdin: '{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}',
    });
    expect(result).toMatchObject(
      isTrusted ? { status: 0 } : { status: 1, stderr: expect.stringContaining('is not trusted') },
    );
  });
});
