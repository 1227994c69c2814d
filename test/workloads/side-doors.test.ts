// Labels, annotations and free-form settings by which a copy could name the host's objects, or show a secret.
import { execFile } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { describe, expect, it, onTestFinished } from 'vitest';
import { helmProgram } from '../bundle/programs.js';
import { startWebhook } from '../support/webhook.js';
import { newTenant, useClusters } from '../support/world.js';
import { hasHostNamespaces, newWorkloads, startPod, type Workloads } from './fixtures.js';

const world = useClusters({ host: {}, virtual: {} });

it.each(['secret', 'configmap'])("a tenant's Helm release in a %s is no release on the host", async (driver) => {
  const tenant = await newTenant(world);
  tenant.entry.toHost[`${driver}s`] = { selector: { matchLabels: { name: tenant.name } } };
  const home = mkdtempSync(join(tmpdir(), 'vcsync-helm-'));
  onTestFinished(() => rmSync(home, { recursive: true }));
  mkdirSync(join(home, 'chart'));
  writeFileSync(join(home, 'chart/Chart.yaml'), '{ apiVersion: v2, name: app, version: 1.0.0 }');
  const helm = async (side: 'host' | 'virtual', ...args: string[]) => {
    const place = ['-n', tenant.name, '--kubeconfig', world[side].plane.kubeconfig];
    const env = { HOME: home, HELM_DRIVER: driver };
    return (await promisify(execFile)(await helmProgram(), [...args, ...place], { env })).stdout.trim();
  };
  await helm('virtual', 'install', tenant.name, join(home, 'chart'));
  await tenant.sync();
  expect(await tenant.copies(`${driver}s`)).toHaveLength(1);
  expect([await helm('virtual', 'list', '-q'), await helm('host', 'list', '-q')]).toEqual([tenant.name, '']);
});

it("a Service has an ingress controller's annotations translated, or left out with a warning", async () => {
  const tenant = await newWorkloads(world);
  const secret = await tenant.secret('login');
  const annotations = { 'haproxy.org/auth-secret': `${tenant.name}/login`, 'konghq.com/plugins': 'any', note: 'kept' };
  const service = await tenant.service('web', {}, { annotations });
  await tenant.sync();
  const onHost = (await tenant.copyOf(service)).metadata.annotations;
  const { namespace, name } = (await tenant.copyOf(secret)).metadata;
  expect(Object.keys(annotations).map((key) => onHost[key])).toEqual([`${namespace}/${name}`, undefined, 'kept']);
  expect(await tenant.reasons(service)).toEqual([expect.stringContaining('konghq.com/plugins')]);
  await tenant.expectQuietRestart();
});

