import { isObject, own, withKey, type Json } from './value.js';

/** Every item of a list, written `[*]`. */
export const EVERY: unique symbol = Symbol('[*]');

/** A field as users read and write it: `spec.ports[*].port`, `parameters["csi.storage.k8s.io/fstype"]`. */
export type FieldPath = readonly (string | typeof EVERY)[];

const PLAIN_KEY = /^[A-Za-z_][\w-]*$/;

export function formatPath(path: FieldPath): string {
  return path
    .map((step, index) => {
      if (step === EVERY) return '[*]';
      if (!PLAIN_KEY.test(step)) return `[${JSON.stringify(step)}]`;
      return index === 0 ? step : `.${step}`;
    })
    .join('');
}

/** Parses a field path. Throws a `SyntaxError` whose message shows the correct syntax. */
export function parsePath(text: string): FieldPath {
  const step = /(?:^\.?|\.)([\w-]+)|\[("(?:[ !#-[\]-\uffff]|\\["\\/bfnrt]|\\u[\da-fA-F]{4})*")\]|\['([^']*)'\]|\[\*\]/y;
  const path: (string | typeof EVERY)[] = [];
  do {
    const match = step.exec(text);
    if (!match) {
      throw new SyntaxError(
        `${JSON.stringify(text)} is not a field path; write it like spec.ports[*].port or metadata.labels["example.io/tier"]`,
      );
    }
    path.push(match[2] === undefined ? (match[1] ?? match[3] ?? EVERY) : (JSON.parse(match[2]) as string));
  } while (step.lastIndex < text.length);
  return path;
}

/** Whether `path` is `outer` or lies inside it. */
export function within(path: FieldPath, outer: FieldPath): boolean {
  return outer.length <= path.length && outer.every((step, index) => step === path[index]);
}

/** Whether either path contains the other. */
export function overlaps(a: FieldPath, b: FieldPath): boolean {
  return within(a, b) || within(b, a);
}

/** Returns every value at a path. A path with `[*]` can match several. */
export function valuesAt(value: Json | undefined, path: FieldPath): Json[] {
  const found: Json[] = [];
  collectValues(value, path, 0, found);
  return found;
}

function collectValues(current: Json | undefined, path: FieldPath, depth: number, found: Json[]): void {
  if (current === undefined) return;
  const step = path[depth];
  if (step === undefined) found.push(current);
  else if (step !== EVERY) collectValues(own(current, step), path, depth + 1, found);
  else if (Array.isArray(current)) for (const item of current) collectValues(item, path, depth + 1, found);
}

type ValueChange = (found: Json) => Json | undefined;

/** Replaces every value at a path, or removes it if `change` returns `undefined`. Unchanged subtrees are shared. */
export function mapValuesAt<T extends Json>(value: T, path: FieldPath, change: ValueChange): T {
  return mapValues(value, path, 0, change) as T;
}

function mapValues(current: Json, path: FieldPath, depth: number, change: ValueChange): Json | undefined {
  const step = path[depth];
  if (step === undefined) return change(current);
  if (step === EVERY) return Array.isArray(current) ? mapItems(current, path, depth + 1, change) : current;
  const child = own(current, step);
  const next = child === undefined ? undefined : mapValues(child, path, depth + 1, change);
  return next !== child && isObject(current) ? withKey(current, step, next) : current;
}

function mapItems(list: Json[], path: FieldPath, depth: number, change: ValueChange): Json[] {
  const items = list.map((item) => mapValues(item, path, depth, change));
  return items.every((item, index) => item === list[index]) ? list : items.filter((item) => item !== undefined);
}

export function parsePaths(...texts: string[]): FieldPath[] {
  return texts.map(parsePath);
}

/**
 * Converts a field path from an API server's error, such as `spec.ports[0]` or `data[a.b]`, to vcsync's syntax. A path
 * that already has that syntax is returned unchanged.
 */
export function fromServerFieldPath(text: string): string {
  const quoted = text.replace(/\[("(?:[^"\\]|\\.)*"|[^\]]*)\]/g, (step, key: string) =>
    /^(\d+|\*)$/.test(key) ? '[*]' : key.startsWith('"') ? step : `[${JSON.stringify(key)}]`,
  );
  try {
    return formatPath(parsePath(quoted));
  } catch {
    return text;
  }
}
