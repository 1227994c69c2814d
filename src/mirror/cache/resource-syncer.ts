import { liveForm } from '../../converge/decide/cached-form.js';
import type { ClusterClient } from '../../converge/cluster-client.js';
import { targetKey } from '../../converge/target.js';
import type { Budget } from '../../kube/informer/budget.js';
import { Informer, type CacheEvent, type InformerOptions, type InformerState } from '../../kube/informer/informer.js';
import { keyOf, type KubeObject, type ObjectName } from '../../kube/object.js';
import { olderView, type OlderView } from '../../kube/informer/revision-history.js';
import { selects } from '../../kube/selector.js';
import { marksOnly, nameOnly, sourceForm } from './cached-forms.js';
import { Untranslatable } from '../kind.js';
import type { References } from './references.js';
import type { SyncSpec, Side } from '../mapping/sync-spec.js';
import { Tombstones } from './tombstones.js';
import { linked } from '../mapping/translate.js';

export interface ClusterConnection extends Pick<InformerOptions, 'beforeList' | 'watches' | 'budget' | 'epoch'> {
  readonly client: ClusterClient;
  readonly watchTimeoutMs: number;
  /** Called when a list or a read of sources is older than a revision already seen. */
  readonly onOlderView?: (view: OlderView) => void;
}

/** How a change became known. Our own `write` is known before any watch tells of it. */
export type Via = CacheEvent['via'] | 'write';

export interface SyncerListener {
  /** A key has something to do. `witnessed`: its source was seen to change, which no list can vouch for. */
  onKey(key: string, via: Via, witnessed: boolean): void;
  /** Something that a kind may have looked up has changed. */
  onDependencyChange(dependencyKey: string, via: Via): void;
  onState(state: InformerState): void;
}

export interface ResourceSyncerOptions {
  readonly connections: Readonly<Record<Side, ClusterConnection>>;
  readonly references: References;
  /** Counts the cached copies that are on the host. */
  readonly hostCopies: Budget;
  /** The name that the copy of a source has now. */
  readonly copyName: (syncer: ResourceSyncer, source: ObjectName) => ObjectName;
  readonly listener: SyncerListener;
  readonly parent?: ResourceSyncer | undefined;
}

/** The topic under which it is told that a key has gained its first referrer, or lost its last. */
export const referenceDependency = (key: string): string => `referenced ${key}`;

/** The key in `References` for an object that a live copy names, by that object's name on the host. */
export const HOST_REFERENCE_PREFIX = 'host:';

/** A route at work: its sources, their copies, and which of them belong together. */
export class ResourceSyncer {
  readonly from: ClusterClient;
  readonly to: ClusterClient;
  /** Undefined where every source is a stand-in. A companion shares its parent's. */
  readonly sources: Informer | undefined;
  readonly copies: Informer;
  readonly tombstones = new Tombstones();
  /** Sources and copies are then cached without their content, and read when needed. */
  readonly onlyReferenced: boolean;
  /** Where only referenced sources are mirrored, the name of each source by the key that its copy would have. */
  private readonly sourceNameByCopyKey = new Map<string, ObjectName>();
  private readonly companions: ResourceSyncer[] = [];
  /** The UIDs of sources that our own write has removed, until the watch says so too. */
  private readonly gone: Set<string | undefined>;

  constructor(
    readonly syncSpec: SyncSpec,
    private readonly options: ResourceSyncerOptions,
  ) {
    const { kind, config, naming, from, to } = syncSpec;
    const { connections, listener, parent } = options;
    const on = (
      side: Side,
    ): Omit<ClusterConnection, 'client'> & {
      cluster: ClusterClient['cluster'];
      onState: SyncerListener['onState'];
    } => {
      const { client, ...end } = connections[side];
      return { ...end, cluster: client.cluster, onState: (state) => listener.onState(state) };
    };
    this.from = connections[from.side].client;
    this.to = connections[to.side].client;
    this.onlyReferenced = kind.onlyReferenced === true && !(config.all ?? config.selector !== undefined);
    parent?.companions.push(this);
    this.gone = parent?.gone ?? new Set();
    this.sources =
      parent?.sources ??
      (syncSpec.onlyStandIns
        ? undefined
        : new Informer({
            ...on(from.side),
            resource: kind.resource,
            namespace: from.namespace,
            labelSelector: from.labelSelector,
            fieldSelector: from.name && `metadata.name=${from.name}`,
            metadataOnly: this.onlyReferenced,
            transform: (source) => (this.onlyReferenced ? nameOnly(source) : sourceForm(source, kind.readsOwners)),
            onChange: (change) => this.onSource(change, change.via),
            onOlderList: connections[from.side].onOlderView,
          }));
    this.copies = new Informer({
      ...on(to.side),
      resource: to.resource,
      namespace: naming.options.namespace,
      labelSelector: naming.copySelector,
      family: naming.familySelector,
      budget: to.side === 'host' ? options.hostCopies : connections.virtual.budget,
      metadataOnly: this.onlyReferenced,
      transform: this.onlyReferenced ? marksOnly : liveForm(kind.bulk),
      onChange: (change) => this.onCopy(change),
    });
  }

