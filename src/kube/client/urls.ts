import type { Resource } from '../object.js';

export type Query = Record<string, string | undefined>;

/** `/api/v1`, `/apis/apps/v1`. */
export function groupVersionPath({ group, version }: Pick<Resource, 'group' | 'version'>): string {
  return group === '' ? `/api/${segment(version)}` : `/apis/${segment(group)}/${segment(version)}`;
}

/** With no namespace, the objects of all namespaces. A cluster-scoped resource ignores the namespace. */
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
 * The server decodes a path before it routes it, so no escape keeps a slash, a dot segment or an empty name from
 * addressing something else, such as the whole collection. No object can have such a name.
 */
function segment(name: string): string {
  if (!name || name === '.' || name === '..' || name.includes('/')) {
    throw new RangeError(`${JSON.stringify(name)} cannot be a name in Kubernetes`);
  }
  return encodeURIComponent(name);
}
