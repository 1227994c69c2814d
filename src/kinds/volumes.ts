import { parsePaths, type FieldPath } from '../json/path.js';
import { at, textAt, type Json } from '../json/value.js';
import type { KubeObject } from '../kube/object.js';
import { alwaysFrozen, frozen, type KindFacts, type Readiness } from './facts.js';
import { get, type Inquiry } from './inquiry.js';
import { exceeds } from './quantity.js';
import { pending, READY } from './readiness.js';

export const CLAIM = { apiVersion: 'v1', kind: 'PersistentVolumeClaim' };

const SIZE = 'spec.resources.requests.storage';

export const sizeOf = (claim: Json | undefined): Json | undefined =>
  at(claim, 'spec', 'resources', 'requests', 'storage');
export const isBound = (claim: KubeObject): boolean => textAt(claim, 'status', 'phase') === 'Bound';

export function* canGrow(claim: KubeObject): Inquiry<boolean> {
  const name = textAt(claim, 'spec', 'storageClassName');
  if (!name || !isBound(claim)) return false;
  return (
    (yield* get({ apiVersion: 'storage.k8s.io/v1', kind: 'StorageClass' }, undefined, name))?.allowVolumeExpansion ===
    true
  );
}

function* frozenByAdmission(live: KubeObject): Inquiry<FieldPath[]> {
  return (yield* canGrow(live)) ? [] : parsePaths(SIZE);
}

const wasSet =
  (field: string) =>
  (live: KubeObject): boolean =>
    at(live, 'spec', field) !== undefined;

function claimReadiness(live: KubeObject): Readiness {
  if (textAt(live, 'status', 'phase') === 'Lost') return { is: 'failed', reason: 'it has lost its PersistentVolume' };
  return isBound(live) ? READY : pending('it is not bound');
}

export const claim: KindFacts = {
  group: '',
  kind: CLAIM.kind,
  immutable: [
    ...alwaysFrozen('spec.accessModes', 'spec.volumeMode', 'spec.selector', 'spec.dataSource', 'spec.resources.limits'),
    frozen('spec.storageClassName', { when: wasSet('storageClassName') }),
    frozen('spec.volumeName', { when: wasSet('volumeName') }),
    frozen(SIZE, {
      when: (live, next) => !isBound(live) || !exceeds(sizeOf(next), at(live, 'status', 'capacity', 'storage')),
    }),
  ],
  frozenByAdmission,
  holdsData: true,
  ownsNothing: true,
  quotaFields: () => parsePaths('spec.resources', 'spec.storageClassName', 'spec.volumeAttributesClassName'),
  readiness: claimReadiness,
};

export const volume: KindFacts = {
  group: '',
  kind: 'PersistentVolume',
  clusterScoped: true,
  immutable: [
    ...alwaysFrozen(
      'spec.csi.driver',
      'spec.csi.volumeHandle',
      'spec.csi.volumeAttributes',
      'spec.hostPath',
      'spec.local',
      'spec.nfs',
      'spec.volumeMode',
    ),
    frozen('spec.nodeAffinity', { when: wasSet('nodeAffinity') }),
  ],
  holdsData: true,
  ownsNothing: true,
};
