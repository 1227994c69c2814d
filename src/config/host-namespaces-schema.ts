import * as z from 'zod';
import type { JsonObject } from '../json/value.js';
import { orEmpty, textSchema, wholeNumberSchema } from './schema-parts.js';
import { labelSelectorSchema } from './selector-schema.js';

export type HostNamespacesConfig = z.output<typeof hostNamespacesSchema>;

/** The fixed start keeps a tenant from choosing a whole name, such as `kube-system`. */
const PATTERN = /^[a-z0-9][-a-z0-9]{0,59}\*(?:[-a-z0-9]{0,59}[a-z0-9])?$/;

/** Every tenant has `kube-system`, where its DNS server runs. A namespace's name has at most 63 characters. */
const MAX_FIXED_LENGTH = 63 - 'kube-system'.length;

/** Istio and OpenShift put these into every namespace. */
const WELL_KNOWN_OBJECTS = [
  'configmaps/istio-ca-{root-cert,crl}',
  'configmaps/openshift-service-ca.crt',
  'serviceaccounts/{builder,deployer}',
  'secrets/{builder,default,deployer}-{dockercfg,token}-?????',
  'rolebindings.rbac.authorization.k8s.io/system:{deployers,image-builders,image-pullers}',
];

const specSchema = z.record(textSchema, z.unknown()).transform((spec) => spec as JsonObject);
const specsByName = (description: string): z.ZodType<Record<string, JsonObject>> =>
  orEmpty(
    z.record(
      z.string().regex(/^[a-z0-9](?:[-a-z0-9.]*[a-z0-9])?$/, { error: 'must be a name in lower case' }),
      specSchema,
    ),
    {},
  ).describe(description);

export const hostNamespacesSchema = z.strictObject({
  pattern: z
    .string()
    .regex(PATTERN, { error: 'must be a namespace name with one * after a fixed start, such as team-a-*' })
    .refine((pattern) => !pattern.startsWith('kube-'), {
      error: 'must not start with kube-, which Kubernetes reserves',
    })
    .refine((pattern) => pattern.replace('*', '').length <= MAX_FIXED_LENGTH, {
      error: `must have at most ${MAX_FIXED_LENGTH} characters besides the *, so that the host namespace for kube-system fits in 63 characters`,
    })
    .describe("The name of each host namespace, with `*` for the tenant's namespace. It cannot change later."),
  limit: wholeNumberSchema
    .min(1)
    .default(50)
    .describe('The most host namespaces that the tenant gets. Each costs the host about a dozen watches.'),
  selector: labelSelectorSchema
    .optional()
    .describe("A label selector. Only the tenant's namespaces that match get a host namespace."),
  labels: orEmpty(z.record(textSchema, z.string()), {}).describe(
    'Labels for each host namespace, such as those for Pod Security admission.',
  ),
  annotations: orEmpty(z.record(textSchema, z.string()), {}).describe('Annotations for each host namespace.'),
  ignoredObjects: z
    .array(z.string().regex(/^[^/]+\/[^/]+$/, { error: 'must be RESOURCE/NAME, such as configmaps/ca-bundle' }))
    .default(WELL_KNOWN_OBJECTS)
    .describe(
      "Globs for `RESOURCE/NAME` of other people's objects that may be deleted with a host namespace. A list replaces the default. A PVC is never ignored.",
    ),
  resourceQuotas: specsByName('The `spec` of each ResourceQuota in every host namespace, by name.'),
  limitRanges: specsByName('The `spec` of each LimitRange in every host namespace, by name.'),
  networkPolicies: specsByName(
    'The `spec` of each NetworkPolicy in every host namespace, by name. Each name gets the prefix `vcsync.`.',
  ),
});
