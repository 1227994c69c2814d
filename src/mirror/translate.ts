import { MEMORY } from '../converge/comparison.js';
import { mapValuesAt } from '../json/path.js';
import type { KubeObject, StringMap } from '../kube/object.js';
import type { MirroredKind, Refer } from './kind.js';
import type { Naming } from './naming.js';

/** Tools' notes on what they last applied. They repeat the whole object, a Secret's values included. */
const APPLY_NOTES = new Set([
  MEMORY,
  'kubectl.kubernetes.io/last-applied-configuration',
  'kapp.k14s.io/original',
  'kapp.k14s.io/original-diff',
  'objectset.rio.cattle.io/applied',
  'banzaicloud.com/last-applied',
]);

/** A tenant's own use of our keys, as by a virtual cluster nested in it, moves one level down and overrides nothing. */
export function escapedKey(key: string): string {
  return /^(nested\.)*vcsync\.io\//.test(key) ? `nested.${key}` : key;
}

export function withoutApplyNotes(annotations: StringMap | undefined): StringMap {
  return Object.fromEntries(Object.entries(annotations ?? {}).filter(([key]) => !APPLY_NOTES.has(key)));
}

function escaped(map: StringMap | undefined): StringMap {
  return Object.fromEntries(Object.entries(map ?? {}).map(([key, value]) => [escapedKey(key), value]));
}

/** The copy that a source calls for. Owner references and finalizers belong to the source's cluster, and stay there. */
export function translate(source: KubeObject, kind: MirroredKind, naming: Naming, refer: Refer): KubeObject {
  const shown = (kind.withheld ?? []).reduce((object, path) => mapValuesAt(object, path, () => undefined), source);
  // Between two ordinary clusters, a name means the same on both sides.
  const linked = naming.mode === 'translate' && kind.references ? kind.references(shown, refer) : shown;
  const marks = naming.marks(source);
  const metadata = {
    ...naming.copyOf(source.metadata),
    labels: { ...escaped(linked.metadata.labels), ...marks.labels },
    annotations: { ...escaped(withoutApplyNotes(linked.metadata.annotations)), ...marks.annotations },
  };
  const copy = { ...linked, metadata };
  return kind.translate?.(copy) ?? copy;
}
