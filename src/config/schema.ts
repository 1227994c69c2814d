import * as z from 'zod';
import { isObject } from '../json/value.js';
import { bundlesSchema, ignoreFieldsSchema } from './bundle-schema.js';
import { positiveDurationSchema, durationSchema } from './duration.js';
import { distinctGatewayPorts, gatewaySchema } from './gateway-schema.js';
import { hostNamespacesSchema } from './host-namespaces-schema.js';
import { isolationSchema } from './isolation-schema.js';
import { listenSchema } from './listen-schema.js';
import { limitsSchema } from './limits-schema.js';
import { fromHostSchema, toHostOptionsSchema, toHostSchema } from './mirror-schema.js';
import {
  distinctNames,
  dnsLabelSchema,
  evenIfInvalid,
  fieldPathSchema,
  groupSchema,
  kindSchema,
  orEmpty,
  parsedBy,
  textSchema,
  wholeNumberSchema,
} from './schema-parts.js';
import { labelSelectorSchema } from './selector-schema.js';
import { snapshotsSchema } from './snapshots-schema.js';

export type { ListenAddress } from './listen-schema.js';
export type Config = z.output<typeof configSchema>;
export type TenantConfig = z.output<typeof tenantSchema>;
export type ClusterConfig = z.output<typeof clusterSchema>;
export type RulesConfig = z.output<typeof rulesSchema>;
export type RulesFile = z.output<typeof rulesFileSchema>;
export type ReplaceRuleConfig = z.output<typeof replaceRuleSchema>;
export type ReplaceStrategy = ReplaceRuleConfig['strategy'];

const clusterSchema = z.strictObject({
  kubeconfig: textSchema
    .optional()
    .describe('The path of a kubeconfig. If omitted, the in-cluster credentials are used, or else `KUBECONFIG`.'),
  context: textSchema.optional().describe('A context of the kubeconfig. If omitted, its current context.'),
  rateLimit: z
    .strictObject({
      requestsPerSecond: z.number().positive().describe('The sustained number of requests per second.'),
      burst: wholeNumberSchema
        .min(1)
        .optional()
        .describe('How many requests may be sent at once after an idle period.'),
    })
    .optional()
    .describe('Limits the requests to this cluster. If omitted, there is no limit.'),
  requestTimeout: positiveDurationSchema.prefault('30s').describe('The timeout of one request.'),
  watchTimeout: positiveDurationSchema
    .prefault('60s')
    .describe(
      'How long a watch runs before it is renewed. A connection that has stopped responding goes unnoticed for about this long.',
    ),
});

const resourceSchema = textSchema.refine((key) => !Object.hasOwn(toHostOptionsSchema.shape, key), {
  error: 'is an option, not a resource; indent it under a resource',
});

const brakeSchema = z.strictObject({
  fraction: z
    .number()
    .min(0)
    .max(1)
    .default(0.5)
    .describe('The fraction of the copies that may have no source after a fresh list.'),
  count: wholeNumberSchema
    .min(0)
    .default(20)
    .describe('The number of copies without a source that never sets the brake, whatever their fraction.'),
});

function checkClusterIsNamed(tenant: unknown, context: z.RefinementCtx): void {
  if (!isObject(tenant) || tenant.kubeconfig !== undefined || tenant.context !== undefined) return;
  const message = 'is missing; set it, or set context, to select the tenant cluster';
  context.addIssue({ code: 'custom', path: ['kubeconfig'], message });
}

const API_ADDRESS_FORM = 'must be IP:PORT, such as 10.96.4.2:443';

function parseApiAddress(text: string): { host: string; port: number } {
  const [, ipv6, name, port = '443'] = /^(?:\[([\da-fA-F:.]+)\]|([\w.-]+))(?::(\d+))?$/.exec(text) ?? [];
  const host = ipv6 ?? name;
  if (host === undefined || Number(port) > 65535) throw new SyntaxError(API_ADDRESS_FORM);
  return { host, port: Number(port) };
}

