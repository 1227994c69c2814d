// `converge` reports what it finds about one object. This file hands the rest to the same reporter: the problems that
// only a bundle can see, failed runs and corrected drift. Each gets its Event before it is recorded, and no second one.
import type { BundleConfig } from '../../config/bundle-schema.js';
import type { ConvergeContext } from '../../converge/context.js';
import { sameProblem, BLOCKING_STATES } from '../../converge/decide/problems.js';
import type { ObjectOutcome, Observer } from '../../converge/observer.js';
import type { Outcome } from '../../converge/outcome.js';
import { BackoffTracker } from '../../converge/backoff-tracker.js';
import { bundleProblemsKey, objectKeyOf, type Problem } from '../../converge/record/record.js';
import type { Runs } from '../../converge/record/runs.js';
import type { RecordStore } from '../../converge/record/store.js';
import { EventRecorder } from '../../converge/report/events.js';
import { recordProblems, reportBundleDrift, reportFailure, reportWarning } from '../../converge/report/reporter.js';
import { equal } from '../../json/value.js';
import { explainError, hasCode } from '../../kube/errors.js';
import type { KubeObject } from '../../kube/object.js';
import { NOT_FOUND_BASIS } from '../apply/applier.js';
import { describeObject } from '../apply/resolve-manifests.js';
import type { RunResults } from '../apply/results.js';
import { eventSubjectOf, type InventoryObject } from '../bundle.js';
import { describeSkippedHooks, isAlreadyReported } from '../hooks/skipped.js';
import {
  correctionOf,
  editRuns,
  repeatsLastRun,
  runsOf,
  withCorrection,
  withRun,
  type FinishedRun,
} from './history.js';
import type { BundlesOptions } from './options.js';

const FAILED_REASON = 'BundleFailed';
const MAX_MESSAGE_LENGTH = 1000;

/** Reports on one bundle of a tenant. In a plan it writes nothing. */
export class BundleReports {
  readonly observer: Observer;
  readonly context: ConvergeContext;
  /** The tenant's `kube-system` Namespace, which gets the Events about the bundle as a whole. */
  kubeSystem: KubeObject | undefined;

  constructor(
    private readonly bundle: BundleConfig,
    private readonly record: RecordStore,
    private readonly options: BundlesOptions,
  ) {
    const { observer, virtual, mode, clock, signal } = options;
    const prefix = `bundle ${bundle.name}: `;
    this.observer = {
      converged: (entry) => observer.converged(entry),
      failed: (message, about) => observer.failed(prefix + message, about),
      warned: (message) => observer.warned(prefix + message),
    };
    const events = new EventRecorder(virtual.client.cluster, {
      messagePrefix: prefix,
      onError: (error) => {
        // A 404 means that the object's namespace does not exist. The Namespace `kube-system` gets an Event about that.
        if (!signal.aborted && !hasCode(error, 404))
          this.observer.warned(`an Event was not written: ${explainError(error)}`);
      },
      retriesUntil: mode === 'run' ? signal : undefined,
    });
    this.context = { mode: mode === 'plan' ? 'plan' : 'execute', record, backoff: new BackoffTracker(clock), events };
  }

  /** Reports what a repair has found. It neither checks CRDs nor waits, so earlier problems of those two kinds stay. */
  async reportRepairProblems(object: InventoryObject, outcome: Outcome): Promise<Problem[]> {
    return this.objectProblems(object, outcome, ({ basis }) => basis !== NOT_FOUND_BASIS);
  }

  /**
   * Reports what a whole pass has found, and drops the problems of objects that the bundle no longer acts on. If the
   * pass skipped the bundle's wait for readiness, the problem from an earlier failed wait stays.
   */
  async reportPassProblems(
    currentKeys: readonly string[],
    results: RunResults,
    wasReadinessChecked: boolean,
  ): Promise<void> {
    const current = new Set(currentKeys);
    const reports = results.all.map(async ({ object, outcome }) => {
      current.add(object.key);
      await this.objectProblems(object, outcome, ({ state }) => !wasReadinessChecked && state === 'stuck');
    });
    // If pruning was only postponed, the objects that have left the manifests keep their problems.
    const isPrunePostponed = this.bundle.prune && !results.allSucceeded;
    const obsolete = Object.keys(this.record.state.verdicts).filter((key) => !current.has(objectKeyOf(key)));
    const removals = (isPrunePostponed ? [] : obsolete).map(async (key) => recordProblems(key, [], this.context));
    await Promise.all([...reports, ...removals]);
    await this.record.writeBatch();
  }

  /** Reports that the drift watch keeps failing to repair an object. Its next successful `converge` clears this. */
  async reportRepairFailed(object: InventoryObject, live: KubeObject | undefined, error: unknown): Promise<void> {
    await reportFailure(object.key, error, this.context, eventSubjectOf(object, live));
  }

