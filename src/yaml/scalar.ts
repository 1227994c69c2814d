export type ScalarValue = null | boolean | number | bigint | string;

const NULL = /^(?:|~|null|Null|NULL)$/;
const TRUE = /^(?:y|Y|yes|Yes|YES|true|True|TRUE|on|On|ON)$/;
const FALSE = /^(?:n|N|no|No|NO|false|False|FALSE|off|Off|OFF)$/;
const INFINITY = /^[-+]?\.(?:inf|Inf|INF)$/;
const NOT_A_NUMBER = /^\.(?:nan|NaN|NAN)$/;
const INTEGER = /^([-+]?)(0x[\da-f]+|0o?[0-7]+|0b[01]+|0|[1-9]\d*)$/i;
const FLOAT = /^[-+]?(?:\.\d+|\d+(?:\.\d*)?)(?:e[-+]?\d+)?$/i;

/** Parses an unquoted scalar as kubectl does, which matches neither YAML 1.1 nor YAML 1.2 exactly. */
export function plainScalar(text: string): ScalarValue {
  if (NULL.test(text)) return null;
  if (TRUE.test(text)) return true;
  if (FALSE.test(text)) return false;
  if (INFINITY.test(text)) return text.startsWith('-') ? -Infinity : Infinity;
  if (NOT_A_NUMBER.test(text)) return NaN;
  return integer(text) ?? float(text) ?? text;
}

/**
 * Parses an unquoted key as kubectl does: `yes` becomes "true", and `0x10` becomes "16". Returns undefined for null.
 */
export function plainKey(text: string): string | undefined {
  const value = plainScalar(text);
  if (value === null) return undefined;
  return typeof value === 'number' && integer(text) === undefined ? floatKey(Math.fround(value)) : String(value);
}

/**
 * Removes digit separators. After a leading sign or digit an underscore may be anywhere, but after a leading dot it
 * must be between digits.
 */
function withoutSeparators(text: string): string {
  if (/^[-+\d]/.test(text)) return text.replaceAll('_', '');
  return text.replace(/(?<=\d)_(?=\d)/g, '');
}

function integer(text: string): number | bigint | undefined {
  const [, sign, digits] = INTEGER.exec(withoutSeparators(text)) ?? [];
  if (digits === undefined) return undefined;
  const size = BigInt(digits.replace(/^0(?=\d)/, '0o'));
  const value = sign === '-' ? -size : size;
  if (value < -(2n ** 63n) || value >= 2n ** (sign === '' ? 64n : 63n)) return undefined;
  // No Kubernetes field holds more than an int64, so kubectl sends anything larger as a float.
  return Number.isSafeInteger(Number(value)) || value >= 2n ** 63n ? Number(value) : value;
}

function float(text: string): number | undefined {
  const digits = withoutSeparators(text);
  const value = FLOAT.test(digits) ? Number(digits) : NaN;
  if (!Number.isFinite(value)) return undefined;
  return value === 0 ? 0 : value;
}

/** Formats a 32-bit float as Go's `%g` does, with the fewest digits. */
function floatKey(value: number): string {
  if (Number.isNaN(value)) return '.nan';
  if (!Number.isFinite(value)) return value > 0 ? '.inf' : '-.inf';
  let precision = 1;
  while (Math.fround(Number(value.toPrecision(precision))) !== value) precision++;
  const shortest = Number(value.toPrecision(precision));
  const isPlain = shortest === 0 || (Math.abs(shortest) >= 1e-4 && Math.abs(shortest) < 1e6);
  return isPlain ? String(shortest) : shortest.toExponential().replace(/(?<=e[-+])\d$/, '0$&');
}