const tenantSchema = z
  .strictObject({
    name: dnsLabelSchema.describe(
      "The tenant's name. Its copies belong to this name, so a renamed tenant is a new tenant with other copies.",
    ),
    ...clusterSchema.shape,
    kubeconfig: textSchema
      .optional()
      .describe(
        "The path of the tenant cluster's kubeconfig. If omitted, `KUBECONFIG` is used, and `context` is required.",
      ),
    host: clusterSchema
      .optional()
      .describe('Another host for this tenant. It has the keys of the top-level `host`, and replaces it.'),
    hostNamespace: dnsLabelSchema.describe(
      "The host namespace for the tenant's copies and records. It must exist. Only tenants that trust each other should share one.",
    ),
    hostNamespaces: hostNamespacesSchema
      .optional()
      .describe("Gives each of the tenant's namespaces its own host namespace, in which objects keep their names."),
    preset: z
      .enum(['none', 'workloads'])
      .describe('`workloads` mirrors Pods and what they need. `none` mirrors only what `toHost` lists.'),
    brake: orEmpty(brakeSchema, {}).describe(
      'The deletion brake holds deletes if a fresh list finds more copies without a source than both limits allow.',
    ),
    limits: orEmpty(limitsSchema, {}).describe("Limits on the tenant's objects in the syncer's cache."),
    toHost: orEmpty(z.record(resourceSchema, toHostSchema), {}).describe(
      'The resources to mirror to the host, named as for kubectl. Each takes `true`, `false` or a map of options.',
    ),
    fromHost: orEmpty(z.record(resourceSchema, fromHostSchema), {}).describe(
      'The resources to import from the host, named as for kubectl. Each takes `true`, `false` or a map of options.',
    ),
    bundles: orEmpty(bundlesSchema, []).describe('Sets of manifests to keep applied in the tenant cluster.'),
    snapshots: snapshotsSchema
      .optional()
      .describe(
        'Says that the tenant should have a recent snapshot, for a metric and an alert. The syncer takes none.',
      ),
    apiAddress: z
      .string({ error: API_ADDRESS_FORM })
      .transform(parsedBy(parseApiAddress))
      .optional()
      .describe(
        "`IP:PORT` of the tenant's API server, as Pods on the host reach it. Without it Pods are still mirrored, and a warning is logged.",
      ),
    gateway: gatewaySchema
      .optional()
      .describe("Serves the kubelet API and Service admission to the tenant's API server."),
    apiService: dnsLabelSchema
      .optional()
      .describe(
        'Used if `apiAddress` is omitted: a Service in `hostNamespace` whose cluster IP and first port are read at each start.',
      ),
    clusterDomain: z
      .string()
      .regex(/^[a-z0-9-]+(\.[a-z0-9-]+)*$/, { error: 'must be a DNS name in lower case, with no final dot' })
      .default('cluster.local')
      .describe('The DNS domain of the tenant cluster.'),
    dnsService: z
      .string()
      .regex(/^[a-z0-9-]+\/[a-z0-9-]+$/, { error: 'must be NAMESPACE/NAME' })
      .default('kube-system/kube-dns')
      .describe("`NAMESPACE/NAME` of the DNS Service in the tenant cluster, which the tenant's Pods use."),
    scheduling: z
      .enum(['host', 'tenant'])
      .default('host')
      .describe(
        "With `tenant`, the tenant cluster's own scheduler chooses each Pod's node, and the host's scheduler confirms it.",
      ),
    hostsFileImage: z
      .string()
      .optional()
      .describe(
        "An image with `sh` and a non-root user. It writes the tenant's names into `/etc/hosts` of a Pod that has a `subdomain`. `''` turns that off.",
      ),
    isolation: orEmpty(isolationSchema, {}).describe(
      'What the tenant may do beyond the defaults, and what is set on all of its Pods.',
    ),
  })
  .superRefine(checkClusterIsNamed, evenIfInvalid);

const immutableFieldsSchema = z.strictObject({
  group: groupSchema.optional().describe('The API group of the kind.'),
  kind: kindSchema.describe('The kind, such as Database.'),
  fields: z.array(fieldPathSchema).min(1).describe('The fields that cannot change once the object exists.'),
});

