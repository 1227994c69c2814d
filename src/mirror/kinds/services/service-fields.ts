// Reads the type, the cluster IPs and the ports of a Service.
import { at, listAt, numberAt, textAt, type Json } from '../../../json/value.js';

export const addressOf = (service: Json | undefined): string | undefined => textAt(service, 'spec', 'clusterIP');

export const typeOf = (service: Json | undefined): string => textAt(service, 'spec', 'type') ?? 'ClusterIP';

export const portsOf = (service: Json | undefined): Json[] => listAt(service, 'spec', 'ports');

/** Whether the Service's type allows node ports. */
export const usesNodePorts = (service: Json): boolean => ['NodePort', 'LoadBalancer'].includes(typeOf(service));

/** Returns the Service's cluster IPs. A headless Service has none. */
export function addressesOf(service: Json | undefined): string[] {
  const listed = listAt(service, 'spec', 'clusterIPs');
  return (listed.length > 0 ? listed : [addressOf(service)]).filter(
    (address): address is string => typeof address === 'string' && !['', 'None'].includes(address),
  );
}

/** The cluster IPs and node ports that a Service holds. */
export function allocatedValuesOf(service: Json): Json[] {
  return [
    ...addressesOf(service),
    ...portsOf(service).flatMap((port) => numberAt(port, 'nodePort') ?? []),
    ...[numberAt(service, 'spec', 'healthCheckNodePort') ?? []].flat(),
  ];
}

/** Returns the Service's port that has the same number and protocol as `port`. */
export function matchingPort(port: Json, service: Json | undefined): Json | undefined {
  return portsOf(service).find((other) => ['port', 'protocol'].every((key) => at(other, key) === at(port, key)));
}
