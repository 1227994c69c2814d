import { parseJson } from '../json/text.js';
import { entries, isObject, put, type Json, type JsonObject } from '../json/value.js';
import { movedTo, NO_COLON, offsetOf, offsetsOfChild, type ValueOffsets } from './position.js';
import { plainKey, plainScalar, type ScalarValue } from './scalar.js';
import { MAX_DEPTH, TOO_DEEP, YamlReadError } from './syntax.js';
import type { AliasNode, ListNode, MapNode, ScalarNode, SyntaxNode } from './tree.js';

export interface ValueWithOffsets {
  value: Json;
  offsets: ValueOffsets;
}

export interface ValueReaderOptions {
  /** Called for each duplicate key in a map. The last value is kept. */
  onRepeatedKey: (key: string, offset: number, firstOffset: number, lacksColon: boolean) => void;
  /** Whether a U+FFFD in the text may have replaced bytes that could not be decoded. */
  mayBeLossy: boolean;
}

interface AnchoredValue extends ValueWithOffsets {
  bytes: number;
  height: number;
}

const MAX_ALIASED_BYTES = 16 * 1024 * 1024;
const BYTES_PER_NODE = 16;
const STANDARD_TAG = 'tag:yaml.org,2002:';
const TYPES_OF_TAG: Partial<Record<string, string[]>> = {
  [`${STANDARD_TAG}null`]: ['object'],
  [`${STANDARD_TAG}bool`]: ['boolean'],
  [`${STANDARD_TAG}int`]: ['number', 'bigint'],
  [`${STANDARD_TAG}float`]: ['number', 'bigint'],
};

/** Converts one file's syntax trees to JSON as kubectl does, and empties each as it reads. Throws `YamlReadError`. */
export class ValueReader {
  private readonly anchors = new Map<string, AnchoredValue | 'open'>();
  /** A running estimate of the size of all values so far, with aliases expanded. */
  private bytes = 0;
  private aliasedBytes = 0;
  private deepest = 0;

  constructor(private readonly options: ValueReaderOptions) {}

  document(root: SyntaxNode): ValueWithOffsets & { bytes: number } {
    const { bytes } = this;
    this.anchors.clear();
    return { ...this.node(root, 0), bytes: this.bytes - bytes };
  }

  private node(node: SyntaxNode, depth: number): ValueWithOffsets {
    if (node.type === 'alias') return this.alias(node, depth);
    if (node.anchor === undefined) return this.content(node, depth);
    const { bytes, deepest } = this;
    this.anchors.set(node.anchor, 'open');
    this.deepest = depth;
    const read = this.content(node, depth);
    this.anchors.set(node.anchor, { ...read, bytes: this.bytes - bytes, height: this.deepest - depth });
    this.deepest = Math.max(deepest, this.deepest);
    return read;
  }

  private content(node: Exclude<SyntaxNode, AliasNode>, depth: number): ValueWithOffsets {
    const { offset } = node;
    this.count(offset, depth, BYTES_PER_NODE + ('source' in node ? node.source.length : 0));
    if (node.type === 'map') return this.map(node, depth);
    if (node.type === 'list') return this.list(node, depth);
    const value = this.scalar(node);
    if (typeof value === 'number' && !Number.isFinite(value)) {
      throw new YamlReadError(offset, 'JSON has no infinity and no NaN; quote the value if it is text');
    }
    // The server returns 1e18 as an integer, which we parse as a bigint. Parse it as one here too, so that they are
    // equal.
    const isLarge = typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER;
    return { value: isLarge ? parseJson(String(value)) : value, offsets: offset };
  }

  private count(offset: number, depth: number, bytes: number): void {
    if (depth > MAX_DEPTH) throw new YamlReadError(offset, TOO_DEEP);
    this.deepest = Math.max(this.deepest, depth);
    this.bytes += bytes;
  }

  private alias({ source, offset }: AliasNode, depth: number): ValueWithOffsets {
    const anchored = this.anchors.get(source);
    if (anchored === undefined) {
      throw new YamlReadError(
        offset,
        'an alias has no anchor before it in its document; quote a value that starts with *',
      );
    }
    if (anchored === 'open') throw new YamlReadError(offset, 'an alias stands inside its own anchor');
    this.count(offset, depth + anchored.height, anchored.bytes);
    this.aliasedBytes += anchored.bytes;
    if (this.aliasedBytes > MAX_ALIASED_BYTES) throw new YamlReadError(offset, 'aliases expand to more than 16 MiB');
    return { value: structuredClone(anchored.value), offsets: movedTo(anchored.offsets, offset) };
  }

