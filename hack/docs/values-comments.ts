// Writes the comments of config/chart/values.yaml, so that `helm show values` describes each value.
import { isMap, isScalar, LineCounter, parseDocument } from 'yaml';
import { chartKeys } from './chart-page.js';

const HEADER = `# docs/reference/chart-values.md lists every value.
# "npm run docs" writes the comments of this file from the descriptions in hack/chart-values.ts.`;

/** Returns the path of each key that starts a line, by the number of that line. */
function pathsByLine(node: unknown, lines: LineCounter, parent = ''): [number, string][] {
  if (!isMap(node) || node.flow) return [];
  return node.items.flatMap(({ key, value }): [number, string][] => {
    if (!isScalar(key) || !key.range) return [];
    const path = parent + String(key.value);
    return [[lines.linePos(key.range[0]).line, path], ...pathsByLine(value, lines, `${path}.`)];
  });
}

export function commentedValues(valuesYaml: string): string {
  const bare = valuesYaml.replace(/^ *#.*\n/gm, '').trimStart();
  const lineCounter = new LineCounter();
  const paths = new Map(pathsByLine(parseDocument(bare, { lineCounter }).contents, lineCounter));
  const descriptions = new Map(chartKeys().map(({ path, schema }) => [path, schema.description]));
  const lines = bare.split('\n').flatMap((line, index) => {
    const description = descriptions.get(paths.get(index + 1) ?? '') ?? '';
    const indent = ' '.repeat(line.length - line.trimStart().length);
    const wrapped = description.match(/\S.{0,109}(?= |$)/g) ?? [];
    return [...wrapped.map((text) => `${indent}# ${text}`), line];
  });
  return [HEADER, '', ...lines].join('\n');
}
