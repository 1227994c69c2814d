import type { ClusterClient } from '../../converge/cluster-client.js';
import { liveObjectTransform } from '../../converge/decide/cached-form.js';
import { targetKey } from '../../converge/target.js';
import type { CacheBudget } from '../../kube/informer/budget.js';
import { InformerSet, type InformerSetOptions } from '../../kube/informer/informer-set.js';
import {
  Informer,
  type CacheEvent,
  type InformerOptions,
  type InformerState,
  type ObjectStore,
} from '../../kube/informer/informer.js';
import { olderView, type OlderView } from '../../kube/informer/revision-history.js';
import { keyOf, type KubeObject, type ObjectName } from '../../kube/object.js';
import { selects } from '../../kube/selector.js';
import { UID_MARK } from '../mapping/names.js';
import type { SyncSpec } from '../mapping/sync-spec.js';
import type { Side } from '../mapping/name-mapper.js';
import { referencedKeys } from '../mapping/translate.js';
import { isEqualExceptVersion, marksOnly, nameOnly, sourceForm } from './cached-forms.js';
import { dependencyOn } from './dependencies.js';
import { EveryNamespaceSources } from './every-namespace-sources.js';
import { HOST_REFERENCE_PREFIX, type ReferenceIndex } from './reference-index.js';
import { Tombstones } from './tombstones.js';
import type { ClusterConnection } from './cluster-connection.js';
import type { ChangeOrigin, SyncerListener } from './syncer-listener.js';

export interface ResourceSyncerOptions {
  readonly connections: Readonly<Record<Side, ClusterConnection>>;
  readonly references: ReferenceIndex;
  /** Counts the cached copies that are on the host. */
  readonly hostCopies: CacheBudget;
  /** Returns the current name of a source's copy. */
  readonly copyName: (syncer: ResourceSyncer, source: ObjectName) => ObjectName;
  readonly listener: SyncerListener;
  readonly parent?: ResourceSyncer | undefined;
  /** Set if the sources or the copies are in each of the tenant's host namespaces. */
  readonly perNamespace?:
    (Pick<InformerSetOptions, 'namespaces' | 'onState'> & { objects: 'sources' | 'copies' }) | undefined;
}

/** Identifies a copy. The value changes if the copy is re-created, or is linked to a new source. */
const copyIdentityOf = (copy: KubeObject | undefined): string =>
  `${copy?.metadata.uid ?? ''} ${copy?.metadata.annotations?.[UID_MARK] ?? ''}`;

/** The informers of one sync spec. It turns their events into keys for the queue. */
export class ResourceSyncer {
  readonly from: ClusterClient;
  readonly to: ClusterClient;
  /**
   * Undefined if every source is a placeholder, or if `everyNamespace` derives them. A companion's syncer uses the
   * informer of its parent.
   */
  readonly sources: ObjectStore | undefined;
  /**
   * The informer on the sources' cluster. Unlike `sources`, it can also be set if the sources are placeholders or are
   * derived from the watched objects.
   */
  readonly watched: ObjectStore | undefined;
  readonly copies: ObjectStore;
  /** Whichever of `watched` and `copies` has an informer for each of the tenant's host namespaces. */
  readonly perNamespace: InformerSet | undefined;
  /** Takes the place of `sources` if one host object is imported into every namespace. */
  readonly everyNamespace: EveryNamespaceSources | undefined;
  readonly tombstones = new Tombstones();
  /** By source: the namespace of each copy for which the translation chooses that, as it does for an Event. */
  readonly copyNamespaces = new Map<string, string>();
  /** If only referenced sources are mirrored, this maps the key that each copy would have to the name of its source. */
  private readonly sourceNameByCopyKey = new Map<string, ObjectName>();
  /** For a kind that Pods mount, this has the last version of each source that was mirrored or refused. */
  private readonly syncedVersions = new Map<string, string | undefined>();
  private readonly companions: ResourceSyncer[] = [];
  /** The UIDs of sources that we have deleted. Each stays here until the watch shows the deletion. */
  private readonly removedUids: Set<string | undefined>;

