import { posix } from 'node:path';

const MAX_PATTERNS = 1000;
/** More stars could make a match very slow. */
const MAX_STARS = 3;

interface IgnorePattern {
  readonly expression: RegExp;
  readonly isForFolders: boolean;
  /** A pattern without a slash matches the last part of a path, at any depth. */
  readonly isForBaseName: boolean;
}

function patternOf(line: string): IgnorePattern[] {
  const isUnderstood = /^[ -~]+$/.test(line) && !/^[#!]|[[\\]|\*\*/.test(line);
  if (!isUnderstood || line.split('*').length > MAX_STARS + 1) return [];
  const glob = line.replace(/\/$/, '');
  const source = glob
    .replace(/^\//, '')
    .replace(/[$()+.\]^{|}]/g, '\\$&')
    .replaceAll('?', '[^/]')
    .replaceAll('*', '[^/]*');
  return [
    { expression: new RegExp(`^${source}$`, 'u'), isForFolders: glob !== line, isForBaseName: !glob.includes('/') },
  ];
}

/**
 * Tells which paths in a chart Helm is certain to skip, given the text of its `.helmignore`. A pattern that is not
 * understood is left out. That is safe: in Helm, no pattern, not even one with `!`, brings back what another one skips.
 */
export function helmIgnore(text: string): (path: string, isFolder: boolean) => boolean {
  const lines = text.split('\n', MAX_PATTERNS).map((line) => line.trim());
  // Helm always adds the pattern for hidden templates.
  const patterns = [...lines, 'templates/.?*'].flatMap(patternOf);
  return (path, isFolder) =>
    patterns.some(
      ({ expression, isForFolders, isForBaseName }) =>
        (isFolder || !isForFolders) && expression.test(isForBaseName ? posix.basename(path) : path),
    );
}
