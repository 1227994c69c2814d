import { join, resolve } from 'node:path';
import { InputError } from '../../../yaml/input-error.js';
import { entries, type Json } from '../../../json/value.js';
import { SourceError } from '../errors.js';
import { parseSmallYaml, readSmallYaml } from './small-yaml.js';
import type { SourceTree, TreeEntry } from '../tree.js';

const FILE_NAMES = ['kustomization.yaml', 'kustomization.yml', 'Kustomization'];
/** The items of these keys configure built-in plugins, inline or in a file or folder. Such a config may name files. */
const PLUGIN_KEYS = ['generators', 'transformers', 'validators'];
/** The keys whose items may be folders. kustomize itself keeps every file inside the folder that names it. */
const FOLDER_KEYS = ['resources', 'bases', 'components', ...PLUGIN_KEYS];
/** The keys whose items kustomize would download if they were URLs. */
const URL_KEYS = ['path', 'files', 'envs', 'env', 'crds', 'configurations', 'patchesstrategicmerge'];
const FILE_KEYS = [...URL_KEYS, 'patches', 'paths', 'targetfilepath'];
const REMOTE = /^(?:[^=\n]*=)?(?:[a-z][\w+]*(?::\/\/|::)|[\w.-]+@[\w.-]+:|github\.com[/:])/i;

interface KeyedString {
  readonly key: string;
  readonly depth: number;
  readonly text: string;
}

/** Lists every string with its key. Keys are lowercased, because Go matches them in any case. */
function textsIn(value: Json, key = '', depth = 0): KeyedString[] {
  if (typeof value === 'string') return [{ key: key.toUpperCase().toLowerCase(), depth, text: value }];
  if (Array.isArray(value)) return value.flatMap((item) => textsIn(item, key, depth));
  return entries(value).flatMap(([name, item]) => textsIn(item, name, depth + 1));
}

/** An invalid plugin config is ignored here, because kustomize reports it. */
function ignoreInvalidYaml(error: unknown): Json[] {
  if (error instanceof InputError) return [];
  throw error;
}

class InputFinder {
  readonly inputs = new Map<string, TreeEntry>();
  private readonly visited = new Set<string>();

  constructor(private readonly tree: SourceTree) {}

  /**
   * `pluginBaseFolder` is set if this folder builds plugin configs. It is the folder of the kustomization that uses those
   * plugins, where the paths in their configs start.
   */
  async addFolder(folder: TreeEntry, pluginBaseFolder: string | undefined): Promise<void> {
    const visit = JSON.stringify([folder.realPath, pluginBaseFolder]);
    if (this.visited.has(visit)) return;
    this.visited.add(visit);
    this.inputs.set(folder.realPath, folder);
    for (const name of FILE_NAMES) {
      const file = await this.tree.find(join(folder.realPath, name));
      if (file?.type !== 'file') continue;
      const texts = textsIn(await readSmallYaml(this.tree, file));
      for (const text of texts) await this.addItem(text, file, folder.realPath, pluginBaseFolder);
    }
  }

  private async addItem(
    item: KeyedString,
    file: TreeEntry,
    folder: string,
    pluginBaseFolder: string | undefined,
  ): Promise<void> {
    const { key, depth, text } = item;
    const mayBeFolder = depth === 1 && FOLDER_KEYS.includes(key);
    if ((mayBeFolder || URL_KEYS.includes(key)) && REMOTE.test(text)) {
      throw new SourceError(
        `${file.name} names a remote file or base under ${key}, which is outside the source; commit a copy of it`,
      );
    }
    const baseFolder = mayBeFolder && PLUGIN_KEYS.includes(key) ? folder : pluginBaseFolder;
    const path = resolve(folder, text);
    const isInline = /\bkind"?\s*:/.test(text) && !(await this.tree.find(path));
    if (isInline || key === 'patch') return this.addPluginInputs(text, baseFolder);
    const named = mayBeFolder ? [await this.tree.locate(path)] : await this.filesNamedBy(item, folder);
    for (const entry of named) {
      if (entry.type === 'folder') await this.addFolder(entry, baseFolder);
      else await this.addPluginInputs(entry, baseFolder);
      this.inputs.set(entry.realPath, entry);
    }
  }

  private async addPluginInputs(config: TreeEntry | string, pluginBaseFolder: string | undefined): Promise<void> {
    if (pluginBaseFolder === undefined) return;
    for (const item of textsIn(await this.parse(config).catch(ignoreInvalidYaml))) {
      // A JSON patch sets a path through `value`.
      const named = await this.filesNamedBy(item.key === 'value' ? { ...item, key: 'path' } : item, pluginBaseFolder);
      for (const file of named) this.inputs.set(file.realPath, file);
    }
  }

  private async parse(config: TreeEntry | string): Promise<Json[]> {
    if (typeof config !== 'string') return readSmallYaml(this.tree, config);
    return parseSmallYaml({ name: 'an inline plugin config', bytes: Buffer.from(config) });
  }

  /** `path` is also the key of a field path, so a text that names no file is no error here. */
  private async filesNamedBy({ key, text }: KeyedString, folder: string): Promise<TreeEntry[]> {
    if (!FILE_KEYS.includes(key)) return [];
    const path = key === 'files' ? text.slice(text.indexOf('=') + 1) : text;
    const entry = await this.tree.find(resolve(folder, path));
    return entry?.type === 'file' ? [entry] : [];
  }
}

/**
 * Lists the files and folders that `kustomize build` reads. A missed file would fail the build rather than change its
 * output, because kustomize has no globs or optional files. Throws for a base that is remote, outside the tree, or in a
 * submodule.
 */
export async function inputsOfKustomization(tree: SourceTree, folder: TreeEntry): Promise<TreeEntry[]> {
  if (folder.type !== 'folder') return [folder];
  const finder = new InputFinder(tree);
  await finder.addFolder(folder, undefined);
  return [...finder.inputs.values()];
}
