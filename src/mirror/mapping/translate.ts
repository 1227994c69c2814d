import type { PatchConfig } from '../../config/mirror-schema.js';
import { MEMORY_ANNOTATION } from '../../converge/decide/comparison.js';
import { targetKey } from '../../converge/target.js';
import { EVERY, mapValuesAt } from '../../json/path.js';
import { isObject, withValueAt } from '../../json/value.js';
import { ECHOES } from '../../kinds/config-data.js';
import { apiVersionOf, type KubeObject, type StringMap } from '../../kube/object.js';
import type { Refer, SyncContext } from '../sync-context.js';
import { refusalsOf } from '../untranslatable.js';
import { withEscapedKeys } from './escaped-keys.js';
import type { SyncSpec } from './sync-spec.js';

/** Tools' notes, mostly on what they last applied. */
const LAST_APPLIED_ANNOTATIONS = new Set([MEMORY_ANNOTATION, ...ECHOES]);

export function withoutLastApplied(annotations: StringMap | undefined): StringMap {
  return Object.fromEntries(Object.entries(annotations ?? {}).filter(([key]) => !LAST_APPLIED_ANNOTATIONS.has(key)));
}

/** Between two ordinary clusters, what a cluster-wide object names means the same on both sides. */
export function withReferences({ kind, mapper }: SyncSpec, source: KubeObject, refer: Refer): KubeObject {
  return kind.references && (!mapper.keepsNames || kind.resource.namespaced) ? kind.references(source, refer) : source;
}

/** The target keys of the objects that this one refers to. A reference that is refused is reported by its plan. */
export function referencedKeys(syncSpec: SyncSpec, object: KubeObject): string[] {
  const keys: string[] = [];
  refusalsOf(() =>
    withReferences(syncSpec, object, (resource, name) => {
      keys.push(targetKey(resource, name));
      return name;
    }),
  );
  return keys;
}

function patched(object: KubeObject, { path, set, match, replace = '' }: PatchConfig): KubeObject {
  if (match)
    return mapValuesAt(object, path, (text) => (typeof text === 'string' ? text.replace(match, replace) : text));
  // Objects on the way to the field are made, but no item of a list is.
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
  /** What is sent at creation. */
  readonly whole: KubeObject;
  /** The part of it that is kept in sync. */
  readonly compared: KubeObject;
}

/** The copy that a source calls for. Owner references and finalizers belong to the source's cluster, and stay there. */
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
  const metadata = {
    ...mapper.copyOf(source.metadata),
    labels: withEscapedKeys(base.metadata.labels),
    annotations: withEscapedKeys(withoutLastApplied(base.metadata.annotations)),
  };
  const translated = syncSpec.translate ? syncSpec.translate({ ...base, metadata }, context) : { ...base, metadata };
  if (!translated) return undefined;
  const copy = withPatches(syncSpec, translated);
  const marks = mapper.marks(source);
  const whole = {
    ...copy,
    metadata: {
      ...copy.metadata,
      labels: { ...copy.metadata.labels, ...marks.labels },
      annotations: { ...copy.metadata.annotations, ...marks.annotations },
    },
  };
  return { whole, compared: kind.fields?.compared?.(whole, context) ?? whole };
}
