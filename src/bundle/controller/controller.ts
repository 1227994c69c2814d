import { backoffMs } from '../../queue/backoff.js';
import type { WorkQueue } from '../../queue/queue.js';
import { countBlockedObjects } from '../../converge/decide/problems.js';
import { watchRecord, type WatchStatus } from '../../converge/record/watch.js';
import { onAbort } from '../../kube/abort.js';
import { explainError } from '../../kube/errors.js';
import { DriftWatch } from './drift-watch.js';
import type { BundlesOptions } from './options.js';
import type { BundleRunner } from './runner.js';
import { haveSameInputs } from './source-reader.js';
import { isUpToDate, decideTrigger, type PollResult, type TriggerDecision } from './trigger.js';

const RETRY = { baseMs: 1_000, capMs: 5 * 60_000 };
const OUTAGE_RETRY = { baseMs: 250, capMs: 30_000 };
/** For this long after a start, a run that failed before the start is retried without sending a write. */
const QUIET_RETRY_AFTER_START_MS = 10 * 60_000;

/** The state of one bundle that the metrics show. */
export interface BundleHealth {
  readonly name: string;
  /** Whether its last run failed, or an error keeps it from running or from repairing drift. */
  readonly isFailed: boolean;
  readonly blockedObjects: number;
  readonly skippedHooks: number;
}

/** Keeps one bundle applied. It schedules polls, resyncs and retries, and watches for drift between runs. */
export class BundleController {
  /** Undefined until the record has been loaded. */
  recordWatch: WatchStatus | undefined;
  private hasReconciled = false;
  private watch: { readonly of: BundleRunner['applied']; readonly drift: DriftWatch } | undefined;
  private readonly dueMs = { poll: 0, resync: Infinity, retry: 0 };
  private runBeforeStart: { readonly number: number | undefined; readonly untilMs: number } | undefined;
  /** The runs in a row that did not succeed. */
  private failures = 0;
  /** The reconciles in a row that threw an error, for example because the record cannot be read. */
  private errors = 0;
  private isWoken = false;
  private endSleep: (() => void) | undefined;

  constructor(
    private readonly runner: BundleRunner,
    private readonly options: BundlesOptions,
    private readonly queue: WorkQueue,
  ) {}

  get isReady(): boolean {
    return this.hasReconciled || this.runner.hasStartedWaiting;
  }

  get health(): BundleHealth {
    const { bundle, record, runs } = this.runner;
    const isFailed = this.errors > 0 || runs.history[0]?.result === 'failed' || runs.repairError !== undefined;
    const skippedHooks = this.runner.skippedHooks?.count ?? 0;
    return { name: bundle.name, isFailed, blockedObjects: countBlockedObjects(record.state), skippedHooks };
  }

  async run(): Promise<void> {
    const { signal, clock } = this.options;
    const isStopped = (): boolean => signal.aborted;
    const stopListening = onAbort([signal], () => this.wake());
    while (!isStopped()) {
      this.isWoken = false;
      try {
        await this.reconcile();
        this.errors = 0;
      } catch (error) {
        if (!isStopped()) this.runner.reports.observer.failed(explainError(error));
        this.errors++;
      }
      this.hasReconciled = true;
      const { errors } = this;
      const dueInMs = Math.min(...Object.values(this.dueMs)) - clock.nowMs();
      const backoff = errors > 0 ? backoffMs(errors, OUTAGE_RETRY) : Infinity;
      await this.sleep(errors > 0 && dueInMs <= 0 ? backoff : Math.min(dueInMs, backoff));
    }
    stopListening();
    await this.stopWatch();
    const { record, reports } = this.runner;
    await record.writeBatch().catch((error: unknown) => reports.observer.failed(explainError(error)));
  }

  private wake(): void {
    this.isWoken = true;
    this.endSleep?.();
  }

  private async sleep(ms: number): Promise<void> {
    if (this.isWoken) return;
    await new Promise<void>((resolve) => {
      const cancel = this.options.clock.after(ms, resolve);
      this.endSleep = (): void => {
        cancel();
        resolve();
      };
    });
  }

  private dueAfter({ ms }: { ms: number }): number {
    return ms > 0 ? this.options.clock.nowMs() + ms : Infinity;
  }

