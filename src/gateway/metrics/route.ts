// Chooses the form of the Service behind the APIService. An API server with `--enable-aggregator-routing=true` calls
// one of the Service's endpoints, and rejects an ExternalName Service. Without the flag it calls the external name or
// the cluster IP, and rejects a headless Service. The flag cannot be read, but the rejection shows in the APIService.
import { BlockList, isIPv6 } from 'node:net';
import { listAt, textAt, type Json } from '../../json/value.js';
import type { KubeObject } from '../../kube/object.js';

export type MetricsRoute =
  | { readonly by: 'externalName'; readonly externalName: string }
  | { readonly by: 'endpoints'; readonly ip: string }
  /** The Service keeps the form that the API server requires, so that the other is not tried again and again. */
  | { readonly by: 'unreachable'; readonly reason: string; readonly externalName: string | undefined };

export interface RouteInputs {
  /** The host of `gateway.address`. */
  readonly host: string;
  /** The IP addresses of `host`. Empty if it cannot be resolved now. */
  readonly resolved: readonly string[];
  readonly apiService: KubeObject | undefined;
  readonly service: KubeObject | undefined;
  readonly endpointSlice: KubeObject | undefined;
}

/** Kubernetes rejects these addresses in endpoints. */
function isValidEndpoint(ip: string): boolean {
  const special = new BlockList();
  special.addAddress('0.0.0.0');
  special.addSubnet('127.0.0.0', 8);
  special.addSubnet('169.254.0.0', 16);
  special.addSubnet('::', 127, 'ipv6');
  special.addSubnet('fe80::', 10, 'ipv6');
  return !special.check(ip, isIPv6(ip) ? 'ipv6' : 'ipv4');
}

/** Returns the APIService's `Available` condition, if the API server has found it unavailable. */
export function unavailabilityOf(apiService: KubeObject | undefined): Json | undefined {
  return listAt(apiService, 'status', 'conditions').find(
    (condition) => textAt(condition, 'type') === 'Available' && textAt(condition, 'status') === 'False',
  );
}

/** The stored form stays until the API server rejects it, so an outage or a restart changes nothing. */
function requiredForm({ apiService, service }: RouteInputs): 'externalName' | 'endpoints' | undefined {
  const message = textAt(unavailabilityOf(apiService), 'message') ?? '';
  if (message.includes('unsupported service type')) return 'endpoints';
  if (message.includes('ClusterIP "None"')) return 'externalName';
  return service && (textAt(service, 'spec', 'type') === 'ExternalName' ? 'externalName' : 'endpoints');
}

/** Keeps the stored address while it is right, so that replicas agree about a name that has several. */
function endpointOf({ resolved, endpointSlice }: RouteInputs): string | undefined {
  const stored = textAt(listAt(listAt(endpointSlice, 'endpoints')[0], 'addresses')[0]);
  if (stored !== undefined && (resolved.length === 0 || resolved.includes(stored))) return stored;
  return resolved.find(isValidEndpoint);
}

export function chooseRoute(inputs: RouteInputs): MetricsRoute {
  const { host } = inputs;
  const ip = endpointOf(inputs);
  const form = requiredForm(inputs) ?? (ip === undefined ? 'externalName' : 'endpoints');
  if (form === 'endpoints') {
    if (ip !== undefined) return { by: 'endpoints', ip };
    const reason = `the tenant's API server has --enable-aggregator-routing=true, and ${host} has no IP address that an endpoint may have; give gateway.address one that is neither loopback nor link-local`;
    return { by: 'unreachable', reason, externalName: undefined };
  }
  if (!isIPv6(host)) return { by: 'externalName', externalName: host };
  const reason = `the tenant's API server cannot reach the IPv6 address ${host} through an ExternalName Service; use a DNS name in gateway.address`;
  return { by: 'unreachable', reason, externalName: 'unreachable.invalid' };
}
