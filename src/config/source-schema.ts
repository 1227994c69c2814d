import * as z from 'zod';
import type { Json } from '../json/value.js';
import { chartRepositorySchema, chartSchema } from './chart-schema.js';
import { gitSchema } from './git-schema.js';
import { helmSchema } from './helm-schema.js';
import { innerPathSchema, textSchema } from './schema-parts.js';

export type SourceConfig = z.output<typeof sourceSchema>;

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
    chart: chartSchema.optional().describe('A Helm chart in an HTTP repository or an OCI registry.'),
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
    helm: helmSchema
      .optional()
      .describe('Renders the source as a Helm chart, with `helm template`. Optional with `chart`.'),
    dependencyRepositories: z
      .array(chartRepositorySchema)
      .optional()
      .describe('Credentials and settings for the repositories that the dependencies of a `path` or `git` chart name.'),
  })
  .refine(
    ({ path, inline, git, chart }) => [path, inline, git, chart].filter((one) => one !== undefined).length === 1,
    {
      error: 'must have exactly one of path, inline, git and chart',
    },
  )
  .refine(({ kustomize, helm }) => !(kustomize && helm), { error: 'takes kustomize or helm, not both' })
  .refine(({ inline, kustomize, helm }) => inline === undefined || !(helm ?? kustomize), {
    error: 'is inline, which cannot be rendered; kustomize and helm need path or git',
  })
  .superRefine(({ chart, kustomize, helm, dependencyRepositories }, context) => {
    const refuse = (path: (string | number)[], message: string): void =>
      context.addIssue({ code: 'custom', path, message });
    if (chart && kustomize) refuse(['kustomize'], 'cannot be used with chart, which Helm renders; remove it');
    if (dependencyRepositories && (chart ?? !helm))
      refuse(['dependencyRepositories'], 'is only for a source that has helm, and path or git; remove it');
    for (const [index, file] of (chart && helm ? helm.valuesFiles : []).entries()) {
      if (innerPathSchema.safeParse(file).success) continue;
      refuse(['helm', 'valuesFiles', index], 'must be a file inside the chart; put your own values under helm.values');
    }
  })
  // A `chart` source gets default `helm` settings, so that other code can test `helm` alone to recognize any chart.
  .overwrite((source) => (source.chart && !source.helm ? { ...source, helm: helmSchema.parse({}) } : source));
