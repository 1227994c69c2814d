import { isIP } from 'node:net';
import * as z from 'zod';
import { at, listAt, textAt, type Json } from '../json/value.js';
import { listenSchema } from './listen-schema.js';
import { parsedBy, textSchema } from './schema-parts.js';

export type GatewayConfig = z.output<typeof gatewaySchema>;

export interface GatewayAddress {
  readonly host: string;
  readonly port: number;
}

export const GATEWAY_FILES = ['certificate', 'key', 'ca'] as const;

const ADDRESS_FORM = 'must be HOST:PORT, with an IP address or a lower-case DNS name, such as 10.96.4.3:10250';
const DNS_NAME = /^(?![\d.]+$)[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*$/;

function parseAddress(text: string): GatewayAddress {
  const [, ipv6, name = '', digits] = /^(?:\[([^\]]+)\]|([^:]+)):(\d+)$/.exec(text) ?? [];
  const port = Number(digits);
  const isHost = ipv6 === undefined ? isIP(name) === 4 || DNS_NAME.test(name) : isIP(ipv6) === 6;
  if (!isHost || !(port >= 1 && port <= 65535)) throw new SyntaxError(ADDRESS_FORM);
  return { host: ipv6 ?? name, port };
}

const RANGE_FORM = 'must be FIRST-LAST, such as 30000-32767';

function parsePortRange(text: string): { first: number; last: number } {
  const [first = 0, last = 0] = /^(\d+)-(\d+)$/.exec(text)?.slice(1).map(Number) ?? [];
  if (first < 1 || first > last || last > 65535) throw new SyntaxError(RANGE_FORM);
  return { first, last };
}

export const gatewaySchema = z.strictObject({
  listen: listenSchema.describe('`HOST:PORT` or `:PORT` to serve HTTPS on. Each tenant needs its own port.'),
  address: z
    .string({ error: ADDRESS_FORM })
    .transform(parsedBy(parseAddress))
    .describe(
      "`HOST:PORT` at which the tenant's API server reaches the gateway. The tenant's nodes have this address.",
    ),
  certificate: textSchema.describe('The file of the serving certificate, which must be valid for `address`.'),
  key: textSchema.describe("The file of the serving certificate's private key."),
  ca: textSchema.describe("The file of the CA that signed `certificate` and the API server's client certificate."),
  clientName: textSchema
    .default('kube-apiserver-kubelet-client')
    .describe('The common name that the client certificate must have.'),
  nodePortRange: z
    .string({ error: RANGE_FORM })
    .transform(parsedBy(parsePortRange))
    .prefault('30000-32767')
    .describe(
      "The `--service-node-port-range` of the tenant's API server, which vcsync cannot read. No port outside it is offered.",
    ),
});

/** Checks that no two tenants' gateways listen on the same port. */
export function distinctGatewayPorts(tenants: unknown, context: z.RefinementCtx): void {
  const listeners = listAt(tenants as Json).map((tenant) => ({
    host: textAt(tenant, 'gateway', 'listen', 'host')?.replace(/^(0\.0\.0\.0|::)$/, '') ?? '',
    port: at(tenant, 'gateway', 'listen', 'port'),
  }));
  for (const [index, { host, port }] of listeners.entries()) {
    const first = listeners.findIndex((other) => other.port === port && (other.host === host || !other.host || !host));
    if (!port || first === index) continue;
    const message = `has the port of tenants[${first}].gateway.listen; each tenant's gateway needs its own`;
    context.addIssue({ code: 'custom', path: [index, 'gateway', 'listen'], message });
  }
}
