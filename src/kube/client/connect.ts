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
  /** 0 or omitted: unlimited. Watches do not count. */
  readonly requestsPerSecond?: number;
  /** The default is twice the rate. */
  readonly burst?: number;
  /** For each attempt at a request, from when the rate limit lets it go to the end of the answer. */
  readonly requestTimeoutMs?: number;
  /** Closes the cluster. */
  readonly signal?: AbortSignal;
}

/** Reads and checks the files that describe a cluster. It sends nothing and runs no plugin. Throws `KubeconfigError`. */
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

/** Picks up a kubeconfig that was renewed on disk, but never another context or the credential of another server. */
async function reread(profile: Profile, where: Whereabouts): Promise<Profile> {
  const next = await locate({ ...where, context: profile.context }).catch(() => profile);
  return next.server.href === profile.server.href ? next : profile;
}
