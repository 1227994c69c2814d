import type { PolicyPeer, PolicyPort } from '../../../config/network-policy-schema.js';
import { intersectPeers, isPeerWithin } from './peers.js';
import { intersectPorts, isPortWithin } from './ports.js';

/** A rule of either direction. As in Kubernetes, an empty list means every peer or every port. */
export interface Rule {
  readonly peers: readonly PolicyPeer[];
  readonly ports: readonly PolicyPort[];
}

/** Returns undefined if nothing is in both lists, because an empty list would allow everything. */
function intersectLists<Item>(
  a: readonly Item[],
  b: readonly Item[],
  intersect: (one: Item, other: Item) => Item | undefined,
): readonly Item[] | undefined {
  if (a.length === 0 || b.length === 0) return [...a, ...b];
  const common = a.flatMap((one) => b.flatMap((other) => intersect(one, other) ?? []));
  return common.length > 0 ? common : undefined;
}

function isListWithin<Item>(
  inner: readonly Item[],
  outer: readonly Item[],
  isWithin: (one: Item, other: Item) => boolean,
): boolean {
  if (outer.length === 0) return true;
  return inner.length > 0 && inner.every((one) => outer.some((other) => isWithin(one, other)));
}

export function intersectRules(a: Rule, b: Rule, hostNamespace: string): Rule | undefined {
  const ports = intersectLists(a.ports, b.ports, intersectPorts);
  const peers = ports && intersectLists(a.peers, b.peers, (one, other) => intersectPeers(one, other, hostNamespace));
  return peers && { peers, ports };
}

/** Whether the limits are certain to allow all that the rule does. */
export function isRuleWithin(rule: Rule, limits: readonly Rule[], hostNamespace: string): boolean {
  const eachPeer = rule.peers.length > 0 ? rule.peers.map((peer) => [peer]) : [[]];
  return eachPeer.every((peers) => {
    const portLists = limits
      .filter((limit) => isListWithin(peers, limit.peers, (one, other) => isPeerWithin(one, other, hostNamespace)))
      .map(({ ports }) => ports);
    if (portLists.length === 0) return false;
    return portLists.some(({ length }) => length === 0) || isListWithin(rule.ports, portLists.flat(), isPortWithin);
  });
}

/** Returns rules that allow only what both `rule` and one of the limits allow. */
export function limitRule(rule: Rule, limits: readonly Rule[], hostNamespace: string): Rule[] {
  if (isRuleWithin(rule, limits, hostNamespace)) return [rule];
  return limits.flatMap((limit) => intersectRules(rule, limit, hostNamespace) ?? []);
}
