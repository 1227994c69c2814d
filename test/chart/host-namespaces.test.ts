import { describe, expect, it } from 'vitest';
import { parse } from 'yaml';
import { vcsync } from '../support/program.js';
import { uniqueName, useClusters } from '../support/world.js';
import { CHART, configIn, each, helmWith, NAMESPACE, named, objectsIn, render, rightsOf } from './helm.js';

const world = useClusters({ host: {} });

const hostNamespaces = { pattern: 'team-a-*' };
const MODE = { tenant: { hostNamespaces } };
const ROLE = `vcsync:${NAMESPACE}:team-a:namespace`;
const POLICY = `vcsync.${NAMESPACE}.team-a`;
const TENANT_PEER = {
  podSelector: { matchLabels: { 'vcsync.io/tenant': 'team-a' } },
  namespaceSelector: { matchLabels: { 'vcsync.io/tenant': 'team-a', 'vcsync.io/host-namespace': NAMESPACE } },
};
const IN_RELEASE_NAMESPACE = { matchLabels: { 'kubernetes.io/metadata.name': NAMESPACE } };

/** The syncer's permissions, with those that it has once it has bound its ClusterRole in a host namespace. */
function rightsAfterBinding(objects: any[]): string[] {
  const subjects = [{ name: 'team-a-syncer', namespace: NAMESPACE }];
  const metadata = { name: ROLE, namespace: 'team-a-shop' };
  const role = { ...named(objects, 'ClusterRole', ROLE), metadata };
  const binding = { metadata, subjects, roleRef: { kind: 'ClusterRole', name: ROLE } };
  return rightsOf([...objects, role, binding], 'team-a-syncer');
}

describe('a host namespace for each tenant namespace', () => {
  it.each([
    ['the defaults', MODE],
    ['the syncer alone', { ...MODE, controlPlane: { enabled: false }, syncer: { kubeconfigSecret: 'existing' } }],
    ['no preset', { tenant: { hostNamespaces: { pattern: 'a*b' }, preset: 'none' } }],
    [
      'more kinds',
      {
        tenant: {
          hostNamespaces,
          toHost: each('ingresses networkpolicies serviceaccounts persistentvolumes', true),
          fromHost: {
            csistoragecapacities: {},
            secrets: { mappings: { 'registry/pull': '*/pull' } },
            services: { mappings: { 'shared/db': 'default/db' } },
          },
        },
      },
    ],
  ])('has the RBAC permissions and the policy that vcsync rbac prints, for %s', async (_, values) => {
    const objects = await render(values);
    const file = world.sandbox.addFile(`${uniqueName('config')}.yaml`, configIn(objects));
    const { status, stdout, stderr } = await vcsync(['rbac', '-c', file, '--service-account', 'team-a-syncer']);
    expect(status, stderr).toBe(0);
    const printed = objectsIn(stdout);
    expect(rightsAfterBinding(objects)).toEqual(rightsAfterBinding(printed));
    for (const kind of ['ValidatingAdmissionPolicy', 'ValidatingAdmissionPolicyBinding'])
      expect(named(objects, kind, POLICY).spec).toEqual(named(printed, kind, POLICY).spec);
  });

  it('lets the cleanup Job list what holds data, even if it is not mirrored', async () => {
    const objects = await render({ tenant: { hostNamespaces, toHost: { persistentvolumeclaims: false } } });
    const { rules } = named(objects, 'ClusterRole', `vcsync:${NAMESPACE}:team-a:cleanup`);
    const verbsFor = (resource: string) =>
      rules.flatMap(({ resources, verbs }: any) => (resources.includes(resource) ? verbs : []));
    expect(['persistentvolumeclaims', 'volumesnapshots'].map(verbsFor)).toEqual([['list'], ['list']]);
  });

  it('puts the quotas, the LimitRange and the NetworkPolicies into each host namespace', async () => {
    const monitor = { podSelector: { matchLabels: { app: 'monitor' } } };
    const objects = await render({
      tenant: {
        hostNamespaces: { ...hostNamespaces, resourceQuotas: { gpus: { hard: { 'requests.example.com/gpu': 1 } } } },
        toHost: { networkpolicies: true },
      },
      ...each('quota limitRange', { enabled: true }),
      networkPolicy: { enabled: true, extraIngress: [{ from: [monitor] }] },
      priorityClassName: 'control-planes',
    });
    const [{ hostNamespaces: config, isolation }] = parse(configIn(objects)).tenants;
    expect(Object.keys(config.resourceQuotas)).toEqual(['compute', 'gpus', 'objects']);
    expect(config.resourceQuotas.compute).toEqual({ hard: expect.objectContaining({ pods: 50 }) });
    expect(config.limitRanges.limits).toEqual(named(objects, 'LimitRange', 'team-a-limits').spec);
    expect(Object.keys(config.networkPolicies)).toEqual([
      'dns',
      'snapshot',
      'tenant',
      'tenant-egress',
      'tenant-ingress',
    ]);

    const controlPlane = named(objects, 'NetworkPolicy', 'team-a-control-plane').spec;
    const { ingress } = config.networkPolicies['tenant-ingress'];
    expect(ingress).toEqual([
      { from: [TENANT_PEER, { podSelector: controlPlane.podSelector, namespaceSelector: IN_RELEASE_NAMESPACE }] },
      { from: [{ ...monitor, namespaceSelector: IN_RELEASE_NAMESPACE }] },
    ]);
    expect(isolation.networkPolicy.ingress).toEqual(ingress);
    expect(controlPlane.egress[0]).toEqual({ to: [TENANT_PEER] });
    expect(named(objects, 'NetworkPolicy', 'team-a-tenant')).toBeUndefined();
  });

  it.each([
    [{ ...MODE, rbac: { namespaceAdmin: true } }, 'which the admin role cannot create'],
    [{ ...MODE, rbac: { clusterWide: false } }, 'set rbac.clusterWide=true'],
    [{ tenant: { hostNamespaces: { pattern: '*' } } }, 'pattern'],
    [
      { tenant: { hostNamespaces: { ...hostNamespaces, limitRanges: { limits: {} } } }, limitRange: { enabled: true } },
      'tenant.hostNamespaces.limitRanges.limits is set by the chart',
    ],
  ])('refuses %j', async (values, words) => {
    await expect(render(values)).rejects.toThrow(words);
  });

  it.each([
    ['be turned on', {}, MODE],
    ['be turned off', MODE, {}],
    ['get another pattern', MODE, { tenant: { hostNamespaces: { pattern: 'other-*' } } }],
  ])('cannot %s in an upgrade', async (words, before, after) => {
    const name = uniqueName('release');
    await world.host.createNamespace(name);
    const flags = [name, CHART, '-n', name, '--no-hooks', '--kubeconfig', world.host.plane.kubeconfig];
    const install = await helmWith(before, 'install', ...flags);
    expect(install.status, install.output).toBe(0);
    expect((await helmWith(after, 'upgrade', '--reset-values', ...flags)).output).toContain(
      `tenant.hostNamespaces cannot ${words}`,
    );
  });
});
