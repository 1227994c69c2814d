import { onAbort } from '../../kube/abort.js';

/** How long requests that are under way may take to end, once their job is told to stop. */
const DRAIN_MS = 5_000;

/** Something that runs until it is told to stop. */
export interface Job {
  readonly key: string;
  /** At `signal` it takes no more work. At `forceStop`, which follows, its requests must be abandoned. */
  readonly run: (signal: AbortSignal, forceStop: AbortSignal) => Promise<void>;
}

interface RunningJob {
  readonly job: Job;
  readonly stop: AbortController;
  readonly ended: Promise<void>;
}

/** Keeps a set of jobs running. No two of one key ever run at once. */
export class Supervisor {
  /** Holds a job until it has ended. */
  private readonly slots = new Map<string, RunningJob>();

  /** A job that fails is forgotten, so the next `update` starts it again. */
  constructor(
    private readonly signal: AbortSignal,
    private readonly onError: (job: Job, error: unknown) => void,
  ) {}

  /** Makes these the only jobs. The others are told at once, and it resolves when they have ended. */
  async update(jobs: readonly Job[]): Promise<void> {
    const ending = [...this.slots.values()].filter(({ job }) => !jobs.includes(job));
    for (const { stop } of ending) stop.abort();
    for (const job of jobs) if (this.slots.get(job.key)?.stop.signal.aborted ?? true) this.start(job);
    await Promise.all(ending.map(async ({ ended }) => ended));
  }

  private start(job: Job): void {
    const earlier = this.slots.get(job.key);
    const stop = new AbortController();
    const forceStop = new AbortController();
    const unlink = onAbort([this.signal], () => stop.abort());
    let deadline: NodeJS.Timeout | undefined;
    onAbort([stop.signal], () => (deadline = setTimeout(() => forceStop.abort(), DRAIN_MS)));
    const run = async (): Promise<void> => {
      try {
        await earlier?.ended;
        if (!stop.signal.aborted) await job.run(stop.signal, forceStop.signal);
      } catch (error) {
        if (!stop.signal.aborted) this.onError(job, error);
      }
      stop.abort();
      forceStop.abort();
      clearTimeout(deadline);
      unlink();
      if (this.slots.get(job.key)?.stop === stop) this.slots.delete(job.key);
    };
    this.slots.set(job.key, { job, stop, ended: run() });
  }
}
