import { METRICS_API_VERSION } from '../../kinds/metrics-api.js';
import { GatewayHttpError } from '../options.js';

/** A get or a list of metrics. The selectors apply to the tenant's Pods or Nodes. */
export interface MetricsRead {
  readonly resource: 'pods' | 'nodes';
  readonly namespace?: string | undefined;
  /** Undefined for a list. */
  readonly name?: string | undefined;
  readonly labelSelector?: string | undefined;
  readonly fieldSelector?: string | undefined;
}

export type MetricsCall = { readonly resource: 'discovery' } | MetricsRead;

const NAME = '[a-z0-9](?:[-a-z0-9.]{0,251}[a-z0-9])?';
const RESOURCE_PATH = new RegExp(`^(?:/namespaces/(${NAME}))?/(pods|nodes)(?:/(${NAME}))?$`);
const ROOT = `/apis/${METRICS_API_VERSION}`;
/** Other fields would show parts of a Pod's spec to a user who may read only its metrics. */
const FIELD_REQUIREMENT = /^(?:metadata\.(?:name|namespace)(?:!=|==?)[^\\]*)?$/;

/** Whether an API server calls this path on an extension API server. It also asks for `/apis` and for OpenAPI. */
export function isAggregatedPath(url: string): boolean {
  return /^\/(?:apis|openapi)(?:[/?]|$)/.test(url);
}

/** Parses a call to the metrics API. Throws a `GatewayHttpError` for one that is not served. */
export function parseMetricsCall(method: string, url: string): MetricsCall {
  const [, path = '', search = ''] = /^([^?]*?)\/?(?:\?(.*))?$/s.exec(url) ?? [];
  const [, namespace, resource, name] = (path.startsWith(ROOT) && RESOURCE_PATH.exec(path.slice(ROOT.length))) || [];
  const isServed = resource === 'nodes' ? !namespace : resource === 'pods' && (!!namespace || !name);
  if (!isServed && path !== ROOT) throw new GatewayHttpError(404, 'the server could not find the requested resource');
  const query = new URLSearchParams(search);
  // These are the values that the API server reads as false when it authorizes the call.
  const isWatch = !/^(?:0|false)$/i.test(query.get('watch') ?? 'false');
  if (method !== 'GET' || isWatch) throw new GatewayHttpError(405, 'metrics can be read only with get and list');
  if (resource !== 'pods' && resource !== 'nodes') return { resource: 'discovery' };
  if (name) return { resource, namespace, name };

  const [labelSelector, fieldSelector] = ['labelSelector', 'fieldSelector'].map((key) => query.get(key) ?? undefined);
  if (fieldSelector?.split(',').every((requirement) => FIELD_REQUIREMENT.test(requirement)) === false)
    throw new GatewayHttpError(400, 'a field selector for metrics can use only metadata.name and metadata.namespace');
  return { resource, namespace, labelSelector, fieldSelector };
}