  constructor(
    readonly syncSpec: SyncSpec,
    private readonly options: ResourceSyncerOptions,
  ) {
    const { kind, mapper, from, to, onlyReferenced, onlyPlaceholders, reduceSource } = syncSpec;
    const { connections, listener, parent, perNamespace } = options;
    const { client: fromClient, ...fromOptions } = connections[from.side];
    const { client: toClient, ...toOptions } = connections[to.side];
    const onState = (state: InformerState): void => listener.onState(state);
    const storeOf = (objects: 'sources' | 'copies', informer: InformerOptions): ObjectStore =>
      perNamespace?.objects === objects ? new InformerSet({ ...informer, ...perNamespace }) : new Informer(informer);
    this.from = fromClient;
    this.to = toClient;
    parent?.companions.push(this);
    this.removedUids = parent?.removedUids ?? new Set();
    this.watched =
      parent || (onlyPlaceholders && !reduceSource)
        ? parent?.sources
        : storeOf('sources', {
            ...fromOptions,
            cluster: fromClient.cluster,
            resource: kind.resource,
            namespace: from.namespace,
            labelSelector: from.labelSelector,
            fieldSelector: from.name && `metadata.name=${from.name}`,
            metadataOnly: onlyReferenced || syncSpec.operatorImport !== undefined,
            transform: (source) => (onlyReferenced ? nameOnly(source) : this.cachedForm(source)),
            onChange: (event) => this.onWatchedEvent(event),
            onOlderList: fromOptions.onOlderView,
            onState,
          });
    this.sources = onlyPlaceholders || syncSpec.everyNamespace ? undefined : this.watched;
    this.copies = storeOf('copies', {
      ...toOptions,
      cluster: toClient.cluster,
      resource: to.resource,
      namespace: mapper.copyNamespace,
      labelSelector: mapper.copySelector,
      sharedLabelSelector: mapper.allTenantsSelector,
      budget: to.side === 'host' ? options.hostCopies : connections.virtual.budget,
      metadataOnly: onlyReferenced,
      transform: onlyReferenced ? marksOnly : liveObjectTransform(kind.fields?.bulk),
      onChange: (event) => this.onCopyEvent(event),
      onState,
    });
    this.perNamespace = [this.watched, this.copies].find((store) => store instanceof InformerSet);
    if (syncSpec.everyNamespace && this.watched)
      this.everyNamespace = new EveryNamespaceSources(syncSpec.everyNamespace, {
        hostInformer: this.watched,
        copies: this.copies,
        virtual: connections.virtual,
        onChange: (name, via) => {
          listener.onKey(this.keyOf(name), { via, isSourceChange: via !== 'list' });
          this.notify(this.keyOf(name), via);
        },
        onState,
      });
  }

  get informers(): ObjectStore[] {
    if (this.watched && this.everyNamespace) return [this.watched, this.everyNamespace.namespaces, this.copies];
    return this.watched ? [this.watched, this.copies] : [this.copies];
  }

  get phase(): InformerState['phase'] {
    const phases = this.informers.map(({ state }) => state.phase);
    return phases.find((phase) => phase === 'failing') ?? phases.find((phase) => phase === 'listing') ?? 'watching';
  }

  /** Whether a source can seem to be missing only because the cache of another kind has not synced yet. */
  get dependsOnReferences(): boolean {
    const { onlyReferenced, kind, from } = this.syncSpec;
    return onlyReferenced || (kind.cache?.placeholder !== undefined && from.name === undefined);
  }

  /** Whether a cache miss proves that this source has no copy. */
  hasListedCopyOf(source: ObjectName): boolean {
    const { copies, syncSpec } = this;
    return copies instanceof InformerSet
      ? copies.hasSyncedIn(syncSpec.mapper.copyOf(source).namespace ?? '')
      : copies.hasSynced;
  }

  start(signal: AbortSignal): void {
    if (!this.options.parent) this.watched?.start(signal);
    this.everyNamespace?.namespaces.start(signal);
    this.copies.start(signal);
    // No list shows a source that the config names and that does not exist, so its placeholder is queued here.
    const { namespace, name } = this.syncSpec.from;
    if (name !== undefined && this.placeholder({ namespace, name }))
      this.options.listener.onKey(this.keyOf({ namespace, name }), { via: 'list' });
  }

