import { isLater } from './object-cache.js';

/** A response came from an older etcd revision than one that the cluster had already returned. */
export interface OlderView {
  /** A description for messages, such as `pods in the host`. */
  readonly subject: string;
  readonly seenRevision: string;
  /** Undefined if the response had no revision, but lacked an object that should have existed. */
  readonly answeredRevision?: string;
}

export function latestRevision(...revisions: (string | undefined)[]): string {
  return revisions.reduce<string>((latest, one = '') => (isLater(one, latest) ? one : latest), '0');
}

export function olderView(subject: string, seenRevision: string, answeredRevision = ''): OlderView | undefined {
  return isLater(seenRevision, answeredRevision) ? { subject, seenRevision, answeredRevision } : undefined;
}

/**
 * The revisions that one informer has seen. Informers do not share them, because each resource may have its own etcd.
 */
export class RevisionHistory {
  highest = '0';
  /** The highest revision since the last out-of-date list. Undefined if there was no such list. */
  #highestSinceOlderList: string | undefined;
  readonly #changedByOlderList = new Map<string, OlderView>();

  constructor(readonly epoch: string | undefined) {}

  record(revision: string | undefined): void {
    this.highest = latestRevision(this.highest, revision);
    this.#highestSinceOlderList &&= latestRevision(this.#highestSinceOlderList, revision);
  }

  /**
   * Starts a new epoch, which accepts that the cluster went back. The revisions that it has reached since then still
   * count, so that going back a second time is noticed.
   */
  forEpoch(epoch: string | undefined): RevisionHistory {
    const next = new RevisionHistory(epoch);
    next.record(this.#highestSinceOlderList);
    return next;
  }

  /**
   * Records the keys of the cached objects that a list changed or removed. `view` is set if the list was out of date.
   */
  recordList(keys: readonly string[], view: OlderView | undefined): void {
    if (view) this.#highestSinceOlderList = view.answeredRevision;
    if (view) for (const key of keys) this.#changedByOlderList.set(key, view);
    else this.#changedByOlderList.clear();
  }

  /** Returns the out-of-date list, if any, that changed or removed this object since the last up-to-date list. */
  olderListOf(key: string): OlderView | undefined {
    return this.#changedByOlderList.get(key);
  }
}
