// The CRD and the reference page are generated from these schemas by `npm run docs`.
import { createHmac } from 'node:crypto';
import * as z from 'zod';
import { labelSelectorSchema } from '../../config/selector-schema.js';
import { stableJson } from '../../json/text.js';
import type { JsonObject } from '../../json/value.js';
import type { KubeObject } from '../../kube/object.js';
import { conditionsSchema, countSchema, freeFormSchema } from './schema-parts.js';

export type TenantClassSpec = z.output<typeof tenantClassSpecSchema>;
export type TenantClassStatus = z.output<typeof tenantClassStatusSchema>;
export type AllowedBundles = z.output<typeof allowedBundlesSchema>;
export type TenantClass = KubeObject & { spec?: TenantClassSpec; status?: TenantClassStatus };

export const DEFAULT_MAX_CONCURRENT = 3;
export const DEFAULT_TIMEOUT_SECONDS = 600;

const allowedBundlesSchema = z.strictObject({
  urls: z
    .array(z.string().regex(/^(?:https?|oci):\/\//, { error: 'must start with https://, http:// or oci://' }))
    .max(64)
    .optional()
    .describe('The git and chart repositories. Each URL also allows the paths below it.'),
  renderers: z
    .array(z.enum(['helm', 'kustomize']))
    .optional()
    .describe("The renderers. Both can send requests from the syncer's Pod to URLs that a repository's files name."),
  inline: z.boolean().optional().describe('Allows manifests that are written in the Tenant.'),
});

const choicesSchema = z.record(z.string(), freeFormSchema).optional();

export const tenantClassSpecSchema = z.strictObject({
  values: freeFormSchema.optional().describe("Values of the tenant's Helm chart."),
  namespaceSelector: labelSelectorSchema
    .optional()
    .describe('The namespaces whose Tenants may use this class. If omitted, all.'),
  allow: z
    .strictObject({
      versions: choicesSchema.describe('For each name that `spec.version` may have, values to merge over `values`.'),
      sizes: choicesSchema.describe("For each name that `spec.size` may have, values to merge over the version's."),
      bundles: allowedBundlesSchema.optional().describe("What a Tenant's bundles may use."),
      adoption: z
        .boolean()
        .optional()
        .describe('Allows `spec.adopt`. An adopted release keeps the `tenant.name` that its namespace records.'),
    })
    .optional()
    .describe('What a Tenant may set besides `sleep` and `deletionPolicy`. By default, nothing.'),
  rollout: z
    .strictObject({
      maxConcurrent: countSchema
        .meta({ default: DEFAULT_MAX_CONCURRENT })
        .optional()
        .describe('How many ready Tenants take a new revision at a time. `0` pauses the rollout.'),
      timeoutSeconds: z
        .int32()
        .min(1)
        .meta({ default: DEFAULT_TIMEOUT_SECONDS })
        .optional()
        .describe('How long a Tenant may take to be ready again, before the rollout is reported as stopped.'),
      ignore: z
        .array(z.string().regex(/^[^/]+\/[^/]+$/, { error: 'must be NAMESPACE/NAME' }))
        .optional()
        .describe('Tenants, each as `NAMESPACE/NAME`, that take a new revision at once and never stop the rollout.'),
    })
    .optional()
    .describe("How an edit of this class, or a new version of the operator, reaches the class's Tenants."),
});

export const tenantClassStatusSchema = z.object({
  observedGeneration: z.int().optional().describe('The generation that the operator last saw.'),
  conditions: conditionsSchema.optional().describe('The standard conditions, which describe the rollout.'),
  revision: z.string().optional().describe('The revision that is being rolled out.'),
  tenants: countSchema.optional().describe('How many Tenants name this class.'),
  updatedTenants: countSchema.optional().describe('How many of them have that revision.'),
});

/**
 * Identifies what a class gives its Tenants, as `CLASS/DIGEST`.
 * `operator` has whatever else changes the rendered objects, such as the operator's version and image.
 * Values may hold secrets, so the digest is keyed with the class's UID.
 */
export function classRevision({ metadata, spec = {} }: TenantClass, operator: JsonObject): string {
  const { values = {}, allow: { versions = {}, sizes = {} } = {} } = spec;
  const digest = createHmac('sha256', metadata.uid ?? metadata.name)
    .update(stableJson({ values, versions, sizes, operator }))
    .digest('hex');
  return `${metadata.name}/${digest.slice(0, 12)}`;
}

export function isOfSameClass(revision: string, other: string): boolean {
  return revision.replace(/[^/]*$/, '') === other.replace(/[^/]*$/, '');
}
