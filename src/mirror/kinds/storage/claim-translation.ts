// The host's PersistentVolumeClaim (PVC) for a tenant's PVC. It can bind only to what is the tenant's, or is allowed.
import { parsePaths } from '../../../json/path.js';
import { at, listAt, textAt, withValueAt, type JsonObject } from '../../../json/value.js';
import { exceeds } from '../../../kinds/quantity.js';
import { sizeOf } from '../../../kinds/volumes.js';
import type { KubeObject, Resource } from '../../../kube/object.js';
import { translatedName } from '../../mapping/names.js';
import { PERSISTENT_VOLUME_CLAIMS, STORAGE_CLASSES, PERSISTENT_VOLUMES } from '../../resources.js';
import type { SyncContext } from '../../sync-context.js';
import { Untranslatable } from '../../untranslatable.js';
import { editAt, without } from '../editing.js';
import { isListed, requireClass } from '../allow-lists.js';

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
/** What each cluster's own controllers note on a claim. */
const CONTROLLER_ANNOTATIONS = /^(pv|volume|volume\.beta)\.kubernetes\.io\//;
const SIZE_AT = ['spec', 'resources', 'requests', 'storage'];

/** The class of a claim or a volume. As in Kubernetes, the older annotation comes before the field. */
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

/** Whether the tenant's controller may be about to bind the claim to one of the tenant's own volumes. */
function hasOwnVolume(context: SyncContext): boolean {
  const { source: claim } = context;
  // Until such a volume exists, the claim may be refused for its class. So a new volume must have it planned again.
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
      !exceeds(sizeOf(claim), at(volume, 'spec', 'capacity', 'storage'))
    );
  });
}

/** The class, the volume and the selector, such that the claim binds only to what is the tenant's or is allowed. */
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
    // A class that keeps its name may be one of the host's, and then only the selector limits the claim.
    const isLimitedByClass = selector === undefined && className && !context.keepsNames(PERSISTENT_VOLUMES);
    return {
      volumeName: undefined,
      storageClassName: staticVolumeClass(context, className),
      selector: isLimitedByClass ? undefined : context.mapper.translateSelector(selector, { selector: {} }),
    };
  }
  const storageClassName =
    className && requireClass(context, STORAGE_CLASSES, 'storageClasses', 'spec.storageClassName', className);
  return { volumeName: name, storageClassName, selector: undefined };
}

/**
 * The class that pairs a volume made by hand with its claims. It need not exist, and is never one of the host's, nor
 * empty: any claim of that class on the host could take the volume, and write its data where the tenant reads it.
 * Volumes under `naming: keep` have their own class on the host, and so must their claims.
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
  // Of a claim that exists only the size can change, and only upwards: one that is linked again may be larger.
  if (context.copy)
    return exceeds(sizeOf(context.copy), sizeOf(claim)) ? withValueAt(claim, SIZE_AT, sizeOf(context.copy)) : claim;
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
