import { once } from 'node:events';
import { createServer, type AddressInfo, type Socket } from 'node:net';
import { beforeAll, expect, it, onTestFinished } from 'vitest';
import { RecordStore } from '../../src/converge/record/store.js';
import { NamespaceMapper } from '../../src/mirror/host-namespaces/mappers.js';
import { toHostMapper, type TenantOnHost } from '../../src/mirror/mapping/mappers.js';
import { recordName } from '../../src/mirror/mapping/names.js';
import { PODS } from '../../src/mirror/resources.js';
import { helm, kubectl, pathWithRenderers } from '../bundle/programs.js';
import { CHART, named, renderChart } from '../chart/helm.js';
import { spawnVcsync } from '../support/program.js';
import { uniqueName, useClusters } from '../support/world.js';
import {
  conditionOf,
  installCrds,
  newClass,
  OPERATOR_NAMESPACE,
  OPERATOR_USER,
  prepareHost,
  startOperator,
  tenantIn,
} from './operator.js';

const world = useClusters({ host: {} });
beforeAll(async () => prepareHost(world.host));

type TestTenant = Awaited<ReturnType<typeof tenantIn>>;

/** The operator is stopped with SIGTERM, so that the next test need not wait for its Lease. */
async function runOperator() {
  const operator = await startOperator(world.host);
  onTestFinished(async () => {
    await operator.stop('SIGTERM');
  });
  return operator;
}

const writes = async () => (await world.host.writes(OPERATOR_USER)).filter((write) => !write.includes(' leases'));

const clusterRolesOf = async ({ namespace }: TestTenant) =>
  (await world.host.list('clusterroles')).filter(({ metadata }) => metadata.name.includes(namespace));

/** Creates what the release's Pods would: etcd's PVC, the authority, and copies of a ConfigMap and a PVC. */
async function addData(tenant: TestTenant) {
  const { host } = world;
  const { namespace } = tenant;
  const { tenantName } = (await tenant.read()).status;
  const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
  const own = (name: string) => ({ namespace, name, labels: { 'vcsync.io/release': 'dev' } });
  const copy = async (resource: string, name: string) => {
    const served = await host.discovery.resource(resource);
    const mapper = toHostMapper({ name: tenantName, hostNamespace: namespace }, served, 'translate');
    const metadata = { namespace: 'shop', name, uid: `uid-of-${name}` };
    return { ...mapper.copyOf(metadata), ...mapper.marks({ apiVersion: 'v1', kind: served.kind, metadata }) };
  };
  return {
    etcd: await host.create({
      apiVersion: 'v1',
      kind: 'PersistentVolumeClaim',
      metadata: own('data-dev-control-plane-0'),
      spec,
    }),
    authority: await host.create({ apiVersion: 'v1', kind: 'Secret', metadata: own('dev-authority') }),
    claim: await host.create({
      apiVersion: 'v1',
      kind: 'PersistentVolumeClaim',
      metadata: await copy('pvc', 'db'),
      spec,
    }),
    configMap: await host.create({
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: await copy('configmaps', 'settings'),
    }),
  };
}

/** No controller removes a PVC's finalizer here, so a deleted one stays terminating. */
async function remaining(objects: Record<string, any>) {
  const names: string[] = [];
  for (const [name, object] of Object.entries(objects)) {
    const live = await world.host.read(object);
    if (live && !live.metadata.deletionTimestamp) names.push(name);
  }
  return names;
}

