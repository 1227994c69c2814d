import { readFileSync } from 'node:fs';
import { beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { chartValuesSchema } from '../../hack/chart-values.js';
import packageJson from '../../package.json' with { type: 'json' };
import { kubectl } from '../bundle/programs.js';
import { vcsync } from '../support/program.js';
import { uniqueName, useClusters } from '../support/world.js';
import { CHART, configIn, helmWith, NAMESPACE, named, objectsIn, render, rightsOf } from './helm.js';

const world = useClusters({ host: { serviceCidr: '10.112.16.0/20', controllerManager: ['clusterrole-aggregation'] } });

const ALONE = { controlPlane: { enabled: false }, syncer: { kubeconfigSecret: 'existing' } };
const FENCED = {
  ...{ quota: { enabled: true }, limitRange: { enabled: true }, networkPolicy: { enabled: true } },
  ...{ priorityClassName: 'control-planes', replicas: 2, uninstall: { deleteData: true } },
};
const NUMERIC = {
  image: { tag: 20260101 },
  imagePullSecrets: [{ name: 7 }],
  tenant: { name: 20260101 },
  nodeSelector: { pool: 1, spot: false },
  tolerations: [{ key: 'pool', value: 1 }],
  podAnnotations: { 'prometheus.io/port': 8080 },
  syncer: { extraEnv: [{ name: 'RETRIES', value: 3 }] },
  controlPlane: { storage: { className: 1 }, service: { annotations: { timeout: 60 } } },
  networkPolicy: { enabled: true },
};
const WIDGETS = { apiGroups: ['example.io'], resources: ['widgets'], verbs: ['get'] };
const CRD_READER = { apiGroups: ['apiextensions.k8s.io'], resources: ['customresourcedefinitions'], verbs: ['get'] };
const each = (names: string, value: unknown) => Object.fromEntries(names.split(' ').map((name) => [name, value]));

describe('rights', () => {
  it.each([
    ['the defaults', {}],
    ['the syncer alone', ALONE],
    ['the syncer alone with a gateway', { ...ALONE, syncer: { ...ALONE.syncer, gatewaySecret: 'tls' } }],
    ['no preset', { tenant: { preset: 'none', toHost: { 'storageclasses.storage.k8s.io': {} } } }],
    [
      'kinds turned off',
      { tenant: { toHost: each('secrets services persistentvolumeclaims', false), fromHost: { events: false } } },
    ],
    [
      'every built-in kind',
      {
        tenant: {
          name: 'other',
          toHost: each(
            'ingresses networkpolicies poddisruptionbudgets serviceaccounts priorityclasses storageclasses persistentvolumes',
            true,
          ),
          fromHost: {
            ...each(
              'storageclasses ingressclasses runtimeclasses priorityclasses csidrivers csinodes csistoragecapacities',
              {},
            ),
            nodes: { selector: { matchLabels: { pool: 'a' } } },
            secrets: { mappings: { 'registry/pull': 'default/pull', 'certificates/*': 'shared/*' } },
            configmaps: { mappings: { [`${NAMESPACE}/settings`]: 'default/settings' } },
          },
          bundles: [{ name: 'base', source: { git: { url: 'https://git.example.com/base.git' } } }],
        },
      },
    ],
  ])("the syncer's are those that vcsync rbac prints, for %s", async (_, values) => {
    const objects = await render(values);
    const file = world.sandbox.addFile(`${uniqueName('config')}.yaml`, configIn(objects));
    const { status, stdout, stderr } = await vcsync(['rbac', '-c', file]);
    expect(status, stderr).toBe(0);
    const printed = parseAllDocuments(stdout).map((document) => document.toJS());
    expect(rightsOf(objects, 'team-a-syncer')).toEqual(rightsOf(printed, 'vcsync'));
    expect(JSON.stringify(objects.flatMap(({ rules = [] }) => rules))).not.toContain('*');
  });

  it('can all be kept inside the namespace', async () => {
    const objects = await render({ rbac: { clusterWide: false } });
    expect(new Set(objects.map(({ metadata }) => metadata.namespace))).toEqual(new Set([NAMESPACE]));
  });

  it('for a custom resource are those that the values give', async () => {
    const objects = await render({ tenant: { toHost: { 'widgets.example.io': {} } }, rbac: { extraRules: [WIDGETS] } });
    expect(rightsOf(objects, 'team-a-syncer')).toContain(`${NAMESPACE} example.io widgets get `);
  });
});

describe('values', () => {
  it('have a current schema, and the chart has the version of the package; npm run schemas writes the first', () => {
    expect(JSON.parse(readFileSync('config/chart/values.schema.json', 'utf8'))).toEqual(chartValuesSchema());
    expect(parse(readFileSync('config/chart/Chart.yaml', 'utf8')).appVersion).toBe(packageJson.version);
  });

  it.each([
    [{ replica: 2 }, 'replica'],
    [{ controlPlane: { serviceCidr: '10.96.0.0' } }, 'serviceCidr'],
    [{ tenant: { toHost: { pods: { onDrift: 'undo' } } } }, 'onDrift'],
    [{ replaceRules: [{ match: {}, strategy: 'delete' }] }, 'strategy'],
    [{ tenant: { hostNamespace: 'other' } }, 'tenant.hostNamespace is set by the chart'],
    [{ tenant: { toHost: { 'widgets.example.io': {} } } }, 'rbac.extraRules'],
    [{ tenant: { toHost: { ingress: true } }, rbac: { extraRules: [WIDGETS] } }, 'in the plural'],
    [{ tenant: { clusterDomain: 'Corp.Example.' } }, 'clusterDomain'],
    [{ rbac: { namespaceAdmin: true }, quota: { enabled: true } }, 'cannot create a ResourceQuota'],
    [{ controlPlane: { enabled: false } }, 'syncer.kubeconfigSecret must name a Secret'],
  ])('%j are refused', async (values, word) => {
    await expect(render(values)).rejects.toThrow(word);
  });

  it('render the same each time, with no key, so that a GitOps tool sees no drift', async () => {
    const objects = await render(FENCED);
    expect(await render(FENCED)).toEqual(objects);
    const secrets = objects.filter(({ kind }) => kind === 'Secret');
    expect(secrets.flatMap(({ data }) => Object.values<string>(data).map(atob)).join()).not.toContain('-----BEGIN');
  });

  it.each([
    ['ClusterIP', 0, 0],
    ['NodePort', 1, 0],
    ['LoadBalancer', 1, 1],
  ])("leave room in the quota for the API's own Service of type %s", async (type, nodePorts, loadBalancers) => {
    const objects = await render({ quota: { enabled: true }, controlPlane: { service: { type } } });
    expect(named(objects, 'ResourceQuota', 'team-a-objects').spec.hard).toMatchObject({
      'services.nodeports': nodePorts,
      'services.loadbalancers': loadBalancers,
    });
  });

  it("give the gateway the API server's node ports, and keep it in its Service while a watch fails", async () => {
    const objects = await render({ controlPlane: { nodePortRange: '20000-22767' } });
    expect(parse(configIn(objects)).tenants[0].gateway.nodePortRange).toBe('20000-22767');
    const [syncer] = named(objects, 'Deployment', 'team-a-syncer').spec.template.spec.containers;
    expect(syncer.readinessProbe.tcpSocket).toEqual({ port: 'gateway' });
  });

  it('can ask for the syncer alone', async () => {
    const objects = await render(ALONE, 'team-a', '--no-hooks');
    expect(objects.map(({ kind }) => kind).sort()).toEqual(
      'ClusterRole ClusterRoleBinding ConfigMap Deployment Role RoleBinding Secret ServiceAccount'.split(' '),
    );
    expect(parse(configIn(objects)).tenants).toEqual([
      {
        name: 'team-a',
        hostNamespace: NAMESPACE,
        preset: 'workloads',
        kubeconfig: '/tenant/kubeconfig',
        limits: { bytes: '192Mi' },
      },
    ]);
    expect(named(objects, 'Deployment', 'team-a-syncer').spec.template.spec.volumes).toContainEqual({
      name: 'tenant',
      secret: { secretName: 'existing' },
    });
  });
});

describe('on a real API server', () => {
  beforeAll(async () => {
    await world.host.createNamespace(NAMESPACE, { 'pod-security.kubernetes.io/enforce': 'restricted' });
    await world.host.create({
      apiVersion: 'scheduling.k8s.io/v1',
      kind: 'PriorityClass',
      metadata: { name: 'control-planes' },
      value: 1000,
    });
    await world.host.create({
      apiVersion: 'v1',
      kind: 'ServiceAccount',
      metadata: { namespace: NAMESPACE, name: 'default' },
    });
  });
  const dryRun = async (object: any) => {
    const { cluster, discovery } = world.host;
    const placed = { ...object, metadata: { ...object.metadata, namespace: NAMESPACE } };
    const resource = await discovery.kind(object.apiVersion, object.kind);
    return cluster.create(resource, resource.namespaced ? placed : object, { dryRun: true, fieldValidation: 'Strict' });
  };

  it.each([
    ['the defaults', 'team-a', {}, 6],
    ['every option, under the longest name', 'x'.repeat(38), FENCED, 6],
    ['the syncer alone, under a name that YAML misreads', 'no', ALONE, 2],
    ['names that YAML reads as numbers', 'team-a', NUMERIC, 6],
  ])('every object is valid, and every Pod meets the restricted standard, for %s', async (_, name, values, count) => {
    const objects = await render(values, name);
    const { bundles = [] } = parse(atob(named(objects, 'Secret', `${name}-config`).data['config.yaml'])).tenants[0];
    const bundled = bundles.flatMap(({ source }: any) => parseAllDocuments(source.inline).map((one) => one.toJS()));
    for (const object of [...objects, ...bundled]) await dryRun(object);

    const workloads = [...objects, ...bundled].filter(({ spec }) => spec?.template);
    expect(workloads).toHaveLength(count);
    const podOf = ({ spec: { template, volumeClaimTemplates = [] } }: any, more = {}) => {
      const claims = volumeClaimTemplates.map(({ metadata }: any) => ({
        ...metadata,
        persistentVolumeClaim: { claimName: 'a' },
      }));
      const volumes = [...(template.spec.volumes ?? []), ...claims];
      const spec = { ...template.spec, serviceAccountName: 'default', volumes, ...more };
      return { apiVersion: 'v1', kind: 'Pod', metadata: { ...template.metadata, name: 'pod' }, spec };
    };
    for (const workload of workloads) await dryRun(podOf(workload));
    await expect(dryRun(podOf(workloads[0], { securityContext: {} }))).rejects.toThrow('violates PodSecurity');
  });
});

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
      'get on storageclasses.storage.k8s.io cluster-wide',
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
