import { hash } from 'node:crypto';
import { own, withValueAt } from '../json/value.js';
import type { KubeObject } from '../kube/object.js';

/** On an object that `create-first` has renamed, this annotation holds the original name. */
export const PLAIN_NAME_ANNOTATION = 'vcsync.io/plain-name';

const ALPHABET = 'abcdefghijklmnopqrstuvwxyz234567';
const HASH_LENGTH = 11;

/** Returns 55 bits of the SHA-256, in characters that are valid in any name. Stored names depend on this function. */
export function nameHash(text: string): string {
  const bytes = hash('sha256', text, 'binary');
  let letters = '';
  for (let index = 0; index < HASH_LENGTH; index++) letters += ALPHABET.charAt(bytes.charCodeAt(index) % 32);
  return letters;
}

/** Returns `STEM-SUFFIX`. The stem is shortened to fit, and always ends in a letter or a digit. */
export function withSuffix(stem: string, suffix: string, maxLength = 253): string {
  return `${stem.slice(0, maxLength - suffix.length - 1).replace(/[-.]+$/, '')}-${suffix}`;
}

export function withName(object: KubeObject, name: string): KubeObject {
  if (name === object.metadata.name) return object;
  return withValueAt(
    { ...object, metadata: { ...object.metadata, name } },
    ['metadata', 'annotations', PLAIN_NAME_ANNOTATION],
    object.metadata.name,
  );
}

/** Returns an object's name from before `create-first` renamed it. The annotation counts only if the name fits it. */
export function plainNameOf({ metadata }: KubeObject, maxLength?: number): string {
  const plain = own(metadata.annotations, PLAIN_NAME_ANNOTATION);
  return typeof plain === 'string' && withSuffix(plain, metadata.name.slice(-HASH_LENGTH), maxLength) === metadata.name
    ? plain
    : metadata.name;
}
