// The edits that a tenant can make to each kind that is mirrored to the host.

/** Values by field path, such as `spec.type`. Undefined removes the field. */
export type Fields = Record<string, unknown>;

export interface Row {
  /** The field that each edit must change in the copy. */
  field: string;
  /** Tells two rows for one field apart. */
  variant?: string;
  /** Each state is reached by one edit from the state before it. */
  states: Fields[];
  /** Fields that the object has in every state. */
  given?: Fields;
  /** The field of the copy that changes, if that is another one. */
  copyField?: string;
  /** The subresource that accepts the edit. */
  subresource?: string;
  /** The status that the source and the copy must have before their servers accept the edit. */
  status?: object;
}

export interface KindEdits {
  /** The object that each row starts from. */
  base: { apiVersion: string; kind: string } & Record<string, unknown>;
  /** An object of the same name, without which the source is not mirrored. */
  needs?: object;
  rows: Row[];
  /** Top-level fields whose edits do not reach the copy, each with the reason. */
  dropped?: Record<string, string>;
}

type Options = Omit<Row, 'field' | 'states'>;

/** A field that has each of these values in turn. */
const values = (field: string, list: unknown[], options: Options = {}): Row => ({
  field,
  states: list.map((value) => ({ [field]: value })),
  ...options,
});

/** A field that is set, changed and removed. */
const optional = (field: string, first: unknown, second: unknown, options?: Options): Row =>
  values(field, [undefined, first, second, undefined], options);

/** Every kind has these rows too. The second value changes a key, drops one and adds one. */
export const METADATA_ROWS = ['metadata.labels', 'metadata.annotations'].map((field) =>
  optional(field, { tier: 'web', 'example.test/old': 'x' }, { tier: 'db', 'example.test/new': 'y' }),
);

export const EXPANDABLE_CLASS = 'expandable';
export const SELECTORLESS_SERVICE = 'selectorless';
export const HEADLESS_SERVICE = { apiVersion: 'v1', kind: 'Service', spec: { clusterIP: 'None' } };

const inZone = (...zones: string[]) => ({ key: 'zone', operator: 'In', values: zones });
const nodesWith = (...matchExpressions: object[]) => ({ nodeSelectorTerms: [{ matchExpressions }] });
const byLabels = { matchLabels: { app: 'a', tier: 'web' } };
const byExpression = { matchLabels: { app: 'b' }, matchExpressions: [inZone('a')] };

const gates = (...names: string[]) => names.map((name) => ({ name }));
const gated = { given: { 'spec.schedulingGates': gates('wait') } };
const requiring = (...terms: object[]) => ({
  nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: nodesWith(...terms) },
});
const preferring = (weight: number) => ({
  nodeAffinity: {
    preferredDuringSchedulingIgnoredDuringExecution: [{ weight, preference: { matchExpressions: [inZone('a')] } }],
  },
});
const tolerate = (key: string, tolerationSeconds?: number) => ({
  key,
  operator: 'Exists',
  effect: 'NoExecute',
  tolerationSeconds,
});
/** The API server adds these two to a Pod that lacks them, and no edit can remove a toleration. */
const standard = (seconds = 300) =>
  ['not-ready', 'unreachable'].map((taint) => tolerate(`node.kubernetes.io/${taint}`, seconds));
const debuggers = (...names: string[]) => names.map((name) => ({ name, image: 'debug:1' }));
const labelsFile = {
  name: 'info',
  downwardAPI: { items: [{ path: 'l', fieldRef: { fieldPath: 'metadata.labels' } }] },
};
const sized = (cpu: string) => ({ requests: { cpu } });

