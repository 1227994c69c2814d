import type { Observer } from '../converge/observer.js';
import type { Outcome } from '../converge/outcome.js';
import { runPass } from '../converge/pipeline.js';
import { objectKeyOf, recordedKeys } from '../converge/record/record.js';
import type { Stall } from '../converge/report/pass-result.js';
import { DEPENDENCY_DEADLINE_MS, report, reportNotMirrored } from '../converge/report/reporter.js';
import { splitTargetKey } from '../converge/target.js';
import { textAt } from '../json/value.js';
import { pause } from '../kube/abort.js';
import { explainError } from '../kube/errors.js';
import { LimitError } from '../kube/informer/budget.js';
import type { InformerState } from '../kube/informer/informer.js';
import { nameOfKey, type KubeObject, type ObjectName } from '../kube/object.js';
import type { Clock } from '../queue/clock.js';
import type { WorkQueue } from '../queue/queue.js';
import type { SubQueue } from '../queue/sub-queue.js';
import { PlannedVersions } from './cache/planned-versions.js';
import type { ResourceSyncer, ResourceSyncerOptions } from './cache/resource-syncer.js';
import type { KeyEvent } from './cache/syncer-listener.js';
import { ResourceSyncers } from './cache/resource-syncers.js';
import { CacheSyncBarrier } from './cache/sync-barrier.js';
import { hasCrdChanged } from './crd-changes.js';
import { FailureTracker, MAX_ATTEMPTS } from './failure-tracker.js';
import type { SyncSpec } from './mapping/sync-spec.js';
import { MirrorPass } from './pass.js';
import { notifyDependents } from './pass/dependents.js';
import { PendingKeys } from './pending-keys.js';
import { StoppedPodsPruner } from './stopped-pods.js';
import type { TenantContext } from './tenant-context.js';
import { TenantWarnings } from './tenant/tenant-warnings.js';
import { isNotMirroredKey, NotMirroredObjects } from './not-mirrored/objects.js';

export interface ControllerOptions {
  readonly syncSpecs: readonly SyncSpec[];
  readonly connections: ResourceSyncerOptions['connections'];
  /**
   * `run` follows changes until it is stopped. `sync` and `plan` handle the objects of the first lists, and the changes
   * that their own writes cause.
   */
  readonly mode: 'run' | 'sync' | 'plan';
  readonly queue: WorkQueue;
  readonly clock: Clock;
  readonly observer: Observer;
  readonly onLag?: ((ms: number) => void) | undefined;
  /** Called when the sync specs are out of date, so that the caller must build new ones and a new controller. */
  readonly onOutdated?: ((reason: string) => void) | undefined;
  /** For `vcsync explain`. Every cache is filled as usual, but only some objects are planned. */
  readonly only?: ObjectFilter | undefined;
  readonly fail: (error: unknown, about?: string) => void;
  readonly signal: AbortSignal;
}

export interface ObjectFilter {
  includes(syncSpec: SyncSpec, source: ObjectName): boolean;
  /** Called after each pass, also after one that has failed. */
  onPass(pass: MirrorPass, outcome: Outcome): void;
}

type QueueResult = { readonly requeueAfterMs?: number | undefined } | undefined;

const IDLE_POLL_MS = 10;

/** Takes one tenant's keys from the informers, through the queue, to a pass of the pipeline and then the reporter. */
export class MirrorController {
  readonly context: TenantContext;
  readonly barrier: CacheSyncBarrier;
  readonly subQueue: SubQueue;
  readonly notMirrored: NotMirroredObjects;
  private readonly planned: PlannedVersions;
  private readonly failures: FailureTracker;
  private readonly warnings: TenantWarnings;
  private readonly stoppedPods: StoppedPodsPruner;
  private readonly pending = new PendingKeys();
  private isCatchingUp = false;
  private isRecheckPending = false;