  /** The key of a source in the queue and in the record. */
  keyOf(source: ObjectName): string {
    return `${this.syncSpec.id}/${keyOf(source)}`;
  }

  /** Returns a text that changes whenever the source or the copy changes in a way that matters to this syncer. */
  versionsOf(source: KubeObject | undefined, copy: KubeObject | undefined): string {
    const sourceVersion =
      source && (this.syncSpec.sourceVersion?.(source) ?? source.metadata.resourceVersion ?? 'placeholder');
    return [sourceVersion, copy?.metadata.resourceVersion].join();
  }

  /** Returns the cached source, if it is to be mirrored. */
  cachedSource(name: ObjectName): KubeObject | undefined {
    return this.isNeeded(name) ? (this.lookUp(name) ?? this.placeholder(name)) : undefined;
  }

  /** Returns the whole source. It is read live if the cache has only its name. */
  async source(name: ObjectName): Promise<KubeObject | undefined> {
    const cached = this.cachedSource(name);
    return cached && this.syncSpec.onlyReferenced ? this.readSource(name) : cached;
  }

  async readSource(name: ObjectName): Promise<KubeObject | undefined> {
    if (!this.isNeeded(name)) return undefined;
    const { sources, syncSpec } = this;
    if (this.everyNamespace) return (await this.confirmSource(name, undefined)).source;
    if (!sources) return this.placeholder(name);
    const seenRevision = sources.get(keyOf(name))?.metadata.resourceVersion ?? '0';
    const object = await this.from.cluster.get(syncSpec.kind.resource, name);
    const older = olderView(sources.subject, seenRevision, object?.metadata.resourceVersion);
    if (older) this.options.connections[syncSpec.from.side].onOlderView?.(older);
    return this.asSource(object) ?? this.placeholder(name);
  }

  /** Reads the source live before a delete. `isConfirmed` is false if the answer cannot be relied on. */
  async confirmSource(
    name: ObjectName,
    seenRevision: string | undefined,
  ): Promise<{ source: KubeObject | undefined; isConfirmed: boolean; olderView?: OlderView | undefined }> {
    if (!this.isNeeded(name)) return { source: undefined, isConfirmed: true };
    const sources = this.everyNamespace ?? this.sources;
    if (!sources) return { source: this.placeholder(name), isConfirmed: true };
    const { object, ...read } = await sources.readConfirmed(name, seenRevision);
    return { ...read, source: this.asSource(object) ?? this.placeholder(name) };
  }

  /**
   * Converts an object from the server to the form that the cache keeps. Undefined if the sync spec does not select it.
   */
  asSource(object: KubeObject | undefined): KubeObject | undefined {
    const isSelected = object && selects({ labelSelector: this.syncSpec.from.labelSelector }, object);
    return isSelected ? this.cachedForm(object) : undefined;
  }

  /**
   * Returns the source for a copy's key, if only copies on the host can still need it: no synced source refers to it.
   */
  sourceNeededOnlyByCopies(copyKey: string): ObjectName | undefined {
    const copy = this.copies.get(copyKey);
    const source = copy ? this.syncSpec.mapper.sourceOf(copy) : this.sourceNameByCopyKey.get(copyKey);
    return source && this.syncSpec.onlyReferenced && !this.isReferenced(source) ? source : undefined;
  }

  /** Used by `vcsync plan`. A copy that would be patched or deleted no longer keeps the objects that it refers to. */
  dropReferencesOf(copy: KubeObject): void {
    this.setReferences(HOST_REFERENCE_PREFIX + this.keyOf(copy.metadata), [], 'write');
  }

  /** Tells the dependents of a source and its copy that we have written one of them. */
  noteWrite(name: ObjectName, copy: KubeObject | undefined, before: KubeObject | undefined): void {
    if (copyIdentityOf(copy) !== copyIdentityOf(before)) this.notify(dependencyOn.identity(this.keyOf(name)), 'write');
    this.notifyOfCopy(name, (copy ?? before)?.metadata, copy, 'write');
    this.notifyOfSource(name, this.lookUp(name), 'write');
  }

