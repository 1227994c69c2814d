import { Lexer, Parser, CST, type ErrorCode, type YAMLError } from 'yaml';
import { Compactor, newComposer } from './compactor.js';
import { lenientLexer } from './lexer.js';
import type { SyntaxNode } from './tree.js';

/** An error at an offset in the text. Its message never quotes the text, which may contain a Secret's values. */
export class YamlReadError extends Error {
  constructor(
    readonly offset: number,
    message: string,
  ) {
    super(message);
  }
}

export interface SyntaxOptions {
  /**
   * The maximum size of one scalar. The yaml library needs up to 100 bytes for each character, in allocations so large
   * that a heap limit cannot stop them.
   */
  readonly maxScalarMib?: number | undefined;
  readonly compactionInterval?: number;
}

export const MAX_DEPTH = 200;
export const TOO_DEEP = 'lists and maps are nested too deeply';

const HAS_NUL =
  'not valid YAML: there is a NUL control character, as in UTF-16 without a byte order mark; save the file as UTF-8';

const MAX_DOCUMENTS = 50_000;
const MAX_TOKENS = 2_000_000;
const TOO_LONG = 'one document has more than 2 million tokens; split it';
/** The parser's state is compacted each time that it has read this many characters of one document. */
const COMPACTION_INTERVAL = 8192;

// The yaml library's messages quote the source, which may be secret, so each error code has our own message.
const CAUSES: Partial<Record<ErrorCode, string>> = {
  BAD_ALIAS: 'an anchor or alias has no name; quote a value that starts with * or &',
  BAD_DIRECTIVE: 'a line that starts with % is not a known directive',
  BAD_DQ_ESCAPE: 'a backslash in double quotes starts no known escape; double it, or use single quotes',
  BAD_INDENT: 'the indentation does not line up with the lines before, or a bracket is not closed',
  BAD_SCALAR_START: 'a value starts with a reserved character; quote it',
  BLOCK_AS_IMPLICIT_KEY: 'a key stands inside a value; check the indentation, and quote a value that holds ": "',
  BLOCK_IN_FLOW: 'an indented list or map stands inside brackets; check for a missing comma or bracket',
  KEY_OVER_1024_CHARS: 'a key is longer than 1024 characters',
  MISSING_CHAR: 'something is missing: a closing quote or bracket, a comma, a "-", or a colon and space after a key',
  MULTILINE_IMPLICIT_KEY: 'a key runs over several lines; check the indentation, and the colon and space after it',
  RESOURCE_EXHAUSTION: TOO_DEEP,
  TAB_AS_INDENT: 'a tab is used to indent; use spaces',
  TAG_RESOLVE_FAILED: 'a tag cannot be read; quote a value that starts with !',
};

