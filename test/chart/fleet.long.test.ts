import { existsSync, readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { parse } from 'yaml';
import { releaseListSchema } from '../../src/commands/list.js';
import { statusSchema } from '../../src/commands/status.js';
import { recordName } from '../../src/mirror/mapping/names.js';
import { freePort } from '../../src/sandbox/ports.js';
import { kubectl } from '../bundle/programs.js';
import { vcsync } from '../support/program.js';
import { uniqueName, useClusters } from '../support/world.js';
import { CHART, helmWith } from './helm.js';

const world = useClusters({ host: {}, virtual: {} });

const containing = (words: string) => expect.stringContaining(words);
const asAdmin = async (...args: string[]) => vcsync([...args, '--kubeconfig', world.host.plane.kubeconfig]);

/** A release of the real chart, in a new namespace of its own name. No node runs its Pods, so the test does their work. */
async function install(values: object = {}, name = uniqueName('f')) {
  const { host, virtual, sandbox } = world;
  await Promise.all([host.createNamespace(name), virtual.createNamespace(name)]);
  const flags = ['-n', name, '--kubeconfig', host.plane.kubeconfig, '--no-hooks'];
  expect(await helmWith(values, 'install', name, CHART, ...flags)).toMatchObject({ status: 0 });
  const get = async (resource: string, part: string) => host.get(resource, name, `${name}-${part}`);
  const release = {
    name,
    get,
    run: async (command: string, ...args: string[]) => asAdmin(command, name, '-n', name, ...args),
    config: async () => parse(atob((await get('secrets', 'config')).data['config.yaml'])),
    setSecret: async (part: string, stringData: object) => {
      const metadata = { namespace: name, name: `${name}-${part}`, labels: { 'vcsync.io/release': name } };
      const secret = { apiVersion: 'v1', kind: 'Secret', metadata, stringData };
      await ((await host.read(secret)) ? host.patch(secret, { stringData }) : host.create(secret));
    },
    /** Makes the test's second API server the release's control plane, at this URL. */
    serveAt: async (url: string) => {
      const { certPem, keyPem } = await virtual.plane.credentialsFor('admin', ['system:masters']);
      await release.setSecret('kubeconfig', {
        url,
        'ca.crt': virtual.plane.caPem,
        'admin.crt': certPem,
        'admin.key': keyPem,
      });
    },
    setReady: async () => {
      for (const workload of [await get('deployments', 'syncer'), await get('statefulsets', 'control-plane')])
        if (workload) await host.setStatus(workload, { replicas: 1, readyReplicas: 1 });
    },
    /** One pass of the syncer, with the release's config and its ServiceAccount's user. */
    sync: async () => {
      const config = await release.config();
      config.host = { kubeconfig: await host.plane.kubeconfigFor(`system:serviceaccount:${name}:${name}-syncer`) };
      config.tenants[0].kubeconfig = virtual.plane.kubeconfig;
      return vcsync(['sync', '-c', sandbox.addFile(uniqueName('config'), JSON.stringify(config))]);
    },
    configMap: async (id: string, rest: object = {}) =>
      virtual.create({
        apiVersion: 'v1',
        kind: 'ConfigMap',
        metadata: { namespace: name, name: id, labels: { case: name } },
        ...rest,
      }),
  };
  return release;
}

/** A release that mirrors only the ConfigMaps of its own test. */
async function installSmall(values: object = {}, tenant: object = {}) {
  const name = uniqueName('f');
  const toHost = { configmaps: { selector: { matchLabels: { case: name } } } };
  return install({ ...values, tenant: { preset: 'none', toHost, ...tenant } }, name);
}

/** A user of the host with these rules in one namespace, or in all. Returns a function that runs vcsync as that user. */
async function userWith(grants: [namespace: string | undefined, rules: object[]][]) {
  const { host } = world;
  const user = uniqueName('u');
  const apiVersion = 'rbac.authorization.k8s.io/v1';
  for (const [namespace, rules] of grants) {
    const [kind, metadata] = [namespace ? 'Role' : 'ClusterRole', { namespace, name: user }];
    await host.create({ apiVersion, kind, metadata, rules });
    const binding = { roleRef: { kind, name: user }, subjects: [{ kind: 'User', name: user }] };
    await host.create({ apiVersion, kind: `${kind}Binding`, metadata, ...binding });
  }
  const kubeconfig = await host.plane.kubeconfigFor(user);
  return async (...args: string[]) => vcsync([...args, '--kubeconfig', kubeconfig]);
}

/** The rules of the Role that the guide gives. */
const GUIDE_RULES: any[] = parse(/```yaml\n([^`]*)```/.exec(readFileSync('docs/guides/fleet.md', 'utf8'))![1]!).rules;
const guideRulesWithout = (resource: string) => GUIDE_RULES.filter(({ resources }) => !resources.includes(resource));

describe('a release in place of -c', () => {
  it("gives the syncer's own results for the chart's defaults, with only the guide's permissions", async () => {
    const release = await install();
    const { name } = release;
    await release.serveAt(world.virtual.plane.url);
    await release.setReady();
    const asUser = await userWith([[name, GUIDE_RULES]]);
    const run = async (command: string, ...args: string[]) => asUser(command, name, '-n', name, ...args);

    expect(await run('plan', '--exit-code')).toMatchObject({ status: 4, stdout: containing('coredns') });
    expect(await release.sync()).toMatchObject({ status: 0 });
    expect(await run('plan', '--exit-code')).toMatchObject({ status: 0, stderr: '' });
    const status = await run('status', '-o', 'json');
    expect(status).toMatchObject({ status: 0, stderr: '' });
    expect(statusSchema.parse(status.json)).toMatchObject({
      release: { ready: true, endpoint: world.virtual.plane.url },
      tenants: [{ name, bundles: [{ name: 'coredns', lastRun: { result: 'succeeded' } }] }],
    });
    expect((await run('explain', 'svc', 'kube-system/kube-dns', '-o', 'json')).json).toMatchObject({
      state: 'inSync',
      copy: { namespace: name, exists: true },
    });
    const check = await run('check');
    expect(check).toMatchObject({ status: 0, stdout: containing(`as system:serviceaccount:${name}:${name}-syncer`) });
    expect(check.stdout).toMatch(/^skipped +the gateway's certificate is read only in the syncer's Pod/m);

    expect((await run('trigger', '--bundle=coredns')).stdout).toContain('The syncer acts on it now.');
    await release.sync();
    expect((await run('history', '--bundle=coredns', '-o', 'json')).json[0].reasons).toEqual(['asked']);
    expect(await run('resume')).toMatchObject({ status: 0, stdout: `The brake of ${name} is not set.\n` });
  });

  it("is judged with the syncer's permissions, also for an administrator, and names one that the user lacks", async () => {
    const release = await installSmall();
    const { name } = release;
    await release.serveAt(world.virtual.plane.url);
    for (const [resource, words] of [
      ['serviceaccounts', `impersonate serviceaccounts named ${name}-syncer in namespace ${name}`],
      ['secrets', `get secrets in namespace ${name}`],
    ] as const) {
      const asUser = await userWith([[name, guideRulesWithout(resource)]]);
      expect(await asUser('status', name, '-n', name)).toMatchObject({ status: 1, stderr: containing(words) });
    }
    await world.host.delete(await release.get('rolebindings', 'syncer'));
    await expect
      .poll(async () => (await release.run('check', '-o', 'json')).json.checks)
      .toContainEqual(
        expect.objectContaining({ subject: 'hostRights', result: 'failed', remedy: containing('upgrade the release') }),
      );
    expect(await release.run('plan')).toMatchObject({ status: 1, stderr: containing(`${name}-syncer`) });
  });

  it('reads no file and runs no program that the release names', async () => {
    const { sandbox, virtual } = world;
    const manifest = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'from-this-machine' } };
    const path = sandbox.addFile(`${uniqueName('local')}.json`, JSON.stringify(manifest));
    const bundles = [
      { name: 'folder', source: { path } },
      { name: 'repository', source: { git: { url: sandbox.directory } } },
    ];
    const release = await installSmall(
      { controlPlane: { enabled: false }, syncer: { kubeconfigSecret: 'access' } },
      { bundles },
    );
    const kubeconfig = parse(readFileSync(virtual.plane.kubeconfig, 'utf8'));
    const metadata = { namespace: release.name, name: 'access' };
    const dataOf = (value: object) => ({ stringData: { kubeconfig: JSON.stringify(value) } });
    const secret = await world.host.create({ apiVersion: 'v1', kind: 'Secret', metadata, ...dataOf(kubeconfig) });
    await release.configMap('settings');

    const plan = await release.run('plan', '-o', 'json');
    expect(plan.json).toMatchObject({ changes: [{ action: 'create', source: { name: 'settings' } }], errors: [] });
    expect(plan.stderr).toMatch(/bundle folder was not compared: its path source[^]*repository .* its git source/);
    expect(await release.run('status')).toMatchObject({ status: 0, stderr: containing('folder was not compared') });
    expect((await release.run('check')).stdout).toMatch(/^skipped +bundle folder: .*\nskipped +bundle repository/m);

    const marker = `${sandbox.directory}/${uniqueName('ran')}`;
    kubeconfig.users[0].user = {
      exec: { apiVersion: 'client.authentication.k8s.io/v1', command: 'touch', args: [marker] },
    };
    await world.host.patch(secret, dataOf(kubeconfig));
    for (const command of ['status', 'check']) {
      const { status, stdout, stderr } = await release.run(command);
      expect([status, stdout + stderr]).toEqual([1, containing('needs an exec plugin')]);
    }
    expect(existsSync(marker)).toBe(false);

    const config = await release.config();
    config.tenants[0].hostNamespace = 'default';
    await release.setSecret('config', { 'config.yaml': JSON.stringify(config) });
    expect(await release.run('trigger', '--bundle=folder')).toMatchObject({
      status: 2,
      stderr: containing("hostNamespace is not the release's namespace"),
    });
  });

  it('says why the syncer is down, and releases the brake for when it runs again', async () => {
    const { host, virtual } = world;
    const release = await installSmall({}, { brake: { count: 0 } });
    const { name } = release;
    await release.serveAt(virtual.plane.url);
    const source = await release.configMap('settings');
    await release.sync();
    await virtual.patch(source, { metadata: { finalizers: null } });
    await virtual.delete(source);
    expect((await release.sync()).status).toBe(3);

    const { template } = (await release.get('deployments', 'syncer')).spec;
    const metadata = { ...template.metadata, namespace: name, name: 'syncer-1' };
    const pod = await host.create({ apiVersion: 'v1', kind: 'Pod', metadata, spec: template.spec });
    const state = { waiting: { reason: 'ImagePullBackOff', message: 'no such image' } };
    const { image } = template.spec.containers[0];
    await host.setStatus(pod, {
      containerStatuses: [{ name: 'syncer', image, imageID: '', ready: false, restartCount: 0, state }],
    });
    expect((await asAdmin('list', '-n', name)).stdout).toMatch(
      /NotReady[^]*syncer: Pod syncer-1: .*ImagePullBackOff[^]*the brake is set: 1 of 1 copies/,
    );
    expect(await release.run('status')).toMatchObject({
      stdout: expect.stringMatching(/The brake is set[^]*write RELEASE -n NAMESPACE in place of -c FILE/),
      stderr: expect.stringMatching(/the syncer of .* is not ready: .*ImagePullBackOff/),
    });
    expect(await release.run('resume', '--yes')).toMatchObject({
      status: 0,
      stdout: containing('Released. It takes effect once the syncer runs.'),
    });
    expect((await release.sync()).status).toBe(0);
    expect(await host.list('configmaps', name, `vcsync.io/tenant=${name}`)).toEqual([]);
  });

  it("shows the record while the tenant's API is down, and while the release sleeps", async () => {
    const { host } = world;
    const inline = [{ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: uniqueName('base') } }];
    const release = await installSmall({}, { bundles: [{ name: 'base', source: { inline } }] });
    const { name } = release;
    await release.configMap('settings');
    await release.serveAt(world.virtual.plane.url);
    const { copy } = (await release.run('explain', 'cm', `${name}/settings`, '-o', 'json')).json;
    await host.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { namespace: name, name: copy.name } });
    expect((await release.sync()).status).toBe(3);

    const expectRecord = async (cause: string) => {
      const conflict = containing(`recorded as conflict: configmaps ${name}/settings`);
      const status = await release.run('status');
      expect(status).toMatchObject({ status: 1, stdout: conflict, stderr: containing(cause) });
      expect(status.stdout).toContain('Bundle base: run #1 succeeded');
      expect(await release.run('explain', 'cm', `${name}/settings`)).toMatchObject({ status: 1, stdout: conflict });
      expect((await release.run('plan', '-o', 'json')).json).toMatchObject({
        warnings: expect.arrayContaining([conflict]),
        errors: [containing(cause)],
      });
      expect(await release.run('resume', '--yes')).toMatchObject({ status: 1, stderr: containing(cause) });
      expect((await release.run('check')).stdout).toMatch(new RegExp(`${cause}[^]*the host grants all`));
      expect(await release.run('history', '--bundle=base')).toMatchObject({ status: 0, stdout: containing('#1') });
      expect((await release.run('trigger', '--bundle=base')).stdout).toContain('takes effect once the syncer runs');
    };
    await release.serveAt(`https://127.0.0.1:${await freePort()}`);
    await expectRecord('ECONNREFUSED');
    expect((await asAdmin('list', '-n', name, '-o', 'json')).json.releases).toMatchObject([
      { sleeping: false, problems: { blocked: 1, warnings: 0, failedBundles: 0 } },
    ]);

    const asleep = { metadata: { annotations: { 'vcsync.io/awake-replicas': 'v1 1' } }, spec: { replicas: 0 } };
    await host.patch(await release.get('deployments', 'syncer'), asleep);
    await host.patch(await release.get('statefulsets', 'control-plane'), asleep);
    await expectRecord(`${name} sleeps`);
    expect((await asAdmin('list', '-n', name)).stdout).toContain('Sleeping');
  });

  it('gives a user who may not impersonate the names of copies, and names the permission in other commands', async () => {
    const release = await installSmall();
    const { name } = release;
    await release.serveAt(world.virtual.plane.url);
    await release.configMap('settings');
    await release.sync();
    const asUser = await userWith([
      [name, [...guideRulesWithout('serviceaccounts'), { apiGroups: [''], resources: ['configmaps'], verbs: ['get'] }]],
    ]);
    const run = async (command: string, ...args: string[]) => asUser(command, name, '-n', name, ...args);
    const [copy] = await world.host.list('configmaps', name, `vcsync.io/tenant=${name}`);
    const copyKey = `${name}/${copy.metadata.name}`;
    expect(await run('name', 'cm', `${name}/settings`)).toMatchObject({ status: 0, stdout: `${copyKey}\n` });
    expect(await run('name', '--from-host', 'cm', copyKey)).toMatchObject({ status: 0, stdout: `${name}/settings\n` });
    expect(await run('check')).toMatchObject({ status: 1, stdout: containing('impersonate serviceaccounts') });
  });

  it('names both causes when the API is down and the record is damaged, and claims nothing about the record', async () => {
    const release = await installSmall();
    const { name } = release;
    await release.serveAt(`https://127.0.0.1:${await freePort()}`);
    const metadata = recordName({ name, hostNamespace: name });
    await world.host.create({ apiVersion: 'v1', kind: 'Secret', metadata, stringData: { other: 'text' } });
    const commands = [['status'], ['plan'], ['explain', 'cm', 'a/b'], ['resume', '--yes']] as const;
    const results = await Promise.all(commands.map(async ([command, ...args]) => release.run(command, ...args)));
    for (const { status, stdout, stderr } of results) {
      expect([status, stderr, stderr]).toEqual([1, containing('ECONNREFUSED'), containing(metadata.name)]);
      expect(stdout).not.toMatch(/recorded|Nothing to sync/);
    }
    expect(await release.run('status', '--tenant=other')).toMatchObject({ status: 2, stderr: containing('--tenant') });
  });

  it('gives the endpoint of a node port, and says that a trigger waits for the API server', async () => {
    const { host } = world;
    const release = await install({ controlPlane: { service: { type: 'NodePort' } } });
    const { name } = release;
    await release.serveAt(`https://${name}-api.${name}.svc`);
    await host.setStatus(await release.get('deployments', 'syncer'), { replicas: 1, readyReplicas: 1 });
    const node = await host.create({ apiVersion: 'v1', kind: 'Node', metadata: { name } });
    const addresses = [{ type: 'ExternalIP', address: '127.0.0.1' }];
    await host.setStatus(node, { addresses, conditions: [{ type: 'Ready', status: 'True' }] });
    const { nodePort } = (await release.get('services', 'api')).spec.ports[0];
    const list = await asAdmin('list', '-n', name, '-o', 'json');
    await host.delete(node);
    expect(list.json.releases).toMatchObject([{ endpoint: `https://127.0.0.1:${nodePort}` }]);
    expect((await release.run('trigger', '--bundle=coredns')).stdout).toContain("once the tenant's API server runs");
  });

  it('names the closest release for an unknown one', async () => {
    const { name } = await installSmall();
    const hint = { status: 2, stderr: containing(`has no such release; did you mean ${name} -n ${name}?`) };
    expect(await asAdmin('status', `${name}x`, '-n', name)).toMatchObject(hint);
    expect(await asAdmin('history', name, '--bundle=a')).toMatchObject(hint);
  });

  it.each([
    [['status'], 'give either -c FILE, or RELEASE'],
    [['plan', 'a', '-c', 'a.yaml'], 'cannot be used with the release a'],
    [['explain', 'pod', 'web'], 'give either -c FILE or RELEASE'],
    [['explain', 'a', 'pod', 'web', '-c', 'a.yaml'], 'cannot be used with the release a'],
    [['name', 'pod', 'web'], 'give either -c FILE or RELEASE'],
    [['status', '-c', 'a.yaml', '-n', 'a'], '--namespace: is only for a RELEASE'],
    [['resume', '-c', 'a.yaml'], '--tenant: is required with -c'],
    [['trigger', '-c', 'a.yaml', '--bundle=a'], '--tenant: is required with -c'],
    [['check', 'a', '--config-only'], '--config-only: is only for -c'],
    [['list', '-n', '../a'], 'cannot be the name of a release or a namespace'],
  ])('%j is bad usage', async (args, words) => {
    expect(await vcsync(args)).toMatchObject({ status: 2, stdout: '', stderr: containing(words) });
  });
});

