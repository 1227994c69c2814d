// Stands in for the garbage collector, the StatefulSet controller, a kubelet and a provisioner, in one namespace.
import type { Api } from '../../../support/api.js';
import { wasRaced } from '../../books.js';

const MANAGER = 'kube-controller-manager';

export const ownersOf = ({ metadata }: any): string[] => (metadata.ownerReferences ?? []).map(({ uid }: any) => uid);
export const isReady = (pod: any): boolean => pod?.status.phase === 'Running' && !pod.metadata.deletionTimestamp;

const named = (objects: any[], name: string) => objects.find(({ metadata }) => metadata.name === name);

async function patchMetadata(api: Api, object: any, metadata: object) {
  return api.patch(object, { metadata: { ...metadata, resourceVersion: object.metadata.resourceVersion } }, MANAGER);
}

/** Deletes what has lost its owner, and orphans the dependents of a StatefulSet that is deleted with that policy. */
function* garbageCollectorSteps(api: Api, set: any, dependents: any[]) {
  for (const object of dependents.filter((one) => ownersOf(one).length > 0 && !one.metadata.deletionTimestamp)) {
    if (!ownersOf(object).includes(set?.metadata.uid)) yield async () => api.delete(object, 0);
    else if (set.metadata.deletionTimestamp) yield async () => patchMetadata(api, object, { ownerReferences: null });
  }
  if (set?.metadata.deletionTimestamp) yield async () => patchMetadata(api, set, { finalizers: null });
}

/** Like the real controller with the PVC of a scaled-down Pod, it never removes an owner reference from a PVC. */
function* controllerSteps(api: Api, set: any, pods: any[], claims: any[]) {
  const { namespace, name, uid, generation } = set.metadata;
  const { replicas, serviceName, template, volumeClaimTemplates, persistentVolumeClaimRetentionPolicy } = set.spec;
  const ownerReferences = [{ apiVersion: 'apps/v1', kind: 'StatefulSet', name, uid, controller: true }];
  const [{ metadata: volume, spec: claimSpec }] = volumeClaimTemplates;
  const revision = `${name}-1`;
  for (let ordinal = 0; ordinal < replicas; ordinal++) {
    const podName = `${name}-${ordinal}`;
    const claimName = `${volume.name}-${podName}`;
    const [pod, claim] = [named(pods, podName), named(claims, claimName)];
    if (!claim) {
      const metadata = { namespace, name: claimName };
      yield async () => api.create({ apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata, spec: claimSpec });
    } else if (claim.status.phase !== 'Bound') {
      yield async () => api.setStatus(claim, { phase: 'Bound', capacity: claim.spec.resources.requests });
    } else if (persistentVolumeClaimRetentionPolicy.whenDeleted === 'Delete' && ownersOf(claim).length === 0) {
      yield async () => patchMetadata(api, claim, { ownerReferences });
    }
    if (!pod) {
      const labels = { ...template.metadata.labels, 'controller-revision-hash': revision };
      const volumes = [{ name: volume.name, persistentVolumeClaim: { claimName } }];
      const metadata = { namespace, name: podName, labels, ownerReferences };
      const spec = { ...template.spec, subdomain: serviceName, volumes };
      yield async () => api.create({ apiVersion: 'v1', kind: 'Pod', metadata, spec });
    } else if (ownersOf(pod).length === 0) {
      yield async () => patchMetadata(api, pod, { ownerReferences });
    } else if (!isReady(pod)) {
      yield async () => api.setStatus(pod, { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] });
    }
  }
  if (set.status.observedGeneration !== generation) {
    const counts = { replicas, readyReplicas: replicas, availableReplicas: replicas, updatedReplicas: replicas };
    const status = { ...counts, observedGeneration: generation, currentRevision: revision, updateRevision: revision };
    yield async () => api.patch(set, { metadata: { uid }, status }, MANAGER, 'status');
  }
}

/** Takes the namespace's one StatefulSet, with its one PVC template, a step further. Returns whether there was one. */
export async function tendStatefulSet(api: Api, namespace: string): Promise<boolean> {
  const [[set], pods, claims] = await Promise.all([
    api.list('statefulsets', namespace),
    api.list('pods', namespace),
    api.list('persistentvolumeclaims', namespace),
  ]);
  const collecting = [...garbageCollectorSteps(api, set, [...pods, ...claims])];
  const steps = collecting.length > 0 || !set ? collecting : [...controllerSteps(api, set, pods, claims)];
  try {
    for (const step of steps) await step();
  } catch (error) {
    wasRaced(error);
  }
  return steps.length > 0;
}
