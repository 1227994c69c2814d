import type { KubeObject } from '../kube/object.js';
import { groupOf } from '../kube/object.js';
import { ingressClass, priorityClass, runtimeClass } from './classes.js';
import { crd, namespace, resourceQuota, roleBindings } from './cluster-setup.js';
import { configMap, secret } from './config-data.js';
import type { KindFacts, Readiness } from './facts.js';
import { cronJob, job } from './job.js';
import { pod } from './pod.js';
import { conventionalReadiness } from './readiness.js';
import { endpointSlice, service } from './service.js';
import { statefulSet } from './stateful-set/facts.js';
import { csiDriver, csiStorageCapacity, storageClass, volumeAttributesClass } from './storage.js';
import { claim, volume } from './volumes.js';
import { daemonSet, deployment, replicaSet } from './workloads.js';

export const KNOWN_KINDS: readonly KindFacts[] = [
  claim,
  configMap,
  crd,
  cronJob,
  csiDriver,
  csiStorageCapacity,
  daemonSet,
  deployment,
  endpointSlice,
  ingressClass,
  job,
  namespace,
  pod,
  priorityClass,
  replicaSet,
  resourceQuota,
  ...roleBindings,
  runtimeClass,
  secret,
  service,
  statefulSet,
  storageClass,
  volume,
  volumeAttributesClass,
];

export function factsOf({ group, kind }: { group: string; kind: string }): KindFacts {
  return KNOWN_KINDS.find((facts) => facts.kind === kind && facts.group === group) ?? { group, kind };
}

export function readinessOf(live: KubeObject): Readiness {
  if (live.metadata.deletionTimestamp) return { is: 'failed', reason: 'it is being deleted' };
  return (factsOf({ group: groupOf(live.apiVersion), kind: live.kind }).readiness ?? conventionalReadiness)(live);
}
