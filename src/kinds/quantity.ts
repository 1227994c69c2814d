import type { Json } from '../json/value.js';

const QUANTITY_PATTERN = /^([+-]?)(\d*)(?:\.(\d*))?(?:([KMGTPE]i)|([numkMGTPE])|[eE]([+-]?\d{1,2}))?$/;
const DECIMAL = ['n', 'u', 'm', '', 'k', 'M', 'G', 'T', 'P', 'E'];
const BINARY = ['', 'Ki', 'Mi', 'Gi', 'Ti', 'Pi', 'Ei'];
const NANOS = 10n ** 9n;
const LARGEST_BINARY = (2n ** 63n - 1n) * NANOS;

function divideRoundingUp(value: bigint, by: bigint): bigint {
  return (value + by - 1n) / by;
}

/**
 * Parses a quantity into billionths, rounded away from zero to a multiple of `stepNanos` as the server does. Returns
 * undefined for any other value. `quantityToScalar` of @kubernetes/client-node uses floats, so it is not exact.
 */
export function quantityNanos(value: Json | undefined, stepNanos = 1n): bigint | undefined {
  if (typeof value !== 'string' && typeof value !== 'number' && typeof value !== 'bigint') return undefined;
  const [, sign, whole = '', fraction = '', binary, decimal = '', exponent] =
    QUANTITY_PATTERN.exec(String(value).trim()) ?? [];
  if (whole + fraction === '') return undefined;
  const power = (exponent === undefined ? DECIMAL.indexOf(decimal) * 3 : Number(exponent) + 9) - fraction.length;
  const digits = BigInt(whole + fraction) * 1024n ** BigInt(BINARY.indexOf(binary ?? ''));
  const exact = power >= 0 ? digits * 10n ** BigInt(power) : divideRoundingUp(digits, 10n ** BigInt(-power));
  const capped = binary !== undefined && exact > LARGEST_BINARY ? LARGEST_BINARY : exact;
  return (sign === '-' ? -1n : 1n) * divideRoundingUp(capped, stepNanos) * stepNanos;
}

function withSuffix(value: bigint, base: bigint, suffixes: readonly string[]): string {
  let rest = value;
  let index = 0;
  for (; index < suffixes.length - 1 && rest % base === 0n; index++) rest /= base;
  return `${rest.toString()}${suffixes[index] ?? ''}`;
}

/** Formats a quantity in canonical form, which is the shorter of its decimal and binary forms. */
export function formatQuantity(nanos: bigint): string {
  if (nanos === 0n) return '0';
  const decimal = withSuffix(nanos, 1000n, DECIMAL);
  if (nanos % (1024n * NANOS) !== 0n || nanos > LARGEST_BINARY || -nanos > LARGEST_BINARY) return decimal;
  const binary = withSuffix(nanos / NANOS, 1024n, BINARY);
  return binary.length <= decimal.length ? binary : decimal;
}

/** Whether `a` is larger than `b`. False unless both are quantities. */
export function isLargerQuantity(a: Json | undefined, b: Json | undefined): boolean {
  const [left, right] = [quantityNanos(a), quantityNanos(b)];
  return left !== undefined && right !== undefined && left > right;
}
