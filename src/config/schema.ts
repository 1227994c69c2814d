import * as z from 'zod';
import { isObject } from '../json/value.js';
import { bundlesSchema, ignoreFieldsSchema } from './bundle-schema.js';
import { positiveDurationSchema, durationSchema } from './duration.js';
import { distinctGatewayPorts, gatewaySchema } from './gateway-schema.js';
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
    .describe('The path of a kubeconfig, relative to this file. Omitted: in-cluster credentials, else KUBECONFIG.'),
  context: textSchema.optional().describe('A context of the kubeconfig. Omitted: its current context.'),
  rateLimit: z
    .strictObject({
      requestsPerSecond: z.number().positive().describe('The steady rate of requests.'),
      burst: wholeNumberSchema.min(1).optional().describe('How many requests may go at once after a quiet time.'),
    })
    .optional()
    .describe('A limit on the requests that are sent to this cluster.'),
  requestTimeout: positiveDurationSchema.prefault('30s').describe('The deadline of one request.'),
  watchTimeout: positiveDurationSchema.prefault('60s').describe('How long a watch runs before it is renewed.'),
});

const resourceSchema = textSchema.refine((key) => !Object.hasOwn(toHostOptionsSchema.shape, key), {
  error: 'is an option, not a resource; indent it under a resource',
});

const brakeSchema = z.strictObject({
  fraction: z.number().min(0).max(1).default(0.5).describe('The share of the copies that may be orphans at a start.'),
  count: wholeNumberSchema.min(0).default(20).describe('How many orphans never set the brake, whatever their share.'),
});

function checkClusterIsNamed(tenant: unknown, context: z.RefinementCtx): void {
  if (!isObject(tenant) || tenant.kubeconfig !== undefined || tenant.context !== undefined) return;
  const message = "is missing; give it, or a context, to name the tenant's cluster";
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
    name: dnsLabelSchema.describe("The tenant's identity: another name is another tenant."),
    ...clusterSchema.shape,
    kubeconfig: textSchema
      .optional()
      .describe("The path of the kubeconfig of the tenant's cluster, relative to this file. Omitted: KUBECONFIG."),
    host: clusterSchema.optional().describe('Another host for this tenant, in place of the top-level one.'),
    hostNamespace: dnsLabelSchema.describe("The host namespace for the tenant's copies and records. It must exist."),
    preset: z
      .enum(['none', 'workloads'])
      .describe('`workloads` mirrors what Pods need. `none` mirrors only what toHost lists.'),
    brake: orEmpty(brakeSchema, {}).describe('Holds back deletes when a start finds more orphans than both limits.'),
    limits: orEmpty(limitsSchema, {}).describe("Bounds on the memory that the tenant's objects take in the syncer."),
    toHost: orEmpty(z.record(resourceSchema, toHostSchema), {}).describe(
      'Resources to mirror to the host, as kubectl spells them. `false` turns one off.',
    ),
    fromHost: orEmpty(z.record(resourceSchema, fromHostSchema), {}).describe(
      'Resources to import from the host, in the same way.',
    ),
    bundles: orEmpty(bundlesSchema, []).describe("Sets of manifests to keep applied in the tenant's cluster."),
    apiAddress: z
      .string({ error: API_ADDRESS_FORM })
      .transform(parsedBy(parseApiAddress))
      .optional()
      .describe("IP:PORT of the tenant's API server, as Pods on the host reach it."),
    gateway: gatewaySchema
      .optional()
      .describe("Serves the kubelet API and Service admission to the tenant's API server."),
    apiService: dnsLabelSchema
      .optional()
      .describe('A Service in hostNamespace whose cluster IP and first port stand for apiAddress, if that is omitted.'),
    clusterDomain: z
      .string()
      .regex(/^[a-z0-9-]+(\.[a-z0-9-]+)*$/, { error: 'must be a DNS name in lower case, with no final dot' })
      .default('cluster.local')
      .describe("The DNS domain of the tenant's cluster."),
    dnsService: z
      .string()
      .regex(/^[a-z0-9-]+\/[a-z0-9-]+$/, { error: 'must be NAMESPACE/NAME' })
      .default('kube-system/kube-dns')
      .describe("The Service of the tenant's own DNS, which its Pods use."),
    isolation: orEmpty(isolationSchema, {}).describe(
      'What the tenant may do beyond the defaults, and what is forced on it.',
    ),
  })
  .superRefine(checkClusterIsNamed, evenIfInvalid);

