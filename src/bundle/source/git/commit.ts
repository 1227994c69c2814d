import { join } from 'node:path';
import { RepositoryReadError } from '../errors.js';
import type { GitCache } from './cache.js';
import type { GitClient } from './client.js';

/** A commit of the source's repository, or of a submodule. */
export interface GitCommit {
  readonly id: string;
  readonly client: GitClient;
  /** The repository's URL, to which the URLs of its submodules are relative. It may hold a password. */
  readonly url: string;
  /** The number of repositories above this one. */
  readonly depth: number;
  /** Runs `work` with the path of a bare repository that has the commit. */
  withRepository<T>(work: (repository: string) => Promise<T>): Promise<T>;
}

/**
 * Runs `work` on a commit in the cache. If it is missing or damaged there, `fetch` creates a repository at the given
 * path, and returns the ID of the commit that it got.
 */
export async function withCachedCommit<T>(
  cache: GitCache,
  wanted: string,
  fetch: (repository: string) => Promise<string>,
  work: (repository: string, commit: string) => Promise<T>,
): Promise<T> {
  const cached = await cache.find(wanted);
  try {
    if (cached !== undefined) return await work(cached, wanted);
  } catch (error) {
    if (!(error instanceof RepositoryReadError)) throw error;
    await cache.drop(wanted);
  }
  return cache.withTempDir(async (incoming) => {
    const repository = join(incoming, 'repository');
    const commit = await fetch(repository);
    try {
      return await work(repository, commit);
    } finally {
      // Cache the commit after a failure too, so that a retry does not fetch it again.
      await cache.add(commit, repository);
    }
  });
}
