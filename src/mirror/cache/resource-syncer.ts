import type { ClusterClient } from '../../converge/cluster-client.js';
import { liveObjectTransform } from '../../converge/decide/cached-form.js';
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
import { syncKeyOf, type SyncSpec } from '../mapping/sync-spec.js';
import type { Side } from '../mapping/name-mapper.js';
import { isEqualExceptVersion, marksOnly, nameOnly, sourceForm } from './cached-forms.js';
import { dependencyOn } from './dependencies.js';
import { DependentNotifier } from './dependent-notifier.js';
import { EveryNamespaceSources } from './every-namespace-sources.js';
import { NeededSources } from './needed-sources.js';
import type { ReferenceIndex } from './reference-index.js';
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
  readonly dependents: DependentNotifier;
  readonly needed: NeededSources;
  /** By source: the namespace of each copy for which the translation chooses that, as it does for an Event. */
  readonly copyNamespaces = new Map<string, string>();
  /** For a kind that Pods mount, this has the last version of each source that was mirrored or refused. */
  private readonly syncedVersions = new Map<string, string | undefined>();
  /** The UIDs of sources that we have deleted. Each stays here until the watch shows the deletion. */
  private readonly removedUids: Set<string | undefined>;

  constructor(
    readonly syncSpec: SyncSpec,
    private readonly options: ResourceSyncerOptions,
  ) {
    const { kind, mapper, from, to, onlyReferenced, onlyPlaceholders, reduceSource } = syncSpec;
    const { connections, references, listener, parent, perNamespace } = options;
    const { client: fromClient, ...fromOptions } = connections[from.side];
    const { client: toClient, ...toOptions } = connections[to.side];
    const onState = (state: InformerState): void => listener.onState(state);
    const storeOf = (objects: 'sources' | 'copies', informer: InformerOptions): ObjectStore =>
      perNamespace?.objects === objects ? new InformerSet({ ...informer, ...perNamespace }) : new Informer(informer);
    this.from = fromClient;
    this.to = toClient;
    this.dependents = new DependentNotifier(syncSpec, references, listener);
    parent?.dependents.addCompanion(syncSpec);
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
    this.needed = new NeededSources(syncSpec, references, this.copies, (name) => options.copyName(this, name));
    this.perNamespace = [this.watched, this.copies].find((store) => store instanceof InformerSet);
    if (syncSpec.everyNamespace && this.watched)
      this.everyNamespace = new EveryNamespaceSources(syncSpec.everyNamespace, {
        hostInformer: this.watched,
        copies: this.copies,
        virtual: connections.virtual,
        onChange: (name, via) => {
          listener.onKey(this.keyOf(name), { via, isSourceChange: via !== 'list' });
          this.dependents.notify(this.keyOf(name), via);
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

  keyOf(source: ObjectName): string {
    return syncKeyOf(this.syncSpec, source);
  }

  /** Returns a text that changes whenever the source or the copy changes in a way that matters to this syncer. */
  versionsOf(source: KubeObject | undefined, copy: KubeObject | undefined): string {
    const sourceVersion =
      source && (this.syncSpec.sourceVersion?.(source) ?? source.metadata.resourceVersion ?? 'placeholder');
    return [sourceVersion, copy?.metadata.resourceVersion].join();
  }

  /** Returns the cached source, if it is to be mirrored. */
  cachedSource(name: ObjectName): KubeObject | undefined {
    return this.needed.has(name) ? (this.lookUp(name) ?? this.placeholder(name)) : undefined;
  }

  /** Returns the whole source. It is read live if the cache has only its name. */
  async source(name: ObjectName): Promise<KubeObject | undefined> {
    const cached = this.cachedSource(name);
    return cached && this.syncSpec.onlyReferenced ? this.readSource(name) : cached;
  }

  async readSource(name: ObjectName): Promise<KubeObject | undefined> {
    if (!this.needed.has(name)) return undefined;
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
    if (!this.needed.has(name)) return { source: undefined, isConfirmed: true };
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

  /** Tells the dependents of a source and its copy that we have written one of them. */
  noteWrite(name: ObjectName, copy: KubeObject | undefined, before: KubeObject | undefined): void {
    if (copyIdentityOf(copy) !== copyIdentityOf(before))
      this.dependents.notify(dependencyOn.identity(this.keyOf(name)), 'write');
    this.noteCopyNamespace(name, copy);
    this.dependents.copyChanged(name, (copy ?? before)?.metadata, copy, 'write');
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
      this.dependents.notify(this.keyOf(name), 'write');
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
    this.dependents.notify(dependencyOn.source(this.keyOf(name)), via);
    this.dependents.notify(dependencyOn.anySource(this.syncSpec.id), via);
  }

  private onSourceEvent({ before, after }: Omit<CacheEvent, 'via'>, via: ChangeOrigin): void {
    const name = (after ?? before)?.metadata;
    if (!name) return;
    const isUpdate = before && after;
    // A late update of a source that we have deleted changes nothing.
    if (isUpdate && this.removedUids.has(after.metadata.uid)) return;
    if (!after) this.removedUids.delete(before?.metadata.uid);
    if (!isUpdate) this.needed.noteExistence(name, after !== undefined);
    if (this.needed.has(name)) this.options.listener.onKey(this.keyOf(name), { via, isSourceChange: via !== 'list' });
    if (!isUpdate) this.dependents.notify(dependencyOn.identity(this.keyOf(name)), via);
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
      if (!isSameCopy) this.dependents.notify(dependencyOn.identity(this.keyOf(source)), via);
      const cached = after && this.copies.get(keyOf(after.metadata));
      this.noteCopyNamespace(source, cached);
      this.dependents.copyChanged(source, copy.metadata, cached, via);
    }
  }

  private notifyOfSource(name: ObjectName, source: KubeObject | undefined, via: ChangeOrigin): void {
    if (!this.options.parent) this.dependents.sourceChanged(name, source, via);
  }

  private lookUp(name: ObjectName): KubeObject | undefined {
    const source = this.everyNamespace?.get(name) ?? this.sources?.get(keyOf(name));
    return source && !this.removedUids.has(source.metadata.uid) ? source : undefined;
  }

  private placeholder(name: ObjectName): KubeObject | undefined {
    const { from, kind } = this.syncSpec;
    const isWanted =
      from.name === undefined
        ? this.needed.isReferenced(name)
        : from.name === name.name && from.namespace === name.namespace;
    return isWanted ? kind.cache?.placeholder?.(name) : undefined;
  }
}
