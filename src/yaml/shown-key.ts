import { formatKeyPath, type KeyPath } from '../json/key-path.js';

export const HIDDEN_KEY = '(hidden)';

/**
 * A key as a message may show it. YAML reads `{password:hunter2}` as one key, because no space follows the colon.
 * So the rest of a key after a colon may be a secret value, and so may any key with `=` or `@`.
 */
export function shownKey(key: string): string {
  const name = /^[\w./-]*:(?=.)/s.exec(key)?.[0];
  if (name !== undefined) return name + HIDDEN_KEY;
  return /:.|[=@]/s.test(key) ? HIDDEN_KEY : key;
}

/** Formats a path for a message, without the values that a typing mistake has joined to its keys. */
export function shownPath(path: KeyPath): string {
  return formatKeyPath(path.map((step) => (typeof step === 'string' ? shownKey(step) : step)));
}

/** The advice to add to a message about an unknown key, if that key lacks the space after its colon. */
export function colonAdvice(path: KeyPath): string {
  return /^[\w./-]+:\S/.test(String(path.at(-1))) ? '; put a space after the colon' : '';
}