it('list shows every release, also beside one that is broken or forbidden', async () => {
  const { host } = world;
  const [good, broken] = [await installSmall(), await installSmall()];
  await good.setReady();
  await broken.setSecret('config', { 'config.yaml': 'tenants: [' });
  // The operator and GitOps tools apply the rendered chart, so Helm knows nothing of such a release.
  const values = { controlPlane: { enabled: false }, syncer: { kubeconfigSecret: 'access' }, image: { tag: '9.9' } };
  const rendered = await helmWith(values, 'template', 'applied', CHART, '-n', good.name, '--no-hooks');
  await kubectl(host, ['apply', '--server-side', '-f', '-'], rendered.stdout);

  const all = await asAdmin('list', '-A', '-o', 'json');
  const releases = releaseListSchema.parse(all.json).releases;
  expect(releases.filter(({ namespace }) => namespace === good.name)).toMatchObject([
    { name: 'applied', ready: false, vcsyncVersion: '9.9', errors: [] },
    { name: good.name, ready: true, kubernetesVersion: expect.stringMatching(/^v1\./), problems: { blocked: 0 } },
  ]);
  expect(releases.find(({ name }) => name === broken.name)?.errors).toEqual([containing(`${broken.name}-config`)]);
  expect(all.status).toBe(0);

  const asUser = await userWith([
    [undefined, [{ apiGroups: [''], resources: ['namespaces'], verbs: ['list'] }]],
    [good.name, GUIDE_RULES],
    [broken.name, guideRulesWithout('secrets')],
  ]);
  const some = await asUser('list', '-A');
  expect(some.stdout).toMatch(new RegExp(`^${good.name} +${good.name} +Ready .* 0 +0 +0$`, 'm'));
  expect(some.stdout).toMatch(new RegExp(`^${broken.name} +${broken.name} +NotReady .* \\? +\\? +\\?$`, 'm'));
  expect(some.stderr).toMatch(/you may not list deployments[^]*get secrets in namespace/);
  expect(await (await userWith([]))('list', '-A')).toMatchObject({ status: 1, stderr: containing('cluster-wide') });
});
