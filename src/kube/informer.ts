import { onAbort, pause, unlessAborted } from './abort.js';
import { shaped, type Cluster, type Selection } from './cluster.js';
import { ConnectionError, hasCode } from './errors.js';
import { ObjectCache, type Difference } from './object-cache.js';
import { keyOf, resourceName, type KubeObject, type Resource } from './object.js';
import { selects } from './selector.js';
import type { WatchEvent } from './watch.js';

const WATCH_TIMEOUT_MS = 60_000;
/** A watch that lasts this long was sound, and its end starts the backoff afresh. */
const SOUND_WATCH_MS = 10_000;
/** One broken watch is routine. This many in a row are a failure. */
const TOLERATED_BREAKS = 3;

/** While it retries after a failure it stays `failing`, and announces each new error. */
export type InformerState =
  | { readonly phase: 'listing' }
  | { readonly phase: 'watching' }
  | { readonly phase: 'failing'; readonly error: unknown };

export interface Change extends Difference {
  readonly via: 'list' | 'watch';
}

export interface InformerOptions extends Selection {
  cluster: Cluster;
  resource: Resource;
  /** Applied on the way into the cache. It must keep the name, namespace, UID and resourceVersion. */
  transform?: (object: KubeObject) => KubeObject;
  /** Awaited before every list. A throw counts as a failed list. */
  beforeList?: () => Promise<void>;
  /**
   * Called after the cache is updated, and must not throw. A re-created object is a removal and then an addition. A
   * list reports only real differences, once all of it is in the cache. After `observe`, `get` may be ahead of `after`.
   */
  onChange: (change: Change) => void;
  onState?: (state: InformerState) => void;
  /** How long one watch request lasts, and so about how long a mute connection goes unseen. */
  watchTimeoutMs?: number;
  pageSize?: number;
}

/**
 * A cache of one resource, kept current by list and watch. Only a watch that ran its full time is resumed. After
 * anything else the server may have been wiped or restored, and a watch from a version in its future just hangs.
 */
export class Informer {
  readonly #options: InformerOptions;
  readonly #selection: Selection;
  readonly #cache = new ObjectCache();
  #state: InformerState = { phase: 'listing' };
  #started = false;
  /** Aborted by `relist`. There is a new one for each list. */
  #trust = new AbortController();

  constructor(options: InformerOptions) {
    const { namespace, labelSelector, fieldSelector, metadataOnly } = options;
    this.#options = options;
    this.#selection = { namespace, labelSelector, fieldSelector, metadataOnly };
  }

  /** `watching` comes only after the list's changes are reported, and the server has accepted the watch. */
  get state(): InformerState {
    return this.#state;
  }

  /** For messages: `pods in the host`. */
  get subject(): string {
    return `${resourceName(this.#options.resource)} in ${this.#options.cluster.label}`;
  }

