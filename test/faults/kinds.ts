// What the tenant writes, and what each object must look like on the host.
import { TENANT, type Layout } from './layout.js';

export const NAMESPACES = ['red', 'blue'];
/** The tenant creates and deletes this namespace too. */
export const PASSING_NAMESPACE = 'green';
/** No step touches an object of this name, so its copy must never change. */
export const STILL = 'still';

/** A name at which objects come and go. */
export interface Slot {
  readonly kind: Kind;
  readonly namespace: string | undefined;
  readonly name: string;
  /** Such as `pods/red/a`. */
  readonly id: string;
  readonly index: number;
}

export interface Kind {
  readonly apiVersion: string;
  readonly kind: string;
  readonly resource: string;
  readonly names: readonly string[];
  readonly isClusterWide?: boolean;
  /** A copy that has been given a node or a volume cannot be made again. */
  readonly isSpentOnce?: boolean;
  /** A new object, less its name. Any number gives one. */
  content(n: number, slot: Slot, layout: Layout): any;
  /** A merge patch by the tenant. */
  edit(n: number, live: any, slot: Slot, layout: Layout): any;
  /** The part that the tenant owns. */
  view(object: any): any;
  /** That part as the host must have it, where it is not the same. */
  onHost?(view: any, slot: Slot, layout: Layout): any;
  /** A merge patch by someone on the host, which must be undone. */
  drift?(n: number, copy: any): any;
}

const plain = (value: string) => value;
/** A null takes the key away. */
const entries = (n: number, encode: (value: string) => string) => ({
  always: encode(`v${n}`),
  sometimes: n % 2 ? encode(`w${n % 3}`) : null,
});
const present = (map: object) => Object.fromEntries(Object.entries(map).filter(([, value]) => value !== null));

const dataKind = (kind: string, resource: string, encode: (value: string) => string): Kind => ({
  ...{ apiVersion: 'v1', kind, resource, names: ['a', 'b'] },
  content: (n) => ({ data: present(entries(n, encode)), immutable: n % 5 === 0 }),
  edit: (n, live) => (live.immutable ? {} : { data: entries(n, encode) }),
  view: ({ data, immutable }) => ({ data, immutable: immutable ?? false }),
  drift: (n, copy) =>
    copy.immutable ? {} : { data: [{ always: encode('drift') }, { always: null }, { extra: encode('drift') }][n % 3] },
});

export const configMaps = dataKind('ConfigMap', 'configmaps', plain);
export const secrets = dataKind('Secret', 'secrets', btoa);

const serviceSpec = (n: number) => ({
  type: n % 3 ? 'ClusterIP' : 'NodePort',
  selector: { app: `app-${n % 4}` },
  ports: [{ name: 'web', port: 80 + (n % 5) }],
});

export const services: Kind = {
  ...{ apiVersion: 'v1', kind: 'Service', resource: 'services', names: ['a', 'b'] },
  // Addresses that no two slots share, so that the host always has the one that is asked for.
  content: (n, { index }) => ({ spec: { ...serviceSpec(n), clusterIP: `10.96.${index + 1}.${1 + (n % 2)}` } }),
  edit: (n) => ({ spec: serviceSpec(n) }),
  view: ({ spec: { type, selector, clusterIP, ports } }) => ({
    ...{ type, selector, clusterIP },
    ports: ports.map(({ name, port, targetPort }: any) => ({ name, port, targetPort })),
  }),
  onHost: (view, { namespace }) => ({
    ...view,
    selector: { ...view.selector, 'vcsync.io/tenant': TENANT, 'vcsync.io/namespace': namespace },
  }),
  drift: (n) => ({ spec: { selector: { app: n % 2 ? 'drift' : null } } }),
};

const claimSize = (gibibytes: number) => ({ resources: { requests: { storage: `${gibibytes}Gi` } } });

export const claims: Kind = {
  ...{ apiVersion: 'v1', kind: 'PersistentVolumeClaim', resource: 'persistentvolumeclaims' },
  ...{ names: ['a', 'b'], isSpentOnce: true },
  content: (n) => ({ spec: { accessModes: ['ReadWriteOnce'], storageClassName: STILL, ...claimSize(1 + (n % 3)) } }),
  edit: (_, { spec, status }) =>
    status.phase === 'Bound' ? { spec: claimSize(parseInt(spec.resources.requests.storage) + 1) } : {},
  view: ({ spec: { accessModes, storageClassName, resources } }) => ({ accessModes, storageClassName, resources }),
  onHost: (view, _, layout) => ({ ...view, storageClassName: layout.placeOf(view.storageClassName).name }),
};

export const pods: Kind = {
  ...{ apiVersion: 'v1', kind: 'Pod', resource: 'pods', names: ['a', 'b', 'c'], isSpentOnce: true },
  content(n, { name }) {
    const used = name === STILL ? STILL : ['a', 'b'][n % 2];
    const volumes = [
      { name: 'settings', configMap: { name: used } },
      { name: 'login', secret: { secretName: used } },
      { name: 'data', persistentVolumeClaim: { claimName: used } },
    ];
    const containers = [{ name: 'app', image: `app:${n}`, args: [`run-${n}`] }];
    return { spec: { containers, volumes, restartPolicy: n % 4 ? 'Always' : 'Never' } };
  },
  edit: (n, { spec }) => ({ spec: { containers: [{ ...spec.containers[0], image: `app:${n}` }] } }),
  view: ({ spec: { containers, volumes, restartPolicy } }) => ({
    ...{ image: containers[0].image, args: containers[0].args, restartPolicy },
    uses: [volumes[0].configMap.name, volumes[1].secret.secretName, volumes[2].persistentVolumeClaim.claimName],
  }),
  onHost: (view, { namespace }, layout) => ({
    ...view,
    uses: view.uses.map((name: string) => layout.placeOf(name, namespace).name),
  }),
  drift: (_, { spec }) => ({ spec: { containers: [{ ...spec.containers[0], image: 'drift' }] } }),
};

