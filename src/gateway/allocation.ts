import type { GatewayConfig } from '../config/gateway-schema.js';
import { at, listAt, numberAt, objectAt, textAt, type Json, type JsonObject } from '../json/value.js';
import type { KubeObject } from '../kube/object.js';
import { addressOf, portLike } from '../mirror/kinds/reservations.js';

// Pure: what a new Service leaves to its server to allocate, and how the host's answer fills that in.

const typeOf = (service: KubeObject): string | undefined => textAt(service, 'spec', 'type');
const portsOf = (service: KubeObject): Json[] => listAt(service, 'spec', 'ports');
const lacksAddress = (service: KubeObject): boolean =>
  !addressOf(service) && listAt(service, 'spec', 'clusterIPs').length === 0;

export const hasAddress = (service: KubeObject): boolean => !['', 'None'].includes(addressOf(service) ?? '');

function getsNodePorts(service: KubeObject): boolean {
  const isBalanced =
    typeOf(service) === 'LoadBalancer' && at(service, 'spec', 'allocateLoadBalancerNodePorts') !== false;
  return isBalanced || typeOf(service) === 'NodePort';
}

export function needsAllocation(service: KubeObject): boolean {
  if (typeOf(service) === 'ExternalName' || addressOf(service) === 'None') return false;
  return lacksAddress(service) || (getsNodePorts(service) && portsOf(service).some((port) => !at(port, 'nodePort')));
}

/** The cluster IPs and node ports that a Service holds. */
export function holdingsOf(service: KubeObject): Json[] {
  return [
    ...listAt(service, 'spec', 'clusterIPs'),
    ...portsOf(service).flatMap((port) => numberAt(port, 'nodePort') ?? []),
    ...[numberAt(service, 'spec', 'healthCheckNodePort') ?? []].flat(),
  ];
}

/** Allocates what the Service would, and does nothing else: it selects no Pod, and calls for no load balancer. */
export function reservationSpec(service: KubeObject): JsonObject {
  const { clusterIP, clusterIPs, ipFamilies, ipFamilyPolicy } = objectAt(service, 'spec');
  const hasNodePorts = getsNodePorts(service);
  return {
    ...{ type: hasNodePorts ? 'NodePort' : 'ClusterIP', clusterIP, clusterIPs, ipFamilies, ipFamilyPolicy },
    ports: portsOf(service).map((one) => {
      const { name, port, protocol, nodePort } = objectAt(one);
      return { name, port, protocol, nodePort: hasNodePorts ? nodePort : undefined };
    }),
  };
}

/** The Service with the host's values wherever the tenant gave none. */
export function filledIn(service: KubeObject, onHost: KubeObject, range: GatewayConfig['nodePortRange']): KubeObject {
  const { clusterIP, clusterIPs } = objectAt(onHost, 'spec');
  const ports = portsOf(service).map((port) => {
    const nodePort = numberAt(portLike(port, onHost), 'nodePort') ?? 0;
    const isOffered = getsNodePorts(service) && nodePort >= range.first && nodePort <= range.last;
    return isOffered && !at(port, 'nodePort') ? { ...objectAt(port), nodePort } : port;
  });
  const spec = { ...objectAt(service, 'spec'), ports, ...(lacksAddress(service) && { clusterIP, clusterIPs }) };
  return { ...service, spec };
}

/** Whether a patch makes the reservation the copy. A load balancer is created, since clouds set one up only then. */
export function canBecomeCopy(reservation: KubeObject, source: KubeObject): boolean {
  return (
    addressOf(reservation) === addressOf(source) &&
    typeOf(source) !== 'LoadBalancer' &&
    portsOf(reservation).every((port) => portLike(port, source))
  );
}
