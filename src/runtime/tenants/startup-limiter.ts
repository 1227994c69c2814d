import PQueue from 'p-queue';
import { pause } from '../../kube/abort.js';

const CONCURRENCY = 4;
const MAX_TURN_MS = 1000;
const POLL_MS = 20;

/**
 * Lets a few tenants fill their caches at a time. A hundred at once open thousands of connections, and the renewals of
 * their Leases then come too late. A turn is short, so a tenant that is down or large delays the others only a little.
 */
export class StartupLimiter {
  private readonly turns = new PQueue({ concurrency: CONCURRENCY });

  /** Resolves when the turn begins, or at the signal. The turn lasts until `isReady`. */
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
