import { isDeepStrictEqual } from 'node:util';
import type { Credential } from './credential.js';

const RETRY_AFTER_FAILURE_MS = 1_000;

/** Holds a cluster's credential, and loads it once however many requests need it. */
export class CredentialCache {
  readonly #load: (why: 'stale' | 'refused') => Promise<Credential>;
  #held: Credential | undefined;
  #loading: Promise<Credential> | undefined;
  #failure: { error: unknown; until: number } | undefined;

  constructor(load: (why: 'stale' | 'refused') => Promise<Credential>, initial?: Credential) {
    this.#load = load;
    this.#held = initial;
  }

  /** The credential, if it needs no loading. */
  get fresh(): Credential | undefined {
    return this.#held && Date.now() < this.#held.staleAt ? this.#held : undefined;
  }

  /** Where renewal fails, the stale credential stays in use: only the server can tell that it is no good. */
  async renew(): Promise<Credential> {
    try {
      return await this.#reload('stale');
    } catch (error) {
      if (this.#held) return this.#held;
      throw error;
    }
  }

  /** After a 401 or a failed handshake: whether there now is another credential to try. */
  async replace(refused: Credential): Promise<boolean> {
    const next = this.#held && this.#held !== refused ? this.#held : await this.#reload('refused');
    return !isDeepStrictEqual([next.headers, next.tls], [refused.headers, refused.tls]);
  }

  async #reload(why: 'stale' | 'refused'): Promise<Credential> {
    // A broken plugin is not run again for each request of a burst.
    if (this.#failure && Date.now() < this.#failure.until) throw this.#failure.error;
    this.#loading ??= this.#load(why)
      .then(
        (credential) => (this.#held = credential),
        (error: unknown) => {
          this.#failure = { error, until: Date.now() + RETRY_AFTER_FAILURE_MS };
          throw error;
        },
      )
      .finally(() => (this.#loading = undefined));
    return this.#loading;
  }
}