  /** Reports the drift that a change has reverted, if there was any. */
  async reportRevertedDrift({ kind, source, outcome: { change, live } }: ObjectOutcome): Promise<void> {
    if (change?.drift === undefined) return;
    const message = `${describeObject(kind, source)}: ${change.drift}; reverted`;
    await reportBundleDrift(this.bundle.name, live, message, this.context);
  }

  /** Reports a write that was made between runs, and counts it in the newest history entry. */
  async reportCorrection(entry: ObjectOutcome): Promise<void> {
    const correction = correctionOf(entry);
    if (!correction || this.context.mode === 'plan') return;
    await this.reportRevertedDrift(entry);
    if (correction.action === 'create') {
      const message = `${correction.object} was missing, and has been created from its manifest`;
      await reportBundleDrift(this.bundle.name, entry.outcome.live, message, this.context);
      this.options.onRecreated?.(entry.kind);
    }
    const at = new Date().toISOString();
    await editRuns(this.record, this.bundle, (runs) => withCorrection(runs, correction, at));
  }

  /** Reports that drift cannot be repaired, because the applied revision cannot be read. The next pass clears this. */
  async reportRepairStopped(error: unknown): Promise<void> {
    if (this.context.mode === 'plan' || this.record.state.runs?.repairError !== undefined) return;
    const repairError = explainError(error).slice(0, MAX_MESSAGE_LENGTH);
    await reportWarning(this.kubeSystem, { reason: FAILED_REASON, message: repairError }, this.context);
    await editRuns(this.record, this.bundle, (runs) => ({ ...runs, repairError }));
  }

  /** Adds a run to the history. A quiet run that only repeats the newest entry is not recorded. */
  async reportRunEnded(finished: FinishedRun, isQuiet: boolean, updates: Partial<Runs>): Promise<void> {
    if (this.context.mode === 'plan') return;
    const { history, accepted } = runsOf(this.record.state, this.bundle);
    const { spec, at, changes, ...details } = finished;
    const { result, reasons, cause = '', changed } = details;
    const isRepeat = repeatsLastRun(history[0], finished);
    // A retry that is still blocked changes nothing, so it must not cause a write to the record.
    const isUncounted = isQuiet || (result === 'blocked' && reasons.join() === 'retry');
    if (isUncounted && changed === 0 && isRepeat && equal(updates.accepted ?? accepted, accepted)) return;
    if (result === 'failed' && !isRepeat) {
      const message = `the run failed: ${cause}`.slice(0, MAX_MESSAGE_LENGTH);
      await reportWarning(this.kubeSystem, { reason: FAILED_REASON, message }, this.context);
    }
    await this.reportSkippedHooks(finished, history);
    await editRuns(this.record, this.bundle, (runs) => withRun({ ...runs, ...updates }, finished));
    this.options.log?.info({ bundle: this.bundle.name, ...details }, `run ${result}: ${reasons.join(', ')}`);
  }

  /** Writes an Event if the skipped Helm hooks differ from those of the last run that read the source. */
  private async reportSkippedHooks({ skippedHooks }: FinishedRun, history: Runs['history']): Promise<void> {
    const last = history.find((entry) => entry.skippedHooks !== undefined || entry.result === 'succeeded');
    if (!skippedHooks || isAlreadyReported(skippedHooks, last?.skippedHooks)) return;
    const message = describeSkippedHooks(skippedHooks).slice(0, MAX_MESSAGE_LENGTH);
    await reportWarning(this.kubeSystem, { reason: 'HooksSkipped', message }, this.context);
  }

  /**
   * Records the problems that `converge` did not find itself: a missing namespace, a CRD that does not fit, or a wait
   * that failed. An earlier one is removed, unless the caller could not check it. Returns the new problems.
   */
  private async objectProblems(
    object: InventoryObject,
    outcome: Outcome,
    isUnchecked: (earlier: Problem) => boolean,
  ): Promise<Problem[]> {
    const { verdicts } = this.record.state;
    const key = bundleProblemsKey(object.key);
    const isIn = (problems: readonly Problem[] | undefined, problem: Problem): boolean =>
      problems?.some((one) => sameProblem(one, problem)) ?? false;
    const found = outcome.problems.filter((one) => BLOCKING_STATES.has(one.state) && !isIn(verdicts[object.key], one));
    const kept = (verdicts[key] ?? []).filter((one) => isUnchecked(one) && !isIn(found, one));
    const lacksNamespace = found.some(({ fields }) => fields.includes('metadata.namespace'));
    const subject = lacksNamespace ? this.kubeSystem : eventSubjectOf(object, outcome.live);
    return recordProblems(key, [...kept, ...found], this.context, subject);
  }
}
