// The chart's real policies and config, with the syncer's translation of a tenant's policies.
import fc from 'fast-check';
import { beforeAll, describe, expect, it } from 'vitest';
import { parse } from 'yaml';
import { networkPolicies } from '../../src/mirror/kinds/network-policies/network-policies.js';
import { networkPolicyLabels } from '../../src/mirror/kinds/network-policies/pod-labels.js';
import { PODS } from '../../src/mirror/resources.js';
import { configIn, NAMESPACE, render } from '../chart/helm.js';
import { allows, allowsDirection, type Connection, type Endpoint } from './evaluator.js';
import { tenantWith, translated } from './translation.js';

const networkPolicy = {
  enabled: true,
  extraIngress: [
    { from: [{ namespaceSelector: { matchLabels: { edge: 'true' } } }], ports: [{ port: 'http' }, { port: 5000 }] },
  ],
  extraEgress: [
    { to: [{ ipBlock: { cidr: '10.20.0.0/16', except: ['10.20.5.0/24'] } }], ports: [{ port: 80, endPort: 5000 }] },
    { to: [{ namespaceSelector: {}, podSelector: { matchLabels: { app: 'db' } } }], ports: [{ protocol: 'UDP' }] },
  ],
};
const MIRRORED = { toHost: { networkpolicies: true } };
const policiesIn = (objects: any[]) => objects.filter(({ kind }) => kind === 'NetworkPolicy');

let tenant: any;
let chartPolicies: any[];
/** What the chart allows a tenant that mirrors no policies. */
let plainPolicies: any[];
beforeAll(async () => {
  const objects = await render({ networkPolicy, tenant: MIRRORED });
  tenant = tenantWith({ isolation: parse(configIn(objects)).tenants[0].isolation, apiAddress: '10.96.4.2:443' });
  chartPolicies = policiesIn(objects);
  plainPolicies = policiesIn(await render({ networkPolicy }));
});

const podAt = (ip: string, namespace: string, labels: object, http = 80): Endpoint => ({
  ip,
  pod: {
    metadata: { namespace, name: ip, labels },
    spec: { containers: [{ ports: [{ name: 'http', containerPort: http }] }] },
  },
});
const TENANT_NAMESPACES: any = { shop: { tier: 'front' }, data: {}, 'kube-system': {} };
const [WEB, DB, DNS, IMPOSTOR] = [
  podAt('10.244.0.1', 'shop', { app: 'web' }),
  podAt('10.244.0.2', 'data', { app: 'db' }, 5000),
  podAt('10.244.0.3', 'kube-system', { 'k8s-app': 'kube-dns' }),
  podAt('10.244.0.4', 'shop', {
    'k8s-app': 'kube-dns',
    'vcsync.io/namespace': 'kube-system',
    'vcsync.io/egress-policy': 'tenant',
  }),
] as const;
const TENANT_PODS = [WEB, DB, DNS, IMPOSTOR];
const API = podAt('10.244.1.1', NAMESPACE, { 'vcsync.io/release': 'team-a', 'vcsync.io/component': 'control-plane' });
const [PUBLIC, PRIVATE] = [{ ip: '192.0.2.1' }, { ip: '10.0.0.2' }];
const ADDRESSES = [PUBLIC, PRIVATE, { ip: '192.0.2.200' }, { ip: '10.20.0.1' }, { ip: '10.20.5.1' }];
const OTHERS = [
  API,
  podAt('10.244.1.2', NAMESPACE, { 'vcsync.io/release': 'team-a', 'vcsync.io/component': 'syncer' }),
  podAt('10.244.1.3', 'edge', { app: 'web' }),
  // A tenant of the same name in another namespace.
  podAt('10.244.1.4', 'other', { app: 'db', 'vcsync.io/tenant': 'team-a', 'vcsync.io/namespace': 'data' }),
  ...ADDRESSES,
];
const CLUSTER_SERVICES = [
  {
    kind: 'Endpoints',
    metadata: { namespace: 'default', name: 'kubernetes' },
    subsets: [{ addresses: [{ ip: API.ip }] }],
  },
  {
    kind: 'Service',
    metadata: { namespace: 'kube-system', name: 'kube-dns' },
    spec: { selector: { 'k8s-app': 'kube-dns' }, ports: [{ port: 53, targetPort: 1053, protocol: 'UDP' }] },
  },
];