const pods: KindEdits = {
  base: {
    apiVersion: 'v1',
    kind: 'Pod',
    spec: {
      initContainers: [{ name: 'sidecar', image: 'sidecar:1', restartPolicy: 'Always' }],
      containers: [{ name: 'app', image: 'app:1' }],
      automountServiceAccountToken: false,
      // A Pod gets variables for the Services that exist when it is created, and the edits change those Services.
      enableServiceLinks: false,
    },
  },
  rows: [
    ...['containers', 'initContainers'].flatMap((list): Row[] => [
      values(`spec.${list}.0.image`, ['image:1', 'image:2']),
      values(
        `spec.${list}.0.resources`,
        [sized('100m'), { requests: { cpu: '100m', memory: '64Mi' } }, { requests: { cpu: '0.2', memory: '32Mi' } }],
        { subresource: 'resize' },
      ),
    ]),
    values('spec.activeDeadlineSeconds', [undefined, 600, 300]),
    values('spec.schedulingGates', [gates('a', 'b'), gates('b'), undefined]),
    values('spec.tolerations', [
      standard(),
      [...standard(), tolerate('gpu')],
      [...standard(), tolerate('gpu'), tolerate('spot', 30)],
    ]),
    values('spec.tolerations', [standard(), standard(60), standard(30), standard()], { variant: 'standard seconds' }),
    values(
      'spec.tolerations',
      [undefined, 60, 30, undefined].map((seconds) => [...standard(), tolerate('gpu', seconds)]),
      { variant: 'seconds' },
    ),
    values('spec.nodeSelector', [undefined, { pool: 'a' }, { pool: 'a', disk: 'ssd' }], gated),
    values('spec.affinity', [undefined, requiring(inZone('a', 'b')), requiring(inZone('a', 'b'), inZone('a'))], gated),
    optional('spec.affinity', preferring(10), preferring(20), { ...gated, variant: 'preferred' }),
    values('spec.ephemeralContainers', [undefined, debuggers('one', 'two')], { subresource: 'ephemeralcontainers' }),
    optional(
      'metadata.labels',
      { tier: 'web' },
      { tier: 'db' },
      { variant: 'in the downward API', given: { 'spec.volumes': [labelsFile] }, copyField: 'metadata.annotations' },
    ),
  ],
  dropped: {
    'spec.terminationGracePeriodSeconds':
      'The only edit that Kubernetes allows is from a negative value to 1, and it stores no new Pod with such a value.',
  },
};

// Each case gets its own values in place of the node ports 3000x and the addresses 10.96.0.x and fd00:10:96::x.
const port = (number: number, rest: object = {}) => ({ name: `p${number}`, port: number, ...rest });
const nodePort = (number: number) => ({ 'spec.type': 'NodePort', 'spec.ports': [port(80, { nodePort: number })] });
const balancer = { 'spec.type': 'LoadBalancer', 'spec.allocateLoadBalancerNodePorts': false };
const external = { 'spec.type': 'ExternalName', 'spec.externalName': 'example.com', 'spec.selector': undefined };
const internal = { 'spec.type': 'ClusterIP', 'spec.externalName': undefined, 'spec.selector': { app: 'a' } };
const singleStack = { 'spec.ipFamilyPolicy': 'SingleStack', 'spec.ipFamilies': ['IPv4'] };
const dualStack = { 'spec.ipFamilyPolicy': 'RequireDualStack', 'spec.ipFamilies': ['IPv4', 'IPv6'] };
const stacks = [
  { ...singleStack, 'spec.clusterIP': '10.96.0.1', 'spec.clusterIPs': ['10.96.0.1'] },
  { ...dualStack, 'spec.clusterIP': '10.96.0.1', 'spec.clusterIPs': ['10.96.0.1', 'fd00:10:96::1'] },
];
const local = { 'spec.externalTrafficPolicy': 'Local', 'spec.healthCheckNodePort': 30_002 };
const clusterWide = { 'spec.externalTrafficPolicy': 'Cluster', 'spec.healthCheckNodePort': undefined };
const thereAndBack = (first: Fields, second: Fields) => [first, second, first];

