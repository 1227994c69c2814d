import { text } from 'node:stream/consumers';
import { WebSocket } from 'ws';
import { tryParseJson } from '../json/text.js';
import { onAbort } from '../kube/abort.js';
import { CredentialCache } from '../kube/auth/credential-cache.js';
import { loadCredential } from '../kube/auth/credential.js';
import { loadClientConfig, type ConfigLoadingOptions } from '../kube/auth/load-client-config.js';
import type { Cluster } from '../kube/client/cluster.js';
import { chooseProxy } from '../kube/client/proxy-choice.js';
import { SocketPool } from '../kube/client/socket-pool.js';
import { objectPath } from '../kube/client/urls.js';
import { ApiError, ConnectionError, errnoOf } from '../kube/errors.js';
import type { ObjectName } from '../kube/object.js';
import { PODS } from '../mirror/resources.js';

const HANDSHAKE_TIMEOUT_MS = 30_000;

export interface PodSocketRequest {
  readonly pod: ObjectName;
  readonly subresource: 'portforward' | 'exec';
  readonly query: URLSearchParams;
  readonly protocol: string;
}

export type PodSocketOpener = (request: PodSocketRequest) => Promise<WebSocket>;

/**
 * Returns a function that opens a WebSocket to a subresource of a Pod. Each socket is paused until the caller resumes
 * it, and is terminated when the host's client is closed.
 *
 * The `PortForward` and `Exec` of @kubernetes/client-node are not used. They ignore backpressure, and they take their
 * credentials from a `KubeConfig`, which ignores `tokenFile` and `as-groups`.
 */
export async function createPodSocketOpener(
  host: Cluster,
  loadingOptions: ConfigLoadingOptions,
): Promise<PodSocketOpener> {
  const clientConfig = await loadClientConfig(loadingOptions);
  const credentials = new CredentialCache(async () => loadCredential(clientConfig, loadingOptions.env, host.closed));
  const pool = new SocketPool(clientConfig.server, chooseProxy(clientConfig, loadingOptions.env), Infinity);
  return async ({ pod: { namespace, name }, subresource, query, protocol }) => {
    const path = objectPath(PODS, namespace, name, subresource);
    const { headers, tls } = credentials.fresh ?? (await credentials.renew());
    const options = { headers, agent: pool.agentFor(tls), handshakeTimeout: HANDSHAKE_TIMEOUT_MS };
    const socket = new WebSocket(`${host.server}${path}?${query.toString()}`, protocol, options);
    return new Promise((resolve, reject) => {
      socket.on('error', (error) => reject(new ConnectionError(host, errnoOf(error), error.message)));
      socket.on(
        'close',
        onAbort([host.closed], () => socket.terminate()),
      );
      socket.on('unexpected-response', (_, response) => {
        const attributes = { verb: 'get', resource: `pods/${subresource}`, namespace };
        void text(response)
          .then(
            (body) => reject(new ApiError(host.label, attributes, response.statusCode ?? 0, tryParseJson(body))),
            reject,
          )
          .finally(() => socket.terminate());
      });
      socket.on('open', () => {
        socket.pause();
        resolve(socket);
      });
    });
  };
}
