import { mkdtemp, rm, stat, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { unescape } from 'node:querystring';
import { gitTransportOf, type GitConfig } from '../../../config/git-schema.js';
import { readCredentialFile } from '../credential-file.js';
import { SourceError } from '../errors.js';

/** The settings with which one git command reaches the remote. Credentials are passed only in its environment. */
export interface GitAccess {
  readonly env: NodeJS.ProcessEnv;
  readonly settings: readonly string[];
  readonly secrets: readonly string[];
  readonly release?: () => Promise<void>;
}

const CREDENTIAL_HELPER = `!f() { test "$1" != get || printf 'username=%s\\npassword=%s\\n' "$VCSYNC_GIT_USERNAME" "$VCSYNC_GIT_PASSWORD"; }; f`;

/** The URL with no credential in it. */
export function publicUrl(url: string): string {
  if (gitTransportOf(url) !== 'http') return url;
  const { origin, pathname } = new URL(url);
  return origin + pathname;
}

async function overHttp(git: GitConfig): Promise<GitAccess> {
  const url = new URL(git.url);
  const username = (await readCredentialFile(git, 'usernameFile'))?.trim() ?? unescape(url.username);
  const password = (await readCredentialFile(git, 'passwordFile'))?.trim() ?? unescape(url.password);
  if (/\p{Cc}/u.test(username + password)) throw new SourceError('the user name and password must each be one line');
  const trust = (await readCredentialFile(git, 'caFile')) === undefined ? {} : { GIT_SSL_CAINFO: git.caFile };
  if (username + password === '') return { env: trust, settings: [], secrets: [] };
  return {
    env: { ...trust, VCSYNC_GIT_USERNAME: username || 'git', VCSYNC_GIT_PASSWORD: password },
    // Disable the user's helpers, which would store the password. Ours is limited to the origin, so that a redirect
    // does not get the password.
    settings: ['credential.helper=', `credential.${url.origin}.helper=${CREDENTIAL_HELPER}`],
    // A user name without a password is a token.
    secrets: [password || username],
  };
}

/**
 * ssh rejects a key file that others may read, such as a mounted Secret, or that lacks a final newline. Such a key is
 * copied.
 */
async function usableKey(path: string, key: string): Promise<Pick<GitAccess, 'release'> & { path: string }> {
  if (((await stat(path)).mode & 0o077) === 0 && key.endsWith('\n')) return { path };
  const folder = await mkdtemp(join(tmpdir(), 'vcsync-ssh-'));
  await writeFile(join(folder, 'key'), `${key.trimEnd()}\n`, { mode: 0o600 });
  return { path: join(folder, 'key'), release: async () => rm(folder, { recursive: true, force: true }) };
}

/** A shell word that sets one option of ssh to a path. */
function pathOption(name: string, path: string): string {
  const quoted = `"${path.replace(/["\\]/g, '\\$&').replaceAll('%', '%%')}"`;
  return `-o '${name}=${quoted.replaceAll("'", `'\\''`)}'`;
}

async function overSsh(git: GitConfig): Promise<GitAccess> {
  const words = ['ssh -o BatchMode=yes -o StrictHostKeyChecking=yes -o UpdateHostKeys=no'];
  if (git.knownHostsFile !== undefined) {
    // ssh reads the file itself. This read only reports a file that is missing or empty.
    await readCredentialFile(git, 'knownHostsFile');
    words.push(pathOption('UserKnownHostsFile', git.knownHostsFile), '-o GlobalKnownHostsFile=/dev/null');
  }
  const text = await readCredentialFile(git, 'sshKeyFile');
  const key = text === undefined ? undefined : await usableKey(git.sshKeyFile ?? '', text);
  if (key) words.push(pathOption('IdentityFile', key.path), '-o IdentitiesOnly=yes');
  return {
    env: { GIT_SSH_COMMAND: words.join(' '), GIT_SSH_VARIANT: 'ssh' },
    settings: [],
    secrets: [],
    release: key?.release,
  };
}

export async function accessTo(git: GitConfig): Promise<GitAccess> {
  const transport = gitTransportOf(git.url);
  if (transport === undefined) throw new SourceError('the git URL is neither a path, nor HTTPS, nor SSH');
  if (transport === 'http') return overHttp(git);
  return transport === 'ssh' ? overSsh(git) : { env: {}, settings: [], secrets: [] };
}
