import type { KindImport, KindSync } from '../kind.js';
import { serviceAccounts } from './service-accounts.js';
import { persistentVolumeClaims } from './storage/persistent-volume-claims.js';
import { configMaps, importedConfigMaps, importedSecrets, secrets } from './config-data.js';
import { endpoints, endpointSlices } from './services/endpoints.js';
import { events } from './events.js';
import { ingresses } from './traffic/ingresses.js';
import { nodes } from './nodes.js';
import { pods } from './pods/pods.js';
import { networkPolicies } from './network-policies/network-policies.js';
import { podDisruptionBudgets } from './policies.js';
import { importedPriorityClasses, priorityClasses } from './priority-classes.js';
import { runtimeClasses } from './runtime-classes.js';
import { importedServices } from './services/import/imported-services.js';
import { services } from './services/services.js';
import { storageClasses } from './storage/storage-classes.js';
import { persistentVolumes } from './storage/persistent-volumes.js';
import {
  CSI_STORAGE_CAPACITIES,
  CSI_DRIVERS,
  CSI_NODES,
  INGRESS_CLASSES,
  RUNTIME_CLASSES,
  STORAGE_CLASSES,
} from '../resources.js';

export const WORKLOADS_TO_HOST: readonly KindSync[] = [
  pods,
  services,
  endpoints,
  endpointSlices,
  persistentVolumeClaims,
  configMaps,
  secrets,
];
export const WORKLOADS_FROM_HOST: readonly KindImport[] = [nodes, events];

export const TO_HOST: readonly KindSync[] = [
  ...WORKLOADS_TO_HOST,
  podDisruptionBudgets,
  ingresses,
  networkPolicies,
  priorityClasses,
  runtimeClasses,
  serviceAccounts,
  storageClasses,
  persistentVolumes,
];

export const FROM_HOST: readonly KindImport[] = [
  ...WORKLOADS_FROM_HOST,
  importedConfigMaps,
  importedSecrets,
  importedServices,
  importedPriorityClasses,
  { resource: STORAGE_CLASSES, lifecycle: 'plain', fields: { fullyOwned: storageClasses.fields?.fullyOwned } },
  ...[INGRESS_CLASSES, RUNTIME_CLASSES, CSI_DRIVERS, CSI_NODES, CSI_STORAGE_CAPACITIES].map((resource): KindImport => ({
    resource,
    lifecycle: 'plain',
  })),
];