const matchSchema = z.strictObject({
  group: groupSchema.optional().describe('An API group. The core group is `""`.'),
  kind: kindSchema.optional().describe('A kind, such as StorageClass.'),
  name: textSchema.optional().describe("A glob for the object's name."),
  namespace: textSchema.optional().describe("A glob for the object's namespace."),
  tenant: textSchema.optional().describe("A glob for the tenant's name."),
  bundle: textSchema.optional().describe("A glob for the bundle's name."),
  selector: labelSelectorSchema.optional().describe('A label selector for the object.'),
  fields: z
    .array(fieldPathSchema)
    .min(1)
    .optional()
    .describe('The rule applies only if these cover every immutable field that differs.'),
});

const replaceRuleSchema = z.strictObject({
  match: matchSchema.describe('The objects that the rule applies to. `{}` matches every object.'),
  strategy: z
    .enum(['block', 'ignore', 'recreate', 'orphan', 'create-first'])
    .describe('What happens when an immutable field differs.'),
  allowDataLoss: z
    .boolean()
    .default(false)
    .describe(
      'Allows replacing a kind that holds data, such as a PersistentVolumeClaim (PVC). The rule must name the kind.',
    ),
  allowEmptyVolumes: z
    .boolean()
    .default(false)
    .describe('Allows `create-first` for a StatefulSet with `volumeClaimTemplates`, whose new volumes start empty.'),
  allowPodRestart: z
    .boolean()
    .default(false)
    .describe('Allows `orphan` to restart, one at a time, adopted Pods that no longer fit their StatefulSet.'),
  timeout: durationSchema.prefault('5m').describe('How long a replace waits for a deletion or for readiness.'),
});

/** The rules that a config file and the file of `apply --rules` have in common. */
export const rulesSchema = z.strictObject({
  immutableFields: orEmpty(z.array(immutableFieldsSchema), []).describe(
    'Immutable fields in addition to those that vcsync knows.',
  ),
  replaceRules: orEmpty(z.array(replaceRuleSchema), []).describe(
    'What to do when an immutable field differs. The first matching rule applies. With none, the object is blocked, unless its source was re-created.',
  ),
});

/** The file of `apply --rules`. In a config, each bundle has its own `ignoreFields`. */
export const rulesFileSchema = rulesSchema.extend({
  ignoreFields: z
    .array(ignoreFieldsSchema)
    .nullish()
    .describe('Fields that others may change without it counting as drift.'),
});

const electionSchema = z.strictObject({
  leaseDuration: durationSchema
    .refine(({ ms }) => ms >= 1000, { error: 'must be at least 1s' })
    .prefault('15s')
    .describe('How long the other replicas wait for a leader that has stopped renewing its Lease.'),
});

export const configSchema = z.strictObject({
  apiVersion: z.literal('vcsync.io/v1alpha1').describe('The version of this format.'),
  kind: z.literal('Config').describe('The kind of this file.'),
  host: orEmpty(clusterSchema, {}).describe('The host cluster.'),
  listen: listenSchema
    .optional()
    .describe('`HOST:PORT` or `:PORT` for `/healthz`, `/readyz` and `/metrics`. If omitted, they are not served.'),
  leaderElection: z
    .union([z.boolean(), electionSchema], { error: 'must be true, false, or a map with leaseDuration' })
    .default(false)
    .transform((value) => (value === true ? electionSchema.parse({}) : value))
    .describe(
      'Gives each tenant a Lease on the host, so that several replicas can share the tenants. The default is `false`.',
    ),
  concurrency: wholeNumberSchema
    .min(1)
    .default(16)
    .describe(
      'How many objects are reconciled at once. The workers are shared fairly between tenants and their namespaces.',
    ),
  tenants: z
    .array(tenantSchema)
    .min(1)
    .superRefine(distinctNames('tenant'), evenIfInvalid)
    .superRefine(distinctGatewayPorts, evenIfInvalid)
    .describe('The tenant clusters. At least one is required.'),
  ...rulesSchema.shape,
});
