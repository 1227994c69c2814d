import type { KubeObject, ObjectName } from '../../kube/object.js';
import { syncKeyOf, type SyncSpec } from '../mapping/sync-spec.js';
import { referencedKeys } from '../mapping/translate.js';
import { dependencyOn } from './dependencies.js';
import { HOST_REFERENCE_PREFIX, type ReferenceIndex } from './reference-index.js';
import type { ChangeOrigin, SyncerListener } from './syncer-listener.js';

/** Tells other objects that a source or a copy of one sync spec has changed, and records what it now refers to. */
export class DependentNotifier {
  private readonly companions: SyncSpec[] = [];

  constructor(
    private readonly syncSpec: SyncSpec,
    private readonly references: ReferenceIndex,
    private readonly listener: SyncerListener,
  ) {}

  /** A companion has the same sources, so each change of a source queues the companion's key too. */
  addCompanion(companion: SyncSpec): void {
    this.companions.push(companion);
  }

  notify(dependency: string, via: ChangeOrigin): void {
    this.listener.onDependencyChange(dependency, via);
  }

  sourceChanged(name: ObjectName, source: KubeObject | undefined, via: ChangeOrigin): void {
    const { syncSpec } = this;
    for (const companion of this.companions)
      this.listener.onKey(syncKeyOf(companion, name), { via, isSourceChange: via !== 'list' });
    this.notify(this.keyOf(name), via);
    this.notify(syncSpec.id, via);
    const hasContent = source && !syncSpec.onlyReferenced;
    this.setReferences(this.keyOf(name), hasContent ? referencedKeys(syncSpec, source) : [], via);
  }

  copyChanged(
    sourceName: ObjectName,
    copyName: ObjectName | undefined,
    copy: KubeObject | undefined,
    via: ChangeOrigin,
  ): void {
    const { kind, to, onlyReferenced } = this.syncSpec;
    this.notify(this.keyOf(sourceName), via);
    if (copyName) this.notify(dependencyOn.copy(this.keyOf(copyName)), via);
    if (copyName && to.side === 'host') {
      // After an edit that was refused or blocked, the copy still refers to objects that its source no longer does.
      const isLive = copy && !copy.metadata.deletionTimestamp && !onlyReferenced;
      const keys = isLive ? referencedKeys(this.syncSpec, copy).map((key) => HOST_REFERENCE_PREFIX + key) : [];
      this.setReferences(HOST_REFERENCE_PREFIX + this.keyOf(copyName), keys, via);
    }
    const indexKeys = kind.cache?.indexKeys;
    if (indexKeys) this.setReferences(dependencyOn.copy(this.keyOf(sourceName)), copy ? indexKeys(copy) : [], via);
  }

  /** Used by `vcsync plan`. A copy that would be patched or deleted no longer keeps the objects that it refers to. */
  dropReferencesOf(copy: KubeObject): void {
    this.setReferences(HOST_REFERENCE_PREFIX + this.keyOf(copy.metadata), [], 'write');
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

  private setReferences(referrer: string, keys: readonly string[], via: ChangeOrigin): void {
    for (const changed of this.references.set(referrer, keys)) this.notify(dependencyOn.reference(changed), via);
  }

  private keyOf(name: ObjectName): string {
    return syncKeyOf(this.syncSpec, name);
  }
}
