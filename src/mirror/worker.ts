import type { Clock } from '../queue/clock.js';
import type { Lane, WorkQueue } from '../queue/queue.js';
import type { ObjectOutcome, Observer } from '../converge/entry.js';
import { StaleError } from '../converge/execute.js';
import { unchangedOutcome, type Outcome } from '../converge/outcome.js';
import { recordedKeys } from '../converge/record/record.js';
import { splitTargetKey } from '../converge/target.js';
import { STOPPING } from '../converge/decide/problems.js';
import { textAt } from '../json/value.js';
import { pause } from '../kube/abort.js';
import { LimitError } from '../kube/informer/budget.js';
import { ConnectionError, hasCode, lacksRight } from '../kube/errors.js';
import type { InformerState } from '../kube/informer/informer.js';
import { apiVersionOf, nameOfKey } from '../kube/object.js';
import type { ResourceSyncer, ResourceSyncerOptions, Via } from './cache/resource-syncer.js';
import { ResourceSyncers } from './cache/resource-syncers.js';
import { CacheSyncBarrier } from './cache/sync-barrier.js';
import { Awaiting } from './kind.js';
import { besideKey, Pair } from './pair.js';
import { reconcile } from './reconcile.js';
import { isRedefinition } from './crd-changes.js';
import type { SyncSpec } from './mapping/sync-spec.js';
import type { TenantContext } from './sync-context.js';

export interface WorkerOptions {
  readonly syncSpecs: readonly SyncSpec[];
  readonly connections: ResourceSyncerOptions['connections'];
  /** `run` follows changes for ever. The others go once over what their first lists show, and what follows from that. */
  readonly mode: 'run' | 'sync' | 'plan';
  readonly queue: WorkQueue;
  readonly clock: Clock;
  readonly observer: Observer;
  readonly onLag?: ((ms: number) => void) | undefined;
  /** The routes must be worked out again, by another worker. */
  readonly onOutdated?: (() => void) | undefined;
  readonly fail: (error: unknown, about?: string) => void;
  readonly signal: AbortSignal;
}

/** For `sync` and `plan`, which must end. */
const MAX_ATTEMPTS = 4;
const SETTLE_POLL_MS = 10;
const RECORD_FULL =
  "so many objects are refused or blocked that the tenant's record is full, and further ones get no Event; " +
  'run vcsync status to see them all, and correct or delete some';

/** Takes one tenant's keys from the caches, through the gate and the queue, to `reconcile`. */
export class Worker {
  readonly tenantContext: TenantContext;
  readonly barrier: CacheSyncBarrier;
  readonly lane: Lane;
  /** Keys whose replace or deletion is under way. */
  private readonly waiting = new Set<string>();
  /** Keys that a `sync` could not finish for want of something else, with the reason. */
  private readonly awaiting = new Map<string, string>();
  private isCatchingUp = false;
  private doubts = 0;
  private hasGivenUp = false;
  private wasRecordFull = false;
  private announcedHold: string | undefined;

  constructor(
    shared: Omit<TenantContext, 'syncers'>,
    private readonly options: WorkerOptions,
  ) {
    const { syncSpecs, connections, mode, clock, signal } = options;
    const syncers = new ResourceSyncers(syncSpecs, connections, shared.scope.record, {
      onKey: (key, via, witnessed) => this.onKey(key, via, witnessed),
      onState: (state) => this.onState(state),
    });
    this.tenantContext = { ...shared, syncers };
    this.barrier = new CacheSyncBarrier({
      syncers: syncers.all,
      brake: shared.brake,
      clock,
      signal,
      onOpen: (keys) => this.onOpen(keys),
      onError: (error) => this.doubt(error),
    });
    this.lane = options.queue.lane({
      name: shared.tenant.name,
      work: async (key) => this.work(key),
      groupOf: (key) => nameOfKey(splitTargetKey(key).objectKey).namespace ?? '',
      onError: (key, error, failures) => this.onError(key, error, failures),
      onLag: options.onLag,
      maxAttempts: mode === 'run' ? undefined : MAX_ATTEMPTS,
      signal,
    });
  }

  get isReady(): boolean {
    return (
      this.barrier.isComplete && this.tenantContext.syncers.informers.every(({ state }) => state.phase === 'watching')
    );
  }

  start(): void {
    const { syncers, scope } = this.tenantContext;
    this.wasRecordFull = scope.record.isFull;
    if (this.wasRecordFull) this.options.observer.warned(RECORD_FULL);
    const mark = besideKey('');
    for (const key of recordedKeys(scope.record.state))
      this.barrier.defer(key.endsWith(mark) ? key.slice(0, -mark.length) : key);
    syncers.start(this.options.signal);
    this.barrier.review();
  }

