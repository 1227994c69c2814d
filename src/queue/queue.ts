import PQueue from 'p-queue';
import { systemClock, type Clock } from './clock.js';
import { KeyedLane, type Lane, type LaneOptions } from './lane.js';

export type { Lane, LaneOptions } from './lane.js';

export interface QueueOptions {
  /** How many keys may run at once, over all lanes. */
  concurrency: number;
  clock?: Clock;
  random?: () => number;
}

/**
 * Shares a fixed number of slots between lanes, in turn.
 *
 * The last free slots go only to lanes that have nothing running, so lanes whose work hangs cannot stop the rest.
 * One is kept for each such lane: at least one, for a lane yet to be made, and at most a quarter of all.
 */
export class WorkQueue {
  private readonly pool: PQueue;
  private readonly lanes = new Set<KeyedLane>();
  private readonly busy = new Set<KeyedLane>();
  /** Lanes with queued keys, in the order of their turns. */
  private readonly ready = new Set<KeyedLane>();
  private isDispatchDue = false;

  constructor(private readonly options: QueueOptions) {
    this.pool = new PQueue({ concurrency: options.concurrency });
  }

  lane(options: LaneOptions): Lane {
    const { clock = systemClock, random = Math.random } = this.options;
    const onReady = (): void => {
      this.ready.add(lane);
      this.dispatchSoon();
    };
    const lane = new KeyedLane(options, { clock, random, onReady });
    if (options.signal.aborted) return lane;
    this.lanes.add(lane);
    const remove = (): void => {
      for (const set of [this.lanes, this.busy, this.ready]) set.delete(lane);
      this.dispatchSoon();
    };
    options.signal.addEventListener('abort', remove, { once: true });
    return lane;
  }

  /** Work starts only from a fresh turn of the event loop, so work with no I/O cannot starve timers and sockets. */
  private dispatchSoon(): void {
    if (this.isDispatchDue || this.ready.size === 0) return;
    this.isDispatchDue = true;
    setImmediate(() => {
      this.isDispatchDue = false;
      for (let lane = this.nextLane(); lane; lane = this.nextLane()) this.start(lane);
    });
  }

  private nextLane(): KeyedLane | undefined {
    const { concurrency, pending } = this.pool;
    const free = concurrency - pending;
    if (free <= 0) return undefined;
    const kept = Math.max(1, Math.min(this.lanes.size - this.busy.size, Math.floor(concurrency / 4)));
    // Passes over busy lanes only, and there are no more of those than slots.
    for (const lane of this.ready) {
      if (free > kept || lane.running === 0) return lane;
    }
    return undefined;
  }

  /** The pool has a free slot, so the task starts within `add` and none ever waits there. */
  private start(lane: KeyedLane): void {
    this.busy.add(lane);
    void this.pool
      .add(() => lane.runNext())
      .finally(() => {
        if (lane.running === 0) this.busy.delete(lane);
        this.dispatchSoon();
      });
    this.ready.delete(lane);
    if (lane.depth > 0) this.ready.add(lane);
  }
}
