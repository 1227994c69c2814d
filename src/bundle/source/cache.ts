import { hash } from 'node:crypto';
import { readdir, rename, stat, utimes } from 'node:fs/promises';
import { homedir } from 'node:os';
import { isAbsolute, join } from 'node:path';
import { remove, TEMP_DIR_PREFIX, withTempDir } from './temp-dir.js';

/** One folder of the cache, and its limits. A group is the entries that one source has fetched over time. */
export interface CacheLayout {
  readonly folderName: string;
  readonly maxEntriesPerGroup: number;
  readonly maxEntries: number;
  readonly maxBytes: number;
  /** Exempts the newest entry of each group from `maxBytes`, so that large entries do not keep evicting each other. */
  readonly keepsNewestPerGroup: boolean;
  readonly sizeOf: (path: string) => Promise<number>;
}

/**
 * A cache of files or folders that are named after their content. An entry is added by a rename and never changes, so no
 * lock is needed. An entry may be damaged, or be evicted while in use. The caller must then fetch it again.
 */
export class SourceCache {
  private readonly folder: string;
  private readonly prefix: string;

  constructor(
    { XDG_CACHE_HOME = '', HOME }: NodeJS.ProcessEnv,
    private readonly layout: CacheLayout,
    group: readonly unknown[],
  ) {
    const base = isAbsolute(XDG_CACHE_HOME) ? XDG_CACHE_HOME : join(HOME ?? homedir(), '.cache');
    this.folder = join(base, 'vcsync', layout.folderName);
    this.prefix = `${hash('sha256', JSON.stringify(group)).slice(0, 16)}-`;
  }

  /** Runs `work` with a temporary folder on the cache's file system. */
  async withTempDir<T>(work: (tempDir: string) => Promise<T>): Promise<T> {
    return withTempDir(this.folder, 'XDG_CACHE_HOME', work);
  }

  /** Returns the path of an entry, and marks it as recently used. */
  async find(id: string): Promise<string | undefined> {
    const path = this.pathOf(id);
    const now = new Date();
    return utimes(path, now, now).then(
      () => path,
      () => undefined,
    );
  }

  /** Returns the ID of the group's most recently used entry. */
  async newestId(): Promise<string | undefined> {
    return (await this.namesNewestFirst()).find((name) => name.startsWith(this.prefix))?.slice(this.prefix.length);
  }

  async drop(id: string): Promise<void> {
    await remove(this.pathOf(id));
  }

  /** Moves a file or folder into the cache unless it is there already, and evicts the least recently used entries. */
  async add(id: string, path: string): Promise<void> {
    await rename(path, this.pathOf(id)).catch(() => undefined);
    const all = await this.namesNewestFirst();
    const evicted = [
      ...all.filter((name) => name.startsWith(this.prefix)).slice(this.layout.maxEntriesPerGroup),
      ...all.slice(this.layout.maxEntries),
    ];
    for (const name of evicted) await remove(join(this.folder, name));
    await this.shrink(all);
  }

  private async namesNewestFirst(): Promise<string[]> {
    const dated = async (name: string): Promise<{ name: string; usedMs: number }> => ({
      name,
      usedMs: (await stat(join(this.folder, name)).catch(() => undefined))?.mtimeMs ?? 0,
    });
    const names = (await readdir(this.folder).catch(() => [])).filter((name) => !name.startsWith(TEMP_DIR_PREFIX));
    return (await Promise.all(names.map(dated))).sort((a, b) => b.usedMs - a.usedMs).map(({ name }) => name);
  }

  private async shrink(newestFirst: readonly string[]): Promise<void> {
    const { sizeOf, maxBytes, keepsNewestPerGroup } = this.layout;
    const groupOf = (name: string): string => name.slice(0, this.prefix.length);
    const sizes = await Promise.all(newestFirst.map(async (name) => sizeOf(join(this.folder, name))));
    let totalBytes = sizes.reduce((sum, size) => sum + size, 0);
    for (const [index, name] of [...newestFirst.entries()].reverse()) {
      if (totalBytes <= maxBytes) return;
      const isNewestOfGroup = !newestFirst.slice(0, index).some((newer) => groupOf(newer) === groupOf(name));
      if (keepsNewestPerGroup && isNewestOfGroup) continue;
      await remove(join(this.folder, name));
      totalBytes -= sizes[index] ?? 0;
    }
  }

  private pathOf(id: string): string {
    return join(this.folder, this.prefix + id);
  }
}
