import { parsePaths } from '../json/path.js';
import { entries, objectAt } from '../json/value.js';
import type { KubeObject } from '../kube/object.js';
import { frozen, type KindFacts } from './facts.js';

const when = (live: KubeObject): boolean => live.immutable === true;

export const configMap: KindFacts = {
  group: '',
  kind: 'ConfigMap',
  immutable: [frozen('data', { when }), frozen('binaryData', { when }), frozen('immutable', { when })],
  ownsNothing: true,
};

/** Merges `stringData` into `data`, as the server does. The server never stores `stringData`. */
function foldStringData({ stringData, ...manifest }: KubeObject): KubeObject {
  const encoded = entries(stringData).map(
    ([key, text]) => [key, typeof text === 'string' ? Buffer.from(text).toString('base64') : text] as const,
  );
  return encoded.length === 0
    ? manifest
    : { ...manifest, data: { ...objectAt(manifest, 'data'), ...Object.fromEntries(encoded) } };
}

/** Annotations in which other tools repeat a Secret's values. */
export const ECHOES = [
  'kubectl.kubernetes.io/last-applied-configuration',
  'kapp.k14s.io/original',
  'kapp.k14s.io/original-diff',
  'objectset.rio.cattle.io/applied',
  'banzaicloud.com/last-applied',
  'openshift.io/token-secret.value',
];

export const secret: KindFacts = {
  group: '',
  kind: 'Secret',
  immutable: [frozen('type'), frozen('data', { when }), frozen('immutable', { when })],
  secretFields: [...parsePaths('data', 'stringData'), ...ECHOES.map((key) => ['metadata', 'annotations', key])],
  prepare: foldStringData,
  aliases: { data: 'stringData' },
  unsuited: { 'create-first': 'the new name would be a hash of its values' },
  ownsNothing: true,
};
