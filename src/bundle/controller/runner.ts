import PQueue from 'p-queue';
import type { BundleConfig } from '../../config/bundle-schema.js';
import type { ConvergeContext } from '../../converge/converge.js';
import type { Runs, SkippedHooks } from '../../converge/record/runs.js';
import type { RecordStore } from '../../converge/record/store.js';
import { stableJson } from '../../json/text.js';
import { explainError } from '../../kube/errors.js';
import { requireKubeSystem } from '../../kube/namespaces.js';
import type { BundleRun } from '../bundle.js';
import type { AppliedBundle } from './drift-watch.js';
import { BundleReports } from './bundle-reports.js';
import { bundleRecord, editRuns, runsOf, type FinishedRun } from './history.js';
import type { BundlesOptions } from './options.js';
import { addToInventory } from '../apply/inventory.js';
import { ReleaseHooks } from '../hooks/release-hooks.js';
import { skippedHooksOf } from '../hooks/skipped.js';
import { actionOf, keysInUse } from './chart-release.js';
import { loadManifests, type LoadedManifests } from './load-manifests.js';
import { tenantBundleId } from '../ownership-marks.js';
import type { ResolvedManifest } from '../apply/resolve-manifests.js';
import { runBundle } from '../apply/run.js';
import { haveSameInputs, SourceReader, type RenderedSource, type RenderInputs } from './source-reader.js';
import { RevisionReader } from './revision-reader.js';
import { RunSummarizer } from './run-summarizer.js';
import { isUpToDate, type PollResult, type RunReason, type TriggerDecision, type TriggerInput } from './trigger.js';

const CONCURRENCY = 16;

/** Runs one bundle of a tenant. `BundleController` decides when it runs. */
export class BundleRunner {
  readonly record: RecordStore;
  readonly source: SourceReader;
  readonly reports: BundleReports;
  /** The result of the last pass that reached every object. */
  applied: (AppliedBundle & RenderInputs) | undefined;
  isNewCluster = false;
  hasStartedWaiting = false;
  /** The Helm hooks that are skipped in the manifests that were read last. */
  skippedHooks: SkippedHooks | undefined;
  private readonly revisions: RevisionReader;

  constructor(
    readonly bundle: BundleConfig,
    private readonly options: BundlesOptions,
  ) {
    const { host, tenant, env, signal } = options;
    this.record = bundleRecord(host.client.cluster, tenant, bundle, (error) =>
      this.reports.observer.failed(explainError(error)),
    );
    this.source = new SourceReader(bundle, this.record, options.virtual.client.cluster, { env, signal });
    this.reports = new BundleReports(bundle, this.record, options);
    this.revisions = new RevisionReader(bundle, this.record, this.source, options, () => ({
      uid: this.reports.kubeSystem?.metadata.uid,
      isNew: this.isNewCluster,
    }));
  }

  get runs(): Runs {
    return runsOf(this.record.state, this.bundle);
  }

  triggerInput(poll: PollResult, due: Pick<TriggerInput, 'isResyncDue' | 'isRetryDue'>): TriggerInput {
    const { bundle, runs, isNewCluster } = this;
    const followsSource = this.options.mode !== 'run' || bundle.pollInterval.ms > 0;
    return { suspend: bundle.suspend, spec: this.source.specDigest, followsSource, runs, poll, isNewCluster, ...due };
  }

  /**
   * Checks whether the tenant's cluster was replaced. If so, it drops the old inventory, so that nothing is pruned.
   */
  async identifyCluster(): Promise<void> {
    this.reports.kubeSystem = await requireKubeSystem(this.options.virtual.client.cluster);
    const { uid } = this.reports.kubeSystem.metadata;
    if ((this.record.state.identity ?? uid) !== uid) {
      this.isNewCluster = true;
      this.applied = undefined;
      this.reports.observer.warned(
        "the tenant's cluster is another one than before; objects that were applied to the earlier cluster are not pruned",
      );
    }
    if (this.options.mode === 'plan') return;
    await this.record.update((draft) => {
      draft.runs = runsOf(draft, this.bundle);
      if ((draft.identity ?? uid) !== uid) {
        Object.assign(draft, { inventory: {}, verdicts: {}, replacing: {}, replaced: {} });
        delete draft.runs.made;
        delete draft.runs.hooks;
        if (draft.runs.accepted && this.bundle.source.helm) draft.runs.accepted.isForOtherCluster = true;
      }
      draft.identity = uid;
    });
  }

