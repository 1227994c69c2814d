import { describe, expect, it, onTestFinished } from 'vitest';
import { kubectl } from '../bundle/programs.js';
import { uniqueName, useClusters } from '../support/world.js';
import { CHART, each, helmWith, objectsIn, rightsOf } from './helm.js';

const world = useClusters({ host: { serviceCidr: '10.112.16.0/20', controllerManager: ['clusterrole-aggregation'] } });

const WIDGETS = { apiGroups: ['example.io'], resources: ['widgets'], verbs: ['get'] };
const CRD_READER = { apiGroups: ['apiextensions.k8s.io'], resources: ['customresourcedefinitions'], verbs: ['get'] };

describe('real Helm', () => {
  /** A new namespace, and Helm as the cluster's administrator or as a user with the admin role in that namespace. */
  async function newNamespace(as: 'cluster-admin' | 'admin' = 'cluster-admin') {
    const { host } = world;
    const namespace = uniqueName('n');
    await host.createNamespace(namespace);
    await expect
      .poll(async () => (await host.get('clusterroles', undefined, 'admin')).rules?.length)
      .toBeGreaterThan(25);
    await kubectl(host, [
      'create',
      'rolebinding',
      'owner',
      '-n',
      namespace,
      '--clusterrole=admin',
      `--user=${namespace}`,
    ]);
    const kubeconfig = as === 'admin' ? await host.plane.kubeconfigFor(namespace) : host.plane.kubeconfig;
    const helm = async (verb: string, values: object, ...flags: string[]) =>
      // No node runs the hooks' Jobs here.
      helmWith(values, verb, 'team-a', CHART, '-n', namespace, '--kubeconfig', kubeconfig, '--no-hooks', ...flags);
    const apply = async (manifests: string) =>
      kubectl({ ...host, plane: { kubeconfig } as any }, ['apply', '--server-side', '-f', '-'], manifests);
    return { namespace, helm, apply, config: async () => (await host.get('secrets', namespace, 'team-a-config')).data };
  }
  const refusal = (words: string) => ({ status: 1, output: expect.stringContaining(words) });

  it('refuses a changed tenant.name or fullnameOverride, and leaves the config alone', async () => {
    const { namespace, helm, config } = await newNamespace();
    expect(await helm('install', {})).toMatchObject({ status: 0 });
    const before = await config();
    const renamed = { tenant: { name: 'other' } };
    expect(await helm('upgrade', renamed)).toMatchObject(refusal('tenant.name cannot change from "team-a" to "other"'));
    expect(await helm('upgrade', { fullnameOverride: 'other' })).toMatchObject(
      refusal('fullnameOverride cannot change'),
    );
    // A release of the first chart has no such ConfigMap.
    await world.host.delete(await world.host.get('configmaps', namespace, 'team-a-vcsync-identity'));
    expect(await helm('upgrade', renamed)).toMatchObject(refusal('tenant.name cannot change'));
    expect(await helm('upgrade', { fullnameOverride: 'other' })).toMatchObject(
      refusal('fullnameOverride cannot change from "team-a" to "other"'),
    );
    expect(await helm('upgrade', { tenant: { name: 'team-a' } })).toMatchObject({ status: 0 });
    expect(await config()).toEqual(before);
  });

  it('renders manifests with no lookup that the API server refuses if tenant.name has changed', async () => {
    const { helm, apply } = await newNamespace();
    await apply((await helm('template', {})).stdout);
    await apply((await helm('template', { replicas: 2 })).stdout);
    const renamed = await helm('template', { tenant: { name: 'other' } });
    await expect(apply(renamed.stdout)).rejects.toThrow(/team-a-vcsync-identity.*immutable/s);
  });

  it('tells a namespace admin what a cluster administrator must grant, before it creates anything', async () => {
    const { namespace, helm } = await newNamespace('admin');
    const { status, output } = await helm('install', {});
    expect(status).toBe(1);
    for (const words of [
      'get, list, watch on storageclasses.storage.k8s.io cluster-wide',
      'get, list, watch on nodes cluster-wide',
      `create, patch, delete on endpoints in namespace ${namespace}`,
      `patch on the status subresource of pods in namespace ${namespace}`,
      '--set rbac.namespaceAdmin=true',
    ])
      expect(output).toContain(words);
    expect(await world.host.list('secrets', namespace)).toEqual([]);
  });

  it.each([
    ['the defaults', {}],
    [
      'more kinds',
      {
        networkPolicy: { enabled: true },
        tenant: {
          toHost: each(
            'ingresses networkpolicies poddisruptionbudgets serviceaccounts priorityclasses widgets.example.io',
            true,
          ),
          fromHost: { secrets: { mappings: { 'default/pull': 'default/pull' } } },
        },
        rbac: { extraRules: [WIDGETS], extraClusterRules: [CRD_READER] },
      },
    ],
  ])(
    'installs as a namespace admin, and prints exactly the permissions that it left out, for %s',
    async (_, full: any) => {
      const { namespace, helm, apply } = await newNamespace('admin');
      const values = { ...full, rbac: { ...full.rbac, namespaceAdmin: true } };
      const installed = await helm('install', values);
      expect(installed.status, installed.output).toBe(0);
      const own = (await helm('template', values, '--no-hooks=false')).stdout;
      // The roles of the hooks must be within the user's permissions too.
      const isHook = ({ metadata }: any) => metadata.annotations?.['helm.sh/hook'];
      await apply(JSON.stringify({ apiVersion: 'v1', kind: 'List', items: objectsIn(own).filter(isHook) }));
      const grant = installed.stdout.slice(installed.stdout.indexOf('\n---\n'));
      await expect(apply(grant)).rejects.toThrow('forbidden');
      await kubectl(world.host, ['apply', '-f', '-'], grant);

      const everything = objectsIn((await helm('template', full, '--no-hooks=false')).stdout);
      for (const account of ['syncer', 'certificates', 'cleanup', 'check'].map((part) => `team-a-${part}`)) {
        const parts = [own, grant].flatMap((manifests) => rightsOf(objectsIn(manifests), account, namespace));
        expect(parts.sort()).toEqual(rightsOf(everything, account, namespace));
      }
      expect(await helm('upgrade', { ...values, replicas: 2 })).toMatchObject({ status: 0 });
    },
  );

  it('keeps the user of a release that OpenShift was told to allow', async () => {
    const { namespace, helm } = await newNamespace();
    const securityContext = async () =>
      (await world.host.get('statefulsets', namespace, 'team-a-control-plane')).spec.template.spec.securityContext;
    await helm('install', { omitUserIds: false });
    const crd = await world.host.create({
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: 'constraints.security.openshift.io' },
      spec: {
        group: 'security.openshift.io',
        scope: 'Cluster',
        names: { plural: 'constraints', kind: 'Constraint' },
        versions: [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: { type: 'object' } } }],
      },
    });
    onTestFinished(async () => world.host.delete(crd));
    await expect.poll(async () => world.host.list('constraints.security.openshift.io')).toEqual([]);
    await helm('upgrade', { omitUserIds: 'auto' });
    expect(await securityContext()).toMatchObject({ runAsUser: 1000 });
    await helm('upgrade', { omitUserIds: true });
    await helm('upgrade', { omitUserIds: 'auto' });
    expect(await securityContext()).not.toHaveProperty('runAsUser');
  });
});