  noteCopyNamespace(source: ObjectName, copy: KubeObject | undefined): void {
    const { to, mapper } = this.syncSpec;
    if (to.side === 'virtual' && mapper.copyNamespace === undefined && copy?.metadata.namespace)
      this.copyNamespaces.set(keyOf(source), copy.metadata.namespace);
    else this.copyNamespaces.delete(keyOf(source));
  }

  /** Adds a source that another syncer has just written, such as an imported Secret, to the cache. */
  noteSource(object: KubeObject): void {
    this.sources?.observe(object);
    this.onSourceEvent({ after: object }, 'write');
  }

  /**
   * Keeps a copy's index keys until `releaseIndexKeys`. The watch can show a deletion before the API
   * server has freed what the object held, such as a cluster IP, so the keys stay until the delete has been answered.
   */
  keepIndexKeys(source: ObjectName, copy: KubeObject | undefined): void {
    const indexKeys = this.syncSpec.kind.cache?.indexKeys;
    if (indexKeys) this.setReferences(`deleting ${this.keyOf(source)}`, copy ? indexKeys(copy) : [], 'write');
  }

  releaseIndexKeys(source: ObjectName): void {
    this.keepIndexKeys(source, undefined);
  }

  noteRemoval({ metadata }: KubeObject): void {
    if (this.lookUp(metadata)?.metadata.uid === metadata.uid) this.removedUids.add(metadata.uid);
  }

  /** Notes that a source, or its deletion, has been processed. A Pod that mounts it may be waiting for that. */
  noteSynced(name: ObjectName, source: KubeObject | undefined): void {
    if (!source) {
      this.tombstones.forget(name);
      this.syncedVersions.delete(keyOf(name));
    } else if (this.syncSpec.kind.cache?.isMounted && !this.isSynced(source)) {
      this.syncedVersions.set(keyOf(name), source.metadata.resourceVersion);
      this.notify(this.keyOf(name), 'write');
    }
  }

  isSynced({ metadata }: KubeObject): boolean {
    return this.syncedVersions.get(keyOf(metadata)) === metadata.resourceVersion;
  }

  private cachedForm(source: KubeObject): KubeObject {
    const { kind, reduceSource } = this.syncSpec;
    return reduceSource?.(source) ?? sourceForm(source, kind.cache?.managedFields);
  }

  private onWatchedEvent(event: CacheEvent): void {
    const { before, after, via } = event;
    const name = (after ?? before)?.metadata;
    if (!name || (this.syncSpec.reduceSource && before && after && isEqualExceptVersion(before, after))) return;
    if (this.sources) this.onSourceEvent(event, via);
    this.everyNamespace?.noteHostChange(via);
    this.notify(dependencyOn.source(this.keyOf(name)), via);
    this.notify(dependencyOn.anySource(this.syncSpec.id), via);
  }

  private onSourceEvent({ before, after }: Omit<CacheEvent, 'via'>, via: ChangeOrigin): void {
    const name = (after ?? before)?.metadata;
    if (!name) return;
    const { onlyReferenced, mapper } = this.syncSpec;
    const isUpdate = before && after;
    if (!after) this.removedUids.delete(before?.metadata.uid);
    if (onlyReferenced && mapper.hasUniqueNames && !isUpdate) {
      const copyKey = keyOf(mapper.copyOf(name));
      if (after) this.sourceNameByCopyKey.set(copyKey, { namespace: name.namespace, name: name.name });
      else this.sourceNameByCopyKey.delete(copyKey);
    }
    if (this.isNeeded(name)) this.options.listener.onKey(this.keyOf(name), { via, isSourceChange: via !== 'list' });
    if (!isUpdate) this.notify(dependencyOn.identity(this.keyOf(name)), via);
    this.notifyOfSource(name, after && this.lookUp(name), via);
  }

