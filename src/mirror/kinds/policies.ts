import { numberAt, type JsonObject } from '../../json/value.js';
import { editAt } from './editing.js';
import type { KindSync } from '../kind.js';
import type { SyncContext } from '../sync-context.js';
import { POD_DISRUPTION_BUDGETS, NETWORK_POLICIES } from '../resources.js';

export const selectorInOwnNamespace =
  ({ mapper, source }: SyncContext) =>
  (selector: JsonObject | undefined): JsonObject =>
    mapper.translateSelector(selector, { names: [source.metadata.namespace ?? ''] });

/**
 * A copy has no controller whose scale the host could take a share of, and such a budget would refuse every eviction.
 * So it gets the number of Pods that the tenant's own controller has worked out.
 */
function withAbsoluteMinAvailable(spec: JsonObject, { source }: SyncContext): JsonObject {
  const minAvailable = numberAt(source, 'status', 'desiredHealthy');
  const isComputed = (numberAt(source, 'status', 'expectedPods') ?? 0) > 0;
  return isComputed && typeof spec.minAvailable !== 'number'
    ? { ...spec, minAvailable, maxUnavailable: undefined }
    : spec;
}

/** Its status is worked out by the tenant's own controller, from the same Pods. */
export const podDisruptionBudgets: KindSync = {
  resource: POD_DISRUPTION_BUDGETS,
  lifecycle: 'plain',
  toHost: (copy, context) =>
    editAt(editAt(copy, 'spec.selector', selectorInOwnNamespace(context)), 'spec', (spec) =>
      withAbsoluteMinAvailable(spec, context),
    ),
};

function hostPeer(peer: JsonObject, { mapper, source }: SyncContext): JsonObject {
  const { ipBlock, podSelector, namespaceSelector } = peer;
  const selectedNamespaces = namespaceSelector
    ? { selector: namespaceSelector }
    : { names: [source.metadata.namespace ?? ''] };
  return ipBlock ? peer : { podSelector: mapper.translateSelector(podSelector, selectedNamespaces) };
}

export const networkPolicies: KindSync = {
  resource: NETWORK_POLICIES,
  lifecycle: 'plain',
  toHost: (copy, context) =>
    ['spec.ingress[*].from[*]', 'spec.egress[*].to[*]'].reduce(
      (policy, path) => editAt(policy, path, (peer) => hostPeer(peer, context)),
      editAt(copy, 'spec', (spec) => ({
        ...spec,
        podSelector: selectorInOwnNamespace(context)(spec.podSelector as JsonObject | undefined),
      })),
    ),
};