  constructor(
    shared: Omit<TenantContext, 'syncers'>,
    private readonly options: ControllerOptions,
  ) {
    const { syncSpecs, connections, mode, clock, signal } = options;
    const syncers = new ResourceSyncers(shared.tenant, syncSpecs, connections, shared.converge.record, {
      onKey: (key, event) => this.enqueue(key, event),
      onState: (state) => this.onInformerState(state),
    });
    this.context = { ...shared, syncers };
    this.notMirrored = new NotMirroredObjects({
      tenant: shared.tenant,
      virtual: connections.virtual,
      record: shared.converge.record,
      onKey: (key) => this.subQueue.add(key),
      warn: (message) => options.observer.warned(message),
    });
    this.warnings = new TenantWarnings(this.context, options.observer);
    this.stoppedPods = new StoppedPodsPruner(this.context);
    this.planned = new PlannedVersions(syncers, clock);
    this.failures = new FailureTracker(syncers, options);
    this.barrier = new CacheSyncBarrier({
      syncers: syncers.all,
      hostNamespaces: syncers.hostNamespaces,
      brake: shared.brake,
      clock,
      signal,
      onOpen: (keys) => this.onBarrierOpen(keys),
      onError: (error) => this.failures.noteUntrustedCache(error),
    });
    this.subQueue = options.queue.subQueue({
      name: shared.tenant.name,
      work: async (key) => this.reconcile(key),
      groupOf: (key) => nameOfKey(splitTargetKey(key).objectKey).namespace ?? '',
      onError: (key, error, count) => this.failures.note(key, error, count),
      onLag: options.onLag,
      maxAttempts: mode === 'run' ? undefined : MAX_ATTEMPTS,
      signal,
    });
  }

  get isReady(): boolean {
    return this.barrier.isComplete && this.context.syncers.informers.every(({ state }) => state.phase === 'watching');
  }

  start(): void {
    const { syncers, converge } = this.context;
    for (const key of recordedKeys(converge.record.state)) this.barrier.defer(objectKeyOf(key));
    syncers.start(this.options.signal);
    if (!this.options.only) this.notMirrored.start(this.options.signal);
    this.barrier.recheck();
  }

  /** For `sync` and `plan`. Resolves when nothing is left that can be done. */
  async runUntilIdle(): Promise<void> {
    const { subQueue, barrier } = this;
    const { syncers, converge, brake } = this.context;
    const isIdle = (): boolean =>
      barrier.isSettled &&
      !this.notMirrored.isListing &&
      syncers.informers.every(({ state }) => state.phase !== 'listing') &&
      subQueue.depth + subQueue.running + subQueue.retrying === 0 &&
      !this.pending.isPolling;
    do {
      await pause(IDLE_POLL_MS, this.options.signal);
      await subQueue.idle();
    } while (!isIdle() && !this.failures.hasGivenUp);
    for (const { state } of syncers.informers) if (state.phase === 'failing') this.options.fail(state.error);
    for (const error of syncers.hostNamespaces?.errors ?? []) this.options.fail(error);
    for (const [key, reason] of this.pending.waiting) this.options.fail(new Error(`not done: ${reason}`), key);
    if (converge.mode === 'execute' && brake.isReleased) await barrier.checkBrake();
    await this.pruneStoppedPods();
    await this.flushRecord();
  }

  private enqueue(key: string, { via, isSourceChange, mustPlan }: KeyEvent): void {
    if (via === 'watch' && this.options.mode !== 'run') return;
    if (mustPlan || via === 'list') this.planned.force(key);
    // The watch event of our own write needs no place in the queue.
    if (this.planned.upToDate(key) !== undefined) return;
    if (isSourceChange) this.barrier.setSourceChangeSeen(key, true);
    if (via === 'list') this.barrier.defer(key);
    else this.subQueue.add(key);
  }