  /** Whether a list has ever completed. */
  get filled(): boolean {
    return this.#cache.version !== undefined;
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

  /** Runs until the signal aborts or the cluster is closed, retrying for ever. */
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
   * Puts the answer of a write or a read into the cache, unless the stream has passed it or would never show it.
   * Older events and lists do not undo it. It reports no change; the watch event for that version still does.
   */
  observe(object: KubeObject): void {
    if (this.#cache.isNews(object) && selects(this.#selection, object)) {
      this.#cache.observe(this.#transform(shaped(object, this.#options.resource, this.#selection.metadataOnly)));
    }
  }

  /** Leaves `watching` at once, and returns to it only after a list that began later than this call. */
  relist(): void {
    this.#trust.abort();
    if (this.#state.phase === 'watching') this.#announce({ phase: 'listing' });
  }

  async #run(signal: AbortSignal): Promise<void> {
    const stopped = (): boolean => signal.aborted;
    let failedLists = 0;
    let breaks = 0;
    while (!stopped()) {
      const trust = (this.#trust = new AbortController()).signal;
      let delayMs: number;
      try {
        await this.#list(signal);
        failedLists = 0;
        const { error, accepted, lastedMs } = await this.#follow(trust);
        if (stopped()) return;
        breaks = lastedMs >= SOUND_WATCH_MS ? 1 : breaks + 1;
        const routine = hasCode(error, 410) || (accepted && error instanceof ConnectionError);
        if (!trust.aborted && (!routine || breaks >= TOLERATED_BREAKS)) this.#announce({ phase: 'failing', error });
        else if (this.#state.phase === 'watching') this.#announce({ phase: 'listing' });
        delayMs = backoffMs(breaks, trust.aborted || isRefusal(error));
      } catch (error) {
        if (stopped()) return;
        this.#announce({ phase: 'failing', error });
        delayMs = backoffMs(++failedLists, isRefusal(error));
      }
      await pause(delayMs, signal).catch(() => undefined);
    }
  }

  async #list(signal: AbortSignal): Promise<void> {
    const { cluster, resource, beforeList, transform, pageSize } = this.#options;
    if (beforeList) await unlessAborted(beforeList(), signal);
    this.#cache.beginList();
    const list = await cluster.snapshot(resource, { ...this.#selection, transform, pageSize, signal });
    signal.throwIfAborted();
    if (list.resourceVersion === '') {
      throw new ConnectionError(cluster, 'EBADANSWER', `the list of ${resourceName(resource)} has no resourceVersion`);
    }
    this.#report(this.#cache.replace(list.items, list.resourceVersion), 'list');
  }

  /** Watches again and again, until something calls for a fresh list. */
  async #follow(signal: AbortSignal): Promise<{ error: unknown; accepted: boolean; lastedMs: number }> {
    const { cluster, resource, watchTimeoutMs = WATCH_TIMEOUT_MS } = this.#options;
    const timeoutSeconds = Math.max(1, Math.round(watchTimeoutMs / 1000));
    let openedAtMs: number | undefined;
    const onOpen = (): void => {
      openedAtMs ??= performance.now();
      if (this.#state.phase !== 'watching' && !signal.aborted) this.#announce({ phase: 'watching' });
    };
    const onEvent = (event: WatchEvent): void => this.#report(this.#take(event), 'watch');
    try {
      for (;;) {
        const sentAtMs = performance.now();
        const resourceVersion = this.#cache.version ?? '';
        await cluster.watch(resource, { ...this.#selection, resourceVersion, timeoutSeconds, signal, onOpen, onEvent });
        if (performance.now() - sentAtMs < timeoutSeconds * 1000 * 0.95) {
          throw new ConnectionError(cluster, 'ECONNRESET', `the watch of ${resourceName(resource)} ended early`);
        }
      }
    } catch (error) {
      if (openedAtMs === undefined) return { error, accepted: false, lastedMs: 0 };
      return { error, accepted: true, lastedMs: performance.now() - openedAtMs };
    }
  }

  #take({ type, object }: WatchEvent): Difference[] {
    const version = object.metadata.resourceVersion ?? '';
    if (type === 'BOOKMARK') return this.#cache.advance(version);
    return this.#cache.apply(keyOf(object.metadata), type === 'DELETED' ? undefined : this.#transform(object), version);
  }

  #transform(object: KubeObject): KubeObject {
    return this.#options.transform?.(object) ?? object;
  }

  #report(differences: readonly Difference[], via: Change['via']): void {
    for (const difference of differences) this.#options.onChange({ ...difference, via });
  }

  #announce(state: InformerState): void {
    this.#state = state;
    this.#options.onState?.(state);
  }
}

function isRefusal(error: unknown): boolean {
  return error instanceof ConnectionError && error.errno === 'ECONNREFUSED';
}

/** A server that refuses connections bears no load from retries, so those may be `eager`. */
function backoffMs(failures: number, eager: boolean): number {
  return Math.min(eager ? 5_000 : 30_000, 100 * 2 ** (failures - 1)) * (0.5 + Math.random() / 2);
}
