import type { TenantConfig } from '../../config/schema.js';
import type { RecordStore } from '../../converge/record/store.js';
import { splitTargetKey } from '../../converge/target.js';
import { CacheBudget } from '../../kube/informer/budget.js';
import { Informer, type ObjectStore } from '../../kube/informer/informer.js';
import { keyOf, nameOfKey, resourceName, type KubeObject, type ObjectName, type Resource } from '../../kube/object.js';
import { perNamespaceObjects } from '../host-namespaces/placement.js';
import type { SyncSpec } from '../mapping/sync-spec.js';
import { NAMESPACES } from '../resources.js';
import { OperatorImportSyncer } from '../operator-imports/syncer.js';
import { metadataForm } from './cached-forms.js';
import { Dependencies, dependencyOn } from './dependencies.js';
import { HostNamespaceCaches } from './host-namespace-caches.js';
import { HOST_REFERENCE_PREFIX, ReferenceIndex } from './reference-index.js';
import { ResourceSyncer, type ResourceSyncerOptions } from './resource-syncer.js';
import type { SyncerListener, ChangeOrigin, KeyEvent } from './syncer-listener.js';

/** All of one tenant's informers. It passes a change in one of them on to the keys that depend on it. */
export class ResourceSyncers {
  readonly references = new ReferenceIndex();
  readonly dependencies = new Dependencies();
  /**
   * Counts the copies on the host, and has no limit. A cache of copies that stopped at a limit would also stop the
   * deletes that make room, so the limit is checked before a copy is written.
   */
  readonly hostCopies = new CacheBudget({ objects: Infinity, bytes: Infinity }, () => '');
  readonly all: readonly ResourceSyncer[];
  /** Undefined unless the tenant has `hostNamespaces`. */
  readonly hostNamespaces: HostNamespaceCaches | undefined;
  readonly operatorImports = new Map<Resource, OperatorImportSyncer>();
  private readonly byId = new Map<string, ResourceSyncer>();
  /** The informers for `readsMetadataOf`, by resource name. */
  private readonly metadata = new Map<string, Informer>();

  constructor(
    tenant: TenantConfig,
    syncSpecs: readonly SyncSpec[],
    connections: ResourceSyncerOptions['connections'],
    private readonly record: RecordStore,
    private readonly controller: Omit<SyncerListener, 'onDependencyChange'>,
  ) {
    const listener: SyncerListener = {
      ...controller,
      ...(tenant.hostNamespaces && { onKey: (key, event) => this.onKeyWithHostNamespaces(key, event) }),
      onDependencyChange: (dependency, via) => this.onDependencyChange(dependency, via),
    };
    for (const syncSpec of syncSpecs) {
      const objects = perNamespaceObjects(tenant, syncSpec);
      const options: ResourceSyncerOptions = {
        perNamespace: objects && {
          objects,
          namespaces: () => this.cacheOfHostNamespaces(),
          onState: (namespace, state) => this.hostNamespaces?.onInformerState(syncer, namespace, state),
        },
        connections,
        listener,
        references: this.references,
        hostCopies: this.hostCopies,
        copyName: (owner, source) => this.copyName(owner, source),
        parent: syncSpec.parent && this.byId.get(syncSpec.parent.id),
      };
      const syncer: ResourceSyncer = syncSpec.operatorImport
        ? new OperatorImportSyncer(syncSpec, options, syncSpec.operatorImport, this)
        : new ResourceSyncer(syncSpec, options);
      if (syncer instanceof OperatorImportSyncer) this.operatorImports.set(syncSpec.kind.resource, syncer);
      this.byId.set(syncSpec.id, syncer);
    }
    this.all = [...this.byId.values()];
    this.hostNamespaces =
      tenant.hostNamespaces &&
      new HostNamespaceCaches(tenant, tenant.hostNamespaces.pattern, this.byId, record, listener);
    const { client, ...informerOptions } = connections.virtual;
    for (const resource of syncSpecs.flatMap(({ kind }) => kind.cache?.readsMetadataOf ?? [])) {
      const informer = new Informer({
        ...informerOptions,
        cluster: client.cluster,
        resource,
        metadataOnly: true,
        transform: metadataForm,
        onChange: ({ before, after, via }) => {
          this.onDependencyChange(dependencyOn.metadata(resource, (after ?? before)?.metadata ?? { name: '' }), via);
          this.onDependencyChange(dependencyOn.anyMetadata(resource), via);
        },
        onState: (state) => controller.onState(state),
      });
      this.metadata.set(resourceName(resource), informer);
    }
  }

  get informers(): ObjectStore[] {
    return [...this.all.flatMap(({ informers }) => informers), ...this.metadata.values()];
  }