const services: KindEdits = {
  base: { apiVersion: 'v1', kind: 'Service', spec: { selector: { app: 'a' }, ports: [port(80)] } },
  rows: [
    optional('spec.selector', { app: 'a', tier: 'web' }, { app: 'b' }),
    values('spec.ports', [
      [port(80)],
      [port(80, { targetPort: 'http', appProtocol: 'http' }), port(53, { protocol: 'UDP' })],
      [port(53, { protocol: 'UDP' }), port(53, { name: 'tcp' }), port(80, { targetPort: 8080 })],
      [port(80)],
    ]),
    { field: 'spec.ports', variant: 'node port', states: [nodePort(30_001), nodePort(30_002)] },
    {
      field: 'spec.type',
      states: [
        { 'spec.type': 'ClusterIP', 'spec.ports': [port(80)] },
        nodePort(30_001),
        { ...nodePort(30_001), 'spec.type': 'LoadBalancer' },
        nodePort(30_001),
        { 'spec.type': 'ClusterIP', 'spec.ports': [port(80)] },
      ],
    },
    values('spec.type', ['ClusterIP', 'NodePort', 'ClusterIP'], { variant: 'allocated node port' }),
    { field: 'spec.type', variant: 'ExternalName', states: thereAndBack(internal, external) },
    {
      field: 'spec.type',
      variant: 'ExternalName and LoadBalancer',
      states: thereAndBack(external, { ...internal, ...balancer }),
    },
    ...['10.96.0.1', 'None'].map((address): Row => ({
      field: 'spec.clusterIP',
      variant: address === 'None' ? 'headless' : undefined,
      states: thereAndBack({ ...external, 'spec.clusterIP': undefined }, { ...internal, 'spec.clusterIP': address }),
    })),
    ...['spec.clusterIPs', 'spec.ipFamilies'].map((field) => ({ field, states: thereAndBack(stacks[0]!, stacks[1]!) })),
    values('spec.ipFamilyPolicy', ['SingleStack', 'PreferDualStack', 'SingleStack']),
    values('spec.ipFamilyPolicy', ['SingleStack', 'PreferDualStack', 'SingleStack'], {
      given: { 'spec.clusterIP': 'None' },
      variant: 'headless',
    }),
    values('spec.externalName', ['example.com', 'other.shop.svc', 'example.org'], { given: external }),
    optional('spec.externalIPs', ['192.0.2.1', '192.0.2.2'], ['192.0.2.3']),
    values('spec.externalTrafficPolicy', [undefined, 'Local', undefined], { given: nodePort(30_001) }),
    values('spec.externalTrafficPolicy', ['Cluster', 'Local', 'Cluster'], { given: balancer, variant: 'LoadBalancer' }),
    { field: 'spec.healthCheckNodePort', given: balancer, states: thereAndBack(clusterWide, local) },
    values('spec.internalTrafficPolicy', [undefined, 'Local', undefined]),
    values('spec.allocateLoadBalancerNodePorts', [undefined, false, undefined], {
      given: { ...nodePort(30_001), 'spec.type': 'LoadBalancer' },
    }),
    {
      field: 'spec.loadBalancerClass',
      states: thereAndBack({ 'spec.type': 'ClusterIP' }, { ...balancer, 'spec.loadBalancerClass': 'example.test/a' }),
    },
    optional('spec.loadBalancerIP', '192.0.2.1', '192.0.2.2', { given: balancer }),
    optional('spec.loadBalancerSourceRanges', ['192.0.2.0/24'], ['198.51.100.0/24'], { given: balancer }),
    values('spec.publishNotReadyAddresses', [undefined, true, undefined]),
    values('spec.sessionAffinity', [undefined, 'ClientIP', undefined]),
    optional(
      'spec.sessionAffinityConfig',
      { clientIP: { timeoutSeconds: 60 } },
      { clientIP: { timeoutSeconds: 30 } },
      { given: { 'spec.sessionAffinity': 'ClientIP' } },
    ),
    optional('spec.trafficDistribution', 'PreferClose', 'PreferSameNode'),
  ],
};

const podRef = { kind: 'Pod', name: 'web' };

const endpoints: KindEdits = {
  base: { apiVersion: 'v1', kind: 'Endpoints' },
  needs: HEADLESS_SERVICE,
  rows: [
    optional(
      'subsets',
      [{ addresses: [{ ip: '192.0.2.1', targetRef: podRef }, { ip: '192.0.2.2' }], ports: [port(80)] }],
      [{ notReadyAddresses: [{ ip: '192.0.2.1' }], ports: [port(81)] }],
    ),
  ],
};