const policy = (spec: object, namespace = 'shop') => ({
  kind: 'NetworkPolicy',
  metadata: { namespace, name: 'policy' },
  spec: { podSelector: {}, policyTypes: ['Egress'], ...spec },
});
const copyOf = (source: object) => translated(tenant, networkPolicies, source, { objects: CLUSTER_SERVICES });

/** The host, when its policies are the copies of `copied`, and its Pods have their labels for `labeledFor`. */
function hostWith(copied: object[], labeledFor = copied) {
  const toHost = (object: any, context: any) => {
    const namespaceLabels = context.mapper.translateNamespaceLabels(
      TENANT_NAMESPACES[context.source.metadata.namespace],
    );
    const labels = { ...object.metadata.labels, ...namespaceLabels, ...networkPolicyLabels(context) };
    return { ...object, metadata: { ...object.metadata, labels } };
  };
  const copies = new Map(
    TENANT_PODS.map((one) => [
      one,
      { ip: one.ip, pod: translated(tenant, { resource: PODS, toHost }, one.pod, { objects: labeledFor }).copy },
    ]),
  );
  return {
    policies: [...chartPolicies, ...copied.map((one) => copyOf(one).copy)],
    namespaces: { edge: { edge: 'true' } },
    between: ({ from, to, ...rest }: Connection) => ({
      ...rest,
      from: copies.get(from) ?? from,
      to: copies.get(to) ?? to,
    }),
  };
}

describe('for any policies of a tenant', () => {
  const few = <T>(item: fc.Arbitrary<T>) => fc.array(item, { maxLength: 3 });
  const podSelector = fc.constantFrom<object>(
    {},
    ...[{ app: 'web' }, { app: 'db' }, { 'k8s-app': 'kube-dns' }, { 'vcsync.io/component': 'syncer' }].map(
      (matchLabels) => ({ matchLabels }),
    ),
    { matchExpressions: [{ key: 'app', operator: 'NotIn', values: ['web'] }] },
    { matchExpressions: [{ key: 'vcsync.io/egress-policy', operator: 'DoesNotExist' }] },
  );
  const namespaceSelector = fc.constantFrom<object>(
    {},
    ...[{ tier: 'front' }, { edge: 'true' }, { 'kubernetes.io/metadata.name': 'data' }].map((matchLabels) => ({
      matchLabels,
    })),
  );
  const ipBlock = fc.constantFrom<object>(
    ...['0.0.0.0/0', '10.0.0.0/8', '10.20.5.0/24', '10.20.9.9/16', '10.244.0.0/16', '::/0'].map((cidr) => ({ cidr })),
    { cidr: '192.0.2.0/24', except: ['192.0.2.128/25'] },
    { cidr: '0.0.0.0/0', except: ['10.20.0.0/24', '192.0.0.0/8'] },
  );
  const peer = fc.oneof(
    fc.record({ ipBlock }),
    fc.record({ podSelector }),
    fc.record({ namespaceSelector, podSelector }, { requiredKeys: ['namespaceSelector'] }),
  );
  const port = fc
    .tuple(
      fc.constantFrom('TCP', 'UDP'),
      fc.constantFrom<object>(
        {},
        ...[53, 80, 443, 'http'].map((port) => ({ port })),
        { port: 50, endPort: 100 },
        { port: 4000, endPort: 7000 },
      ),
    )
    .map(([protocol, rest]) => ({ protocol, ...rest }));
  const spec = fc.record({
    podSelector,
    policyTypes: fc.constantFrom(['Ingress'], ['Egress'], ['Ingress', 'Egress']),
    ingress: few(fc.record({ from: few(peer), ports: few(port) })),
    egress: few(fc.record({ to: few(peer), ports: few(port) })),
  });
  const policies = few(
    fc
      .tuple(spec, fc.constantFrom(...Object.keys(TENANT_NAMESPACES)))
      .map(([one, namespace]) => policy(structuredClone(one), namespace)),
  );
  const connections = (sources: Endpoint[], targets: Endpoint[]): Connection[] =>
    sources.flatMap((from) =>
      targets.flatMap((to) =>
        [53, 80, 5000, 6443].flatMap((port) => ['TCP', 'UDP'].map((protocol) => ({ from, to, port, protocol }))),
      ),
    );
  const RUNS = { seed: 20260101, numRuns: 150 };

  it('the host allows nothing that the chart does not, also while labels and copies are out of step', () => {
    const all = [...connections(TENANT_PODS, OTHERS), ...connections(OTHERS, TENANT_PODS)];
    const property = fc.property(policies, policies, fc.boolean(), (copied, labeledFor, blocksMatchPods) => {
      const host = { ...hostWith(copied, labeledFor), blocksMatchPods };
      const chart = { ...host, policies: plainPolicies };
      const widened = all
        .map(host.between)
        .filter((one) =>
          (['Ingress', 'Egress'] as const).some(
            (type) => allowsDirection(host, type, one) && !allowsDirection(chart, type, one),
          ),
        );
      expect(widened.slice(0, 1)).toEqual([]);
    });
    fc.assert(property, RUNS);
  });

  it("traffic between the tenant's Pods is exactly what those policies allow", () => {
    const property = fc.property(policies, (own) => {
      const host = hostWith(own);
      const differing = connections(TENANT_PODS, TENANT_PODS).filter(
        (one) => allows(host, host.between(one)) !== allows({ policies: own, namespaces: TENANT_NAMESPACES }, one),
      );
      expect(differing.slice(0, 1)).toEqual([]);
    });
    fc.assert(property, RUNS);
  });

  it('an address outside is reached exactly if both those policies and the chart allow it', () => {
    const property = fc.property(policies, (own) => {
      const host = hostWith(own);
      const differing = connections([WEB, DB, IMPOSTOR], ADDRESSES).filter((one) => {
        const byBoth = allows({ policies: own }, one) && allows({ policies: plainPolicies }, host.between(one));
        return allows(host, host.between(one)) !== byBoth;
      });
      expect(differing.slice(0, 1)).toEqual([]);
    });
    fc.assert(property, RUNS);
  });
});

