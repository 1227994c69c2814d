import { beforeAll, expect, it } from 'vitest';
import { configIn, objectsIn, render, rightsOf } from '../chart/helm.js';
import { vcsync } from '../support/program.js';
import { useClusters } from '../support/world.js';
import { exampleValues, installCrds, newOperatorTenant, ownedBy } from './fixtures.js';

const world = useClusters({ host: {}, virtual: {} });

beforeAll(async () => Promise.all([installCrds(world.host), installCrds(world.virtual)]));

it.each(['cert-manager', 'external-secrets', 'prometheus'])(
  'grants what vcsync rbac prints for %s',
  async (example) => {
    const objects = await render(exampleValues(example));
    const [config] = objectsIn(configIn(objects));
    config.host = { kubeconfig: await world.host.plane.kubeconfigFor('admin', { groups: ['system:masters'] }) };
    const file = world.sandbox.addFile(`${example}.json`, JSON.stringify(config));
    const { stdout, stderr } = await vcsync(['rbac', '-c', file]);
    const needed = rightsOf(objectsIn(stdout), 'vcsync');
    expect(needed, stderr).not.toEqual([]);
    expect(rightsOf(objects, 'team-a-syncer')).toEqual(needed);
  },
);

it("lets the syncer read the host's Secrets where it mirrors none", async () => {
  const values = exampleValues('external-secrets');
  const objects = await render({ ...values, tenant: { ...values.tenant, preset: 'none' } });
  const reads = ['get', 'list', 'watch'].map((verb) => `tenants  secrets ${verb} `);
  expect(rightsOf(objects, 'team-a-syncer')).toEqual(expect.arrayContaining(reads));
});

it("pins a Certificate's issuer, and limits its names", async () => {
  const tenant = await newOperatorTenant(world, 'cert-manager');
  const source = await tenant.custom('Certificate', 'shop', {
    secretName: 'tls',
    issuerRef: { kind: 'ClusterIssuer', name: 'root' },
    commonName: 'admin',
    dnsNames: ['*.team-a.example.com', 'xteam-a.example.com', 'team-a.example.com.example.org'],
    subject: { organizations: ['system:masters'] },
    isCA: true,
    secretTemplate: { labels: { a: 'b' } },
  });
  await tenant.sync();
  expect((await tenant.copyOf(source)).spec).toEqual({
    secretName: expect.stringMatching(/^tls-/),
    issuerRef: { group: 'cert-manager.io', kind: 'ClusterIssuer', name: 'tenants' },
    commonName: 'not-allowed.invalid',
    dnsNames: ['*.team-a.example.com', 'not-allowed.invalid', 'not-allowed.invalid'],
  });
});

it("pins an ExternalSecret's store, and imports its Secret under its own name by default", async () => {
  const tenant = await newOperatorTenant(world, 'external-secrets', 'keep');
  const sourceRef = { storeRef: { kind: 'ClusterSecretStore', name: 'root' } };
  const source = await tenant.custom('ExternalSecret', 'db', {
    secretStoreRef: sourceRef.storeRef,
    data: [{ secretKey: 'key', remoteRef: { key: 'db' }, sourceRef }],
    target: { creationPolicy: 'Merge', manifest: { kind: 'Role' }, template: { metadata: { labels: { a: 'b' } } } },
  });
  await tenant.pod('web', { volumes: [{ name: 'db', secret: { secretName: 'db' } }] });
  await tenant.sync();
  const copy = await tenant.copyOf(source);
  expect(copy.spec).toEqual({
    secretStoreRef: { kind: 'ClusterSecretStore', name: 'team-a' },
    data: [{ secretKey: 'key', remoteRef: { key: 'db' } }],
    target: { name: 'db', creationPolicy: 'Owner', template: {} },
  });
  const { labels, annotations } = copy.metadata;
  const original = await tenant.hostSecret('db', { labels, annotations, ownerReferences: ownedBy(copy) });
  await tenant.sync();
  expect(await tenant.valueOf('db')).toBe('first-value');
  await tenant.expectQuietRestart();
  expect(await world.host.read(original)).toEqual(original);
});

it("confines a monitor to the tenant's own targets and Secrets", async () => {
  const tenant = await newOperatorTenant(world, 'prometheus');
  const secret = await tenant.secret('token');
  const endpoint = {
    port: 'metrics',
    authorization: { credentials: { name: 'token', key: 'key' } },
    relabelings: [{ targetLabel: '__address__', replacement: 'other.example.com' }],
    proxyUrl: 'http://other.example.com',
    honorLabels: true,
  };
  const shared = {
    selector: {},
    namespaceSelector: { any: true },
    scrapeClass: 'platform',
    podTargetLabels: ['namespace'],
  };
  const withFiles = { ...endpoint, bearerTokenFile: '/token' };
  const monitors = {
    endpoints: await tenant.custom('ServiceMonitor', 'web', {
      ...shared,
      targetLabels: ['namespace'],
      endpoints: [withFiles],
    }),
    podMetricsEndpoints: await tenant.custom('PodMonitor', 'web', { ...shared, podMetricsEndpoints: [endpoint] }),
  };
  await tenant.sync();
  const credentials = { name: (await tenant.copyOf(secret)).metadata.name, key: 'key' };
  for (const [list, monitor] of Object.entries(monitors))
    expect((await tenant.copyOf(monitor)).spec).toEqual({
      selector: { matchLabels: { 'vcsync.io/tenant': tenant.name, 'vcsync.io/namespace': tenant.name } },
      sampleLimit: 10000,
      [list]: [{ port: 'metrics', authorization: { credentials }, followRedirects: false }],
    });
});
