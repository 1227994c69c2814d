import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, rename, rm } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, isAbsolute, join } from 'node:path';
import { codeOf, messageOf, SandboxError } from '../errors.js';
import { startGuardian } from '../guardian.js';

/** An install in progress. */
export interface Staging {
  /** Does not exist yet. What is made here becomes the entry. */
  readonly target: string;
  /** An empty directory, thrown away afterwards. */
  readonly scratch: string;
  /** Names the processes to kill should this one die. A negative id is a process group. */
  guard(pids: readonly number[]): void;
}

/** Where an entry of the user's cache is, or would be. */
export function cachePath(env: NodeJS.ProcessEnv, name: string): string {
  const { XDG_CACHE_HOME: configured = '', HOME: home = homedir() } = env;
  const root = isAbsolute(configured) ? configured : join(home, '.cache');
  return join(root, 'vcsync', `${name}-${process.platform}-${process.arch}`);
}

/**
 * Makes the entry unless it is there. It appears by one rename, so it is whole or absent. Processes that race each
 * build their own, and the first rename wins; there is no lock to go stale.
 */
export async function ensureCached(path: string, build: (staging: Staging) => Promise<void>): Promise<void> {
  if (existsSync(path)) return;
  const directory = await makeStagingDirectory(path);
  const guardian = startGuardian();
  const guard = (pids: readonly number[]): void => guardian.watch({ pids, paths: [directory], directories: [] });
  guard([]);
  try {
    const staging = { target: join(directory, 'target'), scratch: join(directory, 'scratch'), guard };
    await mkdir(staging.scratch);
    await build(staging);
    await rename(staging.target, path).catch((error: unknown) => {
      if (codeOf(error) !== 'ENOTEMPTY' && codeOf(error) !== 'EEXIST') throw error;
    });
  } finally {
    await rm(directory, { recursive: true, force: true, maxRetries: 5 }).finally(() => guardian.dismiss());
  }
}

/** Throws unless the entry still holds what it was installed with. */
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
