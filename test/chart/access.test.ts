import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { scratchDirectory, writeScript } from '../sandbox/fixtures.js';
import { useClusters } from '../support/world.js';
import { named, NAMESPACE, render } from './helm.js';

const world = useClusters({ host: {} });
const ingress = { enabled: true, host: 'a.example.com' };
const tlsRoute = { enabled: true, host: 'b.example.com', parentRefs: [{ name: 'shared', namespace: 'gateways' }] };

const certificatesIn = (objects: any[]) =>
  named(objects, 'Deployment', 'team-a-certificates').spec.template.spec.containers[0];
const namesIn = (objects: any[]) => certificatesIn(objects).args.filter((arg: string) => /^--(url|name)=/.test(arg));

it.each([
  ['by default', {}],
  ['without their values', { controlPlane: { ingress: null, tlsRoute: null }, podMonitor: null }],
])('the chart has no Ingress, TLSRoute or PodMonitor %s', async (_, values) => {
  const objects = await render(values);
  expect(objects.filter(({ kind }) => /Ingress|TLSRoute|PodMonitor/.test(kind))).toEqual([]);
  expect(namesIn(objects)).toEqual([]);
});

it('the Ingress passes TLS through, gives the URL, and changes no Pod but that of the certificates', async () => {
  const objects = await render({ controlPlane: { ingress: { ...ingress, className: 'edge', annotations: { a: 1 } } } });
  await world.host.createNamespace(NAMESPACE);
  const { metadata, spec } = await world.host.create(named(objects, 'Ingress', 'team-a-api'));
  expect(metadata.annotations).toMatchObject({ 'nginx.ingress.kubernetes.io/ssl-passthrough': 'true', a: '1' });
  const backend = { service: { name: 'team-a-api', port: { name: 'https' } } };
  expect(spec).toMatchObject({
    ingressClassName: 'edge',
    rules: [{ host: ingress.host, http: { paths: [{ backend }] } }],
  });
  expect(namesIn(objects)).toEqual(['--url=https://a.example.com', '--name=a.example.com']);
  const others = (all: any[]) =>
    all.filter((object) => object.kind !== 'Ingress' && object.metadata.name !== 'team-a-certificates');
  expect(others(objects)).toEqual(others(await render({})));
});

it("controlPlane.url wins over the routes' names, which are still in the certificate", async () => {
  const objects = await render({ controlPlane: { ingress, tlsRoute, url: 'https://b.example.com:8443' } });
  expect(namesIn(objects)).toEqual([
    '--url=https://b.example.com:8443',
    '--name=a.example.com',
    '--name=b.example.com',
  ]);
});

it.each([
  ['v1alpha2', '', ['v1', 'v1/HTTPRoute']],
  ['v1', '', ['v1alpha3/TLSRoute', 'v1/TLSRoute']],
  ['v1alpha3', 'gateway.networking.k8s.io/v1alpha3', ['v1/TLSRoute']],
])('the TLSRoute is %s for the value %j on a host with %j', async (version, apiVersion, served) => {
  const flags = served.map((api) => `--api-versions=gateway.networking.k8s.io/${api}`);
  const objects = await render({ controlPlane: { tlsRoute: { ...tlsRoute, apiVersion } } }, 'team-a', ...flags);
  expect(named(objects, 'TLSRoute', 'team-a-api')).toMatchObject({
    apiVersion: `gateway.networking.k8s.io/${version}`,
    spec: {
      parentRefs: tlsRoute.parentRefs,
      hostnames: [tlsRoute.host],
      rules: [{ backendRefs: [{ name: 'team-a-api', port: 443 }] }],
    },
  });
  expect(namesIn(objects)).toContain('--url=https://b.example.com');
});

it('the PodMonitor selects the syncer, and the NetworkPolicies admit Prometheus and an ingress controller', async () => {
  const objects = await render({
    controlPlane: { ingress },
    networkPolicy: { enabled: true },
    podMonitor: { enabled: true, labels: { release: 2026 }, interval: '30s' },
  });
  const { metadata, spec } = named(objects, 'PodMonitor', 'team-a-syncer');
  const { template } = named(objects, 'Deployment', 'team-a-syncer').spec;
  expect(metadata.labels).toMatchObject({ release: '2026', 'vcsync.io/release': 'team-a' });
  expect(template.metadata.labels).toMatchObject(spec.selector.matchLabels);
  expect(spec.podMetricsEndpoints).toEqual([{ port: 'metrics', interval: '30s' }]);
  expect(template.spec.containers[0].ports).toContainEqual({ name: 'metrics', containerPort: 8080 });
  expect(named(objects, 'NetworkPolicy', 'team-a-syncer').spec.ingress).toContainEqual({ ports: [{ port: 8080 }] });
  expect(named(objects, 'NetworkPolicy', 'team-a-control-plane').spec.ingress).toContainEqual({
    ports: [{ port: 6443 }],
  });
});

it.each([
  ['controlPlane.ingress.host must be a DNS name', { controlPlane: { ingress: { enabled: true } } }],
  ['controlPlane.ingress.host must be a DNS name', { controlPlane: { ingress: { ...ingress, host: '192.0.2.1' } } }],
  ['ingress/host', { controlPlane: { ingress: { ...ingress, host: 'https://a.example.com' } } }],
  ['parentRefs must name a Gateway', { controlPlane: { tlsRoute: { ...tlsRoute, parentRefs: [] } } }],
  ["needs the chart's control plane", { controlPlane: { enabled: false, ingress }, syncer: { kubeconfigSecret: 'a' } }],
])('the chart says: %s', async (words, values) => {
  await expect(render(values)).rejects.toThrow(words);
});

it("syncer.extraEnv replaces one of the chart's memory settings, and keeps the other", async () => {
  const extraEnv = [{ name: 'NODE_OPTIONS', value: '--enable-source-maps' }];
  const [syncer] = named(await render({ syncer: { extraEnv } }), 'Deployment', 'team-a-syncer').spec.template.spec
    .containers;
  expect(syncer.env).toEqual([...extraEnv, { name: 'MALLOC_ARENA_MAX', value: '1' }]);
});

describe("the certificates Pod's shell", () => {
  /** Runs it with these scripts as `vcsync` and `sleep`, in a process group of its own. */
  async function startShell(vcsync: string, sleep: string) {
    const { command, args } = certificatesIn(await render({}));
    const [, ...words] = command.slice(command.indexOf('sh'));
    const folder = scratchDirectory();
    writeScript(join(folder, 'vcsync'), `echo "$@" >>calls; ${vcsync}`);
    writeScript(join(folder, 'sleep'), sleep);
    const child = spawn('/bin/sh', [...words, ...args], { cwd: folder, env: { PATH: folder }, detached: true });
    return { child, folder, args, exited: once(child, 'exit') };
  }

  it('repeats the command, and fails when the command does', async () => {
    const { folder, args, exited } = await startShell('[ $(wc -l <calls) -lt 3 ]', 'true');
    expect(await exited).toEqual([1, null]);
    expect(readFileSync(join(folder, 'calls'), 'utf8')).toBe(`${args.join(' ')}\n`.repeat(3));
  });

  it('exits with 0 on SIGTERM, without waiting for the next check', async () => {
    const { child, folder, exited } = await startShell('true', 'touch sleeping; exec sleep 600');
    await expect.poll(() => existsSync(join(folder, 'sleeping'))).toBe(true);
    process.kill(-child.pid!, 'SIGTERM');
    expect(await exited).toEqual([0, null]);
  });
});
