import {
  equal,
  listAt,
  numberAt,
  objectAt,
  textAt,
  withValueAt,
  type Json,
  type JsonObject,
} from '../../../json/value.js';
import type { KubeObject } from '../../../kube/object.js';
import { inOrderOfPreference } from '../write-builders.js';
import type { SyncContext } from '../../sync-context.js';
import type { Write } from '../../write.js';
import { RESERVED_PORTS_ANNOTATION } from './reservations.js';
import { addressesOf, matchingPort, typeOf, usesNodePorts } from './service-fields.js';

// A copy requests the tenant's cluster IPs and node ports when it is created, and they are not compared afterwards. The
// writes in this file request the values that a Service gains in an update. They are sent before the copy's own patch,
// which would let the host choose.

/** An annotation on a copy. It lists the tenant's cluster IPs that were requested from the host and refused. */
const REFUSED_IPS_ANNOTATION = 'vcsync.io/refused-cluster-ips';

export function withRefusedAddresses(copy: KubeObject, service: KubeObject): KubeObject {
  return withValueAt(copy, ['metadata', 'annotations', REFUSED_IPS_ANNOTATION], addressesOf(service).join());
}

export function hostRefusedAddresses(source: KubeObject, copy: KubeObject): boolean {
  return textAt(copy.metadata.annotations, REFUSED_IPS_ANNOTATION) === addressesOf(source).join();
}

const nodePortOf = (port: Json | undefined): number | undefined => numberAt(port, 'nodePort');

function withSpec(service: KubeObject, fields: JsonObject): KubeObject {
  return { ...service, spec: { ...objectAt(service, 'spec'), ...fields } };
}

function request(label: string, copy: KubeObject, next: KubeObject): Write {
  return { on: 'copy', label, do: 'update', object: copy, next };
}

/**
 * The type is not set to LoadBalancer here, because a cloud must see that type together with the Service's annotations.
 */
function portFields(source: KubeObject, copy: KubeObject, isRequested: (nodePort?: number) => boolean): JsonObject {
  const ports = listAt(source, 'spec', 'ports').map((port) => ({
    ...objectAt(port),
    nodePort: nodePortOf(isRequested(nodePortOf(port)) ? port : matchingPort(port, copy)),
  }));
  if (usesNodePorts(copy)) return { ports };
  return { type: ports.some(nodePortOf) ? 'NodePort' : 'ClusterIP', ports };
}

/** Each request asks for less than the one before, and is sent only if the host has refused that one. */
function addressRequests(source: KubeObject, copy: KubeObject): Write[] {
  const [wanted, current] = [addressesOf(source), addressesOf(copy)];
  const gainsFirst = typeOf(copy) === 'ExternalName' && wanted.length > 0;
  const gainsSecond = wanted.length === 2 && equal(current, wanted.slice(0, 1)) && !hostRefusedAddresses(source, copy);
  if (!gainsFirst && !gainsSecond) return [];

  const { clusterIP, clusterIPs, ipFamilies, ipFamilyPolicy } = objectAt(source, 'spec');
  const addresses = { clusterIP, clusterIPs, ipFamilies, ipFamilyPolicy };
  const base = gainsFirst
    ? withSpec(copy, { externalName: undefined, ...portFields(source, copy, () => false) })
    : copy;
  const withPorts = withSpec(base, { ...addresses, ...portFields(source, copy, () => true) });
  return inOrderOfPreference([
    ...(gainsFirst && usesNodePorts(source) ? [request('its cluster IP and node ports', copy, withPorts)] : []),
    request('its cluster IP', copy, withSpec(base, addresses)),
    request('a cluster IP that the host picks', copy, withRefusedAddresses(base, source)),
  ]);
}

function nodePortRequests(source: KubeObject, copy: KubeObject): Write[] {
  const reserved = textAt(source.metadata.annotations, RESERVED_PORTS_ANNOTATION)?.split(',') ?? [];
  const isReserved = (nodePort?: number): boolean => reserved.includes(String(nodePort));
  const isDue = listAt(source, 'spec', 'ports').some(
    (port) => isReserved(nodePortOf(port)) && nodePortOf(port) !== nodePortOf(matchingPort(port, copy)),
  );
  return isDue && usesNodePorts(source) && addressesOf(copy).length > 0
    ? [request('its new node ports', copy, withSpec(copy, portFields(source, copy, isReserved)))]
    : [];
}

export function allocationRequests(service: KubeObject, copy: KubeObject, context: SyncContext): Write[] {
  const source = context.withPatches(service);
  return typeOf(source) === 'ExternalName' ? [] : [...addressRequests(source, copy), ...nodePortRequests(source, copy)];
}

/**
 * Removes the gateway's annotation once it has been used, so that a host that changes the node ports is not asked
 * again.
 */
export function removePortsAnnotation(source: KubeObject): Write | undefined {
  if (textAt(source.metadata.annotations, RESERVED_PORTS_ANNOTATION) === undefined) return undefined;
  const next = withValueAt(source, ['metadata', 'annotations', RESERVED_PORTS_ANNOTATION], undefined);
  return { on: 'source', label: 'the annotation on its new node ports', do: 'update', object: source, next };
}