const endpointSlices: KindEdits = {
  base: {
    apiVersion: 'discovery.k8s.io/v1',
    kind: 'EndpointSlice',
    metadata: { labels: { 'kubernetes.io/service-name': SELECTORLESS_SERVICE } },
    addressType: 'IPv4',
  },
  rows: [
    optional(
      'endpoints',
      [{ addresses: ['192.0.2.1'], targetRef: podRef, conditions: { ready: true } }, { addresses: ['192.0.2.2'] }],
      [{ addresses: ['192.0.2.1'], conditions: { ready: false } }],
    ),
    optional('ports', [port(80), port(81)], [port(81, { protocol: 'UDP' })]),
  ],
};

const ONLY_THE_SIZE = 'It is sent when the copy is created. After that only a larger size is, as kinds.md says.';
const NO_ATTRIBUTES_CLASSES = 'VolumeAttributesClasses are not mirrored, so an object that names one is refused.';

const persistentVolumeClaims: KindEdits = {
  base: {
    apiVersion: 'v1',
    kind: 'PersistentVolumeClaim',
    spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
  },
  rows: [
    values('spec.resources.requests.storage', ['1Gi', '2Gi'], {
      given: { 'spec.storageClassName': EXPANDABLE_CLASS },
      status: { phase: 'Bound', capacity: { storage: '1Gi' } },
    }),
  ],
  dropped: {
    'spec.storageClassName': ONLY_THE_SIZE,
    'spec.volumeName': ONLY_THE_SIZE,
    'spec.volumeAttributesClassName': NO_ATTRIBUTES_CLASSES,
  },
};

const persistentVolumes: KindEdits = {
  base: {
    apiVersion: 'v1',
    kind: 'PersistentVolume',
    spec: {
      accessModes: ['ReadWriteMany'],
      capacity: { storage: '1Gi' },
      csi: { driver: 'example.test', volumeHandle: 'disk' },
    },
  },
  rows: [
    values('spec.accessModes', [['ReadWriteMany'], ['ReadOnlyMany', 'ReadWriteMany'], ['ReadOnlyMany']]),
    values('spec.capacity', [{ storage: '1Gi' }, { storage: '2Gi' }]),
    optional('spec.claimRef', { namespace: 'shop', name: 'a' }, { namespace: 'shop', name: 'b' }),
    values('spec.csi.controllerExpandSecretRef', [undefined, { namespace: 'shop', name: 'expand' }]),
    optional('spec.mountOptions', ['ro', 'soft'], ['hard']),
    values('spec.nodeAffinity', [undefined, { required: nodesWith(inZone('a')) }]),
    optional('spec.persistentVolumeReclaimPolicy', 'Delete', 'Recycle'),
    optional('spec.storageClassName', 'a', 'b'),
  ],
  dropped: { 'spec.volumeAttributesClassName': NO_ATTRIBUTES_CLASSES },
};

const encoded = (field: string) => optional(field, { a: 'MQ==', b: 'Mg==' }, { a: 'Mw==', c: '' });
const sealed = values('immutable', [undefined, true]);

const configMaps: KindEdits = {
  base: { apiVersion: 'v1', kind: 'ConfigMap' },
  rows: [encoded('data'), encoded('binaryData'), sealed],
};

const secrets: KindEdits = {
  base: { apiVersion: 'v1', kind: 'Secret' },
  rows: [encoded('data'), values('stringData', [undefined, { a: '1' }, { a: '2' }], { copyField: 'data' }), sealed],
};

const podDisruptionBudgets: KindEdits = {
  base: { apiVersion: 'policy/v1', kind: 'PodDisruptionBudget', spec: { selector: byLabels } },
  rows: [
    optional('spec.minAvailable', 0, '50%'),
    optional('spec.maxUnavailable', '50%', 0),
    optional('spec.selector', byLabels, byExpression),
    values('spec.selector', [undefined, {}, byLabels, {}, undefined], { variant: 'every Pod' }),
    optional('spec.unhealthyPodEvictionPolicy', 'AlwaysAllow', 'IfHealthyBudget'),
  ],
};

