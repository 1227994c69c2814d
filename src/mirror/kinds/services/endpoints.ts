import { parsePaths, valuesAt } from '../../../json/path.js';
import { at, listAt, textAt, type Json, type JsonObject } from '../../../json/value.js';
import type { KubeObject } from '../../../kube/object.js';
import { editAt } from '../editing.js';
import { isInRanges } from '../allow-lists.js';
import type { KindSync } from '../../kind.js';
import type { SyncContext } from '../../sync-context.js';
import { ENDPOINT_SLICES, ENDPOINTS, PODS, SERVICES } from '../../resources.js';
import { addressKey } from '../pods/pods.js';
import { isControlPlaneService } from './services.js';

export const SERVICE_NAME = 'kubernetes.io/service-name';
export const MANAGED_BY = 'endpointslice.kubernetes.io/managed-by';
const ADDRESS_LISTS = ['addresses', 'notReadyAddresses'];

/** Only a Service without a selector has its endpoints mirrored. The host computes the endpoints of the others. */
function isSelectorless(context: SyncContext, name: string | undefined): boolean {
  const { namespace } = context.source.metadata;
  const { source: service, copy } = name ? (context.cache.counterpart(SERVICES, { namespace, name }) ?? {}) : {};
  // Under `hostNamespaces`, a Service of this name on the host may be someone else's until the copy exists.
  if (context.tenant.hostNamespaces && !copy && !context.isDryRun) return false;
  return !!service && !isControlPlaneService(service) && at(service, 'spec', 'selector') === undefined;
}

/**
 * Returns the addresses that the tenant may use. Pod IPs come from the host, because a tenant can write any Pod status.
 */
function allowedAddresses(context: SyncContext, field: string, addresses: readonly Json[]): Set<Json | undefined> {
  const { endpointRanges } = context.tenant.isolation.allow;
  const isOwn = (ip: Json): boolean =>
    typeof ip === 'string' && (isInRanges(endpointRanges, ip) || context.cache.isHeldByCopy(PODS, addressKey(ip)));
  const outside = addresses.filter((ip) => !isOwn(ip));
  if (outside.length > 0)
    context.problems.refusePart(
      field,
      `left out, as neither the tenant's Pods nor in isolation.allow.endpointRanges: ${JSON.stringify(outside)}`,
    );
  return new Set(addresses.filter((ip) => !outside.includes(ip)));
}

/**
 * Translates `targetRef`. `nodeName` is kept, because it is the same on both sides and the `Local` traffic policy uses
 * it.
 */
function withHostTarget({ targetRef, ...endpoint }: JsonObject, context: SyncContext): JsonObject {
  const name = textAt(targetRef, 'kind') === 'Pod' ? textAt(targetRef, 'name') : undefined;
  const namespace = textAt(targetRef, 'namespace') ?? context.source.metadata.namespace;
  return name ? { ...endpoint, targetRef: { kind: 'Pod', ...context.refer(PODS, { namespace, name }) } } : endpoint;
}

export const endpoints: KindSync = {
  resource: ENDPOINTS,
  lifecycle: 'plain',
  // The host's controller leaves an Endpoints object behind when our Service loses its selector.
  onUnmarkedObject: 'adopt',
  toHost(copy, context): KubeObject | undefined {
    if (!isSelectorless(context, context.source.metadata.name)) return undefined;
    const all = parsePaths(...ADDRESS_LISTS.map((list) => `subsets[*].${list}[*].ip`)).flatMap((path) =>
      valuesAt(copy, path),
    );
    const allowed = allowedAddresses(context, 'subsets', all);
    const filtered = ADDRESS_LISTS.reduce(
      (object, list) =>
        editAt(object, `subsets[*].${list}[*]`, (address) =>
          allowed.has(address.ip) ? withHostTarget(address, context) : undefined,
        ),
      copy,
    );
    if (allowed.size === 0 && all.length > 0) return undefined;
    return editAt(filtered, 'subsets[*]', (subset) =>
      ADDRESS_LISTS.some((list) => listAt(subset, list).length > 0) ? subset : undefined,
    );
  },
};

export const endpointSlices: KindSync = {
  resource: ENDPOINT_SLICES,
  lifecycle: 'plain',
  toHost(copy, context): KubeObject | undefined {
    const { labels = {}, namespace } = context.source.metadata;
    const name = labels[SERVICE_NAME];
    // An EndpointSlice that a Kubernetes controller manages is not mirrored, because the host creates its own.
    if (!name || labels[MANAGED_BY]?.endsWith('-controller.k8s.io') || !isSelectorless(context, name)) return undefined;
    if (copy.addressType === 'FQDN') {
      // Refusing the whole object would keep an earlier copy, whose addresses may belong to someone else by now.
      context.problems.refusePart('addressType', 'a name could lead anywhere; use IP addresses');
      return undefined;
    }
    const all = listAt(copy, 'endpoints').flatMap((endpoint) => listAt(endpoint, 'addresses'));
    const allowed = allowedAddresses(context, 'endpoints', all);
    if (allowed.size === 0 && all.length > 0) return undefined;
    const filtered = editAt(copy, 'endpoints[*]', (endpoint) =>
      listAt(endpoint, 'addresses').every((ip) => allowed.has(ip)) ? withHostTarget(endpoint, context) : undefined,
    );
    const marks = { [SERVICE_NAME]: context.refer(SERVICES, { namespace, name }).name, [MANAGED_BY]: 'vcsync.io' };
    return { ...filtered, metadata: { ...copy.metadata, labels: { ...copy.metadata.labels, ...marks } } };
  },
};
