import { readFileSync } from 'node:fs';
import { merged } from './bundle.js';

export type Version = '1.34' | '1.30';
/** `spurious`: only the shape of the sample's patch is refused. `invalid`: no such object can be created. */
export type Expectation = 'accepted' | 'immutable' | 'invalid' | 'spurious';

export interface Case {
  id: string;
  object: any;
  patch: any;
  /** The immutable fields that must be reported: all of them, each down to some depth. */
  fields: string[];
  /** Absent where the version does not serve the kind. */
  expected: Partial<Record<Version, Expectation>>;
  setup?: { objects?: { object: any }[]; status?: { status: any } };
}

function expectationOf(sample: any, accepted: boolean | null): Expectation | undefined {
  if (accepted === null) return undefined;
  if (accepted) return 'accepted';
  // A manifest's uid is not part of what it asks for.
  if (sample.patchArtifact || sample.field === 'metadata.uid') return 'spurious';
  return sample.invalid || sample.recreate === 'Invalid' ? 'invalid' : 'immutable';
}

const samples: any[] = JSON.parse(
  readFileSync(new URL('../fixtures/api-server/immutable-fields.json', import.meta.url), 'utf8'),
);

/** A sample names one field. These change a second immutable one. */
const SECOND_FIELDS: Record<string, string[] | undefined> = {
  'storageclass-mutable-plus-immutable': ['reclaimPolicy'],
  'job-selector': ['spec.template.metadata.labels'],
};

const SAMPLED = samples.map((sample): Case => ({
  ...sample,
  fields: [sample.field.replace('stringData', 'data'), ...(SECOND_FIELDS[sample.id] ?? [])],
  expected: {
    '1.34': expectationOf(sample, sample.accepted['1.34.3']),
    '1.30': expectationOf(sample, sample.accepted['1.30.3']),
  },
}));

/** A further case on the object and set-up of a sample, with `start` merged into that object. */
function further(id: string, from: string, start: any, patch: any, outcome: Expectation | string[]): Case {
  const { object, setup } = SAMPLED.find((sample) => sample.id === from)!;
  const [expectation, fields] = Array.isArray(outcome) ? (['immutable', outcome] as const) : [outcome, []];
  const expected = { '1.34': expectation, '1.30': object.kind === 'VolumeAttributesClass' ? undefined : expectation };
  return { id, object: merged(object, start), patch, setup, fields, expected };
}

const spec = (fields: any) => ({ spec: fields });
const podSpec = (fields: any) => spec({ template: spec(fields) });
const relabel = { selector: { matchLabels: { app: 'b' } }, template: { metadata: { labels: { app: 'b' } } } };
const app = (rest: any) => ({ containers: [{ name: 'app', image: 'example.test/app:1', ...rest }] });
const probe = (handler: any) => podSpec(app({ livenessProbe: handler }));
const zone = (name: string) => ({
  required: { nodeSelectorTerms: [{ matchExpressions: [{ key: 'zone', operator: 'In', values: [name] }] }] },
});
const claims = (claimSpec: any) =>
  spec({
    volumeClaimTemplates: [
      {
        metadata: { name: 'data' },
        spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } }, ...claimSpec },
      },
    ],
  });
const source = (fields: any) => spec({ csi: null, ...fields });
const failOn = (code: number) => ({ rules: [{ action: 'FailJob', onExitCodes: { operator: 'In', values: [code] } }] });

const seed = (name: string) => spec({ dataSourceRef: { apiGroup: 'example.test', kind: 'Seed', name } });

/** For each type of volume: its other required fields, and a field whose value the case changes. */
const VOLUME_TYPES: Record<string, [object, string]> = {
  awsElasticBlockStore: [{}, 'volumeID'],
  azureDisk: [{ diskURI: 'https://disks.test/a.vhd' }, 'diskName'],
  azureFile: [{ secretName: 'a' }, 'shareName'],
  cephfs: [{ monitors: ['ceph.test'] }, 'user'],
  cinder: [{}, 'volumeID'],
  fc: [{ wwids: ['a'] }, 'fsType'],
  flexVolume: [{}, 'driver'],
  flocker: [{}, 'datasetName'],
  gcePersistentDisk: [{}, 'pdName'],
  glusterfs: [{ endpoints: 'a' }, 'path'],
  iscsi: [{ targetPortal: 'iscsi.test', iqn: 'iqn.2001-04.test.example:a', lun: 1 }, 'fsType'],
  photonPersistentDisk: [{}, 'pdID'],
  portworxVolume: [{}, 'volumeID'],
  quobyte: [{ registry: 'quobyte.test:7861' }, 'volume'],
  rbd: [{ monitors: ['ceph.test'] }, 'image'],
  scaleIO: [{ gateway: 'https://scaleio.test', system: 'a', secretRef: { name: 'a' } }, 'volumeName'],
  storageos: [{}, 'volumeName'],
  vsphereVolume: [{}, 'volumePath'],
};

