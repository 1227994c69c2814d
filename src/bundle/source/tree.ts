import { createReadStream } from 'node:fs';
import { open, readFile, realpath, stat } from 'node:fs/promises';
import { basename, dirname, isAbsolute, join, relative, resolve, sep } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { errnoOf } from '../../kube/errors.js';
import { MANIFEST_FILE, type SourceFile } from '../manifest/files.js';
import { SourceError } from './errors.js';
import { localFiles, type FileInfo, type FileStore } from './file-store.js';
import { describeFilterPointer, POINTER_BYTES } from './git/filter-pointers.js';

const MAX_READ_MIB = 256;
const MAX_VISITS = 250_000;
/** The walk of a commit does no I/O, so it must pause to let other work run. */
const VISITS_BETWEEN_PAUSES = 200;
const NOT_FOUND = ['ENOENT', 'ENOTDIR'];

/**
 * Which files under a folder are meant.
 * - `manifests`: those that `apply` reads.
 * - `revision`: those that make up the revision of a rendered folder. The renderer may not need them all, so a
 *   submodule is no error. The folders behind a mounted ConfigMap are left out, since their names keep changing.
 * - `chart`: those that Helm loads. A file is listed under each name that leads to it.
 */
export type FileSelection =
  | { readonly of: 'manifests' | 'revision' }
  | { readonly of: 'chart'; readonly isIgnored: (path: string, isFolder: boolean) => boolean };

export interface TreeEntry extends FileInfo {
  /** The path from the root, by which it was found. */
  readonly name: string;
  readonly realPath: string;
}

function isSkipped(name: string, { of }: FileSelection): boolean {
  // A mounted ConfigMap keeps its files under `..data`, and links to each from the top.
  if (of === 'manifests') return name.startsWith('.');
  return name === '.git' || (of === 'revision' && name.startsWith('..'));
}

export function totalBytesOf(files: readonly TreeEntry[]): number {
  return files.reduce((sum, { sizeBytes }) => sum + sizeBytes, 0);
}

/**
 * The files of a source. Paths and symlinks that lead outside it are rejected, and so are pointer files such as LFS's.
 */
export class SourceTree {
  /** The size of each file that has been checked out, by its real path. */
  private readonly checkedOut = new Map<string, number>();
  private checkedOutBytes = 0;

  constructor(
    readonly root: string,
    /** The name of the source in messages. */
    private readonly label: string,
    private readonly store: FileStore,
  ) {}

  /** Opens the tree at a local path. `entry` is `.` for a folder, and the file's name for a single file. */
  static async open(path: string): Promise<{ tree: SourceTree; entry: string }> {
    try {
      const real = await realpath(path);
      return (await stat(real)).isDirectory()
        ? { tree: new SourceTree(real, path, localFiles), entry: '.' }
        : { tree: new SourceTree(dirname(real), path, localFiles), entry: basename(real) };
    } catch (error) {
      const code = errnoOf(error);
      throw new SourceError(`${path} ${code === 'ENOENT' ? 'does not exist' : `cannot be read (${code})`}`);
    }
  }

  nameOf(path: string): string {
    return relative(this.root, resolve(this.root, path)) || '.';
  }

  /**
   * Finds a file or folder that must exist. A relative path starts at the root. The file may not be checked out yet.
   */
  async locate(path: string): Promise<TreeEntry> {
    const entry = await this.inspect(path);
    this.requireReadable(entry);
    return entry;
  }

  /** Like `locate`, but undefined for a path that does not exist in the tree. */
  async find(path: string): Promise<TreeEntry | undefined> {
    const full = resolve(this.root, path);
    if (!this.contains(full) || full.includes('\0')) return undefined;
    try {
      await this.store.realpath(full);
    } catch (error) {
      if ([...NOT_FOUND, 'ENAMETOOLONG'].includes(errnoOf(error))) return undefined;
    }
    return this.locate(full);
  }

  /** Lists one file of any name, or the files under a folder in the order of their names. No content is read. */
  async list(start: string, selection: FileSelection): Promise<TreeEntry[]> {
    const files: TreeEntry[] = [];
    const seen = new Set<string>();
    let visits = 0;
    const isIgnored = (path: string, isFolder: boolean): boolean =>
      selection.of === 'chart' && path !== start && selection.isIgnored(relative(start, path), isFolder);
    const visit = async (path: string): Promise<void> => {
      if (++visits > MAX_VISITS)
        throw new SourceError(`${this.label} has more than ${MAX_VISITS} files and folders; set a narrower path`);
      if (visits % VISITS_BETWEEN_PAUSES === 0) await setImmediate();
      if (isIgnored(path, false)) return;
      const entry = await this.inspect(path);
      const isFolder = entry.type === 'folder' || entry.type === 'submodule';
      const isWanted = isFolder || selection.of !== 'manifests' || path === start || MANIFEST_FILE.test(path);
      if (!isWanted || seen.has(entry.realPath) || (isFolder && isIgnored(path, true))) return;
      if (entry.type === 'submodule' && selection.of === 'revision') return;
      this.requireReadable(entry);
      seen.add(entry.realPath);
      if (!isFolder) files.push(entry);
      const names = isFolder ? await this.withFileErrors(path, async () => this.store.readdir(entry.realPath)) : [];
      for (const name of names.sort()) if (!isSkipped(name, selection)) await visit(join(path, name));
      if (selection.of === 'chart') seen.delete(entry.realPath);
    };
    await visit(start);
    this.requireWithinLimit(totalBytesOf(files));
    return files;
  }

