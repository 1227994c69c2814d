import * as z from 'zod';
import { positiveDurationSchema, durationSchema } from './duration.js';
import {
  distinctNames,
  dnsLabelSchema,
  evenIfInvalid,
  fieldPathSchema,
  groupSchema,
  kindSchema,
  orEmpty,
  textSchema,
  wholeNumberSchema,
} from './schema-parts.js';
import { sourceSchema } from './source-schema.js';

export type BundleConfig = z.output<typeof bundleSchema>;
export type IgnoreFieldsConfig = z.output<typeof ignoreFieldsSchema>;

export const ignoreFieldsSchema = z.strictObject({
  group: groupSchema.optional().describe('An API group. The core group is `""`.'),
  kind: kindSchema.optional().describe('A kind, such as Deployment.'),
  name: textSchema.optional().describe("A glob for the object's name."),
  namespace: textSchema.optional().describe("A glob for the object's namespace."),
  fields: z.array(fieldPathSchema).min(1).describe('The fields that others may change.'),
});

const bundleSchema = z.strictObject({
  name: dnsLabelSchema.describe(
    "The bundle's name. Its objects belong to this name, so a renamed bundle is a new bundle.",
  ),
  source: sourceSchema.describe('Where the manifests come from.'),
  namespace: dnsLabelSchema.default('default').describe('The namespace for manifests that have none.'),
  pollInterval: durationSchema
    .prefault('1m')
    .describe('How often to check the source for a new revision. `0` turns polling off.'),
  resyncInterval: durationSchema
    .prefault(0)
    .describe('How often to run even if nothing has changed. `0` turns this off.'),
  suspend: z.boolean().default(false).describe('Stops runs and drift correction, and leaves the objects as they are.'),
  prune: z.boolean().default(false).describe('Deletes objects that were removed from the manifests.'),
  allowEmpty: z.boolean().default(false).describe('Accepts a source with no manifests.'),
  adopt: z
    .enum(['never', 'ifEqual', 'always'])
    .default('never')
    .describe('Whether to adopt an existing object that belongs to no bundle.'),
  onDrift: z
    .enum(['revert', 'report'])
    .default('revert')
    .describe('What happens when someone else changes a field of the manifests.'),
  ignoreFields: orEmpty(z.array(ignoreFieldsSchema), []).describe(
    'Fields that others may change without it counting as drift.',
  ),
  rollOnConfigChange: z
    .boolean()
    .default(true)
    .describe("Gives a workload a rolling update when one of the bundle's ConfigMaps or Secrets that it uses changes."),
  wait: z.boolean().default(false).describe('Makes a run last until every object is ready.'),
  timeout: positiveDurationSchema.prefault('5m').describe('The timeout of each wait, and of rendering.'),
  historyLimit: wholeNumberSchema.min(1).max(100).default(2).describe('How many runs the history keeps.'),
});

export const bundlesSchema = z.array(bundleSchema).superRefine(distinctNames('bundle'), evenIfInvalid);