  private scalar({ source, tag, type, offset }: ScalarNode): ScalarValue {
    if (this.options.mayBeLossy && source.includes('\uFFFD')) {
      throw new YamlReadError(offset, 'the text is neither UTF-8 nor UTF-16; save the file as UTF-8');
    }
    if (tag === undefined) return type === 'plain' ? plainScalar(source) : source;
    if (tag === `${STANDARD_TAG}binary`) return Buffer.from(source, 'base64').toString();
    const types = TYPES_OF_TAG[tag];
    if (!types) return source;
    const value = plainScalar(source);
    if (!types.includes(typeof value)) throw new YamlReadError(offset, 'a value is not of the type that its tag names');
    return value;
  }

  private list({ items, offset }: ListNode, depth: number): ValueWithOffsets {
    if (items.length === 0) return { value: [], offsets: offset };
    const children = new Array<ValueOffsets>(items.length);
    const value = new Array<Json>(items.length);
    // Each node is dropped once it is read, so that a large document is never held twice.
    items.reverse();
    for (let index = 0, item = items.pop(); item; index++, item = items.pop()) {
      const read = this.node(item, depth + 1);
      value[index] = read.value;
      children[index] = read.offsets;
    }
    return { value, offsets: { offset, children } };
  }

  private map(node: MapNode, depth: number): ValueWithOffsets {
    if (node.items.length === 0) return { value: {}, offsets: node.offset };
    const object: JsonObject = {};
    const children = new Map<string, ValueOffsets>();
    const written = new Map<string, number>();
    const pairs = node.items.reverse();
    for (let pair = pairs.pop(); pair; pair = pairs.pop()) {
      const { offset } = pair.key;
      const key = isMergeKey(pair.key) ? undefined : this.key(pair.key, depth + 1);
      const read = pair.value
        ? this.node(pair.value, depth + 1)
        : { value: null, offsets: { offset, children: NO_COLON } };
      if (key === undefined) {
        merge(read, object, children);
        continue;
      }
      const firstOffset = written.get(key);
      if (firstOffset === undefined) written.set(key, offset);
      else this.options.onRepeatedKey(key, offset, firstOffset, !pair.value);
      put(object, key, read.value);
      children.set(key, movedTo(read.offsets, offset));
    }
    return { value: object, offsets: { offset: node.offset, children } };
  }

  private key(node: SyntaxNode, depth: number): string {
    const isPlain = node.type === 'plain' && node.tag === undefined && node.anchor === undefined;
    const value = isPlain ? this.scalar(node) : this.node(node, depth).value;
    if (value === null) throw new YamlReadError(node.offset, 'a key is empty or null; quote it');
    if (typeof value === 'object') {
      throw new YamlReadError(
        node.offset,
        'a list or a map stands as a key; is this a template that was not rendered?',
      );
    }
    const key = (isPlain && typeof value === 'number' ? plainKey(node.source) : undefined) ?? String(value);
    this.bytes += key.length;
    return key;
  }
}

function isMergeKey(node: SyntaxNode): boolean {
  if (!('tag' in node) || node.source !== '<<') return false;
  return node.tag === undefined ? node.type === 'plain' : node.tag === `${STANDARD_TAG}merge`;
}

/** Applies a `<<` key as kubectl does: it overwrites the keys above it, and the first of several merged maps wins. */
function merge(merged: ValueWithOffsets, object: JsonObject, children: Map<string, ValueOffsets>): void {
  const { value, offsets } = merged;
  const sources = Array.isArray(value)
    ? value.map((item, index) => ({ value: item, offsets: offsetsOfChild(offsets, index) ?? offsets }))
    : [merged];
  for (const source of sources.reverse()) {
    if (!isObject(source.value)) throw new YamlReadError(offsetOf(source.offsets), 'only maps can be merged with <<');
    for (const [key, item] of entries(source.value)) {
      put(object, key, item);
      children.set(key, offsetsOfChild(source.offsets, key) ?? source.offsets);
    }
  }
}
