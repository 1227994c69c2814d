import { listAt, type JsonObject } from '../json/value.js';

export type StringMap = Record<string, string>;

export interface Metadata extends JsonObject {
  name: string;
  namespace?: string;
  uid?: string;
  resourceVersion?: string;
  generation?: number;
  creationTimestamp?: string;
  deletionTimestamp?: string;
  labels?: StringMap;
  annotations?: StringMap;
  finalizers?: string[];
  ownerReferences?: JsonObject[];
  managedFields?: JsonObject[];
}

/** Any Kubernetes object as plain JSON, so that unknown fields are preserved. */
export interface KubeObject extends JsonObject {
  apiVersion: string;
  kind: string;
  metadata: Metadata;
}

/** One served version of one kind, as discovery describes it. */
export interface Resource {
  /** Empty for the core group. */
  readonly group: string;
  readonly version: string;
  readonly kind: string;
  readonly plural: string;
  readonly namespaced: boolean;
}

/** The namespace and name that identify an object within its resource. */
export interface ObjectName {
  readonly namespace?: string | undefined;
  readonly name: string;
}

export function apiVersionOf({ group, version }: Pick<Resource, 'group' | 'version'>): string {
  return group === '' ? version : `${group}/${version}`;
}

export function groupOf(apiVersion: string): string {
  return apiVersion.slice(0, Math.max(0, apiVersion.indexOf('/')));
}

/** Returns a version-independent name, such as `configmaps` or `storageclasses.storage.k8s.io`. */
export function resourceName({ group, plural }: Pick<Resource, 'group' | 'plural'>): string {
  return group === '' ? plural : `${plural}.${group}`;
}

/** Returns `namespace/name`, or only the name. The key is unambiguous because neither part can contain a slash. */
export function keyOf({ namespace, name }: ObjectName): string {
  return namespace ? `${namespace}/${name}` : name;
}

export function nameOfKey(key: string): ObjectName {
  const slash = key.indexOf('/');
  return slash < 0 ? { name: key } : { namespace: key.slice(0, slash), name: key.slice(slash + 1) };
}

/** Returns the current time in the MicroTime format that a Lease uses. */
export const microTime = (): string => new Date().toISOString().replace('Z', '000Z');

/** Sets `apiVersion` and `kind` from the resource, because list items and metadata-only responses lack them. */
export function withTypeMeta(object: KubeObject, resource: Resource, metadataOnly = false): KubeObject {
  const apiVersion = apiVersionOf(resource);
  const { kind } = resource;
  if (metadataOnly) return { apiVersion, kind, metadata: object.metadata };
  if (object.kind === kind && object.apiVersion === apiVersion) return object;
  // The keys come first for speed. On Node 20, `{ ...object, newKey }` gives every result its own hidden class, which
  // slows down all code that later reads these objects.
  const copy = { apiVersion, kind, ...(object as JsonObject) } as KubeObject;
  copy.apiVersion = apiVersion;
  copy.kind = kind;
  return copy;
}

/** The field manager of vcsync's writes, as it appears in `managedFields`. */
export const FIELD_MANAGER = 'vcsync';

/**
 * Whether this is the last version of an object that no longer exists. The response to a final delete, or to removing
 * the last finalizer, is such a version.
 */
export function isGone(object: KubeObject): boolean {
  const { deletionTimestamp, deletionGracePeriodSeconds, finalizers = [] } = object.metadata;
  const namespaceFinalizers = object.kind === 'Namespace' ? listAt(object, 'spec', 'finalizers') : [];
  return (
    deletionTimestamp !== undefined &&
    !deletionGracePeriodSeconds &&
    finalizers.length + namespaceFinalizers.length === 0
  );
}
