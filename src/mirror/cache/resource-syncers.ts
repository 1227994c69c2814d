import type { RecordStore } from '../../converge/record/store.js';
import { splitTargetKey, targetKey } from '../../converge/target.js';
import { Budget } from '../../kube/informer/budget.js';
import { Informer } from '../../kube/informer/informer.js';
import { keyOf, nameOfKey, resourceName, type KubeObject, type ObjectName, type Resource } from '../../kube/object.js';
import { Dependencies } from './dependencies.js';
import { Flow, HOST_REFERENCE_PREFIX, referenceTopic, type FlowListener, type FlowOptions, type Via } from './resource-syncer.js';
import { References } from './references.js';
import type { Route } from '../mapping/sync-spec.js';

export const metadataTopic = (resource: Resource, name: ObjectName): string => `metadata ${targetKey(resource, name)}`;

/** All of one tenant's caches, and how a change in one reaches the keys that it concerns. */
export class Flows {
  readonly references = new References();
  readonly dependencies = new Dependencies();
  /**
   * Only counts. A cache of copies that stopped at a limit would stop the deletes that make room, so the limit is
   * applied before a copy is written.
   */
  readonly hostCopies = new Budget({ objects: Infinity, bytes: Infinity }, () => '');
  readonly all: readonly Flow[];
  private readonly byId = new Map<string, Flow>();
  /** The metadata that kinds read, by resource name. */
  private readonly metadata = new Map<string, Informer>();

  constructor(
    routes: readonly Route[],
    ends: FlowOptions['ends'],
    private readonly record: RecordStore,
    private readonly outer: Omit<FlowListener, 'onTopic'>,
  ) {
    const listener: FlowListener = { ...outer, onTopic: (topic, via) => this.onTopic(topic, via) };
    for (const route of routes) {
      this.byId.set(
        route.id,
        new Flow(route, {
          ends,
          listener,
          references: this.references,
          hostCopies: this.hostCopies,
          copyName: (flow, source) => this.copyName(flow, source),
          parent: route.parent && this.byId.get(route.parent.id),
        }),
      );
    }
    this.all = [...this.byId.values()];
    const { site, ...end } = ends.virtual;
    for (const resource of routes.flatMap(({ kind }) => kind.reads ?? [])) {
      const informer = new Informer({
        ...{ ...end, cluster: site.cluster, resource, metadataOnly: true },
        transform: ({ metadata: { annotations, managedFields, ...metadata }, ...object }) => ({ ...object, metadata }),
        onChange: ({ before, after, via }) =>
          this.onTopic(metadataTopic(resource, (after ?? before)?.metadata ?? { name: '' }), via),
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

  get(id: string): Flow | undefined {
    return this.byId.get(id);
  }

  metadataOf(resource: Resource): Informer | undefined {
    return this.metadata.get(resourceName(resource));
  }

  /** The name that a source's copy has now, which after `create-first` is not its plain one. */
  copyName(flow: Flow, source: ObjectName): ObjectName {
    const plain = flow.route.naming.copyOf(source);
    return { ...plain, name: this.record.state.names[flow.keyOf(source)] ?? plain.name };
  }

  /** The cached copy of a source, if the object at that name is that. */
  copyOf(flow: Flow, source: ObjectName): KubeObject | undefined {
    const live = flow.copies.get(keyOf(this.copyName(flow, source)));
    const marked = live && flow.route.naming.sourceOf(live);
    return marked && keyOf(marked) === keyOf(source) ? live : undefined;
  }

  /** Tells all whom it concerns of a source and its copy, which was `known` before we wrote or read them. */
  noteNews(flow: Flow, name: ObjectName, copy: KubeObject | undefined, known: KubeObject | undefined): void {
    // The watch may have told of more meanwhile, such as the copy's deletion. Only of one that we saw go does it lag.
    const cached = this.copyOf(flow, name);
    flow.noteWrite(name, !copy && cached?.metadata.uid === known?.metadata.uid ? undefined : cached, known);
    const onward = flow.route.to.side === 'virtual' ? this.get(resourceName(flow.route.to.resource)) : undefined;
    if (copy && onward?.asSource(copy)) onward.noteSource(copy);
  }

  private onTopic(topic: string, via: Via): void {
    // A change that was looked for is followed even in a single pass.
    for (const key of this.dependencies.dependents(topic)) this.outer.onKey(key, via === 'list' ? via : 'write', false);
    const prefix = referenceTopic('');
    if (!topic.startsWith(prefix)) return;
    const isOnHost = topic.startsWith(prefix + HOST_REFERENCE_PREFIX);
    const { resource, objectKey } = splitTargetKey(
      topic.slice(prefix.length + (isOnHost ? HOST_REFERENCE_PREFIX.length : 0)),
    );
    for (const flow of this.all) {
      if (!flow.dependsOnReferences || resourceName(flow.route.kind.resource) !== resource) continue;
      const source = isOnHost ? flow.sourceNeededOnlyByCopies(objectKey) : nameOfKey(objectKey);
      // The watch can report our own patch of a copy before its answer comes, and a single pass must follow that too.
      if (source) this.outer.onKey(flow.keyOf(source), isOnHost && via === 'watch' ? 'write' : via, via !== 'list');
    }
  }
}
