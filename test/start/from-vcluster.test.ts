import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { checkConfig } from '../../src/runtime/setup/setup.js';
import { conversionSchema } from '../../src/commands/vcluster/convert.js';
import { parseYaml } from '../../src/yaml/documents.js';
import { vcsync } from '../support/program.js';
import { scratch } from './files.js';

const SAMPLE = readFileSync('test/fixtures/vcluster.yaml', 'utf8');

/** Also holds the text and the JSON to say the same, and the config to be valid. */
async function convert(values: string | object) {
  const stdin = typeof values === 'string' ? values : JSON.stringify(values);
  const text = await vcsync(['from-vcluster', '-'], { stdin });
  expect(text.status, text.stderr).toBe(0);
  const { json } = await vcsync(['from-vcluster', '-', '-o', 'json'], { stdin });
  const { omitted } = conversionSchema.parse(json);
  expect(parseYaml(text.stdout, 'stdout')[0]?.value).toEqual(json.config);
  expect(text.stderr.split('\n').slice(0, -1)).toEqual(
    omitted.map(({ key, line, reason }) => `vcsync: <stdin>:${line}: ${key} is not carried over: ${reason}`),
  );
  await checkConfig(scratch().write('vcsync.yaml', text.stdout), { env: {}, signal: new AbortController().signal });
  return {
    stdout: text.stdout,
    stderr: text.stderr,
    tenants: json.config.tenants,
    omitted,
    keys: omitted.map(({ key }) => key),
  };
}

