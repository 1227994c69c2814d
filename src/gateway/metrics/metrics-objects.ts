// Builds the PodMetrics and NodeMetrics that a tenant sees. These functions do no I/O.
import { at, listAt, objectAt, textAt, type Json, type JsonObject } from '../../json/value.js';
import { METRICS_API_VERSION, METRICS_KINDS } from '../../kinds/metrics-api.js';
import { formatQuantity, quantityNanos } from '../../kinds/quantity.js';
import type { KubeObject } from '../../kube/object.js';
import type { HostSample } from './host-samples.js';

const MEASURED_CONTAINER_LISTS = ['containers', 'initContainers'];

/** Keeps the fields of a tenant's Pod or Node that its metrics are built from. */
export function trimForMetrics({ apiVersion, kind, metadata, spec }: KubeObject): KubeObject {
  const { namespace, name, uid, labels } = metadata;
  const namesIn = (list: string): Json[] => listAt(spec, list).map((container) => ({ name: at(container, 'name') }));
  return {
    apiVersion,
    kind,
    metadata: { namespace, name, uid, labels },
    spec: {
      nodeName: at(spec, 'nodeName'),
      ...Object.fromEntries(MEASURED_CONTAINER_LISTS.map((list) => [list, namesIn(list)])),
    },
  };
}

function metricsOf(kind: string, { metadata }: KubeObject, now: string): KubeObject {
  const { namespace, name, labels } = metadata;
  return { apiVersion: METRICS_API_VERSION, kind, metadata: { namespace, name, labels, creationTimestamp: now } };
}

/**
 * Returns undefined if the sample has none of the Pod's own containers. Ephemeral containers are left out, because a
 * tenant can give one the name of a container that the host added.
 */
export function podMetricsOf(pod: KubeObject, sample: HostSample, now: string): KubeObject | undefined {
  const names = new Set(
    MEASURED_CONTAINER_LISTS.flatMap((list) => listAt(pod, 'spec', list)).map((one) => textAt(one, 'name')),
  );
  const containers = sample.containers
    .filter((container) => names.has(textAt(container, 'name')))
    .map((container) => ({ name: textAt(container, 'name'), usage: objectAt(container, 'usage') }));
  if (containers.length === 0) return undefined;
  return { ...metricsOf(METRICS_KINDS.pods, pod, now), timestamp: sample.timestamp, window: sample.window, containers };
}

/** Adds up the CPU and memory of all the containers of these PodMetrics. */
function totalUsage(podMetrics: readonly KubeObject[]): JsonObject {
  const containers = podMetrics.flatMap((one) => listAt(one, 'containers'));
  const total = (resource: string): string =>
    formatQuantity(
      containers.reduce<bigint>((sum, one) => sum + (quantityNanos(at(one, 'usage', resource)) ?? 0n), 0n),
    );
  return { cpu: total('cpu'), memory: total('memory') };
}

/** A node's usage is the sum of the tenant's Pods on it. Its time is that of the oldest sample. */
export function nodeMetricsOf(node: KubeObject, podMetrics: readonly KubeObject[], now: string): KubeObject {
  const timeOf = (one: KubeObject): number => Date.parse(textAt(one, 'timestamp') ?? '');
  const [oldest] = podMetrics.toSorted((a, b) => timeOf(a) - timeOf(b));
  return {
    ...metricsOf(METRICS_KINDS.nodes, node, now),
    timestamp: oldest?.timestamp ?? now,
    window: oldest?.window ?? '0s',
    usage: totalUsage(podMetrics),
  };
}

/** The Table that `kubectl get` asks for. */
export function tableOf(items: readonly KubeObject[]): JsonObject {
  return {
    apiVersion: 'meta.k8s.io/v1',
    kind: 'Table',
    metadata: {},
    columnDefinitions: [
      { name: 'Name', type: 'string', format: 'name' },
      { name: 'cpu', type: 'string', format: 'quantity' },
      { name: 'memory', type: 'string', format: 'quantity' },
      { name: 'Window', type: 'string', format: 'duration' },
    ],
    rows: items.map((item) => {
      const { cpu = '', memory = '' } = item.usage ? objectAt(item, 'usage') : totalUsage([item]);
      return {
        cells: [item.metadata.name, cpu, memory, item.window ?? ''],
        object: { apiVersion: 'meta.k8s.io/v1', kind: 'PartialObjectMetadata', metadata: item.metadata },
      };
    }),
  };
}
