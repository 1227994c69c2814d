import * as z from 'zod';
import type { Json } from '../json/value.js';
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