  /**
   * Performs one run. A quiet run does not resend refused writes, and does not count a failure that is already
   * recorded.
   */
  async run(
    { reasons, revisionToUse, requestCount }: TriggerDecision & { is: 'run' },
    poll: PollResult,
    isQuiet: boolean,
  ): Promise<void> {
    const { accepted } = this.runs;
    const summarizer = new RunSummarizer(this.reports.observer);
    const retry = reasons.includes('asked') ? 'all' : isQuiet ? undefined : 'refused';
    let revision =
      revisionToUse === 'accepted' ? accepted?.revision : poll.is === 'succeeded' ? poll.revision : undefined;
    let newlyAccepted: Runs['accepted'];
    let skippedHooks: SkippedHooks | undefined;
    try {
      if (revisionToUse === 'newest' && poll.is === 'failed') throw new Error(poll.cause);
      const rendered =
        revisionToUse === 'accepted'
          ? await this.revisions.readAccepted('run')
          : await this.revisions.readNewest(revision ?? '', requestCount, reasons.includes('asked'));
      const { capabilities } = rendered;
      revision = rendered.revision;
      const loaded = await this.manifestsOf(rendered);
      skippedHooks = this.skippedHooks;
      const run = this.newRun(summarizer, { retry, prune: this.bundle.prune, wait: this.bundle.wait });
      const hooks = this.hooksOf(run, rendered, loaded, requestCount);
      // A retry of the pre hooks needs the same render, or each retry would create objects with new random names.
      this.revisions.awaitingHooks = rendered;
      // Drift is corrected from the accepted revision, so a revision is accepted only after its pre hooks.
      if (await hooks.beforeManifests()) {
        this.revisions.awaitingHooks = undefined;
        newlyAccepted = {
          revision,
          spec: this.source.specDigest,
          asked: requestCount,
          ...(capabilities && { capabilities }),
        };
        if (accepted && !haveSameInputs(accepted, newlyAccepted)) await this.recordRunStart(newlyAccepted);
        if (await this.applyManifests(run, rendered, loaded)) await hooks.afterManifests();
      }
    } catch (error) {
      this.options.signal.throwIfAborted();
      summarizer.failed(explainError(error));
    }
    await Promise.all([...summarizer.changes.values()].map(async (entry) => this.reports.reportRevertedDrift(entry)));
    await this.reports.reportRunEnded({ ...this.finishedRun(reasons, revision, summarizer), skippedHooks }, isQuiet, {
      answered: requestCount,
      ...(newlyAccepted && { accepted: newlyAccepted }),
    });
    this.isNewCluster = false;
  }

  /**
   * Compares every object with the accepted revision. This is not a run: its writes count as corrections, and it adds a
   * history entry only if it fails.
   */
  async verifyAcceptedRevision(): Promise<void> {
    const { bundle, options } = this;
    const isCurrent = isUpToDate(this.runs);
    const summarizer = new RunSummarizer(this.reports.observer);
    const read = async (): Promise<[RenderedSource, LoadedManifests]> => {
      const accepted = await this.revisions.readAccepted('verify');
      return [accepted, await this.manifestsOf(accepted)];
    };
    const [rendered, loaded] = await read().catch(async (error: unknown) => {
      // After a run that did not succeed, that run's history entry has reported the source already.
      if (isCurrent && options.mode === 'run' && !options.signal.aborted) await this.reports.reportRepairStopped(error);
      throw error;
    });
    const [prune, wait] = [bundle.prune && isCurrent, bundle.wait && options.mode !== 'run'];
    await this.applyManifests(this.newRun(summarizer, { retry: undefined, prune, wait }), rendered, loaded);
    if (options.mode === 'plan') return;
    await Promise.all([...summarizer.changes.values()].map(async (entry) => this.reports.reportCorrection(entry)));
    if (isCurrent && summarizer.summary.result !== 'succeeded')
      await this.reports.reportRunEnded(this.finishedRun(['repair'], rendered.revision, summarizer), false, {});
  }

  private async recordRunStart(accepted: NonNullable<Runs['accepted']>): Promise<void> {
    if (this.options.mode === 'plan') return;
    await editRuns(this.record, this.bundle, (runs) => ({ ...runs, accepted: { ...accepted, isUnfinished: true } }));
  }