const immutableFieldsSchema = z.strictObject({
  group: groupSchema.optional().describe('The API group of the kind.'),
  kind: kindSchema.describe('The kind, such as Database.'),
  fields: z.array(fieldPathSchema).min(1).describe('The fields that cannot change once the object exists.'),
});

const matchSchema = z.strictObject({
  group: groupSchema.optional().describe('An API group; "" is the core group.'),
  kind: kindSchema.optional().describe('A kind, such as StorageClass.'),
  name: textSchema.optional().describe("A glob for the object's name."),
  namespace: textSchema.optional().describe("A glob for the object's namespace."),
  tenant: textSchema.optional().describe("A glob for the tenant's name."),
  bundle: textSchema.optional().describe("A glob for the bundle's name."),
  selector: labelSelectorSchema.optional().describe("A test of the object's labels."),
  fields: z
    .array(fieldPathSchema)
    .min(1)
    .optional()
    .describe('The rule applies only if these cover every immutable field that differs.'),
});

const replaceRuleSchema = z.strictObject({
  match: matchSchema.describe('The objects that the rule is for. `{}` matches any.'),
  strategy: z
    .enum(['block', 'ignore', 'recreate', 'orphan', 'create-first'])
    .describe('What happens when an immutable field differs.'),
  allowDataLoss: z.boolean().default(false).describe('Allows replacing a kind that holds data. The rule must name it.'),
  allowEmptyVolumes: z
    .boolean()
    .default(false)
    .describe('Allows `create-first` for a StatefulSet with claim templates, whose new volumes start empty.'),
  allowPodRestart: z
    .boolean()
    .default(false)
    .describe('Allows `orphan` to restart, one at a time, adopted Pods that no longer fit their StatefulSet.'),
  timeout: durationSchema.prefault('5m').describe('How long a replace waits for a deletion or for readiness.'),
});

/** The rules that a config file and the file of `apply --rules` have in common. */
export const rulesSchema = z.strictObject({
  immutableFields: orEmpty(z.array(immutableFieldsSchema), []).describe('Immutable fields beyond the known ones.'),
  replaceRules: orEmpty(z.array(replaceRuleSchema), []).describe(
    'What to do when an immutable field differs. The first match wins; with none, the object is blocked.',
  ),
});

/** The file of `apply --rules`. In a config, each bundle has its own `ignoreFields`. */
export const rulesFileSchema = rulesSchema.extend({
  ignoreFields: z.array(ignoreFieldsSchema).nullish().describe('Fields whose change by others is not drift.'),
});

const electionSchema = z.strictObject({
  leaseDuration: durationSchema
    .refine(({ ms }) => ms >= 1000, { error: 'must be at least 1s' })
    .prefault('15s')
    .describe('How long the other replicas wait for a holder that has gone silent.'),
});

export const configSchema = z.strictObject({
  apiVersion: z.literal('vcsync.io/v1alpha1').describe('The version of this format.'),
  kind: z.literal('Config').describe('The kind of this file.'),
  host: orEmpty(clusterSchema, {}).describe('The host cluster.'),
  listen: listenSchema
    .optional()
    .describe('HOST:PORT or :PORT for /healthz, /readyz and /metrics. Omitted: no listener.'),
  leaderElection: z
    .union([z.boolean(), electionSchema], { error: 'must be true, false, or a map with leaseDuration' })
    .default(false)
    .transform((value) => (value === true ? electionSchema.parse({}) : value))
    .describe('Gives each tenant a Lease on the host, so that several replicas can share the tenants.'),
  concurrency: wholeNumberSchema
    .min(1)
    .default(16)
    .describe('How many objects are worked on at once, over all tenants.'),
  tenants: z
    .array(tenantSchema)
    .min(1)
    .superRefine(distinctNames('tenant'), evenIfInvalid)
    .superRefine(distinctGatewayPorts, evenIfInvalid)
    .describe('The clusters whose objects are mirrored.'),
  ...rulesSchema.shape,
});
