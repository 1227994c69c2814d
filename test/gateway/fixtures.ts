import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { createAuthority, type InMemoryAuthority } from '../../src/pki/in-memory-authority.js';
import type { KeyPair } from '../../src/pki/issuer.js';
import { freePort } from '../../src/sandbox/ports.js';
import { findPrograms } from '../../src/sandbox/programs.js';
import { startSandbox, type Sandbox } from '../../src/sandbox/sandbox.js';
import { apiOf, type Api } from '../support/api.js';
import { uniqueName } from '../support/world.js';
import { newWorkloads } from '../workloads/fixtures.js';
import { startKubelet } from './kubelet-stand-in.js';

export const CLIENT_NAME = 'kube-apiserver-kubelet-client';
/** So small that addresses picked on each side by chance would clash. */
const RANGE = '10.96.0.0/25,fd00:10:96::/112';

export interface World {
  sandbox: Sandbox;
  host: Api;
  virtual: Api;
  /** A tenant's cluster of the oldest version, whose Service range is not the host's. */
  apart: Api;
  kubectl: string;
  kubelet: Awaited<ReturnType<typeof startKubelet>>;
  authority: InMemoryAuthority;
  client: KeyPair;
  port: number;
}

/** The flags that docs/reference/gateway.md gives. */
function flagsFor({ sandbox, authority, client, port }: World) {
  const file = (name: string, content: string | object) =>
    sandbox.addFile(name, typeof content === 'string' ? content : JSON.stringify(content));
  const user = { 'client-certificate': file('c.crt', client.certPem), 'client-key': file('c.key', client.keyPem) };
  const users = [{ name: `127.0.0.1:${port}`, user }];
  const apiVersion = 'apiserver.config.k8s.io/v1';
  const kubeConfigFile = file('webhook.kubeconfig', { apiVersion: 'v1', kind: 'Config', users });
  const configuration = { apiVersion, kind: 'WebhookAdmissionConfiguration', kubeConfigFile };
  const plugins = [{ name: 'MutatingAdmissionWebhook', configuration }];
  return [
    `--kubelet-client-certificate=${user['client-certificate']}`,
    `--kubelet-client-key=${user['client-key']}`,
    `--kubelet-certificate-authority=${file('ca.crt', authority.caPem)}`,
    `--admission-control-config-file=${file('admission.yaml', { apiVersion, kind: 'AdmissionConfiguration', plugins })}`,
  ];
}

export function useWorld(): World {
  const world = {} as World;
  beforeAll(async () => {
    const programs = await findPrograms({ env: process.env, version: '1.34' });
    const oldest = await findPrograms({ env: process.env, version: '1.30' });
    const sandbox = await startSandbox({ programs });
    const authority = await createAuthority('gateway');
    Object.assign(world, { sandbox, authority, kubectl: programs.kubectl, kubelet: await startKubelet() });
    Object.assign(world, { client: await authority.issueClient(CLIENT_NAME), port: await freePort() });
    const flags = flagsFor(world);
    const add = async (options: Parameters<Sandbox['addCluster']>[0]) => apiOf(await sandbox.addCluster(options));
    [world.host, world.virtual, world.apart] = await Promise.all([
      add({ name: 'host', serviceCidr: RANGE, flags: ['--kubelet-preferred-address-types=InternalIP'] }),
      add({ name: 'virtual', serviceCidr: RANGE, flags }),
      add({ name: 'apart', serviceCidr: '10.200.0.0/24', flags, programs: oldest }),
    ]);
    const node = await world.host.create({ apiVersion: 'v1', kind: 'Node', metadata: { name: 'node-1' } });
    await world.host.setStatus(node, {
      addresses: [
        { type: 'Hostname', address: 'localhost' },
        { type: 'InternalIP', address: '127.0.0.1' },
      ],
      daemonEndpoints: { kubeletEndpoint: { Port: world.kubelet.port } },
    });
  });
  afterAll(async () => {
    const { host, virtual, apart, kubelet, sandbox } = world as Partial<World>;
    for (const api of [host, virtual, apart]) api?.cluster.close();
    kubelet?.stop();
    await sandbox?.stop();
  });
  return world;
}

/** A tenant with a gateway at the world's one port, so only one runs at a time. */
export async function newGatewayTenant(world: World, virtual = world.virtual) {
  const tenant = await newWorkloads({ ...world, virtual });
  const { certPem, keyPem, caPem } = await world.authority.issueServing();
  const file = (content: string) => world.sandbox.addFile(`${uniqueName('gateway')}.pem`, content);
  const address = `127.0.0.1:${world.port}`;
  tenant.entry.gateway = { listen: address, address, certificate: file(certPem), key: file(keyPem), ca: file(caPem) };
  const webhook = async () => virtual.get('mutatingwebhookconfigurations', undefined, `vcsync-${tenant.name}`);
  onTestFinished(async () => {
    const nodes = await virtual.list('nodes');
    for (const object of [await webhook(), ...nodes].filter(Boolean)) await virtual.delete(object);
  });
  return Object.assign(tenant, {
    webhook,
    /** Starts `run`, and waits until the API server has taken up the webhook. */
    async serve() {
      const process = await tenant.run();
      await expect.poll(webhook).toBeDefined();
      // No Service can have this port, so the create fails on both sides and leaves only a line in the log.
      const isAsked = async () => {
        await tenant.service('canary', { ports: [{ port: 70_000 }] }).catch(() => undefined);
        return process.output.stderr.includes('/canary');
      };
      await expect.poll(isAsked).toBe(true);
      return process;
    },
    /** Starts real kubectl on the tenant's cluster. */
    kubectl(args: string[], env: NodeJS.ProcessEnv = {}) {
      const where = ['--kubeconfig', virtual.plane.kubeconfig, '-n', tenant.name];
      const child = spawn(world.kubectl, [...where, ...args], { env: { HOME: world.sandbox.directory, ...env } });
      const output = { stdout: '', stderr: '' };
      child.stdout.setEncoding('utf8').on('data', (text: string) => (output.stdout += text));
      child.stderr.setEncoding('utf8').on('data', (text: string) => (output.stderr += text));
      child.stdin.on('error', () => undefined);
      onTestFinished(() => void child.kill());
      const closed = once(child, 'close');
      const finish = async (input = '') => {
        child.stdin.end(input);
        return { status: (await closed)[0], ...output };
      };
      return { child, output, finish };
    },
  });
}
