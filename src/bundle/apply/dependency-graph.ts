import { targetKey } from '../../converge/target.js';
import { NAMESPACES } from '../../kube/namespaces.js';
import type { KubeObject } from '../../kube/object.js';
import { crdKeyOf, type ResolvedManifest } from './resolve-manifests.js';
import { mapReferences, type ReferencedObject } from './references.js';

function referentKey({ group, kind, namespace, name }: ReferencedObject): string {
  return [group, kind, namespace ?? '', name].join('/');
}

function addTo<Key>(table: Map<Key, Set<ResolvedManifest>>, key: Key, manifest: ResolvedManifest): void {
  table.set(key, (table.get(key) ?? new Set<ResolvedManifest>()).add(manifest));
}

/** Records which manifests of a bundle refer to each other. */
export class DependencyGraph {
  private readonly byKey = new Map<string, ResolvedManifest>();
  private readonly byReferent = new Map<string, ResolvedManifest>();
  private readonly referents = new Map<ResolvedManifest, Set<ResolvedManifest>>();
  private readonly referrers = new Map<ResolvedManifest, Set<ResolvedManifest>>();
  private readonly quotas = new Map<string | undefined, Set<ResolvedManifest>>();

  constructor(readonly manifests: readonly ResolvedManifest[]) {
    for (const manifest of manifests) {
      const { key, resource, name } = manifest;
      this.byKey.set(key, manifest);
      this.byReferent.set(referentKey({ ...resource, namespace: name.namespace, name: name.name }), manifest);
      if (resource.group === '' && resource.kind === 'ResourceQuota') addTo(this.quotas, name.namespace, manifest);
    }
    for (const manifest of manifests) {
      this.withReferencesRenamed(manifest, (referent) => {
        addTo(this.referents, manifest, referent);
        addTo(this.referrers, referent, manifest);
        return referent.name.name;
      });
    }
  }

  has(key: string): boolean {
    return this.byKey.has(key);
  }

  manifest(key: string): ResolvedManifest | undefined {
    return this.byKey.get(key);
  }

  namespace(name: string | undefined): ResolvedManifest | undefined {
    return name === undefined ? undefined : this.byKey.get(targetKey(NAMESPACES, { name }));
  }

  crdOf({ resource }: ResolvedManifest): ResolvedManifest | undefined {
    return this.byKey.get(crdKeyOf(resource));
  }

  referrersOf(manifest: ResolvedManifest): ResolvedManifest[] {
    return [...(this.referrers.get(manifest) ?? [])];
  }

  /** Returns the manifests whose objects admission may require when this object is written. */
  dependenciesOf(manifest: ResolvedManifest): ResolvedManifest[] {
    const { namespace } = manifest.name;
    return [
      this.namespace(namespace),
      ...(this.quotas.get(namespace) ?? []),
      ...(this.referents.get(manifest) ?? []),
    ].filter((needed) => needed !== undefined);
  }

  /** Returns the manifest's object, with each reference to another manifest set to the name that `nameOf` gives. */
  withReferencesRenamed(manifest: ResolvedManifest, nameOf: (referent: ResolvedManifest) => string): KubeObject {
    return mapReferences(manifest.object, (referent) => {
      const found =
        this.byReferent.get(referentKey(referent)) ??
        this.byReferent.get(referentKey({ ...referent, namespace: undefined }));
      return found ? nameOf(found) : referent.name;
    });
  }
}
