import type * as z from 'zod';
import { entries, isObject, own, type Json } from '../json/value.js';
import { InputError } from '../yaml/input-error.js';
import { formatKeyPath, type KeyPath } from '../json/key-path.js';
import { KnownKeys } from './key-hints.js';
import { closestMatch } from './closest-match.js';
import { colonAdvice, redactedPath } from '../yaml/redacted-key.js';
import type { YamlDocument } from '../yaml/documents.js';

type SchemaIssue = z.core.$ZodIssue;

interface KeyProblem {
  path: KeyPath;
  /** Completes a sentence that starts with the path. */
  complaint: string;
  intended?: KeyPath;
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
const NO_CUSTOM_MESSAGE = '?';

/**
 * Parses a document with a schema. Throws an `InputError` that lists every problem in file order. If the value is only
 * a part of its file, `base` is the path to that part.
 */
export function validate<T>(schema: z.ZodType<T>, { value, positionOf }: YamlDocument, base: KeyPath = []): T {
  const result = schema.safeParse(value, { error: () => NO_CUSTOM_MESSAGE });
  const dropped = droppedKeys(value, []);
  if (result.success && dropped.length === 0) return result.data;
  const known = new KnownKeys(schema);
  const keyProblems = (result.error?.issues ?? []).flatMap((issue) => problemsOf(issue, [], value, known));
  // Do not also report a misspelled or misplaced key as missing.
  const intended = new Set(
    keyProblems.flatMap(({ intended = [] }) => intended.map((_, i) => formatKeyPath(intended.slice(0, i + 1)))),
  );
  const found = new Set(keyProblems.map(({ path }) => formatKeyPath(path)));
  const problems = keyProblems
    .filter(({ path }) => valueAt(value, path) !== undefined || !intended.has(formatKeyPath(path)))
    .concat(dropped.filter(({ path }) => !found.has(formatKeyPath(path))))
    .map(({ path, complaint }) => ({
      position: positionOf([...base, ...path]),
      message: `${redactedPath([...base, ...path]) || 'the file'} ${complaint}`,
    }));
  throw new InputError(
    problems.sort(
      (a, b) => (a.position.line ?? 0) - (b.position.line ?? 0) || (a.position.column ?? 0) - (b.position.column ?? 0),
    ),
  );
}

/** Finds keys named `__proto__`. zod drops them silently, which would make a label selector match more objects. */
function droppedKeys(value: Json, path: KeyPath): KeyProblem[] {
  if (Array.isArray(value)) return value.flatMap((item, index) => droppedKeys(item, [...path, index]));
  return entries(value).flatMap(([key, item]) =>
    key === '__proto__'
      ? [{ path: [...path, key], complaint: 'is not a valid key; rename or remove it' }]
      : droppedKeys(item, [...path, key]),
  );
}

function valueAt(root: Json, path: KeyPath): Json | undefined {
  return path.reduce<Json | undefined>(
    (value, step) => (Array.isArray(value) ? value[Number(step)] : own(value, String(step))),
    root,
  );
}

function problemsOf(issue: SchemaIssue, base: KeyPath, root: Json, known: KnownKeys): KeyProblem[] {
  const path = [...base, ...(issue.path as KeyPath)];
  const value = valueAt(root, path);
  if (issue.code === 'unrecognized_keys') {
    return issue.keys.map((key) => {
      const { text, intended } = known.hint(path, key);
      return { path: [...path, key], complaint: `is not a known key${colonAdvice([key]) || `; ${text}`}`, intended };
    });
  }
  if (issue.code === 'invalid_union') {
    const ofRightType = issue.errors.find((issues) => !issues.some(isWrongTypeAtRoot));
    if (ofRightType) return ofRightType.flatMap((inner) => problemsOf(inner, path, root, known));
  }
  const cause = issue.code === 'invalid_key' ? (issue.issues[0] ?? issue) : issue;
  if (cause.message !== NO_CUSTOM_MESSAGE) return [{ path, complaint: cause.message }];
  return [{ path, complaint: complaintOf(cause, value, known.valuesAt(path)) }];
}

function isWrongTypeAtRoot(issue: SchemaIssue): boolean {
  return issue.code === 'invalid_type' && issue.path.length === 0;
}

function complaintOf(issue: SchemaIssue, value: Json | undefined, choices: string[]): string {
  const oneOf = choices.length > 1 ? `one of ${choices.join(', ')}` : choices[0];
  if (value === undefined) return oneOf === undefined ? 'is missing' : `is missing; set it to ${oneOf}`;
  if (oneOf !== undefined) {
    const close = typeof value === 'string' && choices.length > 1 ? closestMatch(value, choices) : undefined;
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
  return `must be ${wanted}, not ${given ?? typeof value}${hintForType(expected, value)}`;
}

function hintForType(expected: string, value: Json): string {
  if (expected === 'array') return isObject(value) ? '; start each item with "- "' : '; put it in [ ]';
  if (typeof value !== 'string') return '';
  const isQuoted = expected === 'boolean' ? /^(?:true|false)$/i.test(value) : /^-?\d+(?:\.\d+)?$/.test(value);
  return isQuoted && (expected === 'boolean' || expected === 'number') ? '; remove the quotes' : '';
}
