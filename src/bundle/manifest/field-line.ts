import type { KeyPath } from '../../json/key-path.js';
import { isObject, own, type Json } from '../../json/value.js';
import type { KubeObject } from '../../kube/object.js';

const STEP = /\[("(?:[^"\\]|\\.)*")\]|\[([^\]]*)\]|([^.[]+)/g;

/** Splits a path in our notation (`ports[*].port`, `data["a.b"]`) or the server's (`ports[0].port`, `data[a.b]`). */
function stepsOf(field: string): string[] {
  return [...field.matchAll(STEP)].map(([, quoted, bracketed, plain]) =>
    quoted === undefined ? (bracketed ?? plain ?? '') : unquoted(quoted),
  );
}

function unquoted(text: string): string {
  try {
    return JSON.parse(text) as string;
  } catch {
    return text;
  }
}

function longestExistingPath(value: Json | undefined, [step, ...rest]: readonly string[]): KeyPath {
  if (step === undefined) return [];
  if (isObject(value))
    return own(value, step) === undefined ? [] : [step, ...longestExistingPath(own(value, step), rest)];
  if (!Array.isArray(value)) return [];
  const paths = value.flatMap((item, i) =>
    step === '*' || step === String(i) ? [[i, ...longestExistingPath(item, rest)]] : [],
  );
  const whole = paths.filter(({ length }) => length > rest.length);
  // If several items match, point at the list, because any one item might be the wrong one.
  const [only, other] = whole.length > 0 ? whole : paths;
  return only && !other ? only : [];
}

/** Returns the longest prefix of a field's path that exists in the manifest. */
export function pathIn(object: KubeObject, field: string): KeyPath {
  const steps = stepsOf(field);
  const direct = longestExistingPath(object, steps);
  const aliased = steps[0] === 'data' ? longestExistingPath(object, ['stringData', ...steps.slice(1)]) : [];
  return aliased.length > direct.length ? aliased : direct;
}
