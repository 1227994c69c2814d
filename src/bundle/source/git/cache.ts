import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { SourceCache, type CacheLayout } from '../cache.js';

/** The size of a repository's packs. A fetch stores every object in a pack. */
async function sizeOf(repository: string): Promise<number> {
  const packs = join(repository, 'objects', 'pack');
  const names = await readdir(packs).catch(() => []);
  const files = await Promise.all(names.map(async (name) => stat(join(packs, name)).catch(() => undefined)));
  return files.reduce((sum, file) => sum + (file?.size ?? 0), 0);
}

const LAYOUT: CacheLayout = {
  folderName: 'git',
  maxEntriesPerGroup: 2,
  maxEntries: 64,
  maxBytes: 2 ** 30,
  keepsNewestPerGroup: true,
  sizeOf,
};

/** Bare repositories with one commit each, by commit ID. If one is damaged, git fails and the commit is fetched again. */
export class GitCache extends SourceCache {
  constructor(env: NodeJS.ProcessEnv, url: string, ref: string) {
    super(env, LAYOUT, [url, ref]);
  }
}
