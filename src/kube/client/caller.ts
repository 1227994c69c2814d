/** How one attempt at a write ended. After `lost` it may have landed all the same. */
export type WriteOutcome = 'ok' | 'conflict' | 'refused' | 'throttled' | 'error' | 'lost';

/** One of several users of a cluster's connections, with terms of its own. */
export interface Caller {
  /** Cuts its requests and watches, and no others. */
  readonly signal: AbortSignal;
  /** Called before each attempt at a write, and again once that has a connection. A throw stops it from being sent. */
  readonly beforeWrite?: (() => void) | undefined;
  readonly afterWrite?: ((verb: string, outcome: WriteOutcome) => void) | undefined;
  /** Its requests pass the rate limit and the line for a socket by, and have this deadline in place of the cluster's. */
  readonly urgentWithinMs?: number | undefined;
}

export function outcomeOfCode(code: number): WriteOutcome {
  if (code < 300) return 'ok';
  if (code === 409) return 'conflict';
  if (code === 429) return 'throttled';
  return code < 500 ? 'refused' : 'error';
}