export const storageClasses: Kind = {
  ...{ apiVersion: 'storage.k8s.io/v1', kind: 'StorageClass', resource: 'storageclasses' },
  ...{ names: ['a', 'b', 'c'], isClusterWide: true },
  content: (n) => ({
    provisioner: 'example.io/disk',
    parameters: { gid: '', tier: `t${n % 3}` },
    allowVolumeExpansion: true,
  }),
  edit: (n) => ({ allowVolumeExpansion: n % 2 === 0 }),
  view: ({ provisioner, parameters, allowVolumeExpansion }) => ({ provisioner, parameters, allowVolumeExpansion }),
  drift: (_, copy) => ({ allowVolumeExpansion: !copy.allowVolumeExpansion }),
};

/** `spec.engine` is write-once on the host alone, so a tenant's edit of it calls for a replace. */
export const databases: Kind = {
  ...{ apiVersion: 'example.io/v1', kind: 'Database', resource: 'databases.example.io', names: ['a', 'renamed'] },
  content: (n) => ({ spec: { engine: `e${n % 3}`, size: n % 5 } }),
  edit: (n) => ({ spec: { engine: `e${n % 3}`, size: n % 5 } }),
  view: ({ spec }) => spec,
  drift: () => ({ spec: { size: 99 } }),
};

/** The operator never creates a Secret of this name. */
export const UNISSUED = 'unissued';

/** Under plain names, a second Certificate that asks for the same Secret would be refused. */
function certificateSpec(n: number, { name }: Slot, { hasHostNamespaces }: Layout) {
  const names = [`${name}-tls`, `${name}-tls`, `${name}-new`, hasHostNamespaces ? `${name}-new` : 'common', UNISSUED];
  return { spec: { secretName: names[name === STILL ? 0 : Math.floor(n / 10) % names.length] } };
}

/** The host's operator creates the Secret that `spec.secretName` names, and the tenant gets it as an import. */
export const certificates: Kind = {
  apiVersion: 'example.io/v1',
  kind: 'Certificate',
  resource: 'certificates.example.io',
  names: ['a', 'b'],
  content: certificateSpec,
  edit: (n, _, slot, layout) => certificateSpec(n, slot, layout),
  view: ({ spec }) => spec,
  onHost: ({ secretName, ...view }, { namespace }, layout) => ({
    ...view,
    secretName: layout.placeOf(secretName, namespace).name,
  }),
};

export const CUSTOM_KINDS = [databases, certificates];

export const REPLACE_RULES = [
  { match: { kind: 'Database', name: 'renamed' }, strategy: 'create-first' },
  { match: { kind: 'Database' }, strategy: 'recreate' },
  { match: { kind: 'StorageClass' }, strategy: 'recreate' },
];

export function definitionOf(kind: Kind, isWriteOnce: boolean) {
  const engine = { type: 'string', ...(isWriteOnce && { 'x-kubernetes-validations': [{ rule: 'self == oldSelf' }] }) };
  const spec = { type: 'object', properties: { engine, size: { type: 'integer' }, secretName: { type: 'string' } } };
  const schema = { openAPIV3Schema: { type: 'object', properties: { spec } } };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: kind.resource },
    spec: {
      ...{ group: 'example.io', scope: 'Namespaced', names: { plural: pluralOf(kind), kind: kind.kind } },
      versions: [{ name: 'v1', served: true, storage: true, schema }],
    },
  };
}

/** What others refer to comes first. */
export const KINDS = [storageClasses, configMaps, secrets, services, claims, pods, ...CUSTOM_KINDS];

export const SLOTS: Slot[] = KINDS.flatMap((kind) =>
  (kind.isClusterWide ? [undefined] : NAMESPACES).flatMap((namespace, nth) =>
    [...(nth === 0 ? [STILL] : []), ...kind.names].map((name) => ({ kind, namespace, name })),
  ),
)
  .concat({ kind: configMaps, namespace: PASSING_NAMESPACE, name: 'a' })
  .map((slot, index) => ({ ...slot, index, id: idOf(slot.kind, slot) }));

export function idOf(kind: Kind, { namespace, name }: { namespace?: string | undefined; name: string }) {
  return [kind.resource, namespace, name].filter(Boolean).join('/');
}

export const pluralOf = ({ resource }: Kind) => resource.split('.')[0]!;

/** The slot's object in the tenant's cluster, by name only. */
export const sourceAt = ({ kind: { apiVersion, kind }, namespace, name }: Slot) => ({
  apiVersion,
  kind,
  metadata: { namespace, name },
});

/** The same for its copy, unless `create-first` has renamed that. */
export const copyAt = (slot: Slot, layout: Layout) => ({
  ...sourceAt(slot),
  metadata: layout.placeOf(slot.name, slot.namespace),
});