  private onCopyEvent(event: CacheEvent): void {
    const { before, after, via } = event;
    const { kind, mapper } = this.syncSpec;
    const last = kind.lifecycle === 'runOnce' ? (after ?? before) : undefined;
    const sourceName = last && mapper.sourceOf(last);
    const owner = sourceName && this.lookUp(sourceName);
    if (owner) this.tombstones.noteCopyEvent(owner, event);
    // An edit of a copy's marks can move the copy to another source, or to none, so both versions are checked.
    for (const copy of [before, after]) {
      const source = copy && mapper.sourceOf(copy);
      if (!source) continue;
      this.options.listener.onKey(this.keyOf(source), { via, mustPlan: !after });
      const isSameCopy =
        copyIdentityOf(before) === copyIdentityOf(after) &&
        before &&
        after &&
        mapper.sourceOf(copy === before ? after : before);
      if (!isSameCopy) this.notify(dependencyOn.identity(this.keyOf(source)), via);
      this.notifyOfCopy(source, copy.metadata, after && this.copies.get(keyOf(after.metadata)), via);
    }
  }

  private notifyOfSource(name: ObjectName, source: KubeObject | undefined, via: ChangeOrigin): void {
    const { listener, parent } = this.options;
    if (parent) return;
    for (const companion of this.companions)
      listener.onKey(companion.keyOf(name), { via, isSourceChange: via !== 'list' });
    this.notify(this.keyOf(name), via);
    this.notify(this.syncSpec.id, via);
    const hasContent = source && !this.syncSpec.onlyReferenced;
    this.setReferences(this.keyOf(name), hasContent ? referencedKeys(this.syncSpec, source) : [], via);
  }

  private notifyOfCopy(
    source: ObjectName,
    name: ObjectName | undefined,
    copy: KubeObject | undefined,
    via: ChangeOrigin,
  ): void {
    const { kind, to, onlyReferenced } = this.syncSpec;
    this.noteCopyNamespace(source, copy);
    this.notify(this.keyOf(source), via);
    if (name) this.notify(dependencyOn.copy(this.keyOf(name)), via);
    if (name && to.side === 'host') {
      // After an edit that was refused or blocked, the copy still refers to objects that its source no longer does.
      const isLive = copy && !copy.metadata.deletionTimestamp && !onlyReferenced;
      const keys = isLive ? referencedKeys(this.syncSpec, copy).map((key) => HOST_REFERENCE_PREFIX + key) : [];
      this.setReferences(HOST_REFERENCE_PREFIX + this.keyOf(name), keys, via);
    }
    const indexKeys = kind.cache?.indexKeys;
    if (indexKeys) this.setReferences(dependencyOn.copy(this.keyOf(source)), copy ? indexKeys(copy) : [], via);
  }

  private setReferences(referrer: string, keys: readonly string[], via: ChangeOrigin): void {
    for (const changed of this.options.references.set(referrer, keys))
      this.notify(dependencyOn.reference(changed), via);
  }

  private notify(dependency: string, via: ChangeOrigin): void {
    this.options.listener.onDependencyChange(dependency, via);
  }

  private lookUp(name: ObjectName): KubeObject | undefined {
    const source = this.everyNamespace?.get(name) ?? this.sources?.get(keyOf(name));
    return source && !this.removedUids.has(source.metadata.uid) ? source : undefined;
  }

  private isReferenced(name: ObjectName): boolean {
    return this.options.references.has(targetKey(this.syncSpec.kind.resource, name));
  }

  private isNeeded(name: ObjectName): boolean {
    const { mapper, to, onlyReferenced } = this.syncSpec;
    if (!onlyReferenced || this.isReferenced(name)) return true;
    const onHost = this.options.copyName(this, name);
    if (!this.options.references.has(HOST_REFERENCE_PREFIX + targetKey(to.resource, onHost))) return false;
    if (mapper.hasUniqueNames) return true;
    // Under `naming: keep`, sources in any namespace map to this name. Only the source that owns the copy is needed.
    const copy = this.copies.get(keyOf(onHost));
    return copy !== undefined && mapper.ownerOf(copy, name, undefined).is === 'ours';
  }

  private placeholder(name: ObjectName): KubeObject | undefined {
    const { from, kind } = this.syncSpec;
    const isWanted =
      from.name === undefined ? this.isReferenced(name) : from.name === name.name && from.namespace === name.namespace;
    return isWanted ? kind.cache?.placeholder?.(name) : undefined;
  }
}
