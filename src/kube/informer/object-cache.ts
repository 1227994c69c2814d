import { equal } from '../../json/value.js';
import { keyOf, type KubeObject } from '../object.js';

/**
 * A change to one cached object. An addition has no `before`, and a removal has no `after`. If it has both, they have
 * the same UID.
 */
export interface CacheDelta {
  readonly before?: KubeObject;
  readonly after?: KubeObject;
}

/**
 * An informer's store, in two layers: the objects from lists and watches, and above them newer objects that the caller
 * observed in responses.
 *
 * Deltas describe the lower layer, so each `before` is the `after` of an earlier delta. The exception is an observed
 * object that no list or watch confirms.
 */
export class ObjectCache {
  #fromWatch = new Map<string, KubeObject>();
  /** Observed objects that are newer than the watch. `lists` is the number of lists that had started at that time. */
  readonly #observed = new Map<string, { object: KubeObject; lists: number }>();
  #lists = 0;
  #version: string | undefined;

  /** The resourceVersion of the latest list or watch event. It is `undefined` before the first list. */
  get version(): string | undefined {
    return this.#version;
  }

  get size(): number {
    let size = this.#fromWatch.size;
    for (const key of this.#observed.keys()) if (!this.#fromWatch.has(key)) size++;
    return size;
  }

  get(key: string): KubeObject | undefined {
    return this.#observed.get(key)?.object ?? this.#fromWatch.get(key);
  }

  /** Returns the observed object if it has the same UID and resourceVersion, as for the watch event of our write. */
  observedVersionOf({ metadata }: KubeObject): KubeObject | undefined {
    const observed = this.#observed.get(keyOf(metadata))?.object;
    const isSame = observed?.metadata.resourceVersion === metadata.resourceVersion;
    return isSame && observed?.metadata.uid === metadata.uid ? observed : undefined;
  }

  /** Like `get`, but ignores observed objects. */
  getFromWatch(key: string): KubeObject | undefined {
    return this.#fromWatch.get(key);
  }

  *values(): Iterable<KubeObject> {
    for (const [key, object] of this.#fromWatch) yield this.#observed.get(key)?.object ?? object;
    for (const [key, { object }] of this.#observed) if (!this.#fromWatch.has(key)) yield object;
  }

  /** Whether an object is newer than the latest list or watch event, and newer than any observed version of it. */
  isNewerThanCache({ metadata }: KubeObject): boolean {
    const cached = this.#observed.get(keyOf(metadata))?.object.metadata.resourceVersion;
    return isLater(metadata.resourceVersion, this.#version ?? '0') && isLater(metadata.resourceVersion, cached ?? '0');
  }

  observe(object: KubeObject): void {
    this.#observed.set(keyOf(object.metadata), { object, lists: this.#lists });
  }

  /** Applies one watch event. `after` is undefined for a deletion. */
  apply(key: string, after: KubeObject | undefined, version: string): CacheDelta[] {
    const observed = this.#observed.get(key)?.object;
    const caughtUp = observed !== undefined && !isLater(observed.metadata.resourceVersion, version);
    const before = this.#fromWatch.get(key) ?? (caughtUp && !after ? observed : undefined);
    if (caughtUp) this.#observed.delete(key);
    if (after) this.#fromWatch.set(key, after);
    else this.#fromWatch.delete(key);
    this.#version = version;
    return deltasBetween(before, after);
  }

  /** Applies a bookmark event. */
  advance(version: string): CacheDelta[] {
    this.#version = version;
    return this.#dropObserved(0, new Set());
  }

  /** Call this before sending a list request. The list's response then supersedes every object observed so far. */
  beginList(): void {
    this.#lists++;
  }

  /** Replaces the contents with a complete list. For an unchanged object, the cached instance is kept. */
  replace(items: readonly KubeObject[], version: string): CacheDelta[] {
    const previous = this.#fromWatch;
    const changed = new Set<string>();
    this.#fromWatch = new Map();
    this.#version = version;
    for (const item of items) {
      const key = keyOf(item.metadata);
      const cached = previous.get(key);
      // Compare the contents, because a server that was restored from a backup reuses resourceVersions.
      const same = cached !== undefined && equal(cached, item);
      this.#fromWatch.set(key, same ? cached : item);
      if (!same) changed.add(key);
    }
    for (const key of previous.keys()) if (!this.#fromWatch.has(key)) changed.add(key);
    const found = [...changed].flatMap((key) => deltasBetween(previous.get(key), this.#fromWatch.get(key)));
    return found.concat(this.#dropObserved(this.#lists, changed));
  }

  /**
   * Drops the observed objects that the watch has caught up with. It also drops those that were observed before the
   * given list started, because a wiped server restarts its resourceVersions from a low number.
   */
  #dropObserved(beforeList: number, reported: ReadonlySet<string>): CacheDelta[] {
    const found: CacheDelta[] = [];
    for (const [key, { object, lists }] of this.#observed) {
      if (lists >= beforeList && isLater(object.metadata.resourceVersion, this.#version)) continue;
      this.#observed.delete(key);
      const streamed = this.#fromWatch.get(key);
      if (!reported.has(key) && !equal(object, streamed)) found.push(...deltasBetween(object, streamed));
    }
    return found;
  }
}

function deltasBetween(before: KubeObject | undefined, after: KubeObject | undefined): CacheDelta[] {
  if (before && after)
    return before.metadata.uid === after.metadata.uid ? [{ before, after }] : [{ before }, { after }];
  if (before) return [{ before }];
  return after ? [{ after }] : [];
}

/**
 * Whether resourceVersion `a` is later than `b`. They are decimal numbers of any length; for other text it returns
 * false.
 */
export function isLater(a = '', b = ''): boolean {
  if (!/^\d+$/.test(a) || !/^\d+$/.test(b)) return false;
  return a.length === b.length ? a > b : a.length > b.length;
}
