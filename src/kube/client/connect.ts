import { onAbort } from '../abort.js';
import { Cluster } from './cluster.js';
import { CredentialCache } from '../auth/credential-cache.js';
import { loadCredential, needsPlugin, readCredential } from '../auth/credential.js';
import { loadClientConfig, type ConfigLoadingOptions } from '../auth/load-client-config.js';
import type { ClientConfig } from '../auth/client-config.js';
import { chooseProxy } from './proxy-choice.js';
import { TokenBucket } from './token-bucket.js';
import { Transport } from './transport.js';

const REQUEST_TIMEOUT_MS = 30_000;

export interface ClusterConnectOptions extends ConfigLoadingOptions {
  /** The client-side rate limit, which does not apply to watches. If it is 0 or omitted, there is no limit. */
  readonly requestsPerSecond?: number;
  /** The default is twice the rate. */
  readonly burst?: number;
  /**
   * The timeout of each attempt at a request. It starts after any wait for the rate limit, and covers the whole
   * response.
   */
  readonly requestTimeoutMs?: number;
  /** Aborting this signal closes the client. */
  readonly signal?: AbortSignal;
}

/**
 * Creates a client from a validated kubeconfig. It sends no request and runs no exec plugin. Throws `KubeconfigError`.
 */
export async function connect(options: ClusterConnectOptions): Promise<Cluster> {
  return connectWith(await loadClientConfig(options), options, async (current) => reloadClientConfig(current, options));
}

/** Creates a client from a client config. `reload` gives a newer one after the server has refused the credential. */
export async function connectWith(
  initial: ClientConfig,
  options: ClusterConnectOptions,
  reload?: (current: ClientConfig) => Promise<ClientConfig>,
): Promise<Cluster> {
  const { label, env, requestsPerSecond, burst, requestTimeoutMs = REQUEST_TIMEOUT_MS } = options;
  let clientConfig = initial;
  const proxy = chooseProxy(clientConfig, env);
  const fromFiles = await readCredential(clientConfig);
  const lifetime = new AbortController();
  const stopListening = onAbort([options.signal], (reason) => lifetime.abort(reason));
  onAbort([lifetime.signal], stopListening);
  const credentials = new CredentialCache(
    async (why) => {
      if (why === 'refused' && reload) clientConfig = await reload(clientConfig);
      return loadCredential(clientConfig, env, lifetime.signal);
    },
    needsPlugin(clientConfig) ? undefined : fromFiles,
  );
  const limit = requestsPerSecond ? new TokenBucket(requestsPerSecond, burst) : undefined;
  const transport = new Transport({
    label,
    server: clientConfig.server,
    proxy,
    credentials,
    limit,
    requestTimeoutMs,
    lifetime,
  });
  return new Cluster(transport, clientConfig.namespace);
}

/** Reads the kubeconfig again, in case it was renewed. It never switches to another context or another server. */
async function reloadClientConfig(clientConfig: ClientConfig, options: ConfigLoadingOptions): Promise<ClientConfig> {
  const next = await loadClientConfig({ ...options, context: clientConfig.context }).catch(() => clientConfig);
  return next.server.href === clientConfig.server.href ? next : clientConfig;
}
