import { isIP } from 'node:net';
import * as z from 'zod';
import { isCidr, networkPolicyLimitsSchema } from './network-policy-schema.js';
import { orEmpty, textSchema } from './schema-parts.js';

function isAddressOrCidr(text: string): boolean {
  // Unlike a CIDR in a NetworkPolicy, an IPv6 range may have a zone, as in fe80::%eth0/64.
  const [address = ''] = text.split('/');
  return isIP(address) !== 0 && (text === address || isCidr(text.replace(/^([^/%]*)%[^/]*/, '$1')));
}

const ranges = (description: string): z.ZodType<string[]> =>
  orEmpty(
    z.array(z.string().refine(isAddressOrCidr, { error: 'must be an IP address or a range such as 10.0.0.0/8' })),
    [],
  ).describe(description);

const globs = (description: string): z.ZodType<string[]> => orEmpty(z.array(textSchema), []).describe(description);

const hostnamePatternSchema = z.string().regex(/^(\*\.)?[a-z0-9-]+(\.[a-z0-9-]+)*$/, {
  error: 'must be a name such as shop.example.com or *.example.com, in lower case and with no final dot',
});

const allowSchema = z.strictObject({
  privileged: z.boolean().default(false).describe('Allows everything that the baseline Pod Security Standard forbids.'),
  nodeName: z.boolean().default(false).describe('Allows a Pod to choose its node by name.'),
  externalIPs: ranges("The CIDRs allowed in a Service's `externalIPs`."),
  endpointRanges: ranges(
    "The CIDRs allowed for endpoint addresses, in addition to the addresses of the tenant's own Pods.",
  ),
  tolerations: globs('Globs for the keys of tolerations that are kept.'),
  volumeTypes: globs('Globs for volume types that reach outside the cluster, such as nfs or csi.'),
  volumeNames: globs("Globs for the host's PersistentVolumes that a PersistentVolumeClaim (PVC) may name."),
  storageClasses: globs("Globs for the host's StorageClasses that may be used."),
  ingressClasses: globs("Globs for the host's IngressClasses that may be used."),
  runtimeClasses: globs("Globs for the host's RuntimeClasses that may be used."),
  runtimeHandlers: globs('Globs for the handlers of the RuntimeClasses that `toHost.runtimeclasses` mirrors.'),
  priorityClasses: globs("Globs for the host's PriorityClasses that may be used."),
  gatewayClasses: globs("Globs for the host's GatewayClasses that may be used."),
  gateways: globs("Globs for the host's Gateways, as NAMESPACE/NAME, that routes may attach to."),
  hostnames: z
    .array(hostnamePatternSchema)
    .optional()
    .describe(
      'The host names that Ingresses, Gateways and routes may use. `*.example.com` means every name below example.com. If omitted, any name.',
    ),
});

const tolerationSchema = z.strictObject({
  key: z.string().optional().describe("The taint's key."),
  operator: z.enum(['Exists', 'Equal']).optional().describe("How the taint's value is compared."),
  value: z.string().optional().describe("The taint's value."),
  effect: z.enum(['NoSchedule', 'PreferNoSchedule', 'NoExecute']).optional().describe("The taint's effect."),
  tolerationSeconds: z.int().optional().describe('How long a NoExecute taint is tolerated.'),
});

const forceSchema = z.strictObject({
  nodeSelector: orEmpty(z.record(textSchema, z.string()), {}).describe(
    "Added to every Pod's node selector. It overrides the Pod's own value for the same key.",
  ),
  tolerations: orEmpty(z.array(tolerationSchema), []).describe('Tolerations that are added to every Pod.'),
  runtimeClassName: textSchema.optional().describe("The host's RuntimeClass for every Pod."),
  serviceAccountName: textSchema
    .optional()
    .describe(
      "The host's ServiceAccount that Pods run as. Its token is never mounted. With `hostNamespaces`, it can only be `default`.",
    ),
});

export const isolationSchema = z.strictObject({
  allow: orEmpty(allowSchema, {}).describe('Allows what is refused or dropped by default.'),
  force: orEmpty(forceSchema, {}).describe('Fields that are set on every new Pod.'),
  networkPolicy: networkPolicyLimitsSchema
    .optional()
    .describe(
      "The most that the tenant's mirrored NetworkPolicies can allow. The chart sets it from its own `networkPolicy`. If omitted, there is no limit.",
    ),
});