  /** Puts files, or empty folders, on disk for a renderer. Throws if a file is a pointer of a git filter. */
  async checkOut(entries: readonly TreeEntry[]): Promise<void> {
    const files = new Map<string, TreeEntry>();
    for (const entry of entries) {
      if (entry.type !== 'file' || this.checkedOut.has(entry.realPath)) continue;
      files.set(entry.realPath, entry);
      this.count(entry.realPath, entry.sizeBytes);
    }
    await this.store.checkOut(entries.map(({ realPath }) => realPath));
    for (const file of files.values()) await this.withFileErrors(file.name, async () => this.verify(file));
  }

  /** The caller checks first that the files are small enough to be held in memory. */
  async read(files: readonly TreeEntry[]): Promise<SourceFile[]> {
    await this.checkOut(files);
    const contents: SourceFile[] = [];
    for (const { name, realPath } of files)
      contents.push({ name, bytes: await this.withFileErrors(name, async () => readFile(realPath)) });
    return contents;
  }

  /** Passes on the content of a local file piece by piece, so that it is never in memory as a whole. */
  async stream({ name, realPath }: TreeEntry, onChunk: (chunk: Buffer) => void): Promise<void> {
    await this.withFileErrors(name, async () => {
      for await (const chunk of createReadStream(realPath)) onChunk(chunk as Buffer);
    });
  }

  /** Removes the tree's local path from a text, because that path differs for each checkout. */
  withoutRoot(text: string): string {
    return text.replaceAll(this.root + sep, '').replaceAll(this.root, '.');
  }

  private async inspect(path: string): Promise<TreeEntry> {
    const full = resolve(this.root, path);
    const name = this.nameOf(full);
    if (!this.contains(full)) throw new SourceError(`${name} is outside ${this.label}, and is refused`);
    const realPath = await this.withFileErrors(full, async () => this.store.realpath(full));
    this.requireInside(name, realPath);
    return { name, realPath, ...(await this.withFileErrors(full, async () => this.store.stat(realPath))) };
  }

  private async verify({ name, realPath }: TreeEntry): Promise<void> {
    // On a file system that ignores case, a committed symlink can take the place of a folder.
    this.requireInside(name, await realpath(realPath));
    const file = await open(realPath);
    try {
      // A `.gitattributes` can make a file larger on disk than it is in the commit.
      this.count(realPath, (await file.stat()).size);
      const { buffer, bytesRead } = await file.read({ buffer: Buffer.alloc(POINTER_BYTES) });
      const pointer = describeFilterPointer(buffer.subarray(0, bytesRead));
      if (pointer === undefined) return;
      throw new SourceError(
        `${name} in ${this.label} is ${pointer}, so its content cannot be read; commit the content itself, or leave the file out of the bundle`,
      );
    } finally {
      await file.close();
    }
  }

  private count(realPath: string, sizeBytes: number): void {
    this.checkedOutBytes += sizeBytes - (this.checkedOut.get(realPath) ?? 0);
    this.checkedOut.set(realPath, sizeBytes);
    this.requireWithinLimit(this.checkedOutBytes);
  }

  private requireWithinLimit(totalBytes: number): void {
    if (totalBytes <= MAX_READ_MIB * 2 ** 20) return;
    throw new SourceError(
      `the bundle needs more than ${MAX_READ_MIB} MiB of files from ${this.label}; move large files out of the bundle`,
    );
  }

  private requireInside(name: string, realPath: string): void {
    if (!this.contains(realPath))
      throw new SourceError(`${name} leads out of ${this.label} by a symlink, and is refused`);
  }

  private requireReadable({ name, realPath, type }: TreeEntry): void {
    if (type === 'other') throw new SourceError(`${name} in ${this.label} is not a regular file`);
    if (type !== 'submodule') return;
    const submodule = this.nameOf(realPath);
    const relation = name === submodule ? 'is a git submodule' : `leads into the git submodule ${submodule}`;
    const remedy =
      this.store === localFiles
        ? 'and vcsync does not fetch submodules; run git submodule update --init --recursive'
        : 'and submodules are off; set git.submodules: true, or commit its files to this repository';
    throw new SourceError(`${name} in ${this.label} ${relation}, ${remedy}`);
  }

  private contains(path: string): boolean {
    const inner = relative(this.root, path);
    return inner.split(sep)[0] !== '..' && !isAbsolute(inner);
  }

  private async withFileErrors<T>(path: string, step: () => Promise<T>): Promise<T> {
    try {
      return await step();
    } catch (error) {
      const code = errnoOf(error);
      if (code === '') throw error;
      const complaint = NOT_FOUND.includes(code) ? 'does not exist' : `cannot be read (${code})`;
      throw new SourceError(`${this.nameOf(path)} ${complaint} in ${this.label}`);
    }
  }
}
