import PQueue from 'p-queue';
import { pause } from '../../kube/abort.js';

const CONCURRENCY = 4;
const MAX_TURN_MS = 1000;
const POLL_MS = 20;

/**
 * Limits how many tenants fill their caches at once. A hundred would open thousands of connections, and their Leases
 * would be renewed too late. A turn is short, so a tenant that is down or large delays the others only a little.
 */
export class StartupLimiter {
  private readonly turns = new PQueue({ concurrency: CONCURRENCY });

  /** Resolves when the tenant's turn begins, or when the signal aborts. The turn ends when `isReady` returns true. */
  async waitForTurn(isReady: () => boolean, signal: AbortSignal): Promise<void> {
    return new Promise((begin) => {
      const turn = async (): Promise<void> => {
        begin();
        for (let ms = 0; ms < MAX_TURN_MS && !isReady(); ms += POLL_MS) await pause(POLL_MS, signal);
      };
      this.turns.add(turn, { signal }).catch(() => begin());
    });
  }
}
