import { setImmediate as nextTurn } from 'node:timers/promises';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { WorkQueue } from '../../src/queue/queue.js';
import type { SubQueueOptions } from '../../src/queue/sub-queue.js';
import { SEEDED } from '../json/arbitraries.js';
import { ManualClock } from './manual-clock.js';

const succeed = () => Promise.resolve(undefined);
const fail = () => Promise.reject(new Error('refused'));
const hang = () => new Promise<undefined>(() => undefined);
const keys = (prefix: string, count: number) => Array.from({ length: count }, (_, i) => `${prefix}/${i}`);

async function settle(): Promise<void> {
  for (let turn = 0; turn < 4; turn++) await nextTurn();
}

async function isSettled(promise: Promise<void>): Promise<boolean> {
  return Promise.race([promise.then(() => true), settle().then(() => false)]);
}

function setUp(concurrency = 4) {
  const clock = new ManualClock();
  const queue = new WorkQueue({ concurrency, clock, random: () => 1 });
  const controller = new AbortController();
  const runs: string[] = [];
  const failures: number[] = [];
  const laneOf = (work: SubQueueOptions['work'], added: string[], more: Partial<SubQueueOptions> = {}) => {
    const subQueue = queue.subQueue({
      name: 'tenant',
      work: (key) => (runs.push(key), work(key)),
      groupOf: (key) => key.split('/')[0]!,
      onError: (_key, _error, count) => failures.push(count),
      signal: controller.signal,
      ...more,
    });
    for (const key of added) subQueue.add(key);
    return subQueue;
  };
  return { clock, controller, runs, failures, laneOf };
}

/** Work that ends when the test says so. */
function gated() {
  const open: { resolve: (result: undefined) => void; reject: (error: Error) => void }[] = [];
  return { open, work: () => new Promise<undefined>((resolve, reject) => open.push({ resolve, reject })) };
}

describe('keys', () => {
  it('runs a key once however often it was added', async () => {
    const { laneOf, runs } = setUp();
    const subQueue = laneOf(succeed, ['a', 'b', 'a', 'a']);
    expect(subQueue.depth).toBe(2);
    await subQueue.idle();
    expect([runs, subQueue.depth]).toEqual([['a', 'b'], 0]);
  });

  it('runs a key that was added while it ran once more, afterwards', async () => {
    const { laneOf, runs } = setUp();
    const { open, work } = gated();
    const subQueue = laneOf(work, ['a']);
    await settle();
    subQueue.add('a');
    subQueue.add('a');
    await settle();
    expect(runs).toEqual(['a']);
    open[0]!.resolve(undefined);
    expect(await isSettled(subQueue.idle())).toBe(false);
    open[1]!.resolve(undefined);
    await subQueue.idle();
    expect(runs).toEqual(['a', 'a']);
  });

  it('keeps one timer a key, the earliest, and an add does not cancel it', async () => {
    const { laneOf, runs, clock } = setUp();
    const subQueue = laneOf(succeed, []);
    for (const ms of [500, 200, 900]) subQueue.addAfter('a', ms);
    subQueue.add('a');
    await subQueue.idle();
    expect(clock.waitsMs).toEqual([200]);
    clock.advance(200);
    await subQueue.idle();
    expect([runs, clock.waitsMs]).toEqual([['a', 'a'], []]);
  });

  it('takes back a timer that was asked for, but not a retry', async () => {
    const { laneOf, clock } = setUp();
    const subQueue = laneOf(fail, ['failing']);
    await settle();
    for (const key of ['gone', 'failing']) {
      subQueue.addAfter(key, 3_600_000);
      subQueue.cancelAddAfter(key);
    }
    expect(clock.waitsMs).toEqual([100]);
  });

  it('looks again when the work asks, and is idle meanwhile', async () => {
    const { laneOf, clock } = setUp();
    await laneOf(() => Promise.resolve({ requeueAfterMs: 750 }), ['a']).idle();
    expect(clock.waitsMs).toEqual([750]);
  });

  it('works through 100,000 keys', async () => {
    const { laneOf, runs } = setUp(16);
    await laneOf(succeed, [...keys('one', 50_000), ...keys('', 50_000).map((key) => key.slice(1))]).idle();
    expect(new Set(runs).size).toBe(100_000);
  });

  it('lets timers fire beside endless work with no I/O', async () => {
    const { laneOf, controller } = setUp();
    const subQueue = laneOf((key) => (subQueue.add(key), succeed()), ['a']);
    setTimeout(() => controller.abort(), 5);
    await expect(subQueue.drained()).resolves.toBeUndefined();
  });
});

