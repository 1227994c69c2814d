import { parsePaths } from '../json/path.js';
import { entries, objectAt } from '../json/value.js';
import type { KubeObject } from '../kube/object.js';
import { immutableField, type KindFacts } from './facts.js';
import { LAST_APPLIED_ANNOTATION } from './installers.js';

const isMarkedImmutable = (live: KubeObject): boolean => live.immutable === true;

export const configMap: KindFacts = {
  group: '',
  kind: 'ConfigMap',
  immutable: [
    immutableField('data', { when: isMarkedImmutable }),
    immutableField('binaryData', { when: isMarkedImmutable }),
    immutableField('immutable', { when: isMarkedImmutable }),
  ],
  listsAllImmutableFields: true,
  hasNoDependents: true,
};

/** Merges `stringData` into `data`, as the server does. The server never stores `stringData`. */
function mergeStringData({ stringData, ...manifest }: KubeObject): KubeObject {
  const encoded = entries(stringData).map(
    ([key, text]) => [key, typeof text === 'string' ? Buffer.from(text).toString('base64') : text] as const,
  );
  return encoded.length === 0
    ? manifest
    : { ...manifest, data: { ...objectAt(manifest, 'data'), ...Object.fromEntries(encoded) } };
}

/** Annotations in which other tools repeat a Secret's values. */
export const ANNOTATIONS_WITH_SECRET_VALUES = [
  LAST_APPLIED_ANNOTATION,
  'kapp.k14s.io/original',
  'kapp.k14s.io/original-diff',
  'objectset.rio.cattle.io/applied',
  'banzaicloud.com/last-applied',
  'openshift.io/token-secret.value',
];

export const secret: KindFacts = {
  group: '',
  kind: 'Secret',
  immutable: [
    immutableField('type'),
    immutableField('data', { when: isMarkedImmutable }),
    immutableField('immutable', { when: isMarkedImmutable }),
  ],
  listsAllImmutableFields: true,
  secretFields: [
    ...parsePaths('data', 'stringData'),
    ...ANNOTATIONS_WITH_SECRET_VALUES.map((key) => ['metadata', 'annotations', key]),
  ],
  toStoredForm: mergeStringData,
  aliases: { data: 'stringData' },
  unsupportedStrategies: { 'create-first': 'the new name would be a hash of its values' },
  hasNoDependents: true,
};