describe("an Ingress's annotations", () => {
  const [NGINX, ALB, TRAEFIK] = ['nginx', 'alb', 'traefik'].map((name) => `${name}.ingress.kubernetes.io`);
  const [AUTH_URL, MIRROR] = [`${NGINX}/auth-url`, `${NGINX}/mirror-target`];
  const ISSUER = 'cert-manager.io/issuer';

  /** Makes one Ingress for each set of annotations. */
  async function ingresses(tenant: Workloads, cases: object[], host = 'shop.example.test') {
    const backend = { service: { name: 'front', port: { number: 80 } } };
    const rules = [{ host, http: { paths: [{ path: '/', pathType: 'Prefix', backend }] } }];
    return Promise.all(
      cases.map(async (annotations) =>
        tenant.make({
          apiVersion: 'networking.k8s.io/v1',
          kind: 'Ingress',
          metadata: { generateName: 'web-', annotations },
          spec: { rules },
        }),
      ),
    );
  }

  async function annotationsOnHost(tenant: Workloads, objects: any[]) {
    const copies = await Promise.all(objects.map(tenant.copyOf));
    const isTheTenants = ([key]: [string, unknown]) => !key.startsWith('vcsync.io/');
    return copies.map((copy) => Object.fromEntries(Object.entries(copy.metadata.annotations).filter(isTheTenants)));
  }

  it("lead to the copies of the tenant's Services and issuers", async () => {
    const tenant = await newWorkloads(world, ['ingresses']);
    const service = await tenant.service('front');
    await tenant.sync();
    const front = (await tenant.copyOf(service)).metadata.name;
    const [own, onHost] = [`front.${tenant.name}`, `${front}.${tenant.copyNamespace}`];
    const issuer = expect.stringMatching(new RegExp(`^company-${tenant.name}-`));
    const external = { [`${ISSUER}-kind`]: 'AWSPCAIssuer', [`${ISSUER}-group`]: 'awspca.cert-manager.io' };
    const value = (key: string, from: string, to: unknown) => [{ [key]: from }, { [key]: to }];
    const cases = [
      value(AUTH_URL, `http://${own}.svc.cluster.local:4000/a?b=$c`, `http://${onHost}.svc.cluster.local:4000/a?b=$c`),
      value(AUTH_URL, ` HTTP://FRONT.${tenant.name}.SVC.Cluster.Local.`, `HTTP://${onHost}.svc.cluster.local.`),
      value(AUTH_URL, `https://web-0.${own}.svc/`, `https://web-0.${onHost}.svc/`),
      value(AUTH_URL, `http://${own}/`, `http://${onHost}.svc/`),
      value(AUTH_URL, 'http://front/', `http://${onHost}.svc/`),
      value(AUTH_URL, 'http://vault.kube-system:8200/', 'http://vault.kube-system.:8200/'),
      value(
        AUTH_URL,
        'http://vault.kube-system.svc/',
        expect.stringMatching(`^http://vault-kube-system-${tenant.name}-`),
      ),
      value(MIRROR, `http://${own}.svc$request_uri`, `http://${onHost}.svc$request_uri`),
      value(`${NGINX}/upstream-vhost`, `${own}.svc.cluster.local:80`, `${onHost}.svc.cluster.local:80`),
      value(`${NGINX}/auth-signin`, `http://${own}.svc/start`, `http://${onHost}.svc/start`),
      value(`${ALB}/group.name`, 'shop', expect.stringMatching(`^shop-${tenant.name}-`)),
      value(ISSUER, 'company', issuer),
      [
        { [ISSUER]: 'company', ...external },
        { [ISSUER]: issuer, ...external },
      ],
      ...['conditions.NAME', 'transforms.NAME', 'target-control-port.NAME.80'].map((key) =>
        ['front', front].map((name) => ({ [`${ALB}/${key.replace('NAME', name)}`]: '[]' })),
      ),
    ];
    const made = await ingresses(
      tenant,
      cases.map(([annotations]) => annotations!),
    );
    await tenant.sync();
    expect(await annotationsOnHost(tenant, made)).toEqual(cases.map(([, annotations]) => annotations));
    await tenant.expectQuietRestart();
  });

  it('pass unchanged where they name something outside the cluster, or a cluster-scoped issuer', async () => {
    const tenant = await newWorkloads(world, ['ingresses']);
    tenant.entry.isolation = { allow: { endpointRanges: ['10.9.0.0/16'] } };
    const cases = [
      ...[
        'https://auth.example.com/check?rd=$escaped_request_uri',
        'http://billing.eu.svc.example.test:8080',
        'https://login.acme.dev/',
        'https://$host/oauth2/auth',
        'http://192.0.2.7/',
        'http://10.9.0.1/',
      ].map((url) => ({ [AUTH_URL]: url })),
      { [MIRROR]: 'https://test.example.com$request_uri', [`${NGINX}/upstream-vhost`]: 'intranet' },
      { [`${NGINX}/auth-signin`]: 'https://$http_host/start', [`${NGINX}/proxy-ssl-name`]: 'front.shop.svc' },
      ...['ClusterIssuer', 'AWSPCAClusterIssuer', 'ClusterOriginIssuer'].map((kind) => ({
        [ISSUER]: 'company',
        [`${ISSUER}-kind`]: kind,
      })),
      { 'cert-manager.io/cluster-issuer': 'company', 'cert-manager.io/secret-template': '{"labels":{"team":"a"}}' },
      { [`${TRAEFIK}/router.entrypoints`]: 'web', [`${ALB}/scheme`]: 'internal' },
    ];
    const made = await ingresses(tenant, cases);
    const byRequest = { [AUTH_URL]: 'https://$host/oauth2/auth' };
    const apexDomains = ['acme.de', 'acme.dev', 'acme.app', 'grafana.lan'];
    for (const host of apexDomains) made.push(...(await ingresses(tenant, [byRequest], host)));
    await tenant.sync();
    expect(await annotationsOnHost(tenant, made)).toEqual([...cases, ...apexDomains.map(() => byRequest)]);
  });

  it('have it refused where they cannot be translated', async () => {
    const tenant = await newWorkloads(world, ['ingresses']);
    const cases = [
      ...[
        'http://$http_x_target/',
        'http://vault.${arg_namespace}.svc/',
        'http://auth.example.com$arg_suffix/',
        'http://auth.example.com$request_uri_suffix',
        'http://auth.example.com:$arg_port/',
        'http://auth.example.com@vault.kube-system.svc/',
        'http://vault.kube-system.%73vc/',
        '$arg_url',
        'http://unix:/run/made-up.sock:/',
        'http://auth.example.com/; proxy_pass http://vault',
        'http://10.96.0.10/',
        'http://0x7f.1/',
        'http://[::ffff:10.96.0.10]/',
        'http://10-244-0-9.kube-system.pod.cluster.local/',
      ].map((url) => ({ [AUTH_URL]: url })),
      { [AUTH_URL]: 'http://$host/', [`${NGINX}/server-alias`]: 'vault.kube-system.svc.cluster.local' },
      { [MIRROR]: 'http://$arg_target$request_uri' },
      { [`${TRAEFIK}/router.Middlewares`]: 'any@file' },
      { 'acme.cert-manager.io/http01-ingress-class': 'internal' },
      { 'cert-manager.io/secret-template': '{"annotations":{"kubed.appscode.com/sync":""}}' },
    ];
    const made = await ingresses(tenant, cases);
    const byHost = [
      'vault.kube-system.svc.cluster.local',
      '*.kube-system.svc.cluster.local',
      '',
      '*.dev',
      'vault.prod',
    ];
    for (const host of byHost) made.push(...(await ingresses(tenant, [{ [AUTH_URL]: 'http://$host/' }], host)));
    const longAnnotation = { [`${ALB}/conditions.${'a'.repeat(40)}`]: '[]' };
    const [longKey] = await ingresses(tenant, [longAnnotation]);
    await tenant.sync(1);
    // A Service that keeps its name leaves the key short enough.
    expect(await tenant.copies('ingresses')).toMatchObject(
      hasHostNamespaces() ? [{ metadata: { name: longKey.metadata.name, annotations: longAnnotation } }] : [],
    );
    const keys = [...cases.map((annotations) => Object.keys(annotations)[0]), ...byHost.map(() => AUTH_URL)];
    expect(await Promise.all(made.map(tenant.reasons))).toEqual(
      keys.map((key) => [expect.stringContaining(`Refused: metadata.annotations["${key}"]: `)]),
    );
    expect(await tenant.reasons(made.at(-1))).toEqual([expect.stringContaining('requests for vault.prod,')]);
    expect(await tenant.reasons(longKey)).toEqual(
      hasHostNamespaces() ? [] : [expect.stringContaining('use a shorter Service name')],
    );
    await tenant.expectQuietRestart(1);
  });

  it('leave a copy in the load balancer group that it is already in', async () => {
    const tenant = await newWorkloads(world, ['ingresses']);
    const annotations = { [`${ALB}/group.name`]: 'shop' };
    const made = await ingresses(tenant, [annotations]);
    await tenant.sync();
    await world.host.patch(await tenant.copyOf(made[0]), { metadata: { annotations } }, 'vcsync');
    await tenant.sync();
    expect(await annotationsOnHost(tenant, made)).toEqual([annotations]);
  });
});