it('installs a Tenant, repairs it without Helm, follows its problems, and sends no write on a restart', async () => {
  const { host } = world;
  const operator = await runOperator();
  const tenant = await tenantIn(host);
  await tenant.create(
    await newClass(host, {
      values: { networkPolicy: { enabled: true } },
      allow: { sizes: { large: { replicas: 2 } } },
    }),
  );
  await tenant.reaches('Ready', 'ControlPlaneNotReady');
  await tenant.runPods();
  await kubectl(host, ['wait', '--for=condition=Ready', '-n', tenant.namespace, 'tenant/dev']);
  const { status } = await tenant.read();
  expect(status).toMatchObject({
    observedGeneration: 1,
    endpoint: `https://dev-api.${tenant.namespace}.svc`,
    kubeconfigSecret: 'dev-kubeconfig',
    problems: { total: 0 },
  });
  expect(await host.list('jobs', tenant.namespace)).toEqual([]);

  const gateway = await tenant.get('services', 'gateway');
  await host.delete(gateway);
  await host.patch(await tenant.get('deployments', 'certificates'), { spec: { revisionHistoryLimit: 9 } });
  await expect.poll(async () => host.read(gateway)).toBeDefined();
  await expect.poll(async () => (await tenant.get('deployments', 'certificates')).spec.revisionHistoryLimit).toBe(2);
  await expect.poll(tenant.eventReasons).toContain('DriftReverted');
  expect(await operator.renders()).toBe(1);

  const record = new RecordStore(
    host.cluster,
    recordName({ name: status.tenantName, hostNamespace: tenant.namespace }),
  );
  await record.setProblems('pods/shop/web', [{ state: 'refused', basis: '', fields: [], message: 'no' }]);
  await expect
    .poll(async () => (await tenant.read()).status.problems)
    .toMatchObject({ total: 1, byType: { blocked: 1 } });

  // The Pods of the earlier generation are still ready.
  await tenant.edit({ size: 'large' });
  expect((await tenant.reaches('Ready', 'Updating')).status).toBe('False');
  await tenant.becomesReady();

  await operator.stop('SIGTERM');
  const before = await writes();
  const restarted = await runOperator();
  expect(await restarted.renders()).toBe(0);
  await restarted.stop('SIGTERM');
  expect(await writes()).toEqual(before);
});

it('says why each faulty Tenant is refused, installs nothing for it, and still deletes it', async () => {
  const { host } = world;
  const operator = await runOperator();
  const classes = [
    ['ClassNotFound', { metadata: { name: 'absent' } }],
    ['NamespaceNotAllowed', await newClass(host, { namespaceSelector: { matchLabels: { paid: 'yes' } } })],
    [
      'InvalidValues',
      await newClass(host, { values: { a: 1, b: 2, c: 3, controlPlane: { url: { password: 'hunter2-secret' } } } }),
    ],
    // The operator's chart does not let it grant this.
    [
      'ApplyRefused',
      await newClass(host, {
        values: { rbac: { extraRules: [{ apiGroups: ['apps'], resources: ['daemonsets'], verbs: ['create'] }] } },
      }),
    ],
  ] as const;
  for (const [reason, tenantClass] of classes) {
    const tenant = await tenantIn(host);
    await tenant.create(tenantClass);
    expect((await tenant.reaches('Ready', reason)).message).not.toContain('hunter2');
    const renders = await operator.renders();
    // Helm words its error differently each time, and a retry must not repeat the Event.
    if (reason === 'InvalidValues') await expect.poll(operator.renders).toBeGreaterThan(renders + 1);
    await expect.poll(tenant.eventReasons).toEqual([reason]);
    expect(await operator.metrics()).toContain(
      `stalled{tenant_namespace="${tenant.namespace}",tenant="dev",reason="${reason}"} 1`,
    );
    expect(await host.list('serviceaccounts', tenant.namespace)).toEqual([]);
    await tenant.delete();
  }
  expect(operator.output.stderr).not.toContain('hunter2');
});