describe('failures', () => {
  it('retries after waits that double from 100 ms to 30 s, and is not idle meanwhile', async () => {
    const { laneOf, clock } = setUp();
    const subQueue = laneOf(fail, ['a']);
    const waitsMs = [];
    for (let attempt = 0; attempt < 11; attempt++) {
      expect(await isSettled(subQueue.idle())).toBe(false);
      waitsMs.push(...clock.waitsMs);
      clock.advance(30_000);
    }
    expect(waitsMs).toEqual([100, 200, 400, 800, 1600, 3200, 6400, 12_800, 25_600, 30_000, 30_000]);
  });

  it('runs at once on an add during backoff, and counts on until a success', async () => {
    const { laneOf, failures, clock } = setUp();
    const outcomes = [fail, fail, succeed, fail, succeed];
    const subQueue = laneOf(() => outcomes.shift()!(), []);
    while (outcomes.length > 0) {
      subQueue.add('a');
      await settle();
    }
    expect([failures, clock.waitsMs]).toEqual([[1, 2, 1], []]);
    await subQueue.idle();
  });

  it('gives up after maxAttempts, also where the work throws before it returns a promise', async () => {
    const queue = new WorkQueue({ concurrency: 1 });
    const failures: number[] = [];
    const subQueue = queue.subQueue({
      name: 'tenant',
      work: () => {
        throw new Error('refused');
      },
      groupOf: () => '',
      onError: (_key, _error, count) => failures.push(count),
      maxAttempts: 2,
      signal: new AbortController().signal,
    });
    subQueue.add('a');
    await subQueue.idle();
    expect(failures).toEqual([1, 2]);
  });
});

describe('fairness', () => {
  it('lets the groups of a sub-queue take turns', async () => {
    const { laneOf, runs } = setUp(1);
    await laneOf(succeed, [...keys('a', 3), ...keys('b', 2)]).idle();
    expect(runs).toEqual(['a/0', 'b/0', 'a/1', 'b/1', 'a/2']);
  });

  it('lets sub-queues take turns, however many groups each has', async () => {
    const { laneOf, runs } = setUp(1);
    await Promise.all([laneOf(succeed, ['x', 'y', 'z']).idle(), laneOf(succeed, keys('b', 2)).idle()]);
    expect(runs).toEqual(['x', 'b/0', 'y', 'b/1', 'z']);
  });

  it('gives a lone sub-queue all slots but one, which serves a sub-queue that comes later', async () => {
    const { laneOf } = setUp(16);
    const hung = laneOf(hang, keys('hung', 100));
    await settle();
    expect(hung.running).toBe(15);
    await laneOf(succeed, keys('later', 50)).idle();
  });

  it('serves a sub-queue while three others hang, one after another', async () => {
    const { laneOf, runs } = setUp(16);
    const subQueues = [hang, hang, hang, succeed].map((work) => laneOf(work, []));
    for (const [index, subQueue] of subQueues.entries()) {
      for (const key of keys(`lane${index}`, 50)) subQueue.add(key);
      await settle();
    }
    await subQueues[3]!.idle();
    expect(runs.filter((key) => key.startsWith('lane3'))).toHaveLength(50);
  });
});

describe('abort', () => {
  it('drops queued keys and timers, frees waiters, and drains when running work ends', async () => {
    const { laneOf, runs, failures, clock, controller } = setUp(1);
    const { open, work } = gated();
    const subQueue = laneOf(work, ['a', 'b']);
    subQueue.addAfter('c', 10);
    const idle = subQueue.idle();
    await settle();
    controller.abort();
    subQueue.add('d');
    subQueue.addAfter('e', 10);
    await idle;
    expect(await isSettled(subQueue.drained())).toBe(false);
    open[0]!.reject(new Error('aborted'));
    await subQueue.drained();
    await settle();
    expect([runs, failures, clock.waitsMs, subQueue.depth]).toEqual([['a'], [], [], 0]);
  });

  it('leaves the other sub-queues running', async () => {
    const { laneOf, runs, controller } = setUp();
    laneOf(succeed, ['gone']);
    const other = laneOf(succeed, ['kept'], { signal: new AbortController().signal });
    controller.abort();
    await Promise.all([other.idle(), laneOf(succeed, ['late']).drained()]);
    expect(runs).toEqual(['kept']);
  });
});

it('never overlaps a key, exceeds its slots or loses an add, in any order of events', async () => {
  const step = fc.tuple(
    fc.constantFrom('add', 'add', 'addAfter', 'succeed', 'fail', 'tick', 'turn', 'turn'),
    fc.nat(5),
  );
  const steps = fc.array(step, { maxLength: 60, size: 'max' });
  await fc.assert(
    fc.asyncProperty(fc.integer({ min: 1, max: 5 }), steps, async (concurrency, script) => {
      const { laneOf, clock } = setUp(concurrency);
      const { open, work } = gated();
      const [running, owed, broken] = [new Set<string>(), new Set<string>(), new Set<string>()];
      const watched = (key: string) => {
        if (running.has(key) || running.size >= concurrency) broken.add(key);
        running.add(key);
        owed.delete(key);
        return work()
          .catch((error: unknown) => {
            owed.add(key);
            throw error;
          })
          .finally(() => running.delete(key));
      };
      const subQueues = [laneOf(watched, []), laneOf(watched, [])];
      for (const [action, n] of script) {
        if (action === 'add' || action === 'addAfter') owed.add(`${n}`);
        if (action === 'add') subQueues[n % 2]!.add(`${n}`);
        if (action === 'addAfter') subQueues[n % 2]!.addAfter(`${n}`, 150);
        if (action === 'succeed') open.shift()?.resolve(undefined);
        if (action === 'fail') open.pop()?.reject(new Error('refused'));
        if (action === 'tick') clock.advance(100);
        if (action === 'turn') await nextTurn();
      }
      do {
        for (const gate of open.splice(0)) gate.resolve(undefined);
        clock.advance(30_000);
      } while (!(await isSettled(Promise.all(subQueues.map((subQueue) => subQueue.idle())).then(() => undefined))));
      expect([[...broken], [...owed]]).toEqual([[], []]);
    }),
    SEEDED,
  );
});
