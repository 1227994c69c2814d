import { equal } from '../../json/value.js';
import { keyOf, type KubeObject } from '../object.js';

/** An addition has no `before`, and a removal no `after`. Where it has both, they have one UID. */
export interface Difference {
  readonly before?: KubeObject;
  readonly after?: KubeObject;
}

/**
 * What lists and watches have shown, and over that what the caller has seen since. Differences describe the first of
 * the two, so each `before` is an earlier `after`, but for an observed object that the stream never confirms.
 */
export class ObjectCache {
  #streamed = new Map<string, KubeObject>();
  /** Answers that are ahead of the stream, each with the number of lists that had begun when it came. */
  readonly #observed = new Map<string, { object: KubeObject; lists: number }>();
  #lists = 0;
  #version: string | undefined;

  /** How far the stream has come; `undefined` before the first list. */
  get version(): string | undefined {
    return this.#version;
  }

  get size(): number {
    let size = this.#streamed.size;
    for (const key of this.#observed.keys()) if (!this.#streamed.has(key)) size++;
    return size;
  }

  get(key: string): KubeObject | undefined {
    return this.#observed.get(key)?.object ?? this.#streamed.get(key);
  }

  /** The same, less what was observed. */
  streamed(key: string): KubeObject | undefined {
    return this.#streamed.get(key);
  }

  *values(): Iterable<KubeObject> {
    for (const [key, object] of this.#streamed) yield this.#observed.get(key)?.object ?? object;
    for (const [key, { object }] of this.#observed) if (!this.#streamed.has(key)) yield object;
  }

  /** Whether this version of an object is newer than the stream and than what is held. */
  isNews({ metadata }: KubeObject): boolean {
    const held = this.#observed.get(keyOf(metadata))?.object.metadata.resourceVersion;
    return isLater(metadata.resourceVersion, this.#version ?? '0') && isLater(metadata.resourceVersion, held ?? '0');
  }

  observe(object: KubeObject): void {
    this.#observed.set(keyOf(object.metadata), { object, lists: this.#lists });
  }

  /** Takes one watch event. `after` is absent for a deletion. */
  apply(key: string, after: KubeObject | undefined, version: string): Difference[] {
    const observed = this.#observed.get(key)?.object;
    const caughtUp = observed !== undefined && !isLater(observed.metadata.resourceVersion, version);
    const before = this.#streamed.get(key) ?? (caughtUp && !after ? observed : undefined);
    if (caughtUp) this.#observed.delete(key);
    if (after) this.#streamed.set(key, after);
    else this.#streamed.delete(key);
    this.#version = version;
    return differences(before, after);
  }

  /** Takes a bookmark. */
  advance(version: string): Difference[] {
    this.#version = version;
    return this.#dropObserved(0, new Set());
  }

  /** Call before sending a list, whose answer is then known to be newer than all that was observed until now. */
  beginList(): void {
    this.#lists++;
  }

  /** Takes a whole list. An object that has not changed keeps its identity. */
  replace(items: readonly KubeObject[], version: string): Difference[] {
    const previous = this.#streamed;
    const changed = new Set<string>();
    this.#streamed = new Map();
    this.#version = version;
    for (const item of items) {
      const key = keyOf(item.metadata);
      const held = previous.get(key);
      // A restored server hands out old versions again, so an equal version proves nothing.
      const same = held !== undefined && equal(held, item);
      this.#streamed.set(key, same ? held : item);
      if (!same) changed.add(key);
    }
    for (const key of previous.keys()) if (!this.#streamed.has(key)) changed.add(key);
    const found = [...changed].flatMap((key) => differences(previous.get(key), this.#streamed.get(key)));
    return found.concat(this.#dropObserved(this.#lists, changed));
  }

  /** Drops what the stream has passed, and what came before a list began: a wiped server's versions start again. */
  #dropObserved(beforeList: number, reported: ReadonlySet<string>): Difference[] {
    const found: Difference[] = [];
    for (const [key, { object, lists }] of this.#observed) {
      if (lists >= beforeList && isLater(object.metadata.resourceVersion, this.#version)) continue;
      this.#observed.delete(key);
      const streamed = this.#streamed.get(key);
      if (!reported.has(key) && !equal(object, streamed)) found.push(...differences(object, streamed));
    }
    return found;
  }
}

function differences(before: KubeObject | undefined, after: KubeObject | undefined): Difference[] {
  if (before && after)
    return before.metadata.uid === after.metadata.uid ? [{ before, after }] : [{ before }, { after }];
  if (before) return [{ before }];
  return after ? [{ after }] : [];
}

/** Versions of one resource are decimal numbers of any length. One that is not is never taken for later. */
export function isLater(a = '', b = ''): boolean {
  if (!/^\d+$/.test(a) || !/^\d+$/.test(b)) return false;
  return a.length === b.length ? a > b : a.length > b.length;
}
