// Translates a PersistentVolumeClaim (PVC) for the host. The copy can bind only to the tenant's own or allowed volumes.
import { parsePaths } from '../../../json/path.js';
import { at, listAt, textAt, withValueAt, type JsonObject } from '../../../json/value.js';
import { isLargerQuantity } from '../../../kinds/quantity.js';
import { sizeOf } from '../../../kinds/volumes.js';
import type { KubeObject, Resource } from '../../../kube/object.js';
import { translatedName } from '../../mapping/names.js';
import { PERSISTENT_VOLUME_CLAIMS, STORAGE_CLASSES, PERSISTENT_VOLUMES } from '../../resources.js';
import type { SyncContext } from '../../sync-context.js';
import { Untranslatable } from '../../untranslatable.js';
import { editAt, without } from '../editing.js';
import { findClass, isListed, requireClass } from '../allow-lists.js';
import { hostDefaultClass, isDefaultClassImport } from './default-class.js';

const SNAPSHOTS: Resource = {
  group: 'snapshot.storage.k8s.io',
  version: 'v1',
  kind: 'VolumeSnapshot',
  plural: 'volumesnapshots',
  namespaced: true,
};
/** The purpose of a PVC's companion, the placeholder PersistentVolume. */
export const VOLUME_PURPOSE = 'volume';
export const BETA_CLASS = 'volume.beta.kubernetes.io/storage-class';
/** Each cluster's own controllers set these annotations on a PVC, so they are not copied. */
export const CONTROLLER_ANNOTATIONS = /^(pv|volume|volume\.beta)\.kubernetes\.io\//;
const SIZE_AT = ['spec', 'resources', 'requests', 'storage'];

/** Returns the StorageClass of a PVC or a volume. As in Kubernetes, the beta annotation overrides the field. */
export const classOf = (object: KubeObject): string | undefined =>
  textAt(object.metadata.annotations, BETA_CLASS) ?? textAt(object, 'spec', 'storageClassName');

function hostDataSource(reference: JsonObject, context: SyncContext): JsonObject {
  const resource = [PERSISTENT_VOLUME_CLAIMS, SNAPSHOTS].find(
    ({ group, kind }) => kind === reference.kind && group === (reference.apiGroup ?? ''),
  );
  const { namespace } = context.source.metadata;
  if (!resource || (reference.namespace ?? namespace) !== namespace) {
    throw new Untranslatable('spec.dataSource', 'only a claim or a snapshot of the same namespace can be a source');
  }
  return {
    ...reference,
    namespace: undefined,
    name: context.refer(resource, { namespace, name: textAt(reference, 'name') ?? '' }).name,
  };
}

/** Whether the tenant's controller may be about to bind the PVC to one of the tenant's own PersistentVolumes. */
function hasOwnVolume(context: SyncContext): boolean {
  const { source: claim } = context;
  // Until such a volume exists, the PVC may be refused for its class. So any new volume must cause a new plan.
  context.cache.dependOnAll(PERSISTENT_VOLUMES);
  return context.cache.counterpartsInNamespace(PERSISTENT_VOLUMES, undefined).some(({ source: volume }) => {
    const reserved = at(volume, 'spec', 'claimRef');
    if (reserved)
      return (
        ['namespace', 'name'].every((key) => at(reserved, key) === at(claim.metadata, key)) &&
        (at(reserved, 'uid') ?? claim.metadata.uid) === claim.metadata.uid
      );
    const modes = listAt(volume, 'spec', 'accessModes');
    return (
      (textAt(volume, 'spec', 'storageClassName') ?? '') === (classOf(claim) ?? '') &&
      at(volume, 'spec', 'volumeMode') === at(claim, 'spec', 'volumeMode') &&
      listAt(claim, 'spec', 'accessModes').every((mode) => modes.includes(mode)) &&
      !isLargerQuantity(sizeOf(claim), at(volume, 'spec', 'capacity', 'storage'))
    );
  });
}

