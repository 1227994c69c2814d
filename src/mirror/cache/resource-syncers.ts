import type { RecordStore } from '../../converge/record/store.js';
import { splitTargetKey, targetKey } from '../../converge/target.js';
import { Budget } from '../../kube/informer/budget.js';
import { Informer } from '../../kube/informer/informer.js';
import { keyOf, nameOfKey, resourceName, type KubeObject, type ObjectName, type Resource } from '../../kube/object.js';
import { Dependencies } from './dependencies.js';
import {
  ResourceSyncer,
  HOST_REFERENCE_PREFIX,
  referenceDependency,
  type SyncerListener,
  type ResourceSyncerOptions,
  type Via,
} from './resource-syncer.js';
import { References } from './references.js';
import type { SyncSpec } from '../mapping/sync-spec.js';

export const metadataDependency = (resource: Resource, name: ObjectName): string =>
  `metadata ${targetKey(resource, name)}`;

/** All of one tenant's caches, and how a change in one reaches the keys that it concerns. */
export class ResourceSyncers {
  readonly references = new References();
  readonly dependencies = new Dependencies();
  /**
   * Only counts. A cache of copies that stopped at a limit would stop the deletes that make room, so the limit is
   * applied before a copy is written.
   */
  readonly hostCopies = new Budget({ objects: Infinity, bytes: Infinity }, () => '');
  readonly all: readonly ResourceSyncer[];
  private readonly byId = new Map<string, ResourceSyncer>();
  /** The metadata that kinds read, by resource name. */
  private readonly metadata = new Map<string, Informer>();

  constructor(
    syncSpecs: readonly SyncSpec[],
    connections: ResourceSyncerOptions['connections'],
    private readonly record: RecordStore,
    private readonly outer: Omit<SyncerListener, 'onDependencyChange'>,
  ) {
    const listener: SyncerListener = {
      ...outer,
      onDependencyChange: (dependencyKey, via) => this.onDependencyChange(dependencyKey, via),
    };
    for (const syncSpec of syncSpecs) {
      this.byId.set(
        syncSpec.id,
        new ResourceSyncer(syncSpec, {
          connections,
          listener,
          references: this.references,
          hostCopies: this.hostCopies,
          copyName: (syncer, source) => this.copyName(syncer, source),
          parent: syncSpec.parent && this.byId.get(syncSpec.parent.id),
        }),
      );
    }
    this.all = [...this.byId.values()];
    const { client, ...end } = connections.virtual;
    for (const resource of syncSpecs.flatMap(({ kind }) => kind.reads ?? [])) {
      const informer = new Informer({
        ...end,
        cluster: client.cluster,
        resource,
        metadataOnly: true,
        transform: ({ metadata: { annotations, managedFields, ...metadata }, ...object }) => ({ ...object, metadata }),
        onChange: ({ before, after, via }) =>
          this.onDependencyChange(metadataDependency(resource, (after ?? before)?.metadata ?? { name: '' }), via),
        onState: (state) => outer.onState(state),
      });
      this.metadata.set(resourceName(resource), informer);
    }
  }

  get informers(): Informer[] {
    return [...this.all.flatMap(({ informers }) => informers), ...this.metadata.values()];
  }

  start(signal: AbortSignal): void {
    for (const source of [...this.all, ...this.metadata.values()]) source.start(signal);
  }

  get(id: string): ResourceSyncer | undefined {
    return this.byId.get(id);
  }

  metadataOf(resource: Resource): Informer | undefined {
    return this.metadata.get(resourceName(resource));
  }

  /** The name that a source's copy has now, which after `create-first` is not its plain one. */
  copyName(syncer: ResourceSyncer, source: ObjectName): ObjectName {
    const plain = syncer.syncSpec.naming.copyOf(source);
    return { ...plain, name: this.record.state.names[syncer.keyOf(source)] ?? plain.name };
  }

  /** The cached copy of a source, if the object at that name is that. */
  copyOf(syncer: ResourceSyncer, source: ObjectName): KubeObject | undefined {
    const live = syncer.copies.get(keyOf(this.copyName(syncer, source)));
    const marked = live && syncer.syncSpec.naming.sourceOf(live);
    return marked && keyOf(marked) === keyOf(source) ? live : undefined;
  }

  /** Tells all whom it concerns of a source and its copy, which was `known` before we wrote or read them. */
  noteNews(
    syncer: ResourceSyncer,
    name: ObjectName,
    copy: KubeObject | undefined,
    known: KubeObject | undefined,
  ): void {
    // The watch may have told of more meanwhile, such as the copy's deletion. Only of one that we saw go does it lag.
    const cached = this.copyOf(syncer, name);
    syncer.noteWrite(name, !copy && cached?.metadata.uid === known?.metadata.uid ? undefined : cached, known);
    const onward =
      syncer.syncSpec.to.side === 'virtual' ? this.get(resourceName(syncer.syncSpec.to.resource)) : undefined;
    if (copy && onward?.asSource(copy)) onward.noteSource(copy);
  }

  private onDependencyChange(dependencyKey: string, via: Via): void {
    // A change that was looked for is followed even in a single pass.
    for (const key of this.dependencies.dependents(dependencyKey))
      this.outer.onKey(key, via === 'list' ? via : 'write', false);
    const prefix = referenceDependency('');
    if (!dependencyKey.startsWith(prefix)) return;
    const isOnHost = dependencyKey.startsWith(prefix + HOST_REFERENCE_PREFIX);
    const { resource, objectKey } = splitTargetKey(
      dependencyKey.slice(prefix.length + (isOnHost ? HOST_REFERENCE_PREFIX.length : 0)),
    );
    for (const syncer of this.all) {
      if (!syncer.dependsOnReferences || resourceName(syncer.syncSpec.kind.resource) !== resource) continue;
      const source = isOnHost ? syncer.sourceNeededOnlyByCopies(objectKey) : nameOfKey(objectKey);
      // The watch can report our own patch of a copy before its answer comes, and a single pass must follow that too.
      if (source) this.outer.onKey(syncer.keyOf(source), isOnHost && via === 'watch' ? 'write' : via, via !== 'list');
    }
  }
}
