import type { IncomingMessage, OutgoingHttpHeaders } from 'node:http';
import type { Cluster } from './cluster.js';
import { resourceName, type ObjectName, type Resource } from '../object.js';
import { objectPath } from './urls.js';

export interface StreamRequest {
  readonly method: 'GET' | 'POST';
  readonly subresource: string;
  /** A key may come more than once, as `command` does. */
  readonly query: readonly (readonly [string, string])[];
  /** With `upgrade` among them, a 101 is a success. Node gives header names in lower case, and so must the caller. */
  readonly headers?: OutgoingHttpHeaders;
  /** Cuts a plain stream. An upgraded socket is the caller's to close. */
  readonly signal: AbortSignal;
}

/** Opens a subresource that streams, such as a Pod's `log` or `exec`. Resolves once the answer's headers are in. */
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
    attempt: {
      verb: method === 'GET' ? 'get' : 'create',
      resource: `${resourceName(resource)}/${subresource}`,
      namespace,
    },
    // An upgrade may start a command.
    repeatable: method === 'GET' && headers?.upgrade === undefined,
  });
}
