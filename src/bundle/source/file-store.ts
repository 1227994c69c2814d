import { lstat, readdir, readFile, realpath, stat } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';

export interface FileInfo {
  /** `submodule` is a git submodule whose content is not available. */
  readonly type: 'file' | 'folder' | 'submodule' | 'other';
  readonly sizeBytes: number;
}

/** Where the files of a source come from. Paths are absolute, and a missing one throws an error with an errno code. */
export interface FileStore {
  /** Follows symlinks. For a path inside a submodule, it may return the path of the submodule. */
  realpath(path: string): Promise<string>;
  stat(realPath: string): Promise<FileInfo>;
  readdir(realPath: string): Promise<string[]>;
  /** Makes sure that these files and folders are on disk, with every symlink that `realpath` has followed. */
  checkOut(realPaths: readonly string[]): Promise<void>;
}

const MAX_GITMODULES_BYTES = 2 ** 20;

async function submodulesDeclaredIn(folder: string): Promise<string[]> {
  const file = join(folder, '.gitmodules');
  const info = await stat(file).catch(() => undefined);
  if (!info?.isFile() || info.size > MAX_GITMODULES_BYTES) return [];
  const lines = (await readFile(file, 'utf8')).split('\n').map((line) => line.trim());
  return lines.flatMap((line) => {
    const path = /^path\s*=(.+)$/i.exec(line)?.[1];
    return path === undefined ? [] : [resolve(folder, path.trim().replace(/^"(.*)"$/, '$1'))];
  });
}

/** A clone that is made without `--recurse-submodules` has an empty folder in the place of each submodule. */
export async function isUninitializedSubmodule(realFolder: string): Promise<boolean> {
  if ((await readdir(realFolder)).some((name) => name !== '.git')) return false;
  for (let folder = realFolder; folder !== dirname(folder); folder = dirname(folder)) {
    if ((await submodulesDeclaredIn(dirname(folder))).includes(realFolder)) return true;
  }
  return false;
}

export const localFiles: FileStore = {
  realpath: async (path) => realpath(path),
  readdir: async (realPath) => readdir(realPath),
  checkOut: async () => Promise.resolve(),
  async stat(realPath) {
    const info = await lstat(realPath);
    if (!info.isDirectory()) return { type: info.isFile() ? 'file' : 'other', sizeBytes: info.size };
    return { type: (await isUninitializedSubmodule(realPath)) ? 'submodule' : 'folder', sizeBytes: 0 };
  },
};
