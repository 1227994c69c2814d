import { onAbort } from '../../kube/abort.js';

/** How long running requests may take to finish after their job is told to stop. */
const DRAIN_MS = 5_000;

export interface JobSignals {
  /** When this aborts, the job starts no new work. */
  readonly signal: AbortSignal;
  /** This aborts after `signal`. The job must then abandon its requests. */
  readonly forceStop: AbortSignal;
}

export interface SupervisorOptions<Job> {
  /** Runs a job until it is told to stop. */
  readonly run: (job: Job, signals: JobSignals) => Promise<void>;
  /** Called if a job throws before it is told to stop. The next `update` starts that job again. */
  readonly onError: (job: Job, error: unknown) => void;
  /** Stops every job. */
  readonly signal: AbortSignal;
}

interface StartedJob<Job> {
  readonly job: Job;
  readonly stop: AbortController;
  readonly ended: Promise<void>;
}

/** Keeps a set of jobs running. Two jobs with the same key never run at once. */
export class Supervisor<Job extends { readonly key: string }> {
  /** A job stays in this map until it has ended, or until the next job with its key is waiting for it. */
  private readonly started = new Map<string, StartedJob<Job>>();

  constructor(private readonly options: SupervisorOptions<Job>) {}

  /** Starts these jobs and stops all others. Resolves when the stopped jobs have ended. */
  async update(jobs: readonly Job[]): Promise<void> {
    const unwanted = [...this.started.values()].filter(({ job }) => !jobs.includes(job));
    for (const { stop } of unwanted) stop.abort();
    for (const job of jobs) {
      const previous = this.started.get(job.key);
      if (!previous || previous.stop.signal.aborted) this.start(job, previous);
    }
    await Promise.all(unwanted.map(async ({ ended }) => ended));
  }

  private start(job: Job, previous: StartedJob<Job> | undefined): void {
    const { run, onError, signal } = this.options;
    const stop = new AbortController();
    const forceStop = new AbortController();
    const stopListening = onAbort([signal], () => stop.abort());
    let deadline: NodeJS.Timeout | undefined;
    onAbort([stop.signal], () => (deadline = setTimeout(() => forceStop.abort(), DRAIN_MS)));
    const runAfterPrevious = async (): Promise<void> => {
      try {
        await previous?.ended;
        if (!stop.signal.aborted) await run(job, { signal: stop.signal, forceStop: forceStop.signal });
      } catch (error) {
        if (!stop.signal.aborted) onError(job, error);
      }
      stop.abort();
      forceStop.abort();
      clearTimeout(deadline);
      stopListening();
      if (this.started.get(job.key)?.stop === stop) this.started.delete(job.key);
    };
    this.started.set(job.key, { job, stop, ended: runAfterPrevious() });
  }
}
