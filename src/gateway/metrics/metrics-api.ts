import type { IncomingMessage, ServerResponse } from 'node:http';
import PQueue from 'p-queue';
import { stringifyJson } from '../../json/text.js';
import { textAt, type JsonObject } from '../../json/value.js';
import { METRICS_API_VERSION, METRICS_GROUP_VERSION, METRICS_KINDS } from '../../kinds/metrics-api.js';
import { onAbort, unlessAborted } from '../../kube/abort.js';
import { CachedFetch } from '../../kube/discovery/cached-fetch.js';
import { explainError, hasCode } from '../../kube/errors.js';
import { keyOf, type KubeObject } from '../../kube/object.js';
import type { NameMapper } from '../../mirror/mapping/name-mapper.js';
import { NODES, PODS } from '../../mirror/resources.js';
import { GatewayHttpError, type GatewayOptions } from '../options.js';
import { listBounded } from './bounded-list.js';
import { readHostSamples, type HostSample } from './host-samples.js';
import { parseMetricsCall, type MetricsRead } from './metrics-call.js';
import { nodeMetricsOf, podMetricsOf, tableOf, trimForMetrics } from './metrics-objects.js';

/** Calls share the host's answer for this long, so the load on the host does not grow with the number of calls. */
const SAMPLES_TTL_MS = 5000;
const TIMEOUT_MS = 15_000;
/** Each call holds a list of the tenant's Pods in memory. */
const CONCURRENCY = 4;

const DISCOVERY: JsonObject = {
  apiVersion: 'v1',
  kind: 'APIResourceList',
  groupVersion: METRICS_API_VERSION,
  resources: Object.entries(METRICS_KINDS).map(([name, kind]) => ({
    name,
    singularName: '',
    namespaced: name === 'pods',
    kind,
    verbs: ['get', 'list'],
  })),
};

const STATUS_REASONS: Readonly<Record<number, string>> = {
  400: 'BadRequest',
  404: 'NotFound',
  405: 'MethodNotAllowed',
  503: 'ServiceUnavailable',
};

function statusOf({ code, message }: GatewayHttpError): JsonObject {
  return {
    apiVersion: 'v1',
    kind: 'Status',
    metadata: {},
    status: 'Failure',
    code,
    reason: STATUS_REASONS[code],
    message,
  };
}

/** Runs `read` with a signal that aborts after `TIMEOUT_MS`, or when the given signal does. */
async function withDeadline<T>(signal: AbortSignal, read: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const stop = new AbortController();
  const timer = setTimeout(() => stop.abort(new Error(`no answer in ${TIMEOUT_MS / 1000} s`)), TIMEOUT_MS);
  const stopListening = onAbort([signal], (reason) => stop.abort(reason));
  try {
    return await unlessAborted(read(stop.signal), stop.signal);
  } finally {
    clearTimeout(timer);
    stopListening();
  }
}

const nowText = (): string => new Date().toISOString().replace(/\.\d+/, '');

/**
 * Serves `metrics.k8s.io` for the tenant's own Pods, from the host's metrics API. The tenant's API server has already
 * authorized the user. Discovery never depends on the host, so an outage of the host's metrics-server leaves the
 * APIService available.
 */
export class MetricsApi {
  private readonly queue = new PQueue({ concurrency: CONCURRENCY });
  private readonly samples: CachedFetch<Map<string, HostSample>>;

  constructor(
    private readonly options: GatewayOptions,
    private readonly mapper: NameMapper,
  ) {
    const { cluster } = options.host.client;
    this.samples = new CachedFetch(async () =>
      withDeadline(options.signal, async (signal) => readHostSamples(cluster, options.tenant, mapper, signal)),
    );
  }

