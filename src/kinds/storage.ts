import { alwaysImmutable, type KindFacts } from './facts.js';

const group = 'storage.k8s.io';

export const storageClass: KindFacts = {
  group,
  kind: 'StorageClass',
  clusterScoped: true,
  immutable: alwaysImmutable('provisioner', 'parameters', 'reclaimPolicy', 'volumeBindingMode'),
  hasNoDependents: true,
};

export const volumeAttributesClass: KindFacts = {
  group,
  kind: 'VolumeAttributesClass',
  clusterScoped: true,
  immutable: alwaysImmutable('driverName', 'parameters'),
  hasNoDependents: true,
};

export const csiDriver: KindFacts = {
  group,
  kind: 'CSIDriver',
  clusterScoped: true,
  immutable: alwaysImmutable('spec.attachRequired', 'spec.volumeLifecycleModes'),
  unsupportedStrategies: { 'create-first': "its name is the driver's name" },
  hasNoDependents: true,
};

export const csiStorageCapacity: KindFacts = {
  group,
  kind: 'CSIStorageCapacity',
  immutable: alwaysImmutable('storageClassName', 'nodeTopology'),
  hasNoDependents: true,
};
