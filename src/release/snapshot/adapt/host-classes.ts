// Chooses the host's StorageClass for a volume that a restore creates.
import { textAt } from '../../../json/value.js';
import { DEFAULT_CLASS_ANNOTATIONS, isDefaultClass } from '../../../kinds/default-class.js';
import { lacksPermission } from '../../../kube/errors.js';
import { keyOf, type KubeObject } from '../../../kube/object.js';
import { without } from '../../../mirror/kinds/editing.js';
import { annotation } from '../../../mirror/kind.js';
import { classOf } from '../../../mirror/kinds/storage/claim-translation.js';
import { isDefaultClassImport } from '../../../mirror/kinds/storage/default-class.js';
import { IMPORTED_LABEL } from '../../../mirror/mapping/names.js';
import { withReferences } from '../../../mirror/mapping/translate.js';
import { STORAGE_CLASSES } from '../../../mirror/resources.js';
import { selectsExistingVolume } from './bindings.js';
import type { RestoreInput } from './input.js';
import { asCopy, isSelected, syncSpecFor, type RestoreTarget } from './target.js';

/** The host's StorageClasses. Undefined if the caller may not list them, and then every class is assumed to exist. */
export type HostClasses = readonly KubeObject[] | undefined;

export interface ClassChoice {
  /** Undefined means the host's default. */
  readonly name: string | undefined;
  /** The copy of the tenant's own StorageClass, if the host does not have it yet. */
  readonly missingCopy?: KubeObject | undefined;
}

export async function listHostClasses({ host }: RestoreTarget): Promise<HostClasses> {
  return host.list(STORAGE_CLASSES).catch((error: unknown) => {
    if (lacksPermission(error)) return undefined;
    throw error;
  });
}

const hasClass = (classes: HostClasses, name: string): boolean =>
  classes?.some(({ metadata }) => metadata.name === name) ?? true;

/** Returns the copy of one of the tenant's own StorageClasses, if the target mirrors it. */
function copyOfClass(target: RestoreTarget, source: KubeObject | undefined): KubeObject | undefined {
  const syncSpec = syncSpecFor(target, STORAGE_CLASSES);
  if (!source || !syncSpec || source.metadata.labels?.[IMPORTED_LABEL] || !isSelected(syncSpec, source))
    return undefined;
  const translated = withReferences(
    syncSpec,
    without(source, DEFAULT_CLASS_ANNOTATIONS.map(annotation)),
    (resource, name) => syncSpecFor(target, resource)?.mapper.copyOf(name) ?? name,
  );
  return asCopy(syncSpec, translated);
}

/** `claim` is the tenant's PVC, if the snapshot has it, and `storedCopy` is its copy as it was. */
export function chooseClass(
  target: RestoreTarget,
  restore: RestoreInput,
  classes: HostClasses,
  { claim, storedCopy }: { claim: KubeObject | undefined; storedCopy: KubeObject },
): ClassChoice {
  const asked = claim && classOf(claim);
  const source = restore.index.storageClasses.get(asked ?? '');
  const isStatic = claim !== undefined && selectsExistingVolume(claim, restore);
  const copy = isStatic ? undefined : copyOfClass(target, source);
  if (copy)
    return {
      name: copy.metadata.name,
      missingCopy: classes && hasClass(classes, copy.metadata.name) ? undefined : copy,
    };
  if (asked && !isStatic && !isDefaultClassImport(source)) return { name: asked };
  // The tenant named no class that provisions volumes. The volume keeps its class if this host has it.
  const before = classOf(storedCopy);
  if (before && hasClass(classes, before) && (classes !== undefined || !isStatic)) return { name: before };
  return { name: undefined };
}

/** Throws if the host could not provision the PVC. Without any class, it binds to a volume that has none. */
export function requireClass(
  classes: HostClasses,
  wanted: KubeObject,
  { name, storedCopy }: { name: { namespace: string; name: string }; storedCopy: KubeObject },
): void {
  const className = textAt(wanted, 'spec', 'storageClassName');
  const subject = `the PVC ${keyOf(name)} needs a new volume`;
  if (className && !hasClass(classes, className))
    throw new Error(`${subject}, and the host has no StorageClass ${className}; create a StorageClass of that name`);
  if (!className && classOf(storedCopy) && classes && !classes.some(isDefaultClass))
    throw new Error(
      `${subject}, and the host has neither its StorageClass ${classOf(storedCopy) ?? ''} nor a default one; ` +
        'create that StorageClass, or mark one as the default',
    );
}
