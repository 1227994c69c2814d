import { isAbsolute } from 'node:path';
import { GIT_FILES, gitTransportOf, type GitConfig } from '../../../config/git-schema.js';
import { SourceError } from '../errors.js';

const SSH_URL = /^ssh:\/\/(?:[\w.+~-]+@)?([\w.-]+|\[[\da-f:]+\])(?::(\d+))?\/(.*)$/i;
const SCP_URL = /^(?:[\w.+~-]+@)?([\w.-]+|\[[\da-f:]+\])():(?!\/\/)(.*)$/i;

function isLocal(url: string): boolean {
  return gitTransportOf(url) === 'path' || /^file:/i.test(url);
}

/** Each leading `../` removes the last part of the parent's URL, as in git's `relative_url`. */
function resolveRelative(parentUrl: string, relativeUrl: string): string {
  let base = parentUrl.replace(/\/$/, '');
  let separator = '/';
  const [steps = ''] = /^(?:\.\.?\/)*/.exec(relativeUrl) ?? [];
  for (const step of steps.split('/')) {
    if (step !== '..') continue;
    if (!base.includes('/')) separator = ':';
    const end = base.lastIndexOf(separator);
    if (end < 0 || base.endsWith('/'))
      throw new SourceError("its URL in .gitmodules has more ../ than the repository's URL has parts");
    base = base.slice(0, end);
  }
  return `${base}${separator}${relativeUrl.slice(steps.length)}`.replace(/\/$/, '');
}

/**
 * Returns the URL to fetch for a `url` in the `.gitmodules` of the repository at `parentUrl`. An error does not quote
 * the URL, because it may hold a password.
 */
export function resolveSubmoduleUrl(parentUrl: string, declaredUrl: string): string {
  const url = /^\.\.?\//.test(declaredUrl) ? resolveRelative(parentUrl, declaredUrl) : declaredUrl;
  const transport = gitTransportOf(url);
  if (transport === undefined || (transport === 'path' && !isAbsolute(url))) {
    throw new SourceError(
      'its URL in .gitmodules is refused; write one such as ../NAME.git, https://HOST/PATH, ssh://USER@HOST/PATH or USER@HOST:PATH',
    );
  }
  if (isLocal(url) && !isLocal(parentUrl))
    throw new SourceError('its URL in .gitmodules is a local path, which a remote repository may not name');
  return url;
}

/** Returns the scheme, host and port. Returns undefined for a local URL, or if git might connect to another host. */
function originOf(url: string): string | undefined {
  const transport = gitTransportOf(url);
  if (transport === 'http') return new URL(url).origin;
  const [, host, port = '', path = ''] = SSH_URL.exec(url) ?? SCP_URL.exec(url) ?? [];
  // git decodes `%5b` to `[`, and then reads `@[HOST]` as the host even if it is in the path.
  if (transport !== 'ssh' || host === undefined || /\[|%5b/i.test(path)) return undefined;
  return `ssh://${host.toLowerCase()}:${port || '22'}`;
}

export function hasSameOrigin(url: string, otherUrl: string): boolean {
  const origin = originOf(url);
  return origin !== undefined && origin === originOf(otherUrl);
}

/** Replaces the user name and password in the URL with those of the source, if the source has any. */
function withUserAndPasswordOf(source: GitConfig, url: string): string {
  if (gitTransportOf(url) !== 'http') return url;
  const { username, password } = new URL(source.url);
  if (username + password === '' && (source.usernameFile ?? source.passwordFile) === undefined) return url;
  return Object.assign(new URL(url), { username, password }).href;
}

/** The settings with which a submodule's commit is fetched. Only the source's own origin gets its credentials. */
export function submoduleConfig(source: GitConfig, url: string, commit: string): GitConfig {
  if (hasSameOrigin(url, source.url)) return { ...source, url: withUserAndPasswordOf(source, url), ref: commit };
  const config = { ...source, url, ref: commit };
  // `knownHostsFile` holds no secret, and names the host of each key.
  for (const key of GIT_FILES) if (key !== 'knownHostsFile') config[key] = undefined;
  return config;
}
