import { X509Certificate } from 'node:crypto';
import { readFileSync, statSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { parse } from 'yaml';
import { renewCertificates } from '../../src/app/release/certificates.js';
import { filesOf, Release } from '../../src/app/release/release.js';
import { spawnVcsync, vcsync } from '../support/program.js';
import { newTenant, uniqueName, useClusters } from '../support/world.js';

const world = useClusters({ host: { serviceCidr: '10.112.16.0/20' } });
const DAY_MS = 24 * 3_600_000;
const SETTINGS = { lifetimeMs: 365 * DAY_MS, clusterDomain: 'cluster.local', names: [] };

/** A namespace with the one object of the chart that the certificates depend on. */
async function newRelease(namespace?: string) {
  const { host } = world;
  namespace ??= (await host.createNamespace(uniqueName('r'))).metadata.name as string;
  const service = await host.create({
    ...{ apiVersion: 'v1', kind: 'Service', metadata: { namespace, name: 'a-api' } },
    spec: { type: 'LoadBalancer', ports: [{ port: 443 }] },
  });
  const release = new Release(host.cluster, namespace, 'a');
  const files = async (part: string) => filesOf(await host.get('secrets', namespace, `a-${part}`));
  return {
    ...{ namespace, service, files },
    certificate: async (part: string, stem: string) => new X509Certificate((await files(part))[`${stem}.crt`]!),
    renewIn: async (days: number) => renewCertificates(release, SETTINGS, Date.now() + days * DAY_MS),
    command: async (command: string, ...args: string[]) =>
      vcsync([command, 'a', '-n', namespace, '--kubeconfig', host.plane.kubeconfig, ...args]),
  };
}

describe('certificates', () => {
  it("are made once, for the Service's address and the host's range", async () => {
    const { command, files, certificate, service, namespace } = await newRelease();
    const args = ['--url=https://a.example.com', '--name=192.0.2.1', '--name=2001:db8::1'];
    expect((await command('certificates', ...args)).stdout).toBe(
      'Wrote a-authority, a-control-plane, a-syncer, a-kubeconfig.\n',
    );
    expect((await command('certificates', ...args)).stdout).toBe('Nothing is due.\n');

    expect((await files('control-plane'))['service-cidr']).toBe('10.112.16.0/20');
    expect(await world.host.list('services', namespace)).toHaveLength(1);
    const serving = await certificate('control-plane', 'apiserver');
    for (const ip of [service.spec.clusterIP, '192.0.2.1', '2001:db8::1']) expect(serving.checkIP(ip)).toBe(ip);
    for (const name of ['a.example.com', 'kubernetes.default.svc']) expect(serving.checkHost(name)).toBe(name);
    expect(Object.keys(await files('syncer')).filter((file) => file.endsWith('.key'))).toEqual([
      'client.key',
      'gateway.key',
    ]);

    expect((await command('certificates', ...args, '--name=b.example.com')).stdout).toBe('Wrote a-control-plane.\n');
  });

  it('are made by the built program as soon as the Service is there', async () => {
    const { name } = (await world.host.createNamespace(uniqueName('r'))).metadata;
    const keeper = spawnVcsync(['certificates', 'a', '-n', name, '--keep'], {
      KUBECONFIG: world.host.plane.kubeconfig,
    });
    await expect.poll(() => keeper.output.stderr).toContain('the host has no Service a-api yet');
    await newRelease(name);
    await expect.poll(() => keeper.output.stderr).toContain('certificates written');
    expect(keeper.output.stderr).not.toContain('BEGIN');
    expect(await keeper.stop('SIGTERM')).toBe(0);
  });

  it('are renewed at two thirds of their life, and an authority keeps its key', async () => {
    const { renewIn, certificate, files } = await newRelease();
    await renewIn(0);
    const [firstCa, firstRoots] = [await certificate('authority', 'ca'), await files('authority')];
    expect(await renewIn(240)).toEqual([]);
    expect(await renewIn(245)).toEqual(['a-control-plane', 'a-syncer', 'a-kubeconfig']);

    expect(await renewIn(2500)).toContain('a-authority');
    expect(Date.parse((await certificate('syncer', 'ca')).validTo)).toBeGreaterThan(Date.now() + 6000 * DAY_MS);
    const admin = await certificate('kubeconfig', 'admin');
    expect([admin.checkIssued(firstCa), admin.verify(firstCa.publicKey)]).toEqual([true, true]);
    expect((await files('authority'))['service-accounts.key']).toBe(firstRoots['service-accounts.key']);
  });

  it('that are damaged are replaced, but never an authority, nor a Secret of another', async () => {
    const { command, namespace } = await newRelease();
    await command('certificates');
    const edit = async (name: string, patch: object) =>
      world.host.patch(await world.host.get('secrets', namespace, name), patch);

    await edit('a-syncer', { stringData: { 'client.key': 'scrambled' } });
    expect((await command('certificates')).stdout).toBe('Wrote a-syncer.\n');
    await edit('a-syncer', { metadata: { labels: null } });
    expect(await command('certificates')).toMatchObject({ status: 1, stderr: expect.stringContaining('is not ours') });
    await edit('a-authority', { stringData: { 'ca.crt': 'scrambled' } });
    expect(await command('certificates')).toMatchObject({ status: 1, stderr: expect.stringContaining('restore it') });
  });
});

describe('connect', () => {
  it("uses a load balancer's address or the one that is given, and writes a private file", async () => {
    const { command, service } = await newRelease();
    expect((await command('connect')).stderr).toContain('a has no certificates yet');
    await command('certificates');
    expect((await command('connect')).stderr).toContain('the control plane of a is not running');

    await world.host.setStatus(service, { loadBalancer: { ingress: [{ ip: '192.0.2.9' }] } });
    expect(parse((await command('connect')).stdout).clusters[0].cluster).toMatchObject({
      server: 'https://192.0.2.9',
      'tls-server-name': 'kubernetes',
    });
    const file = world.sandbox.addFile(uniqueName('kubeconfig'), '');
    expect(await command('connect', '--server=https://a.example.com:6443/', '--write', file)).toMatchObject({
      status: 0,
      stdout: '',
    });
    expect(parse(readFileSync(file, 'utf8')).clusters[0].cluster.server).toBe('https://a.example.com:6443');
    expect(statSync(file).mode & 0o777).toBe(0o600);
  });

  it.each([
    [['connect', 'a'], 1, 'has no release a'],
    [['connect', '../a'], 2, 'cannot be the name of a release'],
    [['connect', 'a', '--port=http'], 2, '--port: must be a number'],
    [['connect', 'a', '--server=a.example.com'], 2, '--server: must be a URL'],
    [['certificates', 'a', '--lifetime-days=0'], 2, '--lifetime-days: must be more than 0'],
    [['certificates', 'a', '--service-cidr=10.0.0.0'], 2, '--service-cidr: must be like'],
  ])('%j exits %i', async (args, status, words) => {
    const result = await vcsync(args, { env: { KUBECONFIG: world.host.plane.kubeconfig } });
    expect(result).toMatchObject({ status, stdout: '', stderr: expect.stringContaining(words) });
  });
});

it('cleanup deletes nothing while the release is installed, and the authorities only when it is told to', async () => {
  const { host, sandbox } = world;
  const { name, file } = await newTenant({
    host,
    virtual: { ...host, createNamespace: async () => Promise.resolve() },
    sandbox,
  });
  await (await newRelease(name)).command('certificates');
  const labels = { app: 'a' };
  const syncer = await host.create({
    ...{ apiVersion: 'apps/v1', kind: 'Deployment', metadata: { namespace: name, name: 'a-syncer' } },
    spec: {
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { containers: [{ name: 'a', image: 'a' }] } },
    },
  });
  const leftBy = async (...args: string[]) => {
    expect((await vcsync(['cleanup', 'a', '-c', file(), '--tenant', name, ...args])).status).toBe(0);
    return (await host.list('secrets', name)).map(({ metadata }) => metadata.name);
  };

  expect(await leftBy('--delete-data')).toHaveLength(4);
  await host.delete(syncer);
  expect(await leftBy()).toEqual(['a-authority']);
  expect(await leftBy('--delete-data')).toEqual([]);
});
