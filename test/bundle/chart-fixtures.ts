import { spawn } from 'node:child_process';
import { createPrivateKey, sign, X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { createServer as createHttpServer, type RequestListener } from 'node:http';
import { createServer as createHttpsServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { createServingCertificate } from '../../src/pki/in-memory-authority.js';
import { folderOf, type Input } from './fixtures.js';
import { settings } from './kept.js';
import { helm, helmProgram } from './programs.js';

export const LOGIN = 'robot:hunter2';
/** The password above, in bcrypt. */
const HTPASSWD = 'robot:$2b$04$abcdefghijklmnopqrstuuV3duMsC0HpUex6N9qapiuOHHWkwRXVm\n';

export const loginFiles = (password = 'hunter2') => {
  const folder = folderOf({ username: '\uFEFFrobot\r\n', password: `${password}\n` });
  return { usernameFile: join(folder, 'username'), passwordFile: join(folder, 'password') };
};

/** The files of a chart with one ConfigMap, whose value is the chart's version and the value `flavour`. */
export const chartFiles = (name: string, version: string, metadata: object = {}) => ({
  'Chart.yaml': [{ apiVersion: 'v2', name, version, ...metadata }],
  'values.yaml': 'flavour: plain',
  'templates/settings.yaml': [settings('{{ .Chart.Version }} {{ .Values.flavour }}', '{{ .Chart.Name }}')],
});

type ExtraFiles = Record<string, Input | Buffer>;

async function packageChart(folder: string, name: string, version: string, files: ExtraFiles = {}) {
  await helm('package', folderOf({ ...chartFiles(name, version), ...files }), '--destination', folder);
  return join(folder, `${name}-${version}.tgz`);
}

async function listen(handler: RequestListener, tls?: { cert: string; key: string }) {
  const server = tls ? createHttpsServer(tls, handler) : createHttpServer(handler);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return `${tls ? 'https' : 'http'}://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** A static file server, with an index that Helm writes. With `isPrivate`, it has TLS and a password. */
export async function newChartRepository({ isPrivate = false, folder = folderOf({}) } = {}) {
  const { certPem, keyPem, caPem } = await createServingCertificate();
  const requests: { path: string; authorization: string | undefined }[] = [];
  const faults = { isDown: false, cutsArchives: false };
  const handler: RequestListener = ({ url: path = '', headers: { authorization } }, response) => {
    requests.push({ path, authorization });
    if (faults.isDown) return void response.writeHead(503).end();
    if (isPrivate && authorization !== `Basic ${btoa(LOGIN)}`) return void response.writeHead(401).end();
    if (!existsSync(join(folder, path))) return void response.writeHead(404).end();
    const content = readFileSync(join(folder, path));
    response.writeHead(200, { 'content-length': content.length });
    if (faults.cutsArchives && path.endsWith('.tgz')) response.write(content.subarray(0, 99), () => response.destroy());
    else response.end(content);
  };
  const url = await listen(handler, isPrivate ? { cert: certPem, key: keyPem } : undefined);
  const index = async (...flags: string[]) => helm('repo', 'index', folder, ...flags);
  const publish = async (name: string, version: string, files?: ExtraFiles) => {
    const archive = await packageChart(folder, name, version, files);
    await index();
    return archive;
  };
  return { url, folder, requests, faults, index, publish, caFile: join(folderOf({ ca: caPem }), 'ca') };
}

/** Issues the JSON Web Tokens that a registry with `auth.token` expects. */
function tokenService(certPem: string, keyPem: string): RequestListener {
  const key = createPrivateKey(keyPem);
  const alg = key.asymmetricKeyType === 'ec' ? 'ES256' : 'RS256';
  const header = { typ: 'JWT', alg, x5c: [new X509Certificate(certPem).raw.toString('base64')] };
  const access = [{ type: 'repository', name: 'charts/shop', actions: ['pull', 'push'] }];
  const claims = { iss: 'test', aud: 'registry', exp: Math.floor(Date.now() / 1000) + 3600, access };
  const signed = [header, claims].map((part) => Buffer.from(JSON.stringify(part)).toString('base64url')).join('.');
  const signature = sign('sha256', Buffer.from(signed), { key, dsaEncoding: 'ieee-p1363' }).toString('base64url');
  return ({ headers }, response) => {
    if (headers.authorization !== `Basic ${btoa(LOGIN)}`) response.writeHead(401).end();
    else response.end(JSON.stringify({ token: `${signed}.${signature}` }));
  };
}

/** Debian's `docker-registry`. It has TLS unless it is `open`. */
export async function newRegistry(login: 'open' | 'password' | 'token') {
  const { certPem, keyPem, caPem } = await createServingCertificate();
  const folder = folderOf({ cert: certPem, key: keyPem, ca: caPem, htpasswd: HTPASSWD });
  const caFile = join(folder, 'ca');
  const realm = await listen(tokenService(certPem, keyPem), { cert: certPem, key: keyPem });
  const auth = {
    open: undefined,
    password: { htpasswd: { realm: 'test', path: join(folder, 'htpasswd') } },
    token: { token: { realm, service: 'registry', issuer: 'test', rootcertbundle: caFile } },
  }[login];
  const tls = login === 'open' ? undefined : { certificate: join(folder, 'cert'), key: join(folder, 'key') };
  const http = { addr: '127.0.0.1:0', tls };
  const config = { version: '0.1', storage: { inmemory: {} }, http, auth };
  const server = spawn('docker-registry', ['serve', join(folderOf({ 'config.yml': [config] }), 'config.yml')]);
  await once(server, 'spawn').catch(() => expect.fail("this test needs Debian's package docker-registry"));
  const stop = async () => {
    if (server.kill('SIGKILL')) await once(server, 'exit');
  };
  onTestFinished(stop);
  let log = '';
  for (const stream of [server.stdout, server.stderr]) stream.on('data', (chunk) => (log += String(chunk)));
  await expect.poll(() => log).toMatch(/listening on 127/);
  const url = `oci://${/listening on ([\d.:]+)/.exec(log)![1]}/charts`;
  const flags = login === 'open' ? ['--plain-http'] : ['--ca-file', caFile, '--username=robot', '--password=hunter2'];
  const publish = async (name: string, version: string, files?: ExtraFiles) => {
    const archive = await packageChart(folderOf({}), name, version, files);
    // The token service is in this process, so Helm must not block it.
    const push = spawn(await helmProgram(), ['push', archive, url, ...flags], { stdio: 'ignore' });
    expect(await once(push, 'exit')).toEqual([0, null]);
    return archive;
  };
  return { url, caFile, publish, stop, log: () => log };
}
