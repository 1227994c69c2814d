import { matchesLabels } from '../../kinds/label-selector.js';
import type { ConfirmedRead } from '../../kube/informer/confirmed-read.js';
import { Informer, type CacheEvent, type InformerState } from '../../kube/informer/informer.js';
import { keyOf, type KubeObject, type ObjectName } from '../../kube/object.js';
import type { EveryNamespace } from '../mapping/sync-spec.js';
import { NAMESPACES } from '../resources.js';
import type { ClusterConnection } from './cluster-connection.js';
import type { ChangeOrigin } from './syncer-listener.js';

export interface EveryNamespaceSourcesOptions {
  /** The informer of the host's one object. */
  readonly hostInformer: Pick<Informer, 'get' | 'readConfirmed' | 'relist' | 'state'>;
  readonly copies: Pick<Informer, 'get'>;
  readonly virtual: ClusterConnection;
  /** Called for each source that may have appeared, changed or gone. */
  readonly onChange: (source: ObjectName, via: ChangeOrigin) => void;
  readonly onState: (state: InformerState) => void;
}

function namespaceForm({ apiVersion, kind, metadata }: KubeObject): KubeObject {
  const { name, uid, resourceVersion, labels, deletionTimestamp } = metadata;
  return { apiVersion, kind, metadata: { name, uid, resourceVersion, labels, deletionTimestamp } };
}

/**
 * The sources of a host object that is imported into every namespace. Each selected namespace of the tenant has one:
 * the host's object, with the namespace and the name of its copy. They are derived on demand, and none is stored.
 */
export class EveryNamespaceSources {
  readonly namespaces: Informer;

  constructor(
    private readonly mapping: EveryNamespace,
    private readonly options: EveryNamespaceSourcesOptions,
  ) {
    const { client, ...informerOptions } = options.virtual;
    this.namespaces = new Informer({
      ...informerOptions,
      cluster: client.cluster,
      resource: NAMESPACES,
      metadataOnly: true,
      transform: namespaceForm,
      onChange: (event) => this.onNamespaceEvent(event),
      onState: options.onState,
    });
  }

  /** The phase is `watching` only if that is so for both the host's object and the namespaces. */
  get state(): InformerState {
    const { state } = this.options.hostInformer;
    return state.phase === 'watching' ? this.namespaces.state : state;
  }

  relist(): void {
    this.options.hostInformer.relist();
    this.namespaces.relist();
  }

  get(name: ObjectName): KubeObject | undefined {
    return this.derive(name, this.hostObject, this.namespaces.get(name.namespace ?? ''));
  }

  /** Whether a source may yet appear under this name, because the watch has not shown its namespace. */
  isNamespaceUnseen({ namespace = '', name }: ObjectName): boolean {
    return name === this.mapping.copyName && this.hostObject !== undefined && !this.namespaces.get(namespace);
  }

  /** Reads the host's object and the namespace live. `olderView` is about the host. */
  async readConfirmed(name: ObjectName): Promise<ConfirmedRead> {
    const onHost = await this.options.hostInformer.readConfirmed(this.mapping.hostName);
    if (!onHost.object) return onHost;
    const { object, isConfirmed, olderView } = await this.namespaces.readConfirmed({ name: name.namespace ?? '' });
    if (olderView) this.options.virtual.onOlderView?.(olderView);
    return {
      object: this.derive(name, onHost.object, object),
      isConfirmed: onHost.isConfirmed && isConfirmed && !olderView,
      olderView: onHost.olderView,
    };
  }

  /** Call this when the host's object has been created, changed or deleted. */
  noteHostChange(via: ChangeOrigin): void {
    for (const namespace of this.namespaces.values()) if (this.selects(namespace)) this.notify(namespace, via);
  }

  private get hostObject(): KubeObject | undefined {
    return this.options.hostInformer.get(keyOf(this.mapping.hostName));
  }

  private derive(
    name: ObjectName,
    hostObject: KubeObject | undefined,
    namespace: KubeObject | undefined,
  ): KubeObject | undefined {
    if (!hostObject || !namespace || name.name !== this.mapping.copyName || !this.selects(namespace)) return undefined;
    // A terminating namespace accepts no new copy. The one that it has is left for the namespace controller to delete.
    if (namespace.metadata.deletionTimestamp && !this.hasLiveCopy(name)) return undefined;
    return { ...hostObject, metadata: { ...hostObject.metadata, namespace: name.namespace, name: name.name } };
  }

  private hasLiveCopy(name: ObjectName): boolean {
    const copy = this.options.copies.get(keyOf(name));
    return copy !== undefined && !copy.metadata.deletionTimestamp;
  }

  private selects({ metadata }: KubeObject): boolean {
    const { namespaceSelector, exceptNamespaces } = this.mapping;
    return !exceptNamespaces.includes(metadata.name) && matchesLabels(namespaceSelector, metadata.labels);
  }

  private onNamespaceEvent({ before, after, via }: CacheEvent): void {
    const isSame =
      before &&
      after &&
      this.selects(before) === this.selects(after) &&
      before.metadata.deletionTimestamp === after.metadata.deletionTimestamp;
    const namespace = after ?? before;
    if (namespace && !isSame) this.notify(namespace, via);
  }

  private notify({ metadata }: KubeObject, via: ChangeOrigin): void {
    this.options.onChange({ namespace: metadata.name, name: this.mapping.copyName }, via);
  }
}
