import { beforeAll, describe, expect, it, vi } from 'vitest';
import { parseYaml } from '../../src/yaml/documents.js';
import { apiOf, type Api } from '../support/api.js';
import { vcsync } from '../support/program.js';
import { newTenant, uniqueName, useClusters } from '../support/world.js';

const world = useClusters({ host: { dedicated: true }, virtual: {} });

/** If this were not quoted, the policy would match nobody. */
const USER = 'syncer" && false && "\\';
const DENIED = 'ValidatingAdmissionPolicy';
const HOME = 'red-home';

const namespace = (name: string, tenant?: string, home = HOME) => ({
  apiVersion: 'v1',
  kind: 'Namespace',
  metadata: {
    name,
    ...(tenant && { labels: { 'vcsync.io/tenant': tenant }, annotations: { 'vcsync.io/host-namespace': home } }),
  },
});

const binding = (within: string, tenant: string, rest: object = {}) => ({
  apiVersion: 'rbac.authorization.k8s.io/v1',
  kind: 'RoleBinding',
  metadata: { namespace: within, name: 'vcsync' },
  roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: `vcsync:${HOME}:${tenant}:namespace` },
  subjects: [{ apiGroup: 'rbac.authorization.k8s.io', kind: 'User', name: USER }],
  ...rest,
});

async function printedFor(tenant: string, user: string): Promise<any[]> {
  const patterns = { red: 'red-*', blue: 'blue-*-x', green: 'red-green-*' };
  const tenants = Object.entries(patterns).map(([name, pattern]) => ({
    name,
    hostNamespace: HOME,
    hostNamespaces: { pattern },
    kubeconfig: world.host.plane.kubeconfig,
    preset: 'workloads',
  }));
  const config = { apiVersion: 'vcsync.io/v1alpha1', kind: 'Config', tenants };
  const file = world.sandbox.addFile(`${uniqueName('config')}.json`, JSON.stringify(config));
  const { status, stdout, stderr } = await vcsync(['rbac', '-c', file, '--tenant', tenant, '--user', user]);
  expect(status, stderr).toBe(0);
  return parseYaml(stdout, 'rbac').map(({ value }) => value);
}