  /** Resolves when nothing is left that one pass can do. */
  async runUntilIdle(): Promise<void> {
    const { lane, barrier } = this;
    const { syncers, scope, brake } = this.tenantContext;
    const isDone = (): boolean =>
      barrier.isSettled &&
      syncers.informers.every(({ state }) => state.phase !== 'listing') &&
      lane.depth + lane.running + lane.retrying + this.waiting.size === 0;
    do {
      await pause(SETTLE_POLL_MS, this.options.signal);
      await lane.idle();
    } while (!isDone() && !this.hasGivenUp);
    for (const { state } of syncers.informers) if (state.phase === 'failing') this.options.fail(state.error);
    for (const [key, reason] of this.awaiting) this.options.fail(new Error(`not done: ${reason}`), key);
    if (scope.mode === 'execute' && brake.isReleased) await barrier.census();
    await this.writeProblems();
  }

  private onKey(key: string, via: Via, witnessed: boolean): void {
    if (via === 'watch' && this.options.mode !== 'run') return;
    if (witnessed) this.barrier.witness(key, true);
    if (via === 'list') this.barrier.defer(key);
    else this.lane.add(key);
  }

  private onState(state: InformerState): void {
    const { mode, fail } = this.options;
    const { brake, events } = this.tenantContext;
    if (state.phase === 'failing' && mode === 'run') {
      const { error } = state;
      fail(error);
      if (error instanceof LimitError && brake.anchor)
        void events.emit(brake.anchor, { type: 'Warning', reason: 'LimitExceeded', message: error.message });
    }
    this.barrier.review();
  }

  private onOpen(keys: readonly string[]): void {
    const { reason } = this.tenantContext.brake;
    if (reason !== undefined && reason !== this.announcedHold) this.options.observer.warned(reason);
    this.announcedHold = reason;
    for (const key of keys) this.lane.add(key);
    if (this.isReady && !this.isCatchingUp) void this.catchUp();
  }

  private async catchUp(): Promise<void> {
    this.isCatchingUp = true;
    await this.lane.idle();
    await this.writeProblems();
    this.isCatchingUp = false;
    if (this.isReady && !this.options.signal.aborted) this.options.observer.caughtUp?.();
  }

  private async writeProblems(): Promise<void> {
    await this.tenantContext.scope.record.writeBatch().catch((error: unknown) => this.options.fail(error));
  }

  /** The pair of a key, where the gate lets it be worked on now. */
  private async admit(syncer: ResourceSyncer, key: string): Promise<Pair | undefined> {
    const { barrier } = this;
    const name = nameOfKey(splitTargetKey(key).objectKey);
    const source = barrier.admits(syncer) ? await syncer.source(name) : undefined;
    const isAbsenceSure = syncer.dependsOnReferences ? barrier.isComplete : barrier.admitsDelete(key);
    const isIgnored = this.tenantContext.brake.stopsAllWrites && syncer.syncSpec.kind.incidental;
    if (!barrier.admits(syncer) || !(source || isAbsenceSure) || isIgnored) return undefined;
    const pair = new Pair(this.tenantContext, syncer, name, source);
    if (pair.copy && syncer.onlyReferenced) await pair.readCopy();
    return pair;
  }

  private async work(key: string): Promise<{ requeueAfterMs?: number } | undefined> {
    const { syncers } = this.tenantContext;
    const { mode } = this.options;
    const syncer = syncers.get(splitTargetKey(key).resource);
    if (!syncer) return undefined;
    this.waiting.delete(key);
    this.awaiting.delete(key);
    const pair = await this.admit(syncer, key);
    if (!pair) {
      this.barrier.defer(key);
      return undefined;
    }
    syncers.dependencies.clear(key);
    const known = pair.copy;
    const outcome = await reconcile(pair).catch((error: unknown): Outcome => {
      if (!(error instanceof Awaiting)) throw error;
      this.barrier.defer(key);
      if (mode === 'sync') this.awaiting.set(key, error.message);
      return {
        ...unchangedOutcome(syncers.copyName(syncer, pair.name).name),
        waiting: error.message,
        requeueAfterMs: error.requeueAfterMs,
      };
    });
    if (mode !== 'plan' && (pair.copy !== known || pair.changes.source || outcome.newProblems.length > 0))
      syncers.noteNews(syncer, pair.name, pair.copy, known);
    if (mode === 'plan' && known && outcome.change && !outcome.problems.some(({ state }) => STOPPING.has(state)))
      syncer.dropReferencesOf(known);
    if (pair.isBehind && mode === 'run') this.lane.add(key);
    this.tellGate(key, outcome);
    this.forgetIfGone(pair, outcome);
    this.report(pair, outcome);
    await this.reportFullRecord();
    if (isRedefinition(pair, outcome)) this.onRedefinition(pair);
    if (mode === 'sync' && outcome.waiting !== undefined && outcome.requeueAfterMs !== undefined) this.waiting.add(key);
    return mode === 'run' || this.waiting.has(key) ? { requeueAfterMs: outcome.requeueAfterMs } : undefined;
  }

