import { nameHash } from '../../converge/names.js';
import { entries, listAt, own, textAt, type Json, type JsonObject } from '../../json/value.js';
import type { StringMap } from '../../kube/object.js';
import { NAMESPACE_MARK, TENANT_LABEL } from './names.js';
import { escapedKey } from './translate.js';

/** Which of the tenant's namespaces a selector reaches: some by name, or those that a selector of their own matches. */
export type Reach = { readonly names: readonly string[] } | { readonly selector: Json };

const NAME_LABEL = 'kubernetes.io/metadata.name';

/** A Pod's copy carries each label of its namespace under this key, since all copies share one host namespace. */
function namespaceLabelKey(key: string): string {
  return key === NAME_LABEL ? NAMESPACE_MARK : `ns.vcsync.io/${nameHash(key)}`;
}

export function namespaceLabels(labels: StringMap | undefined): StringMap {
  return Object.fromEntries(Object.entries(labels ?? {}).map(([key, value]) => [namespaceLabelKey(key), value]));
}

function rekeyed(
  selector: Json | undefined,
  rename: (key: string) => string,
): { labels: JsonObject; expressions: Json[] } {
  return {
    labels: Object.fromEntries(entries(own(selector, 'matchLabels')).map(([key, value]) => [rename(key), value])),
    expressions: listAt(selector, 'matchExpressions').map((test) => ({
      ...(test as JsonObject),
      key: rename(textAt(test, 'key') ?? ''),
    })),
  };
}

function naming(names: readonly string[]): Json {
  return names.length === 1
    ? { matchLabels: { [NAME_LABEL]: names[0] } }
    : { matchExpressions: [{ key: NAME_LABEL, operator: 'In', values: [...names] }] };
}

/** A label selector that matches the copies of just what `selector` matches in those namespaces. */
export function hostSelector(tenant: string, selector: Json | undefined, reach: Reach): JsonObject {
  const pods = rekeyed(selector, escapedKey);
  const namespaces = rekeyed('names' in reach ? naming(reach.names) : reach.selector, namespaceLabelKey);
  const matchExpressions = [...pods.expressions, ...namespaces.expressions];
  return {
    matchLabels: { ...pods.labels, ...namespaces.labels, [TENANT_LABEL]: tenant },
    matchExpressions: matchExpressions.length > 0 ? matchExpressions : undefined,
  };
}

/** The same for the plain map that a Service has. */
export function hostLabelMap(tenant: string, labels: Json, namespace: string): Json {
  return hostSelector(tenant, { matchLabels: labels }, { names: [namespace] }).matchLabels ?? {};
}
