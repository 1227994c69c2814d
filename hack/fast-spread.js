import { readFile } from 'node:fs/promises';
import ts from 'typescript';

/**
 * On Node 20, `{ ...a, b }` gives each result a hidden class of its own where `a` lacks `b`. That is some thirty times
 * as slow as `{ ...{}, ...a, b }`, which means the same, and it fills the heap. So the build writes the second form.
 */
function withEmptyStarts(path, text) {
  const starts = [];
  const visit = (node) => {
    const [first, second] = ts.isObjectLiteralExpression(node) ? node.properties : [];
    if (second && ts.isSpreadAssignment(first)) starts.push(first.pos);
    ts.forEachChild(node, visit);
  };
  visit(ts.createSourceFile(path, text, ts.ScriptTarget.Latest));
  return starts.reduceRight((result, at) => `${result.slice(0, at)}...{},${result.slice(at)}`, text);
}

export const fastSpread = {
  name: 'fast-spread',
  setup(build) {
    build.onLoad({ filter: /\.ts$/ }, async ({ path }) => ({
      contents: withEmptyStarts(path, await readFile(path, 'utf8')),
      loader: 'ts',
    }));
  },
};