  /** The queue calls this for one key at a time. */
  private async reconcile(key: string): Promise<QueueResult> {
    const { syncers, converge } = this.context;
    const { resource, objectKey } = splitTargetKey(key);
    const [syncer, name] = [syncers.get(resource), nameOfKey(objectKey)];
    if (isNotMirroredKey(key)) return this.reconcileNotMirrored(key);
    if (!syncer || this.options.only?.includes(syncer.syncSpec, name) === false) return undefined;
    const upToDate = this.planned.upToDate(key);
    if (upToDate) {
      // The event has been dealt with. It must not count later as evidence that a watch saw the source being deleted.
      this.barrier.setSourceChangeSeen(key, false);
      return this.options.mode === 'run' ? upToDate : undefined;
    }
    const inSyncPair = this.planned.inSyncPair(key);
    this.planned.forget(key);
    this.pending.forget(key);

    let pass: MirrorPass | undefined;
    try {
      await converge.record.reloadAfterUnconfirmedWrite();
      const source = this.barrier.admits(syncer) ? await syncer.source(name) : undefined;
      if (!this.mayPlan(syncer, key, source)) return await this.defer(syncer, name);
      pass = new MirrorPass(this.context, syncer, name, source, inSyncPair);
      pass.finish(await runPass(pass));
      this.stoppedPods.notePass(source, pass.objects);
    } catch (error) {
      await this.reportFailure(pass, syncer, name, error);
      throw error;
    }
    const result = pass.result();
    const outcome = await report(result, converge);
    this.failures.noteSuccess(key);
    this.options.only?.onPass(pass, outcome);
    notifyDependents(this.context, pass.objects, result, outcome);
    syncers.hostNamespaces?.noteOutcome(syncer, name, outcome, converge.mode);
    if (hasCrdChanged(this.context, pass.objects, outcome)) this.onCrdChange(pass);
    await this.warnings.checkRecord();
    // While the first lists are worked through, the entries are collected for one write.
    if (!this.isCatchingUp) {
      // A Pod that was deleted by force may have left the cache before its pass, which then does not know its UID.
      if (syncer.syncSpec.kind.lifecycle === 'runOnce' && this.isReady) this.stoppedPods.noteEndedPods();
      await this.stoppedPods.prune();
    }
    return this.schedule(pass, result.stall, outcome);
  }

  /** The queue retries the key. An error in here would only hide the first one, and so is dropped. */
  private async reportFailure(
    pass: MirrorPass | undefined,
    syncer: ResourceSyncer,
    name: ObjectName,
    error: unknown,
  ): Promise<void> {
    if (pass?.fail()) await runPass(pass).catch(() => undefined);
    if (this.options.signal.aborted) return;
    const failed = pass ?? new MirrorPass(this.context, syncer, name, syncer.cachedSource(name));
    const result = failed.result(this.failures.stallFor(syncer.keyOf(name), error));
    const outcome = await report(result, this.context.converge).catch(() => undefined);
    if (outcome) this.options.only?.onPass(failed, outcome);
  }

  /** Like any write, the Event waits until the brake has seen the cluster, and while the brake stops all writes. */
  private async reconcileNotMirrored(key: string): Promise<undefined> {
    const { syncers, brake, converge } = this.context;
    const isOpen = this.barrier.isComplete || syncers.all.some((syncer) => this.barrier.admits(syncer));
    const result = this.notMirrored.resultFor(key);
    this.planned.forget(key);
    if (!isOpen || brake.stopsAllWrites) this.barrier.defer(key);
    else if (result) await reportNotMirrored(result, converge);
    this.failures.noteSuccess(key);
    await this.warnings.checkRecord();
  }

  /** A key without a source may lead to a delete, and so needs more of the caches to have synced. */
  private mayPlan(syncer: ResourceSyncer, key: string, source: KubeObject | undefined): boolean {
    const { barrier } = this;
    if (!barrier.admits(syncer) || (this.context.brake.stopsAllWrites && syncer.syncSpec.isDerived)) return false;
    return source !== undefined || (syncer.dependsOnReferences ? barrier.isComplete : barrier.admitsDelete(key));
  }

  /**
   * Keeps a key until the barrier opens. If the copies cannot be listed, the object is reported as stuck after the
   * deadline.
   */
  private async defer(syncer: ResourceSyncer, name: ObjectName): Promise<QueueResult> {
    const { from, isDerived } = syncer.syncSpec;
    const { state } = syncer.copies;
    const source = syncer.cachedSource(name);
    this.barrier.defer(syncer.keyOf(name));
    this.failures.noteSuccess(syncer.keyOf(name));
    if (this.options.mode !== 'run' || state.phase !== 'failing' || from.side !== 'virtual' || isDerived || !source)
      return undefined;
    const stall = {
      is: 'waiting',
      reason: `the ${syncer.copies.subject} cannot be listed`,
      detail: explainError(state.error),
    } as const;
    const { requeueAfterMs } = await report(
      new MirrorPass(this.context, syncer, name, source).result(stall),
      this.context.converge,
    );
    return { requeueAfterMs };
  }

