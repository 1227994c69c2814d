import { readdir, stat } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { parseYaml } from '../../config/yaml.js';
import { entries, type Json } from '../../json/value.js';
import type { SourceFile } from '../files.js';
import { outputOf, type SourceContext } from './command.js';
import { causeLine, SourceError } from './errors.js';
import type { Tree } from './tree.js';

const FILE_NAMES = ['kustomization.yaml', 'kustomization.yml', 'Kustomization'];
/** The keys whose items may be folders. kustomize itself keeps every file inside the folder that names it. */
const FOLDER_KEYS = ['resources', 'bases', 'components', 'generators', 'transformers', 'validators'];
const FILE_KEYS = ['path', 'files', 'envs', 'env', 'crds', 'configurations', 'patchesstrategicmerge'];
const REMOTE = /^(?:[^=\n]*=)?(?:[a-z][\w+]*(?::\/\/|::)|[\w.-]+@[\w.-]+:|github\.com[/:])/i;

/** Every string, with the key above it as Go reads keys: in any case. */
function textsIn(value: Json, key = '', depth = 0): { key: string; depth: number; text: string }[] {
  if (typeof value === 'string') return [{ key: key.toUpperCase().toLowerCase(), depth, text: value }];
  if (Array.isArray(value)) return value.flatMap((item) => textsIn(item, key, depth));
  return entries(value).flatMap(([name, item]) => textsIn(item, name, depth + 1));
}

async function checkReach(tree: Tree, folder: string, seen: Set<string>): Promise<void> {
  if (seen.has(folder) || !(await stat(folder)).isDirectory()) return;
  seen.add(folder);
  for (const name of (await readdir(folder)).filter((one) => FILE_NAMES.includes(one))) {
    const files = await tree.read(join(folder, name), 'all');
    const texts = files.flatMap((file) => parseYaml(file.bytes, file.name)).flatMap(({ value }) => textsIn(value));
    for (const { key, depth, text } of texts) {
      const mayBeFolder = depth === 1 && FOLDER_KEYS.includes(key);
      if ((mayBeFolder || FILE_KEYS.includes(key)) && REMOTE.test(text)) {
        throw new SourceError(
          `${tree.nameOf(join(folder, name))} names a remote file or base under ${key}, which is outside the source; commit a copy of it`,
        );
      }
      const isInline = /\bkind"?\s*:/.test(text) && !(await stat(resolve(folder, text)).catch(() => undefined));
      if (mayBeFolder && !isInline) await checkReach(tree, await tree.locate(resolve(folder, text)), seen);
    }
  }
}

/** kustomize quotes the object or the line that it stumbles on, which may be a Secret's. */
function withoutContent(stderr: string): string {
  const error = stderr.slice(Math.max(0, stderr.search(/^Error: /m))).replace(/^Error: /, '');
  return error.replace(/(?:\n|\{|map\[|`|\[[^\]]*=|literal source|invalid utf8|is not a valid key name).*/s, '…');
}

/** `kustomize build` of a folder in the tree, without plugins or remote bases. */
export async function buildKustomization(
  tree: Tree,
  entry: string,
  timeoutMs: number,
  context: SourceContext,
): Promise<SourceFile[]> {
  const folder = await tree.locate(entry);
  await checkReach(tree, folder, new Set());
  const text = await outputOf(
    {
      program: 'kustomize',
      args: ['build', '--load-restrictor=LoadRestrictionsRootOnly', folder],
      // With no PATH it can start no git, and a generator finds no variable to copy.
      env: {},
      timeoutMs,
      explain: (cause) => `kustomize build failed: ${causeLine(withoutContent(tree.shorten(cause)))}`,
    },
    context,
  );
  return [{ name: `${tree.nameOf(entry)} (rendered)`, bytes: Buffer.from(text) }];
}
