// A policy applies to the Pod and port behind a Service. The tenant's API server and DNS are at other Pods and ports
// than policies for ordinary clusters expect, so a rule that names one of them gets a second rule that reaches it.
import type { LabelSelector, PolicyPeer, PolicyPort } from '../../../config/network-policy-schema.js';
import { at, entries, listAt, textAt } from '../../../json/value.js';
import { nameOfKey } from '../../../kube/object.js';
import { ENDPOINTS, SERVICES } from '../../resources.js';
import type { SyncContext } from '../../sync-context.js';
import { addressesOf } from '../services/service-fields.js';
import { inHostNamespace, inTenantNamespaces } from './host-namespaces.js';
import { cidrOfAddress } from './ip-blocks.js';
import { isPeerWithin } from './peers.js';
import { isPortWithin } from './ports.js';
import { intersectRules, type Rule } from './rules.js';

const KUBERNETES_SERVICE = { namespace: 'default', name: 'kubernetes' };
const API_SERVICE_PORT = 443;
/** The tenant can edit both Services, so only this many of their addresses and ports are read for each rule. */
const MAX_ENTRIES = 8;

function hasPort({ ports }: Rule, port: PolicyPort): boolean {
  return ports.length === 0 || ports.some((own) => isPortWithin(port, own));
}

/** The addresses at which the tenant sees its API server. */
function apiAddresses({ tenant, cache }: SyncContext): string[] {
  const service = cache.counterpart(SERVICES, KUBERNETES_SERVICE)?.source;
  const endpoints = listAt(cache.counterpart(ENDPOINTS, KUBERNETES_SERVICE)?.source, 'subsets')
    .slice(0, MAX_ENTRIES)
    .flatMap((subset) => listAt(subset, 'addresses').slice(0, MAX_ENTRIES))
    .slice(0, MAX_ENTRIES)
    .map((address) => textAt(address, 'ip'));
  return [tenant.apiAddress?.host, ...(service ? addressesOf(service) : []), ...endpoints].flatMap((ip) => ip ?? []);
}

/** Whether the peer is one of the API server's addresses, and nothing else. */
export function isApiAddress({ ipBlock }: PolicyPeer, context: SyncContext): boolean {
  if (!ipBlock || !context.tenant.isolation.networkPolicy?.apiServer) return false;
  return apiAddresses(context).map(cidrOfAddress).includes(ipBlock.cidr);
}

/** Returns the selector of the API server's Pods, if the rule's peers include one of its addresses. */
function apiServerIn({ peers }: Rule, context: SyncContext): LabelSelector | undefined {
  const { isolation, hostNamespace } = context.tenant;
  const podSelector = isolation.networkPolicy?.apiServer?.podSelector;
  if (!podSelector || peers.length === 0) return podSelector;
  const blocks = peers.filter(({ ipBlock }) => ipBlock);
  const isInBlock = (address: string): boolean =>
    blocks.some((block) => isPeerWithin({ ipBlock: { cidr: cidrOfAddress(address) } }, block, hostNamespace));
  return blocks.length > 0 && apiAddresses(context).some(isInBlock) ? podSelector : undefined;
}

/** For an ingress rule, such as one for a webhook. A rule with no peers admits the API server as it is. */
export function rulesFromApiServer(rule: Rule, context: SyncContext): Rule[] {
  const podSelector = rule.peers.length > 0 && apiServerIn(rule, context);
  return podSelector ? [{ peers: [inHostNamespace(podSelector, context)], ports: rule.ports }] : [];
}

/** For an egress rule. It may give the port of the API server's Service or that of its Pods. */
export function rulesToApiServer(rule: Rule, context: SyncContext): Rule[] {
  const { isolation, apiAddress } = context.tenant;
  const port = isolation.networkPolicy?.apiServer?.port;
  if (port === undefined) return [];
  const isNamed = [port, apiAddress?.port ?? API_SERVICE_PORT].some((one) => hasPort(rule, { port: one }));
  const podSelector = isNamed && apiServerIn(rule, context);
  return podSelector ? [{ peers: [inHostNamespace(podSelector, context)], ports: [{ protocol: 'TCP', port }] }] : [];
}

/** For an egress rule that gives a port of the DNS Service, where the DNS Pods listen on another one. */
export function rulesToDns(rule: Rule, { tenant, cache, mapper }: SyncContext): Rule[] {
  if (rule.ports.length === 0) return [];
  const name = nameOfKey(tenant.dnsService);
  const service = cache.counterpart(SERVICES, name)?.source;
  const matchLabels = at(service, 'spec', 'selector');
  const ports = listAt(service, 'spec', 'ports')
    .slice(0, MAX_ENTRIES)
    .flatMap((servicePort) => {
      const { protocol, port, targetPort } = servicePort as PolicyPort & { targetPort: PolicyPort['port'] };
      const target = { protocol, port: targetPort };
      return hasPort(rule, { protocol, port }) && !hasPort(rule, target) ? [target] : [];
    });
  if (ports.length === 0 || entries(matchLabels).length === 0) return [];
  const podSelector = mapper.translateSelector({ matchLabels }, { names: [name.namespace ?? ''] });
  const toDns = intersectRules(
    { ...rule, ports },
    { peers: [inTenantNamespaces(podSelector, mapper)], ports },
    tenant.hostNamespace,
  );
  return toDns ? [toDns] : [];
}
