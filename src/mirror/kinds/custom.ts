import type { ToHostConfig } from '../../config/mirror-schema.js';
import { mapValuesAt } from '../../json/path.js';
import { entries, isObject, textAt, withKey } from '../../json/value.js';
import type { KubeObject, Resource } from '../../kube/object.js';
import { renameAt } from '../editing.js';
import type { MirroredKind, Refer } from '../kind.js';
import { hostLabelMap, hostSelector } from '../selectors.js';

export type DeclaredReference = Omit<ToHostConfig['references'][number], 'resource'> & { readonly resource: Resource };

function follow(object: KubeObject, { path, resource, namespaceKey }: DeclaredReference, refer: Refer): KubeObject {
  const own = resource.namespaced ? object.metadata.namespace : undefined;
  const key = path.at(-1);
  if (typeof key !== 'string') return renameAt(object, path, (name) => refer(resource, { namespace: own, name }).name);
  return mapValuesAt(object, path.slice(0, -1), (holder) => {
    const [name, namespace] = [textAt(holder, key), resource.namespaced ? textAt(holder, namespaceKey) : undefined];
    if (!isObject(holder) || !name) return holder;
    const onHost = refer(resource, { namespace: namespace ?? own, name });
    return withKey(
      namespace === undefined ? holder : withKey(holder, namespaceKey, onHost.namespace),
      key,
      onHost.name,
    );
  });
}

/** A kind with the references and selectors that a config declares for it, on top of its own. */
export function declared(
  kind: MirroredKind,
  references: readonly DeclaredReference[],
  { selectors }: ToHostConfig,
): MirroredKind {
  if (references.length + selectors.length === 0) return kind;
  return {
    ...kind,
    references: (source, refer) =>
      references.reduce(
        (object, reference) => follow(object, reference, refer),
        kind.references?.(source, refer) ?? source,
      ),
    translate(copy, scene) {
      const { name } = scene.tenant;
      const { namespace } = scene.source.metadata;
      const selected = selectors.reduce(
        (object, path) =>
          mapValuesAt(object, path, (selector) => {
            const isPlainMap = entries(selector).some(([, value]) => typeof value === 'string');
            return isPlainMap
              ? hostLabelMap(name, selector, namespace ?? '')
              : hostSelector(name, selector, namespace ? { names: [namespace] } : { selector: {} });
          }),
        copy,
      );
      return kind.translate ? kind.translate(selected, scene) : selected;
    },
  };
}
