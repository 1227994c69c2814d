import type * as z from 'zod';
import { entries, isObject, own, type Json } from '../json/value.js';
import { InputError } from '../yaml/input-error.js';
import { formatKeyPath, type KeyPath } from '../json/key-path.js';
import { KnownKeys } from './key-hints.js';
import { nearest } from './nearest.js';
import { colonAdvice, shownPath } from '../yaml/shown-key.js';
import type { YamlDocument } from '../yaml/documents.js';

type Issue = z.core.$ZodIssue;

interface Finding {
  path: KeyPath;
  /** Completes a sentence that starts with the path. */
  complaint: string;
  meant?: KeyPath;
}

const TYPE_NAMES: Partial<Record<string, string>> = {
  string: 'a string',
  number: 'a number',
  bigint: 'a number',
  boolean: 'true or false',
  array: 'a list',
  object: 'a map',
  record: 'a map',
};

/** Marks an issue for which the schema has no message of its own. */
const UNWORDED = '?';

/**
 * Parses a document with a schema. Throws an `InputError` that lists every problem in file order. If the value is only
 * a part of its file, `base` is the path to that part.
 */
export function validate<T>(schema: z.ZodType<T>, { value, positionOf }: YamlDocument, base: KeyPath = []): T {
  const result = schema.safeParse(value, { error: () => UNWORDED });
  const dropped = droppedKeys(value, []);
  if (result.success && dropped.length === 0) return result.data;
  const known = new KnownKeys(schema);
  const findings = (result.error?.issues ?? []).flatMap((issue) => explain(issue, [], value, known));
  // Do not also report a misspelled or misplaced key as missing.
  const meant = new Set(
    findings.flatMap(({ meant = [] }) => meant.map((_, i) => formatKeyPath(meant.slice(0, i + 1)))),
  );
  const found = new Set(findings.map(({ path }) => formatKeyPath(path)));
  const problems = findings
    .filter(({ path }) => valueAt(value, path) !== undefined || !meant.has(formatKeyPath(path)))
    .concat(dropped.filter(({ path }) => !found.has(formatKeyPath(path))))
    .map(({ path, complaint }) => ({
      position: positionOf([...base, ...path]),
      message: `${shownPath([...base, ...path]) || 'the file'} ${complaint}`,
    }));
  throw new InputError(
    problems.sort(
      (a, b) => (a.position.line ?? 0) - (b.position.line ?? 0) || (a.position.column ?? 0) - (b.position.column ?? 0),
    ),
  );
}

/** Finds keys named `__proto__`. zod drops them silently, which would make a label selector match more objects. */
function droppedKeys(value: Json, path: KeyPath): Finding[] {
  if (Array.isArray(value)) return value.flatMap((item, index) => droppedKeys(item, [...path, index]));
  return entries(value).flatMap(([key, item]) =>
    key === '__proto__'
      ? [{ path: [...path, key], complaint: 'is not a valid key' }]
      : droppedKeys(item, [...path, key]),
  );
}

function valueAt(root: Json, path: KeyPath): Json | undefined {
  return path.reduce<Json | undefined>(
    (value, step) => (Array.isArray(value) ? value[Number(step)] : own(value, String(step))),
    root,
  );
}

function explain(issue: Issue, base: KeyPath, root: Json, known: KnownKeys): Finding[] {
  const path = [...base, ...(issue.path as KeyPath)];
  const value = valueAt(root, path);
  if (issue.code === 'unrecognized_keys') {
    return issue.keys.map((key) => {
      const { text, meant } = known.hint(path, key);
      return { path: [...path, key], complaint: `is not a known key${colonAdvice([key]) || `; ${text}`}`, meant };
    });
  }
  if (issue.code === 'invalid_union') {
    const ofRightType = issue.errors.find((issues) => !issues.some(isWrongTypeAtRoot));
    if (ofRightType) return ofRightType.flatMap((inner) => explain(inner, path, root, known));
  }
  const worded = issue.code === 'invalid_key' ? (issue.issues[0] ?? issue) : issue;
  if (worded.message !== UNWORDED) return [{ path, complaint: worded.message }];
  return [{ path, complaint: complaintOf(worded, value, known.valuesAt(path)) }];
}

function isWrongTypeAtRoot(issue: Issue): boolean {
  return issue.code === 'invalid_type' && issue.path.length === 0;
}

function complaintOf(issue: Issue, value: Json | undefined, choices: string[]): string {
  const oneOf = choices.length > 1 ? `one of ${choices.join(', ')}` : choices[0];
  if (value === undefined) return oneOf === undefined ? 'is missing' : `is missing; set it to ${oneOf}`;
  if (oneOf !== undefined) {
    const close = typeof value === 'string' && choices.length > 1 ? nearest(value, choices) : undefined;
    return `must be ${oneOf}${close === undefined ? '' : `; did you mean "${close}"?`}`;
  }
  switch (issue.code) {
    case 'invalid_type':
      return wrongType(issue.expected, value);
    case 'too_small':
      if (issue.origin === 'string' || issue.origin === 'array') return 'must not be empty';
      return `must be ${issue.inclusive ? 'at least' : 'more than'} ${issue.minimum}`;
    case 'too_big':
      return `must be at most ${issue.maximum}`;
    default:
      return 'is not valid';
  }
}

function wrongType(expected: string, value: Json): string {
  const wanted = TYPE_NAMES[expected] ?? expected;
  if (value === null) return `has no value; it must be ${wanted}`;
  if (expected === 'number' && typeof value === 'bigint') return 'is too large';
  if (expected === 'string' && typeof value !== 'object') {
    return `must be a string, but YAML reads it as ${typeof value === 'boolean' ? String(value) : 'a number'}; quote it`;
  }
  const given = typeof value === 'boolean' ? String(value) : TYPE_NAMES[Array.isArray(value) ? 'array' : typeof value];
  return `must be ${wanted}, not ${given ?? typeof value}${remedyOf(expected, value)}`;
}

function remedyOf(expected: string, value: Json): string {
  if (expected === 'array') return isObject(value) ? '; start each item with "- "' : '; put it in [ ]';
  if (typeof value !== 'string') return '';
  const isQuoted = expected === 'boolean' ? /^(?:true|false)$/i.test(value) : /^-?\d+(?:\.\d+)?$/.test(value);
  return isQuoted && (expected === 'boolean' || expected === 'number') ? '; remove the quotes' : '';
}
