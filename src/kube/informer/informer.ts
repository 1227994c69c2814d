import { onAbort, pause, unlessAborted } from '../abort.js';
import { usageAfterChange, NO_USAGE, type CacheBudget } from './budget.js';
import type { ObjectSelection } from '../client/cluster.js';
import { confirmedRead, type ConfirmedRead } from './confirmed-read.js';
import { ConnectionError, hasCode } from '../errors.js';
import { dedicatedWatch, type WatchStream, type WatchTarget } from './watch-stream.js';
import { ObjectCache, type CacheDelta } from './object-cache.js';
import { keyOf, resourceName, withTypeMeta, type KubeObject, type ObjectName } from '../object.js';
import { latestRevision, olderView, RevisionHistory, type OlderView } from './revision-history.js';
import { selectionPredicate } from '../selector.js';
import type { SharedWatches, WatchSubscriber } from './shared-watches.js';
import type { WatchEvent } from '../client/watch.js';

/** A watch that lasts this long counts as healthy, and resets the backoff. */
const HEALTHY_WATCH_MS = 10_000;
/** A single broken watch is normal. This many in a row put the informer in the `failing` phase. */
const MAX_WATCH_FAILURES = 3;

/** After a failure, the informer stays in the `failing` phase while it retries, and reports each new error. */
export type InformerState =
  | { readonly phase: 'listing' }
  | { readonly phase: 'watching' }
  | { readonly phase: 'failing'; readonly error: unknown };

export interface CacheEvent extends CacheDelta {
  readonly via: 'list' | 'watch';
}

export interface InformerOptions extends WatchTarget, Pick<WatchSubscriber, 'sharedLabelSelector'> {
  /** Applied to each object before it is cached. It must keep the name, namespace, UID and resourceVersion. */
  transform?: (object: KubeObject) => KubeObject;
  /** Awaited before every list. If it throws, the list counts as failed. */
  beforeList?: () => Promise<void>;
  /**
   * Called after the cache is updated, and must not throw. A re-created object is reported as a removal and then an
   * addition. A list reports only the objects that changed, after the whole list is cached. After `observe`, `get` may
   * return a newer version than `after`.
   */
  onChange: (change: CacheEvent) => void;
  onState?: (state: InformerState) => void;
  /** Called before the changes of a list are reported, if that list is older than a revision already seen. */
  onOlderList?: ((view: OlderView) => void) | undefined;
  /** When the returned value changes, the informer forgets its revisions, except those since an out-of-date list. */
  epoch?: (() => string) | undefined;
  /** Watches to share with other informers. If omitted, the informer opens its own watch. */
  watches?: SharedWatches | undefined;
  /**
   * If the budget is exceeded, the informer keeps its cached objects and enters the `failing` phase with a
   * `LimitError`.
   */
  budget?: CacheBudget | undefined;
  pageSize?: number;
}

/** What an `Informer` and an `InformerSet` have in common. */
export type ObjectStore = Omit<Informer, 'clear'>;

/**
 * A cache of one resource, kept current by list and watch.
 *
 * The informer of @kubernetes/client-node is not used. It does not paginate, does not reconnect after a connection
 * reset, does not notice a frozen connection, and reports a re-created object as an update.
 */
export class Informer {
  readonly #options: InformerOptions;
  readonly #selection: ObjectSelection;
  readonly #selects: (object: KubeObject) => boolean;
  #usage = NO_USAGE;
  readonly #cache = new ObjectCache();
  #state: InformerState = { phase: 'listing' };
  #started = false;
  #revisions = new RevisionHistory(undefined);
  /** Controls the current list and its watch. `relist` aborts it, and each list gets a new one. */
  #cycle = new AbortController();

  constructor(options: InformerOptions) {
    const { namespace, labelSelector, fieldSelector, metadataOnly } = options;
    this.#options = options;
    this.#selection = { namespace, labelSelector, fieldSelector, metadataOnly };
    this.#selects = selectionPredicate(this.#selection);
  }

  /** The phase becomes `watching` only after the list's changes are reported and the server has accepted the watch. */
  get state(): InformerState {
    return this.#state;
  }

  /** A description for messages, such as `pods in the host`. */
  get subject(): string {
    return `${resourceName(this.#options.resource)} in ${this.#options.cluster.label}`;
  }

