import { parsePaths, valuesAt, mapValuesAt } from '../../../json/path.js';
import { textAt } from '../../../json/value.js';
import { CONTAINER_LISTS } from '../../../kinds/pod-references.js';
import type { KubeObject, StringMap } from '../../../kube/object.js';
import { NAME_MARK, NAMESPACE_MARK, UID_MARK } from '../../mapping/names.js';
import { escapedKey } from '../../mapping/escaped-keys.js';

const FIELD_PATHS = parsePaths(
  'spec.volumes[*].downwardAPI.items[*].fieldRef.fieldPath',
  'spec.volumes[*].projected.sources[*].downwardAPI.items[*].fieldRef.fieldPath',
  ...CONTAINER_LISTS.map((list) => `spec.${list}[*].env[*].valueFrom.fieldRef.fieldPath`),
);

/** Formats labels or annotations as the kubelet does in a downward API file. */
function formatAsFile(map: StringMap = {}): string {
  return Object.entries(map)
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([key, value]) => `${key}=${JSON.stringify(value)}`)
    .join('\n');
}

/**
 * For each field, the annotation on the copy that holds the tenant's value. `read` is absent if a mark has the value.
 */
const ANNOTATION_FOR_FIELD = new Map<string, { key: string; read?: (pod: KubeObject) => string }>([
  ['metadata.name', { key: NAME_MARK }],
  ['metadata.namespace', { key: NAMESPACE_MARK }],
  ['metadata.uid', { key: UID_MARK }],
  ['metadata.labels', { key: 'vcsync.io/labels', read: (pod) => formatAsFile(pod.metadata.labels) }],
  ['metadata.annotations', { key: 'vcsync.io/annotations', read: (pod) => formatAsFile(pod.metadata.annotations) }],
  [
    'spec.serviceAccountName',
    { key: 'vcsync.io/service-account', read: (pod) => textAt(pod, 'spec', 'serviceAccountName') ?? 'default' },
  ],
]);

function hostFieldPath(fieldPath: string): string {
  const key = ANNOTATION_FOR_FIELD.get(fieldPath)?.key;
  return key ? `metadata.annotations['${key}']` : fieldPath.replace(/(?<=\[').*(?='\]$)/, escapedKey);
}

/** Rewrites a Pod's downward API fields, so that its containers see the values of the tenant's Pod. */
export function withDownwardApi(copy: KubeObject, source: KubeObject): KubeObject {
  const used = FIELD_PATHS.flatMap((path) => valuesAt(source, path));
  const kept = [...ANNOTATION_FOR_FIELD].flatMap(([fieldPath, { key, read }]) =>
    read && used.includes(fieldPath) ? [[key, read(source)] as const] : [],
  );
  const annotated = {
    ...copy,
    metadata: { ...copy.metadata, annotations: { ...copy.metadata.annotations, ...Object.fromEntries(kept) } },
  };
  return FIELD_PATHS.reduce(
    (pod, path) => mapValuesAt(pod, path, (text) => (typeof text === 'string' ? hostFieldPath(text) : text)),
    annotated,
  );
}