// If the line with an error matches one of these patterns, that mistake is more likely than the library's diagnosis.
const PASTING_MISTAKES: [sign: RegExp, cause: string][] = [
  [/^\s*```/, 'a Markdown code fence is left in the file; remove it'],
  [/^(?:<{7}|={7}|>{7})/, 'a merge conflict is left in the file; resolve it'],
  [/(?:^ *|[:-])\u00A0/, 'a no-break space stands for a space, as when text is copied from a web page; retype it'],
  [/^\s*\{\{/, 'this looks like a template that was not rendered'],
];

/** Yields the syntax tree of each document. Scalars stay text, and aliases and merge keys are not resolved. */
export function* syntaxTrees(text: string, options: SyntaxOptions = {}): Generator<SyntaxNode> {
  // eslint-disable-next-line no-control-regex
  const control = text.search(/[\x00-\x08\x0b\x0c\x0e-\x1f]/);
  if (text[control] === '\0') throw new YamlReadError(control, HAS_NUL);
  if (control >= 0)
    throw new YamlReadError(control, 'not valid YAML: there is a control character; is this a text file?');
  for (const [start, end] of jsonValueRanges(text) ?? [[0, text.length]])
    yield* compose(text.slice(start, end), start, options);
}

/** Yields one tree at a time, so that a long stream is never in memory at once. */
function* compose(text: string, offset: number, options: SyntaxOptions): Generator<SyntaxNode> {
  let yielded = 0;
  let strictError: YamlReadError | undefined;
  for (const lexer of [new Lexer(), lenientLexer()]) {
    let seen = 0;
    let readError: YamlReadError | undefined;
    for (const tree of composeWith(lexer, text, offset, options)) {
      if (tree instanceof YamlReadError) readError = tree;
      else if (++seen > yielded) yield tree;
    }
    if (!readError) return;
    yielded = seen;
    strictError ??= readError;
  }
  // The lenient lexer reads past an unclosed quote or bracket, so the strict lexer's error is closer to the mistake.
  if (strictError) throw strictError;
}

/** Yields the trees that one lexer produces. At the first error, it yields that error and ends. */
function* composeWith(
  lexer: Lexer,
  text: string,
  offset: number,
  options: SyntaxOptions,
): Generator<SyntaxNode | YamlReadError> {
  const { maxScalarMib = Infinity, compactionInterval = COMPACTION_INTERVAL } = options;
  const parser = new Parser();
  parser.offset = offset;
  const compactor = new Compactor();
  // The library reports an unclosed quote at the end of its text, which may be the end of the file. We report its
  // start.
  const quoteStartByEnd = new Map<number, number>();
  const firstError = (errors: readonly YAMLError[]): YamlReadError | undefined => {
    const error = errors.find((found) => !isToleratedByKubectl(found, text[found.pos[0] - offset]));
    if (!error) return undefined;
    const at = quoteStartByEnd.get(error.pos[0]) ?? error.pos[0];
    return new YamlReadError(at, `not valid YAML: ${causeOf(error.code, lineAt(text, at - offset))}`);
  };
  let earlyError: YamlReadError | undefined;
  function* tokens(): Generator<CST.Token> {
    let isUnquoted = false;
    let count = 0;
    let compactedAt = offset;
    // Items that are composed separately from their document would not see its %TAG directives.
    const canCompact = !/^%TAG/m.test(text);
    for (const lexeme of lexer.lex(text)) {
      count = !isUnquoted && lexeme === '---' ? 0 : count + 1;
      if (count > MAX_TOKENS) throw new YamlReadError(parser.offset, TOO_LONG);
      if (lexeme.length > maxScalarMib * 2 ** 20)
        throw new YamlReadError(
          parser.offset,
          `one value is longer than ${maxScalarMib} MiB; make it smaller, or close its quote`,
        );
      if (!isUnquoted && mayLackClosingQuote(lexeme)) quoteStartByEnd.set(parser.offset + lexeme.length, parser.offset);
      const standard = !isUnquoted && lexeme.startsWith('"') ? withoutEscapedApostrophes(lexeme) : lexeme;
      yield* parser.next(standard);
      parser.offset += lexeme.length - standard.length;
      isUnquoted = lexeme === CST.SCALAR;
      if (parser.stack.length > MAX_DEPTH + 2) throw new YamlReadError(parser.offset, TOO_DEEP);
      if (count === 0) compactedAt = parser.offset;
      if (!canCompact || parser.offset - compactedAt < compactionInterval || !compactor.canCompact(parser)) continue;
      compactedAt = parser.offset;
      earlyError = firstError(compactor.compact(parser));
      // The composer yields the previous document only when its input ends, so end the input before reporting the
      // error.
      if (earlyError) return;
    }
    yield* parser.end();
  }
  let documents = 0;
  for (const { errors, contents, range } of newComposer().compose(tokens(), true, offset + text.length)) {
    if (++documents > MAX_DOCUMENTS)
      throw new YamlReadError(range[0], 'one file has more than 50,000 documents; split it');
    const readError = firstError(errors);
    if (readError) {
      yield readError;
      return;
    }
    if (contents) yield compactor.treeOf(contents);
  }
  if (earlyError) yield earlyError;
}

/**
 * Whether a quoted scalar may be unclosed. It would then extend to the next matching quote or to the end of the text.
 */
function mayLackClosingQuote(lexeme: string): boolean {
  return /^["']/.test(lexeme) && (lexeme.length === 1 || lexeme.at(-1) !== lexeme[0] || lexeme.includes('\n'));
}

function lineAt(text: string, index: number): string {
  const end = text.indexOf('\n', index);
  return text.slice(text.slice(0, index).lastIndexOf('\n') + 1, end < 0 ? undefined : end);
}

function causeOf(code: ErrorCode, line: string): string {
  const pasted = PASTING_MISTAKES.find(([sign]) => sign.test(line));
  return pasted?.[1] ?? CAUSES[code] ?? 'unexpected text; check the indentation, quotes and brackets';
}

/** Unescapes `\'` in double quotes. kubectl accepts that escape, although the YAML specification does not. */
function withoutEscapedApostrophes(quoted: string): string {
  return quoted.replace(/\\./g, (escape) => (escape === "\\'" ? "'" : escape));
}

/** kubectl accepts a comment directly after a closing quote or bracket, with no space before it. */
function isToleratedByKubectl({ code, message }: YAMLError, character: string | undefined): boolean {
  return code === 'MISSING_CHAR' && character === '#' && message.startsWith('Comments');
}

/**
 * Returns the range of each object if the text starts with concatenated JSON objects, as `jq` prints them. Any text
 * after the last complete object is part of the last range.
 */
function jsonValueRanges(text: string): [number, number][] | undefined {
  if (!/^\s*\{\s*["}]/.test(text)) return undefined;
  const ranges: [number, number][] = [];
  const nextObject = /\s*\{/y;
  let [start, depth, inString] = [0, 0, false];
  for (const { 0: token, index } of text.matchAll(/\\.|["{}]/g)) {
    if (token === '"') inString = !inString;
    if (inString) continue;
    if (token === '{') depth++;
    if (token !== '}' || --depth > 0) continue;
    nextObject.lastIndex = index + 1;
    if (!nextObject.test(text)) break;
    ranges.push([start, index + 1]);
    start = nextObject.lastIndex - 1;
  }
  return [...ranges, [start, text.length]];
}
