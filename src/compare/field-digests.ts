import { createHmac, hash } from 'node:crypto';
import { stableJson } from '../json/text.js';
import { entries, isObject, own, put, type Json } from '../json/value.js';
import { keyedItems } from './list-items.js';
import { ANY, childOf, type Shape } from './shape.js';
import { groupedByStep, type PathStep } from './path-steps.js';

/**
 * The paths of a wanted object, with a short digest of each value. The `vcsync.io/wanted` annotation stores them.
 *
 * A leaf is a digest, followed by `:N` for a list of N items. A leaf that starts with `~` is collapsed: it is the
 * digest of a whole subtree that was too large to store.
 */
export type FieldDigests = string | FieldDigestTree;

export interface FieldDigestTree {
  [key: string]: FieldDigests;
}

export type DigestFunction = (text: string) => string;

const FORMAT_VERSION = 1;
const DIGEST_LENGTH = 8;
/** The placeholder for a value whose digest is unknown. It never equals a real digest. */
const UNKNOWN_VALUE = '!';

/**
 * Creates the digest function. With a key it is an HMAC, so that a reader cannot test guessed values against a digest.
 */
export function createDigestFunction(key?: string): DigestFunction {
  if (key === undefined) return (text) => hash('sha256', text, 'base64url').slice(0, DIGEST_LENGTH);
  return (text) => createHmac('sha256', key).update(text).digest('base64url').slice(0, DIGEST_LENGTH);
}

export function leafDigest(value: Json, digest: DigestFunction): string {
  return digest(stableJson(value)) + (Array.isArray(value) ? `:${value.length}` : '');
}

/** Returns the number of items that a list's digest records. */
export function listLengthOf(leaf: string): number | undefined {
  const length = /:(\d+)$/.exec(leaf)?.[1];
  return length === undefined ? undefined : Number(length);
}

export function isCollapsed(digests: FieldDigests): boolean {
  return typeof digests === 'string' && digests.startsWith('~');
}

/** Computes the field digests of a normalized value. */
export function digestFields(value: Json, shape: Shape, digest: DigestFunction): FieldDigests {
  const tree: FieldDigestTree = {};
  const items = keyedItems(value, shape);
  if (items && shape.type === 'list') {
    for (const [key, item] of items) tree[key] = digestFields(item, shape.items, digest);
  } else if (isObject(value)) {
    for (const [key, child] of entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) {
      put(tree, key, digestFields(child, childOf(shape, key) ?? ANY, digest));
    }
  } else {
    return leafDigest(value, digest);
  }
  return tree;
}

export function digestsAt(digests: FieldDigests | undefined, key: string): FieldDigests | undefined {
  return own(digests, key) as FieldDigests | undefined;
}

/** Returns `digests`, with the digests of the given fields taken from `stored`. */
export function withStoredDigests(
  digests: FieldDigests | undefined,
  stored: FieldDigests | undefined,
  fields: readonly { readonly steps: readonly PathStep[] }[],
  depth = 0,
): FieldDigests {
  if (fields.some(({ steps }) => steps.length === depth)) return stored ?? UNKNOWN_VALUE;
  const tree = typeof digests === 'object' ? { ...digests } : {};
  for (const [key, inner] of groupedByStep(fields, depth)) {
    put(tree, key, withStoredDigests(digestsAt(digests, key), digestsAt(stored, key), inner, depth + 1));
  }
  return tree;
}

function collapse(digests: FieldDigests, digest: DigestFunction): string {
  return typeof digests === 'string' ? digests : `~${digest(JSON.stringify(digests))}`;
}

/** Whether stored digests, which may have collapsed subtrees, describe the same value as `current`. */
export function sameDigests(stored: FieldDigests | undefined, current: FieldDigests, digest: DigestFunction): boolean {
  if (stored === undefined) return false;
  if (typeof stored === 'string') return stored === collapse(current, digest);
  if (typeof current === 'string') return false;
  const keys = Object.keys(stored);
  let index = 0;
  for (const key in current) {
    if (key !== keys[index++] || !sameDigests(stored[key], current[key] ?? UNKNOWN_VALUE, digest)) return false;
  }
  return index === keys.length;
}

function bytesOf(digests: FieldDigests): number {
  return Buffer.byteLength(JSON.stringify(digests));
}

/** Collapses subtrees until the JSON text fits. It starts with the largest, and collapses as little as possible. */
function collapseToFit(digests: FieldDigests, maxBytes: number, digest: DigestFunction): FieldDigests {
  if (typeof digests === 'string') return digests;
  let excess = bytesOf(digests) - maxBytes;
  if (excess <= 0) return digests;
  const result = { ...digests };
  const bySize = Object.entries(digests).map(([key, child]) => ({ key, child, length: bytesOf(child) }));
  for (const { key, child, length } of bySize.sort((a, b) => b.length - a.length)) {
    const smaller = collapseToFit(child, length - excess, digest);
    if (bytesOf(smaller) >= length) continue;
    put(result, key, smaller);
    excess -= length - bytesOf(smaller);
    if (excess <= 0) return result;
  }
  return collapse(digests, digest);
}

/** Encodes the annotation's value in at most `maxBytes`, unless even a single digest is longer than that. */
export function encodeFieldDigests(digests: FieldDigests, maxBytes: number, digest: DigestFunction): string {
  const wrapped = (f: FieldDigests): string => JSON.stringify({ v: FORMAT_VERSION, f });
  const whole = wrapped(digests);
  if (Buffer.byteLength(whole) <= maxBytes) return whole;
  return wrapped(collapseToFit(digests, maxBytes - (wrapped({}).length - bytesOf({})), digest));
}

function isFieldDigests(value: unknown): value is FieldDigests {
  return typeof value === 'string' || (isObject(value) && Object.values(value).every(isFieldDigests));
}

/** Decodes the annotation's value. Returns undefined if it is missing, damaged or has an unknown format version. */
export function decodeFieldDigests(text: string | undefined): FieldDigests | undefined {
  if (text === undefined) return undefined;
  try {
    const stored = JSON.parse(text) as Json;
    const digests = own(stored, 'f');
    return own(stored, 'v') === FORMAT_VERSION && isFieldDigests(digests) ? digests : undefined;
  } catch {
    return undefined;
  }
}
