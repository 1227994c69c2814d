import { lstat, mkdir, mkdtemp, readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { errnoOf } from '../../kube/errors.js';
import { SourceError } from './errors.js';

export const TEMP_DIR_PREFIX = 'vcsync-scratch-';
/** A temporary folder of this age was left by a process that was killed. */
const ABANDONED_MS = 6 * 3_600_000;

export async function remove(path: string): Promise<void> {
  await rm(path, { recursive: true, force: true }).catch(() => undefined);
}

async function removeAbandoned(parent: string): Promise<void> {
  for (const name of await readdir(parent).catch(() => [])) {
    const stats = name.startsWith(TEMP_DIR_PREFIX) ? await lstat(join(parent, name)).catch(() => undefined) : undefined;
    const isOwn = stats?.uid === (process.getuid?.() ?? stats?.uid);
    if (stats && isOwn && Date.now() - stats.mtimeMs > ABANDONED_MS) await remove(join(parent, name));
  }
}

/** Runs `work` with a private folder in `parent`. `variable` is the environment variable that an error suggests. */
export async function withTempDir<T>(
  parent: string,
  variable: string,
  work: (tempDir: string) => Promise<T>,
): Promise<T> {
  const tempDir = await mkdir(parent, { recursive: true, mode: 0o700 })
    .then(async () => mkdtemp(join(parent, TEMP_DIR_PREFIX)))
    .catch((error: unknown) => {
      throw new SourceError(`cannot write to ${parent} (${errnoOf(error)}); set ${variable}`);
    });
  try {
    await removeAbandoned(parent);
    return await work(tempDir);
  } finally {
    await remove(tempDir);
  }
}