it("turns an empty file into the preset, which has vcluster's defaults", async () => {
  const { tenants, keys, stdout } = await convert('# nothing\n');
  expect([tenants, keys]).toEqual([
    [{ name: 'team-a', kubeconfig: 'team-a.kubeconfig', hostNamespace: 'team-a', preset: 'workloads' }],
    [],
  ]);
  expect(stdout).toMatch(/^# Pods are held to the baseline/m);
});

it('carries over a usual file, and lists the rest by line', async () => {
  const { tenants, omitted } = await convert(SAMPLE);
  const [tenant, host] = tenants;
  const { pods, ...toHost } = tenant.toHost;
  expect(toHost).toEqual({ ingresses: {}, secrets: { all: true }, endpoints: false, endpointslices: false });
  expect(pods.patches).toContainEqual({
    ...{ path: 'spec.initContainers[*].image', match: '^nginx:1\\.27$', replace: 'registry.example.com/nginx:1.27' },
  });
  expect(tenant.fromHost).toEqual({
    nodes: { selector: { matchLabels: { pool: 'tenants' } } },
    storageclasses: { selector: { matchLabels: { shared: 'true' } } },
    secrets: { mappings: { 'team-a/pull': 'default/pull' } },
  });
  expect(tenant.isolation).toEqual({
    force: {
      nodeSelector: { pool: 'tenants' },
      runtimeClassName: 'gvisor',
      tolerations: [
        { key: 'pool', operator: 'Equal', value: 'tenants', effect: 'NoSchedule' },
        { key: 'gpu', operator: 'Exists', effect: 'NoExecute' },
      ],
    },
  });
  expect(host).toMatchObject({ name: 'team-a-host', kubeconfig: 'host.kubeconfig', preset: 'none' });
  expect(omitted.map(({ key, line }) => `${line} ${key}`)).toEqual([
    '9 sync.toHost.namespaces',
    '23 sync.fromHost.nodes.syncBackChanges',
    '46 controlPlane',
  ]);
});

it('turns the patches of a custom resource into references and selectors', async () => {
  const patches = [
    { path: 'spec.secretName', reference: { apiVersion: 'v1', kind: 'Secret' } },
    {
      path: 'spec.issuerRef',
      reference: {
        apiVersion: 'cert-manager.io/v1',
        kind: 'Issuer',
        namePath: 'name',
        namespacePath: 'ns',
        kindPath: 'kind',
      },
    },
    { path: 'spec.selector', labels: {} },
    { path: 'spec.dnsNames[*]', expression: '"www." + value' },
    { path: 'metadata.annotations[*]', labels: {} },
  ];
  const { tenants, keys } = await convert({
    sync: { toHost: { customResources: { 'certificates.cert-manager.io/v1': { enabled: true, patches } } } },
  });
  expect(tenants[0].toHost).toEqual({
    'certificates.v1.cert-manager.io': {
      references: [
        { path: 'spec.secretName', resource: 'secret' },
        { path: 'spec.issuerRef.name', resource: 'issuer.cert-manager.io', namespaceKey: 'ns' },
      ],
      selectors: ['spec.selector'],
    },
  });
  expect(keys.map((key) => key.split('.patches')[1])).toEqual(['[1].reference.kindPath', '[3].expression', '[4]']);
});

it('makes a bundle of a chart, and names files for its credentials', async () => {
  const chart = { name: 'shop', repo: 'https://me:hunter2@charts.example.com', version: '1.x', password: 'hunter2' };
  const helm = [{ chart, release: { name: 'manifests', namespace: 'shop' }, values: 'a: "no"\nb: no', timeout: '2m' }];
  const manifestsTemplate = 'name: {{ .Release.Name }}';
  const { tenants, omitted, stdout, stderr } = await convert({
    experimental: { deploy: { vcluster: { helm, manifestsTemplate } } },
  });
  expect(tenants[0].bundles).toMatchObject([
    { name: 'template', source: { inline: 'name: team-a' } },
    { name: 'namespaces', prune: false, source: { inline: [{ metadata: { name: 'shop' } }] } },
    {
      ...{ name: 'manifests-2', namespace: 'shop', timeout: '2m' },
      source: {
        chart: {
          repository: 'https://charts.example.com',
          name: 'shop',
          version: '1.x',
          usernameFile: 'credentials/manifests-2/username',
          passwordFile: 'credentials/manifests-2/password',
        },
        helm: { releaseName: 'manifests', values: { a: 'no', b: false } },
      },
    },
  ]);
  expect(omitted.map(({ reason }) => reason.split('write them to ')[1])).toEqual([
    'credentials/manifests-2/username and credentials/manifests-2/password',
  ]);
  expect(stdout + stderr).not.toContain('hunter2');
});

it('converts OCI charts, and leaves a chart that has no repository to a folder', async () => {
  const helm = [
    { chart: { name: 'a', repo: 'oci://example.com/charts', insecure: true } },
    { chart: { name: 'oci://example.com/charts/b', version: '1.0.0' }, release: { name: 'b' } },
    { chart: { name: 'c' } },
  ];
  const { tenants, keys } = await convert({ experimental: { deploy: { vcluster: { helm } } } });
  expect(tenants[0].bundles.map(({ source }: any) => source.chart ?? source.path)).toEqual([
    { repository: 'oci://example.com/charts', name: 'a' },
    { repository: 'oci://example.com/charts/b', version: '1.0.0' },
    'charts/c',
  ]);
  expect(keys.map((key) => key.split('.helm')[1])).toEqual(['[0].chart.insecure', '[2].chart']);
});

it("gives a tenant that had vcluster's virtual scheduler a scheduler of its own", async () => {
  const { tenants, keys } = await convert({
    controlPlane: { advanced: { virtualScheduler: { enabled: true }, defaultImageRegistry: 'example.com' } },
    sync: { toHost: { pods: { hybridScheduling: { enabled: true, hostSchedulers: ['gpu'] } } } },
  });
  expect(tenants[0].scheduling).toBe('tenant');
  expect(keys.toSorted()).toEqual(['controlPlane.advanced.defaultImageRegistry', 'sync.toHost.pods.hybridScheduling']);
});

it('converts replicated Services, and reports those that it cannot', async () => {
  const fromHost = [
    { from: 'shared/db', to: 'default/postgres' },
    { from: 'cache', to: 'shop/cache' },
    { from: 'shared/db', to: 'shop/postgres' },
    { from: 'shared/web', to: 'web' },
  ];
  const { tenants, keys } = await convert({
    networking: { replicateServices: { fromHost, toHost: [{ from: 'a/b' }] } },
  });
  expect(tenants[0].fromHost.services.mappings).toEqual({
    'shared/db': 'default/postgres',
    'team-a/cache': 'shop/cache',
  });
  expect(keys.toSorted()).toEqual(
    ['fromHost[2]', 'fromHost[3]', 'toHost'].map((key) => `networking.replicateServices.${key}`),
  );
});

it.each([
  [{ '*': '${name}-*' }, 'team-a-*', []],
  [{ 'app-*': 'host-app-*', web: 'other' }, 'host-*', ['sync.toHost.namespaces.mappings.byName.web']],
  [{ 'app-*': 'host-*' }, undefined, ['sync.toHost.namespaces']],
])('converts the namespace mappings %j to the pattern %s', async (byName, pattern, omitted) => {
  const { tenants, keys } = await convert({
    sync: { toHost: { namespaces: { enabled: true, mappings: { byName } } } },
  });
  expect([tenants[0].hostNamespaces?.pattern, keys]).toEqual([pattern, omitted]);
});

it("turns the additions in a Corefile into the chart's values", async () => {
  const overwriteConfig = `.:1053 {
  errors
  log # Every query.
  kubernetes cluster.local {
    pods insecure
  }
  forward . 192.0.2.1
}
corp.example:53 {
  forward . 192.0.2.53
}`;
  const { stdout, omitted } = await convert({ controlPlane: { coredns: { overwriteConfig } } });
  expect(stdout).toContain('set dns.extraConfig: "log"');
  expect(stdout).toContain('set dns.extraServerBlocks: "corp.example:1053 {\\n  forward . 192.0.2.53\\n}"');
  expect(omitted).toMatchObject([
    { reason: expect.stringContaining('errors; kubernetes cluster.local; forward . 192') },
  ]);
});

it.each([
  ['certManager', 'cert-manager', 'certificates.cert-manager.io'],
  ['externalSecrets', 'external-secrets', 'externalsecrets.external-secrets.io'],
])('converts the integration %s to the settings of its example', async (name, example, resource) => {
  const { tenants, keys } = await convert({ integrations: { [name]: { enabled: true }, istio: { enabled: true } } });
  const text = readFileSync(`config/examples/operators/${example}.yaml`, 'utf8').replace(
    'name: tenants',
    'name: team-a',
  );
  const { patches, ...rest } = (parseYaml(text, example)[0]?.value as any).tenant.toHost[resource];
  // A vcluster.yaml does not say which domains belong to the tenant.
  expect(tenants[0].toHost[resource]).toEqual({ ...rest, patches: patches.filter(({ match }: any) => !match) });
  expect(keys).toEqual(['integrations.istio']);
});

it.each([
  ['sync: { toHost: { services: { enabeld: false } } }', ['sync.toHost.services.enabeld']],
  ['sync: { toHost: { ingress: { enabled: true } } }', ['sync.toHost.ingress']],
  [
    'policies: { resourceQuota: { quota: { count/pods: 3 } }, limitRange: { enabled: false, min: { cpu: 1 } } }',
    ['policies.resourceQuota'],
  ],
  ['sync: { nodes: { enabled: true } }', ['sync.nodes']],
  ['sync: { toHost: { namespaces: { enabled: false } }, fromHost: { csiNodes: { enabled: auto } } }', []],
  ['sync: { fromHost: { nodes: { enabled: true } } }', ['sync.fromHost.nodes.enabled']],
  ['sync: { fromHost: { configMaps: { enabled: true } } }', ['sync.fromHost.configMaps.enabled']],
  ['sync: { toHost: { pods: { translateImage: { a: b, b: c } } } }', ['sync.toHost.pods.translateImage.a']],
  [
    'policies: { podSecurityStandard: restricted, networkPolicy: { enabled: true } }',
    ['policies.podSecurityStandard', 'policies.networkPolicy'],
  ],
  [
    'experimental: { deploy: { host: { manifestsTemplate: "{{ .Values.x }}" } } }',
    ['experimental.deploy.host.manifestsTemplate'],
  ],
])('loses nothing of %s in silence', async (values, expected) => {
  expect((await convert(values)).keys).toEqual(expected);
});

it.each([
  [
    'sync:\n  toHost:\n    pods:\n      enabled: maybe',
    '<stdin>:4: sync.toHost.pods.enabled must be true, false or auto',
  ],
  ['sync:\n  toHost:\n    pods: true', '<stdin>:3: sync.toHost.pods must be a map'],
  [
    SAMPLE.replace("'true'", 'true'),
    '<stdin>:20: sync.fromHost.storageClasses.selector.matchLabels.shared must be a string',
  ],
  ['sync: { toHost: {} }\nsync: {}', '<stdin>:2: the key "sync" is already set on line 1'],
  ['apiVersion: v1\nkind: Config', 'this is not a vcluster.yaml'],
  ['sync: {}\n---\nsync: {}', '<stdin>:3: a second document'],
])('refuses a file that is wrong or ambiguous (%#)', async (stdin, message) => {
  expect(await vcsync(['from-vcluster', '-'], { stdin })).toMatchObject({
    ...{ status: 2, stdout: '', stderr: expect.stringContaining(message) },
  });
});
