import { parseUnboundedDuration } from '../config/duration.js';
import type { Release, ReleaseFlags } from '../release/release.js';
import type { AccountRequest, AccountToken } from '../release/service-account.js';
import { badFlag } from '../yaml/input-error.js';

export interface ServiceAccountFlags {
  readonly serviceAccount?: string;
  readonly clusterRole?: string;
  readonly expires?: string;
}

const LABEL = '[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?';
const ACCOUNT = new RegExp(`^(${LABEL})/(${LABEL}(?:\\.${LABEL})*)$`);
// Every API server refuses a token request outside these limits.
const MIN_SECONDS = 600;
const MAX_SECONDS = 2 ** 32;

/** Returns a flag's duration in milliseconds. */
export function durationFlagMs(flag: string, text: string): number {
  try {
    return parseUnboundedDuration(text).ms;
  } catch (error) {
    throw error instanceof SyntaxError ? badFlag(flag, error.message) : error;
  }
}

/** Returns the token that the flags ask for, or `undefined` if they ask for the administrator's certificate. */
export function accountRequestOf(flags: ServiceAccountFlags): AccountRequest | undefined {
  const { serviceAccount, clusterRole, expires } = flags;
  if (serviceAccount === undefined) {
    if (clusterRole === undefined && expires === undefined) return undefined;
    throw badFlag(
      clusterRole === undefined ? '--expires' : '--cluster-role',
      "needs --service-account NAMESPACE/NAME, because the administrator's certificate cannot be limited",
    );
  }
  const [, namespace, name] = ACCOUNT.exec(serviceAccount) ?? [];
  if (!namespace || !name || name.length > 253)
    throw badFlag('--service-account', 'must be NAMESPACE/NAME in lower case, such as people/ana');
  if (clusterRole !== undefined && /^\.{0,2}$|[/%]/.test(clusterRole))
    throw badFlag('--cluster-role', 'must be the name of a ClusterRole, such as view');
  const expirationSeconds = Math.floor(durationFlagMs('--expires', expires ?? '24h') / 1000);
  if (expirationSeconds < MIN_SECONDS || expirationSeconds > MAX_SECONDS)
    throw badFlag('--expires', 'must be between 10m and 2^32 seconds, because the API server refuses other durations');
  return { namespace, name, clusterRole, expirationSeconds };
}

const shellWord = (text: string): string =>
  /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;

/** Returns the lines that say when a token expires, and how to revoke it. */
export function tokenNotices(
  release: Release,
  { kubeconfig, context }: ReleaseFlags,
  request: AccountRequest,
  token: AccountToken,
): string[] {
  const { namespace, name } = request;
  const hostFlags = Object.entries({ kubeconfig, context }).flatMap(([flag, value]) =>
    value === undefined ? [] : [`--${flag}`, shellWord(value)],
  );
  const kubectl = ['  vcsync connect', release.name, '-n', release.namespace, ...hostFlags, '-- kubectl'].join(' ');
  const lines = [`The token of the ServiceAccount ${namespace}/${name} expires at ${token.expiresAt}.`];
  if (token.expirationSeconds < request.expirationSeconds)
    lines.push(
      `Warning: the API server shortened its lifetime from ${request.expirationSeconds}s to ${token.expirationSeconds}s, because of its flag --service-account-max-token-expiration.`,
    );
  if (!token.isOwnAccount)
    lines.push(
      'Warning: vcsync did not create this ServiceAccount. The token shares all RBAC permissions with any Pod that uses it.',
    );
  else if (token.binding === undefined)
    lines.push('No ClusterRole was bound. Add --cluster-role, or give the ServiceAccount a RoleBinding.');
  lines.push(
    'To revoke every token of this ServiceAccount:',
    `${kubectl} delete serviceaccount ${name} -n ${namespace}`,
  );
  if (token.binding !== undefined)
    lines.push('To remove its ClusterRole:', `${kubectl} delete clusterrolebinding ${token.binding}`);
  return lines;
}
