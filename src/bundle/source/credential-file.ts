import { readFile } from 'node:fs/promises';
import { errnoOf } from '../../kube/errors.js';
import { SourceError } from './errors.js';

/**
 * Reads the file that a key of the config names, or returns undefined if the key is not set. Call it for each use, so
 * that a rotated credential takes effect at once.
 */
export async function readCredentialFile<Key extends string>(
  config: Partial<Record<NoInfer<Key>, string | undefined>>,
  key: Key,
): Promise<string | undefined> {
  const path = config[key];
  if (path === undefined) return undefined;
  const text = await readFile(path, 'utf8').catch((error: unknown) => {
    throw new SourceError(`the ${key} ${path} cannot be read (${errnoOf(error)})`);
  });
  if (text.trim() === '') throw new SourceError(`the ${key} ${path} is empty`);
  return text;
}