const VOLUME_CASES = Object.entries(VOLUME_TYPES).map(([type, [required, field]]) =>
  further(
    `volume-${type.toLowerCase()}`,
    'pv-accessmodes',
    source({ [type]: { ...required, [field]: 'a' } }),
    spec({ [type]: { [field]: 'b' } }),
    [`spec.${type}`],
  ),
);

// prettier-ignore
const FURTHER = [
  further('claim-data-source-ref', 'pvc-unbound-datasource', seed('a'), seed('b'), ['spec.dataSourceRef']),
  further('attributes-parameters', 'volumeattributesclass-labels', {}, { parameters: { iops: '200' } }, ['parameters.iops']),
  further('capacity-topology', 'csistoragecapacity-storageclassname', {}, { nodeTopology: { matchLabels: { zone: 'b' } } }, ['nodeTopology']),
  further('class-several', 'storageclass-provisioner', {}, { provisioner: 'b.test', parameters: { type: null }, reclaimPolicy: 'Retain', mountOptions: ['ro'] }, ['parameters.type', 'provisioner', 'reclaimPolicy']),
  further('class-empty-value-dropped', 'storageclass-provisioner', {}, { parameters: { gid: null } }, ['parameters.gid']),
  further('class-default-dropped', 'storageclass-provisioner', { volumeBindingMode: 'Immediate' }, { volumeBindingMode: null }, 'accepted'),
  further('class-frozen-and-invalid', 'storageclass-provisioner', {}, { provisioner: 'b.test', volumeBindingMode: 'Soon' }, 'invalid'),
  further('configmap-binary', 'configmap-immutable-data', { binaryData: { b: 'AA==' } }, { binaryData: { b: 'AQ==' } }, ['binaryData.b']),
  further('configmap-key-dropped', 'configmap-immutable-data', { data: { j: '1' } }, { data: { j: null } }, ['data.j']),
  further('configmap-flag-dropped', 'configmap-immutable-data', {}, { immutable: null }, ['immutable']),
  further('service-dropped-pin', 'service-clusterip', {}, spec({ clusterIP: null, selector: { app: 'b' } }), 'accepted'),
  further('service-headless-own-port', 'service-nodeport-change-port', spec({ clusterIP: '10.96.0.50' }), spec({ clusterIP: '10.96.0.51' }), ['spec.clusterIP']),
  further('service-ip-out-of-range', 'service-clusterip', {}, spec({ clusterIP: '192.0.2.1' }), 'invalid'),
  further('service-port-out-of-range', 'service-nodeport-change-port', {}, spec({ ports: [{ port: 80, nodePort: 80 }] }), 'invalid'),
  further('service-frozen-port-out-of-range', 'service-nodeport-change-port', {}, spec({ clusterIP: '10.96.0.51', ports: [{ port: 80, nodePort: 80 }] }), 'invalid'),
  further('service-no-ports', 'service-clusterip', {}, spec({ clusterIP: '10.96.0.51', ports: null }), 'invalid'),
  further('service-affinity-off', 'service-selector', spec({ sessionAffinity: 'ClientIP' }), spec({ sessionAffinity: 'None' }), 'accepted'),
  further('service-balancer-off', 'service-loadbalancerclass-change', {}, spec({ type: 'ClusterIP', loadBalancerClass: null }), 'accepted'),
  further('service-to-external', 'service-healthchecknodeport-change', {}, spec({ type: 'ExternalName', externalName: 'example.test', externalTrafficPolicy: null, healthCheckNodePort: null }), 'accepted'),
  further('volume-driver', 'pv-accessmodes', {}, spec({ csi: { driver: 'b.example.test' } }), ['spec.csi.driver']),
  further('volume-mode', 'pv-accessmodes', {}, spec({ volumeMode: 'Block' }), ['spec.volumeMode']),
  further('volume-affinity', 'pv-accessmodes', spec({ nodeAffinity: zone('a') }), spec({ nodeAffinity: zone('b') }), ['spec.nodeAffinity']),
  further('volume-host-path', 'pv-accessmodes', source({ hostPath: { path: '/a' } }), spec({ hostPath: { path: '/b' } }), ['spec.hostPath']),
  further('volume-local', 'pv-accessmodes', source({ local: { path: '/a' }, nodeAffinity: zone('a') }), spec({ local: { path: '/b' } }), ['spec.local']),
  further('volume-nfs', 'pv-accessmodes', source({ nfs: { server: 'nfs.test', path: '/a' } }), spec({ nfs: { path: '/b' } }), ['spec.nfs']),
  further('volume-unlisted-field', 'pv-accessmodes', {}, spec({ csi: { fsType: 'xfs' }, mountOptions: ['ro'] }), ['spec.csi.fsType']),
  further('volume-other-source', 'pv-accessmodes', {}, source({ nfs: { server: 'nfs.test', path: '/a' } }), ['spec.csi', 'spec.nfs']),
  further('pod-env-and-image', 'pod-image', {}, spec(app({ image: 'example.test/app:2', env: [{ name: 'A', value: '1' }] })), ['spec.containers[*]']),
  further('pod-label', 'pod-image-dropping-injected-mount', {}, { metadata: { labels: { tier: 'x' } } }, 'accepted'),
  further('pod-toleration-beside-injected', 'pod-image-dropping-injected-mount', {}, spec({ tolerations: [{ key: 'gpu', operator: 'Exists' }] }), 'accepted'),
  further('pod-gated-hostname', 'pod-gated-gate-remove', {}, spec({ hostname: 'h' }), ['spec.hostname']),
  further('deployment-frozen-and-leftover', 'deployment-replicas', {}, spec({ ...relabel, strategy: { type: 'Recreate' }, replicas: 4 }), ['spec.selector']),
  further('deployment-probe-handler', 'deployment-replicas', probe({ httpGet: { port: 80 } }), probe({ tcpSocket: { port: 80 } }), 'accepted'),
  further('set-claim-class', 'statefulset-replicas', claims({}), claims({ storageClassName: 'slow' }), ['spec.volumeClaimTemplates[*].spec.storageClassName']),
  further('set-several', 'statefulset-replicas', {}, spec({ serviceName: 'b', podManagementPolicy: 'Parallel', replicas: 4, updateStrategy: { type: 'OnDelete' } }), ['spec.podManagementPolicy', 'spec.serviceName']),
  further('job-selector-alone', 'job-selector', spec({ template: { metadata: { labels: { tier: 'x' } } } }), spec({ selector: { matchLabels: { tier: 'x' } } }), ['spec.selector']),
  further('job-parallelism', 'job-backofflimit', {}, spec({ parallelism: 2 }), 'accepted'),
  further('job-failure-policy', 'job-backofflimit', spec({ podFailurePolicy: failOn(1) }), spec({ podFailurePolicy: failOn(2) }), ['spec.podFailurePolicy']),
  further('job-suspended-image', 'job-suspended-resume', {}, podSpec(app({ image: 'example.test/app:2' })), ['spec.template.spec.containers[*].image']),
  further('widget-frozen-and-free', 'cr-cel-other-field', {}, spec({ plain: 'b', size: 5 }), ['spec.plain']),
  further('widget-frozen-and-invalid', 'cr-cel-other-field', {}, spec({ plain: 'b', even: 3 }), 'invalid'),
];

/** Gives each case its own names, addresses and node ports, so that all can share a cluster. */
function apart(all: Case[]): Case[] {
  const counts = { address: 10, port: 30_000 };
  return all.map(({ id, object, patch, setup, ...rest }) => {
    const given = new Map<string, string>();
    const own = (next: () => string) => (old: string) => given.get(old) ?? given.set(old, next()).get(old)!;
    const text = JSON.stringify({ object, patch, setup })
      .replace(
        /10\.96\.0\.\d+/g,
        own(() => `10.96.0.${counts.address++}`),
      )
      .replace(
        /(?<=odePort":)30\d{3}/g,
        own(() => String(counts.port++)),
      )
      .replace(/"(sample|fast)"/g, `"${id}"`);
    const isCrd = object.kind === 'CustomResourceDefinition';
    return { id, ...rest, ...JSON.parse(isCrd ? text.replaceAll('example.test', `${id}.test`) : text) };
  });
}

export const CASES = apart([...SAMPLED, ...FURTHER, ...VOLUME_CASES]);
