import { reusableProblems } from '../converge/decide/problems.js';
import type { WriteRequest, WriteResult } from '../converge/executor.js';
import type { Next, Pass } from '../converge/pipeline.js';
import type { SpecWrite } from '../converge/plan.js';
import { updatesKey, type Problem } from '../converge/record/record.js';
import type { Delay, PassResult } from '../converge/report/pass-result.js';
import { targetKey } from '../converge/target.js';
import type { Answer, Inquiry, Probe } from '../kinds/inquiry.js';
import type { KubeObject, ObjectName } from '../kube/object.js';
import { InformerCacheReader } from './cache/cache-reader.js';
import type { ResourceSyncer } from './cache/resource-syncer.js';
import { lifecycleOf } from './lifecycle/lifecycles.js';
import { describePass } from './pass/identity.js';
import { OtherWrites } from './pass/other-writes.js';
import { SourceAndCopy } from './pass/source-and-copy.js';
import { plan, type MirrorPlan } from './plan.js';
import { Collector } from './planning/collector.js';
import { isDeleteStillRight } from './planning/confirm-delete.js';
import { hasStaleCopy, type Snapshot } from './snapshot.js';
import type { TenantContext } from './tenant-context.js';
import type { Write } from './write.js';

type PlannedWrite = SpecWrite | Write;

/** One turn of one source and its copy in the pipeline: it takes the snapshots, and keeps what each write did. */
export class MirrorPass implements Pass<Snapshot, PlannedWrite, MirrorPlan> {
  readonly objects: SourceAndCopy;
  /** What the latest plan was made from. */
  lastSnapshot: Snapshot | undefined;
  private plans = 0;
  private readonly otherWrites: OtherWrites;
  private readonly liveReads = new Map<string, KubeObject | undefined>();
  /** The warnings of the translations that were sent. Later ones leave out what is sent at creation only. */
  private readonly sentWarnings = new Map<string, Problem>();
  private readonly msSinceIssuedToken: number;
  private lastPlan: MirrorPlan | undefined;
  private hasCopyFailed = false;
  private isFinished = true;

  constructor(
    private readonly context: TenantContext,
    syncer: ResourceSyncer,
    name: ObjectName,
    source: KubeObject | undefined,
  ) {
    this.objects = new SourceAndCopy(context, syncer, name, source, (liveSource) => {
      const planned = { action: this.lastPlan?.copyAction, wanted: this.lastPlan?.spec?.state.wanted };
      return this.lastSnapshot !== undefined && isDeleteStillRight(this.lastSnapshot, planned, liveSource);
    });
    this.otherWrites = new OtherWrites(context, this.objects, async () => this.readBoth());
    this.msSinceIssuedToken = context.converge.backoff.msSinceIssuedToken(this.objects.key);
  }

  /** Whether nothing is left to do until the source, the copy or a dependency changes. */
  get isComplete(): boolean {
    return this.isFinished && this.lastPlan?.copyAction !== undefined && !this.lastPlan.hasUnstoredWrite;
  }

  /** Call this when `runPass` has returned. */
  finish(isFinished: boolean): void {
    this.isFinished = isFinished;
    this.objects.syncer.releaseIndexKeys(this.objects.name);
  }

  /**
   * Call this when `runPass` has thrown. Returns true if the copy could not be written and the kind has writes for that
   * case. Running the pass again then sends only those.
   */
  fail(): boolean {
    const { syncer, name } = this.objects;
    const wasCopyInSync =
      this.lastPlan?.copyAction && this.lastPlan.writes.every((write) => write.do !== 'applyDecision');
    syncer.releaseIndexKeys(name);
    this.hasCopyFailed = syncer.syncSpec.kind.withoutCopy !== undefined && !wasCopyInSync;
    return this.hasCopyFailed;
  }

  async snapshot(): Promise<Snapshot> {
    const { objects } = this;
    // The cache has such a copy without its content.
    if (objects.syncer.syncSpec.onlyReferenced && objects.spec.live && !objects.hasReadCopy) await objects.readCopy();
    let snapshot = await this.takeSnapshot();
    const { source, syncSpec, brake } = snapshot;
    const mayNeedRead = source && !objects.hasReadBoth && brake.stopReason === undefined;
    if (mayNeedRead && lifecycleOf(syncSpec).needsLiveRead?.(new Collector(snapshot).contextFor(source))) {
      await this.readBoth();
      snapshot = await this.takeSnapshot();
    }
    this.context.syncers.dependencies.clear(objects.key);
    return (this.lastSnapshot = snapshot);
  }

  plan(snapshot: Snapshot): Inquiry<MirrorPlan> {
    this.plans++;
    return plan(snapshot);
  }

  async answer(probe: Probe): Promise<Answer> {
    return this.objects.spec.answer(probe);
  }

  async notePlan(planned: MirrorPlan): Promise<Next> {
    const { reads = [], spec, warnings = [] } = planned;
    this.lastPlan = planned;
    this.objects.spec.namespace ??= planned.copyNamespace;
    if (spec) this.objects.spec.notePlan(spec);
    if (spec?.writes.length) for (const warning of warnings) this.sentWarnings.set(warning.message, warning);
    for (const read of reads) {
      if (read === 'copy') await this.objects.readCopy();
      else if (!this.liveReads.has(targetKey(read.resource, read.name)))
        this.liveReads.set(
          targetKey(read.resource, read.name),
          await this.context.virtual.cluster.get(read.resource, read.name),
        );
    }
    return reads.length > 0 ? 'planAgain' : 'continue';
  }

