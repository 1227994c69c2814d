import { readFile } from 'node:fs/promises';
import { LineCounter } from 'yaml';
import type { Json } from '../json/value.js';
import { decodeText } from './encoding.js';
import { InputError, type Position, type Problem } from './input-error.js';
import { syntaxTrees, YamlFault } from './yaml-syntax.js';
import { ValueReader, type Place } from './yaml-value.js';

export interface YamlDocument {
  value: Json;
  /** The line of that key or item, else of its nearest ancestor. Inside an alias, it is the line under the anchor. */
  positionOf: (path: readonly (string | number)[]) => Position;
}

export interface YamlOptions {
  /** What a key that stands twice in one map means. The default is kubectl's, `lastWins`. */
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
  const { text, lossy } = decodeText(bytes);
  const positionAt = positionsIn(text, file);
  const problems: Problem[] = [];
  const onRepeatedKey = (key: string, offset: number, firstOffset: number): void => {
    if (options.repeatedKeys !== 'error') return;
    const message = `the key ${JSON.stringify(key)} is already set on line ${positionAt(firstOffset).line}; keep one`;
    problems.push({ position: positionAt(offset), message });
  };
  const reader = new ValueReader({ lossy, onRepeatedKey });
  const documents: YamlDocument[] = [];
  try {
    for (const tree of syntaxTrees(text)) {
      const { value, place } = reader.document(tree);
      if (value !== null) documents.push({ value, positionOf: (path) => positionAt(offsetOf(place, path)) });
    }
  } catch (error) {
    if (!(error instanceof YamlFault)) throw error;
    problems.push({ position: positionAt(error.offset), message: error.message });
  }
  if (problems.length > 0) throw new InputError(problems);
  return documents;
}

/** `parseYaml` of a file. One that cannot be read is an `InputError` too. */
export async function readYamlFile(path: string, options: YamlOptions = {}): Promise<YamlDocument[]> {
  const bytes = await readFile(path).catch((error: unknown) => {
    const { code = '', message } = error as NodeJS.ErrnoException;
    throw new InputError([{ position: { file: path }, message: READ_FAILURES[code] ?? `cannot be read: ${message}` }]);
  });
  return parseYaml(bytes, path, options);
}

function positionsIn(text: string, file: string): (offset: number) => Required<Position> {
  const lines = new LineCounter();
  lines.addNewLine(0);
  // A fault at the very end belongs to the last line, not to the empty one after it.
  for (let at = text.indexOf('\n'); at >= 0 && at + 1 < text.length; at = text.indexOf('\n', at + 1)) {
    lines.addNewLine(at + 1);
  }
  return (offset) => {
    const { line, col } = lines.linePos(offset);
    return { file, line, column: col };
  };
}

function offsetOf(root: Place, path: readonly (string | number)[]): number {
  let place = root;
  for (const step of path) {
    const next = place.inside?.get(String(step));
    if (!next) break;
    place = next;
  }
  return place.offset;
}
