import { LRUCache } from 'lru-cache';
import { textAt } from '../../json/value.js';
import { onAbort, unlessAborted } from '../abort.js';
import type { Cluster, Selection } from '../client/cluster.js';
import { ConnectionError, hasCode } from '../errors.js';
import { ownFeed, type Feed, type Watched } from './feed.js';
import { isLater } from './object-cache.js';
import { apiVersionOf, keyOf, type KubeObject } from '../object.js';
import { selector } from '../selector.js';
import { collectionPath } from '../client/urls.js';
import type { WatchEvent, WatchHandlers } from '../client/watch.js';

/** After a 403, the same watch is not requested again for this long. */
const REFUSAL_LIFE_MS = 600_000;

export interface Subscriber extends Watched {
  /** A wider label selector that matches this subscriber's objects and the corresponding objects of other tenants. */
  readonly family?: string | undefined;
  /** Whether the subscriber's cache has an object with this key. */
  readonly holds: (key: string) => boolean;
}

/**
 * One informer's subscription to a shared watch. It buffers events until it is given the resourceVersion of the
 * informer's list.
 */
class Tap {
  readonly #selects: (object: KubeObject) => boolean;
  readonly #end = new AbortController();
  #early: WatchEvent[] = [];
  #reader: { version: string; handlers: WatchHandlers } | undefined;

  constructor(readonly subscriber: Subscriber) {
    this.#selects = selector(subscriber);
  }

  get ended(): AbortSignal {
    return this.#end.signal;
  }

  end(reason: unknown): void {
    this.#end.abort(reason);
  }

  readonly feed: Feed = async (version, handlers) => {
    handlers.onOpen?.();
    this.#reader = { version, handlers };
    for (const event of this.#early.splice(0)) this.take(event);
    return unlessAborted(new Promise<never>(() => undefined), this.ended);
  };

  take(event: WatchEvent): void {
    if (this.ended.aborted) return;
    if (!this.#reader) {
      this.#early.push(event);
      return;
    }
    const { version, handlers } = this.#reader;
    const { type, object } = event;
    if (!isLater(object.metadata.resourceVersion, version)) return;
    try {
      if (type === 'BOOKMARK' || this.#selects(object)) handlers.onEvent(event);
      // A dedicated watch would also send DELETED for an object that no longer matches the selectors.
      else if (this.subscriber.holds(keyOf(object.metadata))) handlers.onEvent({ type: 'DELETED', object });
    } catch (error) {
      this.end(error);
    }
  }
}

/** One watch on the server, which stays open while it has subscriptions. If it breaks, every subscriber lists again. */
class Stream {
  readonly opened: Promise<void>;
  readonly #end = new AbortController();
  /** The subscriptions, by the namespace that they select. The key is empty for all namespaces. */
  readonly #taps = new Map<string, Set<Tap>>();

  constructor(private readonly watched: Watched) {
    this.opened = new Promise((onOpen, reject) => {
      this.#run(onOpen).catch((error: unknown) => {
        this.#end.abort(error);
        reject(this.ended.reason as Error);
      });
    });
  }

  get ended(): AbortSignal {
    return this.#end.signal;
  }

  add(tap: Tap): void {
    const { namespace = '', resource } = tap.subscriber;
    const key = resource.namespaced ? namespace : '';
    const taps = (this.#taps.get(key) ?? new Set()).add(tap);
    this.#taps.set(key, taps);
    const unlink = onAbort([this.ended], (reason) => tap.end(reason));
    onAbort([tap.ended], () => {
      unlink();
      taps.delete(tap);
      if (taps.size === 0) this.#taps.delete(key);
      if (this.#taps.size === 0) this.#end.abort();
    });
  }

  async #run(onOpen: () => void): Promise<never> {
    const { cluster, resource, namespace, fieldSelector } = this.watched;
    const path = collectionPath(resource, namespace);
    const page = await cluster.request({
      method: 'GET',
      path,
      query: { fieldSelector, limit: '1' },
      signal: this.ended,
      accept: 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json',
    });
    const version = textAt(page, 'metadata', 'resourceVersion');
    if (!version) throw new ConnectionError(cluster, 'EBADANSWER', `the list at ${path} has no resourceVersion`);
    return ownFeed(this.watched, this.ended)(version, { onOpen, onEvent: (event) => this.#spread(event) });
  }

  #spread(event: WatchEvent): void {
    const { namespace } = event.object.metadata;
    const keys = event.type === 'BOOKMARK' ? [...this.#taps.keys()] : ['', ...(namespace ? [namespace] : [])];
    for (const key of keys) for (const tap of this.#taps.get(key) ?? []) tap.take(event);
  }
}

/** Lets several informers share the watches of one cluster. Each informer still makes its own list requests. */
export class SharedWatches {
  readonly #streams = new Map<string, Stream>();
  readonly #refused = new LRUCache<string, true>({ max: 10_000, ttl: REFUSAL_LIFE_MS });

  constructor(private readonly cluster: Cluster) {}

  /**
   * Subscribes to the widest watch that the RBAC permissions allow, until the signal aborts. Start the list after this
   * resolves: the stream then delivers every change that the list does not include.
   */
  async join(subscriber: Subscriber, signal: AbortSignal): Promise<Feed> {
    const { namespace, labelSelector, fieldSelector, family } = subscriber;
    const wider = family === undefined ? [] : [{ labelSelector: family }, { namespace, labelSelector: family }];
    for (const selection of wider) {
      const key = keyFor(subscriber, selection);
      if (this.#refused.has(key)) continue;
      try {
        return await this.#tap(subscriber, selection, signal);
      } catch (error) {
        if (!hasCode(error, 403)) throw error;
        this.#refused.set(key, true);
      }
    }
    return this.#tap(subscriber, { namespace, labelSelector, fieldSelector }, signal);
  }

  async #tap(subscriber: Subscriber, selection: Selection, signal: AbortSignal): Promise<Feed> {
    const { resource, metadataOnly, watchTimeoutMs } = subscriber;
    const key = keyFor(subscriber, selection);
    let stream = this.#streams.get(key);
    if (!stream) {
      stream = new Stream({ ...selection, cluster: this.cluster, resource, metadataOnly, watchTimeoutMs });
      this.#streams.set(key, stream);
      onAbort([stream.ended], () => this.#streams.delete(key));
    }
    const tap = new Tap(subscriber);
    stream.add(tap);
    const unlink = onAbort([signal], (reason) => tap.end(reason));
    onAbort([tap.ended], unlink);
    await unlessAborted(stream.opened, tap.ended);
    return tap.feed;
  }
}

function keyFor({ resource, metadataOnly = false }: Watched, selection: Selection): string {
  const { namespace, labelSelector, fieldSelector } = selection;
  return JSON.stringify([
    apiVersionOf(resource),
    resource.plural,
    metadataOnly,
    namespace,
    labelSelector,
    fieldSelector,
  ]);
}
