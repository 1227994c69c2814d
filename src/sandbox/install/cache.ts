import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, rename, rm } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, isAbsolute, join } from 'node:path';
import { codeOf, messageOf, SandboxError } from '../errors.js';
import { startCleanupProcess } from '../cleanup-process.js';

/** An install in progress. */
export interface Staging {
  /** The directory for the installer to create. It becomes the cache entry. */
  readonly target: string;
  /** An empty temporary directory, which is removed afterwards. */
  readonly scratch: string;
  /** Sets the processes to kill if this process dies. A negative ID is a process group. */
  killOnExit(pids: readonly number[]): void;
}

/** Returns the path of an entry in the user's cache, whether or not the entry exists. */
export function cachePath(env: NodeJS.ProcessEnv, name: string): string {
  const { XDG_CACHE_HOME: configured = '', HOME: home = homedir() } = env;
  const root = isAbsolute(configured) ? configured : join(home, '.cache');
  return join(root, 'vcsync', `${name}-${process.platform}-${process.arch}`);
}

/**
 * Builds a cache entry unless it exists. The entry is renamed into place, so it is never incomplete. Concurrent
 * processes each build their own copy and the first rename wins, so no lock is needed.
 */
export async function ensureCached(path: string, build: (staging: Staging) => Promise<void>): Promise<void> {
  if (existsSync(path)) return;
  const directory = await makeStagingDirectory(path);
  const cleanup = startCleanupProcess();
  const killOnExit = (pids: readonly number[]): void => cleanup.update({ pids, paths: [directory], directories: [] });
  killOnExit([]);
  try {
    const staging = { target: join(directory, 'target'), scratch: join(directory, 'scratch'), killOnExit };
    await mkdir(staging.scratch);
    await build(staging);
    await rename(staging.target, path).catch((error: unknown) => {
      if (codeOf(error) !== 'ENOTEMPTY' && codeOf(error) !== 'EEXIST') throw error;
    });
  } finally {
    await rm(directory, { recursive: true, force: true, maxRetries: 5 }).finally(() => cleanup.stop());
  }
}

/** Throws if one of the installed files is missing from a cache entry. */
export function checkCached(path: string, files: readonly string[]): void {
  const missing = files.find((file) => !existsSync(join(path, file)));
  if (missing !== undefined) throw new SandboxError(`${path} lacks ${missing}; remove that directory and try again`);
}

async function makeStagingDirectory(path: string): Promise<string> {
  try {
    await mkdir(dirname(path), { recursive: true });
    return await mkdtemp(`${path}.partial-`);
  } catch (error) {
    throw new SandboxError(`cannot write to the cache (${messageOf(error)}); set XDG_CACHE_HOME to another directory`);
  }
}