it("a Service loses annotations that could name the host's Services or middlewares", async () => {
  const tenant = await newWorkloads(world);
  const keys = [
    'service.beta.kubernetes.io/actions.TCP-80',
    'traefik.ingress.kubernetes.io/service.middlewares',
    'traefik.ingress.kubernetes.io/service.serversTransport',
  ];
  const service = await tenant.service('web', {}, { annotations: Object.fromEntries(keys.map((key) => [key, 'any'])) });
  await tenant.sync();
  const { annotations } = (await tenant.copyOf(service)).metadata;
  expect(keys.filter((key) => key in annotations)).toEqual([]);
  expect((await tenant.reasons(service)).sort()).toEqual(keys.map((key) => expect.stringContaining(key)));
});

it("cert-manager's notes on a Secret name no Certificate or Issuer of the host", async () => {
  const tenant = await newTenant(world);
  const notes = (kind: string) => ({
    'cert-manager.io/certificate-name': 'web',
    'cert-manager.io/issuer-name': 'company',
    'cert-manager.io/issuer-kind': kind,
  });
  const own = await tenant.secret('own', { metadata: { annotations: notes('Issuer') } });
  const shared = await tenant.secret('shared', { metadata: { annotations: notes('ClusterIssuer') } });
  await tenant.sync();
  const onHost = (secret: any) =>
    Object.keys(notes('')).map((key) => secret.metadata.annotations[key].replace(/-t-.*/, '-translated'));
  expect([onHost(await tenant.copyOf(own)), onHost(await tenant.copyOf(shared))]).toEqual([
    ['web-translated', 'company-translated', 'Issuer'],
    ['web-translated', 'company', 'ClusterIssuer'],
  ]);
});

