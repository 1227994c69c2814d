import { reusableProblems } from '../converge/decide/problems.js';
import type { WriteRequest, WriteResult } from '../converge/executor.js';
import type { Next, Pass } from '../converge/pipeline.js';
import type { SpecWrite } from '../converge/plan.js';
import { extraWritesKey, type Problem } from '../converge/record/record.js';
import type { Stall, PassResult } from '../converge/report/pass-result.js';
import { targetKey } from '../converge/target.js';
import type { Answer, Inquiry, Probe } from '../kinds/inquiry.js';
import type { KubeObject, ObjectName } from '../kube/object.js';
import { InformerCacheReader } from './cache/cache-reader.js';
import { dependencyOn } from './cache/dependencies.js';
import type { ResourceSyncer } from './cache/resource-syncer.js';
import { isEqualExceptStatus, type ObjectPair } from './cache/status-only.js';
import { readContents, type NamespaceContents } from './host-namespaces/contents.js';
import type { HostNamespaceState } from './host-namespaces/state.js';
import { lifecycleOf } from './lifecycle/lifecycles.js';
import { describePass } from './pass/identity.js';
import { ExtraWrites } from './pass/extra-writes.js';
import { SourceAndCopy } from './pass/source-and-copy.js';
import { plan, type MirrorPlan } from './plan.js';
import { Collector } from './planning/collector.js';
import { isDeleteStillRight } from './planning/confirm-delete.js';
import type { PodOwnerState } from './pod-owner/secret.js';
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
  private readonly extraWrites: ExtraWrites;
  private readonly liveReads = new Map<string, KubeObject | undefined>();
  /**
   * The warnings of the translations that were sent. A later translation skips the fields that are sent only at
   * creation, so it does not repeat their warnings.
   */
  private readonly sentWarnings = new Map<string, Problem>();
  private readonly msSinceIssuedToken: number;
  private contents: NamespaceContents | undefined;
  private isStateOutdated = false;
  private lastPlan: MirrorPlan | undefined;
  private hasCopyFailed = false;
  private isFinished = true;

  constructor(
    private readonly context: TenantContext,
    syncer: ResourceSyncer,
    name: ObjectName,
    source: KubeObject | undefined,
    /** The source and the copy as an earlier pass left them, if it found the copy in sync. */
    private earlierInSyncPair?: ObjectPair,
  ) {
    this.objects = new SourceAndCopy(context, syncer, name, source, (liveSource) => {
      const planned = { action: this.lastPlan?.copyAction, wanted: this.lastPlan?.copyPlan?.state.wanted };
      return this.lastSnapshot !== undefined && isDeleteStillRight(this.lastSnapshot, planned, liveSource);
    });
    this.extraWrites = new ExtraWrites(context, this.objects, async () => this.readBoth());
    this.msSinceIssuedToken = context.converge.backoff.msSinceIssuedToken(this.objects.key);
  }

  /** Whether nothing is left to do until the source, the copy or a dependency changes. */
  get isComplete(): boolean {
    return this.isFinished && this.lastPlan?.copyAction !== undefined && !this.lastPlan.hasIneffectiveWrite;
  }

  /** The source and the copy that the last plan was made from, if it found the copy in sync. */
  get inSyncPair(): ObjectPair | undefined {
    return this.lastPlan?.isCopyInSync ? this.lastSnapshot : undefined;
  }

  /** Call this when `runPass` has returned. */
  finish(isFinished: boolean): void {
    this.isFinished = isFinished;
    this.objects.syncer.dependents.releaseIndexKeys(this.objects.name);
  }

  /**
   * Call this when `runPass` has thrown. Returns true if the copy could not be written and the kind has writes for that
   * case. Running the pass again then sends only those.
   */
  fail(): boolean {
    const { syncer, name } = this.objects;
    const wasCopyInSync =
      this.lastPlan?.copyAction && this.lastPlan.writes.every((write) => write.do !== 'applyDecision');
    syncer.dependents.releaseIndexKeys(name);
    this.hasCopyFailed = syncer.syncSpec.kind.withoutCopy !== undefined && !wasCopyInSync;
    return this.hasCopyFailed;
  }

  async snapshot(): Promise<Snapshot> {
    const { objects } = this;
    const { hostNamespaces } = this.context.syncers;
    this.isStateOutdated = false;
    const state = objects.hostNamespaceState;
    const mayRead = state.is !== 'unknown';
    if (hostNamespaces && objects.source && mayRead)
      await hostNamespaces.readUserIfNeeded(objects.syncer, objects.copy);
    // If only referenced sources are mirrored, the cache has the copy without its content.
    if (objects.syncer.syncSpec.onlyReferenced && mayRead && objects.copyWriter.live && !objects.hasReadCopy)
      await objects.readCopy();
    if (objects.source && !this.context.brake.stopsAllWrites)
      await this.context.podOwner?.createIfNeeded(objects.syncer.syncSpec.to.resource, objects.copy);
    let snapshot = await this.takeSnapshot();
    const { source, syncSpec, brake } = snapshot;
    const mayNeedRead = source && !objects.hasReadBoth && brake.allWritesHeldReason === undefined && mayRead;
    if (mayNeedRead && lifecycleOf(syncSpec).needsLiveRead?.(new Collector(snapshot).contextFor(source))) {
      await this.readBoth();
      snapshot = await this.takeSnapshot();
    }
    // A plan that skips the translation does not look its dependencies up again, so they must stay.
    if (!snapshot.canSkipTranslation) {
      this.earlierInSyncPair = undefined;
      this.context.syncers.dependencies.clear(objects.key);
    }
    // The namespace's state is fixed here, so that a plan never goes on without the reads that were skipped for it.
    return (this.lastSnapshot = hostNamespaces
      ? { ...snapshot, readHostNamespace: () => this.dependOn(state) }
      : snapshot);
  }

  plan(snapshot: Snapshot): Inquiry<MirrorPlan> {
    this.plans++;
    return plan(snapshot);
  }

  async answer(probe: Probe): Promise<Answer> {
    return this.objects.copyWriter.answer(probe);
  }

  async notePlan(planned: MirrorPlan): Promise<Next> {
    const { reads = [], copyPlan, warnings = [] } = planned;
    if (this.isStateOutdated) return 'planAgain';
    this.lastPlan = planned;
    this.objects.copyWriter.namespace ??= planned.copyNamespace;
    if (copyPlan) this.objects.copyWriter.notePlan(copyPlan);
    if (copyPlan?.writes.length) for (const warning of warnings) this.sentWarnings.set(warning.message, warning);
    for (const read of reads) {
      if (read === 'copy') await this.objects.readCopy();
      else if (read === 'contents') await this.readContents();
      else if (!this.liveReads.has(targetKey(read.resource, read.name)))
        this.liveReads.set(
          targetKey(read.resource, read.name),
          await this.context.virtual.cluster.get(read.resource, read.name),
        );
    }
    return reads.length > 0 ? 'planAgain' : 'continue';
  }

  async prepare(write: PlannedWrite): Promise<WriteRequest | undefined> {
    return write.do === 'applyDecision' ? this.objects.copyWriter.prepare(write) : this.extraWrites.requestFor(write);
  }

  async noteResult(write: PlannedWrite, result: WriteResult): Promise<Next> {
    if (write.do !== 'applyDecision') return this.extraWrites.noteResult(write, result);
    await this.objects.copyWriter.noteResult(write, result);
    // A token counts as issued only once it is stored. Until then, each retry must request a new one.
    const hasStoredToken = result.is === 'done' && [...this.extraWrites.tokens.values()].some((one) => 'token' in one);
    if (hasStoredToken) this.context.converge.backoff.noteIssuedToken(this.objects.key);
    return result.is === 'done' && this.lastPlan?.isCopyWriteLast ? 'continue' : 'planAgain';
  }

  expectsObject(write: PlannedWrite | undefined): boolean {
    return write && write.do !== 'applyDecision'
      ? write.do !== 'requestToken'
      : this.objects.copyWriter.live !== undefined;
  }

  async readAgain(write: PlannedWrite | undefined): Promise<void> {
    this.liveReads.clear();
    this.contents = undefined;
    if (write && write.do !== 'applyDecision') await this.readBoth();
    else await this.objects.readCopy();
  }

  /** What the reporter needs. `failure` is given if the pass has ended with an error. */
  result(failure?: Stall): PassResult {
    const { objects, extraWrites, lastPlan } = this;
    const {
      copyAction,
      copyPlan,
      waitsFor,
      problems = [],
      extraProblems,
      warnings = [],
      requeueAfterMs,
    } = lastPlan ?? {};
    const ofSpec = objects.copyWriter.resultToReport(this.isFinished);
    const isLeftAsItIs = copyAction !== undefined && !copyPlan;
    const hasUpdates = extraProblems !== undefined && !waitsFor && !failure;
    const waitsToDelete = !objects.source && objects.copy !== undefined;
    return {
      plans: this.plans,
      ...ofSpec,
      ...describePass(this.context.tenant.name, objects, extraWrites.changes.source),
      live: isLeftAsItIs ? objects.copy : ofSpec.live,
      change: ofSpec.change ?? extraWrites.changes.copy,
      spec: isLeftAsItIs ? { problems, isRemoval: false, wasRefused: false } : ofSpec.spec,
      extraWrites: hasUpdates
        ? { problems: [...extraWrites.problems, ...extraProblems], wasRefused: extraWrites.wasRefused }
        : undefined,
      warnings: [...this.sentWarnings.values(), ...warnings.filter(({ message }) => !this.sentWarnings.has(message))],
      stall: failure ?? (waitsFor && { is: 'waiting', reason: waitsFor.reason, requeueAfterMs, waitsToDelete }),
      requeueAfterMs,
    };
  }

  /** Returns whether either object has changed. If so, what this pass has done so far may have to be done again. */
  private async readBoth(): Promise<boolean> {
    const { objects, extraWrites } = this;
    const versions = (): string =>
      [objects.source, objects.copyWriter.live].map((one) => one?.metadata.resourceVersion).join();
    const [before, uid] = [versions(), objects.source?.metadata.uid];
    await objects.readBoth();
    if (versions() === before) return false;
    extraWrites.sent.clear();
    if (objects.source?.metadata.uid !== uid) extraWrites.refusedOrHeld.clear();
    return true;
  }

  private async readContents(): Promise<void> {
    const { syncer, copyWriter } = this.objects;
    this.contents = await readContents(syncer.to.cluster, this.context.tenant, copyWriter.name);
  }

  /**
   * Plans the object again when its host namespace leaves this state. If it has already left it, the current plan is
   * discarded.
   */
  private dependOn(state: HostNamespaceState): HostNamespaceState {
    const { hostNamespaces, dependencies } = this.context.syncers;
    const { syncer, name, key, copyWriter } = this.objects;
    const namespace = hostNamespaces?.hostNamespaceOf(syncer, name);
    // The RoleBinding is `ready` also while its informer is denied.
    if (namespace !== undefined && (state.is !== 'ready' || hostNamespaces?.isRoleBindingSyncer(syncer)))
      dependencies.add(key, dependencyOn.hostNamespace(namespace));
    this.isStateOutdated = state.is !== 'ready' && state.is !== this.objects.hostNamespaceState.is;
    if (this.contents) dependencies.add(key, dependencyOn.removalIn(copyWriter.name));
    return state;
  }

  /** Under `hostNamespaces`, each host namespace owns its Pods. That needs no Secret, and so no finalizer. */
  private readPodOwner(): PodOwnerState {
    const { podOwner, syncers } = this.context;
    const { key, copyWriter } = this.objects;
    const { uid, name } = syncers.hostNamespaces?.get(copyWriter.namespace ?? '')?.metadata ?? {};
    if (uid !== undefined) return { is: 'usable', uid, namespace: name };
    return podOwner?.stateFor(key) ?? { is: 'unknown' };
  }

  private async takeSnapshot(): Promise<Snapshot> {
    const { tenant, rules, syncers, brake, converge } = this.context;
    const { record, backoff, retry, mode } = converge;
    const copyState = await this.objects.copyWriter.snapshot();
    const { syncer, name, key, source, copy, hasReadCopy, brakeReason } = this.objects;
    const { syncSpec } = syncer;
    const { sent, refusedOrHeld, tokens } = this.extraWrites;
    const cachedCopy = copy ? undefined : syncers.copyOf(syncer, name);
    const retriesRefusals = retry !== undefined || backoff.isRetryDue(extraWritesKey(key));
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
      copyState,
      canSkipTranslation:
        this.earlierInSyncPair !== undefined &&
        !syncers.dependencies.hasChanged(key) &&
        isEqualExceptStatus(this.earlierInSyncPair, { source, copy }),
      history: {
        deletedCopy: source && syncer.tombstones.deletedCopyOf(source),
        isDeletionUnseen:
          hasReadCopy && cachedCopy !== undefined && !hasStaleCopy({ copy: cachedCopy, source, name, syncSpec }),
        formerTenants: record.state.formerTenants ?? [],
        msSinceIssuedToken: this.msSinceIssuedToken,
        stoppedForSleep: record.state.sleep?.pods[source?.metadata.uid ?? ''],
      },
      brake: {
        reason: brakeReason,
        createHeldReason: source && brake.reasonToHoldFirstCopy(source),
        isAnotherCluster: brake.isAnotherCluster,
        allWritesHeldReason: brake.stopsAllWrites ? (brake.reason ?? '') : undefined,
      },
      record: {
        problems: record.state.verdicts[key] ?? [],
        refusedWrites: retriesRefusals ? [] : reusableProblems(record, extraWritesKey(key), mode),
        unstored: record.state.unstored,
        revisionsResetAt: record.state.revisionsResetAt,
      },
      hostCopyBytes: syncers.hostCopies.total.bytes,
      waitedMs: backoff.dependencyWaitMs(key),
      progress: {
        hasReadCopy,
        hasCopyFailed: this.hasCopyFailed,
        liveReads: this.liveReads,
        contents: this.contents,
        sent,
        refusedOrHeld,
        tokens,
      },
      readPodOwner: () => this.readPodOwner(),
      readCaches: (onUnsynced) =>
        new InformerCacheReader({ tenant, syncers, record, syncer, name, canRename, onUnsynced }),
    };
  }
}
