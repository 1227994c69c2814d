import { formatKeyPath, type KeyPath } from '../json/key-path.js';

export const HIDDEN_KEY = '(hidden)';

/**
 * Redacts a key for use in a message. YAML reads `{password:hunter2}` as one key, because no space follows the colon.
 * So the text after a colon may be a secret value, and so may any key that contains `=` or `@`.
 */
export function redactedKey(key: string): string {
  const name = /^[\w./-]*:(?=.)/s.exec(key)?.[0];
  if (name !== undefined) return name + HIDDEN_KEY;
  return /:.|[=@]/s.test(key) ? HIDDEN_KEY : key;
}

/** Formats a path for a message, with each key redacted. */
export function redactedPath(path: KeyPath): string {
  return formatKeyPath(path.map((step) => (typeof step === 'string' ? redactedKey(step) : step)));
}

/** Returns advice for the message about an unknown key, if the space after the key's colon is missing. */
export function colonAdvice(path: KeyPath): string {
  return /^[\w./-]+:\S/.test(String(path.at(-1))) ? '; put a space after the colon' : '';
}
