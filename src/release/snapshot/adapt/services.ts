// Gives the snapshot's Services the addresses that the host holds for them, and removes endpoints that are out of date.
import { at, listAt, numberAt, objectAt, textAt, withValueAt, type Json } from '../../../json/value.js';
import { keyOf, type KubeObject } from '../../../kube/object.js';
import { editAt } from '../../../mirror/kinds/editing.js';
import { beforeMove, MOVE_ANNOTATION } from '../../../mirror/kinds/services/cluster-ip-move.js';
import { HIDDEN_LABEL } from '../../../mirror/kinds/services/dns-safety.js';
import { MANAGED_BY, SERVICE_NAME } from '../../../mirror/kinds/services/endpoints.js';
import { RESERVED_MARK, RESERVED_PORTS_ANNOTATION } from '../../../mirror/kinds/services/reservations.js';
import { addressesOf } from '../../../mirror/kinds/services/service-fields.js';
import { isControlPlaneService } from '../../../mirror/kinds/services/services.js';
import type { PreparedHost, ServiceAddresses, SnapshotIndex } from './input.js';

/** The syncer's notes about addresses that the Service may no longer have. */
const ADDRESS_NOTES = [
  ['labels', HIDDEN_LABEL],
  ...[MOVE_ANNOTATION, RESERVED_MARK, RESERVED_PORTS_ANNOTATION].map((key) => ['annotations', key]),
];

/** The key of a port in `ServiceAddresses.nodePorts`. */
export const portKeyOf = (port: Json): string => `${numberAt(port, 'port') ?? 0}/${textAt(port, 'protocol') ?? 'TCP'}`;

function withAddresses(service: KubeObject, given: ServiceAddresses): KubeObject {
  const spec = objectAt(service, 'spec');
  const count = Math.min(given.clusterIPs.length, addressesOf(service).length);
  const lacksSecondFamily = count === 1 && spec.ipFamilyPolicy === 'RequireDualStack';
  const ports = listAt(spec, 'ports').map((port) =>
    at(port, 'nodePort') ? { ...objectAt(port), nodePort: given.nodePorts[portKeyOf(port)] } : port,
  );
  return {
    ...service,
    spec: {
      ...spec,
      clusterIP: given.clusterIPs[0],
      clusterIPs: given.clusterIPs.slice(0, count),
      ipFamilies: given.ipFamilies.slice(0, count),
      ipFamilyPolicy: lacksSecondFamily ? 'SingleStack' : spec.ipFamilyPolicy,
      ports,
      healthCheckNodePort: spec.healthCheckNodePort && (given.healthCheckNodePort ?? spec.healthCheckNodePort),
    },
  };
}

/** The API server and the gateway create their own Services again. */
export function adaptService(service: KubeObject, { addresses }: PreparedHost): KubeObject | undefined {
  if (isControlPlaneService(service)) return undefined;
  const plain = ADDRESS_NOTES.reduce(
    (object, path) => withValueAt(object, ['metadata', ...path], undefined),
    beforeMove(service),
  );
  const given = addresses.get(keyOf(service.metadata));
  return given ? withAddresses(plain, given) : plain;
}

function hasManagedEndpoints(service: KubeObject | undefined): boolean {
  return service !== undefined && (isControlPlaneService(service) || at(service, 'spec', 'selector') !== undefined);
}

export function adaptEndpoints(
  endpoints: KubeObject,
  { services }: SnapshotIndex,
  staleAddresses: ReadonlySet<Json | undefined>,
): KubeObject | undefined {
  if (hasManagedEndpoints(services.get(keyOf(endpoints.metadata)))) return undefined;
  const lists = ['addresses', 'notReadyAddresses'];
  const filtered = lists.reduce(
    (object, list) =>
      editAt(object, `subsets[*].${list}[*]`, (address) => (staleAddresses.has(address.ip) ? undefined : address)),
    endpoints,
  );
  return editAt(filtered, 'subsets[*]', (subset) =>
    lists.some((list) => listAt(subset, list).length > 0) ? subset : undefined,
  );
}

export function adaptEndpointSlice(
  slice: KubeObject,
  staleAddresses: ReadonlySet<Json | undefined>,
): KubeObject | undefined {
  const { namespace, labels = {} } = slice.metadata;
  const isOfApiServer = namespace === 'default' && labels[SERVICE_NAME] === 'kubernetes';
  if (isOfApiServer || labels[MANAGED_BY]?.endsWith('-controller.k8s.io')) return undefined;
  return editAt(slice, 'endpoints[*]', (endpoint) =>
    listAt(endpoint, 'addresses').some((address) => staleAddresses.has(address)) ? undefined : endpoint,
  );
}
