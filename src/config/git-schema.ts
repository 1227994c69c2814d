import * as z from 'zod';
import { positiveDurationSchema } from './duration.js';
import { innerPathSchema, textSchema } from './schema-parts.js';

export type GitConfig = z.output<typeof gitSchema>;
export type GitTransport = 'path' | 'file' | 'http' | 'ssh';

const HTTP_FILES = ['usernameFile', 'passwordFile', 'caFile'] as const;
const SSH_FILES = ['sshKeyFile', 'knownHostsFile'] as const;
/** The keys under `git` whose values are file paths, relative to the config file. */
export const GIT_FILES = [...HTTP_FILES, ...SSH_FILES] as const;

/**
 * Returns the transport that git uses for a URL. Returns undefined for an unsafe URL: one that could run a program, or
 * that git or ssh could read as an option.
 */
export function gitTransportOf(url: string): GitTransport | undefined {
  if (/\p{Cc}/u.test(url)) return undefined;
  if (/^https?:\/\//.test(url)) return URL.canParse(url) ? 'http' : undefined;
  if (url.startsWith('file:///')) return 'file';
  if (/^ssh:\/\/(?:\w[^@/:]*@)?[\w[][^@/]*\/./.test(url)) return 'ssh';
  if (/^(?:\w[^@/:]*@)?(?:\w[\w.-]*|\[[\da-fA-F:]+\]):(?![:-]|\/\/)./.test(url)) return 'ssh';
  return /^[^/]*:/.test(url) ? undefined : 'path';
}

const fileSchema = textSchema.optional();

export const gitSchema = z
  .strictObject({
    url: textSchema
      .refine((url) => gitTransportOf(url) !== undefined, {
        error: 'must be a path, or a URL such as https://HOST/PATH, ssh://USER@HOST/PATH or USER@HOST:PATH',
      })
      .describe('The repository: an HTTPS or SSH URL, or a path relative to the config file.'),
    ref: textSchema
      .refine((ref) => !/[\p{Cc} ~^:?*[\\]|\.\.|@\{/u.test(ref), {
        error: 'must be the name of a branch or tag, or the full ID of a commit',
      })
      .default('HEAD')
      .describe("A branch, a tag or a full commit ID. `HEAD` is the repository's default branch."),
    path: innerPathSchema.default('.').describe('The folder or file to read in the repository.'),
    // A default would change the stored digest of every git bundle's settings, and so start a run after an upgrade.
    submodules: z.boolean().optional().describe('Fetches the git submodules that the bundle needs. Off if omitted.'),
    usernameFile: fileSchema.describe(
      'HTTPS: a file with the user name. If omitted, the name in the URL is used, or else `git`.',
    ),
    passwordFile: fileSchema.describe('HTTPS: a file with the password or token.'),
    caFile: fileSchema.describe("HTTPS: a file with the certificates to trust, in place of the system's."),
    sshKeyFile: fileSchema.describe('SSH: a file with a private key that has no passphrase.'),
    knownHostsFile: fileSchema.describe(
      "SSH: a file with the server's public keys, in place of the user's `known_hosts`.",
    ),
    timeout: positiveDurationSchema.prefault('2m').describe('The timeout of one git command.'),
  })
  .superRefine((git, context) => {
    const transport = gitTransportOf(git.url);
    const refuse = (keys: readonly (typeof GIT_FILES)[number][], message: string): void => {
      for (const key of keys) if (git[key] !== undefined) context.addIssue({ code: 'custom', path: [key], message });
    };
    if (transport !== 'http') refuse(HTTP_FILES, 'is for an HTTPS URL only; remove it, or change the url');
    // A submodule may use SSH even if its parent does not. It then gets `knownHostsFile`, but never `sshKeyFile`.
    const sshOnlyFiles = git.submodules ? (['sshKeyFile'] as const) : SSH_FILES;
    if (transport !== 'ssh') refuse(sshOnlyFiles, 'is for an SSH URL only; remove it, or change the url');
  });
