import { LRUCache } from 'lru-cache';
import { textAt } from '../../json/value.js';
import { onAbort, unlessAborted } from '../abort.js';
import type { Cluster, ObjectSelection } from '../client/cluster.js';
import { ConnectionError, hasCode } from '../errors.js';
import { dedicatedWatch, type WatchStream, type WatchTarget } from './watch-stream.js';
import { isLater } from './object-cache.js';
import { apiVersionOf, keyOf, type KubeObject } from '../object.js';
import { selectionPredicate } from '../selector.js';
import { collectionPath } from '../client/urls.js';
import type { WatchEvent, WatchHandlers } from '../client/watch.js';

/** After a 403, the same watch is not requested again for this long. */
const FORBIDDEN_TTL_MS = 600_000;

export interface WatchSubscriber extends WatchTarget {
  /** A wider label selector that matches this subscriber's objects and the corresponding objects of other tenants. */
  readonly sharedLabelSelector?: string | undefined;
  /** Whether the subscriber's cache has an object with this key. */
  readonly hasCached: (key: string) => boolean;
}

/**
 * One informer's subscription to a shared watch. It buffers events until it is given the resourceVersion of the
 * informer's list.
 */
class Subscription {
  readonly #selects: (object: KubeObject) => boolean;
  readonly #end = new AbortController();
  #buffered: WatchEvent[] = [];
  #reader: { version: string; handlers: WatchHandlers } | undefined;

  constructor(readonly subscriber: WatchSubscriber) {
    this.#selects = selectionPredicate(subscriber);
  }

  get ended(): AbortSignal {
    return this.#end.signal;
  }

  end(reason: unknown): void {
    this.#end.abort(reason);
  }

  readonly watchStream: WatchStream = async (version, handlers) => {
    handlers.onOpen?.();
    this.#reader = { version, handlers };
    for (const event of this.#buffered.splice(0)) this.deliver(event);
    return unlessAborted(new Promise<never>(() => undefined), this.ended);
  };

  deliver(event: WatchEvent): void {
    if (this.ended.aborted) return;
    if (!this.#reader) {
      this.#buffered.push(event);
      return;
    }
    const { version, handlers } = this.#reader;
    const { type, object } = event;
    if (!isLater(object.metadata.resourceVersion, version)) return;
    try {
      if (type === 'BOOKMARK' || this.#selects(object)) handlers.onEvent(event);
      // A dedicated watch would also send DELETED for an object that no longer matches the selectors.
      else if (this.subscriber.hasCached(keyOf(object.metadata))) handlers.onEvent({ type: 'DELETED', object });
    } catch (error) {
      this.end(error);
    }
  }
}

/** One watch on the server, which stays open while it has subscriptions. If it breaks, every subscriber lists again. */
class SharedWatch {
  readonly opened: Promise<void>;
  readonly #end = new AbortController();
  /** The subscriptions, by the namespace that they select. The key is empty for all namespaces. */
  readonly #subscriptions = new Map<string, Set<Subscription>>();

  constructor(private readonly target: WatchTarget) {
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

  add(subscription: Subscription): void {
    const { namespace = '', resource } = subscription.subscriber;
    const key = resource.namespaced ? namespace : '';
    const subscriptions = (this.#subscriptions.get(key) ?? new Set()).add(subscription);
    this.#subscriptions.set(key, subscriptions);
    const unlink = onAbort([this.ended], (reason) => subscription.end(reason));
    onAbort([subscription.ended], () => {
      unlink();
      subscriptions.delete(subscription);
      if (subscriptions.size === 0) this.#subscriptions.delete(key);
      if (this.#subscriptions.size === 0) this.#end.abort();
    });
  }

  async #run(onOpen: () => void): Promise<never> {
    const { cluster, resource, namespace, fieldSelector } = this.target;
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
    return dedicatedWatch(this.target, this.ended)(version, { onOpen, onEvent: (event) => this.#distribute(event) });
  }

  #distribute(event: WatchEvent): void {
    const { namespace } = event.object.metadata;
    const keys = event.type === 'BOOKMARK' ? [...this.#subscriptions.keys()] : ['', ...(namespace ? [namespace] : [])];
    for (const key of keys) for (const subscription of this.#subscriptions.get(key) ?? []) subscription.deliver(event);
  }
}

/** Lets several informers share the watches of one cluster. Each informer still makes its own list requests. */
export class SharedWatches {
  readonly #watches = new Map<string, SharedWatch>();
  readonly #forbidden = new LRUCache<string, true>({ max: 10_000, ttl: FORBIDDEN_TTL_MS });

  constructor(private readonly cluster: Cluster) {}

  /**
   * Subscribes to the widest watch that the RBAC permissions allow, until the signal aborts. Start the list after this
   * resolves: the stream then delivers every change that the list does not include.
   */
  async subscribe(subscriber: WatchSubscriber, signal: AbortSignal): Promise<WatchStream> {
    const { namespace, labelSelector, fieldSelector, sharedLabelSelector } = subscriber;
    const wider =
      sharedLabelSelector === undefined
        ? []
        : [{ labelSelector: sharedLabelSelector }, { namespace, labelSelector: sharedLabelSelector }];
    for (const selection of wider) {
      const key = keyFor(subscriber, selection);
      if (this.#forbidden.has(key)) continue;
      try {
        return await this.#subscribeTo(subscriber, selection, signal);
      } catch (error) {
        if (!hasCode(error, 403)) throw error;
        this.#forbidden.set(key, true);
      }
    }
    return this.#subscribeTo(subscriber, { namespace, labelSelector, fieldSelector }, signal);
  }

  async #subscribeTo(
    subscriber: WatchSubscriber,
    selection: ObjectSelection,
    signal: AbortSignal,
  ): Promise<WatchStream> {
    const { resource, metadataOnly, watchTimeoutMs } = subscriber;
    const key = keyFor(subscriber, selection);
    let watch = this.#watches.get(key);
    if (!watch) {
      watch = new SharedWatch({ ...selection, cluster: this.cluster, resource, metadataOnly, watchTimeoutMs });
      this.#watches.set(key, watch);
      onAbort([watch.ended], () => this.#watches.delete(key));
    }
    const subscription = new Subscription(subscriber);
    watch.add(subscription);
    const unlink = onAbort([signal], (reason) => subscription.end(reason));
    onAbort([subscription.ended], unlink);
    await unlessAborted(watch.opened, subscription.ended);
    return subscription.watchStream;
  }
}

function keyFor({ resource, metadataOnly = false }: WatchTarget, selection: ObjectSelection): string {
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
