import { isDeepStrictEqual } from 'node:util';
import type { Credential } from './credential.js';

const RETRY_AFTER_FAILURE_MS = 1_000;

/** Caches a cluster's credential. Concurrent requests share one load. */
export class CredentialCache {
  readonly #load: (why: 'stale' | 'refused') => Promise<Credential>;
  #held: Credential | undefined;
  #loading: Promise<Credential> | undefined;
  #failure: { error: unknown; untilMs: number } | undefined;

  constructor(load: (why: 'stale' | 'refused') => Promise<Credential>, initial?: Credential) {
    this.#load = load;
    this.#held = initial;
  }

  /** The cached credential, or undefined if it must be loaded first. */
  get fresh(): Credential | undefined {
    return this.#held && Date.now() < this.#held.staleAtMs ? this.#held : undefined;
  }

  /**
   * Loads the credential again. If that fails, the stale credential stays in use, because the server may still accept
   * it.
   */
  async renew(): Promise<Credential> {
    try {
      return await this.#reload('stale');
    } catch (error) {
      if (this.#held) return this.#held;
      throw error;
    }
  }

  /** Call after a 401 or a failed TLS handshake. Reloads the credential, and returns whether it has changed. */
  async replace(refused: Credential): Promise<boolean> {
    const next = this.#held && this.#held !== refused ? this.#held : await this.#reload('refused');
    return !isDeepStrictEqual([next.headers, next.tls], [refused.headers, refused.tls]);
  }

  async #reload(why: 'stale' | 'refused'): Promise<Credential> {
    // Reuse a recent failure, so that a burst of requests does not run a broken exec plugin once for each request.
    if (this.#failure && Date.now() < this.#failure.untilMs) throw this.#failure.error;
    this.#loading ??= this.#load(why)
      .then(
        (credential) => (this.#held = credential),
        (error: unknown) => {
          this.#failure = { error, untilMs: Date.now() + RETRY_AFTER_FAILURE_MS };
          throw error;
        },
      )
      .finally(() => (this.#loading = undefined));
    return this.#loading;
  }
}
