import { targetKey } from '../../converge/target.js';
import type { ObjectStore } from '../../kube/informer/informer.js';
import { keyOf, type ObjectName } from '../../kube/object.js';
import type { SyncSpec } from '../mapping/sync-spec.js';
import { HOST_REFERENCE_PREFIX, type ReferenceIndex } from './reference-index.js';

/**
 * Decides which sources of one sync spec need a copy. All of them do, unless only referenced sources are mirrored. A
 * source is then needed while a synced source refers to it, or a live copy on the host refers to its copy.
 */
export class NeededSources {
  /** If only referenced sources are mirrored, this maps the key that each copy would have to the name of its source. */
  private readonly sourceNameByCopyKey = new Map<string, ObjectName>();

  constructor(
    private readonly syncSpec: SyncSpec,
    private readonly references: ReferenceIndex,
    private readonly copies: ObjectStore,
    private readonly copyNameOf: (source: ObjectName) => ObjectName,
  ) {}

  has(name: ObjectName): boolean {
    const { mapper, to, onlyReferenced } = this.syncSpec;
    if (!onlyReferenced || this.isReferenced(name)) return true;
    const onHost = this.copyNameOf(name);
    if (!this.references.has(HOST_REFERENCE_PREFIX + targetKey(to.resource, onHost))) return false;
    if (mapper.hasUniqueNames) return true;
    // Under `naming: keep`, sources in any namespace map to this name. Only the source that owns the copy is needed.
    const copy = this.copies.get(keyOf(onHost));
    return copy !== undefined && mapper.ownerOf(copy, name, undefined).is === 'ours';
  }

  /** Whether a synced source refers to this one. */
  isReferenced(name: ObjectName): boolean {
    return this.references.has(targetKey(this.syncSpec.kind.resource, name));
  }

  /** Returns the source for a copy's key, if no synced source refers to it, so that only copies can still need it. */
  unreferencedSourceOf(copyKey: string): ObjectName | undefined {
    const copy = this.copies.get(copyKey);
    const source = copy ? this.syncSpec.mapper.sourceOf(copy) : this.sourceNameByCopyKey.get(copyKey);
    return source && this.syncSpec.onlyReferenced && !this.isReferenced(source) ? source : undefined;
  }

  /** Call this when a source is created or deleted. */
  noteExistence({ namespace, name }: ObjectName, exists: boolean): void {
    const { onlyReferenced, mapper } = this.syncSpec;
    if (!onlyReferenced || !mapper.hasUniqueNames) return;
    const copyKey = keyOf(mapper.copyOf({ namespace, name }));
    if (exists) this.sourceNameByCopyKey.set(copyKey, { namespace, name });
    else this.sourceNameByCopyKey.delete(copyKey);
  }
}