  /** A record that was already full at the start gets no second Event. */
  private async reportFullRecord(): Promise<void> {
    const { scope, brake, events } = this.tenantContext;
    const { wasRecordFull } = this;
    this.wasRecordFull = scope.record.isFull;
    if (!scope.record.isFull || wasRecordFull) return;
    this.options.observer.warned(RECORD_FULL);
    if (brake.anchor)
      await events.emit(brake.anchor, { type: 'Warning', reason: 'LimitExceeded', message: RECORD_FULL });
  }

  private onRedefinition({ syncer, source }: Pair): void {
    for (const client of [syncer.from, syncer.to]) client.forgetShapes(textAt(source, 'spec', 'group'));
    this.options.onOutdated?.();
  }

  /** Otherwise every name that has come and gone would keep a timer for its token, and a place at the gate. */
  private forgetIfGone({ key, syncer, source, copy }: Pair, { problems: verdicts, waiting }: Outcome): void {
    if (source || copy || verdicts.length > 0 || waiting !== undefined || !this.barrier.admits(syncer)) return;
    this.barrier.forget(key);
    this.lane.cancelLater(key);
  }

  private tellGate(key: string, { problems: verdicts, change }: Outcome): void {
    if (verdicts.some(({ state }) => state === 'held')) this.barrier.defer(key);
    else this.barrier.witness(key, false);
    if (!this.tenantContext.brake.isReleased || change?.action !== 'delete') return;
    this.barrier.noteCleared(key);
    if (this.lane.depth === 0) this.barrier.review();
  }

  private report({ syncer, name, copy, changes }: Pair, outcome: Outcome): void {
    const { syncSpec } = syncer;
    const entryOf = (
      to: 'host' | 'virtual',
      resource: SyncSpec['to']['resource'],
    ): Pick<ObjectOutcome, 'tenant' | 'direction' | 'apiVersion' | 'kind'> => ({
      tenant: this.tenantContext.tenant.name,
      direction: to === 'host' ? 'toHost' : 'fromHost',
      apiVersion: apiVersionOf(resource),
      kind: resource.kind,
    });
    const target = {
      namespace: (outcome.live ?? copy)?.metadata.namespace ?? syncSpec.naming.options.namespace,
      name: outcome.name,
    };
    const isNews = (outcome.change ?? outcome.waiting ?? outcome.problems[0]) !== undefined;
    const { observer } = this.options;
    if (isNews || (copy && !syncSpec.kind.incidental))
      observer.converged({ ...entryOf(syncSpec.to.side, syncSpec.to.resource), source: name, target, outcome });
    if (changes.source) {
      observer.converged({
        ...entryOf(syncSpec.from.side, syncSpec.kind.resource),
        source: target,
        target: name,
        outcome: { ...unchangedOutcome(name.name), change: changes.source },
      });
    }
  }

  private onError(key: string, error: unknown, failures: number): void {
    const { mode, fail } = this.options;
    const syncer = this.tenantContext.syncers.get(splitTargetKey(key).resource);
    const isLastAttempt = mode !== 'run' && failures >= MAX_ATTEMPTS;
    if (syncer && error instanceof StaleError && error.of === 'source') {
      // Once is a race with the watch. Twice, the cache is wrong.
      const isWrong = failures >= 2 && syncer.sources?.state.phase === 'watching';
      if (!isWrong && !isLastAttempt) return;
      if (isWrong) syncer.sources.relist();
      const list = `the list of ${syncer.syncSpec.kind.resource.plural} in ${syncer.from.cluster.label}`;
      this.doubt(new Error(`${list} disagrees with a live read; nothing is deleted`), isLastAttempt);
    } else if (mode === 'run' ? !(error instanceof StaleError) || failures > 1 : isLastAttempt) {
      const concernsAll = error instanceof ConnectionError || lacksRight(error) || hasCode(error, 401, 404);
      fail(error, concernsAll ? undefined : key);
    }
  }

  /** A cache could not be trusted. `sync` gives up after a few of these, or when one has cost a key its last attempt. */
  private doubt(error: unknown, isFinal = false): void {
    if (this.options.mode !== 'run') {
      if (this.hasGivenUp || (++this.doubts < MAX_ATTEMPTS && !isFinal)) return;
      this.hasGivenUp = true;
    }
    this.options.fail(error);
  }
}
