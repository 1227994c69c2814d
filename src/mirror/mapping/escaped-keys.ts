/**
 * Puts `nested.` before a label or annotation key in the `vcsync.io` domain. A tenant can use such keys, for example in
 * a nested virtual cluster, and they must not override the marks of its copies.
 */
export function escapedKey(key: string): string {
  return /^([^/]+\.)?vcsync\.io\//.test(key) ? `nested.${key}` : key;
}

export function withEscapedKeys<Value>(map: Readonly<Record<string, Value>> | undefined): Record<string, Value> {
  return Object.fromEntries(Object.entries(map ?? {}).map(([key, value]) => [escapedKey(key), value]));
}
