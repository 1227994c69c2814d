import { beforeAll, describe, expect, it } from 'vitest';
import { parse } from 'yaml';
import { bundlesSchema } from '../../src/config/bundle-schema.js';
import { helm as runHelm, kubectl, pathWithRenderers } from '../bundle/programs.js';
import { CHART, helmWith, named, objectsIn, rightsOf } from '../chart/helm.js';
import { spawnVcsync } from '../support/program.js';
import { uniqueName, useClusters } from '../support/world.js';
import { classOf, EXAMPLE_CLASS, resolve, tenantOf } from './fixtures.js';

const world = useClusters({ host: {} });

const HOME = 'vcsync-system';
const IMAGE = 'vcsync:20260101';
const helm = async (values: object, ...args: string[]) =>
  helmWith(values, ...args, '-n', HOME, '--kubeconfig', world.host.plane.kubeconfig);
const install = async (values: object) => {
  const result = await helm(values, 'upgrade', '--install', 'operator', 'config/operator');
  expect(result).toMatchObject({ status: 0, output: expect.not.stringMatching(/warning/i) });
};
const apply = async (object: object, ...flags: string[]) =>
  kubectl(world.host, ['apply', '--server-side', '-f', '-', ...flags], JSON.stringify(object));

beforeAll(async () => {
  await world.host.createNamespace(HOME, { 'pod-security.kubernetes.io/warn': 'restricted' });
  await world.host.createNamespace('team-a');
  await install({ image: { tag: 20260101 } });
});

describe('the CRDs', () => {
  it('accept the least and the example, keep free-form values, and keep data by default', async () => {
    const values = { quota: { enabled: true }, tenant: { toHost: { 'widgets.example.io': {} } } };
    expect((await world.host.create(classOf({ values }, 'least'))).spec).toEqual({ values });
    await apply(EXAMPLE_CLASS);
    expect((await world.host.read(EXAMPLE_CLASS)).spec).toMatchObject(EXAMPLE_CLASS.spec);
    const { spec } = await world.host.create(tenantOf({ sleep: false }, 'least'));
    expect(spec).toEqual({ className: 'standard', sleep: false, deletionPolicy: 'KeepData' });
  });

  const git = { url: 'https://git.example.com/a' };
  const bundle = { name: 'a', source: { git } };
  it.each([
    [tenantOf({}, '1st'), 'must start with a letter'],
    [tenantOf({}, 'a.b'), 'must start with a letter'],
    [tenantOf({}, 'a'.repeat(39)), 'at most 38'],
    [tenantOf({ className: undefined }), 'spec.className: Required'],
    [tenantOf({ version: 1.34 }), 'expected string'],
    [tenantOf({ deletionPolicy: 'Delete' }), 'Unsupported value'],
    [tenantOf({ values: {} }), 'spec.values'],
    [tenantOf({ bundles: [bundle, bundle] }), 'duplicate'],
    [tenantOf({ bundles: [{ name: 'a', source: { git, inline: '' } }] }), 'exactly one of'],
    [tenantOf({ bundles: [{ name: 'a', source: { git: { ...git, passwordFile: 'a' } } }] }), 'passwordFile'],
    [classOf({ allow: { bundles: { urls: ['file:///a'] } } }), 'spec.allow.bundles.urls[0]'],
    [classOf({ rollout: { maxConcurrent: -1 } }), 'greater than or equal to 0'],
  ])('refuse bad object %#, and say why', async (object, words) => {
    await expect(apply(object)).rejects.toThrow(words);
  });

  it("show the status in kubectl's columns, and let nobody set it through the object", async () => {
    const tenant = await world.host.create({ ...tenantOf({}, 'shown'), status: { tenantName: 'other' } });
    expect(tenant.status).toBeUndefined();
    const conditions = [{ type: 'Ready', status: 'True', reason: 'Running', observedGeneration: 1 }];
    await world.host.setStatus(tenant, { conditions, kubernetesVersion: 'v1.34.3', problems: { total: 2 } });
    expect(await kubectl(world.host, ['get', 'tenants', 'shown', '-n', 'team-a'])).toMatch(
      /^NAME +READY +REASON +CLASS +VERSION +PROBLEMS +AGE\nshown +True +Running +standard +v1.34.3 +2 /,
    );
    await kubectl(world.host, ['wait', '--for=condition=Ready', 'tenant/shown', '-n', 'team-a']);
  });
});

