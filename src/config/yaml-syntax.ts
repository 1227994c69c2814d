import { Composer, Parser, type ErrorCode, type ParsedNode } from 'yaml';

/** A fault at an offset in the text. Its message never quotes the text, which may hold a Secret's values. */
export class YamlFault extends Error {
  constructor(
    readonly offset: number,
    message: string,
  ) {
    super(message);
  }
}

export const TOO_DEEP = 'lists and maps are nested too deeply';

// The library's own messages quote the source, so each code has a text of ours.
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

/** The syntax tree of each document. Scalars are left as text, and aliases and merge keys as they stand. */
export function* syntaxTrees(text: string): Generator<ParsedNode> {
  // eslint-disable-next-line no-control-regex
  const control = text.search(/[\x00-\x08\x0b\x0c\x0e-\x1f]/);
  if (control >= 0) throw new YamlFault(control, 'not valid YAML: there is a control character; is this a text file?');
  for (const [start, end] of jsonValueRanges(text) ?? [[0, text.length]]) yield* compose(text.slice(start, end), start);
}

function* compose(text: string, offset: number): Generator<ParsedNode> {
  const parser = new Parser();
  parser.offset = offset;
  const composer = new Composer({ schema: 'failsafe', merge: false, resolveKnownTags: false, uniqueKeys: false });
  try {
    for (const document of composer.compose(parser.parse(text), true, offset + text.length)) {
      const [error] = document.errors;
      if (error) {
        const cause = CAUSES[error.code] ?? 'unexpected text; check the indentation, quotes and brackets';
        throw new YamlFault(error.pos[0], `not valid YAML: ${cause}`);
      }
      if (document.contents) yield document.contents;
    }
  } catch (error) {
    throw error instanceof RangeError ? new YamlFault(parser.offset, TOO_DEEP) : error;
  }
}

/**
 * Where each value lies, if the text starts as JSON objects one after another, as `jq` prints them.
 * What follows the last whole object is a range too.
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