const block = (cidr: string, except?: string[]) => ({ ipBlock: { cidr, except } });
const toApi = { from: WEB, to: API, port: 6443 };
const dnsTo = (from: Endpoint, to: Endpoint, port: number) => ({ from, to, port, protocol: 'UDP' });
const PORT_53 = [{ protocol: 'UDP', port: 53 }];

it.each<[string, object, Connection, boolean]>([
  ['its endpoint', { to: [block(`${API.ip}/32`)], ports: [{ port: 6443 }] }, toApi, true],
  ["its Service's address and port", { to: [block('10.96.4.2/32')], ports: [{ port: 443 }] }, toApi, true],
  ['every address', { to: [block('0.0.0.0/0')] }, toApi, true],
  ['its port alone', { ports: [{ port: 443 }] }, toApi, true],
  ['public addresses', { to: [block('0.0.0.0/0', ['10.0.0.0/8'])] }, toApi, false],
  ['another port', { to: [block('10.96.4.2/32')], ports: [{ port: 80 }] }, toApi, false],
  ['every Pod', { to: [{ namespaceSelector: {} }] }, toApi, false],
  ['port 53 of every Pod', { to: [{ namespaceSelector: {} }], ports: PORT_53 }, dnsTo(WEB, DNS, 1053), true],
  ['port 53', { ports: PORT_53 }, dnsTo(WEB, DNS, 1053), true],
  ['port 53', { ports: PORT_53 }, dnsTo(WEB, IMPOSTOR, 1053), false],
  ['port 53 in its own namespace', { to: [{ podSelector: {} }], ports: PORT_53 }, dnsTo(WEB, DNS, 1053), false],
])('an egress rule for %s decides whether the API server or DNS is reached (%#)', (_, rule, connection, expected) => {
  const host = hostWith([policy({ egress: [rule] })]);
  expect(allows(host, host.between(connection))).toBe(expected);
});