describe("the operator's chart", () => {
  /** Renders a Tenant of this class, and applies it with the operator's permissions. */
  async function applyAsOperator(spec: object, classSpec: object): Promise<any[]> {
    const namespace = uniqueName('n');
    await world.host.createNamespace(namespace);
    const { values } = resolve(spec, classSpec, { namespace, labels: { 'example.com/tenants': 'standard' } });
    const flags = ['-n', namespace, '--no-hooks', '--kube-version=1.34.0'];
    const rendered = await helmWith(values, 'template', 'shop', CHART, ...flags);
    expect(rendered).toMatchObject({ status: 0 });
    const items = objectsIn(rendered.stdout);
    await apply({ apiVersion: 'v1', kind: 'List', items }, `--as=system:serviceaccount:${HOME}:vcsync-operator`);
    return items;
  }

  it("may apply the example class, and passes a Tenant's bundle to the syncer as text", async () => {
    const inline = '# {{ fail "evaluated" }}\n---\nkind: Config\n';
    const bundles = [
      { name: 'git', source: { git: { url: 'https://git.example.com/platform/a.git' }, kustomize: {} } },
      { name: 'text', source: { inline } },
    ];
    const { allow } = EXAMPLE_CLASS.spec;
    const classSpec = {
      ...EXAMPLE_CLASS.spec,
      allow: { ...allow, bundles: { ...allow.bundles, inline: true, renderers: ['kustomize'] } },
    };
    const objects = await applyAsOperator({ version: '1.33', size: 'large', bundles }, classSpec);
    const [tenant, ...others] = parse(atob(named(objects, 'Secret', 'shop-config').data['config.yaml'])).tenants;
    expect([others, tenant.bundles.slice(1)]).toEqual([[], bundles]);
    expect(bundlesSchema.parse(tenant.bundles)).toHaveLength(3);
  });

  it("runs the operator with arguments and permissions that install and delete a Tenant, on the operator's image", async () => {
    const { host, sandbox } = world;
    const { metadata, spec } = (await host.get('deployments.apps', HOME, 'vcsync-operator')).spec.template;
    const values = sandbox.addFile('values.yaml', metadata.annotations['vcsync.io/tenant-values']);
    const args = spec.containers[0].args.map((arg: string) =>
      arg.replace('/etc/vcsync/values.yaml', values).replace(':8080', '127.0.0.1:0'),
    );
    const kubeconfig = await host.plane.kubeconfigFor(`system:serviceaccount:${HOME}:vcsync-operator`);
    await host.deleteAll('tenants.vcsync.io');
    const namespace = uniqueName('n');
    await host.createNamespace(namespace, { 'example.com/tenants': 'standard' });
    await apply(EXAMPLE_CLASS);
    const tenant = await host.create(tenantOf({ size: 'small', deletionPolicy: 'DeleteData' }, 'shop', namespace));
    const operator = spawnVcsync([...args, '--kubeconfig', kubeconfig], { PATH: await pathWithRenderers() });

    const conditions = async () => (await host.read(tenant)).status?.conditions ?? [];
    await expect
      .poll(conditions, { timeout: 90_000 })
      .toContainEqual(expect.objectContaining({ type: 'Applied', status: 'True' }));
    const syncer = await host.get('deployments.apps', namespace, 'shop-syncer');
    expect([syncer.spec.template.spec, spec].map((pod) => pod.containers[0].image)).toEqual([IMAGE, IMAGE]);
    for (const probe of [spec.containers[0].readinessProbe, spec.containers[0].livenessProbe])
      await expect.poll(async () => (await operator.fetch(probe.httpGet.path)).status).toBe(200);

    await host.delete(tenant);
    await expect.poll(async () => host.read(tenant)).toBeUndefined();
    expect(await host.read(syncer)).toBeUndefined();
    expect(operator.output.stderr).not.toMatch(/forbidden/i);
  });

  it('holds no permission for mirroring that no syncer gets', async () => {
    const objects = await applyAsOperator({}, {});
    const { namespace } = named(objects, 'Secret', 'shop-config').metadata;
    const resourceOf = (right: string): string => right.split(' ').slice(1, 3).join('/');
    const used = rightsOf(objects, 'shop-syncer', namespace).map(resourceOf);
    const operator = objectsIn((await helm({}, 'template', 'operator', 'config/operator')).stdout);
    const held = rightsOf(operator, 'vcsync-operator', HOME);
    const ofTheChart =
      /^(vcsync|apiextensions|apps|batch|rbac|networking|policy|gateway|monitoring)\b|^\/(limitranges|serviceaccounts)$/;
    expect(held.map(resourceOf).filter((one) => !used.includes(one) && !ofTheChart.test(one))).toEqual([]);
    expect(held.filter((right) => / (\*|escalate|bind|impersonate) /.test(right))).toEqual([]);
  });

  it('may grant host namespaces and cluster-wide copies only once its values say so', async () => {
    const ownNamespaces = { values: { tenant: { hostNamespaces: { pattern: 't-$(TENANT_ID)-*' } } } };
    const clusterWide = { values: { tenant: { toHost: { priorityclasses: true } } } };
    for (const classSpec of [ownNamespaces, clusterWide])
      await expect(applyAsOperator({}, classSpec)).rejects.toThrow('is attempting to grant RBAC permissions');

    const verbs = ['get', 'list', 'watch', 'create', 'patch', 'delete'];
    const extraRules = [{ apiGroups: ['scheduling.k8s.io'], resources: ['priorityclasses'], verbs }];
    await install({ rbac: { hostNamespaces: true, extraRules } });
    for (const classSpec of [ownNamespaces, clusterWide]) {
      // Two Tenants of one name.
      const both = [...(await applyAsOperator({}, classSpec)), ...(await applyAsOperator({}, classSpec))];
      const keys = both.map(({ kind, metadata }) => `${kind}/${metadata.namespace}/${metadata.name}`);
      expect(new Set(keys).size).toBe(keys.length);
    }
  });

  it('leaves the CRDs, the classes and the Tenants when it is uninstalled', async () => {
    const kept = [await world.host.create(tenantOf({}, 'kept')), await world.host.create(classOf({}, 'kept'))];
    await runHelm('uninstall', 'operator', '-n', HOME, '--kubeconfig', world.host.plane.kubeconfig);
    expect(await world.host.get('deployments.apps', HOME, 'vcsync-operator')).toBeUndefined();
    for (const object of kept) expect(await world.host.read(object)).toEqual(object);
  });
});
