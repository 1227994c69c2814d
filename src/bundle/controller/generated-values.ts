import { formatKeyPath, type KeyPath } from '../../json/key-path.js';
import { entries, equal, isObject, own, textAt, type Json } from '../../json/value.js';
import { secret } from '../../kinds/config-data.js';
import type { KubeObject } from '../../kube/object.js';
import { isSecret } from '../manifest/secret-keys.js';

/** A longer word is a line of a key or certificate, which two renders may share by chance. */
const MAX_FIXED_WORD_LENGTH = 63;

/** One field as two renders of the same chart gave it, and as the cluster has it. */
export interface FieldVersions<T extends Json> {
  readonly first: T;
  readonly second: T | undefined;
  readonly live: T | undefined;
}

export interface KeptValues {
  readonly object: KubeObject;
  /** The kept fields in which the chart has other fixed text than the live value, such as a URL with a new host. */
  readonly outdatedFields: readonly string[];
}

/** Finds a list item by its name. An item without a name is found by its position, if the list has the same length. */
function liveItemOf(wanted: readonly Json[], index: number, live: Json | undefined): Json | undefined {
  if (!Array.isArray(live)) return undefined;
  const name = textAt(wanted[index], 'name');
  const named = name === undefined ? [] : live.filter((item) => textAt(item, 'name') === name);
  if (named.length === 1) return named[0];
  if (live.length !== wanted.length || textAt(live[index], 'name') !== name) return undefined;
  return wanted.some((item) => equal(item, live[index])) ? undefined : live[index];
}

function lacksFixedText(texts: readonly string[], encoding: 'base64' | 'utf8'): boolean {
  const [first = [], second, live] = texts.map((text) => {
    return new Set(
      Buffer.from(text, encoding)
        .toString()
        .match(/[A-Za-z\d+/]+/g),
    );
  });
  return [...first].some((word) => word.length <= MAX_FIXED_WORD_LENGTH && second?.has(word) && !live?.has(word));
}

/**
 * A value that differs between two renders is generated, as a random password is. Returns the first render, with the
 * live value in place of each generated one. A generated field that the live object lacks keeps its rendered value.
 */
export function withLiveValues(objects: FieldVersions<KubeObject>): KeptValues {
  const isOfSecret = isSecret(objects.first);
  const outdatedFields: string[] = [];
  const merge = ({ first, second, live }: FieldVersions<Json>, path: KeyPath): Json => {
    if (second === undefined || live === undefined || equal(first, second)) return first;
    if (Array.isArray(first)) {
      if (!Array.isArray(second)) return first;
      return first.map((item, index) =>
        merge({ first: item, second: second[index], live: liveItemOf(first, index, live) }, [...path, index]),
      );
    }
    if (isObject(first)) {
      const mergeKey = (key: string, value: Json): Json =>
        merge({ first: value, second: own(second, key), live: own(live, key) }, [...path, key]);
      return Object.fromEntries(entries(first).map(([key, value]) => [key, mergeKey(key, value)]));
    }
    if (typeof live !== typeof first) return first;
    const texts = [first, second, live].map((value) => (typeof value === 'string' ? value : ''));
    if (lacksFixedText(texts, isOfSecret && path[0] === 'data' ? 'base64' : 'utf8'))
      outdatedFields.push(formatKeyPath(path));
    return live;
  };
  // The server stores a Secret's `stringData` in `data`.
  const stored = (object: KubeObject): KubeObject => (isOfSecret && secret.toStoredForm?.(object)) || object;
  const { first, second, live } = objects;
  const object = merge({ first: stored(first), second: second && stored(second), live }, []) as KubeObject;
  return { object, outdatedFields };
}
