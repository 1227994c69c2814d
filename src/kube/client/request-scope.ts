import type { Resource } from '../object.js';

/** How one attempt at a write ended. A `lost` write got no response, so the server may have applied it. */
export type WriteOutcome = 'ok' | 'conflict' | 'refused' | 'throttled' | 'error' | 'lost';

/** The settings of one user of a cluster's shared connections, such as one tenant. */
export interface RequestScope {
  /** Aborts the requests and watches of this scope only. */
  readonly signal: AbortSignal;
  /**
   * Called before each attempt at a write, and again when the attempt has a connection. If it throws, nothing is sent.
   */
  readonly beforeWrite?: (() => void) | undefined;
  /** Called before each patch that is not a dry run. It may read from the cluster. If it rejects, nothing is sent. */
  readonly beforePatch?: ((resource: Resource) => Promise<void>) | undefined;
  readonly afterWrite?: ((verb: string, outcome: WriteOutcome) => void) | undefined;
  /** Gives requests priority: they skip the rate limit, use their own connection pool, and have this timeout. */
  readonly priorityTimeoutMs?: number | undefined;
}

export function outcomeOfCode(code: number): WriteOutcome {
  if (code < 300) return 'ok';
  if (code === 409) return 'conflict';
  if (code === 429) return 'throttled';
  return code < 500 ? 'refused' : 'error';
}
