import * as z from 'zod';
import { positiveDurationSchema } from './duration.js';
import { textSchema } from './schema-parts.js';

export type ChartRepositoryConfig = z.output<typeof chartRepositorySchema>;
export type ChartConfig = z.output<typeof chartSchema>;

/** The keys of a chart repository whose values are file paths, relative to the config file. */
export const CHART_REPOSITORY_FILES = ['usernameFile', 'passwordFile', 'caFile'] as const;

export function isOciRepository(repository: string): boolean {
  return repository.startsWith('oci://');
}

export function withoutTrailingSlash(repository: string): string {
  return repository.replace(/(?<![/:])\/+$/, '');
}

/** The URL is shown in messages and passed to Helm as an argument, so it must have no part that can hold a secret. */
function repositoryProblem(repository: string): string | undefined {
  if (!/^(?:https?|oci):\/\/[^/][^\s\p{Cc}\\]*$/u.test(repository) || !URL.canParse(repository))
    return 'must be a URL such as https://HOST/PATH or oci://HOST/PATH';
  const { username, password, pathname } = new URL(repository);
  if (username + password !== '') return 'must not contain credentials; use usernameFile and passwordFile';
  if (/[?#]/.test(repository)) return 'must not have a query or a fragment';
  if (isOciRepository(repository))
    return /[:@]/.test(pathname) ? 'must not have a tag or a digest; put the tag in version' : undefined;
  return /\/index\.yaml$|\.tgz$/.test(pathname) ? 'must be the URL of the folder that has index.yaml' : undefined;
}

export const repositoryUrlSchema = textSchema
  .superRefine((repository, context) => {
    const message = repositoryProblem(repository);
    if (message !== undefined) context.addIssue({ code: 'custom', message });
  })
  .overwrite(withoutTrailingSlash);

export const chartNameSchema = z.string().regex(/^\w[\w.-]*(?:\/\w[\w.-]*)*$/, {
  error: 'must be the name of a chart, such as postgresql',
});

export const chartVersionSchema = z.string().regex(/^(?=.*[\dxX*])[\w*^~<>=!][\w*^~<>=!.+|, -]{0,127}$/, {
  error: 'must be a version such as 1.2.3, or a range such as 1.x; leave it out for the newest version',
});

const fileSchema = textSchema.optional();

const accessKeys = {
  usernameFile: fileSchema.describe('A file with the user name.'),
  passwordFile: fileSchema.describe('A file with the password or token.'),
  caFile: fileSchema.describe("A file with the certificates to trust, in place of the system's."),
  passCredentials: z
    .boolean()
    .default(false)
    .describe("HTTP repositories: also sends the credentials to another host that the repository's index names."),
  plainHttp: z.boolean().default(false).describe('OCI registries: connects without TLS.'),
  timeout: positiveDurationSchema.prefault('2m').describe('The timeout of one Helm command that reads the repository.'),
};

const repositoryKeysSchema = z.strictObject({
  repository: repositoryUrlSchema.describe('The URL of the repository, as `Chart.yaml` has it.'),
  ...accessKeys,
});

function checkAccess(config: z.output<typeof repositoryKeysSchema>, context: z.RefinementCtx): void {
  const refuse = (key: keyof typeof config, message: string): void =>
    context.addIssue({ code: 'custom', path: [key], message });
  const { usernameFile, passwordFile, caFile, plainHttp, passCredentials } = config;
  const isOci = isOciRepository(config.repository);
  if (usernameFile !== undefined && passwordFile === undefined) refuse('usernameFile', 'needs passwordFile too');
  if (passwordFile !== undefined && usernameFile === undefined)
    refuse('passwordFile', 'needs usernameFile too, because Helm sends no password without a user name');
  if (plainHttp && !isOci) refuse('plainHttp', 'is for an oci:// repository only; write http:// in the URL instead');
  if (plainHttp && caFile !== undefined) refuse('caFile', 'has no use with plainHttp; remove one of them');
  if (passCredentials && isOci) refuse('passCredentials', 'is for an HTTP repository only; remove it');
}

export const chartRepositorySchema = repositoryKeysSchema.superRefine(checkAccess);

export const chartSchema = z
  .strictObject({
    repository: repositoryUrlSchema.describe('An HTTP chart repository, or `oci://HOST/PATH` for an OCI registry.'),
    name: chartNameSchema
      .optional()
      .describe("The chart's name. Omit it only if `repository` is an OCI URL that ends with the name."),
    version: chartVersionSchema
      .default('*')
      .describe('An exact version, or a range such as `1.x`. The highest version that matches is used.'),
    ...accessKeys,
  })
  .superRefine((chart, context) => {
    checkAccess(chart, context);
    if (chart.name === undefined && !/^oci:\/\/[^/]+\/./.test(chart.repository))
      context.addIssue({ code: 'custom', path: ['name'], message: 'is missing' });
  });