  get informers(): Informer[] {
    return this.sources ? [this.sources, this.copies] : [this.copies];
  }

  start(signal: AbortSignal): void {
    if (!this.options.parent) this.sources?.start(signal);
    this.copies.start(signal);
  }

  get phase(): InformerState['phase'] {
    const phases = this.informers.map(({ state }) => state.phase);
    return phases.find((phase) => phase === 'failing') ?? phases.find((phase) => phase === 'listing') ?? 'watching';
  }

  /** Whether an absent source can mean that some other kind's cache is not full yet. */
  get dependsOnReferences(): boolean {
    return this.onlyReferenced || this.syncSpec.kind.standIn !== undefined;
  }

  keyOf(source: ObjectName): string {
    return `${this.syncSpec.id}/${keyOf(source)}`;
  }

  /** The topic under which a change to the copy of this name is told. */
  copyDependency(copy: ObjectName): string {
    return `copy ${this.keyOf(copy)}`;
  }

  /** The source as the cache has it, if it calls for a copy. */
  cachedSource(name: ObjectName): KubeObject | undefined {
    return this.isNeeded(name) ? (this.lookUp(name) ?? this.standIn(name)) : undefined;
  }

  /** The same, but whole. */
  async source(name: ObjectName): Promise<KubeObject | undefined> {
    const cached = this.cachedSource(name);
    return cached && this.onlyReferenced ? this.readSource(name) : cached;
  }

  /** The same by a live read, past the cache. */
  async readSource(name: ObjectName): Promise<KubeObject | undefined> {
    if (!this.isNeeded(name)) return undefined;
    const { sources, syncSpec } = this;
    if (!sources) return this.standIn(name);
    const seenRevision = sources.get(keyOf(name))?.metadata.resourceVersion ?? '0';
    const object = await this.from.cluster.get(syncSpec.kind.resource, name);
    const older = olderView(sources.subject, seenRevision, object?.metadata.resourceVersion);
    if (older) this.options.connections[syncSpec.from.side].onOlderView?.(older);
    return this.asSource(object) ?? this.standIn(name);
  }

  /** The same before a delete. `isConfirmed` is false if the answer cannot be relied on. */
  async confirmSource(
    name: ObjectName,
    seenRevision: string | undefined,
  ): Promise<{ source: KubeObject | undefined; isConfirmed: boolean; olderView?: OlderView | undefined }> {
    if (!this.isNeeded(name)) return { source: undefined, isConfirmed: true };
    if (!this.sources) return { source: this.standIn(name), isConfirmed: true };
    const { object, ...read } = await this.sources.readConfirmed(name, seenRevision);
    return { ...read, source: this.asSource(object) ?? this.standIn(name) };
  }

  /** For a kind that is never renamed by `create-first`. */
  cachedCopyAtPlainName(source: ObjectName): KubeObject | undefined {
    return this.copies.get(keyOf(this.syncSpec.naming.copyOf(source)));
  }

  /** The source whose copy has this key, or would have, unless a synced source refers to it anyway. */
  sourceNeededOnlyByCopies(copyKey: string): ObjectName | undefined {
    const copy = this.copies.get(copyKey);
    const source = copy ? this.syncSpec.naming.sourceOf(copy) : this.sourceNameByCopyKey.get(copyKey);
    return source && this.onlyReferenced && !this.isReferenced(source) ? source : undefined;
  }

  /** For a plan, in which a copy that would be patched or deleted must stop keeping what it names now. */
  dropReferencesOf(copy: KubeObject): void {
    this.setReferences(HOST_REFERENCE_PREFIX + this.keyOf(copy.metadata), [], 'write');
  }

  /** An answer of the server, in the form of a source. Undefined where the route does not select it. */
  asSource(object: KubeObject | undefined): KubeObject | undefined {
    const { from, kind } = this.syncSpec;
    return object && selects({ labelSelector: from.labelSelector }, object)
      ? sourceForm(object, kind.readsOwners)
      : undefined;
  }

  /** The source of each copy in the cache that is not being deleted, nor kept for another host namespace. */
  *copied(): Iterable<ObjectName> {
    const { naming } = this.syncSpec;
    for (const copy of this.copies.values()) {
      const source = naming.sourceOf(copy);
      if (source && !copy.metadata.deletionTimestamp && !naming.otherHomeOf(copy)) yield source;
    }
  }

  /** Tells all who depend on a source or its copy that we have written one of them. */
  noteWrite(name: ObjectName, copy: KubeObject | undefined, earlier: KubeObject | undefined): void {
    this.tellOfCopy(name, (copy ?? earlier)?.metadata, copy, 'write');
    this.tellOfSource(name, this.lookUp(name), 'write');
  }

  /** Takes in a source that another flow has written, such as an imported Secret. */
  noteSource(object: KubeObject): void {
    this.sources?.observe(object);
    this.onSource({ after: object }, 'write');
  }

