import { alwaysFrozen, type KindFacts } from './facts.js';

const group = 'storage.k8s.io';

export const storageClass: KindFacts = {
  group,
  kind: 'StorageClass',
  clusterScoped: true,
  immutable: alwaysFrozen('provisioner', 'parameters', 'reclaimPolicy', 'volumeBindingMode'),
  ownsNothing: true,
};

export const volumeAttributesClass: KindFacts = {
  group,
  kind: 'VolumeAttributesClass',
  clusterScoped: true,
  immutable: alwaysFrozen('driverName', 'parameters'),
  ownsNothing: true,
};

export const csiDriver: KindFacts = {
  group,
  kind: 'CSIDriver',
  clusterScoped: true,
  immutable: alwaysFrozen('spec.attachRequired', 'spec.volumeLifecycleModes'),
  unsuited: { 'create-first': "its name is the driver's name" },
  ownsNothing: true,
};

export const csiStorageCapacity: KindFacts = {
  group,
  kind: 'CSIStorageCapacity',
  immutable: alwaysFrozen('storageClassName', 'nodeTopology'),
  ownsNothing: true,
};
