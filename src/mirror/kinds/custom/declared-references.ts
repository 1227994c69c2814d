import type { ToHostConfig } from '../../../config/mirror-schema.js';
import { mapValuesAt, valuesAt } from '../../../json/path.js';
import { entries, equal, isObject, textAt, withKey, type JsonObject } from '../../../json/value.js';
import type { KubeObject, Resource } from '../../../kube/object.js';
import { renameAt } from '../editing.js';
import type { KindSync } from '../../kind.js';
import { withDefaultName } from '../../operator-imports/references.js';
import { withFromHostReferences } from '../../operator-imports/referrers.js';
import type { Refer } from '../../sync-context.js';

export type DeclaredReference = Omit<ToHostConfig['references'][number], 'resource'> & { readonly resource: Resource };

/** Edits each object that has the reference's field as a key. A name that is an item of a list has no such parent. */
function editParents(
  object: KubeObject,
  { path, resource, namespaceKey }: DeclaredReference,
  change: (parent: JsonObject, key: string, namespace: string | undefined) => JsonObject,
): KubeObject {
  const key = path.at(-1);
  if (typeof key !== 'string') return object;
  return mapValuesAt(object, path.slice(0, -1), (parent) =>
    isObject(parent) ? change(parent, key, resource.namespaced ? textAt(parent, namespaceKey) : undefined) : parent,
  );
}

/** Translates all the names first and the namespaces afterwards, because several names can share one namespace key. */
function translateDeclared(source: KubeObject, references: readonly DeclaredReference[], refer: Refer): KubeObject {
  let hostNamespace: string | undefined;
  // Under `hostNamespaces`, each of the tenant's namespaces has another one on the host.
  const byNamespace = new Map<string | undefined, string | undefined>();
  const named = references.reduce(
    (object, reference) => {
      const { path, resource, direction } = reference;
      const onHost = (name: string, given?: string): string => {
        const namespace = resource.namespaced ? [given, source.metadata.namespace].find(Boolean) : undefined;
        const found = refer(resource, { namespace, name }, direction);
        hostNamespace ??= found.namespace;
        byNamespace.set(namespace, found.namespace);
        return found.name;
      };
      if (typeof path.at(-1) !== 'string') return renameAt(object, path, onHost);
      return editParents(object, reference, (parent, key, namespace) =>
        renameAt(parent, [key], (name) => onHost(name, namespace)),
      );
    },
    references.reduce(withDefaultName, source),
  );
  // The namespace is translated even if the name is omitted, because it must not point to another host namespace.
  return references.reduce(
    (object, reference) =>
      editParents(object, reference, (parent, _key, namespace) =>
        namespace ? withKey(parent, reference.namespaceKey, byNamespace.get(namespace) ?? hostNamespace) : parent,
      ),
    named,
  );
}

/** Leaves out a `fromHost` reference whose field the kind itself has translated, such as an Ingress's TLS Secret. */
function translateAll(
  kind: KindSync,
  source: KubeObject,
  references: readonly DeclaredReference[],
  refer: Refer,
): KubeObject {
  const translated = kind.references?.(source, refer) ?? source;
  const remaining = references.filter(
    ({ direction, path }) => direction === 'toHost' || equal(valuesAt(source, path), valuesAt(translated, path)),
  );
  return translateDeclared(translated, remaining, refer);
}

/** Adds the references and selectors that the config declares to those that the kind already has. */
export function withDeclaredReferences(
  kind: KindSync,
  references: readonly DeclaredReference[],
  { selectors }: ToHostConfig,
): KindSync {
  if (references.length + selectors.length === 0) return kind;
  const declared: KindSync = {
    ...kind,
    references: (source, refer) => translateAll(kind, source, references, refer),
    toHost(copy, context) {
      const { mapper } = context;
      const { namespace } = context.source.metadata;
      const selected = selectors.reduce(
        (object, path) =>
          mapValuesAt(object, path, (selector) => {
            const isPlainMap = entries(selector).some(([, value]) => typeof value === 'string');
            return isPlainMap
              ? mapper.translateLabelMap(selector, namespace ?? '')
              : mapper.translateSelector(selector, namespace ? { names: [namespace] } : { selector: {} });
          }),
        copy,
      );
      return kind.toHost ? kind.toHost(selected, context) : selected;
    },
  };
  const fromHost = references.filter(({ direction }) => direction === 'fromHost');
  return fromHost.length > 0 ? withFromHostReferences(declared, fromHost) : declared;
}