describe('what vcsync rbac prints for hostNamespaces', () => {
  let syncer: Api;
  let printed: any[];
  const refusalOf = async (write: Promise<unknown>) => write.then(() => 'accepted', String);

  beforeAll(async () => {
    const { host } = world;
    await host.create(namespace(HOME, 'red'));
    await host.create(namespace('red-platform'));
    await host.create(namespace('red-green-shop', 'green'));
    await host.create(namespace('red-elsewhere', 'red', 'another-home'));
    for (const name of ['red-shop', 'red-new']) await host.create(namespace(name, 'red'));
    await host.create(binding('red-shop', 'red'));
    await host.create(binding('red-shop', 'red', { metadata: { namespace: 'red-shop', name: 'platform' } }));
    // The tenants red and blue share a user.
    const grants = [printedFor('green', 'other'), printedFor('blue', USER), printedFor('red', USER)];
    printed = await grants[2]!;
    for (const object of (await Promise.all(grants)).flat()) await host.create(object);
    syncer = await apiOf({ ...host.plane, name: 'host', kubeconfig: await host.plane.kubeconfigFor(USER) });
    const namespaces = await host.discovery.resource('namespaces');
    for (const [tenant, name] of [
      ['red', 'red'],
      ['blue', 'blue'],
    ] as const) {
      const dryRun = async () => syncer.cluster.create(namespaces, namespace(name, tenant), { dryRun: true });
      await vi.waitFor(async () => expect(await refusalOf(dryRun())).toContain(`vcsync.${HOME}.${tenant}`), 30_000);
    }
  });

  it('has the policy first, and no cluster-wide permission for Pods or Secrets', () => {
    expect(printed.slice(0, 2).map(({ kind }) => kind)).toEqual([DENIED, `${DENIED}Binding`]);
    const { rules } = printed.find(({ kind, metadata }) => kind === 'ClusterRole' && metadata.name === 'vcsync-red');
    expect(rules.flatMap(({ resources }: any) => resources).sort()).toEqual(
      'clusterroles namespaces nodes rolebindings storageclasses'.split(' '),
    );
  });

  it.each([
    ['red', 'red-a'],
    ['blue', 'blue-a-x'],
  ])('lets the user that two tenants share create, use, label and delete a namespace of %s', async (tenant, name) => {
    const created = await syncer.create(namespace(name, tenant));
    await expect.poll(async () => refusalOf(syncer.create(binding(name, tenant)))).toBe('accepted');
    await expect.poll(async () => refusalOf(syncer.list('secrets', name))).toBe('accepted');
    await syncer.patch(created, { metadata: { labels: { team: 'a' } } });
    await syncer.delete(binding(name, tenant));
    await syncer.delete(created);
  });

  const subject = (kind: string, name: string, rest = {}) => ({ subjects: [{ kind, name, ...rest }] });
  const mark = (tenant: string | null) => ({
    metadata: { labels: { 'vcsync.io/tenant': tenant }, annotations: { 'vcsync.io/host-namespace': HOME } },
  });
  it.each<[string, () => Promise<unknown>]>([
    ['creating a namespace outside the pattern', async () => syncer.create(namespace('other', 'red'))],
    ['creating one without the end of the pattern', async () => syncer.create(namespace('blue-a', 'blue'))],
    ['creating one in which the start and the end overlap', async () => syncer.create(namespace('blue-x', 'blue'))],
    ["creating one in the other tenant's pattern", async () => syncer.create(namespace('red-b', 'blue'))],
    ['creating one with no mark', async () => syncer.create(namespace('red-b'))],
    ["creating one for another user's tenant", async () => syncer.create(namespace('red-green-b', 'green'))],
    ['marking a namespace that exists', async () => syncer.patch(namespace('red-platform'), mark('red'))],
    ["taking another tenant's namespace", async () => syncer.patch(namespace('red-green-shop'), mark('red'))],
    ['taking that of a tenant of the same name', async () => syncer.patch(namespace('red-elsewhere'), mark('red'))],
    ['removing the mark', async () => syncer.patch(namespace('red-shop'), mark(null))],
    ['handing a namespace to the other tenant', async () => syncer.patch(namespace('red-shop'), mark('blue'))],
    ['deleting a namespace with no mark', async () => syncer.delete(namespace('red-platform'))],
    ['deleting hostNamespace, even with the mark', async () => syncer.delete(namespace(HOME))],
    ['binding in a namespace with no mark', async () => syncer.create(binding('red-platform', 'red'))],
    ['binding in hostNamespace', async () => syncer.create(binding(HOME, 'red'))],
    ["binding in another tenant's namespace", async () => syncer.create(binding('red-green-shop', 'red'))],
    ['binding another role', async () => syncer.create(binding('red-new', 'blue'))],
    ['binding another user', async () => syncer.create(binding('red-new', 'red', subject('User', 'other')))],
    ['binding a group', async () => syncer.create(binding('red-new', 'red', subject('Group', USER)))],
    ['binding a ServiceAccount', async () => syncer.patch(binding('red-shop', 'red'), subject('ServiceAccount', 'a'))],
    [
      "deleting the platform team's RoleBinding",
      async () => syncer.delete(binding('red-shop', 'red', { metadata: { namespace: 'red-shop', name: 'platform' } })),
    ],
  ])('refuses %s', async (_, write) => {
    expect(await refusalOf(write())).toContain(DENIED);
  });

  it('refuses a write to a subresource, even where RBAC allows it', async () => {
    const metadata = { name: 'namespace-status' };
    const rules = [{ apiGroups: [''], resources: ['namespaces/status'], verbs: ['patch'] }];
    const { apiVersion, roleRef, subjects } = binding('', '');
    await world.host.create({ apiVersion, kind: 'ClusterRole', metadata, rules });
    const grant = { apiVersion, kind: 'ClusterRoleBinding', metadata, roleRef: { ...roleRef, ...metadata }, subjects };
    await world.host.create(grant);
    await expect
      .poll(async () => refusalOf(syncer.setStatus(namespace('red-shop'), { conditions: [] })))
      .toContain('may not write a subresource');
  });
});

it('check finds a ClusterRole that lacks a permission, and warns of a missing policy', async () => {
  const { host } = world;
  const tenant = await newTenant(world);
  const { name } = tenant;
  tenant.entry.hostNamespaces = { pattern: `${name}-*` };
  const checks = async () =>
    (await tenant.command('check', '-o', 'json')).json.checks.filter(({ subject }: any) => subject === 'hostRights');
  const results = async () => (await checks()).map(({ result }: any) => result);
  await expect.poll(results).toEqual(['ok', 'skipped', 'ok']);
  await tenant.configMap('settings');
  await tenant.sync();
  expect(await results()).toEqual(['ok', 'ok', 'ok']);

  const role = await host.get('clusterroles', undefined, `vcsync:${name}:${name}:namespace`);
  await host.patch(role, { rules: role.rules.filter(({ resources }: any) => resources[0] !== 'limitranges') });
  await host.delete(await host.get('validatingadmissionpolicybindings', undefined, `vcsync.${name}.${name}`));
  await expect
    .poll(checks)
    .toMatchObject([
      { result: 'ok' },
      { result: 'failed', missing: [expect.stringContaining(`limitranges in namespace ${name}-`)] },
      { result: 'warning', message: expect.stringContaining('can delete any namespace') },
    ]);
});
