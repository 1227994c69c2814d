// Reduces objects to the parts that the mirror's caches need, to save memory.
import { DIGESTS_ANNOTATION } from '../../converge/decide/comparison.js';
import { equal, withValueAt } from '../../json/value.js';
import { DEFAULT_CLASS_ANNOTATIONS, isDefaultClass } from '../../kinds/default-class.js';
import type { KubeObject, StringMap } from '../../kube/object.js';
import type { CacheOptions } from '../kind.js';
import { withoutLastApplied } from '../mapping/translate.js';

export function sourceForm({ metadata, ...object }: KubeObject, owners: CacheOptions['managedFields']): KubeObject {
  const managers = owners === 'managers' ? metadata.managedFields?.map(({ manager }) => ({ manager })) : undefined;
  const managedFields = owners === 'fields' ? metadata.managedFields : managers;
  return { ...object, metadata: { ...metadata, managedFields, annotations: withoutLastApplied(metadata.annotations) } };
}

/** For `readsMetadataOf`. Annotations can be large, so only the mark of a default class is kept. */
export function metadataForm(object: KubeObject): KubeObject {
  const { annotations, managedFields, ...metadata } = object.metadata;
  const kept = isDefaultClass(object) && { annotations: { [DEFAULT_CLASS_ANNOTATIONS[0]]: 'true' } };
  return { ...object, metadata: { ...metadata, ...kept } };
}

/** Keeps only the name and the version of a source that may never be mirrored. */
export function nameOnly({
  apiVersion,
  kind,
  metadata: { namespace, name, uid, resourceVersion },
}: KubeObject): KubeObject {
  return { apiVersion, kind, metadata: { namespace, name, uid, resourceVersion } };
}

/** Keeps only the marks of a copy that may be large. They are enough to find its owner. */
export function marksOnly(copy: KubeObject): KubeObject {
  const { labels, annotations, deletionTimestamp } = copy.metadata;
  const marks = (map: StringMap = {}): StringMap =>
    Object.fromEntries(
      Object.entries(map).filter(([key]) => key.startsWith('vcsync.io/') && key !== DIGESTS_ANNOTATION),
    );
  const { metadata, ...object } = nameOnly(copy);
  return {
    ...object,
    metadata: { ...metadata, deletionTimestamp, labels: marks(labels), annotations: marks(annotations) },
  };
}

export function isEqualExceptVersion(a: KubeObject, b: KubeObject): boolean {
  return equal(withValueAt(a, ['metadata', 'resourceVersion'], b.metadata.resourceVersion), b);
}