  private async reconcile(): Promise<void> {
    const { runner, dueMs } = this;
    if (!this.recordWatch) await this.load();
    await runner.identifyCluster();
    const nowMs = this.options.clock.nowMs();
    const due = { isResyncDue: dueMs.resync <= nowMs, isRetryDue: dueMs.retry <= nowMs };
    let poll: PollResult = { is: 'notPolled' };
    let trigger = decideTrigger(runner.triggerInput(poll, due));
    if (trigger.is === 'run' ? trigger.revisionToUse === 'newest' : dueMs.poll <= nowMs) {
      poll = await runner.source.poll();
      dueMs.poll = this.dueAfter(runner.bundle.pollInterval);
      trigger = decideTrigger(runner.triggerInput(poll, due));
    }
    if (due.isResyncDue) dueMs.resync = this.dueAfter(runner.bundle.resyncInterval);
    try {
      if (trigger.is === 'run') await this.startRun(trigger, poll);
      await this.ensureDriftWatch();
    } finally {
      this.scheduleRetry();
    }
  }

  /** Loads the record. A start compares every object, so the resync interval begins now. */
  private async load(): Promise<void> {
    const { runner, dueMs } = this;
    await runner.record.load();
    if (runner.bundle.pollInterval.ms === 0) dueMs.poll = Infinity;
    dueMs.resync = this.dueAfter(runner.bundle.resyncInterval);
    this.runBeforeStart = {
      number: runner.runs.history[0]?.number,
      untilMs: this.dueAfter({ ms: QUIET_RETRY_AFTER_START_MS }),
    };
    const { host, signal } = this.options;
    this.recordWatch = watchRecord(runner.record, {
      cluster: host.client.cluster,
      watchTimeoutMs: host.watchTimeoutMs,
      description: `the record of its bundle ${runner.bundle.name}`,
      onChange: () => this.wakeIfRecordChanged(),
      onError: (error) => runner.reports.observer.failed(explainError(error)),
      signal,
    });
  }

  private async startRun(trigger: TriggerDecision & { is: 'run' }, poll: PollResult): Promise<void> {
    const { runner, runBeforeStart, dueMs } = this;
    const isRetry = trigger.reasons.join() === 'retry';
    const failedBeforeStart =
      runBeforeStart !== undefined &&
      runBeforeStart.number === runner.runs.history[0]?.number &&
      this.options.clock.nowMs() < runBeforeStart.untilMs;
    // Keep repairing drift while the source is unreachable.
    if (poll.is !== 'failed') await this.stopWatch();
    await runner.run(trigger, poll, isRetry && failedBeforeStart);
    if (!isRetry) this.failures = 0;
    dueMs.retry = Infinity;
    dueMs.resync = this.dueAfter(runner.bundle.resyncInterval);
  }

  private scheduleRetry(): void {
    const { dueMs } = this;
    if (isUpToDate(this.runner.runs)) {
      this.failures = 0;
      dueMs.retry = Infinity;
    } else if (dueMs.retry === Infinity) {
      dueMs.retry = this.dueAfter({ ms: backoffMs(++this.failures, RETRY) });
    }
  }

  /**
   * Starts the drift watch on the accepted revision. If this process has not applied that revision, it verifies it
   * first.
   */
  private async ensureDriftWatch(): Promise<void> {
    const { runner, queue } = this;
    const { accepted, history } = runner.runs;
    if (accepted?.isUnfinished && history[0]?.result === 'succeeded') {
      // A `vcsync sync` is running. If it does not finish within the timeout, a retry in this process takes over.
      if (this.dueMs.retry === Infinity) this.dueMs.retry = this.dueAfter(runner.bundle.timeout);
      return this.stopWatch();
    }
    if (accepted?.spec !== runner.source.specDigest) return;
    if (accepted.isForOtherCluster) return this.stopWatch();
    if (!haveSameInputs(runner.applied, accepted)) {
      await this.stopWatch();
      await runner.verifyAcceptedRevision();
    }
    const { applied, reports } = runner;
    if (!applied || this.watch?.of === applied) return;
    await this.stopWatch();
    const drift = new DriftWatch(applied, {
      queue,
      reports,
      watchTimeoutMs: this.options.virtual.watchTimeoutMs,
      beforeList: async () => {
        await runner.identifyCluster();
        if (!runner.isNewCluster) return;
        this.wake();
        throw new Error('drift is not repaired until the bundle has run on the new cluster');
      },
      onUnblocked: () => {
        this.dueMs.retry = 0;
        this.wake();
      },
    });
    this.watch = { of: applied, drift };
  }

  private async stopWatch(): Promise<void> {
    await this.watch?.drift.stop();
    this.watch = undefined;
  }

  /** `vcsync trigger` and `vcsync sync` run in other processes, and communicate through the record. */
  private wakeIfRecordChanged(): void {
    const { runs, applied } = this.runner;
    if (runs.asked !== runs.answered || (applied && !haveSameInputs(applied, runs.accepted))) this.wake();
  }
}
