import type { GatewayConfig } from '../config/gateway-schema.js';
import { at, listAt, numberAt, objectAt, type Json, type JsonObject } from '../json/value.js';
import type { KubeObject } from '../kube/object.js';
import {
  addressesOf,
  addressOf,
  allocatedValuesOf,
  matchingPort,
  portsOf,
  typeOf,
} from '../mirror/kinds/services/service-fields.js';

// Pure functions that find what must be allocated for a new Service, and fill in the values from the host.

export const hasAddress = (service: KubeObject): boolean => !['', 'None'].includes(addressOf(service) ?? '');

export function getsNodePorts(service: KubeObject): boolean {
  const isBalanced =
    typeOf(service) === 'LoadBalancer' && at(service, 'spec', 'allocateLoadBalancerNodePorts') !== false;
  return isBalanced || typeOf(service) === 'NodePort';
}

/** Whether the Service gets a cluster IP, either one that it names or one that the API server picks. */
export function needsAllocation(service: KubeObject): boolean {
  const [first = addressOf(service)] = listAt(service, 'spec', 'clusterIPs');
  return typeOf(service) !== 'ExternalName' && first !== 'None';
}

/** The Service without the cluster IPs and node ports that `holder` has, and that therefore need no allocation. */
export function withoutValuesHeldBy(holder: KubeObject | undefined, service: KubeObject): KubeObject {
  const held = holder ? allocatedValuesOf(holder) : [];
  const unheld = (value: Json | undefined): Json | undefined => (held.includes(value ?? null) ? undefined : value);
  const spec = objectAt(service, 'spec');
  const addresses = addressesOf(service).filter(unheld);
  const addressFields = addresses.length < addressesOf(service).length && {
    clusterIP: addresses[0],
    clusterIPs: addresses,
    ipFamilies: undefined,
    ipFamilyPolicy: undefined,
  };
  const ports = portsOf(service).map((port) => ({ ...objectAt(port), nodePort: unheld(at(port, 'nodePort')) }));
  return {
    ...service,
    spec: { ...spec, ...addressFields, ports, healthCheckNodePort: unheld(spec.healthCheckNodePort) },
  };
}

/** A Service with several ports needs a name for each. */
function withPortNames(ports: readonly JsonObject[]): JsonObject[] {
  return ports.map((port, index) => ({ ...port, name: `port-${index}` }));
}

function healthCheckPort(others: readonly JsonObject[], nodePort: number): JsonObject {
  let port = 1;
  while (others.some((other) => other.port === port)) port++;
  return { name: 'health-check', port, protocol: 'TCP', nodePort };
}

/** Returns a spec that allocates the same values as the Service, but selects no Pod and requests no load balancer. */
export function reservationSpec(service: KubeObject): JsonObject {
  const { clusterIP, clusterIPs, ipFamilies, ipFamilyPolicy } = objectAt(service, 'spec');
  const ports = portsOf(service).map((one) => {
    const { name, port, protocol, nodePort } = objectAt(one);
    return { name, port, protocol, nodePort: typeOf(service) === 'ClusterIP' ? undefined : nodePort };
  });
  // Only a load balancer has a health check port, so the reservation holds that number as one more node port.
  const nodePort = typeOf(service) === 'LoadBalancer' ? numberAt(service, 'spec', 'healthCheckNodePort') : undefined;
  const all = nodePort ? [...withPortNames(ports), healthCheckPort(ports, nodePort)] : ports;
  const type = getsNodePorts(service) || all.some((port) => port.nodePort) ? 'NodePort' : 'ClusterIP';
  return { type, clusterIP, clusterIPs, ipFamilies, ipFamilyPolicy, ports: all };
}

/** The Service with the host's values wherever the tenant gave none. */
export function withHostValues(
  service: KubeObject,
  onHost: KubeObject,
  range: GatewayConfig['nodePortRange'],
): KubeObject {
  const { clusterIP, clusterIPs } = objectAt(onHost, 'spec');
  const ports = portsOf(service).map((port) => {
    const nodePort = numberAt(matchingPort(port, onHost), 'nodePort') ?? 0;
    const isOffered = getsNodePorts(service) && nodePort >= range.first && nodePort <= range.last;
    return isOffered && !at(port, 'nodePort') ? { ...objectAt(port), nodePort } : port;
  });
  const named = addressesOf(service);
  const lacksAddress = named.length < addressesOf(onHost).length && named.every((address) => address === clusterIP);
  const spec = { ...objectAt(service, 'spec'), ports, ...(lacksAddress && { clusterIP, clusterIPs }) };
  return { ...service, spec };
}

/**
 * Whether the reservation can be patched into the Service's copy. A LoadBalancer Service cannot, because some clouds
 * set up the load balancer only on a create.
 */
export function canBecomeCopy(reservation: KubeObject, source: KubeObject): boolean {
  return (
    addressOf(reservation) === addressOf(source) &&
    typeOf(source) !== 'LoadBalancer' &&
    portsOf(reservation).every((port) => matchingPort(port, source))
  );
}
