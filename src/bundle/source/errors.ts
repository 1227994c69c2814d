/** A source that could not be read this time. The message is one line, and holds no credential. */
export class SourceError extends Error {
  override readonly name = 'SourceError';
}

/** git could not read a repository that was fetched earlier. The copy in the cache may be damaged, or deleted. */
export class RepositoryReadError extends SourceError {}

const MAX_CAUSE_LENGTH = 600;

/** Returns what Helm or kustomize printed after `Error: `, and so drops the warnings before it. */
export function errorTextIn(output: string): string {
  return output.slice(Math.max(0, output.search(/^Error: /m))).replace(/^Error: /, '');
}

/** Turns a program's output into one line of limited length, with these secrets masked. */
export function causeLine(text: string, secrets: readonly string[] = []): string {
  const line = secrets
    .filter((secret) => secret !== '')
    .toSorted((a, b) => b.length - a.length)
    .reduce((rest, secret) => rest.replaceAll(secret, '***'), text)
    // The YAML parser reads an unquoted value that begins with a star as an alias, and prints it.
    .replace(/unknown anchor '.*?' referenced/g, "unknown anchor '***' referenced")
    // The parser reads `{{password: hunter2}}` as a map whose key is a map, and prints that key.
    .replace(/(?<=invalid map key).*/s, '')
    .replace(/[\s\p{Cc}]+/gu, ' ')
    .trim();
  return line.length > MAX_CAUSE_LENGTH ? `${line.slice(0, MAX_CAUSE_LENGTH)}…` : line;
}