  async prepare(write: PlannedWrite): Promise<WriteRequest | undefined> {
    return write.do === 'applyDecision' ? this.objects.spec.prepare(write) : this.otherWrites.requestFor(write);
  }

  async noteResult(write: PlannedWrite, result: WriteResult): Promise<Next> {
    if (write.do !== 'applyDecision') return this.otherWrites.noteResult(write, result);
    await this.objects.spec.noteResult(write, result);
    // A token counts as issued only once it is stored. Until then, each retry must request a new one.
    const hasStoredToken = result.is === 'done' && [...this.otherWrites.tokens.values()].some((one) => 'token' in one);
    if (hasStoredToken) this.context.converge.backoff.noteIssuedToken(this.objects.key);
    return 'planAgain';
  }

  expectsObject(write: PlannedWrite | undefined): boolean {
    return write && write.do !== 'applyDecision' ? write.do !== 'requestToken' : this.objects.spec.live !== undefined;
  }

  async readAgain(write: PlannedWrite | undefined): Promise<void> {
    this.liveReads.clear();
    if (write && write.do !== 'applyDecision') await this.readBoth();
    else await this.objects.readCopy();
  }

  /** What the reporter needs. `failure` is given if the pass has ended with an error. */
  result(failure?: Delay): PassResult {
    const { objects, otherWrites, lastPlan } = this;
    const { copyAction, spec, waitsFor, problems = [], partProblems, warnings = [], requeueAfterMs } = lastPlan ?? {};
    const ofSpec = objects.spec.resultToReport(this.isFinished);
    const isLeftAsItIs = copyAction !== undefined && !spec;
    const hasUpdates = partProblems !== undefined && !waitsFor && !failure;
    return {
      ...ofSpec,
      ...describePass(this.context.tenant.name, objects, otherWrites.changes.source),
      live: isLeftAsItIs ? objects.copy : ofSpec.live,
      change: ofSpec.change ?? otherWrites.changes.copy,
      spec: isLeftAsItIs ? { problems, isRemoval: false, wasRefused: false } : ofSpec.spec,
      updates: hasUpdates
        ? { problems: [...otherWrites.problems, ...partProblems], wasRefused: otherWrites.wasRefused }
        : undefined,
      warnings: [...this.sentWarnings.values(), ...warnings.filter(({ message }) => !this.sentWarnings.has(message))],
      delay: failure ?? (waitsFor && { is: 'waiting', reason: waitsFor.reason, requeueAfterMs }),
      requeueAfterMs,
      plans: this.plans,
    };
  }

  /** Returns whether either object has changed. If so, what this pass has done so far may have to be done again. */
  private async readBoth(): Promise<boolean> {
    const { objects, otherWrites } = this;
    const versions = (): string =>
      [objects.source, objects.spec.live].map((one) => one?.metadata.resourceVersion).join();
    const [before, uid] = [versions(), objects.source?.metadata.uid];
    await objects.readBoth();
    if (versions() === before) return false;
    otherWrites.sent.clear();
    if (objects.source?.metadata.uid !== uid) otherWrites.stopped.clear();
    return true;
  }

  private async takeSnapshot(): Promise<Snapshot> {
    const { tenant, rules, syncers, brake, converge } = this.context;
    const { record, backoff, retry, mode } = converge;
    const spec = await this.objects.spec.snapshot();
    const { syncer, name, key, source, copy, hasReadCopy, brakeReason } = this.objects;
    const { syncSpec } = syncer;
    const { sent, stopped, tokens } = this.otherWrites;
    const cachedCopy = copy ? undefined : syncers.copyOf(syncer, name);
    const retriesRefusals = retry !== undefined || backoff.isRetryDue(updatesKey(key));
    const canRename = rules.replaceRules.some(({ strategy }) => strategy === 'create-first');
    return {
      tenant,
      rules,
      syncSpec,
      isDryRun: mode === 'plan',
      nowMs: Date.now(),
      name,
      source,
      copy,
      spec,
      history: {
        deletedCopy: source && syncer.tombstones.deletedCopyOf(source),
        isDeletionUnseen:
          hasReadCopy && cachedCopy !== undefined && !hasStaleCopy({ copy: cachedCopy, source, name, syncSpec }),
        formerTenants: record.state.formerTenants ?? [],
        msSinceIssuedToken: this.msSinceIssuedToken,
      },
      brake: { holdReason: brakeReason, stopReason: brake.stopsAllWrites ? (brake.reason ?? '') : undefined },
      record: {
        problems: record.state.verdicts[key] ?? [],
        refusedWrites: retriesRefusals ? [] : reusableProblems(record, updatesKey(key), mode),
        unstored: record.state.unstored,
        revisionsResetAt: record.state.revisionsResetAt,
      },
      hostCopyBytes: syncers.hostCopies.total.bytes,
      waitedMs: backoff.dependencyWaitMs(key),
      progress: { hasReadCopy, hasCopyFailed: this.hasCopyFailed, liveReads: this.liveReads, sent, stopped, tokens },
      readCaches: (onUnsynced) =>
        new InformerCacheReader({ tenant, syncers, record, syncer, name, canRename, onUnsynced }),
    };
  }
}
