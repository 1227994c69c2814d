// Shows the tenant the host's default StorageClass. Its API server lets a PVC grow only if it has the PVC's class.
import { textAt } from '../../../json/value.js';
import { DEFAULT_CLASS_ANNOTATIONS, isDefaultClass } from '../../../kinds/default-class.js';
import type { KubeObject } from '../../../kube/object.js';
import type { KindImport, Translate } from '../../kind.js';
import { IMPORTED_LABEL, PURPOSE_LABEL } from '../../mapping/names.js';
import { PERSISTENT_VOLUME_CLAIMS, STORAGE_CLASSES } from '../../resources.js';
import type { CacheReader, SyncContext } from '../../sync-context.js';

/** Tells this import from those that a config lists under `fromHost`. */
export const DEFAULT_CLASS_PURPOSE = 'default';

export const isDefaultClassImport = (storageClass: KubeObject | undefined): boolean =>
  storageClass?.metadata.labels?.[PURPOSE_LABEL] === DEFAULT_CLASS_PURPOSE;

/** Parameters can name the host's Secrets and hold its credentials, and only the host's provisioner needs them. */
export function shownFields(storageClass: KubeObject): KubeObject {
  const { apiVersion, kind, provisioner, reclaimPolicy, volumeBindingMode, allowVolumeExpansion } = storageClass;
  const { name, uid, resourceVersion, creationTimestamp } = storageClass.metadata;
  const annotations = isDefaultClass(storageClass) ? { [DEFAULT_CLASS_ANNOTATIONS[0]]: 'true' } : undefined;
  const metadata = { name, uid, resourceVersion, creationTimestamp, annotations };
  return { apiVersion, kind, metadata, provisioner, reclaimPolicy, volumeBindingMode, allowVolumeExpansion };
}

/** If the host has several defaults, Kubernetes takes the newest, and among those the first name. */
export function hostDefaultClass(cache: CacheReader): string | undefined {
  const createdMs = ({ metadata }: KubeObject): number => Date.parse(metadata.creationTimestamp ?? '');
  return cache
    .importedSources(STORAGE_CLASSES)
    .filter(isDefaultClass)
    .sort((a, b) => createdMs(b) - createdMs(a) || (a.metadata.name < b.metadata.name ? -1 : 1))[0]?.metadata.name;
}

const classKey = (name: string): string => `storageClass/${name}`;

/** Returns the index keys of a PVC's copy. The key of its class keeps a former default, so that the PVC can still grow. */
export function classKeys(copy: KubeObject): string[] {
  const name = textAt(copy, 'spec', 'storageClassName');
  return name ? [classKey(name)] : [];
}

function translateClass(storageClass: KubeObject, { tenant, copy, cache }: SyncContext): KubeObject | undefined {
  const { name } = storageClass.metadata;
  const asOrdinaryClass = { ...storageClass, metadata: { ...storageClass.metadata, annotations: {} } };
  if (name !== hostDefaultClass(cache)) {
    const isInUse = isDefaultClassImport(copy) && cache.isHeldByCopy(PERSISTENT_VOLUME_CLAIMS, classKey(name));
    return isInUse ? asOrdinaryClass : undefined;
  }
  const ownClasses = cache
    .allMetadataOf(STORAGE_CLASSES)
    .filter(({ metadata }) => metadata.labels?.[IMPORTED_LABEL] !== tenant.name);
  if (!copy && ownClasses.some(({ metadata }) => metadata.name === name)) return undefined;
  return ownClasses.some(isDefaultClass) ? asOrdinaryClass : storageClass;
}

export const defaultStorageClass: KindImport = {
  resource: STORAGE_CLASSES,
  lifecycle: 'plain',
  onUnmarkedObject: 'leave',
  cache: { readsMetadataOf: [STORAGE_CLASSES] },
  toVirtual: translateClass,
};

/**
 * For `fromHost.storageclasses`. A class that was imported as the default has no parameters, which are immutable, so
 * it is deleted and then imported whole.
 */
export const replacingDefaultClass: Translate = (storageClass, { copy }) =>
  isDefaultClassImport(copy) && storageClass.parameters ? undefined : storageClass;
