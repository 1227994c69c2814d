import { lstat, mkdir, mkdtemp, readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { errnoOf } from '../../kube/errors.js';
import { SourceError } from './errors.js';

export const SCRATCH = 'vcsync-scratch-';
/** A scratch folder of this age was left by a process that was killed. */
const ABANDONED_MS = 6 * 3_600_000;

export async function remove(path: string): Promise<void> {
  await rm(path, { recursive: true, force: true }).catch(() => undefined);
}

async function sweep(parent: string): Promise<void> {
  for (const name of await readdir(parent).catch(() => [])) {
    const facts = name.startsWith(SCRATCH) ? await lstat(join(parent, name)).catch(() => undefined) : undefined;
    const isOwn = facts?.uid === (process.getuid?.() ?? facts?.uid);
    if (facts && isOwn && Date.now() - facts.mtimeMs > ABANDONED_MS) await remove(join(parent, name));
  }
}

/** Lends a private folder in `parent`. `variable` is the one by which a user chooses another parent. */
export async function withScratch<T>(
  parent: string,
  variable: string,
  work: (scratch: string) => Promise<T>,
): Promise<T> {
  const scratch = await mkdir(parent, { recursive: true, mode: 0o700 })
    .then(async () => mkdtemp(join(parent, SCRATCH)))
    .catch((error: unknown) => {
      throw new SourceError(`cannot write to ${parent} (${errnoOf(error)}); set ${variable}`);
    });
  try {
    await sweep(parent);
    return await work(scratch);
  } finally {
    await remove(scratch);
  }
}
