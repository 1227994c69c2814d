import { parsePaths, type FieldPath } from '../json/path.js';
import { at, equal, textAt, type Json } from '../json/value.js';
import type { KubeObject } from '../kube/object.js';
import { alwaysImmutable, immutableField, type KindFacts, type Readiness } from './facts.js';
import { get, type Inquiry } from './inquiry.js';
import { isLargerQuantity } from './quantity.js';
import { pending, READY } from './readiness.js';

export const CLAIM = { apiVersion: 'v1', kind: 'PersistentVolumeClaim' };

const SIZE = 'spec.resources.requests.storage';

export const sizeOf = (claim: Json | undefined): Json | undefined =>
  at(claim, 'spec', 'resources', 'requests', 'storage');
export const isBound = (claim: KubeObject): boolean => textAt(claim, 'status', 'phase') === 'Bound';

export function* canExpand(claim: KubeObject): Inquiry<boolean> {
  const name = textAt(claim, 'spec', 'storageClassName');
  if (!name || !isBound(claim)) return false;
  return (
    (yield* get({ apiVersion: 'storage.k8s.io/v1', kind: 'StorageClass' }, undefined, name))?.allowVolumeExpansion ===
    true
  );
}

function* immutableByAdmission(live: KubeObject): Inquiry<FieldPath[]> {
  return (yield* canExpand(live)) ? [] : parsePaths(SIZE);
}

const wasSet =
  (field: string) =>
  (live: KubeObject): boolean =>
    at(live, 'spec', field) !== undefined;

function claimReadiness(live: KubeObject): Readiness {
  if (textAt(live, 'status', 'phase') === 'Lost') return { is: 'failed', reason: 'it has lost its PersistentVolume' };
  return isBound(live) ? READY : pending('it is not bound');
}

/** The server fills in each of these two fields from the other, and refuses a PVC in which they differ. */
const DATA_SOURCE_FIELDS = ['dataSource', 'dataSourceRef'];

function claimInstanceFields(next: KubeObject, live: KubeObject): string[][] {
  const hasNewDataSource = DATA_SOURCE_FIELDS.some((field) => !equal(at(next, 'spec', field), at(live, 'spec', field)));
  return ['volumeName', ...(hasNewDataSource ? DATA_SOURCE_FIELDS : [])].map((field) => ['spec', field]);
}

export const claim: KindFacts = {
  group: '',
  kind: CLAIM.kind,
  immutable: [
    ...alwaysImmutable(
      'spec.accessModes',
      'spec.volumeMode',
      'spec.selector',
      'spec.dataSource',
      'spec.dataSourceRef',
      'spec.resources.limits',
    ),
    immutableField('spec.storageClassName', { when: wasSet('storageClassName') }),
    immutableField('spec.volumeName', { when: wasSet('volumeName') }),
    immutableField(SIZE, {
      when: (live, next) =>
        !isBound(live) || !isLargerQuantity(sizeOf(next), at(live, 'status', 'capacity', 'storage')),
    }),
  ],
  immutableByAdmission,
  instanceFields: claimInstanceFields,
  holdsData: true,
  hasNoDependents: true,
  quotaFields: () => parsePaths('spec.resources', 'spec.storageClassName', 'spec.volumeAttributesClassName'),
  readiness: claimReadiness,
};

const IN_TREE_VOLUME_TYPES =
  `awsElasticBlockStore azureDisk azureFile cephfs cinder fc flexVolume flocker gcePersistentDisk glusterfs hostPath
  iscsi local nfs photonPersistentDisk portworxVolume quobyte rbd scaleIO storageos vsphereVolume`.split(/\s+/);

export const volume: KindFacts = {
  group: '',
  kind: 'PersistentVolume',
  clusterScoped: true,
  immutable: [
    ...alwaysImmutable(
      'spec.csi.driver',
      'spec.csi.volumeHandle',
      'spec.csi.volumeAttributes',
      ...IN_TREE_VOLUME_TYPES.map((type) => `spec.${type}`),
      'spec.volumeMode',
    ),
    immutableField('spec.nodeAffinity', { when: wasSet('nodeAffinity') }),
  ],
  instanceFields: () => [['spec', 'claimRef']],
  holdsData: true,
  hasNoDependents: true,
};
