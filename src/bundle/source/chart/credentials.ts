import { readFile } from 'node:fs/promises';
import type { CHART_REPOSITORY_FILES, ChartRepositoryConfig } from '../../../config/chart-schema.js';
import { errnoOf } from '../../../kube/errors.js';
import { SourceError } from '../errors.js';

export interface Credentials {
  readonly login: { readonly username: string; readonly password: string; readonly base64: string } | undefined;
  readonly caPem: string | undefined;
}

/** Reads the files of a repository. This happens for each poll and download, so a rotated credential is used at once. */
export async function readCredentials(config: ChartRepositoryConfig): Promise<Credentials> {
  const contentOf = async (key: (typeof CHART_REPOSITORY_FILES)[number]): Promise<string | undefined> => {
    const path = config[key];
    if (path === undefined) return undefined;
    const text = await readFile(path, 'utf8').catch((error: unknown) => {
      throw new SourceError(`the ${key} ${path} cannot be read (${errnoOf(error)})`);
    });
    if (text.trim() === '') throw new SourceError(`the ${key} ${path} is empty`);
    return text.trim();
  };
  const [username, password] = [await contentOf('usernameFile'), await contentOf('passwordFile')];
  const caPem = await contentOf('caFile');
  if (username === undefined || password === undefined) return { login: undefined, caPem };
  // A password may have several lines, as the JSON key of a cloud's service account does.
  if (/[\p{Cc}:]/u.test(username)) throw new SourceError('the user name must be one line, with no colon');
  return { login: { username, password, base64: Buffer.from(`${username}:${password}`).toString('base64') }, caPem };
}