/** Returns the host's class for a PVC that the host provisions. Undefined means the host's default. */
function provisioningClass(context: SyncContext, name: string): string | undefined {
  const { cache, needs, problems } = context;
  const found = findClass(context, STORAGE_CLASSES, 'storageClasses', name);
  if (found !== undefined || name === hostDefaultClass(cache)) return found ?? name;
  // The tenant's API server may have filled in this name. A tenant can set the import's label itself, so the label
  // selects only the host's current default.
  if (!isDefaultClassImport(needs.readLive(STORAGE_CLASSES, { name })))
    return requireClass(context, STORAGE_CLASSES, 'storageClasses', 'spec.storageClassName', name);
  problems.warn(
    'spec.storageClassName',
    `"${name}" is no longer the host's default StorageClass, so this PVC gets the current default; the platform team can allow the class with isolation.allow.storageClasses`,
  );
  return undefined;
}

/**
 * Returns the class, volume name and selector for the copy, so that it binds only to the tenant's own or allowed
 * volumes.
 */
function volumeSelectionFields(context: SyncContext): JsonObject {
  const { source, tenant } = context;
  const named = textAt(source, 'spec', 'volumeName');
  const name = named === context.cache.companion(VOLUME_PURPOSE).name ? undefined : named;
  const className = classOf(source);
  const selector = at(source, 'spec', 'selector');
  if (name && context.cache.counterpart(PERSISTENT_VOLUMES, { name })?.source) {
    return {
      volumeName: context.refer(PERSISTENT_VOLUMES, { name }).name,
      storageClassName: staticVolumeClass(context, className),
      selector: undefined,
    };
  }
  if (name && !isListed(tenant.isolation.allow.volumeNames, name)) {
    throw new Untranslatable(
      'spec.volumeName',
      `"${name}" is neither a mirrored volume of the tenant nor in isolation.allow.volumeNames`,
    );
  }
  if (!name && (selector !== undefined || className === '' || hasOwnVolume(context))) {
    // Under `naming: keep`, the class may be one of the host's, so the PVC needs the selector to limit it.
    const isLimitedByClass = selector === undefined && className && !context.keepsNames(PERSISTENT_VOLUMES);
    return {
      volumeName: undefined,
      storageClassName: staticVolumeClass(context, className),
      selector: isLimitedByClass ? undefined : context.mapper.translateSelector(selector, { selector: {} }),
    };
  }
  return {
    volumeName: name,
    storageClassName: className && provisioningClass(context, className),
    selector: undefined,
  };
}

/**
 * Returns the class that matches a statically provisioned volume with its PVCs. The class need not exist. It is never
 * empty or one of the host's, because any host PVC of that class could then bind the volume and write data that the
 * tenant can read. Under `naming: keep`, volumes keep their class on the host, and so must their PVCs.
 */
export function staticVolumeClass(context: SyncContext, name: string | undefined): string {
  if (context.keepsNames(PERSISTENT_VOLUMES)) return name ?? '';
  return name
    ? context.refer(STORAGE_CLASSES, { name }).name
    : translatedName(context.tenant.name, { name: 'class' }, 'no');
}

export function refuseAttributesClass(copy: KubeObject): void {
  if (at(copy, 'spec', 'volumeAttributesClassName'))
    throw new Untranslatable('spec.volumeAttributesClassName', 'these classes are not mirrored');
}

export function translateClaim(copy: KubeObject, context: SyncContext): KubeObject {
  const annotations = Object.fromEntries(
    Object.entries(copy.metadata.annotations ?? {}).filter(([key]) => !CONTROLLER_ANNOTATIONS.test(key)),
  );
  const claim = { ...copy, metadata: { ...copy.metadata, annotations } };
  refuseAttributesClass(copy);
  // Only the size of an existing PVC can change, and it cannot shrink. A retained copy may be larger than its new
  // source.
  if (context.copy)
    return isLargerQuantity(sizeOf(context.copy), sizeOf(claim))
      ? withValueAt(claim, SIZE_AT, sizeOf(context.copy))
      : claim;
  const withDataSource = ['spec.dataSource', 'spec.dataSourceRef'].reduce(
    (object, path) => editAt(object, path, (reference) => hostDataSource(reference, context)),
    claim,
  );
  return editAt(withDataSource, 'spec', (spec) => ({ ...spec, ...volumeSelectionFields(context) }));
}

/** Only the size of an existing PVC can change. */
export function sizeOnly(claim: KubeObject): KubeObject {
  return { ...without(claim, parsePaths('spec')), spec: { resources: { requests: { storage: sizeOf(claim) } } } };
}
