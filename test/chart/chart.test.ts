import { readFileSync } from 'node:fs';
import { beforeAll, describe, expect, it } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { chartValuesSchema } from '../../hack/chart-values.js';
import packageJson from '../../package.json' with { type: 'json' };
import { vcsync } from '../support/program.js';
import { uniqueName, useClusters } from '../support/world.js';
import { configIn, each, NAMESPACE, named, render, rightsOf } from './helm.js';

const world = useClusters({ host: { serviceCidr: '10.112.16.0/20' } });

const ALONE = { controlPlane: { enabled: false }, syncer: { kubeconfigSecret: 'existing' } };
const PRODUCTION = parse(readFileSync('config/examples/production-values.yaml', 'utf8'));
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

describe('rights', () => {
  it.each([
    ['the defaults', {}],
    ['the values for conformance tests', parse(readFileSync('config/examples/conformance-values.yaml', 'utf8'))],
    ['the syncer alone', ALONE],
    ['the syncer alone with a gateway', { ...ALONE, syncer: { ...ALONE.syncer, gatewaySecret: 'tls' } }],
    ['no preset', { tenant: { preset: 'none', toHost: { 'storageclasses.storage.k8s.io': {} } } }],
    ['a scheduler in the tenant, with no preset', { tenant: { preset: 'none', scheduling: 'tenant' } }],
    ['no StorageClasses', { tenant: { fromHost: { storageclasses: false } } }],
    ['PersistentVolumes', { tenant: { toHost: { persistentvolumes: true } } }],
    ['imported Services', { tenant: { fromHost: { services: { mappings: { 'a/db': 'b/db', 'c/*': 'c/*' } } } } }],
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
            secrets: {
              mappings: { 'registry/pull': 'default/pull', 'certificates/*': 'shared/*', 'registry/login': '*/login' },
              namespaceSelector: { matchLabels: { shared: 'true' } },
            },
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
    [{ tenant: { scheduling: 'tenant' }, rbac: { clusterWide: false } }, 'set rbac.clusterWide=true'],
    [
      {
        tenant: { scheduling: 'tenant' },
        controlPlane: { controllerManager: { image: 'kube-controller-manager@sha256:1' } },
      },
      'set controlPlane.scheduler.image',
    ],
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
        hostsFileImage: `vcsync:${packageJson.version}`,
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
    for (const { priorityClassName: name } of [FENCED, PRODUCTION])
      await world.host.create({
        apiVersion: 'scheduling.k8s.io/v1',
        kind: 'PriorityClass',
        metadata: { name },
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
    ['the production example', 'team-a', PRODUCTION, 6],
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
