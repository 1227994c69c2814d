import { hash } from 'node:crypto';
import { readdir, rename, stat, utimes } from 'node:fs/promises';
import { homedir } from 'node:os';
import { isAbsolute, join } from 'node:path';
import { remove, TEMP_DIR_PREFIX, withTempDir } from '../temp-dir.js';

const MAX_COMMITS_OF_A_REF = 2;
const MAX_COMMITS = 64;
const MAX_BYTES = 2 ** 30;

/** The size of a repository's packs. A fetch stores every object in a pack. */
async function sizeOf(repository: string): Promise<number> {
  const packs = join(repository, 'objects', 'pack');
  const names = await readdir(packs).catch(() => []);
  const files = await Promise.all(names.map(async (name) => stat(join(packs, name)).catch(() => undefined)));
  return files.reduce((sum, file) => sum + (file?.size ?? 0), 0);
}

/**
 * A cache of bare repositories with one commit each. A repository is added by a rename and never changes, so no lock is
 * needed. If one is damaged, or is evicted while in use, git fails and the commit is fetched again.
 */
export class GitCache {
  private readonly folder: string;
  private readonly prefix: string;

  constructor({ XDG_CACHE_HOME = '', HOME }: NodeJS.ProcessEnv, url: string, ref: string) {
    const base = isAbsolute(XDG_CACHE_HOME) ? XDG_CACHE_HOME : join(HOME ?? homedir(), '.cache');
    this.folder = join(base, 'vcsync', 'git');
    this.prefix = `${hash('sha256', JSON.stringify([url, ref])).slice(0, 16)}-`;
  }

  /** Runs `work` with a temporary folder on the cache's file system. */
  async withTempDir<T>(work: (tempDir: string) => Promise<T>): Promise<T> {
    return withTempDir(this.folder, 'XDG_CACHE_HOME', work);
  }

  /** Returns the path of the repository with that commit, and marks it as recently used. */
  async find(commit: string): Promise<string | undefined> {
    const path = this.pathOf(commit);
    const now = new Date();
    return utimes(path, now, now).then(
      () => path,
      () => undefined,
    );
  }

  async drop(commit: string): Promise<void> {
    await remove(this.pathOf(commit));
  }

  /** Moves the repository into the cache unless it is there already, and evicts the least recently used ones. */
  async add(commit: string, repository: string): Promise<void> {
    await rename(repository, this.pathOf(commit)).catch(() => undefined);
    const dated = async (name: string): Promise<{ name: string; usedMs: number }> => ({
      name,
      usedMs: (await stat(join(this.folder, name)).catch(() => undefined))?.mtimeMs ?? 0,
    });
    const names = (await readdir(this.folder).catch(() => [])).filter((name) => !name.startsWith(TEMP_DIR_PREFIX));
    const all = (await Promise.all(names.map(dated))).sort((a, b) => b.usedMs - a.usedMs);
    const evicted = [
      ...all.filter(({ name }) => name.startsWith(this.prefix)).slice(MAX_COMMITS_OF_A_REF),
      ...all.slice(MAX_COMMITS),
    ];
    for (const { name } of evicted) await remove(join(this.folder, name));
    await this.shrink(all.map(({ name }) => name));
  }

  /** The most recently used commit of each ref stays, so that large repositories do not keep evicting each other. */
  private async shrink(newestFirst: readonly string[]): Promise<void> {
    const refOf = (name: string): string => name.slice(0, this.prefix.length);
    const sizes = await Promise.all(newestFirst.map(async (name) => sizeOf(join(this.folder, name))));
    let totalBytes = sizes.reduce((sum, size) => sum + size, 0);
    for (const [index, name] of [...newestFirst.entries()].reverse()) {
      if (totalBytes <= MAX_BYTES) return;
      if (!newestFirst.slice(0, index).some((newer) => refOf(newer) === refOf(name))) continue;
      await remove(join(this.folder, name));
      totalBytes -= sizes[index] ?? 0;
    }
  }

  private pathOf(commit: string): string {
    return join(this.folder, this.prefix + commit);
  }
}
