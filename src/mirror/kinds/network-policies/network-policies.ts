import type { JsonObject } from '../../../json/value.js';
import type { KubeObject } from '../../../kube/object.js';
import type { KindSync } from '../../kind.js';
import { NETWORK_POLICIES } from '../../resources.js';
import type { SyncContext } from '../../sync-context.js';
import { editAt } from '../editing.js';
import { selectorInOwnNamespace } from '../policies.js';
import { inTenantNamespaces, limitsOnHost } from './host-namespaces.js';
import { withinLimits } from './limits.js';

function hostPeer(peer: JsonObject, { mapper, source }: SyncContext): JsonObject {
  const { ipBlock, podSelector, namespaceSelector } = peer;
  const selectedNamespaces = namespaceSelector
    ? { selector: namespaceSelector }
    : { names: [source.metadata.namespace ?? ''] };
  return ipBlock ? peer : inTenantNamespaces(mapper.translateSelector(podSelector, selectedNamespaces), mapper);
}

function translatePolicy(copy: KubeObject, context: SyncContext): KubeObject | undefined {
  const translated = ['spec.ingress[*].from[*]', 'spec.egress[*].to[*]'].reduce(
    (policy, path) => editAt(policy, path, (peer) => hostPeer(peer, context)),
    editAt(copy, 'spec', (spec) => ({
      ...spec,
      podSelector: selectorInOwnNamespace(context)(spec.podSelector as JsonObject | undefined),
    })),
  );
  const limits = context.tenant.isolation.networkPolicy;
  return limits ? withinLimits(translated, limitsOnHost(limits, context), context) : translated;
}

export const networkPolicies: KindSync = {
  resource: NETWORK_POLICIES,
  lifecycle: 'plain',
  toHost: translatePolicy,
};
