import { isIP } from 'node:net';
import * as z from 'zod';
import { orEmpty, textSchema, wholeNumberSchema } from './schema-parts.js';
import { labelSelectorSchema } from './selector-schema.js';

export type NetworkPolicyLimits = z.output<typeof networkPolicyLimitsSchema>;
export type PolicyPeer = z.output<typeof peerSchema>;
export type PolicyPort = z.output<typeof portSchema>;
export type IpBlock = z.output<typeof ipBlockSchema>;
export type LabelSelector = z.output<typeof labelSelectorSchema>;

export function isCidr(text: string): boolean {
  const [, address = '', length] = /^([^/%]+)\/(\d+)$/.exec(text) ?? [];
  return isIP(address) !== 0 && Number(length) <= (isIP(address) === 4 ? 32 : 128);
}

const cidrSchema = z.string().refine(isCidr, { error: 'must be a CIDR such as 10.0.0.0/8' });
const portNumberSchema = wholeNumberSchema.min(1).max(65535);

const ipBlockSchema = z.strictObject({
  cidr: cidrSchema.describe('A range of addresses.'),
  except: z.array(cidrSchema).optional().describe('Ranges inside `cidr` that are left out.'),
});

const peerSchema = z
  .strictObject({
    podSelector: labelSelectorSchema.optional().describe("Selects the host's Pods."),
    namespaceSelector: labelSelectorSchema
      .optional()
      .describe("Selects the host's namespaces. If omitted, the tenant's host namespace."),
    ipBlock: ipBlockSchema.optional().describe('Addresses outside the cluster.'),
  })
  .refine(({ podSelector, namespaceSelector, ipBlock }) => !ipBlock !== !(podSelector ?? namespaceSelector), {
    error: 'must have either ipBlock, or podSelector or namespaceSelector',
  });

const portSchema = z.strictObject({
  protocol: z.enum(['TCP', 'UDP', 'SCTP']).optional().describe('If omitted, TCP.'),
  port: z.union([portNumberSchema, textSchema]).optional().describe("A port's number or name. If omitted, every port."),
  endPort: portNumberSchema.optional().describe('The last port of a range that starts at `port`.'),
});

const ruleShape = {
  ports: orEmpty(z.array(portSchema), []).describe('The ports. If empty, every port.'),
  podSelector: labelSelectorSchema
    .optional()
    .describe("The Pods on the host that the rule is for. If omitted, all of the tenant's Pods."),
};
const peersSchema = orEmpty(z.array(peerSchema), []).describe('The peers. If empty, every peer.');

export const networkPolicyLimitsSchema = z.strictObject({
  ingress: orEmpty(z.array(z.strictObject({ from: peersSchema, ...ruleShape })), []).describe(
    "The most that may reach the tenant's Pods, as rules of a NetworkPolicy in the host namespace.",
  ),
  egress: orEmpty(z.array(z.strictObject({ to: peersSchema, ...ruleShape })), []).describe(
    "The most that the tenant's Pods may reach, as rules of a NetworkPolicy in the host namespace.",
  ),
  apiServer: z
    .strictObject({
      podSelector: labelSelectorSchema.describe("Selects the API server's Pods in the host namespace."),
      port: portNumberSchema.describe('The port on which those Pods listen.'),
    })
    .optional()
    .describe("The tenant's API server, if it runs in the host namespace. A policy can then name it by its address."),
});