it('serves another Tenant while the host does not answer for one, and reports that one', async () => {
  const { host } = world;
  await runOperator();
  const [slow, other, tenantClass] = [await tenantIn(host), await tenantIn(host), await newClass(host)];
  const sockets: Socket[] = [];
  const server = createServer((socket) => sockets.push(socket.on('error', () => undefined))).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const configuration = await host.create({
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'ValidatingWebhookConfiguration',
    metadata: { name: slow.namespace },
    webhooks: [
      {
        name: 'slow.example.com',
        admissionReviewVersions: ['v1'],
        sideEffects: 'None',
        clientConfig: { url: `https://127.0.0.1:${(server.address() as AddressInfo).port}` },
        namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': slow.namespace } },
        rules: [{ apiGroups: ['apps'], apiVersions: ['v1'], operations: ['CREATE'], resources: ['statefulsets'] }],
      },
    ],
  });
  await slow.create(tenantClass);
  await expect.poll(() => sockets.length).toBeGreaterThan(0);

  await other.create(tenantClass);
  await other.becomesReady();
  server.close();
  for (const socket of sockets) socket.destroy();
  expect((await slow.reaches('Ready', 'ApplyRefused')).message).toContain('slow.example.com');
  await host.delete(configuration);
  await slow.reaches('Applied', 'Applied');
});

it('applies no part of a change that the host would refuse, sleeps without its class, and wakes once that is back', async () => {
  const { host } = world;
  await runOperator();
  const [tenant, tenantClass] = [await tenantIn(host), await newClass(host)];
  await tenant.create(tenantClass);
  await tenant.becomesReady();
  const replicas = async () => (await tenant.workloads()).map(({ spec }) => spec.replicas);

  await host.patch(tenantClass, { spec: { values: { replicas: 2, controlPlane: { storage: { size: '9Gi' } } } } });
  expect((await tenant.reaches('Ready', 'ApplyRefused')).message).toMatch(/volumeClaimTemplates.*take the change back/);
  await host.patch(tenantClass, { spec: { values: { controlPlane: { storage: null, replicas: 3 } } } });
  await tenant.reaches('Ready', 'ImmutableSetting');
  await host.delete(tenantClass);
  await tenant.reaches('Ready', 'ClassNotFound');
  expect(await replicas()).toEqual([1, 1, 1]);

  await tenant.edit({ sleep: true });
  await tenant.reaches('Sleeping', 'Asleep');
  expect(await replicas()).toEqual([0, 0, 0]);
  await newClass(host, {}, tenantClass.metadata.name);
  await tenant.reaches('Ready', 'Asleep');
  await tenant.edit({ sleep: false });
  await tenant.becomesReady();
  await tenant.reaches('Sleeping', 'Awake');
  expect(await replicas()).toEqual([1, 1, 1]);
});

it('rolls a class out one Tenant at a time, and stops at one that does not come back', async () => {
  const { host } = world;
  await runOperator();
  const tenantClass = await newClass(host, { rollout: { maxConcurrent: 1, timeoutSeconds: 2 } });
  const [neverReady, first, second] = [await tenantIn(host, 'a'), await tenantIn(host, 'b'), await tenantIn(host, 'c')];
  for (const tenant of [neverReady, first, second]) await tenant.create(tenantClass);
  for (const tenant of [first, second]) await tenant.becomesReady();
  const syncerReplicas = async () =>
    Promise.all(
      [neverReady, first, second].map(async (one) => (await one.get('deployments', 'syncer'))?.spec.replicas),
    );

  await host.patch(tenantClass, { spec: { values: { replicas: 2 } } });
  await second.reaches('Applied', 'RolloutStopped');
  await expect.poll(syncerReplicas).toEqual([2, 2, 1]);
  expect(conditionOf(await second.read(), 'Ready').status).toBe('True');
  expect(conditionOf(await host.read(tenantClass), 'Stalled').message).toContain(`${first.namespace}/dev`);

  await first.becomesReady();
  await second.becomesReady();
  expect(await syncerReplicas()).toEqual([2, 2, 2]);
  await expect.poll(async () => conditionOf(await host.read(tenantClass), 'Ready').reason).toBe('RolloutComplete');
});

