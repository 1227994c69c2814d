import { join } from 'node:path';
import type { SourceTree, TreeEntry } from '../tree.js';
import { helmIgnore } from './helm-ignore.js';

const MAX_HELMIGNORE_BYTES = 64 * 1024;

/** Helm loads every file of a chart that its `.helmignore` does not exclude, and follows any symlink. */
export async function filesOfChart(tree: SourceTree, chart: TreeEntry): Promise<TreeEntry[]> {
  if (chart.type !== 'folder') return [chart];
  const ignoreFile = await tree.find(join(chart.realPath, '.helmignore'));
  const rules = ignoreFile?.type === 'file' ? [ignoreFile] : [];
  const [content] = await tree.read(rules.filter(({ sizeBytes }) => sizeBytes <= MAX_HELMIGNORE_BYTES));
  const isIgnored = helmIgnore(Buffer.from(content?.bytes ?? []).toString());
  return [chart, ...rules, ...(await tree.list(chart.realPath, { of: 'chart', isIgnored }))];
}
