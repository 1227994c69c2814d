import { readFile } from 'node:fs/promises';
import type { KeyPath } from '../json/key-path.js';
import type { Json } from '../json/value.js';
import { decodeText } from './encoding.js';
import { InputError, type Position, type InputProblem } from './input-error.js';
import { HIDDEN_KEY, redactedKey } from './redacted-key.js';
import { lacksColon, linesOf, offsetOf, offsetsAt, type LineTree } from './position.js';
import { syntaxTrees, YamlReadError, type SyntaxOptions } from './syntax.js';
import { ValueReader } from './value.js';

export interface YamlDocument {
  value: Json;
  /**
   * Returns the position of a key or list item, or of its nearest ancestor if it is absent. For a value inside an
   * alias, it is the position under the anchor.
   */
  positionOf: (path: KeyPath) => Position;
}

/** A document, with details that are available only during parsing. */
export interface ParsedDocument extends YamlDocument {
  /** Whether that key is written with no colon and no value, like `b` in `{a: 1, b}`. */
  lacksColon: (path: KeyPath) => boolean;
  /** Returns the line numbers of everything under a path as plain JSON, which can be kept after the parser is freed. */
  linesUnder: (path: KeyPath) => LineTree;
}

export interface YamlOptions {
  /** How to handle a duplicate key in a map. The default is `lastWins`, as in kubectl. */
  repeatedKeys?: 'lastWins' | 'error';
}

const READ_FAILURES: Partial<Record<string, string>> = {
  ENOENT: 'no such file',
  ENOTDIR: 'no such file',
  EISDIR: 'this is a folder, not a file',
  EACCES: 'no permission to read this file',
};

/**
 * Reads YAML or JSON as kubectl does, and skips empty documents.
 * Throws an `InputError` that quotes no value, since the file may hold a Secret.
 */
export function parseYaml(bytes: Uint8Array | string, file: string, options: YamlOptions = {}): YamlDocument[] {
  const problems: InputProblem[] = [];
  const documents: YamlDocument[] = [];
  const onRepeatedKey = (problem: InputProblem): void => {
    if (options.repeatedKeys === 'error') problems.push(problem);
  };
  try {
    for (const { value, positionOf } of yamlDocuments(bytes, file, onRepeatedKey))
      documents.push({ value, positionOf });
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    problems.push(...error.problems);
  }
  if (problems.length > 0) throw new InputError(problems);
  return documents;
}

/** Like `parseYaml`, but yields one document at a time. `expandedBytes` estimates its size with aliases expanded. */
export function* yamlDocuments(
  bytes: Uint8Array | string,
  file: string,
  onRepeatedKey: (problem: InputProblem) => void,
  options?: SyntaxOptions,
): Generator<ParsedDocument & { expandedBytes: number }> {
  const { text, mayBeLossy } = decodeText(bytes);
  const positionAt = positionsIn(text, file);
  const reader = new ValueReader({
    mayBeLossy,
    onRepeatedKey: (key, offset, firstOffset, isBare) => {
      const remedy = /^(true|false)$/.test(key) ? 'YAML reads on, off, yes, no, y and n so; quote them' : 'keep one';
      const shown = isBare || /\s/.test(key) ? HIDDEN_KEY : redactedKey(key);
      const message = `the key ${JSON.stringify(shown)} is already set on line ${positionAt(firstOffset).line}; ${remedy}`;
      onRepeatedKey({ position: positionAt(offset), message });
    },
  });
  try {
    for (const tree of syntaxTrees(text, options)) {
      const { value, offsets, bytes: expandedBytes } = reader.document(tree);
      if (value === null) continue;
      yield {
        value,
        expandedBytes,
        positionOf: (path) => positionAt(offsetOf(offsetsAt(offsets, path))),
        lacksColon: (path) => lacksColon(offsetsAt(offsets, path)),
        linesUnder: (path) => linesOf(offsetsAt(offsets, path), (offset) => positionAt(offset).line),
      };
    }
  } catch (error) {
    if (!(error instanceof YamlReadError)) throw error;
    throw new InputError([{ position: positionAt(error.offset), message: error.message }]);
  }
}

/** Reads a file and calls `parseYaml`. It also throws an `InputError` if the file cannot be read. */
export async function readYamlFile(path: string, options: YamlOptions = {}): Promise<YamlDocument[]> {
  const bytes = await readFile(path).catch((error: unknown) => {
    const { code = '', message } = error as NodeJS.ErrnoException;
    throw new InputError([{ position: { file: path }, message: READ_FAILURES[code] ?? `cannot be read: ${message}` }]);
  });
  return parseYaml(bytes, path, options);
}

function positionsIn(text: string, file: string): (offset: number) => Required<Position> {
  // An error at the end of the text is reported on the last line, not on the empty line after it.
  const nextStart = (start: number): number => (text.indexOf('\n', start) + 1) % Math.max(text.length, 1);
  let count = 1;
  for (let start = nextStart(0); start > 0; start = nextStart(start)) count++;
  // This is a typed array because a file may have millions of lines.
  const starts = new Uint32Array(count);
  for (let line = 1; line < count; line++) starts[line] = nextStart(starts[line - 1] ?? 0);
  return (offset) => {
    let [low, high] = [0, count - 1];
    while (low < high) {
      const middle = (low + high + 1) >> 1;
      if ((starts[middle] ?? 0) <= offset) low = middle;
      else high = middle - 1;
    }
    return { file, line: low + 1, column: offset - (starts[low] ?? 0) + 1 };
  };
}
