import { onAbort, pause, unlessAborted } from '../abort.js';
import { exchanged, NO_USAGE, type Budget } from './budget.js';
import type { Selection } from '../client/cluster.js';
import { confirmedRead, type ConfirmedRead } from './confirmed-read.js';
import { ConnectionError, hasCode } from '../errors.js';
import { ownFeed, type Feed, type Watched } from './feed.js';
import { ObjectCache, type Difference } from './object-cache.js';
import { keyOf, resourceName, shaped, type KubeObject, type ObjectName } from '../object.js';
import { latestRevision, olderView, RevisionHistory, type OlderView } from './revision-history.js';
import { selector } from '../selector.js';
import type { SharedWatches, Subscriber } from './shared-watches.js';
import type { WatchEvent } from '../client/watch.js';

/** A watch that lasts this long counts as healthy, and resets the backoff. */
const SOUND_WATCH_MS = 10_000;
/** A single broken watch is normal. This many in a row put the informer in the `failing` phase. */
const TOLERATED_BREAKS = 3;

/** After a failure, the informer stays in the `failing` phase while it retries, and reports each new error. */
export type InformerState =
  | { readonly phase: 'listing' }
  | { readonly phase: 'watching' }
  | { readonly phase: 'failing'; readonly error: unknown };

export interface CacheEvent extends Difference {
  readonly via: 'list' | 'watch';
}

export interface InformerOptions extends Watched, Pick<Subscriber, 'family'> {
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
  /** When the returned value changes, the informer forgets the revisions that it has seen. */
  epoch?: (() => string) | undefined;
  /** Watches to share with other informers. If omitted, the informer opens its own watch. */
  watches?: SharedWatches | undefined;
  /**
   * If the budget is exceeded, the informer keeps its cached objects and enters the `failing` phase with a
   * `LimitError`.
   */
  budget?: Budget | undefined;
  pageSize?: number;
}

/**
 * A cache of one resource, kept current by list and watch.
 *
 * The informer of @kubernetes/client-node is not used. It does not paginate, does not reconnect after a connection
 * reset, does not notice a frozen connection, and reports a re-created object as an update.
 */
export class Informer {
  readonly #options: InformerOptions;
  readonly #selection: Selection;
  readonly #selects: (object: KubeObject) => boolean;
  #usage = NO_USAGE;
  readonly #cache = new ObjectCache();
  #state: InformerState = { phase: 'listing' };
  #started = false;
  #revisions = new RevisionHistory(undefined);
  /** Controls the current list and its watch. `relist` aborts it, and each list gets a new one. */
  #trust = new AbortController();

