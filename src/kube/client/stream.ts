import type { IncomingMessage, OutgoingHttpHeaders } from 'node:http';
import type { Cluster } from './cluster.js';
import { resourceName, type ObjectName, type Resource } from '../object.js';
import { objectPath } from './urls.js';

export interface StreamRequest {
  readonly method: 'GET' | 'POST';
  readonly subresource: string;
  /** The query parameters. A key may be repeated, as `command` is for `exec`. */
  readonly query: readonly (readonly [string, string])[];
  /** Extra headers, with lower-case names. If they include `upgrade`, a 101 response is a success. */
  readonly headers?: OutgoingHttpHeaders;
  /** Aborts a plain stream. After a protocol upgrade, the caller must close the socket. */
  readonly signal: AbortSignal;
}

/** Opens a streaming subresource, such as a Pod's `log` or `exec`. Resolves when the response headers arrive. */
export async function openStream(
  cluster: Cluster,
  resource: Resource,
  { namespace, name }: ObjectName,
  { method, subresource, query, headers, signal }: StreamRequest,
): Promise<IncomingMessage> {
  const pairs = query.map(([key, value]) => `${encodeURIComponent(key)}=${encodeURIComponent(value)}`);
  return cluster.open({
    method,
    headers,
    signal,
    accept: 'application/json, */*',
    path: `${objectPath(resource, namespace, name, subresource)}?${pairs.join('&')}`,
    attributes: {
      verb: method === 'GET' ? 'get' : 'create',
      resource: `${resourceName(resource)}/${subresource}`,
      namespace,
    },
    // An upgrade request may start a command, so it must not be sent twice.
    isIdempotent: method === 'GET' && headers?.upgrade === undefined,
  });
}
