import { parsePaths, valuesAt } from '../../../json/path.js';
import { at, listAt, textAt, type Json, type JsonObject } from '../../../json/value.js';
import type { KubeObject } from '../../../kube/object.js';
import { editAt, isInRanges } from '../editing.js';
import type { MirroredKind, Scene } from '../../kind.js';
import { ENDPOINT_SLICES, ENDPOINTS, PODS, SERVICES } from '../../resources.js';
import { addressKey } from '../pods/pods.js';
import { isApiService } from './services.js';

const SERVICE_NAME = 'kubernetes.io/service-name';
const MANAGED_BY = 'endpointslice.kubernetes.io/managed-by';
const ADDRESS_LISTS = ['addresses', 'notReadyAddresses'];

/** The host works out the endpoints of a Service with a selector by itself. */
function isSelectorless(scene: Scene, name: string | undefined): boolean {
  const service = name && scene.counterpart(SERVICES, { namespace: scene.source.metadata.namespace, name })?.source;
  return !!service && !isApiService(service) && at(service, 'spec', 'selector') === undefined;
}

/** A Pod's address is taken from the host, since a tenant can write any status that it likes. */
function admitted(scene: Scene, field: string, addresses: readonly Json[]): Set<Json | undefined> {
  const { endpointRanges } = scene.tenant.isolation.allow;
  const isOwn = (ip: Json): boolean =>
    typeof ip === 'string' && (isInRanges(endpointRanges, ip) || scene.isVouchedFor(addressKey(ip)));
  const outside = addresses.filter((ip) => !isOwn(ip));
  if (outside.length > 0)
    scene.refusePart(
      field,
      `left out, as neither the tenant's Pods nor in isolation.allow.endpointRanges: ${JSON.stringify(outside)}`,
    );
  return new Set(addresses.filter((ip) => !outside.includes(ip)));
}

/** `nodeName` stays: a node has one name on both sides, and a traffic policy of `Local` goes by it. */
function withHostTarget({ targetRef, ...endpoint }: JsonObject, scene: Scene): JsonObject {
  const name = textAt(targetRef, 'kind') === 'Pod' ? textAt(targetRef, 'name') : undefined;
  const namespace = textAt(targetRef, 'namespace') ?? scene.source.metadata.namespace;
  return name ? { ...endpoint, targetRef: { kind: 'Pod', ...scene.refer(PODS, { namespace, name }) } } : endpoint;
}

export const endpoints: MirroredKind = {
  resource: ENDPOINTS,
  // The host's controller leaves one behind when our Service loses its selector.
  unmarked: 'taken',
  translate(copy, scene): KubeObject | undefined {
    if (!isSelectorless(scene, scene.source.metadata.name)) return undefined;
    const all = parsePaths(...ADDRESS_LISTS.map((list) => `subsets[*].${list}[*].ip`)).flatMap((path) =>
      valuesAt(copy, path),
    );
    const allowed = admitted(scene, 'subsets', all);
    const filtered = ADDRESS_LISTS.reduce(
      (object, list) =>
        editAt(object, `subsets[*].${list}[*]`, (address) =>
          allowed.has(address.ip) ? withHostTarget(address, scene) : undefined,
        ),
      copy,
    );
    if (allowed.size === 0 && all.length > 0) return undefined;
    return editAt(filtered, 'subsets[*]', (subset) =>
      ADDRESS_LISTS.some((list) => listAt(subset, list).length > 0) ? subset : undefined,
    );
  },
};

export const endpointSlices: MirroredKind = {
  resource: ENDPOINT_SLICES,
  translate(copy, scene): KubeObject | undefined {
    const { labels = {}, namespace } = scene.source.metadata;
    const name = labels[SERVICE_NAME];
    // A slice that Kubernetes derived is derived again on the host.
    if (!name || labels[MANAGED_BY]?.endsWith('-controller.k8s.io') || !isSelectorless(scene, name)) return undefined;
    if (copy.addressType === 'FQDN') {
      // To refuse the whole would leave an earlier copy, whose addresses may by now be another's.
      scene.refusePart('addressType', 'a name could lead anywhere; use IP addresses');
      return undefined;
    }
    const all = listAt(copy, 'endpoints').flatMap((endpoint) => listAt(endpoint, 'addresses'));
    const allowed = admitted(scene, 'endpoints', all);
    if (allowed.size === 0 && all.length > 0) return undefined;
    const filtered = editAt(copy, 'endpoints[*]', (endpoint) =>
      listAt(endpoint, 'addresses').every((ip) => allowed.has(ip)) ? withHostTarget(endpoint, scene) : undefined,
    );
    const marks = { [SERVICE_NAME]: scene.refer(SERVICES, { namespace, name }).name, [MANAGED_BY]: 'vcsync.io' };
    return { ...filtered, metadata: { ...copy.metadata, labels: { ...copy.metadata.labels, ...marks } } };
  },
};
