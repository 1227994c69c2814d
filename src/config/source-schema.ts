import { posix } from 'node:path';
import * as z from 'zod';
import type { Json, JsonObject } from '../json/value.js';
import { positiveDurationSchema } from './duration.js';
import { orEmpty, textSchema } from './schema-parts.js';

export type SourceConfig = z.output<typeof sourceSchema>;
export type GitConfig = z.output<typeof gitSchema>;
export type HelmConfig = z.output<typeof helmSchema>;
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

const innerPathSchema = textSchema.refine((path) => !/^(?:\/|\.\.(?:\/|$))/.test(posix.normalize(path)), {
  error: 'must stay inside the source; use a relative path that does not leave it through ".."',
});

const fileSchema = textSchema.optional();

const gitSchema = z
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
    if (transport !== 'ssh') refuse(SSH_FILES, 'is for an SSH URL only; remove it, or change the url');
  });

const mapSchema = z.record(z.string(), z.unknown()).transform((value) => value as JsonObject);

const helmSchema = z.strictObject({
  releaseName: z
    .string()
    .regex(/^[a-z0-9](?:[-a-z0-9.]{0,51}[a-z0-9])?$/, {
      error: 'must be 1 to 53 lower-case letters, digits, "-" or ".", and start and end with a letter or digit',
    })
    .optional()
    .describe("The name of the Helm release. If omitted, the bundle's name."),
  values: orEmpty(mapSchema, {}).describe('Values for the chart. They override `valuesFiles`.'),
  valuesFiles: orEmpty(z.array(textSchema), []).describe(
    'Values files in the source, relative to the chart. A later file overrides an earlier one.',
  ),
  kubeVersion: z
    .string()
    .regex(/^v?\d+\.\d+[-+.\w]*$/, { error: 'must be a version such as 1.34.0' })
    .optional()
    .describe("The chart's `.Capabilities.KubeVersion`. If omitted, the version of the tenant cluster."),
  apiVersions: orEmpty(z.array(textSchema), []).describe(
    'Entries for `.Capabilities.APIVersions`, in addition to the APIs of the tenant cluster.',
  ),
});

export const sourceSchema = z
  .strictObject({
    path: textSchema.optional().describe('A folder or file of manifests, relative to the config file.'),
    inline: z
      .union([z.string(), z.array(z.unknown().transform((value) => value as Json))], {
        error: 'must be YAML text or a list of objects',
      })
      .optional()
      .describe('Manifests, as YAML text or as a list of objects.'),
    git: gitSchema.optional().describe('A git repository.'),
    kustomize: z
      .union(
        [
          z.boolean(),
          z.strictObject({
            path: innerPathSchema.optional().describe('The overlay to build, relative to the source.'),
          }),
        ],
        {
          error: 'must be true, false, or a map with path',
        },
      )
      .optional()
      .describe('Renders the source with `kustomize build`.'),
    helm: helmSchema.optional().describe('Renders the source as a Helm chart, with `helm template`.'),
  })
  .refine(({ path, inline, git }) => [path, inline, git].filter((one) => one !== undefined).length === 1, {
    error: 'must have exactly one of path, inline and git',
  })
  .refine(({ kustomize, helm }) => !(kustomize && helm), { error: 'takes kustomize or helm, not both' })
  .refine(({ inline, kustomize, helm }) => inline === undefined || !(helm ?? kustomize), {
    error: 'is inline, which cannot be rendered; kustomize and helm need path or git',
  });