describe("a storage driver's settings", () => {
  const driver = 'file.csi.azure.com';
  const volume = async (tenant: Workloads, name: string, spec: object, annotations = {}) =>
    tenant.make({
      ...{ apiVersion: 'v1', kind: 'PersistentVolume', metadata: { name: `${name}-${tenant.name}`, annotations } },
      spec: {
        capacity: { storage: '1Gi' },
        accessModes: ['ReadWriteOnce'],
        csi: { driver, volumeHandle: name },
        ...spec,
      },
    });

  it("name only the tenant's Secrets, in a volume and in a Pod", async () => {
    const tenant = await newWorkloads(world, ['persistentvolumes']);
    tenant.entry.isolation = { allow: { volumeTypes: ['csi'] } };
    const secret = await tenant.secret('key');
    const volumeAttributes = { secretName: 'key', secretNamespace: tenant.name, shareName: 'a' };
    const note = 'volume.kubernetes.io/provisioner-deletion-secret-name';
    const share = await volume(
      tenant,
      'a',
      { csi: { driver, volumeHandle: 'a', volumeAttributes } },
      { [note]: 'any' },
    );
    const pod = await tenant.pod('web', {
      volumes: [{ name: 'v', csi: { driver, volumeAttributes: { secretName: 'key' } } }],
    });
    await tenant.sync();
    const [shareCopy, podCopy, secretCopy] = await Promise.all([share, pod, secret].map(tenant.copyOf));
    const secretName = secretCopy.metadata.name;
    expect(shareCopy.spec.csi.volumeAttributes).toEqual({
      ...volumeAttributes,
      secretName,
      secretNamespace: tenant.copyNamespace,
    });
    expect(Object.keys(shareCopy.metadata.annotations)).not.toContain(note);
    expect(podCopy.spec.volumes[0].csi.volumeAttributes).toEqual({ secretName });
  });

  it("are refused where they could name the host's", async () => {
    const tenant = await newWorkloads(world, ['persistentvolumes', 'storageclasses']);
    const classWith = async (name: string, parameters: object) => tenant.storageClass(name, { parameters });
    const refused = {
      volumeAttributesClassName: await volume(tenant, 'a', { volumeAttributesClassName: 'gold' }),
      secretNamespace: await classWith('b', { secretNamespace: 'kube-system' }),
      secretNameSPACE: await classWith('c', { secretName: 'a', secretNamespace: 'b', secretNameSPACE: 'kube-system' }),
    };
    await tenant.sync(1);
    for (const [field, object] of Object.entries(refused)) {
      expect(await tenant.copyOf(object)).toBeUndefined();
      expect(await tenant.reasons(object)).toEqual([expect.stringContaining(field)]);
    }
  });
});

