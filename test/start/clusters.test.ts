import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { describe, expect, it } from 'vitest';
import { checksSchema } from '../../src/commands/check/result.js';
import { parseYaml } from '../../src/yaml/documents.js';
import { decide, diff, main, normalize, shapeOf, type Question } from '../../src/index.js';
import { vcsync } from '../support/program.js';
import { newTenant, uniqueName, useClusters, type Tenant } from '../support/world.js';
import { DATABASES } from './databases.js';

const world = useClusters({ host: {}, virtual: {} });

describe('check', () => {
  async function check(tenant: Tenant, env = {}) {
    const { status, json } = await vcsync(['check', '-c', tenant.file(), '-o', 'json'], { env });
    const { ok, checks } = checksSchema.parse(json);
    const faults = checks.filter(({ result }) => result === 'failed');
    expect([ok, faults.every(({ remedy }) => remedy)]).toEqual([status === 0, true]);
    return { status, checks, faults };
  }

  it('passes a config that works, and sends nothing but reads and reviews', async () => {
    const tenant = await newTenant(world);
    // Without the permission to read its namespace, it tries a dry run there, as a later test shows.
    tenant.useHostAdmin();
    tenant.entry.bundles = [
      { name: 'base', source: { inline: 'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}' } },
    ];
    const { status, checks } = await check(tenant);
    expect([status, checks.map(({ subject, result }) => `${subject} ${result}`)]).toEqual([
      0,
      ['config', 'host', 'cluster', 'namespace', 'hostRights', 'clusterRights', 'bundle'].map((one) => `${one} ok`),
    ]);
    expect((await tenant.command('check')).stdout).toMatch(
      /^ok +bundle base: its source has 1 manifest\n\nNo faults.\n$/m,
    );
    const { host, virtual } = await tenant.writes();
    expect(new Set([...host, ...virtual])).toEqual(new Set(['create selfsubjectreviews']));
  });

  it('refuses, as sync and run do, a tenant whose cluster is its host, unless it mirrors nothing', async () => {
    const tenant = await newTenant(world);
    // The check compares the UIDs of `kube-system`, which the printed permissions do not let it read on the host.
    tenant.useHostAdmin();
    tenant.entry.kubeconfig = await world.host.plane.kubeconfigFor(tenant.name, { groups: ['system:masters'] });
    expect((await check(tenant)).faults).toMatchObject([{ message: expect.stringContaining('is its host') }]);
    for (const command of ['sync', 'run'])
      expect(await tenant.command(command)).toMatchObject({
        status: 2,
        stderr: expect.stringContaining('is its host'),
      });
    expect((await tenant.writes()).host.filter((write) => !write.includes('review'))).toEqual([]);
    tenant.entry.toHost = {};
    await tenant.sync();
  });

  it('names the rights that are lacking, and its remedy grants them', async () => {
    const tenant = await newTenant(world);
    const user = uniqueName('weak');
    tenant.config.host.kubeconfig = await world.host.plane.kubeconfigFor(user);
    const { status, faults } = await check(tenant);
    expect([status, faults.length]).toEqual([1, 1]);
    expect(faults[0]?.missing).toContain(
      'create, delete, get, list, patch, watch storageclasses.storage.k8s.io cluster-wide',
    );

    const words = /run: vcsync (.*) \| kubectl apply -f -$/.exec(faults[0]!.remedy!)![1]!.split(' ');
    for (const { value } of parseYaml((await vcsync(words)).stdout, 'rbac')) await world.host.create(value);
    await expect.poll(async () => (await check(tenant)).checks.filter(({ result }) => result !== 'ok')).toEqual([]);
    await tenant.configMap('a');
    expect((await tenant.sync()).changes).toMatchObject([{ action: 'create' }]);
  });

  it('finds a missing namespace without the right to read namespaces', async () => {
    const tenant = await newTenant(world);
    const name = uniqueName('blind');
    const rbac = { apiVersion: 'rbac.authorization.k8s.io/v1', metadata: { name } };
    await world.host.create({
      ...rbac,
      kind: 'ClusterRole',
      rules: [{ apiGroups: [''], resources: ['secrets'], verbs: ['create'] }],
    });
    await world.host.create({
      ...rbac,
      kind: 'ClusterRoleBinding',
      roleRef: { kind: 'ClusterRole', name },
      subjects: [{ kind: 'User', name }],
    });
    tenant.config.host.kubeconfig = await world.host.plane.kubeconfigFor(name);
    tenant.entry.hostNamespace = 'absent';
    await expect.poll(async () => (await check(tenant)).faults[0]?.message).toBe('the host has no namespace absent');
  });

  it('goes on past each fault, and gives every remedy', async () => {
    const tenant = await newTenant(world);
    Object.assign(tenant.entry, {
      hostNamespace: 'absent',
      kubeconfig: await world.virtual.plane.kubeconfigFor(uniqueName('weak')),
      bundles: [
        { name: 'chart', source: { path: '.', helm: {} } },
        { name: 'broken', source: { inline: 'kind: ConfigMap' } },
      ],
    });
    const { faults } = await check(tenant, { PATH: '' });
    expect(faults.slice(0, 4)).toMatchObject([
      { subject: 'namespace', remedy: 'on the host, run: kubectl create namespace absent' },
      { subject: 'clusterRights', missing: expect.arrayContaining(['get, list, watch secrets cluster-wide']) },
      { subject: 'program', remedy: 'install helm, or add its folder to PATH' },
      { subject: 'bundle', message: expect.stringMatching(/^bundle broken: inline:1: /) },
    ]);

    const [own, other] = [world.virtual, world.host].map(({ plane }) => readFileSync(plane.kubeconfig, 'utf8'));
    const address = /https:\/\/[\d.:]+/;
    const kubeconfig = world.sandbox.addFile(uniqueName('mixed'), own!.replace(address, address.exec(other!)![0]));
    Object.assign(tenant.entry, {
      kubeconfig,
      bundles: [],
      hostNamespace: tenant.name,
      toHost: { 'nothings.example.io': {} },
    });
    expect((await check(tenant)).faults).toMatchObject([
      { subject: 'cluster', remedy: expect.stringContaining('kubeconfig') },
      { subject: 'resources', message: expect.stringContaining('nothings.example.io') },
    ]);

    tenant.entry.preset = 'workload';
    expect(await check(tenant)).toMatchObject({
      status: 2,
      faults: [{ subject: 'config', remedy: 'did you mean "workloads"?' }],
    });
  });
});