it('keeps the data of a deleted Tenant for the next one, and deletes it on request even without a class or a record', async () => {
  const { host } = world;
  await runOperator();
  const [tenant, tenantClass] = [await tenantIn(host), await newClass(host)];
  await tenant.create(tenantClass);
  await tenant.reaches('Applied', 'Applied');
  const { tenantName } = (await tenant.read()).status;
  const data = await addData(tenant);
  const operatorSecrets = async () =>
    (await host.list('secrets', OPERATOR_NAMESPACE)).filter(({ metadata }) => metadata.name.includes(tenant.namespace));

  await tenant.delete();
  expect(await remaining(data)).toEqual(['etcd', 'authority', 'claim']);
  expect([await tenant.workloads(), await clusterRolesOf(tenant), await operatorSecrets()]).toEqual([[], [], []]);

  await tenant.create(tenantClass, { deletionPolicy: 'DeleteData' });
  await tenant.reaches('Applied', 'Applied');
  expect((await tenant.read()).status.tenantName).toBe(tenantName);
  await host.delete(tenantClass);
  await tenant.reaches('Ready', 'ClassNotFound');
  for (const secret of await operatorSecrets()) await host.delete(secret);
  await host.delete({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: tenant.namespace } });
  await tenant.delete();
  expect([await remaining(data), await tenant.workloads(), await clusterRolesOf(tenant)]).toEqual([[], [], []]);
});

it('says that DeleteData leaves the keys in an external etcd', async () => {
  const { host } = world;
  await runOperator();
  const tenant = await tenantIn(host);
  const external = { endpoints: ['https://etcd.example.test:2379'], secret: 'etcd' };
  const tenantClass = await newClass(host, { values: { controlPlane: { etcd: { external } } } });
  await tenant.create(tenantClass, { deletionPolicy: 'DeleteData' });
  await tenant.reaches('Applied', 'Applied');
  await tenant.delete();
  const events = await host.list('events', tenant.namespace);
  expect(events.find(({ reason }) => reason === 'Uninstalled').message).toContain('keys in the external etcd');
});

it('leaves a Helm release alone unless it may adopt it, and adopts it without changing a Pod template', async () => {
  const { host } = world;
  await runOperator();
  const tenant = await tenantIn(host);
  const inNamespace = ['-n', tenant.namespace, '--kubeconfig', host.plane.kubeconfig];
  await helm('install', 'dev', CHART, ...inNamespace, '--set=tenant.name=legacy,limitRange.enabled=true');
  const installed = await tenant.workloads();
  const tenantClass = await newClass(host, { allow: { adoption: true }, values: { syncer: { logLevel: 'debug' } } });

  await tenant.create(tenantClass, { sleep: true, deletionPolicy: 'DeleteData' });
  await tenant.reaches('Ready', 'ReleaseExists');
  await tenant.delete();
  await tenant.create(tenantClass, { adopt: true });
  expect((await tenant.reaches('Ready', 'AdoptionRefused')).message).toMatch(/would restart Pods.*args.*dev-syncer/);
  expect(await tenant.workloads()).toEqual(installed);

  await host.patch(tenantClass, { spec: { values: null } });
  await tenant.becomesReady();
  const identityOf = ({ metadata, spec }: any) => [metadata.uid, spec];
  expect((await tenant.workloads()).map(identityOf)).toEqual(installed.map(identityOf));
  expect((await tenant.read()).status.tenantName).toBe('legacy');
  await helm('uninstall', 'dev', '--ignore-not-found', ...inNamespace);
  expect(await tenant.workloads()).toHaveLength(installed.length);

  await addData(tenant);
  await tenant.delete();
  expect(await host.list('limitranges', tenant.namespace)).toEqual([]);
  expect((await host.list('secrets', tenant.namespace)).map(({ metadata }) => metadata.name)).toEqual([
    'dev-authority',
  ]);
  await tenant.create(tenantClass, { adopt: true });
  await tenant.reaches('Applied', 'Applied');
  expect((await tenant.read()).status.tenantName).toBe('legacy');
});