  start(signal: AbortSignal): void {
    for (const one of [...this.all, ...this.metadata.values()]) one.start(signal);
  }

  get(id: string): ResourceSyncer | undefined {
    return this.byId.get(id);
  }

  metadataOf(resource: Resource): Informer | undefined {
    return this.metadata.get(resourceName(resource));
  }

  /** Returns the current name of a source's copy. After a `create-first` replace, it differs from the mapper's name. */
  copyName(syncer: ResourceSyncer, source: ObjectName): ObjectName {
    const plain = syncer.syncSpec.mapper.copyOf(source);
    return {
      namespace: plain.namespace ?? syncer.copyNamespaces.get(keyOf(source)),
      name: this.record.state.names[syncer.keyOf(source)] ?? plain.name,
    };
  }

  /** Returns the cached object at the copy's name, if its marks name this source. */
  copyOf(syncer: ResourceSyncer, source: ObjectName): KubeObject | undefined {
    const live = syncer.copies.get(keyOf(this.copyName(syncer, source)));
    const marked = live && syncer.syncSpec.mapper.sourceOf(live);
    return marked && keyOf(marked) === keyOf(source) ? live : undefined;
  }

  cachedVersions(syncer: ResourceSyncer, name: ObjectName): string {
    return syncer.versionsOf(syncer.cachedSource(name), syncer.copies.get(keyOf(this.copyName(syncer, name))));
  }

  /** Tells the dependents of a source and its copy about a pass that has changed one. `before` is the earlier copy. */
  noteWrite(
    syncer: ResourceSyncer,
    name: ObjectName,
    copy: KubeObject | undefined,
    before: KubeObject | undefined,
  ): void {
    // The watch may not have shown a new copy yet, and the lookup below needs its namespace.
    if (copy) syncer.noteCopyNamespace(name, copy);
    // The cache is at least as new as the pass, except that it still has a copy that the pass has just deleted.
    const cached = this.copyOf(syncer, name);
    syncer.noteWrite(name, !copy && cached?.metadata.uid === before?.metadata.uid ? undefined : cached, before);
    // An imported object can itself be a source. For example, an imported Secret is mirrored back when a Pod mounts it.
    const { to } = syncer.syncSpec;
    const toHost = to.side === 'virtual' ? this.get(resourceName(to.resource)) : undefined;
    if (copy && toHost?.asSource(copy)) toHost.noteSource(copy);
  }

  private cacheOfHostNamespaces(): ObjectStore {
    const syncer = this.get(resourceName(NAMESPACES));
    if (!syncer) throw new Error('hostNamespaces needs the sync spec for Namespaces');
    return syncer.copies;
  }

  private onKeyWithHostNamespaces(key: string, event: KeyEvent): void {
    const { resource, objectKey } = splitTargetKey(key);
    const syncer = this.get(resource);
    if (resource === resourceName(NAMESPACES)) this.hostNamespaces?.refresh(objectKey);
    const namespace = syncer && event.mustPlan && this.hostNamespaces?.hostNamespaceOf(syncer, nameOfKey(objectKey));
    if (namespace) this.onDependencyChange(dependencyOn.removalIn(namespace), event.via);
    this.controller.onKey(key, event);
  }

  private onDependencyChange(dependency: string, via: ChangeOrigin): void {
    // `sync` and `plan` ignore watch events, but must follow a changed dependency, so it is passed on as a write.
    for (const key of this.dependencies.noteChange(dependency))
      this.controller.onKey(key, { via: via === 'list' ? via : 'write' });
    for (const syncer of this.operatorImports.values())
      syncer.noteDependencyChange(dependency, via === 'list' ? via : 'write');
    const prefix = dependencyOn.reference('');
    if (dependency.startsWith(prefix)) this.onReferenceChange(dependency.slice(prefix.length), via);
  }

  /**
   * Queues an object that is mirrored only while it is referenced, when it gains its first referrer or loses its last.
   */
  private onReferenceChange(referenceKey: string, via: ChangeOrigin): void {
    const isOnHost = referenceKey.startsWith(HOST_REFERENCE_PREFIX);
    const { resource, objectKey } = splitTargetKey(referenceKey.slice(isOnHost ? HOST_REFERENCE_PREFIX.length : 0));
    for (const syncer of this.all) {
      if (!syncer.dependsOnReferences || resourceName(syncer.syncSpec.kind.resource) !== resource) continue;
      const source = isOnHost ? syncer.needed.unreferencedSourceOf(objectKey) : nameOfKey(objectKey);
      // The watch can show our own patch of a copy before the response arrives, and `sync` must follow that change too.
      const event = { via: isOnHost && via === 'watch' ? 'write' : via, isSourceChange: via !== 'list' };
      if (source) this.controller.onKey(syncer.keyOf(source), event);
    }
  }
}
