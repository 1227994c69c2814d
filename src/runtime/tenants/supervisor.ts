import { onAbort } from '../../kube/abort.js';

/** How long running requests may take to finish after their job is told to stop. */
const DRAIN_MS = 5_000;

/** A task that runs until it is told to stop. */
export interface Job {
  readonly key: string;
  /** When `signal` aborts, the job starts no new work. When `forceStop` aborts later, it must abandon its requests. */
  readonly run: (signal: AbortSignal, forceStop: AbortSignal) => Promise<void>;
}

interface RunningJob {
  readonly job: Job;
  readonly stop: AbortController;
  readonly ended: Promise<void>;
}

/** Keeps a set of jobs running. Two jobs with the same key never run at once. */
export class Supervisor {
  /** A job stays in this map until it has ended. */
  private readonly slots = new Map<string, RunningJob>();

  /** A job that fails is removed, so the next `update` starts it again. */
  constructor(
    private readonly signal: AbortSignal,
    private readonly onError: (job: Job, error: unknown) => void,
  ) {}

  /** Starts these jobs and stops all others. Resolves when the stopped jobs have ended. */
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