it('stops only its own Pods for a sleep, even if its config Secret is edited to name another tenant', async () => {
  const { host } = world;
  await runOperator();
  const tenant = await tenantIn(host);
  await tenant.create(await newClass(host));
  await tenant.reaches('Applied', 'Applied');
  const createPod = async (metadata: any) => {
    const account = {
      apiVersion: 'v1',
      kind: 'ServiceAccount',
      metadata: { namespace: metadata.namespace, name: 'default' },
    };
    if (!(await host.read(account))) await host.create(account);
    return host.create({
      apiVersion: 'v1',
      kind: 'Pod',
      metadata,
      spec: { containers: [{ name: 'main', image: 'pause' }] },
    });
  };
  const web = { apiVersion: 'v1', kind: 'Pod', metadata: { namespace: 'shop', name: 'web', uid: 'uid-of-web' } };
  const createCopy = async (of: TenantOnHost) => {
    const mapper = toHostMapper(of, PODS, 'translate');
    return createPod({ ...mapper.copyOf(web.metadata), ...mapper.marks(web) });
  };
  const other = { name: 'other', hostNamespace: 'other', hostNamespaces: { pattern: `${uniqueName('other')}-*` } };
  const namespaces = new NamespaceMapper({ ...other, ...other.hostNamespaces });
  const shop = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'shop', uid: 'uid-of-shop' } };
  await host.create({ ...shop, metadata: { ...namespaces.copyOf(shop.metadata), ...namespaces.marks(shop) } });
  const pods = {
    own: await createCopy({ name: (await tenant.read()).status.tenantName, hostNamespace: tenant.namespace }),
    other: await createCopy(other),
  };
  const labels = { 'vcsync.io/release': 'dev', 'vcsync.io/component': 'syncer' };
  const syncer = await createPod({ namespace: tenant.namespace, name: 'syncer', labels });

  await tenant.edit({ sleep: true });
  await tenant.reaches('Sleeping', 'FallingAsleep');
  const stringData = { 'config.yaml': JSON.stringify({ tenants: [other] }) };
  await host.patch(await tenant.get('secrets', 'config'), { stringData });
  await host.delete(syncer);
  await tenant.reaches('Sleeping', 'Asleep');
  expect(await remaining(pods)).toEqual(['other']);
});

it('gives a Tenant the data of an uninstalled Helm release only by adoption', async () => {
  const { host } = world;
  await runOperator();
  const [tenant, tenantClass] = [await tenantIn(host), await newClass(host, { allow: { adoption: true } })];
  const metadata = { namespace: tenant.namespace, name: 'dev-authority', labels: { 'vcsync.io/release': 'dev' } };
  const authority = await host.create({ apiVersion: 'v1', kind: 'Secret', metadata });
  const annotate = async (text: string | null) =>
    host.patch(authority, { metadata: { annotations: { 'vcsync.io/kept-tenant': text } } });

  await tenant.create(tenantClass, { deletionPolicy: 'DeleteData' });
  await tenant.reaches('Ready', 'ReleaseExists');
  await tenant.delete();
  expect(await host.read(authority)).toBeDefined();

  await annotate('{"version":2}');
  await tenant.create(tenantClass, { adopt: true });
  expect((await tenant.reaches('Ready', 'ReconcileFailed')).message).toContain('from a newer vcsync');
  await annotate(null);
  await tenant.reaches('Applied', 'Applied');
  expect((await tenant.read()).status.tenantName).toBe('dev');
});

