import type { ClusterClient } from '../../converge/cluster-client.js';
import { EVENTS } from '../../converge/report/events.js';
import { at, numberAt, textAt } from '../../json/value.js';
import type { Readiness } from '../../kinds/facts.js';
import { whyPodIsNotRunning } from '../../kinds/pod.js';
import { idle, pending, READY, withDetail } from '../../kinds/readiness.js';
import { selectorText } from '../../kinds/label-selector.js';
import { CLAIM } from '../../kinds/volumes.js';
import { ApiError } from '../../kube/errors.js';
import type { KubeObject, Resource } from '../../kube/object.js';

const PODS: Resource = { group: '', version: 'v1', kind: 'Pod', plural: 'pods', namespaced: true };
const STORAGE_CLASSES: Resource = {
  group: 'storage.k8s.io',
  version: 'v1',
  kind: 'StorageClass',
  plural: 'storageclasses',
  namespaced: false,
};

const POD_OWNERS = new Set([
  'apps/v1 Deployment',
  'apps/v1 ReplicaSet',
  'apps/v1 StatefulSet',
  'apps/v1 DaemonSet',
  'batch/v1 Job',
]);
/** The scheduler sets this on a PVC when it has chosen a node for the first Pod that uses the PVC. */
const SELECTED_NODE = 'volume.kubernetes.io/selected-node';
const AWAITS_CONSUMER = idle('its StorageClass binds it only when the first Pod that uses it is scheduled');

/**
 * These reads only explain a wait, and may need RBAC permissions that vcsync lacks. An API error gives `unreadable`.
 */
async function ifReadable<T>(read: Promise<T>): Promise<T | 'unreadable'> {
  try {
    return await read;
  } catch (error) {
    if (error instanceof ApiError) return 'unreadable';
    throw error;
  }
}

/** The Events about an object, newest first. */
async function eventsOf({ cluster }: ClusterClient, { metadata }: KubeObject): Promise<KubeObject[]> {
  const selection = {
    namespace: metadata.namespace ?? 'default',
    fieldSelector: `involvedObject.uid=${metadata.uid ?? ''}`,
  };
  const events = await ifReadable(cluster.list(EVENTS, selection));
  const timeOf = (event: KubeObject): string =>
    textAt(event, 'lastTimestamp') ?? event.metadata.creationTimestamp ?? '';
  return events === 'unreadable' ? [] : events.sort((a, b) => timeOf(b).localeCompare(timeOf(a), 'en'));
}

/** A bundle's own Event repeats an earlier explanation. Quoting it would make each retry look like a new failure. */
function isFromBundle(event: KubeObject): boolean {
  return event.reportingComponent === 'vcsync' && /^bundle \S+: /.test(textAt(event, 'message') ?? '');
}

function lastWarning(events: readonly KubeObject[]): string | undefined {
  const event = events.find((one) => one.type === 'Warning' && !isFromBundle(one));
  return event && `its last warning was ${textAt(event, 'reason') ?? ''}: ${textAt(event, 'message') ?? ''}`;
}

/** Names one of a workload's Pods that is not running, with the reason. */
async function describeBlockedPod({ cluster }: ClusterClient, workload: KubeObject): Promise<string | undefined> {
  if (!POD_OWNERS.has(`${workload.apiVersion} ${workload.kind}`)) return undefined;
  const selection = {
    namespace: workload.metadata.namespace,
    labelSelector: selectorText(at(workload, 'spec', 'selector')),
  };
  const pods = await ifReadable(cluster.list(PODS, selection));
  const pod =
    pods === 'unreadable' ? undefined : pods.find((one) => !one.metadata.deletionTimestamp && whyPodIsNotRunning(one));
  return pod && `Pod ${pod.metadata.name}: ${whyPodIsNotRunning(pod) ?? ''}`;
}

export function isClaim({ apiVersion, kind }: KubeObject): boolean {
  return apiVersion === CLAIM.apiVersion && kind === CLAIM.kind;
}

/** Explains from its StorageClass why a PVC is not bound. A Pod that needs the PVC is waited for separately. */
async function explainClaim(client: ClusterClient, claim: KubeObject, reason: string): Promise<Readiness | undefined> {
  const volumeName = textAt(claim, 'spec', 'volumeName');
  if (volumeName) return pending(`${reason}; it waits for the PersistentVolume ${volumeName}`);
  if (claim.metadata.annotations?.[SELECTED_NODE] !== undefined) return undefined;
  const name =
    claim.metadata.annotations?.['volume.beta.kubernetes.io/storage-class'] ??
    textAt(claim, 'spec', 'storageClassName');
  const storageClass = name ? await ifReadable(client.cluster.get(STORAGE_CLASSES, { name })) : undefined;
  if (storageClass !== undefined && storageClass !== 'unreadable')
    return storageClass.volumeBindingMode === 'WaitForFirstConsumer' ? AWAITS_CONSUMER : undefined;
  // A tenant's PVC is bound on the host. The host's Events reach the tenant even where its StorageClasses do not.
  const events = await eventsOf(client, claim);
  if (events.some((event) => event.reason === 'WaitForFirstConsumer')) return AWAITS_CONSUMER;
  if (storageClass === undefined) {
    const cause = name
      ? `its StorageClass ${name} does not exist in this cluster`
      : 'it has no StorageClass, so it needs a matching PersistentVolume';
    return pending(withDetail(`${reason}; ${cause}`, lastWarning(events)));
  }
  return pending(
    withDetail(
      reason,
      lastWarning(events) ?? `vcsync cannot read the StorageClass ${name ?? ''} to see whether it waits for a Pod`,
    ),
  );
}

/** Explains why an object is pending, from its StorageClass, its Pods and its Events. */
export async function explainPending(client: ClusterClient, live: KubeObject, reason: string): Promise<Readiness> {
  const ofClaim = isClaim(live) ? await explainClaim(client, live, reason) : undefined;
  return (
    ofClaim ??
    pending(withDetail(reason, (await describeBlockedPod(client, live)) ?? lastWarning(await eventsOf(client, live))))
  );
}

/** Explains why an object is missing. A Job with a TTL is deleted when it ends, and only its Events keep the result. */
export async function explainAbsence(client: ClusterClient, lastSeen: KubeObject | undefined): Promise<Readiness> {
  const hasTtl = lastSeen?.kind === 'Job' && numberAt(lastSeen, 'spec', 'ttlSecondsAfterFinished') !== undefined;
  if (!hasTtl) return { is: 'failed', reason: 'it has been deleted' };
  const events = await eventsOf(client, lastSeen);
  if (events.some((event) => event.reason === 'Completed')) return READY;
  const detail = lastWarning(events) ?? 'raise ttlSecondsAfterFinished so that its result can be read';
  return { is: 'failed', reason: withDetail('it was deleted before it was seen to complete', detail) };
}

/** Explains a workload whose status says that it has failed, from the status of its Pods. */
export async function explainFailure(client: ClusterClient, live: KubeObject, reason: string): Promise<Readiness> {
  return { is: 'failed', reason: withDetail(reason, await describeBlockedPod(client, live)) };
}