  private get isPlanForNewCluster(): boolean {
    return this.isNewCluster && this.options.mode === 'plan';
  }

  private hooksOf(run: BundleRun, rendered: RenderedSource, loaded: LoadedManifests, asked: number): ReleaseHooks {
    const { source, namespace } = this.bundle;
    const action = source.helm?.hooks ? actionOf(rendered) : undefined;
    const release = { ...loaded, id: this.revisions.releaseIdOf(rendered.revision), action, namespace };
    return new ReleaseHooks(run, release, { asked, isForced: this.options.retryRefused === true });
  }

  private async manifestsOf(rendered: RenderedSource): Promise<LoadedManifests> {
    const warn = (message: string): void => this.reports.observer.warned(message);
    const loaded = await loadManifests(rendered, this.bundle, this.options, warn, this.record.state.names);
    this.skippedHooks = skippedHooksOf(loaded.hooks.found);
    return loaded;
  }

  private digestOf({ object }: ResolvedManifest): string {
    return this.source.digest(stableJson(object));
  }

  private staysDeleted(manifest: ResolvedManifest): boolean {
    if (this.bundle.onDrift !== 'report' || this.isPlanForNewCluster) return false;
    return this.record.state.runs?.made?.[manifest.key] === this.digestOf(manifest);
  }

  private newRun(
    summarizer: RunSummarizer,
    { retry, prune, wait }: { retry: ConvergeContext['retry']; prune: boolean; wait: boolean },
  ): BundleRun {
    const { tenant, virtual, rules, retryRefused, signal } = this.options;
    const { name, adopt, onDrift, rollOnConfigChange, ignoreFields, timeout } = this.bundle;
    const queue = new PQueue({ concurrency: CONCURRENCY });
    return {
      bundle: {
        id: tenantBundleId(tenant.name, name),
        tenant: tenant.name,
        client: virtual.client,
        rules,
        adopt,
        onDrift,
        rollOnConfigChange,
        wait,
        prune: prune && !this.isPlanForNewCluster,
        timeoutMs: timeout.ms,
        ignoreRules: { ignoreFields, staysDeleted: (manifest) => this.staysDeleted(manifest) },
      },
      context: { ...this.reports.context, retry: retryRefused ? 'all' : retry },
      limit: async (task) =>
        queue.add(async () => {
          signal.throwIfAborted();
          return task();
        }),
      onWait: () => (this.hasStartedWaiting = true),
      observer: summarizer,
      signal,
    };
  }

  /** Returns whether every object has been applied. */
  private async applyManifests(
    run: BundleRun,
    rendered: RenderedSource,
    { manifests, hooks }: LoadedManifests,
  ): Promise<boolean> {
    const { record, reports } = this;
    const { mode, signal } = this.options;
    // A repair may have recreated an object that another process pruned and removed from the inventory.
    if (this.applied) await addToInventory(record, this.applied.manifests);
    this.applied = undefined;
    this.source.setCached(rendered);
    const { applier, results } = await runBundle(run, manifests);
    signal.throwIfAborted();
    this.applied = { run, manifests, applier, revision: rendered.revision, capabilities: rendered.capabilities };
    if (mode === 'plan') return results.allSucceeded;
    await reports.reportPassProblems(
      keysInUse(manifests, hooks, record.state),
      results,
      run.bundle.wait === this.bundle.wait,
    );
    const isMade = (manifest: ResolvedManifest): boolean =>
      this.staysDeleted(manifest) || results.successOf(manifest) !== undefined;
    const made =
      this.bundle.onDrift === 'report'
        ? manifests.filter(isMade).map((one) => [one.key, this.digestOf(one)] as const)
        : [];
    await editRuns(record, this.bundle, ({ made: earlier, repairError, ...runs }) =>
      made.length > 0 ? { ...runs, made: Object.fromEntries(made) } : runs,
    );
    return results.allSucceeded;
  }

  private finishedRun(
    reasons: readonly RunReason[],
    revision: string | undefined,
    summarizer: RunSummarizer,
  ): FinishedRun {
    return {
      reasons: [...reasons],
      revision,
      spec: this.source.specDigest,
      at: new Date().toISOString(),
      ...summarizer.summary,
    };
  }
}
