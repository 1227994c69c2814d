import { Composer, isScalar, Parser, type CST, type Document, type ParsedNode, type YAMLError } from 'yaml';
import { syntaxTreeOf, type ListNode, type MapNode, type SyntaxNode } from './tree.js';

type Collection = CST.BlockMap | CST.BlockSequence | CST.FlowCollection;

/** No input can contain this character, so a plain scalar that starts with it is one of our placeholders. */
const COMPACTED_MARKER = '\0';
const FILLER_TOKENS = new Set(['space', 'newline', 'comment', 'comma']);

export function newComposer(): Composer {
  return new Composer({ schema: 'failsafe', merge: false, resolveKnownTags: false, uniqueKeys: false });
}

/**
 * Limits the memory that one large document needs. The yaml library keeps every token and node until a document ends,
 * at over 1 KiB for each value. This class has the library compose the finished items of each open list and map early,
 * and replaces those items in the parser's stack with one placeholder.
 */
export class Compactor {
  private readonly finished = new Map<string, ListNode | MapNode>();
  private count = 0;

  canCompact(parser: Parser): boolean {
    return parser.stack.some((token) => 'items' in token && hasFinishedItems(token));
  }

  /** Composes the finished items, and returns the errors that it found in them. */
  compact(parser: Parser): YAMLError[] {
    return parser.stack.flatMap((token) =>
      'items' in token && hasFinishedItems(token) ? this.compactItems(token) : [],
    );
  }

  /** Converts a composed node to a syntax tree, and replaces each placeholder with its original items. */
  treeOf(node: ParsedNode): SyntaxNode {
    return syntaxTreeOf(node, (first) => {
      if (!isScalar(first) || first.type !== 'PLAIN') return undefined;
      const earlier = this.finished.get(first.source);
      this.finished.delete(first.source);
      return earlier;
    });
  }

  private compactItems(collection: Collection): YAMLError[] {
    const items: CST.CollectionItem[] = collection.items;
    const last = items.at(-1);
    const offset = (last?.start[0] ?? last?.key ?? last?.sep?.[0] ?? last?.value ?? collection).offset;
    const source = `${COMPACTED_MARKER}${this.count++}`;
    const finishedItems = items.splice(0, items.length - 1, placeholderFor(collection, source, offset));
    const document = composeAlone({ ...collection, items: finishedItems } as Collection, offset);
    const tree = document?.contents && this.treeOf(document.contents);
    if (tree?.type === 'list' || tree?.type === 'map') this.finished.set(source, tree);
    return document?.errors ?? [];
  }
}

/**
 * Whether a collection has items that can be composed now. In block style, the parser may still return to the previous
 * item while the last item has only comments and spaces.
 */
function hasFinishedItems({ type, items }: Collection): boolean {
  const [previous, last] = items.slice(-2);
  if (!previous || !last || !hasContent(previous)) return false;
  if (type !== 'flow-collection' && !hasContent(last)) return false;
  const scalar = previous.key ?? previous.value;
  return !(scalar?.type === 'scalar' && scalar.source.startsWith(COMPACTED_MARKER));
}

function hasContent({ start, sep, value }: CST.CollectionItem): boolean {
  return sep !== undefined || value !== undefined || start.some(({ type }) => !FILLER_TOKENS.has(type));
}

/**
 * Returns an item that is valid in this collection. `offset` is the start of the next item, because the library
 * measures the length of a key from the end of the item before it.
 */
function placeholderFor({ type, indent }: Collection, source: string, offset: number): CST.CollectionItem {
  const token = (tokenType: CST.SourceToken['type']): CST.SourceToken => ({
    type: tokenType,
    offset,
    indent,
    source: '',
  });
  const scalar: CST.FlowScalar = { type: 'scalar', offset, indent, source };
  if (type === 'block-seq') return { start: [token('seq-item-ind')], value: scalar };
  if (type === 'block-map') return { start: [token('newline')], key: scalar, sep: [token('map-value-ind')] };
  return { start: [], key: scalar, sep: [] };
}

/** Composes a collection as if it were a document that ends at `endOffset`. */
function composeAlone(collection: Collection, endOffset: number): Document.Parsed | undefined {
  const closed: Collection =
    collection.type === 'flow-collection'
      ? { ...collection, end: [closingBracket(collection, endOffset)] }
      : collection;
  const parser = new Parser();
  parser.stack = [{ type: 'document', offset: collection.offset, start: [] }, closed];
  const [document] = newComposer().compose(parser.end());
  return document;
}

function closingBracket({ start, indent }: CST.FlowCollection, offset: number): CST.SourceToken {
  return start.type === 'flow-map-start'
    ? { type: 'flow-map-end', offset, indent, source: '}' }
    : { type: 'flow-seq-end', offset, indent, source: ']' };
}
