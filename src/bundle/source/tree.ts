import { lstat, readdir, readFile, realpath, stat } from 'node:fs/promises';
import { basename, dirname, isAbsolute, join, relative, resolve, sep } from 'node:path';
import { errnoOf } from '../../kube/errors.js';
import { MANIFEST_FILE, type SourceFile } from '../files.js';
import { SourceError } from './errors.js';

const MAX_READ_MIB = 256;

/**
 * `manifests` is what `apply` reads of a folder, and `reachable` whatever a renderer may read. `all` is the latter less
 * the folders behind a mounted ConfigMap, whose names change while its content does not.
 */
export type Selection = 'manifests' | 'all' | 'reachable';

function isPassedOver(name: string, selection: Selection): boolean {
  // A mounted ConfigMap keeps its files under `..data`, and links to each from the top.
  if (selection === 'manifests') return name.startsWith('.');
  return name === '.git' || (selection === 'all' && name.startsWith('..'));
}

/** The files of a source. No path and no symlink leads out of it. */
export class Tree {
  private constructor(
    readonly root: string,
    /** What messages call it. */
    private readonly label: string,
  ) {}

  /** The tree at `path`, and the name in it of what `path` names: `.`, unless that is a single file. */
  static async open(path: string, label: string): Promise<{ tree: Tree; entry: string }> {
    try {
      const real = await realpath(path);
      return (await stat(real)).isDirectory()
        ? { tree: new Tree(real, label), entry: '.' }
        : { tree: new Tree(dirname(real), label), entry: basename(real) };
    } catch (error) {
      const code = errnoOf(error);
      throw new SourceError(`${label} ${code === 'ENOENT' ? 'does not exist' : `cannot be read (${code})`}`);
    }
  }

  nameOf(path: string): string {
    return relative(this.root, resolve(this.root, path)) || '.';
  }

  /** The real path of something that exists in the tree. A relative path starts at the root. */
  async locate(path: string): Promise<string> {
    const full = resolve(this.root, path);
    if (!this.holds(full)) throw new SourceError(`${this.nameOf(full)} is outside ${this.label}, and is refused`);
    const real = await this.attempt(full, async () => realpath(full));
    if (this.holds(real)) return real;
    throw new SourceError(`${this.nameOf(full)} leads out of ${this.label} by a symlink, and is refused`);
  }

  /** A file of any name, or the files under a folder in the order of their names. Each is given once. */
  async read(entry: string, selection: Selection): Promise<SourceFile[]> {
    const files: SourceFile[] = [];
    const seen = new Set<string>();
    let totalBytes = 0;
    const visit = async (path: string): Promise<void> => {
      const real = await this.locate(path);
      const facts = await this.attempt(path, async () => lstat(real));
      const isWanted = facts.isDirectory() || selection !== 'manifests' || path === entry || MANIFEST_FILE.test(path);
      if (!isWanted || seen.has(real)) return;
      seen.add(real);
      if (facts.isDirectory()) {
        const names = await this.attempt(path, async () => readdir(real));
        for (const name of names.sort()) if (!isPassedOver(name, selection)) await visit(join(path, name));
        return;
      }
      if (!facts.isFile()) throw new SourceError(`${this.nameOf(path)} in ${this.label} is not a regular file`);
      totalBytes += facts.size;
      if (totalBytes > MAX_READ_MIB * 2 ** 20)
        throw new SourceError(`${this.label} holds more than ${MAX_READ_MIB} MiB`);
      files.push({ name: this.nameOf(path), bytes: await this.attempt(path, async () => readFile(real)) });
    };
    await visit(entry);
    return files;
  }

  /** The text with the tree's place on this machine left out, which for a checkout differs each time. */
  shorten(text: string): string {
    return text.replaceAll(this.root + sep, '').replaceAll(this.root, '.');
  }

  private holds(path: string): boolean {
    const inner = relative(this.root, path);
    return inner.split(sep)[0] !== '..' && !isAbsolute(inner);
  }

  private async attempt<T>(path: string, step: () => Promise<T>): Promise<T> {
    try {
      return await step();
    } catch (error) {
      const code = errnoOf(error);
      const complaint = ['ENOENT', 'ENOTDIR'].includes(code) ? 'does not exist' : `cannot be read (${code})`;
      throw new SourceError(`${this.nameOf(path)} ${complaint} in ${this.label}`);
    }
  }
}