  async answer(request: IncomingMessage, response: ServerResponse, signal: AbortSignal): Promise<void> {
    const send = (code: number, body: JsonObject): void =>
      void response.writeHead(code, { 'content-type': 'application/json' }).end(stringifyJson(body));
    try {
      send(200, await this.bodyFor(request, signal));
    } catch (error) {
      if (signal.aborted) return;
      const rejection = error instanceof GatewayHttpError ? error : this.unavailable(error);
      send(rejection.code, statusOf(rejection));
    }
  }

  /** Logs the error, which may describe the host, and returns one that the tenant may see. */
  private unavailable(error: unknown): GatewayHttpError {
    this.options.observer.failed(`the metrics of the tenant's Pods could not be read: ${explainError(error)}`);
    return new GatewayHttpError(
      503,
      "vcsync could not read the metrics; the platform team finds the reason in vcsync's log",
    );
  }

  private async bodyFor({ method = '', url = '', headers }: IncomingMessage, caller: AbortSignal): Promise<JsonObject> {
    const call = parseMetricsCall(method, url);
    if (call.resource === 'discovery') return DISCOVERY;
    const items = await withDeadline(caller, async (signal) =>
      this.queue.add(async () => (call.resource === 'pods' ? this.pods(call, signal) : this.nodes(call, signal))),
    );
    const { resource, name } = call;
    if (name !== undefined && items.length === 0)
      throw new GatewayHttpError(404, `${resource}.${METRICS_GROUP_VERSION.group} "${name}" not found`);
    if (/^application\/json(?=[^,]*;as=Table\b)(?=[^,]*;v=v1\b)/.test(headers.accept ?? '')) return tableOf(items);
    const list = { apiVersion: METRICS_API_VERSION, kind: `${METRICS_KINDS[resource]}List`, metadata: {}, items };
    return (name !== undefined && items[0]) || list;
  }

  private async pods(read: MetricsRead, signal: AbortSignal): Promise<KubeObject[]> {
    return (await this.measuredPods(read, signal)).map(({ metrics }) => metrics);
  }

  private async nodes(read: MetricsRead, signal: AbortSignal): Promise<KubeObject[]> {
    const nodes = await this.listInTenant(read, signal);
    const byNode = new Map(nodes.map(({ metadata }): [string, KubeObject[]] => [metadata.name, []]));
    for (const { pod, metrics } of await this.measuredPods({ resource: 'pods' }, signal))
      byNode.get(textAt(pod, 'spec', 'nodeName') ?? '')?.push(metrics);
    const now = nowText();
    return nodes.map((node) => nodeMetricsOf(node, byNode.get(node.metadata.name) ?? [], now));
  }

  private async measuredPods(
    read: MetricsRead,
    signal: AbortSignal,
  ): Promise<{ pod: KubeObject; metrics: KubeObject }[]> {
    const pods = await this.listInTenant(read, signal);
    const samples = await unlessAborted(this.samples.fetchedSince(performance.now() - SAMPLES_TTL_MS), signal);
    const now = nowText();
    return pods.flatMap((pod) => {
      const sample = samples.get(keyOf(pod.metadata));
      if (!sample || this.mapper.ownerOf(sample.copy, pod.metadata, pod.metadata.uid).is !== 'ours') return [];
      const metrics = podMetricsOf(pod, sample, now);
      return metrics ? { pod, metrics } : [];
    });
  }

  /** The tenant's API server evaluates the selectors, so they mean what they mean for Pods and Nodes. */
  private async listInTenant(read: MetricsRead, signal: AbortSignal): Promise<KubeObject[]> {
    const { resource, namespace, name, labelSelector } = read;
    const fieldSelector = name === undefined ? read.fieldSelector : `metadata.name=${name}`;
    const options = { namespace, labelSelector, fieldSelector, metadataOnly: resource === 'nodes', signal };
    try {
      const { cluster } = this.options.virtual.client;
      return await listBounded(cluster, resource === 'pods' ? PODS : NODES, options, trimForMetrics);
    } catch (error) {
      throw hasCode(error, 400) ? new GatewayHttpError(400, error.message) : error;
    }
  }
}
