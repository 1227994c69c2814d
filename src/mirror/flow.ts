import type { ToHostConfig } from '../config/schema.js';
import { liveForm } from '../converge/cached-form.js';
import type { Site } from '../converge/site.js';
import { targetKey } from '../converge/target.js';
import { matchesLabels, selectorText } from '../kinds/selector.js';
import { Informer, type Change, type InformerState } from '../kube/informer.js';
import { keyOf, type KubeObject, type ObjectName } from '../kube/object.js';
import { Untranslatable, type MirroredKind } from './kind.js';
import type { Naming } from './naming.js';
import type { References } from './references.js';
import { withoutApplyNotes } from './translate.js';

export interface FlowEnd {
  readonly site: Site;
  readonly watchTimeoutMs: number;
  readonly beforeList?: () => Promise<void>;
}

export interface FlowOptions {
  readonly kind: MirroredKind;
  readonly config: ToHostConfig;
  readonly naming: Naming;
  readonly from: FlowEnd;
  readonly to: FlowEnd;
  readonly references: References;
  /** A key has something to do. `witnessed`: a watch saw its source change, which no list can vouch for. */
  readonly onKey: (key: string, via: Change['via'], witnessed: boolean) => void;
  readonly onState: (state: InformerState) => void;
}

function sourceForm({ metadata: { managedFields, ...metadata }, ...object }: KubeObject): KubeObject {
  return { ...object, metadata: { ...metadata, annotations: withoutApplyNotes(metadata.annotations) } } as KubeObject;
}

/** Of an object that may never be needed, only what tells that it has changed. */
function nameOnly({ apiVersion, kind, metadata: { namespace, name, uid, resourceVersion } }: KubeObject): KubeObject {
  return { apiVersion, kind, metadata: { namespace, name, uid, resourceVersion } };
}

/** One kind on its way from one cluster to another: the sources, their copies, and which of them belong together. */
export class Flow {
  readonly kind: MirroredKind;
  readonly config: ToHostConfig;
  readonly naming: Naming;
  readonly from: Site;
  readonly to: Site;
  readonly sources: Informer;
  readonly copies: Informer;
  /** Sources are then cached by name only, and read when needed. */
  readonly onlyReferenced: boolean;

  constructor(private readonly options: FlowOptions) {
    const { kind, config, naming, from, to, onState } = options;
    const { resource } = kind;
    this.kind = kind;
    this.config = config;
    this.naming = naming;
    this.from = from.site;
    this.to = to.site;
    this.onlyReferenced = !(config.all ?? (config.selector !== undefined || !kind.onlyReferenced));
    this.sources = new Informer({
      ...{
        resource,
        onState,
        cluster: from.site.cluster,
        watchTimeoutMs: from.watchTimeoutMs,
        beforeList: from.beforeList,
      },
      labelSelector: selectorText(config.selector) || undefined,
      metadataOnly: this.onlyReferenced,
      transform: this.onlyReferenced ? nameOnly : sourceForm,
      onChange: (change) => this.onSource(change),
    });
    this.copies = new Informer({
      ...{ resource, onState, cluster: to.site.cluster, watchTimeoutMs: to.watchTimeoutMs, beforeList: to.beforeList },
      namespace: naming.copyNamespace,
      labelSelector: naming.copySelector,
      transform: liveForm(),
      onChange: (change) => this.onCopy(change),
    });
  }

  start(signal: AbortSignal): void {
    this.sources.start(signal);
    this.copies.start(signal);
  }

  get phase(): InformerState['phase'] {
    const phases = [this.sources.state.phase, this.copies.state.phase];
    return phases.find((phase) => phase === 'failing') ?? phases.find((phase) => phase === 'listing') ?? 'watching';
  }

  keyOf(source: ObjectName): string {
    return targetKey(this.kind.resource, source);
  }

  /** Whether, by the caches, a source calls for a copy. */
  wants(name: ObjectName): boolean {
    return this.sources.get(keyOf(name)) !== undefined && this.isNeeded(name);
  }

  /** The whole source, if it calls for a copy. */
  async source(name: ObjectName): Promise<KubeObject | undefined> {
    if (!this.wants(name)) return undefined;
    return this.onlyReferenced ? this.readSource(name) : this.sources.get(keyOf(name));
  }

  /** The same by a live read, past the cache. */
  async readSource(name: ObjectName): Promise<KubeObject | undefined> {
    const source = this.isNeeded(name) ? await this.from.cluster.get(this.kind.resource, name) : undefined;
    return source && matchesLabels(this.config.selector, source.metadata.labels) ? sourceForm(source) : undefined;
  }

  /** The source of each copy in the cache. */
  *copied(): Iterable<ObjectName> {
    for (const copy of this.copies.values()) {
      const source = this.naming.sourceOf(copy);
      if (source) yield source;
    }
  }

  private isNeeded(name: ObjectName): boolean {
    return !this.onlyReferenced || this.options.references.has(this.keyOf(name));
  }

  private onSource({ before, after, via }: Change): void {
    const name = (after ?? before)?.metadata;
    if (!name) return;
    const key = this.keyOf(name);
    const { references, onKey } = this.options;
    if (this.isNeeded(name)) onKey(key, via, via === 'watch');
    for (const changed of references.set(key, after ? this.referencesOf(after) : []))
      onKey(changed, via, via === 'watch');
  }

  private referencesOf(source: KubeObject): string[] {
    const keys: string[] = [];
    try {
      if (this.naming.mode === 'keep' || this.onlyReferenced) return keys;
      this.kind.references?.(source, (resource, name) => {
        keys.push(targetKey(resource, name));
        return name;
      });
    } catch (error) {
      // Its owner hears of it when the object itself is converged.
      if (!(error instanceof Untranslatable)) throw error;
    }
    return keys;
  }

  private onCopy({ before, after, via }: Change): void {
    // The echo of our own write, which was compared when its answer came.
    if (before && before.metadata.resourceVersion === after?.metadata.resourceVersion) return;
    for (const copy of [before, after]) {
      const source = copy && this.naming.sourceOf(copy);
      if (source) this.options.onKey(this.keyOf(source), via, false);
    }
  }
}
