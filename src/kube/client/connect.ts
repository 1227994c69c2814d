import { onAbort } from '../abort.js';
import { Cluster } from './cluster.js';
import { CredentialCache } from '../auth/credential-cache.js';
import { loadCredential, needsPlugin, readCredential } from '../auth/credential.js';
import { locate, type Whereabouts } from '../auth/locate.js';
import type { Profile } from '../auth/profile.js';
import { chooseProxy } from './proxy-choice.js';
import { TokenBucket } from './token-bucket.js';
import { Transport } from './transport.js';

const REQUEST_TIMEOUT_MS = 30_000;

export interface ConnectOptions extends Whereabouts {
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
export async function connect(options: ConnectOptions): Promise<Cluster> {
  const { label, env, requestsPerSecond, burst, requestTimeoutMs = REQUEST_TIMEOUT_MS } = options;
  let profile = await locate(options);
  const proxy = chooseProxy(profile, env);
  const read = await readCredential(profile);
  const lifetime = new AbortController();
  const stopListening = onAbort([options.signal], (reason) => lifetime.abort(reason));
  onAbort([lifetime.signal], stopListening);
  const credentials = new CredentialCache(
    async (why) => {
      if (why === 'refused') profile = await reread(profile, options);
      return loadCredential(profile, env, lifetime.signal);
    },
    needsPlugin(profile) ? undefined : read,
  );
  const limit = requestsPerSecond ? new TokenBucket(requestsPerSecond, burst) : undefined;
  const transport = new Transport({
    label,
    server: profile.server,
    proxy,
    credentials,
    limit,
    requestTimeoutMs,
    lifetime,
  });
  return new Cluster(transport, profile.namespace);
}

/** Reads the kubeconfig again, in case it was renewed. It never switches to another context or another server. */
async function reread(profile: Profile, where: Whereabouts): Promise<Profile> {
  const next = await locate({ ...where, context: profile.context }).catch(() => profile);
  return next.server.href === profile.server.href ? next : profile;
}
