import PQueue from 'p-queue';
import { systemClock, type Clock } from './clock.js';
import { KeyedLane, type Lane, type LaneOptions } from './lane.js';

export type { Lane, LaneOptions } from './lane.js';

export interface QueueOptions {
  /** The number of keys that may run concurrently, across all sub-queues. */
  concurrency: number;
  clock?: Clock;
  random?: () => number;
}

/**
 * Shares a fixed number of worker slots between sub-queues, round-robin.
 *
 * The last free slots are reserved for sub-queues that have nothing running, so that work which hangs cannot block the
 * other sub-queues. One slot is reserved for each such sub-queue, up to a quarter of all slots. At least one is always
 * reserved, for a sub-queue that is created later.
 */
export class WorkQueue {
  private readonly pool: PQueue;
  private readonly lanes = new Set<KeyedLane>();
  private readonly busy = new Set<KeyedLane>();
  /** The sub-queues that have queued keys, in the order in which they will be served. */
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

  /** Starts work in the next iteration of the event loop, so that work without I/O cannot starve timers and sockets. */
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
    // This loop is short: it skips only busy sub-queues, and there are no more of those than slots.
    for (const lane of this.ready) {
      if (free > kept || lane.running === 0) return lane;
    }
    return undefined;
  }

  /**
   * Runs a sub-queue's next key. The pool has a free slot, so the task starts synchronously and never waits in the
   * pool.
   */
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
