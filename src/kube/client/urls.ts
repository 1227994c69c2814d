import type { Resource } from '../object.js';

export type Query = Record<string, string | undefined>;

/** Returns a path such as `/api/v1` or `/apis/apps/v1`. */
export function groupVersionPath({ group, version }: Pick<Resource, 'group' | 'version'>): string {
  return group === '' ? `/api/${segment(version)}` : `/apis/${segment(group)}/${segment(version)}`;
}

/**
 * Returns the path of a collection. Without a namespace it covers all namespaces. A cluster-scoped resource ignores the
 * namespace.
 */
export function collectionPath(resource: Resource, namespace: string | undefined): string {
  const scope = resource.namespaced && namespace ? `/namespaces/${segment(namespace)}` : '';
  return `${groupVersionPath(resource)}${scope}/${segment(resource.plural)}`;
}

export function objectPath(
  resource: Resource,
  namespace: string | undefined,
  name: string,
  subresource?: string,
): string {
  if (resource.namespaced && !namespace) throw new RangeError(`${resource.kind} "${name}" needs a namespace`);
  return `${collectionPath(resource, namespace)}/${segment(name)}${subresource ? `/${segment(subresource)}` : ''}`;
}

export function withQuery(path: string, query: Query = {}): string {
  const pairs = Object.entries(query).flatMap(([key, value]) =>
    value === undefined ? [] : `${encodeURIComponent(key)}=${encodeURIComponent(value)}`,
  );
  return pairs.length === 0 ? path : `${path}${path.includes('?') ? '&' : '?'}${pairs.join('&')}`;
}

/**
 * Escapes one path segment, and rejects a name that no object can have. The server decodes a path before routing it, so
 * even an escaped slash, dot segment or empty name could address something else, such as the whole collection.
 */
function segment(name: string): string {
  if (!name || name === '.' || name === '..' || name.includes('/')) {
    throw new RangeError(`${JSON.stringify(name)} cannot be a name in Kubernetes`);
  }
  return encodeURIComponent(name);
}
