import { onAbort } from '../abort.js';
import { lacksPermission } from '../errors.js';
import { nameOfKey, resourceName, type KubeObject, type ObjectName } from '../object.js';
import type { ConfirmedRead } from './confirmed-read.js';
import { Informer, type InformerOptions, type InformerState, type ObjectStore } from './informer.js';
import { latestRevision } from './revision-history.js';

export interface InformerSetOptions extends Omit<InformerOptions, 'namespace' | 'onState'> {
  /** Returns the cache of the Namespaces that the set follows. */
  readonly namespaces: () => ObjectStore;
  readonly onState: (namespace: string, state: InformerState) => void;
}

interface Member {
  readonly informer: Informer;
  readonly stop: AbortController;
  /** Undefined until the informer is started. */
  state: InformerState | undefined;
  quietUntilMs: number;
}

/**
 * A cache of one resource in several namespaces, with an informer for each, for a client that may not list the resource
 * cluster-wide. `state` and `hasSynced` are those of the list of Namespaces, so that one namespace cannot stall the
 * others. Ask `stateIn` or `hasSyncedIn` before you trust a cache miss.
 */
export class InformerSet implements ObjectStore {
  readonly #options: InformerSetOptions;
  readonly #members = new Map<string, Member>();
  #signal: AbortSignal | undefined;
  /** The highest revision that a removed informer had seen, so that its successor can notice an older view. */
  #removed: { revision: string; epoch: string | undefined } | undefined;

  constructor(options: InformerSetOptions) {
    this.#options = options;
  }

  get state(): InformerState {
    return this.#options.namespaces().state;
  }

  get hasSynced(): boolean {
    return this.#options.namespaces().hasSynced;
  }

  get subject(): string {
    return `${resourceName(this.#options.resource)} in ${this.#options.cluster.label}`;
  }

  get revision(): string {
    return latestRevision(...[...this.#members.values()].map(({ informer }) => informer.revision));
  }

  get size(): number {
    return [...this.#members.values()].reduce((sum, { informer }) => sum + informer.size, 0);
  }

  /** The state of each informer that has been started. */
  get states(): InformerState[] {
    return [...this.#members.values()].flatMap(({ state }) => state ?? []);
  }

  has(namespace: string): boolean {
    return this.#members.has(namespace);
  }

  /** Undefined if the namespace has no informer that has been started. */
  stateIn(namespace: string): InformerState | undefined {
    return this.#members.get(namespace)?.state;
  }

  /** A namespace that is not in the set counts as empty, once the Namespaces have been listed. */
  hasSyncedIn(namespace: string): boolean {
    return this.hasSynced && (this.#members.get(namespace)?.informer.hasSynced ?? true);
  }

  get(key: string): KubeObject | undefined {
    return this.#informerOf(nameOfKey(key))?.get(key);
  }

  *values(): Iterable<KubeObject> {
    for (const { informer } of this.#members.values()) yield* informer.values();
  }

  start(signal: AbortSignal): void {
    this.#signal = signal;
  }

  /** Adds a namespace. It counts as not synced until `startIn` has listed it. */
  add(namespace: string): void {
    const { namespaces, onState, ...options } = this.#options;
    const informer = new Informer({
      ...options,
      namespace,
      onState: (state) => {
        if (member.stop.signal.aborted) return;
        const isEarly =
          state.phase === 'failing' && lacksPermission(state.error) && performance.now() < member.quietUntilMs;
        if (isEarly && member.state?.phase === 'listing') return;
        member.state = state;
        onState(namespace, state);
      },
    });
    const member: Member = { informer, stop: new AbortController(), state: undefined, quietUntilMs: 0 };
    this.#members.set(namespace, member);
  }

  /** Starts a namespace's informer, unless it runs already. A 403 in the first `quietMs` is not reported. */
  startIn(namespace: string, quietMs: number): void {
    const member = this.#members.get(namespace);
    if (!member || member.state || !this.#signal) return;
    member.state = { phase: 'listing' };
    member.quietUntilMs = performance.now() + quietMs;
    const unlink = onAbort([this.#signal], (reason) => member.stop.abort(reason));
    onAbort([member.stop.signal], unlink);
    member.informer.start(member.stop.signal);
  }

  /** Stops a namespace's informer, and reports its objects as removed. */
  remove(namespace: string): void {
    const member = this.#members.get(namespace);
    if (!member) return;
    const revision = latestRevision(this.#removedRevision, member.informer.revision);
    this.#removed = { revision, epoch: this.#options.epoch?.() };
    this.#members.delete(namespace);
    member.stop.abort();
    member.informer.clear();
  }

  observe(object: KubeObject): void {
    this.#informerOf(object.metadata)?.observe(object);
  }

  /** In a namespace that is not in the set, an object is confirmed as absent only if the namespace is absent. */
  async readConfirmed(name: ObjectName, seenRevision?: string): Promise<ConfirmedRead> {
    const informer = this.#informerOf(name);
    if (informer) return informer.readConfirmed(name, latestRevision(seenRevision, this.#removedRevision));
    const read = await this.#options.namespaces().readConfirmed({ name: name.namespace ?? '' });
    return { ...read, object: undefined, isConfirmed: read.isConfirmed && !read.object };
  }

  relist(): void {
    for (const { informer } of this.#members.values()) informer.relist();
  }

  get #removedRevision(): string | undefined {
    return this.#removed?.epoch === this.#options.epoch?.() ? this.#removed?.revision : undefined;
  }

  #informerOf({ namespace = '' }: ObjectName): Informer | undefined {
    return this.#members.get(namespace)?.informer;
  }
}
