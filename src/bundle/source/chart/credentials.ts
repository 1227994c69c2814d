import type { ChartRepositoryConfig } from '../../../config/chart-schema.js';
import { readCredentialFile } from '../credential-file.js';
import { SourceError } from '../errors.js';

export interface Credentials {
  readonly login: { readonly username: string; readonly password: string; readonly base64: string } | undefined;
  readonly caPem: string | undefined;
}

/** Reads the credential files of a repository, and checks the user name. */
export async function readCredentials(config: ChartRepositoryConfig): Promise<Credentials> {
  const username = (await readCredentialFile(config, 'usernameFile'))?.trim();
  const password = (await readCredentialFile(config, 'passwordFile'))?.trim();
  const caPem = (await readCredentialFile(config, 'caFile'))?.trim();
  if (username === undefined || password === undefined) return { login: undefined, caPem };
  // A password may have several lines, as the JSON key of a cloud's service account does.
  if (/[\p{Cc}:]/u.test(username)) throw new SourceError('the user name must be one line, with no colon');
  return { login: { username, password, base64: Buffer.from(`${username}:${password}`).toString('base64') }, caPem };
}
