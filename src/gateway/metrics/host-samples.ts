import type { TenantConfig } from '../../config/schema.js';
import { stringifyJson } from '../../json/text.js';
import { at, listAt, textAt, type Json } from '../../json/value.js';
import type { Cluster } from '../../kube/client/cluster.js';
import { collectionPath } from '../../kube/client/urls.js';
import { ConnectionError } from '../../kube/errors.js';
import { keyOf, type KubeObject, type StringMap } from '../../kube/object.js';
import type { NameMapper } from '../../mirror/mapping/name-mapper.js';
import { POD_METRICS, PODS } from '../../mirror/resources.js';
import { readInCopyNamespaces, undefinedIfDenied } from '../host-reads.js';
import { listBounded, MAX_ANSWER_BYTES } from './bounded-list.js';

/** What the host has measured for one of the tenant's Pod copies. */
export interface HostSample {
  /** The copy, with only its name, its creation time and its marks. */
  readonly copy: KubeObject;
  readonly timestamp: string;
  readonly window: string;
  /** Every container of the copy, including those that the tenant must not see. */
  readonly containers: readonly Json[];
}

function marksIn(map: StringMap = {}): StringMap {
  return Object.fromEntries(Object.entries(map).filter(([key]) => key.startsWith('vcsync.io/')));
}

function withMarksOnly({ apiVersion, kind, metadata }: KubeObject): KubeObject {
  const { namespace, name, creationTimestamp } = metadata;
  const marks = { labels: marksIn(metadata.labels), annotations: marksIn(metadata.annotations) };
  return { apiVersion, kind, metadata: { namespace, name, creationTimestamp, ...marks } };
}

function sampleOf(podMetrics: Json | undefined, copy: KubeObject): HostSample | undefined {
  const timestamp = textAt(podMetrics, 'timestamp') ?? '';
  // PodMetrics have no UID. A sample that is older than the copy was taken of an earlier Pod with the same name.
  const isOfCopy = Date.parse(timestamp) >= Date.parse(copy.metadata.creationTimestamp ?? '');
  const window = textAt(podMetrics, 'window') ?? '0s';
  return isOfCopy ? { copy, timestamp, window, containers: listAt(podMetrics, 'containers') } : undefined;
}

interface Selection {
  readonly namespace: string;
  readonly labelSelector: string;
  readonly signal: AbortSignal;
}

/** The key is the namespace and name of the host's Pod. */
async function readPodMetrics(
  host: Cluster,
  { namespace, labelSelector, signal }: Selection,
): Promise<Map<string, Json>> {
  const path = collectionPath(POD_METRICS, namespace);
  // metrics-server does not paginate.
  const answer = await host.request({
    method: 'GET',
    path,
    query: { labelSelector },
    maxBytes: MAX_ANSWER_BYTES,
    signal,
  });
  if (at(answer, 'kind') !== 'PodMetricsList')
    throw new ConnectionError(host, 'EBADANSWER', `${path} lists no metrics`);
  const keyOfItem = (item: Json): string =>
    keyOf({ namespace: textAt(item, 'metadata', 'namespace'), name: textAt(item, 'metadata', 'name') ?? '' });
  return new Map(listAt(answer, 'items').map((item) => [keyOfItem(item), item]));
}

async function readSamplesIn(host: Cluster, tenant: TenantConfig, selection: Selection): Promise<HostSample[]> {
  const podMetrics = await undefinedIfDenied(tenant, readPodMetrics(host, selection));
  // The copies are read second, so that one which was re-created in between is newer than its predecessor's sample.
  const copies = await undefinedIfDenied(
    tenant,
    listBounded(host, PODS, { ...selection, metadataOnly: true }, withMarksOnly),
  );
  if (!podMetrics && copies?.length)
    throw new Error(
      `the host denies listing pods.metrics.k8s.io in ${selection.namespace}; apply what vcsync rbac prints`,
    );
  return (copies ?? []).flatMap((copy) => sampleOf(podMetrics?.get(keyOf(copy.metadata)), copy) ?? []);
}

/** Reads the host's samples for all of a tenant's Pods. The key is the namespace and name of the tenant's Pod. */
export async function readHostSamples(
  host: Cluster,
  tenant: TenantConfig,
  mapper: NameMapper,
  signal: AbortSignal,
): Promise<Map<string, HostSample>> {
  let bytes = 0;
  const all = await readInCopyNamespaces(host, tenant, async (namespace) => {
    const samples = await readSamplesIn(host, tenant, { namespace, labelSelector: mapper.copySelector, signal });
    for (const { copy, containers } of samples) bytes += stringifyJson([copy, ...containers]).length;
    // The limit is doubled, because each namespace is read with two lists, and each list may reach the limit.
    if (bytes > 2 * MAX_ANSWER_BYTES) throw new Error("the metrics of the tenant's Pods take more than 64 MiB");
    return samples;
  });
  const samples = new Map<string, HostSample>();
  for (const sample of all) {
    const source = mapper.sourceOf(sample.copy);
    if (source) samples.set(keyOf(source), sample);
  }
  return samples;
}
