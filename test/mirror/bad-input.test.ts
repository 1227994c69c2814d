import { readFile } from 'node:fs/promises';
import { gzipSync } from 'node:zlib';
import { describe, expect, it } from 'vitest';
import { vcsync } from '../support/program.js';
import { newTenant, uniqueName, useClusters } from '../support/world.js';

const world = useClusters({ host: {}, virtual: {} });

const CONFIG = `apiVersion: vcsync.io/v1alpha1
kind: Config
host: { kubeconfig: host.kubeconfig }
tenants:
  - name: team-a
    kubeconfig: team-a.kubeconfig
    hostNamespace: team-a
    preset: none
    toHost:
      storageclasses: { prune: true }
`;

describe('a faulty config', () => {
  it.each([
    ['an unknown key', 'hostNamespace', 'hostNamspace', /:7: .*hostNamespace/],
    ['a wrong type', 'prune: true', 'prune: [1]', /:10: .*prune/],
    ['an unknown resource', 'storageclasses', 'storageclases', /:10: .*did you mean "storageclasses"/],
    [
      'one resource twice',
      'storageclasses: { prune: true }',
      'sc: {}\n      StorageClass: {}',
      /:11: .*same resource as "sc"/,
    ],
    ['a kubeconfig that is not there', 'host.kubeconfig', 'nowhere.kubeconfig', /:3: .*nowhere\.kubeconfig/],
  ])('with %s exits 2, naming the file, the line and the cause', async (_, from, to, message) => {
    const file = world.sandbox.addFile(`${uniqueName('config')}.yaml`, CONFIG.replace(from, to));
    for (const command of ['sync', 'run']) {
      const { status, stdout, stderr } = await vcsync([command, '-c', file]);
      expect([status, stdout]).toEqual([2, '']);
      expect(stderr).toContain(file);
      expect(stderr).toMatch(message);
    }
  });

  it.each([[['sync']], [['sync', '-c', 'x', '-o', 'xml']], [['sink']], [[]]])(
    'or command line, such as %j, exits 2',
    async (args) => {
      expect((await vcsync(args)).status).toBe(2);
    },
  );
});

describe('a fault in the set-up', () => {
  async function tenantWithOrphan() {
    const tenant = await newTenant(world);
    const source = await tenant.configMap('orphan');
    await tenant.sync();
    await world.virtual.delete(source);
    return tenant;
  }

  async function expectOneLine(tenant: Awaited<ReturnType<typeof tenantWithOrphan>>, line: RegExp) {
    const { status, stderr } = await tenant.command('sync');
    expect([status, stderr.trim().split('\n')]).toEqual([1, [expect.stringMatching(line)]]);
    expect(await tenant.copies('cm')).toHaveLength(1);
  }

  it('is one line for a refused credential', async () => {
    const tenant = await tenantWithOrphan();
    const kubeconfig = (await readFile(tenant.entry.kubeconfig, 'utf8'))
      .replace(/client-certificate-data/, 'token')
      .replace(/^.*client-key-data.*$/m, '      username: ""');
    tenant.entry.kubeconfig = world.sandbox.addFile(uniqueName('kubeconfig'), kubeconfig);
    await expectOneLine(tenant, /refused the credential \(401\); renew/);
  });

  it('is one line for a missing right, and run goes on once it is granted', async () => {
    const tenant = await tenantWithOrphan();
    const user = uniqueName('limited');
    tenant.entry.kubeconfig = await world.virtual.plane.kubeconfigFor(user);
    const apiVersion = 'rbac.authorization.k8s.io/v1';
    const rulesFor = (...resources: string[]) => [{ apiGroups: ['*'], resources, verbs: ['get', 'list', 'watch'] }];
    const role = await world.virtual.create({
      apiVersion,
      kind: 'ClusterRole',
      metadata: { name: user },
      rules: rulesFor('namespaces', 'configmaps', 'storageclasses'),
    });
    await world.virtual.create({
      apiVersion,
      kind: 'ClusterRoleBinding',
      metadata: { name: user },
      roleRef: { kind: 'ClusterRole', name: user },
      subjects: [{ kind: 'User', name: user }],
    });
    await expect.poll(async () => (await tenant.command('plan')).stderr).toContain('list secrets');
    await expectOneLine(tenant, /does not let user .* list secrets cluster-wide; grant that RBAC permission/);

    const syncer = await tenant.start();
    await expect.poll(() => syncer.logs().filter(({ level }) => level === 'error')).toHaveLength(1);
    await world.virtual.patch(role, { rules: rulesFor('*') });
    await expect.poll(async () => tenant.copies('cm')).toEqual([]);
  });

  it('is one line for a missing host namespace, and run goes on once it is there', async () => {
    const tenant = await tenantWithOrphan();
    // A Role needs its namespace.
    tenant.useHostAdmin();
    const hostNamespace = (tenant.entry.hostNamespace = uniqueName('later'));
    await expectOneLine(
      tenant,
      new RegExp(`the host has no namespace ${hostNamespace}; create it with: kubectl create namespace`),
    );

    const source = await tenant.secret('login');
    const syncer = await tenant.start();
    await expect.poll(() => syncer.logs().filter(({ level }) => level === 'error')).toHaveLength(1);
    await world.host.createNamespace(hostNamespace);
    expect((await tenant.awaitCopy(source)).metadata.namespace).toBe(hostNamespace);
  });

  it('is one line for a record that is damaged or from a newer release, which is left as it is', async () => {
    const tenant = await tenantWithOrphan();
    const record = await world.host.get('secrets', tenant.name, `vcsync.tenant.${tenant.name}`);
    await world.host.patch(record, { data: { 'record.json.gz': btoa('rubbish') } });
    await expectOneLine(tenant, /is a damaged vcsync record; restore it/);

    const newer = await world.host.patch(record, {
      data: { 'record.json.gz': gzipSync('{"version":2}').toString('base64') },
    });
    await expectOneLine(tenant, /is from a newer vcsync; upgrade/);
    expect(await world.host.read(record)).toEqual(newer);
  });

  it('is one line for an unreachable cluster, and run goes on once it is back', async () => {
    const tenant = await tenantWithOrphan();
    await world.virtual.plane.stop();
    await expectOneLine(tenant, /cannot reach the cluster of .*; check that it is running/);

    const syncer = await tenant.start();
    await expect.poll(() => syncer.logs().filter(({ level }) => level === 'error')).toHaveLength(1);
    expect([(await syncer.fetch('/healthz')).status, (await syncer.fetch('/readyz')).status]).toEqual([200, 503]);
    await world.virtual.plane.start();
    await expect.poll(async () => tenant.copies('cm')).toEqual([]);
  });
});
