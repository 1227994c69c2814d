import { randomUUID } from 'node:crypto';
import { entries, isObject, put, type Json, type JsonObject } from './value.js';

const SIXTEEN_DIGITS = /\d{16}/;
const MAY_HOLD_BIG_INTEGER = /(?:^|[:,[])\s*-?\d{16}/;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*(?:\s*:)?/g;

/** `JSON.parse`, except that an integer beyond 2^53 becomes a bigint and is not rounded. */
export function parseJson(text: string): Json {
  // Most texts have no run of 16 digits, and that test is several times as fast as the second.
  if (!SIXTEEN_DIGITS.test(text) || !MAY_HOLD_BIG_INTEGER.test(text)) return JSON.parse(text) as Json;
  const tag = randomUUID();
  const tagged = text.replace(STRING_OR_NUMBER, (token) =>
    /^-?[1-9]\d*$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${tag}${token}"` : token,
  );
  // This loop replaces a reviver, which would recurse and overflow the stack on a deeply nested value.
  const root: JsonObject = { value: JSON.parse(tagged) as Json };
  const unvisited = [root];
  for (let holder = unvisited.pop(); holder; holder = unvisited.pop()) {
    for (const [key, value] of Object.entries(holder)) {
      if (typeof value === 'string' && value.startsWith(tag)) put(holder, key, BigInt(value.slice(tag.length)));
      else if (typeof value === 'object' && value !== null) unvisited.push(value as JsonObject);
    }
  }
  return root.value ?? null;
}

/**
 * Parses JSON, or returns `undefined`. The parser's error is dropped because it quotes the text, which may be secret.
 */
export function tryParseJson(text: string): Json | undefined {
  try {
    return parseJson(text);
  } catch {
    return undefined;
  }
}

/** `JSON.stringify`, with bigints written as numbers. */
export function stringifyJson(value: Json): string {
  try {
    return JSON.stringify(value);
  } catch {
    return stableJson(value);
  }
}

/** Formats JSON with sorted keys, so that equal values give equal text. Stored digests depend on this format. */
export function stableJson(value: Json): string {
  if (typeof value === 'bigint') return value.toString();
  if (Array.isArray(value)) return `[${value.map(stableJson).join(',')}]`;
  if (!isObject(value)) return JSON.stringify(value);
  const sorted = entries(value).sort(([a], [b]) => (a < b ? -1 : 1));
  return `{${sorted.map(([key, item]) => `${JSON.stringify(key)}:${stableJson(item)}`).join(',')}}`;
}

/**
 * Replaces control characters, line separators and direction overrides with `\u` escapes, so that a terminal does not
 * interpret them.
 */
export function escapeControls(text: string): string {
  return text.replace(
    /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/**
 * Like `escapeControls`, but keeps line feeds. JSON text still parses to the same value, because the other escaped
 * characters can occur only inside its strings.
 */
export function escapeControlsInLines(text: string): string {
  return text.split('\n').map(escapeControls).join('\n');
}
