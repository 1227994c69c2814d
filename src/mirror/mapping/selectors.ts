// Label selectors for copies that come from many namespaces and share one. Kinds use them through a `NameMapper`.
import { nameHash } from '../../converge/names.js';
import { entries, listAt, own, textAt, type Json, type JsonObject } from '../../json/value.js';
import type { StringMap } from '../../kube/object.js';
import { escapedKey } from './escaped-keys.js';
import type { SelectedNamespaces } from './name-mapper.js';
import { NAMESPACE_MARK } from './names.js';

export const NAMESPACE_NAME_LABEL = 'kubernetes.io/metadata.name';

/**
 * Returns the key under which a Pod's copy carries a label of its namespace. No host namespace has the tenant's labels,
 * so a selector must find them on the Pod.
 */
function namespaceLabelKey(key: string): string {
  return key === NAMESPACE_NAME_LABEL ? NAMESPACE_MARK : `ns.vcsync.io/${nameHash(key)}`;
}

export function namespaceLabels(labels: StringMap | undefined): StringMap {
  return Object.fromEntries(Object.entries(labels ?? {}).map(([key, value]) => [namespaceLabelKey(key), value]));
}

function withRenamedKeys(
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

function selectorOfNames(names: readonly string[]): Json {
  return names.length === 1
    ? { matchLabels: { [NAMESPACE_NAME_LABEL]: names[0] } }
    : { matchExpressions: [{ key: NAMESPACE_NAME_LABEL, operator: 'In', values: [...names] }] };
}

/** Returns a label selector that matches exactly the copies of what `selector` matches in the selected namespaces. */
export function selectorInSharedNamespace(
  selector: Json | undefined,
  selected: SelectedNamespaces,
  ownerLabels: StringMap,
): JsonObject {
  const pods = withRenamedKeys(selector, escapedKey);
  const namespaces = withRenamedKeys(
    'names' in selected ? selectorOfNames(selected.names) : selected.selector,
    namespaceLabelKey,
  );
  const matchExpressions = [...pods.expressions, ...namespaces.expressions];
  return {
    matchLabels: { ...pods.labels, ...namespaces.labels, ...ownerLabels },
    matchExpressions: matchExpressions.length > 0 ? matchExpressions : undefined,
  };
}
