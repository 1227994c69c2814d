import { mkdir, realpath } from 'node:fs/promises';
import { dirname, isAbsolute, join, relative, sep } from 'node:path';
import { SourceError } from '../errors.js';
import type { FileInfo, FileStore } from '../file-store.js';
import type { GitEntry } from './client.js';
import type { GitCommit } from './commit.js';
import type { Submodules } from './submodules.js';

const TYPES: Partial<Record<string, FileInfo['type']>> = {
  '100644': 'file',
  '100755': 'file',
  '040000': 'folder',
  '160000': 'submodule',
};
const SYMLINK_MODE = '120000';
/** Linux has the same two limits. */
const MAX_SYMLINKS_IN_A_PATH = 40;
const MAX_SYMLINK_BYTES = 4096;
/** A small repository can name the same large folder any number of times. */
const MAX_LISTED_ENTRIES = 250_000;

/** A commit, and the folder where its files are written. */
interface WorkTree {
  readonly commit: GitCommit;
  readonly root: string;
}

interface ListedEntry extends GitEntry {
  /** The work tree whose commit has this entry. For a submodule, that is the parent's. */
  readonly workTree: WorkTree;
}

type GitFolder = Map<string, ListedEntry>;

function fileError(code: string): Error {
  return Object.assign(new Error(code), { code });
}

/**
 * The files of one commit. They are looked up in the repository, and written under `root` only when they are needed.
 * With `submodules`, a submodule is a folder, which is fetched when something in it is first looked up.
 */
export class GitFiles implements FileStore {
  private readonly folders = new Map<string, GitFolder>();
  private readonly symlinkTargets = new Map<string, string>();
  /** The symlinks that were followed, and the folders that they lead through. */
  private readonly followed = new Set<string>();
  private readonly written = new Set<string>();
  private readonly top: WorkTree;
  private listedEntries = 0;

  constructor(
    commit: GitCommit,
    private readonly submodules: Submodules | undefined,
    private readonly root: string,
    private readonly tempDir: string,
  ) {
    this.top = { commit, root };
  }

  async realpath(path: string): Promise<string> {
    const names = relative(this.root, path).split(sep);
    let current = this.root;
    let symlinks = 0;
    for (let name = names.shift(); name !== undefined; name = names.shift()) {
      const { type } = await this.stat(current);
      if (type === 'submodule') return current;
      if (type !== 'folder') throw fileError('ENOTDIR');
      if (name === '..' && current === this.root) return dirname(this.root);
      const next = join(current, name);
      const entry = await this.entryAt(next);
      if (entry.mode === SYMLINK_MODE) {
        if (++symlinks > MAX_SYMLINKS_IN_A_PATH) throw fileError('ELOOP');
        const target = await this.targetOf(entry);
        if (isAbsolute(target)) return dirname(this.root);
        names.unshift(...target.split('/'));
        this.followed.add(next);
      } else {
        if (symlinks > 0 && this.typeOf(entry) === 'folder') this.followed.add(next);
        current = next;
      }
    }
    return current;
  }

  async stat(realPath: string): Promise<FileInfo> {
    const entry = await this.entryAt(realPath);
    return { type: this.typeOf(entry), sizeBytes: entry.sizeBytes };
  }

  /** The caller is about to walk the folder, so one git command lists everything below it. */
  async readdir(realPath: string): Promise<string[]> {
    return [...(await this.list(realPath, true)).keys()];
  }

  async checkOut(realPaths: readonly string[]): Promise<void> {
    const paths = [...new Set([...realPaths, ...this.followed])].filter((path) => !this.written.has(path));
    const byWorkTree = new Map<WorkTree, GitEntry[]>();
    for (const path of new Set([...paths, ...this.attributeFilesFor(paths)])) {
      const entry = await this.entryAt(path);
      if (this.typeOf(entry) === 'folder') {
        await mkdir(path, { recursive: true });
        continue;
      }
      const entries = byWorkTree.get(entry.workTree) ?? [];
      entries.push({ ...entry, path: relative(entry.workTree.root, path) });
      byWorkTree.set(entry.workTree, entries);
    }
    for (const [workTree, entries] of byWorkTree) await this.write(workTree, entries);
    for (const path of paths) this.written.add(path);
    this.followed.clear();
  }