const backend = (name: string, servicePort: object) => ({ service: { name, port: servicePort } });
const rule = (host: string, name: string) => ({
  host,
  http: { paths: [{ path: '/', pathType: 'Prefix', backend: backend(name, { number: 80 }) }] },
});

const ingresses: KindEdits = {
  base: { apiVersion: 'networking.k8s.io/v1', kind: 'Ingress', spec: { rules: [rule('example.test', 'a')] } },
  rows: [
    optional('spec.defaultBackend', backend('a', { number: 80 }), backend('b', { name: 'http' })),
    optional('spec.ingressClassName', 'a', 'b'),
    optional('spec.rules', [rule('a.test', 'a'), rule('b.test', 'b')], [rule('b.test', 'c')], {
      given: { 'spec.defaultBackend': backend('a', { number: 80 }) },
    }),
    optional('spec.tls', [{ hosts: ['a.test'], secretName: 'a' }], [{ hosts: ['b.test'] }, { secretName: 'b' }]),
  ],
};

const peerRules = (field: string, peers: string) => {
  const given = { 'spec.policyTypes': ['Ingress', 'Egress'] };
  const first = [{ [peers]: [{ podSelector: byLabels }], ports: [{ port: 80 }] }];
  const second = [{ [peers]: [{ namespaceSelector: byExpression }, { ipBlock: { cidr: '192.0.2.0/24' } }] }];
  return [
    optional(field, first, second, { given }),
    values(field, [undefined, [{}], first, [{}], undefined], { given, variant: 'all traffic' }),
  ];
};

const networkPolicies: KindEdits = {
  base: { apiVersion: 'networking.k8s.io/v1', kind: 'NetworkPolicy', spec: { podSelector: {} } },
  rows: [
    optional('spec.podSelector', byLabels, byExpression),
    optional('spec.policyTypes', ['Ingress', 'Egress'], ['Egress']),
    ...peerRules('spec.ingress', 'from'),
    ...peerRules('spec.egress', 'to'),
  ],
};

const priorityClasses: KindEdits = {
  base: { apiVersion: 'scheduling.k8s.io/v1', kind: 'PriorityClass', value: 10 },
  rows: [optional('description', 'a', 'b')],
  dropped: { globalDefault: "A tenant's default must not become the host's default." },
};

const runtimeClasses: KindEdits = {
  base: { apiVersion: 'node.k8s.io/v1', kind: 'RuntimeClass', handler: 'runc' },
  rows: [optional('overhead', { podFixed: { cpu: '100m', memory: '1Mi' } }, { podFixed: { cpu: '200m' } })],
  dropped: { scheduling: "The tenant's API server merges it into each Pod, where the isolation settings apply to it." },
};

const serviceAccounts: KindEdits = {
  base: { apiVersion: 'v1', kind: 'ServiceAccount' },
  rows: [optional('imagePullSecrets', [{ name: 'a' }, { name: 'b' }], [{ name: 'c' }, { name: 'b' }])],
  dropped: {
    automountServiceAccountToken: "It is always false, because a token for the host's API server is never mounted.",
    secrets: "The tenant's API server has already enforced this list.",
  },
};

const topology = (...zones: string[]) => [{ matchLabelExpressions: [{ key: 'zone', values: zones }] }];

const storageClasses: KindEdits = {
  base: { apiVersion: 'storage.k8s.io/v1', kind: 'StorageClass', provisioner: 'example.test' },
  rows: [
    values('allowVolumeExpansion', [undefined, true, false, true, undefined]),
    optional('allowedTopologies', topology('a', 'b'), topology('c')),
    optional('mountOptions', ['ro', 'soft'], ['hard']),
  ],
};

export const EDITS: KindEdits[] = [
  pods,
  services,
  endpoints,
  endpointSlices,
  persistentVolumeClaims,
  persistentVolumes,
  configMaps,
  secrets,
  podDisruptionBudgets,
  ingresses,
  networkPolicies,
  priorityClasses,
  runtimeClasses,
  serviceAccounts,
  storageClasses,
];
