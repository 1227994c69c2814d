import { isDeepStrictEqual } from 'node:util';
import { onAbort } from '../kube/abort.js';

/** Something that runs until its signal, and is started anew when its settings change. */
export interface Job {
  readonly key: string;
  readonly settings: unknown;
  readonly run: (signal: AbortSignal) => Promise<void>;
}

interface Running {
  readonly job: Job;
  readonly stop: AbortController;
  readonly ended: Promise<void>;
}

/** Keeps a set of jobs running. No two of one key ever run at once. */
export class Supervisor {
  private readonly running = new Map<string, Running>();

  /** A job that fails is forgotten, so the next `update` starts it again. */
  constructor(
    private readonly signal: AbortSignal,
    private readonly onError: (job: Job, error: unknown) => void,
  ) {}

  isCurrent({ key, settings }: Job): boolean {
    const running = this.running.get(key);
    return running !== undefined && isDeepStrictEqual(running.job.settings, settings);
  }

  isRunning(job: Job): boolean {
    return this.running.get(job.key)?.job === job;
  }

  /** Makes these the only jobs, and gives the keys of those that it started and stopped. One call at a time. */
  async update(jobs: readonly Job[]): Promise<{ started: string[]; stopped: string[] }> {
    const due = jobs.filter((job) => !this.isCurrent(job));
    const stopped = [...this.running.keys()].filter((key) => !jobs.some((job) => job.key === key));
    await Promise.all([
      ...stopped.map(async (key) => this.drain(key)),
      ...due.map(async (job) => {
        if (this.running.has(job.key)) await this.drain(job.key);
        if (!this.signal.aborted) this.start(job);
      }),
    ]);
    return { started: due.map(({ key }) => key), stopped };
  }

  private async drain(key: string): Promise<void> {
    const running = this.running.get(key);
    running?.stop.abort();
    await running?.ended;
    this.running.delete(key);
  }

  private start(job: Job): void {
    const stop = new AbortController();
    const unlink = onAbort([this.signal], () => stop.abort());
    const ended = job.run(stop.signal).catch((error: unknown) => {
      if (stop.signal.aborted) return;
      stop.abort();
      this.running.delete(job.key);
      this.onError(job, error);
    });
    stop.signal.addEventListener('abort', unlink, { once: true });
    this.running.set(job.key, { job, stop, ended });
  }
}
