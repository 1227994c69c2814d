import { isAlias, isMap, isScalar, type ParsedNode } from 'yaml';

/** A YAML node that needs far less memory than the library's nodes. Scalars are text, and aliases are unresolved. */
export type SyntaxNode = ScalarNode | AliasNode | ListNode | MapNode;

export interface ScalarNode {
  readonly type: 'plain' | 'quoted';
  readonly offset: number;
  readonly anchor: string | undefined;
  readonly tag: string | undefined;
  readonly source: string;
}

export interface AliasNode {
  readonly type: 'alias';
  readonly offset: number;
  readonly source: string;
}

export interface ListNode {
  readonly type: 'list';
  readonly offset: number;
  readonly anchor: string | undefined;
  readonly items: SyntaxNode[];
}

export interface MapNode {
  readonly type: 'map';
  readonly offset: number;
  readonly anchor: string | undefined;
  readonly items: MapEntryNode[];
}

/** The value is undefined for a key with no colon. */
export interface MapEntryNode {
  readonly key: SyntaxNode;
  readonly value: SyntaxNode | undefined;
}

/** Returns the compacted items of a collection, if its first item or key is the placeholder for them. */
export type EarlierItems = (first: ParsedNode) => ListNode | MapNode | undefined;

export function syntaxTreeOf(node: ParsedNode, earlierItems: EarlierItems): SyntaxNode {
  const [offset] = node.range;
  if (isAlias(node)) return { type: 'alias', offset, source: node.source };
  const { anchor } = node;
  if (isScalar(node)) {
    // The library builds a quoted string one character at a time. Reading it makes V8 flatten it, which frees the
    // pieces.
    node.source.charCodeAt(0);
    return { type: node.type === 'PLAIN' ? 'plain' : 'quoted', offset, anchor, tag: node.tag, source: node.source };
  }
  const convert = (child: ParsedNode): SyntaxNode => syntaxTreeOf(child, earlierItems);
  if (isMap(node)) {
    const earlier = node.items[0] && earlierItems(node.items[0].key);
    const pairs = node.items.slice(earlier ? 1 : 0);
    const items = pairs.map(({ key, value }) => ({ key: convert(key), value: value ? convert(value) : undefined }));
    return { type: 'map', offset, anchor, items: earlier?.type === 'map' ? appended(earlier.items, items) : items };
  }
  const earlier = node.items[0] && earlierItems(node.items[0]);
  const items = node.items.slice(earlier ? 1 : 0).map(convert);
  return { type: 'list', offset, anchor, items: earlier?.type === 'list' ? appended(earlier.items, items) : items };
}

/** Appends in place, because copying a long list at every compaction would take quadratic time. */
function appended<T>(list: T[], more: readonly T[]): T[] {
  for (const item of more) list.push(item);
  return list;
}
