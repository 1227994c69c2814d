import { readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { vcsync } from '../support/program.js';
import { newTenant, useClusters } from '../support/world.js';
import { bind, newWorkloads } from './fixtures.js';

const world = useClusters({ host: {}, virtual: {} });

async function hostCrd(group: string, kind: string, scope = 'Namespaced', subresources: object = { status: {} }) {
  const plural = `${kind.toLowerCase()}s`;
  const version = {
    name: 'v1',
    served: true,
    storage: true,
    subresources,
    schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
  };
  const crd = await world.host.create({
    ...{ apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition' },
    metadata: { name: `${plural}.${group}`, annotations: { 'api-approved.kubernetes.io': 'unapproved, a test' } },
    spec: { group, scope, names: { kind, plural }, versions: [version] },
  });
  await expect.poll(async () => world.host.list(crd.metadata.name)).toEqual([]);
  return crd;
}

describe('an import', () => {
  it("brings the selected classes, keeps them read-only, and prunes none of the tenant's own", async () => {
    const tenant = await newWorkloads(world, ['storageclasses']);
    const shared = { selector: { matchLabels: { shared: tenant.name } } };
    tenant.entry.fromHost = {
      sc: shared,
      ingressclasses: shared,
      runtimeclasses: shared,
      priorityclasses: shared,
      csidrivers: shared,
      csinodes: shared,
      csistoragecapacities: shared,
    };
    const own = await tenant.storageClass('own');
    const metadata = { name: `gold-${tenant.name}`, labels: { shared: tenant.name, case: tenant.name } };
    const gold = await world.host.create({
      apiVersion: 'storage.k8s.io/v1',
      kind: 'StorageClass',
      metadata,
      provisioner: 'example.test/disk',
    });
    const runtime = await world.host.create({
      apiVersion: 'node.k8s.io/v1',
      kind: 'RuntimeClass',
      metadata,
      handler: 'kata',
    });
    await world.host.create({
      apiVersion: 'storage.k8s.io/v1',
      kind: 'CSIStorageCapacity',
      metadata: { ...metadata, namespace: 'default' },
      storageClassName: metadata.name,
    });
    const claim = await tenant.claim('data', { storageClassName: metadata.name });
    await tenant.sync();
    expect([(await world.virtual.read(runtime)).handler, (await tenant.copyOf(claim)).spec.storageClassName]).toEqual([
      'kata',
      metadata.name,
    ]);
    expect([
      (await tenant.copies('sc')).length,
      (await world.virtual.list('csistoragecapacities', 'kube-system')).length,
    ]).toEqual([1, 1]);
    await tenant.expectQuietRestart();

    await tenant.run();
    await world.virtual.patch(gold, { metadata: { labels: { shared: 'mine' } } });
    await expect.poll(async () => (await world.virtual.read(gold)).metadata.labels.shared).toBe(tenant.name);
    await world.host.delete(gold);
    await expect.poll(async () => world.virtual.read(gold)).toBeUndefined();
    expect(await world.virtual.read(own)).toEqual(own);
  });

  it('maps ConfigMaps and Secrets by name, and a Pod can use one', async () => {
    const tenant = await newWorkloads(world);
    const from = (await world.host.createNamespace(`${tenant.name}-shared`)).metadata.name;
    tenant.entry.fromHost = {
      secrets: { mappings: { [`${from}/pull`]: `${tenant.name}/registry` } },
      configmaps: { mappings: { [`${from}/*`]: `${tenant.name}-new/*` } },
    };
    for (const name of ['pull', 'private'])
      await world.host.create({
        apiVersion: 'v1',
        kind: 'Secret',
        metadata: { name, namespace: from },
        stringData: { name },
      });
    await world.host.create({
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { name: 'ca', namespace: from },
      data: { a: '1' },
    });
    await tenant.pod('web', { imagePullSecrets: [{ name: 'registry' }] });
    await tenant.sync();

    const imported = await world.virtual.list('secrets', tenant.name);
    expect(imported).toMatchObject([{ metadata: { name: 'registry' }, data: { name: btoa('pull') } }]);
    expect((await world.virtual.get('cm', `${tenant.name}-new`, 'ca')).data).toEqual({ a: '1' });
    expect((await tenant.copyOf(imported[0])).data).toEqual(imported[0].data);
    await tenant.expectQuietRestart();
  });

  it('shows real nodes by selector, a stand-in for any other that a Pod is on, and renews their Leases', async () => {
    const tenant = await newWorkloads(world);
    tenant.entry.fromHost = { nodes: { selector: { matchLabels: { pool: tenant.name } } } };
    const runtimeHandlers = [{ name: 'runc', features: { userNamespaces: true } }];
    const node = async (name: string, labels: object) =>
      world.host.create({
        apiVersion: 'v1',
        kind: 'Node',
        metadata: { name, labels },
        status: { capacity: { cpu: '8' }, runtimeHandlers },
      });
    const [real, hidden] = [await node('real', { pool: tenant.name }), await node('hidden', { secret: 'yes' })];
    const pod = await tenant.pod('web');
    await tenant.sync();
    await bind(world.host, await tenant.copyOf(pod), 'hidden');
    await tenant.sync();

    expect((await world.virtual.read(real)).status.capacity).toEqual({ cpu: '8' });
    expect((await world.virtual.read(real)).status.runtimeHandlers).toEqual(runtimeHandlers);
    expect((await world.virtual.read(hidden)).metadata.labels).not.toHaveProperty('secret');
    await tenant.expectQuietRestart();
    await tenant.run();
    await expect
      .poll(async () => (await world.virtual.list('leases', 'kube-node-lease')).map(({ metadata }) => metadata.name))
      .toEqual(['hidden', 'real']);
  });

  it("brings the host's Events, with the tenant's names, for the tenant's objects only", async () => {
    const tenant = await newWorkloads(world);
    const pod = await tenant.pod('web', { volumes: [{ name: 'v', secret: { secretName: 'missing' } }] });
    await tenant.run();
    const {
      metadata: { name, namespace, uid },
      spec,
    } = await tenant.copyOf(pod);
    const event = async (id: string, involvedObject: object, message: string, reason = 'FailedMount') =>
      world.host.create({
        apiVersion: 'v1',
        kind: 'Event',
        metadata: { name: id, namespace },
        involvedObject: { apiVersion: 'v1', kind: 'Pod', namespace, ...involvedObject },
        reason,
        type: 'Warning',
        count: 1,
        source: { component: 'kubelet', host: 'node-1' },
        message,
      });
    await event('foreign', { name: 'vcsync-0' }, 'about the syncer');
    const { metadata } = await tenant.awaitCopy(await tenant.service('web'));
    const service = { kind: 'Service', name: metadata.name, uid: metadata.uid };
    await event('repair', service, 'Cluster IP [IPv4]: 10.96.0.9 is not allocated; repairing', 'ClusterIPNotAllocated');
    const ours = await event(
      'ours',
      { name, uid },
      `${namespace}/${name}: secret "${spec.volumes[0].secret.secretName}" not found`,
    );

    const imported = async () => world.virtual.list('events', undefined, `vcsync.io/imported=${tenant.name}`);
    await expect.poll(imported).toMatchObject([
      {
        involvedObject: { name: 'web', uid: pod.metadata.uid },
        message: `${tenant.name}/web: secret "missing" not found`,
        source: { component: 'kubelet', host: 'node-1' },
      },
    ]);
    await world.host.patch(ours, { count: 2 });
    await expect.poll(imported).toMatchObject([{ count: 2 }]);
    await tenant.expectQuietRestart();
  });
});

describe('onDrift: copyBack', () => {
  it("carries the host's edits into the tenant's cluster across a restart, and the tenant wins where both changed", async () => {
    const tenant = await newTenant(world);
    tenant.entry.toHost.configmaps.onDrift = 'copyBack';
    const source = await tenant.configMap('settings', { data: { host: '1', both: '1', tenant: '1', removed: '1' } });
    await tenant.sync();
    const copy = await world.host.patch(await tenant.copyOf(source), {
      data: { host: 'h', both: 'h', removed: null, added: 'h' },
    });
    await world.virtual.patch(source, { data: { both: 't', tenant: 't' } });
    await tenant.sync();
    const data = { host: 'h', both: 't', tenant: 't', added: 'h' };
    expect([(await world.virtual.read(source)).data, (await world.host.read(copy)).data]).toEqual([data, data]);
    await tenant.expectQuietRestart();

    await tenant.run();
    await world.host.patch(copy, { data: { host: 'again' } });
    await expect.poll(async () => (await world.virtual.read(source)).data.host).toBe('again');
  });
});

describe('a custom resource', () => {
  const example = async (name: string) => {
    await world.host.createNamespace('team-a').catch(() => undefined);
    // The sandbox has a host.kubeconfig of its own, beside which the example is put.
    const text = readFileSync(`config/examples/${name}`, 'utf8').replace(
      'team-a.kubeconfig',
      world.virtual.plane.kubeconfig,
    );
    return world.sandbox.addFile(name, text);
  };

  it('goes to the host as the cert-manager example declares, with its CRD copied and its status back', async () => {
    const crd = await hostCrd('cert-manager.io', 'Certificate');
    const file = await example('cert-manager.yaml');
    const command = async (...args: string[]) => vcsync([...args, '-c', file]);
    expect((await command('plan', '-o', 'json')).json.changes).toMatchObject([
      { action: 'create', kind: 'CustomResourceDefinition' },
    ]);
    expect((await command('sync')).status).toBe(0);
    expect((await world.virtual.read(crd)).spec).toEqual(crd.spec);
    const spec = { secretName: 'tls', issuerRef: { name: 'root' }, secretTemplate: {}, serial: 2n ** 62n + 1n };
    const source = await world.virtual.create({
      apiVersion: 'cert-manager.io/v1',
      kind: 'Certificate',
      metadata: { name: 'web', namespace: 'default' },
      spec,
    });
    await world.virtual.patch(source, { spec: { duration: '1h' } });
    await command('sync');

    const [copy] = await world.host.list('certificates', 'team-a');
    const secretName = (await command('name', 'secret', 'default/tls')).stdout.trim().replace('team-a/', '');
    expect(copy.spec).toEqual({
      secretName,
      issuerRef: { kind: 'ClusterIssuer', name: 'tenants' },
      duration: '1h',
      serial: spec.serial,
    });
    expect((await command('name', 'certificates', copy.metadata.name, '--from-host')).stdout).toBe('default/web\n');
    await world.host.setStatus(copy, { conditions: [{ type: 'Ready', status: 'True', observedGeneration: 1 }] });
    await command('sync');
    expect((await world.virtual.read(source)).status).toEqual({
      conditions: [{ type: 'Ready', status: 'True', observedGeneration: 2 }],
    });
    expect((await command('plan', '--exit-code')).status).toBe(0);
  });

  it('the tenant-isolation example is a valid config whose rights have no wildcard, and need no kubeconfig to print', async () => {
    const { status, stdout } = await vcsync(['rbac', '-c', 'config/examples/tenant-isolation.yaml']);
    expect([status, stdout.includes('*'), stdout.includes('pods/resize')]).toEqual([0, false, true]);
  });

  it('comes from the host with its status, stays apart from a namesake in another group, and has its selector scoped', async () => {
    await Promise.all([
      hostCrd('a.example.test', 'Widget'),
      hostCrd('b.example.test', 'Widget'),
      hostCrd('a.example.test', 'Plan', 'Cluster'),
    ]);
    const tenant = await newWorkloads(world);
    Object.assign(tenant.entry.toHost, {
      'widgets.a.example.test': { selectors: ['spec.pods'] },
      'widgets.b.example.test': {},
    });
    tenant.entry.fromHost = { plans: {} };
    const plan = await world.host.setStatus(
      await world.host.create({
        apiVersion: 'a.example.test/v1',
        kind: 'Plan',
        metadata: { name: 'gold' },
        spec: { price: 3 },
      }),
      { open: true },
    );
    await tenant.sync();
    expect(await world.virtual.read(plan)).toMatchObject({ spec: { price: 3 }, status: { open: true } });

    const widget = async (group: string) =>
      tenant.make({
        apiVersion: `${group}.example.test/v1`,
        kind: 'Widget',
        metadata: { name: 'same' },
        spec: { group, pods: {} },
      });
    const [, second] = [await widget('a'), await widget('b')];
    await tenant.sync();
    await world.virtual.delete(second);
    await tenant.sync();
    expect(await tenant.copies('widgets.b.example.test')).toEqual([]);
    const scoped = { matchLabels: { 'vcsync.io/tenant': tenant.name, 'vcsync.io/namespace': tenant.name } };
    expect(await tenant.copies('widgets.a.example.test')).toMatchObject([{ spec: { group: 'a', pods: scoped } }]);
    await tenant.expectQuietRestart();
  });

  it('has references that share a namespace key translated, and gets a status that is no subresource', async () => {
    await hostCrd('c.example.test', 'Backup', 'Namespaced', {});
    const tenant = await newWorkloads(world);
    const references = ['login', 'key'].map((key) => ({ path: `spec.targets[*].${key}`, resource: 'secrets' }));
    tenant.entry.toHost.backups = { references };
    await tenant.sync();
    const secret = await tenant.secret('login', { metadata: { namespace: 'default' } });
    const source = await tenant.make({
      ...{ apiVersion: 'c.example.test/v1', kind: 'Backup', metadata: { name: 'daily' }, status: { phase: 'Forged' } },
      spec: { targets: [{ namespace: 'default', login: 'login', key: 'login' }, { namespace: 'kube-system' }] },
    });
    await tenant.sync();
    const [copy, { name }] = [await tenant.copyOf(source), (await tenant.copyOf(secret)).metadata];
    expect([copy.status, copy.spec.targets]).toEqual([
      undefined,
      [{ namespace: tenant.name, login: name, key: name }, { namespace: tenant.name }],
    ]);
    await world.host.patch(copy, { status: { phase: 'Done' } });
    await tenant.sync();
    expect((await world.virtual.read(source)).status).toEqual({ phase: 'Done' });
    await tenant.expectQuietRestart();
  });

  it("a route attaches only to the tenant's own Gateway or an allowed one, and its status names them as the tenant does", async () => {
    const [apiVersion, group] = ['gateway.networking.k8s.io/v1', 'gateway.networking.k8s.io'];
    await Promise.all([hostCrd(group, 'Gateway'), hostCrd(group, 'HTTPRoute')]);
    const tenant = await newWorkloads(world, ['gateways', 'httproutes']);
    tenant.entry.isolation = { allow: { gatewayClasses: ['public'], gateways: ['infra/shared'] } };
    await tenant.sync();
    const [service, secret] = [await tenant.service('web'), await tenant.secret('tls')];
    const listeners = [{ tls: { certificateRefs: [{ name: 'tls' }] }, allowedRoutes: { namespaces: { from: 'All' } } }];
    const gateway = await tenant.make({
      apiVersion,
      kind: 'Gateway',
      metadata: { name: 'own', annotations: { 'cert-manager.io/issuer': 'acme' } },
      spec: { gatewayClassName: 'public', listeners, infrastructure: { labels: { 'vcsync.io/component': 'api' } } },
    });
    const parentRefs = [
      { name: 'own' },
      { namespace: 'infra', name: 'shared' },
      { namespace: 'infra', name: 'private' },
    ];
    const syncSpec = await tenant.make({
      apiVersion,
      kind: 'HTTPRoute',
      metadata: { name: 'web' },
      spec: { parentRefs, rules: [{ backendRefs: [{ name: 'web', port: 80 }] }] },
    });
    await tenant.sync();

    const [gatewayCopy, routeCopy, serviceCopy, secretCopy] = await Promise.all(
      [gateway, syncSpec, service, secret].map(tenant.copyOf),
    );
    expect(gatewayCopy.spec.listeners).toEqual([
      {
        tls: { certificateRefs: [{ name: secretCopy.metadata.name }] },
        allowedRoutes: { namespaces: { from: 'Same' } },
      },
    ]);
    expect(gatewayCopy.spec.infrastructure).toEqual({ labels: { 'nested.vcsync.io/component': 'api' } });
    expect(gatewayCopy.metadata.annotations['cert-manager.io/issuer']).toMatch(/^acme-/);
    expect(routeCopy.spec).toEqual({
      parentRefs: [
        { namespace: tenant.name, name: gatewayCopy.metadata.name },
        parentRefs[1],
        { namespace: tenant.name, name: expect.stringMatching(/^private-infra-/) },
      ],
      rules: [{ backendRefs: [{ name: serviceCopy.metadata.name, port: 80 }] }],
    });
    await world.host.setStatus(routeCopy, { parents: [{ parentRef: routeCopy.spec.parentRefs[0] }] });
    const open = await tenant.make({
      apiVersion,
      kind: 'HTTPRoute',
      metadata: { name: 'open' },
      spec: { useDefaultGateways: 'All' },
    });
    const networked = await tenant.make({
      ...{ apiVersion, kind: 'Gateway', metadata: { name: 'networked' } },
      spec: { gatewayClassName: 'public', infrastructure: { annotations: { 'k8s.v1.cni.cncf.io/networks': 'any' } } },
    });
    const plugged = await tenant.make({
      ...{ apiVersion, kind: 'HTTPRoute', spec: {} },
      metadata: { name: 'plugged', annotations: { 'konghq.com/plugins': 'any' } },
    });
    await tenant.sync(1);
    expect(await tenant.reasons(networked)).toEqual([expect.stringContaining('spec.infrastructure.annotations')]);
    expect(await tenant.reasons(plugged)).toEqual([expect.stringContaining('konghq.com/plugins')]);
    expect((await world.virtual.read(syncSpec)).status).toEqual({ parents: [{ parentRef: { name: 'own' } }] });
    expect(await tenant.reasons(open)).toEqual([expect.stringContaining('spec.useDefaultGateways')]);
  });

  it.each([
    ['toHost', 'gizmos', /names an unknown resource/],
    ['toHost', 'deployments', /built-in resource that cannot be mirrored/],
    ['toHost', 'nodes', /cannot be mirrored under toHost/],
    ['fromHost', 'secrets', /needs mappings/],
  ])('%s.%s exits 2, with its line', async (section, resource, message) => {
    const tenant = await newTenant(world);
    tenant.entry[section] = { [resource]: {} };
    for (const command of ['sync', 'run']) {
      const { status, stderr } = await tenant.command(command);
      expect([status, stderr]).toEqual([2, expect.stringMatching(/\.json:\d+: /)]);
      expect(stderr).toMatch(message);
    }
  });
});
