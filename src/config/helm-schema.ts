import * as z from 'zod';
import type { JsonObject } from '../json/value.js';
import { orEmpty, textSchema } from './schema-parts.js';

export type HelmConfig = z.output<typeof helmSchema>;

const mapSchema = z.record(z.string(), z.unknown()).transform((value) => value as JsonObject);

export const helmSchema = z.strictObject({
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
  // It has no default, because a new key in the parsed config would change the stored digest of every chart's spec.
  hooks: z
    .boolean()
    .optional()
    .describe("Whether the chart's install and upgrade hooks are run. If omitted, they are skipped and reported."),
  kubeVersion: z
    .string()
    .regex(/^v?\d+\.\d+[-+.\w]*$/, { error: 'must be a version such as 1.34.0' })
    .optional()
    .describe("The chart's `.Capabilities.KubeVersion`. If omitted, the version of the tenant cluster."),
  apiVersions: orEmpty(z.array(textSchema), []).describe(
    'Entries for `.Capabilities.APIVersions`, in addition to the APIs of the tenant cluster.',
  ),
});