  private async write({ commit, root }: WorkTree, entries: readonly GitEntry[]): Promise<void> {
    await mkdir(root, { recursive: true });
    // On a file system that ignores case, a committed symlink can take the place of a submodule's folder.
    if ((await realpath(root)) !== root)
      throw new SourceError(`the path of the submodule ${relative(this.root, root)} differs from another only in case`);
    await commit.withRepository(async (repository) => commit.client.checkOut(repository, entries, root, this.tempDir));
  }

  private typeOf({ mode }: GitEntry): FileInfo['type'] {
    const type = TYPES[mode] ?? 'other';
    return type === 'submodule' && this.submodules ? 'folder' : type;
  }

  /** A committed `.gitattributes` sets the line endings and the encoding of the files below it. */
  private attributeFilesFor(paths: readonly string[]): string[] {
    const ancestors = new Set<string>();
    for (let path of paths) while (path !== this.root) ancestors.add((path = dirname(path)));
    return [...ancestors].flatMap((folder) => {
      const entry = this.folders.get(folder)?.get('.gitattributes');
      // git ignores one that is a symlink.
      if (!entry || TYPES[entry.mode] !== 'file') return [];
      const path = join(folder, '.gitattributes');
      if (entry.sizeBytes > 2 ** 20) throw new SourceError(`${relative(this.root, path)} is larger than 1 MiB`);
      return [path];
    });
  }

  private async entryAt(realPath: string): Promise<ListedEntry> {
    if (realPath === this.root)
      return { mode: '040000', id: this.top.commit.id, sizeBytes: 0, path: '', workTree: this.top };
    const parent = dirname(realPath);
    const entry = (await this.list(parent, false)).get(realPath.slice(parent.length + 1));
    if (!entry) throw fileError('ENOENT');
    return entry;
  }

  /** Returns the submodule's own work tree if the folder is a submodule, or else the work tree that it is in. */
  private async workTreeOfContent(realFolder: string, { mode, id, workTree }: ListedEntry): Promise<WorkTree> {
    if (TYPES[mode] !== 'submodule' || !this.submodules) return workTree;
    const gitmodules = (await this.list(workTree.root, false)).get('.gitmodules');
    const commit = await this.submodules.open({
      parent: workTree.commit,
      // Like git, ignore a `.gitmodules` that is a symlink.
      gitmodules: gitmodules && TYPES[gitmodules.mode] === 'file' ? gitmodules : undefined,
      pathInParent: relative(workTree.root, realFolder),
      pathInSource: relative(this.root, realFolder),
      commitId: id,
    });
    return { commit, root: realFolder };
  }

  private async list(realFolder: string, isRecursive: boolean): Promise<GitFolder> {
    const known = this.folders.get(realFolder);
    if (known) return known;
    const folderEntry = await this.entryAt(realFolder);
    const workTree = await this.workTreeOfContent(realFolder, folderEntry);
    const { commit } = workTree;
    const entries = await commit.withRepository(async (repository) =>
      commit.client.listTree(repository, folderEntry.id, isRecursive),
    );
    this.listedEntries += entries.length;
    if (this.listedEntries > MAX_LISTED_ENTRIES)
      throw new SourceError(`the source has more than ${MAX_LISTED_ENTRIES} files and folders; set a narrower path`);
    const top: GitFolder = new Map();
    const listed = new Map([[realFolder, top]]);
    for (const entry of entries) {
      const names = entry.path.split('/');
      const name = names.at(-1) ?? '';
      const path = join(realFolder, entry.path);
      const siblings = listed.get(dirname(path));
      if (!siblings || names.some((one) => ['', '.', '..'].includes(one)))
        throw new SourceError(`the commit has the path ${JSON.stringify(entry.path)}, which git cannot check out`);
      // A name that appears twice is ambiguous, so it is treated as not being a regular file.
      siblings.set(name, { workTree, ...entry, mode: siblings.has(name) ? '' : entry.mode });
      if (isRecursive && TYPES[entry.mode] === 'folder') listed.set(path, new Map());
    }
    for (const [path, folder] of listed) this.folders.set(path, folder);
    return top;
  }

  private async targetOf({ id, sizeBytes, workTree: { commit } }: ListedEntry): Promise<string> {
    if (sizeBytes > MAX_SYMLINK_BYTES) throw fileError('ENAMETOOLONG');
    const target =
      this.symlinkTargets.get(id) ??
      (await commit.withRepository(async (repository) => commit.client.readBlob(repository, id)));
    this.symlinkTargets.set(id, target);
    return target;
  }
}