  constructor(options: InformerOptions) {
    const { namespace, labelSelector, fieldSelector, metadataOnly } = options;
    this.#options = options;
    this.#selection = { namespace, labelSelector, fieldSelector, metadataOnly };
    this.#selects = selector(this.#selection);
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
  get filled(): boolean {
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
      this.#trust.abort(reason);
    });
    void this.#run(running.signal);
  }

  /**
   * Caches an object from the response to a write or read, unless the cache has a newer revision or the selectors
   * exclude the object. Older events and lists do not overwrite it. `onChange` is not called now, but when the watch
   * event for that version arrives.
   */
  observe(object: KubeObject): void {
    this.#history.note(object.metadata.resourceVersion);
    if (this.#cache.isNews(object) && this.#selects(object)) {
      this.#cache.observe(this.#transform(shaped(object, this.#options.resource, this.#selection.metadataOnly)));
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
    this.#trust.abort();
    if (this.#state.phase === 'watching') this.#announce({ phase: 'listing' });
  }

  get #history(): RevisionHistory {
    const epoch = this.#options.epoch?.();
    if (epoch !== this.#revisions.epoch) this.#revisions = new RevisionHistory(epoch);
    return this.#revisions;
  }

  async #run(signal: AbortSignal): Promise<void> {
    const stopped = (): boolean => signal.aborted;
    let failedLists = 0;
    let breaks = 0;
    while (!stopped()) {
      const round = (this.#trust = new AbortController());
      const trust = round.signal;
      let delayMs: number;
      try {
        const feed = await this.#subscribe(trust);
        await this.#list(signal);
        failedLists = 0;
        const { error, accepted, lastedMs } = await this.#follow(feed, trust);
        if (stopped()) return;
        breaks = lastedMs >= SOUND_WATCH_MS ? 1 : breaks + 1;
        const routine = hasCode(error, 410) || (accepted && error instanceof ConnectionError);
        if (!trust.aborted && (!routine || breaks >= TOLERATED_BREAKS)) this.#announce({ phase: 'failing', error });
        else if (this.#state.phase === 'watching') this.#announce({ phase: 'listing' });
        delayMs = backoffMs(breaks, trust.aborted || isRefusal(error));
      } catch (error) {
        if (stopped()) return;
        if (error !== trust.reason) this.#announce({ phase: 'failing', error });
        delayMs = backoffMs(++failedLists, isRefusal(error));
      }
      round.abort();
      await pause(delayMs, signal).catch(() => undefined);
    }
  }

  async #subscribe(signal: AbortSignal): Promise<Feed> {
    const { watches } = this.#options;
    const holds = (key: string): boolean => this.get(key) !== undefined;
    return watches ? watches.join({ ...this.#options, holds }, signal) : ownFeed(this.#options, signal);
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
      usage = exchanged(usage, undefined, object);
      const { objects, bytes } = this.#usage;
      budget.claim(this, { objects: Math.max(objects, usage.objects), bytes: Math.max(bytes, usage.bytes) });
      return object;
    };
    try {
      const list = await cluster.snapshot(resource, { ...this.#selection, transform, pageSize, signal });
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
      this.#usage = isExact ? usage : list.items.reduce((sum, item) => exchanged(sum, undefined, item), NO_USAGE);
      const differences = this.#cache.replace(list.items, list.resourceVersion);
      const older = epoch === this.#history.epoch ? olderView(this.subject, highest, list.resourceVersion) : undefined;
      this.#history.note(list.resourceVersion);
      this.#history.noteList(
        differences.flatMap(({ before }) => (before ? keyOf(before.metadata) : [])),
        older,
      );
      if (older) this.#options.onOlderList?.(older);
      this.#report(differences, 'list');
    } finally {
      budget?.claim(this, this.#usage);
    }
  }

  /** Applies watch events until the watch fails and a new list is needed. */
  async #follow(feed: Feed, trust: AbortSignal): Promise<{ error: unknown; accepted: boolean; lastedMs: number }> {
    let openedAtMs: number | undefined;
    const onOpen = (): void => {
      openedAtMs ??= performance.now();
      if (this.#state.phase !== 'watching' && !trust.aborted) this.#announce({ phase: 'watching' });
    };
    const onEvent = (event: WatchEvent): void => this.#report(this.#take(event), 'watch');
    const error = await feed(this.#cache.version ?? '', { onOpen, onEvent }).catch((cause: unknown) => cause);
    if (openedAtMs === undefined) return { error, accepted: false, lastedMs: 0 };
    return { error, accepted: true, lastedMs: performance.now() - openedAtMs };
  }

  #take({ type, object }: WatchEvent): Difference[] {
    const version = object.metadata.resourceVersion ?? '';
    this.#history.note(version);
    if (type === 'BOOKMARK') return this.#cache.advance(version);
    const key = keyOf(object.metadata);
    const after = type === 'DELETED' ? undefined : this.#transform(object);
    const { budget } = this.#options;
    if (budget) {
      const usage = exchanged(this.#usage, this.#cache.streamed(key), after);
      budget.claim(this, usage);
      this.#usage = usage;
    }
    return this.#cache.apply(key, after, version);
  }

  #transform(object: KubeObject): KubeObject {
    return this.#options.transform?.(object) ?? object;
  }

  #report(differences: readonly Difference[], via: CacheEvent['via']): void {
    for (const difference of differences) this.#options.onChange({ via, ...difference });
  }

  #announce(state: InformerState): void {
    this.#state = state;
    this.#options.onState?.(state);
  }
}

function isRefusal(error: unknown): boolean {
  return error instanceof ConnectionError && error.errno === 'ECONNREFUSED';
}

/**
 * Returns the delay before a retry. `eager` lowers the cap, for retries that put no load on the server, such as while
 * it refuses connections.
 */
function backoffMs(failures: number, eager: boolean): number {
  return Math.min(eager ? 5_000 : 30_000, 100 * 2 ** (failures - 1)) * (0.5 + Math.random() / 2);
}