it('removes the whole release for a Tenant that is deleted halfway through its adoption', async () => {
  const { host } = world;
  await runOperator();
  const tenant = await tenantIn(host);
  const { namespace } = tenant;
  await helm('install', 'dev', CHART, '-n', namespace, '--kubeconfig', host.plane.kubeconfig);
  const common = { apiVersion: 'admissionregistration.k8s.io/v1', metadata: { name: namespace } };
  const policy = await host.create({
    ...common,
    kind: 'ValidatingAdmissionPolicy',
    spec: {
      matchConstraints: {
        namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } },
        resourceRules: [{ apiGroups: ['apps'], apiVersions: ['v1'], operations: ['UPDATE'], resources: ['*'] }],
      },
      validations: [{ expression: 'request.dryRun' }],
    },
  });
  const spec = { policyName: namespace, validationActions: ['Deny'] };
  await host.create({ ...common, kind: 'ValidatingAdmissionPolicyBinding', spec });
  const syncer = await tenant.get('deployments', 'syncer');
  const edit = async () => host.patch(syncer, { metadata: { annotations: { edited: uniqueName('at') } } });
  await expect.poll(async () => edit().then(String, String)).toContain('denied');

  await tenant.create(await newClass(host, { allow: { adoption: true } }), { adopt: true });
  await tenant.reaches('Ready', 'ApplyFailed');
  await tenant.delete();
  await host.delete(policy);
  expect([await tenant.workloads(), await host.list('secrets', namespace)]).toEqual([[], []]);
});

it('runs with only a kubeconfig, and says so if Helm is missing', async () => {
  const { host } = world;
  const args = ['operator', '--kubeconfig', host.plane.kubeconfig];
  const withoutHelm = spawnVcsync(args, { PATH: '' });
  await expect.poll(() => withoutHelm.output.stderr).toContain('not on PATH; install Helm');

  const operator = spawnVcsync(args, { PATH: await pathWithRenderers() });
  const tenant = await tenantIn(host);
  await tenant.create(await newClass(host));
  await tenant.becomesReady();
  await tenant.delete();
  await operator.stop('SIGTERM');
});

it('installs and deletes a Tenant with host namespaces and three replicas', async () => {
  const { host } = world;
  const rendered = await renderChart('config/operator', { rbac: { hostNamespaces: true } }, 'vcsync-operator');
  const role = named(rendered, 'ClusterRole', 'vcsync-operator');
  await host.patch(role, { rules: role.rules });
  await runOperator();
  const tenant = await tenantIn(host);
  const values = { controlPlane: { replicas: 3 }, tenant: { hostNamespaces: { pattern: 't-$(TENANT_ID)-*' } } };
  await tenant.create(await newClass(host, { values }));
  await tenant.becomesReady();
  const { tenantName, hostNamespacePattern: pattern } = (await tenant.read()).status;
  const mapper = new NamespaceMapper({ name: tenantName, hostNamespace: tenant.namespace, pattern });
  const source = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'shop', uid: 'uid-of-shop' } };
  const shop = await host.create({
    ...source,
    metadata: { ...mapper.copyOf(source.metadata), ...mapper.marks(source) },
  });
  const policies = async () => host.list('validatingadmissionpolicies', undefined, 'vcsync.io/release=dev');
  expect(await policies()).toHaveLength(1);

  await tenant.delete();
  expect([await remaining({ shop }), await policies(), await clusterRolesOf(tenant)]).toEqual([[], [], []]);
});

it('deletes no release when the CRD is deleted, and takes the release back for a new Tenant', async () => {
  const { host } = world;
  const operator = await runOperator();
  const [tenant, tenantClass] = [await tenantIn(host), await newClass(host)];
  await tenant.create(tenantClass, { deletionPolicy: 'DeleteData' });
  await tenant.reaches('Applied', 'Applied');
  const [data, installed] = [await addData(tenant), await tenant.workloads()];

  await kubectl(host, ['delete', 'crd', 'tenants.vcsync.io', '--timeout=60s']);
  expect(await remaining(data)).toEqual(Object.keys(data));

  await operator.stop('SIGTERM');
  await installCrds(host);
  await tenant.create(tenantClass);
  await runOperator();
  await tenant.reaches('Applied', 'Applied');
  expect(await tenant.workloads()).toEqual(installed);
});
