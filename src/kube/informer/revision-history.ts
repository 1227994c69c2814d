import { isLater } from './object-cache.js';

/** A server answered from an older etcd revision than one that it had already shown. */
export interface OlderView {
  /** For messages: `pods in the host`. */
  readonly subject: string;
  readonly seenRevision: string;
  /** Absent where the answer had no revision, but lacked an object that it should have had. */
  readonly answeredRevision?: string;
}

export function latestRevision(...revisions: (string | undefined)[]): string {
  return revisions.reduce<string>((latest, one = '') => (isLater(one, latest) ? one : latest), '0');
}

export function olderView(subject: string, seenRevision: string, answeredRevision = ''): OlderView | undefined {
  return isLater(seenRevision, answeredRevision) ? { subject, seenRevision, answeredRevision } : undefined;
}

/** The revisions that one informer has seen. Each resource has its own, since it may be stored in its own etcd. */
export class RevisionHistory {
  highest = '0';
  readonly #changedByOlderList = new Map<string, OlderView>();

  constructor(readonly epoch: string | undefined) {}

  note(revision: string | undefined): void {
    this.highest = latestRevision(this.highest, revision);
  }

  /** Takes the keys of the cached objects that a list changed or removed. `view` is set if the list was an older one. */
  noteList(keys: readonly string[], view: OlderView | undefined): void {
    if (view) for (const key of keys) this.#changedByOlderList.set(key, view);
    else this.#changedByOlderList.clear();
  }

  /** The older list, if any, that has changed or removed this object since the last list that was up to date. */
  olderListOf(key: string): OlderView | undefined {
    return this.#changedByOlderList.get(key);
  }
}
