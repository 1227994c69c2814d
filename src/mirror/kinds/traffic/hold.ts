// An object with the annotation `vcsync.io/hold-traffic` gets no traffic from outside the host cluster. A clone's
// objects have it, because they name the same host names and addresses as the original's.
import { listAt, objectAt } from '../../../json/value.js';
import { groupOf, type KubeObject } from '../../../kube/object.js';
import type { Translate } from '../../kind.js';
import { GATEWAYS, INGRESSES, SERVICES } from '../../resources.js';
import type { SyncContext } from '../../sync-context.js';
import type { Writes } from '../../write.js';
import { typeOf } from '../services/service-fields.js';

export const HOLD_TRAFFIC_ANNOTATION = 'vcsync.io/hold-traffic';

const FIELD = `metadata.annotations["${HOLD_TRAFFIC_ANNOTATION}"]`;
const REMEDY = `to let it take traffic, remove the annotation ${HOLD_TRAFFIC_ANNOTATION}`;
const DNS_ANNOTATION = /^external-dns\.(alpha\.)?kubernetes\.io\//;
/** The API server accepts this annotation only on a LoadBalancer Service. */
const SOURCE_RANGES_ANNOTATION = 'service.beta.kubernetes.io/load-balancer-source-ranges';

const isHeld = ({ metadata }: KubeObject): boolean => metadata.annotations?.[HOLD_TRAFFIC_ANNOTATION] !== undefined;

/** Whether the object's copy would claim a host name, an external IP or a load balancer. */
export function asksForTraffic(object: KubeObject): boolean {
  const { kind, metadata } = object;
  const group = groupOf(object.apiVersion);
  if (group === GATEWAYS.group) return kind === GATEWAYS.kind || kind.endsWith('Route');
  if (group === INGRESSES.group) return kind === INGRESSES.kind;
  if (group !== SERVICES.group || kind !== SERVICES.kind) return false;
  return (
    typeOf(object) === 'LoadBalancer' ||
    listAt(object, 'spec', 'externalIPs').length > 0 ||
    Object.keys(metadata.annotations ?? {}).some((key) => DNS_ANNOTATION.test(key))
  );
}

/** For an Ingress, a Gateway or a route, which has no copy while it is held. */
export function unlessHeld(translate: Translate): Translate {
  return (object, context) => (isHeld(context.source) ? undefined : translate(object, context));
}

/**
 * Warns that the object is held. Call it from `toVirtual` or `withoutCopy`, because a warning in a translation is
 * reported only when the copy is written.
 */
export function reportHold({ source, problems }: SyncContext): Writes {
  if (!isHeld(source) || !asksForTraffic(source)) return [];
  const lacks = source.kind === SERVICES.kind ? 'load balancer, external IP or external DNS name' : 'copy on the host';
  problems.warn(FIELD, `this ${source.kind} is held, and has no ${lacks}; ${REMEDY}`);
  return [];
}

/** A held Service keeps its cluster IP and its node ports, since no other Service can have those. */
export function withoutHeldTraffic(service: KubeObject, { source }: SyncContext): KubeObject {
  if (!isHeld(source) || !asksForTraffic(service)) return service;
  const {
    externalIPs,
    loadBalancerIP,
    loadBalancerClass,
    loadBalancerSourceRanges,
    allocateLoadBalancerNodePorts,
    healthCheckNodePort,
    externalTrafficPolicy,
    ...spec
  } = objectAt(service, 'spec');
  const withoutBalancer = allocateLoadBalancerNodePorts === false ? 'ClusterIP' : 'NodePort';
  const type = typeOf(service) === 'LoadBalancer' ? withoutBalancer : typeOf(service);
  const byType =
    type === 'NodePort'
      ? { externalTrafficPolicy }
      : { ports: spec.ports && listAt(spec, 'ports').map((port) => ({ ...objectAt(port), nodePort: undefined })) };
  const annotations = Object.entries(service.metadata.annotations ?? {}).filter(
    ([key]) => !DNS_ANNOTATION.test(key) && key !== SOURCE_RANGES_ANNOTATION,
  );
  const metadata = { ...service.metadata, annotations: Object.fromEntries(annotations) };
  return { ...service, metadata, spec: { ...spec, type, ...byType } };
}