  private onCrdChange({ objects: { syncer, source } }: MirrorPass): void {
    for (const client of [syncer.from, syncer.to]) client.forgetShapes(textAt(source, 'spec', 'group'));
    this.options.onOutdated?.('a CRD has changed');
  }

  /** Decides when the key is next worked on. */
  private schedule(pass: MirrorPass, stall: Stall | undefined, outcome: Outcome): QueueResult {
    const { barrier, subQueue } = this;
    const { brake, converge } = this.context;
    const { key, syncer, name, source, copy, copyWriter } = pass.objects;
    const { problems, waiting, waitsToDelete, change, requeueAfterMs } = outcome;
    const isHeld = problems.some(({ state }) => state === 'held');
    if (isHeld || stall) barrier.defer(key);
    // While a delete waits, the barrier must remember that a watch saw the source's deletion.
    if (!isHeld && !waitsToDelete) barrier.setSourceChangeSeen(key, false);
    if (brake.isReleased && change?.action === 'delete') {
      barrier.noteOrphanDeleted(key);
      if (subQueue.depth === 0) barrier.recheck();
      else void this.recheckWhenIdle();
    }
    if (source ?? copy) {
      const isUpToDate = pass.isComplete && !isHeld && waiting === undefined;
      const afterWrites = { source, copy: copyWriter.live };
      if (isUpToDate) this.planned.remember(syncer, name, { afterWrites, inSyncPair: pass.inSyncPair, requeueAfterMs });
    } else if (problems.length === 0 && waiting === undefined && barrier.admits(syncer)) {
      // Otherwise every name that has come and gone would keep a timer and a place at the barrier.
      barrier.forget(key);
      subQueue.cancelAddAfter(key);
    }
    if (this.options.mode === 'run') return { requeueAfterMs };
    if (this.options.mode === 'plan') return undefined;
    const isPastDeadline = converge.backoff.dependencyWaitMs(key) >= DEPENDENCY_DEADLINE_MS;
    return { requeueAfterMs: this.pending.note(key, outcome, stall, isPastDeadline) };
  }

  private onInformerState(state: InformerState): void {
    if (state.phase === 'failing' && this.options.mode === 'run') {
      const { error } = state;
      this.options.fail(error);
      if (error instanceof LimitError) void this.warnings.reportLimit(error.message);
    }
    this.barrier.recheck();
  }

  /** A release of the brake ends at a check that finds no orphan, and the last orphan may not be the last key. */
  private async recheckWhenIdle(): Promise<void> {
    if (this.isRecheckPending || this.options.mode !== 'run') return;
    this.isRecheckPending = true;
    await this.subQueue.idle();
    this.isRecheckPending = false;
    this.barrier.recheck();
  }

  private onBarrierOpen(keys: readonly string[]): void {
    this.warnings.checkBrake();
    for (const key of keys) {
      this.planned.force(key);
      this.subQueue.add(key);
    }
    if (this.isReady && !this.isCatchingUp) void this.catchUp();
  }

  private async catchUp(): Promise<void> {
    this.isCatchingUp = true;
    await this.subQueue.idle();
    await this.flushRecord();
    this.isCatchingUp = false;
    await this.pruneStoppedPods();
    if (this.isReady && this.barrier.hasCheckedNamespaces && !this.options.signal.aborted)
      this.options.observer.caughtUp?.();
  }

  private async pruneStoppedPods(): Promise<void> {
    if (this.isReady) this.stoppedPods.noteEndedPods();
    await this.stoppedPods.prune().catch((error: unknown) => this.options.fail(error));
  }

  private async flushRecord(): Promise<void> {
    await this.context.converge.record.writeBatch().catch((error: unknown) => this.options.fail(error));
  }
}
