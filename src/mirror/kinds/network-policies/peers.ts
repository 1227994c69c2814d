// Set operations on the peers of a NetworkPolicy on the host. Network plugins disagree on whether an `ipBlock` matches
// Pods, so a block overlaps with no selector.
import type { LabelSelector, PolicyPeer } from '../../../config/network-policy-schema.js';
import { equal } from '../../../json/value.js';
import { NAMESPACE_NAME_LABEL } from '../../mapping/selectors.js';
import { intersectBlocks, isBlockWithin, isUnambiguousBlock } from './ip-blocks.js';

/** Whether `inner` has every requirement of `outer`, and so selects nothing that `outer` does not. */
export function isSelectorWithin(inner: LabelSelector = {}, outer: LabelSelector = {}): boolean {
  return (
    Object.entries(outer.matchLabels ?? {}).every(([key, value]) => inner.matchLabels?.[key] === value) &&
    (outer.matchExpressions ?? []).every((test) => inner.matchExpressions?.some((own) => equal(own, test)))
  );
}

/** Returns undefined if the two ask for different values of one label. */
function intersectSelectors(a: LabelSelector = {}, b: LabelSelector = {}): LabelSelector | undefined {
  const matchLabels = { ...a.matchLabels, ...b.matchLabels };
  if (!isSelectorWithin({ matchLabels }, { matchLabels: a.matchLabels })) return undefined;
  const matchExpressions = [...(a.matchExpressions ?? []), ...(b.matchExpressions ?? [])];
  return matchExpressions.length > 0 ? { matchLabels, matchExpressions } : { matchLabels };
}

function namespacesOf({ namespaceSelector }: PolicyPeer, hostNamespace: string): LabelSelector {
  return namespaceSelector ?? { matchLabels: { [NAMESPACE_NAME_LABEL]: hostNamespace } };
}

export function isPeerWithin(inner: PolicyPeer, outer: PolicyPeer, hostNamespace: string): boolean {
  if (inner.ipBlock && outer.ipBlock)
    return isUnambiguousBlock(inner.ipBlock) && isBlockWithin(inner.ipBlock, outer.ipBlock);
  if (inner.ipBlock ?? outer.ipBlock) return false;
  return (
    isSelectorWithin(inner.podSelector, outer.podSelector) &&
    isSelectorWithin(namespacesOf(inner, hostNamespace), namespacesOf(outer, hostNamespace))
  );
}

/** Returns a peer that is certain to be in both, or undefined if there is none. */
export function intersectPeers(a: PolicyPeer, b: PolicyPeer, hostNamespace: string): PolicyPeer | undefined {
  if (a.ipBlock && b.ipBlock) {
    const ipBlock = [a.ipBlock, b.ipBlock].every(isUnambiguousBlock) && intersectBlocks(a.ipBlock, b.ipBlock);
    return ipBlock ? { ipBlock } : undefined;
  }
  if (a.ipBlock ?? b.ipBlock) return undefined;
  const podSelector = intersectSelectors(a.podSelector, b.podSelector);
  const namespaceSelector = intersectSelectors(namespacesOf(a, hostNamespace), namespacesOf(b, hostNamespace));
  if (!podSelector || !namespaceSelector) return undefined;
  return (a.namespaceSelector ?? b.namespaceSelector) ? { podSelector, namespaceSelector } : { podSelector };
}