it('an endpoint keeps its node, which a traffic policy of Local goes by', async () => {
  const tenant = await newWorkloads(world);
  tenant.entry.isolation = { allow: { endpointRanges: ['192.0.2.0/24'] } };
  await tenant.service('db', { internalTrafficPolicy: 'Local' });
  const endpoints = [{ addresses: ['192.0.2.9'], nodeName: 'node-1', zone: 'a' }];
  await tenant.make({
    apiVersion: 'discovery.k8s.io/v1',
    kind: 'EndpointSlice',
    metadata: { name: 'db', labels: { 'kubernetes.io/service-name': 'db' } },
    addressType: 'IPv4',
    endpoints,
  });
  await tenant.sync();
  expect(await tenant.copies('endpointslices')).toMatchObject([{ endpoints }]);
});

it('a slice that is made again with names for addresses leaves no copy with the old ones', async () => {
  const tenant = await newWorkloads(world);
  const pod = await tenant.pod('web');
  await tenant.service('db');
  await tenant.sync();
  await startPod(world.host, await tenant.copyOf(pod), 'Running', '192.0.2.9');
  const slice = async (addressType: string, address: string) =>
    tenant.make({
      ...{
        apiVersion: 'discovery.k8s.io/v1',
        kind: 'EndpointSlice',
        addressType,
        endpoints: [{ addresses: [address] }],
      },
      metadata: { name: 'db', labels: { 'kubernetes.io/service-name': 'db' } },
    });
  const first = await slice('IPv4', '192.0.2.9');
  await tenant.sync();
  expect(await tenant.copies('endpointslices')).toHaveLength(1);
  await world.virtual.delete(first);
  const second = await slice('FQDN', 'db.example.test');
  await tenant.sync(1);
  expect(await tenant.copies('endpointslices')).toEqual([]);
  expect(await tenant.reasons(second)).toEqual([expect.stringContaining('use IP addresses')]);
});

describe("a Secret's value", () => {
  it('is not copied in an annotation where a tool has repeated it', async () => {
    const tenant = await newTenant(world);
    const metadata = { annotations: { 'openshift.io/token-secret.value': 'made-up-token' } };
    const secret = await tenant.secret('login', { metadata, stringData: { token: 'made-up-token' } });
    await tenant.sync();
    expect(JSON.stringify((await tenant.copyOf(secret)).metadata)).not.toContain('made-up-token');
  });

  it.each([403, 500])("is hidden in a webhook's %i to an edit that is copied back", async (code) => {
    const tenant = await newTenant(world);
    tenant.entry.toHost.secrets.onDrift = 'copyBack';
    const secret = await tenant.secret('login', { stringData: { password: 'first-value' } });
    await tenant.sync();
    await world.host.patch(await tenant.copyOf(secret), { data: { password: btoa('second-value') } });
    await startWebhook(world.virtual, {
      resources: ['secrets'],
      rule: ({ namespace, object }) =>
        namespace === tenant.name ? { deny: `cannot check ${atob(object.data.password)}`, code } : undefined,
    });
    const { stdout, stderr } = await tenant.command('sync');
    expect(stdout + stderr).toContain('cannot check (hidden)');
    expect(stdout + stderr).not.toContain('second-value');
  });
});