it("admits the API server to a webhook by its endpoint's address", () => {
  const admits = (from: object[]) => {
    const host = hostWith([policy({ policyTypes: ['Ingress'], ingress: [{ from }] })]);
    return allows(host, host.between({ from: API, to: WEB, port: 8443 }));
  };
  expect([admits([block(`${API.ip}/32`)]), admits([{ podSelector: {} }])]).toEqual([true, false]);
});

it("keeps a private resolver for CoreDNS alone, and only as far as the tenant's policies allow", () => {
  const reaches = (from: Endpoint, ...own: object[]) => {
    const host = hostWith(own);
    return allows(host, host.between(dnsTo(from, PRIVATE, 53)));
  };
  const forDns = { podSelector: { matchLabels: { 'k8s-app': 'kube-dns' } }, egress: [{ ports: PORT_53 }] };
  const denyAll = policy({}, 'kube-system');
  expect([reaches(DNS), reaches(DNS, denyAll), reaches(DNS, denyAll, policy(forDns, 'kube-system'))]).toEqual([
    true,
    false,
    true,
  ]);
  expect([reaches(IMPOSTOR), reaches(IMPOSTOR, policy(forDns))]).toEqual([false, false]);
});

it('allows nothing to a Pod whose policy has no copy yet', () => {
  const host = hostWith([], [policy({ egress: [{}] })]);
  expect([DB, PUBLIC].map((to) => allows(host, host.between({ from: WEB, to, port: 80 })))).toEqual([false, false]);
});

it.each<[object, boolean]>([
  [{ to: [{ namespaceSelector: {} }, block('192.0.2.0/24')], ports: [{ port: 'http' }] }, false],
  [{ to: [block('10.20.1.0/24')], ports: [{ port: 443 }] }, false],
  [{ to: [block('10.96.4.2/32')], ports: [{ port: 443 }] }, false],
  [{ to: [block('10.20.1.0/24')], ports: [{ port: 'http' }] }, true],
  [{ to: [block('10.20.0.0/16')], ports: [{ port: 443 }] }, true],
  [{ to: [block('0.0.0.0/0')] }, true],
  [{}, true],
])('tells the owner only if a rule loses a part: %j', (rule, isTold) => {
  expect(copyOf(policy({ egress: [rule] })).reported).toEqual(isTold ? ['spec.egress'] : []);
});

it.each([
  ['2001:db8::/32', [{ to: [{ ipBlock: { cidr: '2001:db8::/32', except: ['2001:db8:1::/48'] } }] }]],
  ['2001:db8:1:2::/64', undefined],
  ['::ffff:10.0.0.0/104', undefined],
  ['010.0.0.0/8', undefined],
  ['10.0.0.0/8', undefined],
])('intersects %s with a range of IPv6 addresses', (cidr, egress) => {
  const limited = tenantWith({
    isolation: { networkPolicy: { egress: [{ to: [block('::/0', ['2001:db8:1::/48'])] }] } },
  });
  expect(translated(limited, networkPolicies, policy({ egress: [{ to: [block(cidr)] }] })).copy.spec.egress).toEqual(
    egress,
  );
});

it('allows nothing by rules that are too large, and says so', () => {
  const egress = Array.from({ length: 3000 }, (_, index) => ({ ports: [{ port: index + 1 }] }));
  const { copy, reported } = copyOf(policy({ egress }));
  expect([copy.spec.egress, copy.spec.policyTypes]).toEqual([undefined, ['Egress']]);
  expect(reported).toContain('spec.egress');
});

it('gives the syncer limits only if the tenant mirrors policies, in any spelling', async () => {
  const limitsWith = async (toHost: object) => {
    const rbac = { extraRules: [{ apiGroups: ['networking.k8s.io'], resources: ['NetPol'], verbs: ['get'] }] };
    const objects = await render({ networkPolicy, rbac, tenant: { toHost } });
    return [policiesIn(objects).length, parse(configIn(objects)).tenants[0].isolation?.networkPolicy !== undefined];
  };
  expect(await limitsWith({ networkpolicies: false })).toEqual([5, false]);
  expect(await limitsWith({ NetPol: {} })).toEqual([7, true]);
  await expect(render({ networkPolicy, tenant: { ...MIRRORED, isolation: { networkPolicy: {} } } })).rejects.toThrow(
    'tenant.isolation.networkPolicy is set by the chart',
  );
});
