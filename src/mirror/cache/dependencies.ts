import { targetKey } from '../../converge/target.js';
import { resourceName, type ObjectName, type Resource } from '../../kube/object.js';

/**
 * Builds dependency keys. There are two more forms: an object's own key means any change of its source or copy, and a
 * sync spec's id means any change of any of its sources.
 */
export const dependencyOn = {
  /** The source or the copy under this key is created or deleted. */
  identity: (key: string): string => `identity ${key}`,
  /** The watched object under this key changes, whatever happens to its copy. */
  source: (key: string): string => `source ${key}`,
  anySource: (syncSpecId: string): string => `sources ${syncSpecId}`,
  /** The copy with this name on the host changes. */
  copy: (copyKey: string): string => `copy ${copyKey}`,
  /** A key in the `ReferenceIndex` gains its first referrer, or loses its last one. */
  reference: (key: string): string => `referenced ${key}`,
  /** What a host namespace allows may have changed. */
  hostNamespace: (name: string): string => `host namespace ${name}`,
  /** A host namespace becomes one of the tenant's, or stops being one. */
  hostNamespaceIdentity: (name: string): string => `host namespace identity ${name}`,
  /** A copy in a host namespace is deleted. */
  removalIn: (hostNamespace: string): string => `removal in ${hostNamespace}`,
  metadata: (resource: Resource, name: ObjectName): string => `metadata ${targetKey(resource, name)}`,
  anyMetadata: (resource: Resource): string => `metadata ${resourceName(resource)}`,
};

/** What each object looked up in its last plan, so that it can be planned again when that changes. */
export class Dependencies {
  private readonly byObject = new Map<string, Set<string>>();
  private readonly byDependency = new Map<string, Set<string>>();
  /** The dependencies that must all change before an object can go on. */
  private readonly awaited = new Map<string, Set<string>>();
  private readonly outOfDate = new Set<string>();

  add(key: string, dependency: string): void {
    this.byObject.set(key, (this.byObject.get(key) ?? new Set<string>()).add(dependency));
    this.byDependency.set(dependency, (this.byDependency.get(dependency) ?? new Set<string>()).add(key));
  }

  markAwaited(key: string, dependency: string): void {
    this.awaited.set(key, (this.awaited.get(key) ?? new Set<string>()).add(dependency));
  }

  /** Forgets an object's dependencies. Call it before each plan of that object. */
  clear(key: string): void {
    for (const dependency of this.byObject.get(key) ?? []) {
      const keys = this.byDependency.get(dependency);
      keys?.delete(key);
      if (keys?.size === 0) this.byDependency.delete(dependency);
    }
    this.byObject.delete(key);
    this.awaited.delete(key);
    this.outOfDate.delete(key);
  }

  /** Whether something that the object looked up has changed since its last plan. */
  hasChanged(key: string): boolean {
    return this.outOfDate.has(key);
  }

  /** Returns the objects to plan again. One that waits for several things is returned when the last of them changes. */
  noteChange(dependency: string): string[] {
    return [...(this.byDependency.get(dependency) ?? [])].filter((key) => {
      this.outOfDate.add(key);
      const awaited = this.awaited.get(key);
      return !awaited?.delete(dependency) || awaited.size === 0;
    });
  }
}
