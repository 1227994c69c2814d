// Why the built-in translations change a field. A warning or a refusal brings its own reason, and needs no entry here.
import { parsePath, within, type FieldPath } from '../../json/path.js';

/** Each reason, with the fields that it is about. A field also stands for all that is inside it. */
type ReasonTable = Readonly<Record<string, readonly string[]>>;

const inContainers = (field: string): string[] =>
  ['containers', 'initContainers', 'ephemeralContainers'].map((list) => `spec.${list}[*].${field}`);

const SELECTOR = "the tenant's namespaces share one on the host, so a selector must also name the tenant and namespace";
const CLASS = 'a class has the name by which the host knows it';

const POD: ReasonTable = {
  "a Secret owns the tenant's Pods on the host, so that nodes can be drained": ['metadata.ownerReferences'],
  'the cluster autoscaler may evict a Pod that has a controller and no local storage': [
    'metadata.annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"]',
  ],
  "the downward API gives the tenant's values, which the copy keeps in annotations": [
    ...inContainers('env[*].valueFrom.fieldRef'),
    'spec.volumes[*].downwardAPI',
    'spec.volumes[*].projected.sources[*].downwardAPI',
  ],
  "the Pod gets variables for the tenant's API server and Services, in place of the host's": [
    ...inContainers('env'),
    'spec.enableServiceLinks',
  ],
  "the Pod mounts tokens of the tenant's API server from a Secret, and none of the host's": [
    'spec.volumes[*].projected.sources',
    'spec.automountServiceAccountToken',
  ],
  "the Pod runs as the host namespace's default ServiceAccount, unless toHost.serviceaccounts or isolation.force.serviceAccountName gives it another":
    ['spec.serviceAccount', 'spec.serviceAccountName'],
  "the Pod looks up names in the tenant's DNS Service (dnsService)": ['spec.dnsPolicy', 'spec.dnsConfig'],
  "kubernetes.default must lead to the tenant's API server (apiAddress)": ['spec.hostAliases'],
  'the Pod keeps its own name as its hostname': ['spec.hostname'],
  "the tenant's cluster makes the PVC of an ephemeral volume, and the Pod mounts the copy of that PVC": [
    'spec.volumes[*].ephemeral',
    'spec.volumes[*].persistentVolumeClaim',
  ],
  "the host's admission works it out again": ['spec.priority', 'spec.preemptionPolicy', 'spec.overhead'],
  "the host's default scheduler places the Pod": ['spec.schedulerName', 'spec.nodeName'],
  'isolation.force sets it': ['spec.nodeSelector', 'spec.tolerations'],
  [`${CLASS}, or the one that isolation.force gives`]: ['spec.runtimeClassName'],
  [CLASS]: ['spec.priorityClassName'],
  [SELECTOR]: ['spec.affinity', 'spec.topologySpreadConstraints'],
  'ephemeral containers are added once the copy exists': ['spec.ephemeralContainers'],
};

const BY_KIND: Readonly<Record<string, ReasonTable>> = {
  Pod: POD,
  Service: {
    [SELECTOR]: ['spec.selector'],
    "a name of one of the tenant's Services leads to its copy, and no other name may be completed by the host's search domains":
      ['spec.externalName'],
  },
  PersistentVolumeClaim: {
    [CLASS]: ['spec.storageClassName'],
    "the PVC may bind only to the tenant's own PersistentVolumes": ['spec.selector'],
    'a data source has the name of its copy': ['spec.dataSource', 'spec.dataSourceRef'],
    "each cluster's controllers keep their own annotations on a PVC": ['metadata.annotations'],
  },
  PersistentVolume: { "only the tenant's own PVCs may bind to it": ['spec.storageClassName', 'spec.claimRef'] },
  Secret: { 'the other cluster would act on a Secret of this type': ['type'] },
  ServiceAccount: { "no token of the host's API server is ever mounted": ['automountServiceAccountToken'] },
  Ingress: { [CLASS]: ['spec.ingressClassName'] },
  NetworkPolicy: { [SELECTOR]: ['spec'] },
  PodDisruptionBudget: {
    [SELECTOR]: ['spec.selector'],
    'the host does not know the scale of the workload, so it gets a number of Pods': ['spec'],
  },
};

const OF_EVERY_KIND: ReasonTable = {
  'owners and finalizers mean something only in the cluster of the source': [
    'metadata.ownerReferences',
    'metadata.finalizers',
  ],
  'Helm would take the copy for one of its releases': ['metadata.labels.owner'],
};

/** The host picks these values after the copy is created, so no translation can predict them. */
const CHOSEN_BY_HOST: Readonly<Record<string, ReasonTable>> = {
  Service: {
    'the host allocates its own addresses and ports': [
      ...['clusterIP', 'clusterIPs', 'ipFamilies', 'ipFamilyPolicy', 'healthCheckNodePort'].map((key) => `spec.${key}`),
      'spec.ports[*].nodePort',
    ],
  },
  PersistentVolumeClaim: { 'each PVC is bound to a PersistentVolume of its own cluster': ['spec.volumeName'] },
};

function lookUp(table: ReasonTable | undefined, path: FieldPath): string | undefined {
  return Object.entries(table ?? {}).find(([, fields]) => fields.some((field) => within(path, parsePath(field))))?.[0];
}

const TENANT_SCHEDULING: ReasonTable = {
  "the tenant's scheduler has chosen the node, and the copy requires that node by affinity (scheduling: tenant)": [
    ...['nodeName', 'nodeSelector', 'affinity', 'topologySpreadConstraints', 'tolerations'].map((key) => `spec.${key}`),
  ],
  "the host's node does not have this extended resource": inContainers('resources'),
};

export function tenantSchedulingReason(path: FieldPath): string | undefined {
  return lookUp(TENANT_SCHEDULING, path);
}

export function builtInReason(kind: string, path: FieldPath): string | undefined {
  return lookUp(BY_KIND[kind], path) ?? lookUp(OF_EVERY_KIND, path);
}

export function hostChoiceReason(kind: string, path: FieldPath): string | undefined {
  return lookUp(CHOSEN_BY_HOST[kind], path);
}
