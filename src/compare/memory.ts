import { createHmac, hash } from 'node:crypto';
import { stableJson } from '../json/text.js';
import { entries, isObject, own, put, type Json } from '../json/value.js';
import { keyedItems } from './items.js';
import { ANY, childOf, type Shape } from './shape.js';
import { groupedByStep, type Step } from './steps.js';

/**
 * The paths of a wanted object, with a short digest of each value. The `vcsync.io/wanted` annotation stores them.
 *
 * A leaf is a digest, followed by `:N` for a list of N items. A leaf that starts with `~` is collapsed: it is the
 * digest of a whole subtree that was too large to store.
 */
export type Memory = string | MemoryTree;

export interface MemoryTree {
  [key: string]: Memory;
}

export type Digest = (text: string) => string;

const FORMAT_VERSION = 1;
const DIGEST_LENGTH = 8;
/** The placeholder for a value whose digest is unknown. It never equals a real digest. */
const UNKNOWN_VALUE = '!';

/**
 * Creates the digest function. With a key it is an HMAC, so that a reader cannot test guessed values against a digest.
 */
export function digester(key?: string): Digest {
  if (key === undefined) return (text) => hash('sha256', text, 'base64url').slice(0, DIGEST_LENGTH);
  return (text) => createHmac('sha256', key).update(text).digest('base64url').slice(0, DIGEST_LENGTH);
}

export function leafOf(value: Json, digest: Digest): string {
  return digest(stableJson(value)) + (Array.isArray(value) ? `:${value.length}` : '');
}

/** Returns the number of items that a list's digest records. */
export function lengthOf(leaf: string): number | undefined {
  const length = /:(\d+)$/.exec(leaf)?.[1];
  return length === undefined ? undefined : Number(length);
}

export function isCoarse(memory: Memory): boolean {
  return typeof memory === 'string' && memory.startsWith('~');
}

/** Computes the field digests of a normalized value. */
export function remember(value: Json, shape: Shape, digest: Digest): Memory {
  const tree: MemoryTree = {};
  const items = keyedItems(value, shape);
  if (items && shape.type === 'list') {
    for (const [key, item] of items) tree[key] = remember(item, shape.items, digest);
  } else if (isObject(value)) {
    for (const [key, child] of entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) {
      put(tree, key, remember(child, childOf(shape, key) ?? ANY, digest));
    }
  } else {
    return leafOf(value, digest);
  }
  return tree;
}

export function recall(memory: Memory | undefined, key: string): Memory | undefined {
  return own(memory, key) as Memory | undefined;
}

/** Returns `memory`, with the digests of the given fields taken from `stored`. */
export function withStoredAt(
  memory: Memory | undefined,
  stored: Memory | undefined,
  places: readonly { readonly steps: readonly Step[] }[],
  depth = 0,
): Memory {
  if (places.some(({ steps }) => steps.length === depth)) return stored ?? UNKNOWN_VALUE;
  const tree = typeof memory === 'object' ? { ...memory } : {};
  for (const [key, inner] of groupedByStep(places, depth)) {
    put(tree, key, withStoredAt(recall(memory, key), recall(stored, key), inner, depth + 1));
  }
  return tree;
}

function collapse(memory: Memory, digest: Digest): string {
  return typeof memory === 'string' ? memory : `~${digest(JSON.stringify(memory))}`;
}

/** Whether stored digests, which may have collapsed subtrees, describe the same value as `current`. */
export function sameMemory(stored: Memory | undefined, current: Memory, digest: Digest): boolean {
  if (stored === undefined) return false;
  if (typeof stored === 'string') return stored === collapse(current, digest);
  if (typeof current === 'string') return false;
  const keys = Object.keys(stored);
  let index = 0;
  for (const key in current) {
    if (key !== keys[index++] || !sameMemory(stored[key], current[key] ?? UNKNOWN_VALUE, digest)) return false;
  }
  return index === keys.length;
}

function bytesOf(memory: Memory): number {
  return Buffer.byteLength(JSON.stringify(memory));
}

/** Collapses subtrees until the JSON text fits. It starts with the largest, and collapses as little as possible. */
function coarsen(memory: Memory, maxBytes: number, digest: Digest): Memory {
  if (typeof memory === 'string') return memory;
  let excess = bytesOf(memory) - maxBytes;
  if (excess <= 0) return memory;
  const result = { ...memory };
  const bySize = Object.entries(memory).map(([key, child]) => ({ key, child, length: bytesOf(child) }));
  for (const { key, child, length } of bySize.sort((a, b) => b.length - a.length)) {
    const smaller = coarsen(child, length - excess, digest);
    if (bytesOf(smaller) >= length) continue;
    put(result, key, smaller);
    excess -= length - bytesOf(smaller);
    if (excess <= 0) return result;
  }
  return collapse(memory, digest);
}

/** Encodes the annotation's value in at most `maxBytes`, unless even a single digest is longer than that. */
export function encodeMemory(memory: Memory, maxBytes: number, digest: Digest): string {
  const wrapped = (f: Memory): string => JSON.stringify({ v: FORMAT_VERSION, f });
  return wrapped(coarsen(memory, maxBytes - (wrapped({}).length - bytesOf({})), digest));
}

function isMemory(value: unknown): value is Memory {
  return typeof value === 'string' || (isObject(value) && Object.values(value).every(isMemory));
}

/** Decodes the annotation's value. Returns undefined if it is missing, damaged or has an unknown format version. */
export function decodeMemory(text: string | undefined): Memory | undefined {
  if (text === undefined) return undefined;
  try {
    const stored = JSON.parse(text) as Json;
    const memory = own(stored, 'f');
    return own(stored, 'v') === FORMAT_VERSION && isMemory(memory) ? memory : undefined;
  } catch {
    return undefined;
  }
}
