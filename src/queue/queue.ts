import PQueue from 'p-queue';
import { systemClock, type Clock } from './clock.js';
import { SubQueueState, type SubQueue, type SubQueueOptions } from './sub-queue.js';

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
  private readonly subQueues = new Set<SubQueueState>();
  private readonly busy = new Set<SubQueueState>();
  /** The sub-queues that have queued keys, in the order in which they will be served. */
  private readonly ready = new Set<SubQueueState>();
  private isDispatchDue = false;

  constructor(private readonly options: QueueOptions) {
    this.pool = new PQueue({ concurrency: options.concurrency });
  }

  subQueue(options: SubQueueOptions): SubQueue {
    const { clock = systemClock, random = Math.random } = this.options;
    const onReady = (): void => {
      this.ready.add(subQueue);
      this.dispatchSoon();
    };
    const subQueue = new SubQueueState(options, { clock, random, onReady });
    if (options.signal.aborted) return subQueue;
    this.subQueues.add(subQueue);
    const remove = (): void => {
      for (const set of [this.subQueues, this.busy, this.ready]) set.delete(subQueue);
      this.dispatchSoon();
    };
    options.signal.addEventListener('abort', remove, { once: true });
    return subQueue;
  }

  /** Starts work in the next iteration of the event loop, so that work without I/O cannot starve timers and sockets. */
  private dispatchSoon(): void {
    if (this.isDispatchDue || this.ready.size === 0) return;
    this.isDispatchDue = true;
    setImmediate(() => {
      this.isDispatchDue = false;
      for (let subQueue = this.nextSubQueue(); subQueue; subQueue = this.nextSubQueue()) this.start(subQueue);
    });
  }

  private nextSubQueue(): SubQueueState | undefined {
    const { concurrency, pending } = this.pool;
    const free = concurrency - pending;
    if (free <= 0) return undefined;
    const reserved = Math.max(1, Math.min(this.subQueues.size - this.busy.size, Math.floor(concurrency / 4)));
    // This loop is short: it skips only busy sub-queues, and there are no more of those than slots.
    for (const subQueue of this.ready) {
      if (free > reserved || subQueue.running === 0) return subQueue;
    }
    return undefined;
  }

  /**
   * Runs a sub-queue's next key. The pool has a free slot, so the task starts synchronously and never waits in the
   * pool.
   */
  private start(subQueue: SubQueueState): void {
    this.busy.add(subQueue);
    void this.pool
      .add(() => subQueue.runNext())
      .finally(() => {
        if (subQueue.running === 0) this.busy.delete(subQueue);
        this.dispatchSoon();
      });
    this.ready.delete(subQueue);
    if (subQueue.depth > 0) this.ready.add(subQueue);
  }
}
