import type { PatchConfig } from '../../config/mirror-schema.js';
import { DIGESTS_ANNOTATION } from '../../converge/decide/comparison.js';
import { targetKey } from '../../converge/target.js';
import { EVERY, mapValuesAt } from '../../json/path.js';
import { isObject, withValueAt } from '../../json/value.js';
import { ANNOTATIONS_WITH_SECRET_VALUES } from '../../kinds/config-data.js';
import { apiVersionOf, type KubeObject, type StringMap } from '../../kube/object.js';
import type { Refer, SyncContext } from '../sync-context.js';
import { refusalsOf } from '../untranslatable.js';
import { withEscapedKeys } from './escaped-keys.js';
import type { SyncSpec } from './sync-spec.js';

/** Annotations in which tools such as kubectl keep what they last applied. They are not copied. */
const LAST_APPLIED_ANNOTATIONS = new Set([DIGESTS_ANNOTATION, ...ANNOTATIONS_WITH_SECRET_VALUES]);

export function withoutLastApplied(annotations: StringMap | undefined): StringMap {
  return Object.fromEntries(Object.entries(annotations ?? {}).filter(([key]) => !LAST_APPLIED_ANNOTATIONS.has(key)));
}

/**
 * Translates a source's references. A cluster-scoped object that keeps its name also keeps its references, because
 * between two ordinary clusters they mean the same on both sides.
 */
export function withReferences({ kind, mapper }: SyncSpec, source: KubeObject, refer: Refer): KubeObject {
  return kind.references && (!mapper.keepsNames || kind.resource.namespaced) ? kind.references(source, refer) : source;
}

/**
 * Returns the target keys of the objects that this one refers to. A refused reference is ignored here: the plan reports
 * it.
 */
export function referencedKeys(syncSpec: SyncSpec, object: KubeObject): string[] {
  const keys: string[] = [];
  refusalsOf(() =>
    withReferences(syncSpec, object, (resource, name, direction) => {
      if (direction !== 'fromHost') keys.push(targetKey(resource, name));
      return name;
    }),
  );
  return keys;
}

function patched(object: KubeObject, { path, set, match, replace = '' }: PatchConfig): KubeObject {
  if (match)
    return mapValuesAt(object, path, (text) => (typeof text === 'string' ? text.replace(match, replace) : text));
  // `set` creates missing objects on the way to the field, but never an item of a list.
  const existing = path.lastIndexOf(EVERY) + 1;
  const keys = path.slice(existing).filter((step) => step !== EVERY);
  return mapValuesAt(object, path.slice(0, existing), (found) =>
    keys.length === 0 ? set : isObject(found) ? withValueAt(found, keys, set) : found,
  );
}

export function withPatches({ config }: SyncSpec, object: KubeObject): KubeObject {
  return config.patches.reduce(patched, object);
}

export interface TranslatedCopy {
  /** The object that is sent at creation. */
  readonly atCreation: KubeObject;
  /** The part of `atCreation` that is kept in sync afterwards. */
  readonly compared: KubeObject;
}

/**
 * Returns the wanted copy of a source. Owner references and finalizers belong to the source's cluster, and are not
 * copied.
 */
export function translate(syncSpec: SyncSpec, context: SyncContext): TranslatedCopy | undefined {
  const { kind, mapper, to, parent } = syncSpec;
  const { source } = context;
  const withoutWithheld = (kind.fields?.withheld ?? []).reduce(
    (object, path) => mapValuesAt(object, path, () => undefined),
    source,
  );
  const base: KubeObject = parent
    ? { apiVersion: apiVersionOf(to.resource), kind: to.resource.kind, metadata: { name: '' } }
    : withReferences(syncSpec, withoutWithheld, context.refer);
  const { namespace, name } = mapper.copyOf(source.metadata);
  const metadata = {
    namespace,
    name,
    labels: withEscapedKeys(base.metadata.labels),
    annotations: withEscapedKeys(withoutLastApplied(base.metadata.annotations)),
  };
  const translated = syncSpec.translate ? syncSpec.translate({ ...base, metadata }, context) : { ...base, metadata };
  if (!translated) return undefined;
  const copy = withPatches(syncSpec, translated);
  const marks = mapper.marks(source);
  const atCreation = {
    ...copy,
    metadata: {
      ...copy.metadata,
      labels: { ...copy.metadata.labels, ...marks.labels },
      annotations: { ...copy.metadata.annotations, ...marks.annotations },
    },
  };
  return { atCreation, compared: kind.fields?.compared?.(atCreation, context) ?? atCreation };
}