  /** Whether the initial list has completed. */
  get hasSynced(): boolean {
    return this.#cache.version !== undefined;
  }

  /** The revision up to which the cache is current. */
  get revision(): string | undefined {
    return this.#cache.version;
  }

  get size(): number {
    return this.#cache.size;
  }

  get(key: string): KubeObject | undefined {
    return this.#cache.get(key);
  }

  values(): Iterable<KubeObject> {
    return this.#cache.values();
  }

  /** Starts to list and watch. It retries every failure until the signal aborts or the cluster is closed. */
  start(signal: AbortSignal): void {
    if (this.#started) throw new Error('an informer starts only once');
    this.#started = true;
    const running = new AbortController();
    onAbort([signal, this.#options.cluster.closed], (reason) => {
      running.abort(reason);
      this.#cycle.abort(reason);
    });
    void this.#run(running.signal);
  }

  /**
   * Caches an object from the response to a write or read, unless the cache has a newer revision or the selectors
   * exclude the object. Older events and lists do not overwrite it. `onChange` is not called now, but when the watch
   * event for that version arrives.
   */
  observe(object: KubeObject): void {
    this.#history.record(object.metadata.resourceVersion);
    if (this.#cache.isNewerThanCache(object) && this.#selects(object)) {
      this.#cache.observe(this.#transform(withTypeMeta(object, this.#options.resource, this.#selection.metadataOnly)));
    }
  }

  /** Reads one object live, and checks the answer against the cache's revision and `seenRevision`. */
  async readConfirmed(name: ObjectName, seenRevision?: string): Promise<ConfirmedRead> {
    const seen = latestRevision(this.revision, this.get(keyOf(name))?.metadata.resourceVersion, seenRevision);
    const read = await confirmedRead(this.#options, name, { subject: this.subject, seenRevision: seen });
    return { ...read, olderView: this.#history.olderListOf(keyOf(name)) ?? read.olderView };
  }

  /**
   * Forces a new list. The informer leaves the `watching` phase now, and returns to it only after a list that started
   * after this call.
   */
  relist(): void {
    this.#cycle.abort();
    if (this.#state.phase === 'watching') this.#setState({ phase: 'listing' });
  }

  /** Empties the cache of an informer that has been stopped, and reports each object as removed. */
  clear(): void {
    this.#usage = NO_USAGE;
    this.#options.budget?.setUsage(this, NO_USAGE);
    this.#cache.beginList();
    this.#report(this.#cache.replace([], this.#cache.version ?? '0'), 'list');
  }

  get #history(): RevisionHistory {
    const epoch = this.#options.epoch?.();
    if (epoch !== this.#revisions.epoch) this.#revisions = this.#revisions.forEpoch(epoch);
    return this.#revisions;
  }

  async #run(signal: AbortSignal): Promise<void> {
    const stopped = (): boolean => signal.aborted;
    let failedLists = 0;
    let watchFailures = 0;
    while (!stopped()) {
      const cycle = (this.#cycle = new AbortController());
      const cycleSignal = cycle.signal;
      let delayMs: number;
      try {
        const watchStream = await this.#subscribe(cycleSignal);
        await this.#list(signal);
        failedLists = 0;
        const { error, accepted, lastedMs } = await this.#watch(watchStream, cycleSignal);
        if (stopped()) return;
        watchFailures = lastedMs >= HEALTHY_WATCH_MS ? 1 : watchFailures + 1;
        const isExpected = hasCode(error, 410) || (accepted && error instanceof ConnectionError);
        if (!cycleSignal.aborted && (!isExpected || watchFailures >= MAX_WATCH_FAILURES))
          this.#setState({ phase: 'failing', error });
        else if (this.#state.phase === 'watching') this.#setState({ phase: 'listing' });
        delayMs = relistDelayMs(watchFailures, cycleSignal.aborted || isConnectionRefused(error));
      } catch (error) {
        if (stopped()) return;
        if (error !== cycleSignal.reason) this.#setState({ phase: 'failing', error });
        delayMs = relistDelayMs(++failedLists, isConnectionRefused(error));
      }
      cycle.abort();
      await pause(delayMs, signal).catch(() => undefined);
    }
  }

  async #subscribe(signal: AbortSignal): Promise<WatchStream> {
    const { watches } = this.#options;
    const hasCached = (key: string): boolean => this.get(key) !== undefined;
    return watches ? watches.subscribe({ ...this.#options, hasCached }, signal) : dedicatedWatch(this.#options, signal);
  }

  async #list(signal: AbortSignal): Promise<void> {
    const { cluster, resource, beforeList, budget, pageSize } = this.#options;
    if (beforeList) await unlessAborted(beforeList(), signal);
    this.#cache.beginList();
    const { highest, epoch } = this.#history;
    let usage = NO_USAGE;
    const transform = (listed: KubeObject): KubeObject => {
      const object = this.#transform(listed);
      if (!budget) return object;
      usage = usageAfterChange(usage, undefined, object);
      const { objects, bytes } = this.#usage;
      budget.setUsage(this, { objects: Math.max(objects, usage.objects), bytes: Math.max(bytes, usage.bytes) });
      return object;
    };
    try {
      const list = await cluster.listWithVersion(resource, { ...this.#selection, transform, pageSize, signal });
      signal.throwIfAborted();
      if (list.resourceVersion === '') {
        throw new ConnectionError(
          cluster,
          'EBADANSWER',
          `the list of ${resourceName(resource)} has no resourceVersion`,
        );
      }
      // If pagination restarted, some objects were counted twice, so count again.
      const isExact = !budget || usage.objects === list.items.length;
      this.#usage = isExact
        ? usage
        : list.items.reduce((sum, item) => usageAfterChange(sum, undefined, item), NO_USAGE);
      const deltas = this.#cache.replace(list.items, list.resourceVersion);
      const older = epoch === this.#history.epoch ? olderView(this.subject, highest, list.resourceVersion) : undefined;
      this.#history.record(list.resourceVersion);
      this.#history.recordList(
        deltas.flatMap(({ before }) => (before ? keyOf(before.metadata) : [])),
        older,
      );
      if (older) this.#options.onOlderList?.(older);
      this.#report(deltas, 'list');
    } finally {
      budget?.setUsage(this, this.#usage);
    }
  }

  /** Applies watch events until the watch fails and a new list is needed. */
  async #watch(
    watchStream: WatchStream,
    cycleSignal: AbortSignal,
  ): Promise<{ error: unknown; accepted: boolean; lastedMs: number }> {
    let openedAtMs: number | undefined;
    const onOpen = (): void => {
      openedAtMs ??= performance.now();
      if (this.#state.phase !== 'watching' && !cycleSignal.aborted) this.#setState({ phase: 'watching' });
    };
    const onEvent = (event: WatchEvent): void => this.#report(this.#applyEvent(event), 'watch');
    const error = await watchStream(this.#cache.version ?? '', { onOpen, onEvent }).catch((cause: unknown) => cause);
    if (openedAtMs === undefined) return { error, accepted: false, lastedMs: 0 };
    return { error, accepted: true, lastedMs: performance.now() - openedAtMs };
  }

  #applyEvent({ type, object }: WatchEvent): CacheDelta[] {
    const version = object.metadata.resourceVersion ?? '';
    this.#history.record(version);
    if (type === 'BOOKMARK') return this.#cache.advance(version);
    const key = keyOf(object.metadata);
    const after = type === 'DELETED' ? undefined : (this.#cache.observedVersionOf(object) ?? this.#transform(object));
    const { budget } = this.#options;
    if (budget) {
      const usage = usageAfterChange(this.#usage, this.#cache.getFromWatch(key), after);
      budget.setUsage(this, usage);
      this.#usage = usage;
    }
    return this.#cache.apply(key, after, version);
  }

  #transform(object: KubeObject): KubeObject {
    return this.#options.transform?.(object) ?? object;
  }

  #report(deltas: readonly CacheDelta[], via: CacheEvent['via']): void {
    for (const delta of deltas) this.#options.onChange({ via, ...delta });
  }

  #setState(state: InformerState): void {
    this.#state = state;
    this.#options.onState?.(state);
  }
}

function isConnectionRefused(error: unknown): boolean {
  return error instanceof ConnectionError && error.errno === 'ECONNREFUSED';
}

/**
 * Returns the delay before the next list. `isCheap` lowers the cap, for retries that put no load on the server, such
 * as while it refuses connections.
 */
function relistDelayMs(failures: number, isCheap: boolean): number {
  return Math.min(isCheap ? 5_000 : 30_000, 100 * 2 ** (failures - 1)) * (0.5 + Math.random() / 2);
}