  /** Notes that a source, or its absence, has been acted on. Whatever mounts it may be waiting for that. */
  noteSettled(name: ObjectName, source: KubeObject | undefined): void {
    if (!source) this.tombstones.forget(name);
    if (!source || !this.syncSpec.kind.isMounted || this.tombstones.isSettled(source)) return;
    this.tombstones.noteSettled(source);
    this.options.listener.onDependencyChange(this.keyOf(name), 'write');
  }

  noteRemoval({ metadata }: KubeObject): void {
    if (this.lookUp(metadata)?.metadata.uid === metadata.uid) this.gone.add(metadata.uid);
  }

  private lookUp(name: ObjectName): KubeObject | undefined {
    const source = this.sources?.get(keyOf(name));
    return source && !this.gone.has(source.metadata.uid) ? source : undefined;
  }

  private isReferenced(name: ObjectName): boolean {
    return this.options.references.has(targetKey(this.syncSpec.kind.resource, name));
  }

  private isNeeded(name: ObjectName): boolean {
    if (!this.onlyReferenced || this.isReferenced(name)) return true;
    const { references, copyName } = this.options;
    const { naming, to } = this.syncSpec;
    const onHost = copyName(this, name);
    if (!references.has(HOST_REFERENCE_PREFIX + targetKey(to.resource, onHost))) return false;
    // Under `naming: keep`, sources of any namespace share this name, and only the one that has the copy is meant.
    const copy = naming.options.isHashed ? undefined : this.copies.get(keyOf(onHost));
    return naming.options.isHashed || (copy !== undefined && naming.ownerOf(copy, name, undefined).is === 'ours');
  }

  private standIn(name: ObjectName): KubeObject | undefined {
    return this.isReferenced(name) ? this.syncSpec.kind.standIn?.(name) : undefined;
  }

  private onSource({ before, after }: Omit<CacheEvent, 'via'>, via: Via): void {
    const name = (after ?? before)?.metadata;
    if (!name) return;
    if (!after) this.gone.delete(before?.metadata.uid);
    if (this.onlyReferenced && this.syncSpec.naming.options.isHashed && !(before && after)) {
      const copyKey = keyOf(this.syncSpec.naming.copyOf(name));
      if (after) this.sourceNameByCopyKey.set(copyKey, { namespace: name.namespace, name: name.name });
      else this.sourceNameByCopyKey.delete(copyKey);
    }
    if (this.isNeeded(name)) this.options.listener.onKey(this.keyOf(name), via, via !== 'list');
    this.tellOfSource(name, after && this.lookUp(name), via);
  }

  private tellOfSource(name: ObjectName, source: KubeObject | undefined, via: Via): void {
    const { listener, parent } = this.options;
    if (parent) return;
    for (const companion of this.companions) listener.onKey(companion.keyOf(name), via, via !== 'list');
    listener.onDependencyChange(this.keyOf(name), via);
    listener.onDependencyChange(this.syncSpec.id, via);
    this.setReferences(this.keyOf(name), source && !this.onlyReferenced ? this.referencesOf(source) : [], via);
  }

  private referencesOf(source: KubeObject): string[] {
    const keys: string[] = [];
    try {
      linked(this.syncSpec, source, (resource, name) => {
        keys.push(targetKey(resource, name));
        return name;
      });
    } catch (error) {
      // Its owner hears of it when the object itself is converged.
      if (!(error instanceof Untranslatable)) throw error;
    }
    return keys;
  }

  private onCopy({ before, after, via }: CacheEvent): void {
    const last = this.syncSpec.kind.isSpent && (after ?? before);
    const name = last && this.syncSpec.naming.sourceOf(last);
    const owner = name && this.lookUp(name);
    if (owner) this.tombstones.noteCopy(owner, { before, after, via });
    for (const copy of [before, after]) {
      const source = copy && this.syncSpec.naming.sourceOf(copy);
      if (!source) continue;
      this.options.listener.onKey(this.keyOf(source), via, false);
      this.tellOfCopy(source, copy.metadata, after && this.copies.get(keyOf(after.metadata)), via);
    }
  }

  private tellOfCopy(source: ObjectName, name: ObjectName | undefined, copy: KubeObject | undefined, via: Via): void {
    const { listener } = this.options;
    const { vouchesFor } = this.syncSpec.kind;
    listener.onDependencyChange(this.keyOf(source), via);
    if (name) listener.onDependencyChange(this.copyDependency(name), via);
    if (name && this.syncSpec.to.side === 'host') {
      // After an edit that was refused or blocked, the copy still names what its source no longer does.
      const isLive = copy && !copy.metadata.deletionTimestamp && !this.onlyReferenced;
      const named = isLive ? this.referencesOf(copy).map((key) => HOST_REFERENCE_PREFIX + key) : [];
      this.setReferences(HOST_REFERENCE_PREFIX + this.keyOf(name), named, via);
    }
    if (vouchesFor) this.setReferences(this.copyDependency(source), copy ? vouchesFor(copy) : [], via);
  }

  private setReferences(referrer: string, keys: readonly string[], via: Via): void {
    for (const changed of this.options.references.set(referrer, keys))
      this.options.listener.onDependencyChange(referenceDependency(changed), via);
  }
}
