import { at, listAt, textAt } from '../../../json/value.js';
import { isConditionTrue } from '../../../kinds/readiness.js';
import { keyOf, type KubeObject } from '../../../kube/object.js';
import { beforeMove } from '../../../mirror/kinds/services/cluster-ip-move.js';
import { asksForTraffic } from '../../../mirror/kinds/traffic/hold.js';
import { withoutLastApplied } from '../../../mirror/mapping/translate.js';
import type { EtcdEntry } from '../format.js';
import type { NameWithKind, NamespacedName, SnapshotIndex } from './input.js';
import { groupKindOf, indexKeyOf } from './kinds.js';
import { isUnfinishedBarePod } from './pods.js';

const nameOf = ({ metadata }: KubeObject): NamespacedName => ({
  namespace: metadata.namespace ?? '',
  name: metadata.name,
});

function trimmed(object: KubeObject): KubeObject {
  const { managedFields, annotations, ...metadata } = object.metadata;
  return { ...object, metadata: { ...metadata, annotations: withoutLastApplied(annotations) } };
}

/** A Job that has met its criteria for success or failure starts no more Pods. */
function mayStartPods(job: KubeObject): boolean {
  const hasOutcome = ['Complete', 'Failed', 'SuccessCriteriaMet', 'FailureTarget'].some((type) =>
    isConditionTrue(job, type),
  );
  return !hasOutcome && !job.metadata.deletionTimestamp;
}

function podAddressesOf(pod: KubeObject): string[] {
  if (at(pod, 'spec', 'hostNetwork') === true) return [];
  return listAt(pod, 'status', 'podIPs').flatMap((address) => textAt(address, 'ip') ?? []);
}

class Indexer implements Omit<SnapshotIndex, 'identity'> {
  readonly namespaces = new Map<string, KubeObject>();
  readonly services = new Map<string, KubeObject>();
  readonly claims = new Map<string, KubeObject>();
  readonly storageClasses = new Map<string, KubeObject>();
  readonly retainedVolumes = new Set<string>();
  readonly podAddresses = new Set<string>();
  readonly unfinishedJobs: NamespacedName[] = [];
  readonly cronJobs: NamespacedName[] = [];
  readonly barePods: (NamespacedName & { uid: string })[] = [];
  readonly trafficObjects: NameWithKind[] = [];
  readonly objectKeys = new Set<string>();

  add(object: KubeObject): void {
    const { kind, metadata } = object;
    if (kind !== 'Pod' && kind !== 'Event') this.objectKeys.add(indexKeyOf(kind, metadata));
    if (asksForTraffic(beforeMove(object))) this.trafficObjects.push({ kind, ...nameOf(object) });
    switch (groupKindOf(object)) {
      case 'Namespace':
        this.namespaces.set(metadata.name, trimmed(object));
        break;
      case 'Service':
        this.services.set(keyOf(metadata), trimmed(beforeMove(object)));
        break;
      case 'PersistentVolumeClaim':
        this.claims.set(keyOf(metadata), trimmed(object));
        break;
      case 'StorageClass.storage.k8s.io':
        this.storageClasses.set(metadata.name, trimmed(object));
        break;
      case 'PersistentVolume':
        if (at(object, 'spec', 'persistentVolumeReclaimPolicy') === 'Retain') this.retainedVolumes.add(metadata.name);
        break;
      case 'Job.batch':
        if (mayStartPods(object)) this.unfinishedJobs.push(nameOf(object));
        break;
      case 'CronJob.batch':
        if (at(object, 'spec', 'suspend') !== true) this.cronJobs.push(nameOf(object));
        break;
      case 'Pod':
        for (const address of podAddressesOf(object)) this.podAddresses.add(address);
        if (isUnfinishedBarePod(object)) this.barePods.push({ ...nameOf(object), uid: metadata.uid ?? '' });
        break;
    }
  }
}

/** Whether the entry is an object with a name. The API server also stores its allocators' bitmaps, which have none. */
export function hasNamedObject(entry: EtcdEntry): entry is Extract<EtcdEntry, { object: KubeObject }> {
  return 'object' in entry && Boolean(textAt(entry.object, 'metadata', 'name'));
}

export async function indexEntries(entries: AsyncIterable<EtcdEntry> | Iterable<EtcdEntry>): Promise<SnapshotIndex> {
  const indexer = new Indexer();
  for await (const entry of entries) if (hasNamedObject(entry)) indexer.add(entry.object);
  const identity = indexer.namespaces.get('kube-system')?.metadata.uid;
  if (!identity)
    throw new Error('the snapshot has no readable namespace kube-system, so it is damaged; restore another snapshot');
  return Object.assign(indexer, { identity });
}
