import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { authorityFiles, derivedFiles } from '../../src/release/credentials.js';
import { dialTcp, EtcdClient } from '../../src/release/etcd/client.js';
import { freePort } from '../../src/sandbox/ports.js';
import { findPrograms } from '../../src/sandbox/programs.js';

const IDENTITY = {
  name: 'a',
  namespace: 'tenants',
  apiHosts: ['localhost'],
  url: 'https://localhost',
  gatewayHost: 'a-gateway.tenants.svc',
  serviceCidr: '10.96.0.0/12',
  etcdLayout: '3-members',
} as const;

/** Real etcd members on loopback, with the certificates that the chart's members get. None is started yet. */
export async function newMembers(count: number) {
  const { etcd: program } = await findPrograms({ env: process.env, version: '1.34' });
  const root = mkdtempSync(join(tmpdir(), 'vcsync-etcd-'));
  const authorityData = await authorityFiles(IDENTITY, {}, Date.now());
  const validity = { nowMs: Date.now(), lifetimeMs: 3_600_000 };
  const files = await derivedFiles('control-plane', { identity: IDENTITY, authorityData, existing: {} }, validity);
  for (const [name, content] of Object.entries(files)) writeFileSync(join(root, name), content);

  const addresses: { name: string; port: number; peerPort: number }[] = [];
  while (addresses.length < count)
    addresses.push({ name: `m${addresses.length}`, port: await freePort(), peerPort: await freePort() });
  const members = addresses.map(({ name, port, peerPort }) => {
    const [url, peerUrl] = [`https://127.0.0.1:${port}`, `https://127.0.0.1:${peerPort}`];
    const dataDirectory = join(root, name);
    mkdirSync(dataDirectory);
    const endpoint = { name, host: '127.0.0.1', dial: async () => dialTcp('127.0.0.1', port) };
    let child: ChildProcess | undefined;
    const member = {
      name,
      url,
      peerUrl,
      peerPort,
      dataDirectory,
      client: new EtcdClient(endpoint, files, new AbortController().signal),
      fileBytes: () => statSync(join(dataDirectory, 'etcd/member/snap/db')).size,
      start(...flags: string[]) {
        const args = [
          `--name=${name}`,
          `--data-dir=${dataDirectory}/etcd`,
          `--listen-client-urls=${url}`,
          `--advertise-client-urls=${url}`,
          `--listen-peer-urls=${peerUrl}`,
          `--initial-advertise-peer-urls=${peerUrl}`,
          `--initial-cluster=${addresses.map((one) => `${one.name}=https://127.0.0.1:${one.peerPort}`).join()}`,
          ...['--', '--peer-'].flatMap((side) => [
            `${side}client-cert-auth`,
            `${side}trusted-ca-file=etcd-ca.crt`,
            `${side}cert-file=etcd-member.crt`,
            `${side}key-file=etcd-member.key`,
          ]),
        ];
        const env = { ETCD_UNSUPPORTED_ARCH: process.arch };
        child = spawn(program, [...args, ...flags], { cwd: root, env, stdio: ['ignore', 'ignore', 'pipe'] });
        let log = '';
        child.stderr!.on('data', (chunk: Buffer) => (log = (log + chunk.toString()).slice(-3000)));
        child.on('close', (status) => status === null || console.error(`${name} exited with ${status}:\n${log}`));
      },
      async kill() {
        if (child?.kill('SIGKILL')) await once(child, 'exit');
      },
      async loseVolume() {
        await member.kill();
        rmSync(dataDirectory, { recursive: true });
        mkdirSync(dataDirectory);
      },
      hasQuorum: async () =>
        expect.poll(async () => member.client.confirmQuorum(), { timeout: 60_000 }).toBeUndefined(),
      put: async (key: string, value: string) => member.client.call('kv/put', { key: btoa(key), value: btoa(value) }),
      get: async (key: string) =>
        atob(((await member.client.call('kv/range', { key: btoa(key) })) as any).kvs[0].value),
    };
    return member;
  });
  onTestFinished(async () => {
    for (const member of members) await member.kill();
    rmSync(root, { recursive: true });
  });
  return { members, files, pkiDirectory: root };
}

export type Member = Awaited<ReturnType<typeof newMembers>>['members'][number];

export async function startedMembers(count: number, ...flags: string[]) {
  const cluster = await newMembers(count);
  for (const member of cluster.members) member.start(...flags);
  for (const member of cluster.members) await member.hasQuorum();
  return cluster;
}
