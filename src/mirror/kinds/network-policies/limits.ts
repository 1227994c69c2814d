// NetworkPolicies are additive, so a copy may allow only what `isolation.networkPolicy` allows too.
import type { NetworkPolicyLimits, PolicyPeer, PolicyPort } from '../../../config/network-policy-schema.js';
import { stableJson } from '../../../json/text.js';
import { listAt, objectAt, type Json, type JsonObject } from '../../../json/value.js';
import type { KubeObject } from '../../../kube/object.js';
import type { SyncContext } from '../../sync-context.js';
import { isApiAddress, rulesFromApiServer, rulesToApiServer, rulesToDns } from './cluster-services.js';
import { isSelectorWithin } from './peers.js';
import { isRuleWithin, limitRule, type Rule } from './rules.js';

type Direction = 'ingress' | 'egress';

const PEERS_KEY = { ingress: 'from', egress: 'to' } as const;
/** For the rules of one direction. It bounds the work, and keeps a copy small enough for the host to accept its update. */
const MAX_RULES_BYTES = 256 * 1024;
/** The same bound for the policy's labels, annotations and `podSelector`. */
const MAX_REST_BYTES = 64 * 1024;

function ruleOf(rule: Json, direction: Direction): Rule {
  return { peers: listAt(rule, PEERS_KEY[direction]) as PolicyPeer[], ports: listAt(rule, 'ports') as PolicyPort[] };
}

function asJson({ peers, ports }: Rule, direction: Direction): JsonObject {
  return {
    [PEERS_KEY[direction]]: peers.length > 0 ? [...peers] : undefined,
    ports: ports.length > 0 ? [...ports] : undefined,
  };
}

/**
 * Whether the limits allow all of the rule. A peer that is the API server's address counts as allowed if the
 * limits allow `forApiServer`, the rules that replace it.
 */
function isKeptWhole(
  rule: Rule,
  forApiServer: readonly Rule[],
  limits: readonly Rule[],
  context: SyncContext,
): boolean {
  const isAllowed = (one: Rule): boolean => isRuleWithin(one, limits, context.tenant.hostNamespace);
  if (forApiServer.length === 0 || !forApiServer.every(isAllowed) || rule.peers.length === 0) return isAllowed(rule);
  const peers = rule.peers.filter((peer) => !isApiAddress(peer, context));
  return peers.length === 0 || isAllowed({ ...rule, peers });
}

function limitedRules(spec: JsonObject, direction: Direction, limits: readonly Rule[], context: SyncContext): Json[] {
  const narrowed: string[] = [];
  const rules = listAt(spec, direction).flatMap((json, index) => {
    const rule = ruleOf(json, direction);
    const forApiServer = (direction === 'egress' ? rulesToApiServer : rulesFromApiServer)(rule, context);
    const forDns = direction === 'egress' ? rulesToDns(rule, context) : [];
    if (!isKeptWhole(rule, forApiServer, limits, context)) narrowed.push(`${direction}[${index}]`);
    return [rule, ...forApiServer, ...forDns].flatMap((one) => limitRule(one, limits, context.tenant.hostNamespace));
  });
  if (narrowed.length > 0) {
    context.problems.warn(
      `spec.${direction}`,
      `${narrowed.join(', ')} asks for traffic that the platform team does not allow, and that part stays ` +
        "blocked; if you need it, ask for it in the chart's networkPolicy or in isolation.networkPolicy",
    );
  }
  const all = rules.map((rule) => asJson(rule, direction));
  return [...new Map(all.map((rule) => [stableJson(rule), rule])).values()];
}

const isTooLarge = (rules: readonly Json[]): boolean => JSON.stringify(rules).length > MAX_RULES_BYTES;

/** Takes a policy whose selectors are already translated. It never throws, because a refusal would keep the old copy. */
export function withinLimits(
  copy: KubeObject,
  limits: NetworkPolicyLimits,
  context: SyncContext,
): KubeObject | undefined {
  const spec = objectAt(copy, 'spec');
  // The host could reject every update of such a copy, which would then keep rules that the limits no longer allow.
  if (JSON.stringify([copy.metadata, spec.podSelector]).length > MAX_REST_BYTES) {
    context.problems.refusePart(
      'metadata',
      `its labels, annotations and podSelector take more than ${MAX_REST_BYTES / 1024} KiB, so the policy allows nothing; shorten them`,
    );
    return undefined;
  }
  const rulesFor = (direction: Direction): Json[] | undefined => {
    const applicable = limits[direction]
      .filter(({ podSelector }) => isSelectorWithin(objectAt(spec, 'podSelector'), podSelector))
      .map((limit) => ruleOf(limit, direction));
    const rules = isTooLarge(listAt(spec, direction)) ? undefined : limitedRules(spec, direction, applicable, context);
    if (rules && !isTooLarge(rules)) return rules.length > 0 ? rules : undefined;
    context.problems.refusePart(
      `spec.${direction}`,
      `on the host these rules take more than ${MAX_RULES_BYTES / 1024} KiB, so they allow nothing; split them into several policies`,
    );
    return undefined;
  };
  return { ...copy, spec: { ...spec, ingress: rulesFor('ingress'), egress: rulesFor('egress') } };
}
