// The CRD and the reference page are generated from these schemas by `npm run docs`.
import * as z from 'zod';
import { dnsLabelSchema } from '../../config/schema-parts.js';
import type { KubeObject } from '../../kube/object.js';
import {
  choiceNameSchema,
  conditionsSchema,
  countSchema,
  freeFormSchema,
  keyedBy,
  serverRule,
  timeSchema,
} from './schema-parts.js';

export type TenantSpec = z.output<typeof tenantSpecSchema>;
export type TenantStatus = z.output<typeof tenantStatusSchema>;
export type TenantBundle = z.output<typeof bundleSchema>;
export type Tenant = KubeObject & { spec: TenantSpec; status?: TenantStatus };

/** The chart checks the same. */
export const RELEASE_NAME = /^[a-z]([-a-z0-9]{0,36}[a-z0-9])?$/;
export const RELEASE_NAME_RULE =
  "a Tenant's name must start with a letter, end with a letter or digit, and have at most 38 lower-case letters, digits and dashes";

/** The most Pods that `status.podsLostOnSleep.names` lists. */
export const MAX_LISTED_PODS = 20;

const textSchema = z.string().min(1).max(512);

const sourceSchema = z
  .strictObject({
    git: z
      .strictObject({
        url: textSchema.describe("The repository's URL, which the class must allow."),
        ref: textSchema.optional().describe('A branch, a tag or a full commit ID. If omitted, the default branch.'),
        path: textSchema.optional().describe('The folder to read inside the repository.'),
      })
      .optional()
      .describe('A git repository.'),
    chart: z
      .strictObject({
        repository: textSchema.describe('An HTTP chart repository or an OCI registry, which the class must allow.'),
        name: textSchema.optional().describe("The chart's name."),
        version: textSchema.optional().describe('An exact version, or a range such as `1.x`.'),
      })
      .optional()
      .describe('A Helm chart. The class must allow the renderer `helm`.'),
    inline: z.string().max(65_536).optional().describe('Manifests as YAML text, if the class allows them.'),
    helm: z
      .strictObject({
        releaseName: textSchema.optional().describe("The name of the Helm release. If omitted, the bundle's name."),
        values: freeFormSchema.optional().describe('Values for the chart. Whoever can read the Tenant can read them.'),
        hooks: z.boolean().optional().describe("Runs the chart's install and upgrade hooks in the tenant cluster."),
      })
      .optional()
      .describe('Renders the source as a Helm chart, if the class allows it. Optional with `chart`.'),
    kustomize: z
      .strictObject({ path: textSchema.optional().describe('The overlay to build, relative to `git.path`.') })
      .optional()
      .describe('Renders the source with kustomize, if the class allows it. Write `{}` for no options.'),
  })
  .meta(
    serverRule(
      '[has(self.git), has(self.chart), has(self.inline)].exists_one(isSet, isSet)',
      'must have exactly one of git, chart and inline',
    ),
  );

/** Each key is listed on purpose. A new key of the config file's bundles is not open to Tenants until it is added here. */
const bundleSchema = z.strictObject({
  name: dnsLabelSchema.describe("The bundle's name. It must differ from `coredns` and from the class's bundles."),
  source: sourceSchema.describe('Where the manifests come from.'),
  namespace: dnsLabelSchema.optional().describe("The tenant cluster's namespace for manifests that have none."),
  prune: z.boolean().optional().describe('Deletes objects that were removed from the manifests.'),
  suspend: z.boolean().optional().describe('Stops runs and drift correction, and leaves the objects as they are.'),
  wait: z.boolean().optional().describe('Makes a run last until every object is ready.'),
  onDrift: z.enum(['revert', 'report']).optional().describe('What happens when someone else changes a field.'),
});

export const tenantSpecSchema = z.strictObject({
  className: z.string().min(1).max(253).describe('The name of the TenantClass.'),
  sleep: z.boolean().optional().describe('`true` stops every Pod of the tenant, and keeps its data and addresses.'),
  version: choiceNameSchema
    .optional()
    .describe("A Kubernetes version, by its name in the class's `allow.versions`. Quote a name such as `'1.34'`."),
  size: choiceNameSchema.optional().describe("A size, by its name in the class's `allow.sizes`."),
  bundles: z
    .array(bundleSchema)
    .max(16)
    .meta(keyedBy('name'))
    .optional()
    .describe('Manifests to keep applied in the tenant cluster.'),
  deletionPolicy: z
    .enum(['KeepData', 'DeleteData'])
    .meta({ default: 'KeepData' })
    .optional()
    .describe("Whether deleting the Tenant also deletes its PVCs, etcd's PVCs and its certificate authorities."),
  adopt: z
    .boolean()
    .optional()
    .describe('`true` adopts the Helm release of the same name and namespace, if the class allows it.'),
});

export const tenantStatusSchema = z.object({
  observedGeneration: z.int().optional().describe('The generation that the operator last saw.'),
  conditions: conditionsSchema.optional().describe('The standard conditions, such as `Ready`.'),
  endpoint: z.string().optional().describe("The URL of the tenant's API server."),
  kubeconfigSecret: z
    .string()
    .optional()
    .describe("The Secret in this namespace whose key `kubeconfig` is for the tenant's administrator."),
  problems: z
    .object({
      total: countSchema.describe('The sum of the counts in `byType`.'),
      byType: z.record(z.string(), countSchema).optional().describe('The counts that `vcsync list -o json` has.'),
    })
    .optional()
    .describe("The problems that the tenant's syncer reports."),
  lastSnapshot: z
    .object({
      id: z.string().describe('Its ID, for `vcsync snapshot restore --id`.'),
      createdAt: z.string().describe('When it was taken.'),
      unreadVolumeCount: z.int().optional().describe('How many PVCs hold data that it lacks, wholly or in part.'),
    })
    .optional()
    .describe('The newest complete snapshot of the tenant.'),
  kubernetesVersion: z
    .string()
    .optional()
    .describe('The version with which the control plane was last ready. An upgrade is checked against it.'),
  vcsyncVersion: z.string().optional().describe("The version of the tenant's syncer."),
  tenantName: z.string().optional().describe("The chart's `tenant.name`, to which the copies on the host belong."),
  hostNamespacePattern: z.string().optional().describe("The pattern of the tenant's host namespaces, if it has any."),
  classRevision: z.string().optional().describe('The revision of the class that was last applied.'),
  appliedGeneration: z.int().optional().describe('The generation that was last applied.'),
  updateStartedAt: timeSchema
    .optional()
    .describe('When this Tenant, which was ready, took a new class revision. It is removed once it is ready again.'),
  podsLostOnSleep: z
    .object({
      count: countSchema.describe('How many there are.'),
      names: z
        .array(z.string())
        .max(MAX_LISTED_PODS)
        .optional()
        .describe(`The first ${MAX_LISTED_PODS}, each as \`NAMESPACE/NAME\` in the tenant cluster.`),
    })
    .optional()
    .describe('The Pods that have no controller, and so would not come back after sleep.'),
});
