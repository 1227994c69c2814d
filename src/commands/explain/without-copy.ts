// Says why an object has no copy, where no plan gives a reason.
import type { TenantConfig } from '../../config/schema.js';
import { healthOf, type ObjectHealth } from '../../kinds/health.js';
import { resourceName, type KubeObject, type Resource } from '../../kube/object.js';
import { selects } from '../../kube/selector.js';
import { TO_HOST } from '../../mirror/kinds/catalog.js';
import { configPathOf } from '../../mirror/kinds/resource-spellings.js';
import type { SyncSpec } from '../../mirror/mapping/sync-spec.js';
import { notMirroredMessage } from '../../mirror/not-mirrored/kinds.js';
import type { ExplainedState } from './schema.js';

const WORKLOADS = ['CronJob', 'DaemonSet', 'Deployment', 'Job', 'ReplicaSet', 'ReplicationController', 'StatefulSet'];

/** When the translation of a kind calls for no copy. */
const NEEDS_NO_COPY: Readonly<Record<string, string>> = {
  Pod: 'the Pod has ended or is being deleted, and a Pod is never run twice',
  Service: "it leads to the tenant's own API server, which Pods reach at apiAddress",
  Endpoints:
    'only the Endpoints of a mirrored Service that has no selector are mirrored; the host works out the others',
  EndpointSlice:
    'only a slice that the tenant wrote for a mirrored Service with no selector is mirrored; the host works out the others',
  PriorityClass: 'every cluster has the system classes of its own',
};

/** Only Pods and workloads have a health without a copy. Any other object would wrongly look healthy. */
export function healthWithoutCopy(object: KubeObject): ObjectHealth | undefined {
  return object.kind === 'Pod' || WORKLOADS.includes(object.kind) ? healthOf(object) : undefined;
}

export function kindNotMirrored(tenant: TenantConfig, resource: Resource, isCustom: boolean): ExplainedState {
  const { kind, plural } = resource;
  const name = resourceName(resource);
  const state = 'notMirrored';
  if (isCustom || TO_HOST.some((one) => resourceName(one.resource) === name))
    return { state, reason: notMirroredMessage(tenant, resource, isCustom ? name : plural) };
  const reason = WORKLOADS.includes(kind)
    ? `a ${kind} is never mirrored; the tenant's own controller makes its Pods, so run vcsync explain for one of those`
    : `this ${kind} exists only in the tenant's cluster, and ${plural} cannot be mirrored to the host`;
  return { state, reason };
}

/** For an object of a mirrored kind. `skipped` means that the mirror did not take it for a source. */
export function whyNoCopy(
  tenant: TenantConfig,
  syncSpec: SyncSpec,
  object: KubeObject,
  planning: 'planned' | 'skipped' | 'failed',
): ExplainedState {
  const { from, onlyReferenced, kind } = syncSpec;
  const section = configPathOf(tenant, 'toHost', kind.resource);
  if (!selects({ labelSelector: from.labelSelector }, object))
    return {
      state: 'notSelected',
      reason: `its labels do not match ${from.labelSelector ?? ''} (${section}.selector)`,
    };
  if (onlyReferenced && planning === 'skipped') {
    const reason = `no mirrored object refers to it; it is mirrored once one does, or if ${section}.all is true`;
    return { state: 'notReferenced', reason };
  }
  if (planning !== 'planned')
    return { state: 'pending', reason: 'it could not be planned; see the errors and warnings' };
  const reason = object.metadata.deletionTimestamp ? 'it is being deleted' : NEEDS_NO_COPY[object.kind];
  return { state: 'noCopy', reason: reason ?? 'its kind calls for no copy of it' };
}
