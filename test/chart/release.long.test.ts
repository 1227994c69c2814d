import { X509Certificate } from 'node:crypto';
import { readFileSync, statSync } from 'node:fs';
import { get } from 'node:https';
import { describe, expect, it } from 'vitest';
import { parse } from 'yaml';
import { renewCertificates } from '../../src/release/certificates.js';
import { filesOf, Release } from '../../src/release/release.js';
import { issueCertificate } from '../../src/pki/issuer.js';
import { freePort } from '../../src/sandbox/ports.js';
import { spawnVcsync, vcsync } from '../support/program.js';
import { newTenant, uniqueName, useClusters } from '../support/world.js';
import { configIn, named, render } from './helm.js';

const world = useClusters({ host: { serviceCidr: '10.112.16.0/20' } });
const DAY_MS = 24 * 3_600_000;
const SETTINGS = { lifetimeMs: 365 * DAY_MS, clusterDomain: 'cluster.local', names: [] };

/** A namespace with the one object of the chart that the certificates depend on. */
async function newRelease(namespace?: string, name = 'a') {
  const { host } = world;
  namespace ??= (await host.createNamespace(uniqueName('r'))).metadata.name as string;
  const service = await host.create({
    ...{ apiVersion: 'v1', kind: 'Service', metadata: { namespace, name: `${name}-api` } },
    spec: { type: 'LoadBalancer', ports: [{ port: 443 }] },
  });
  const release = new Release(host.cluster, namespace, name);
  const files = async (part: string) => filesOf(await host.get('secrets', namespace, `${name}-${part}`));
  return {
    ...{ namespace, service, files },
    certificate: async (part: string, stem: string) => new X509Certificate((await files(part))[`${stem}.crt`]!),
    renewIn: async (days: number) => renewCertificates(release, SETTINGS, Date.now() + days * DAY_MS),
    command: async (command: string, ...args: string[]) =>
      vcsync([command, name, '-n', namespace, '--kubeconfig', host.plane.kubeconfig, ...args]),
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

  it('are made with --retry as soon as the Service is there, and then the command exits', async () => {
    const { name } = (await world.host.createNamespace(uniqueName('r'))).metadata;
    const args = ['certificates', 'a', '-n', name, '--retry'];
    const env = { KUBECONFIG: world.host.plane.kubeconfig };
    const first = spawnVcsync(args, env);
    await expect.poll(() => first.output.stderr).toContain('the host has no Service a-api yet');
    await newRelease(name);
    expect(await first.exited).toBe(0);
    expect(first.output.stderr).toContain('certificates written');
    expect(await vcsync(args, { env })).toMatchObject({ status: 0, stdout: '', stderr: '' });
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

describe('the gateway of a release', () => {
  type Installed = Awaited<ReturnType<typeof newRelease>>;

  /** A second release, to which these Secrets of the first were copied. */
  async function cloneOf(original: Installed, namespace: string | undefined, name: string, parts = ['authority']) {
    const clone = await newRelease(namespace, name);
    for (const part of parts) {
      const metadata = { namespace: clone.namespace, name: `${name}-${part}`, labels: { 'vcsync.io/release': name } };
      await world.host.create({ apiVersion: 'v1', kind: 'Secret', metadata, stringData: await original.files(part) });
    }
    expect((await clone.command('certificates')).status).toBe(0);
    return clone;
  }

  /** Starts it with the files that the release has now. The result gives the status for an API server's files. */
  async function startGateway(release: Installed) {
    const { host, sandbox } = world;
    const tenant = await newTenant({
      host,
      virtual: { ...host, createNamespace: async () => Promise.resolve() },
      sandbox,
    });
    const files = await release.files('syncer');
    const [certificate, key, ca] = ['gateway.crt', 'gateway.key', 'gateway-ca.crt'].map((name) =>
      sandbox.addFile(uniqueName(name), files[name]!),
    );
    const [servername, port] = [`a-gateway.${release.namespace}.svc`, await freePort()];
    tenant.entry.toHost = {};
    tenant.entry.gateway = { listen: `127.0.0.1:${port}`, address: `${servername}:10250`, certificate, key, ca };
    const run = await tenant.start();
    await expect.poll(() => run.output.stderr).toContain('gateway started');
    return async ({ 'kubelet-client.crt': cert, 'kubelet-client.key': key }: Record<string, string>) =>
      new Promise((resolve, reject) => {
        const tls = { cert, key, ca: files['gateway-ca.crt'], servername, agent: false };
        const url = `https://127.0.0.1:${port}/containerLogs/default/web/main`;
        get(url, tls, (answer) => resolve(answer.resume().statusCode)).on('error', reject);
      });
  }
  /** The caller is let in, and told that there is no such Pod. */
  const ADMITTED = 400;

  it('refuses the API server of a clone, under another name or in another namespace', async () => {
    const original = await newRelease();
    await original.command('certificates');
    const statusFor = await startGateway(original);
    expect(await statusFor(await original.files('control-plane'))).toBe(ADMITTED);
    for (const clone of [
      await cloneOf(original, original.namespace, 'b'),
      await cloneOf(original, undefined, 'a'),
      await cloneOf(original, undefined, 'a', ['authority', 'control-plane', 'syncer', 'kubeconfig']),
    ])
      expect(await statusFor(await clone.files('control-plane'))).toBe(403);
  });

  it('keeps its own client certificate of the first version at an upgrade, and refuses any other', async () => {
    const release = await newRelease();
    await release.command('certificates');
    const roots = await release.files('authority');
    const issuer = { certPem: roots['gateway-ca.crt']!, keyPem: roots['gateway-ca.key']! };
    for (const [part, stem, subject] of [
      ['control-plane', 'kubelet-client', { commonName: 'kube-apiserver-kubelet-client' }],
      ['syncer', 'gateway', { commonName: 'vcsync-gateway', hosts: [`a-gateway.${release.namespace}.svc`] }],
    ] as const) {
      const { certPem: certificate, keyPem: key } = await issueCertificate(subject, issuer, {
        ...SETTINGS,
        nowMs: Date.now(),
      });
      const stringData = { [`${stem}.crt`]: certificate, [`${stem}.key`]: key };
      await world.host.patch(await world.host.get('secrets', release.namespace, `a-${part}`), { stringData });
    }
    const old = await release.files('control-plane');

    const other = await issueCertificate({ commonName: 'kube-apiserver-kubelet-client' }, issuer, {
      ...SETTINGS,
      nowMs: Date.now(),
    });
    const oldClone = { 'kubelet-client.crt': other.certPem, 'kubelet-client.key': other.keyPem };
    const clone = await cloneOf(release, undefined, 'a', ['authority', 'control-plane', 'syncer']);

    expect((await release.command('certificates')).stdout).toBe('Wrote a-syncer.\n');
    expect((await release.command('certificates')).stdout).toBe('Nothing is due.\n');
    const callers = [old, oldClone, await clone.files('control-plane')];
    expect(await Promise.all(callers.map(await startGateway(release)))).toEqual([ADMITTED, 403, 403]);

    expect((await release.command('certificates', '--lifetime-days=30')).stdout).toContain('a-control-plane, a-syncer');
    expect((await release.command('certificates', '--lifetime-days=30')).stdout).toBe('Nothing is due.\n');
    callers.push(await release.files('control-plane'));
    expect(await Promise.all(callers.map(await startGateway(release)))).toEqual([ADMITTED, 403, 403, ADMITTED]);
    expect(await release.files('authority')).toEqual(roots);
  });
});

describe('the Job before an upgrade', () => {
  /** Runs the Job's command on the Job's config. `installed` are the values of the running release. */
  async function runJob(values: object, installed?: object) {
    const { sandbox, host } = world;
    const objects = await render(values);
    const config = atob(named(objects, 'Secret', 'team-a-check').data['config.yaml']);
    expect(config).toBe(configIn(objects));
    const paths: Record<string, string> = {
      '/etc/vcsync/config.yaml': sandbox.addFile(uniqueName('config'), config),
      '/etc/vcsync-installed/config.yaml': installed
        ? sandbox.addFile(uniqueName('config'), configIn(await render(installed)))
        : `${sandbox.directory}/absent`,
    };
    const { args } = named(objects, 'Job', 'team-a-check').spec.template.spec.containers[0];
    const local = args.map((arg: string) => arg.replace(/\/etc.*/, (path) => paths[path]!));
    return vcsync(local, { env: { KUBECONFIG: await host.plane.kubeconfigFor('no-permissions') } });
  }
  const rulesFor = (resource: string) => ({ extraRules: [{ apiGroups: [''], resources: [resource], verbs: ['get'] }] });

  it('accepts the defaults, with or without an installed config', async () => {
    expect(await runJob({})).toMatchObject({ status: 0 });
    expect(await runJob({ replicas: 2 }, {})).toMatchObject({ status: 0 });
  });

  it.each([
    ['did you mean "StatefulSet"', { replaceRules: [{ match: { kind: 'Statefulset' }, strategy: 'orphan' }] }],
    ['bundles', { tenant: { bundles: [{ name: 'coredns', source: { inline: '' } }] } }],
    ['needs mappings', { tenant: { fromHost: { secrets: {} } } }],
    ['does not serve', { tenant: { toHost: { 'widgets.example.io': {} } }, rbac: rulesFor('widgets') }],
    ['cannot be mirrored', { tenant: { toHost: { deployments: {} } }, rbac: rulesFor('deployments') }],
    ['keep the name team-a', { tenant: { name: 'other' } }],
  ])('fails, and says: %s', async (words, values) => {
    const { status, stdout } = await runJob(values, {});
    expect(stdout).toContain(words);
    expect(stdout).not.toContain('is valid');
    expect(status).toBe(2);
  });

  it('does not leave the uninstall Job with a config that it rejects', async () => {
    const objects = await render({
      replaceRules: [{ match: { kind: 'Statefulset' }, strategy: 'orphan' }],
      tenant: { fromHost: { secrets: {} }, bundles: [{ name: 'coredns', source: {} }] },
    });
    const config = atob(named(objects, 'Secret', 'team-a-cleanup').data['config.yaml']);
    const file = world.sandbox.addFile(uniqueName('config'), config);
    const env = { KUBECONFIG: world.host.plane.kubeconfig };
    expect(await vcsync(['cleanup', 'team-a', '-c', file, '--tenant=team-a'], { env })).toMatchObject({ status: 0 });
  });

  it("fails for a kubeconfig or a gateway's certificate that run rejects, but not for a cluster that is down", async () => {
    const { host, sandbox } = world;
    const tenant = await newTenant({
      host,
      virtual: { ...host, createNamespace: async () => Promise.resolve() },
      sandbox,
    });
    // The check compares the UIDs of `kube-system`, which the printed permissions do not let it read on the host.
    tenant.useHostAdmin();
    const check = async () => tenant.command('check', '--config-only');
    expect(await check()).toMatchObject({ status: 2, stdout: expect.stringContaining('is its host') });
    tenant.entry.kubeconfig = await host.plane.kubeconfigFor('a', { server: `https://127.0.0.1:${await freePort()}` });
    expect(await check()).toMatchObject({ status: 0 });
    const file = sandbox.addFile(uniqueName('empty'), '');
    Object.assign(tenant.entry, {
      context: 'absent',
      gateway: { listen: ':10250', address: 'a:10250', certificate: file, key: file, ca: file },
    });
    expect(await check()).toMatchObject({
      status: 2,
      stdout: expect.stringMatching(/absent[^]*holds no PEM certificate/),
    });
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

it("a change to the chart's Corefile leaves the Pod template of a CoreDNS that was rolled on such changes", async () => {
  const { host, sandbox } = world;
  const tenant = await newTenant({
    host,
    virtual: { ...host, createNamespace: async () => Promise.resolve() },
    sandbox,
  });
  const bundle = { ...parse(configIn(await render({}))).tenants[0].bundles[0], namespace: tenant.name };
  const earlier = {
    ...bundle,
    rollOnConfigChange: true,
    source: { inline: bundle.source.inline.replace(/^ *reload$/m, '') },
  };
  Object.assign(tenant.entry, { toHost: {}, bundles: [earlier] });
  await tenant.sync();
  const { template } = (await host.get('deployments', tenant.name, 'coredns')).spec;
  tenant.entry.bundles = [bundle];
  await tenant.sync();
  expect((await host.get('configmaps', tenant.name, 'coredns')).data.Corefile).toMatch(/^ *reload$/m);
  expect((await host.get('deployments', tenant.name, 'coredns')).spec.template).toEqual(template);
});