it("a converted vcluster.yaml syncs, with vcluster's policies on the host", async () => {
  const { name, entry } = await newTenant(world);
  const flags = ['--tenant', name, '--kubeconfig', entry.kubeconfig, '--host-kubeconfig', world.host.plane.kubeconfig];
  const { stdout } = await vcsync(['from-vcluster', 'test/fixtures/vcluster.yaml', ...flags]);
  const file = world.sandbox.addFile(`${name}.yaml`, stdout);
  for (const tenant of [name, `${name}-host`]) {
    const { status, stderr } = await vcsync(['sync', '-c', file, '--tenant', tenant]);
    expect(status, stderr).toBe(0);
  }
  expect((await world.virtual.get('cm', 'default', 'welcome')).data).toEqual({ to: 'you' });
  const { hard } = (await world.host.get('quota', name, name)).spec;
  expect([hard['count/pods'], hard['limits.cpu'], hard['services.nodeports']]).toEqual(['50', '20', undefined]);
  expect((await world.host.get('limits', name, name)).spec.limits).toMatchObject([{ default: { memory: '512Mi' } }]);
});

describe('the library', () => {
  it('mirrors the kind that config/examples/own-kind.js adds', async () => {
    const tenant = await newTenant(world);
    for (const api of [world.host, world.virtual]) {
      await api.create(DATABASES);
      await expect.poll(async () => api.list('databases')).toEqual([]);
    }
    tenant.entry.toHost = { 'databases.example.io': {}, secrets: {} };
    const secret = await tenant.secret('password');
    const database = async (name: string, spec: object) =>
      world.virtual.create({
        apiVersion: 'example.io/v1',
        kind: 'Database',
        metadata: { name, namespace: tenant.name },
        spec,
      });
    await database('small', { replicas: 1, passwordSecret: 'password', nodeName: 'node-1' });
    const large = await database('large', { replicas: 9 });

    const args = ['config/examples/own-kind.js', 'sync', '-c', tenant.file()];
    await expect(promisify(execFile)(process.execPath, args)).rejects.toMatchObject({ code: 1, stderr: '' });
    expect((await tenant.copies('databases')).map(({ spec }) => spec)).toEqual([
      { replicas: 1, billTo: tenant.name, passwordSecret: (await tenant.copyOf(secret)).metadata.name },
    ]);
    expect(await world.virtual.events(large)).toMatchObject([
      { message: expect.stringContaining('may have 3 at most') },
    ]);
  });

  it('refuses to redefine a built-in kind', async () => {
    await expect(main({ toHost: [{ resource: await world.host.discovery.resource('pods') }] })).rejects.toThrow(
      'pods is a built-in kind',
    );
  });

  it('normalizes, compares and decides for an object on a real server', async () => {
    const { cluster, discovery } = world.host;
    const resource = await discovery.resource('sc');
    const wanted = {
      apiVersion: 'storage.k8s.io/v1',
      kind: 'StorageClass',
      metadata: { name: uniqueName('efs') },
      provisioner: 'a.io',
      parameters: { gid: '1' },
    };
    const document: any = await cluster.request({ method: 'GET', path: '/openapi/v3/apis/storage.k8s.io/v1' });
    const shape = shapeOf(wanted, document);
    expect(() => shapeOf(wanted, DATABASES)).toThrow('neither a CRD nor');
    expect(normalize({ ...wanted, mountOptions: [], metadata: { ...wanted.metadata, uid: '1' } }, shape)).toEqual(
      wanted,
    );

    const decided = async (question: Omit<Question, 'shape'>): Promise<any> => {
      const inquiry = decide({ ...question, shape });
      let step = inquiry.next();
      while (!step.done) {
        const probe = step.value;
        const tried =
          probe.ask === 'dryCreate'
            ? cluster.create(resource, probe.object, { dryRun: true })
            : probe.ask === 'dryPatch'
              ? cluster.patch(resource, probe.object.metadata, probe.patch.body, {
                  type: probe.patch.type,
                  dryRun: true,
                })
              : expect.unreachable(probe.ask);
        step = inquiry.next({
          objects: [],
          refusal: await tried.then(
            () => undefined,
            (error: unknown): any => error,
          ),
        });
      }
      return step.value;
    };
    const live = await cluster.create(resource, (await decided({ wanted, live: undefined })).object);
    expect([diff(wanted, live, shape), await decided({ wanted, live })]).toEqual([[], { action: 'none' }]);
    expect(await decided({ wanted: undefined, live })).toEqual({ action: 'delete' });

    const changed = { ...wanted, parameters: { gid: '2' } };
    expect(diff(changed, live, shape)).toEqual([{ field: 'parameters.gid', live: '1', wanted: '2', cause: 'source' }]);
    expect(await decided({ wanted: changed, live })).toMatchObject({
      action: 'blocked',
      reason: expect.stringContaining('parameters.gid'),
    });
    const rules = { replaceRules: [{ match: {}, strategy: 'recreate' }] };
    expect(await decided({ wanted: changed, live, rules })).toMatchObject({
      action: 'replace',
      strategy: 'recreate',
      object: changed,
    });

    const growing = { ...wanted, allowVolumeExpansion: true };
    const { patch } = await decided({ wanted: growing, live });
    const patched = await cluster.patch(resource, live.metadata, patch.body, { type: patch.type });
    expect([patched.allowVolumeExpansion, await decided({ wanted: growing, live: patched })]).toEqual([
      true,
      { action: 'none' },
    ]);
  });
});
