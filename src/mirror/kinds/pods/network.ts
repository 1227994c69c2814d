import { isIP } from 'node:net';
import { at, listAt, objectAt, textAt, type Json, type JsonObject } from '../../../json/value.js';
import { nameOfKey } from '../../../kube/object.js';
import type { Counterpart, SyncContext } from '../../sync-context.js';
import { SERVICES } from '../../resources.js';
import { addressesOf } from '../services/service-fields.js';
import { addressForPods } from '../services/address-for-pods.js';

const MAX_NAMESERVERS = 3;

function whyNoNameserver(dns: Counterpart | undefined): string {
  if (!dns?.source) return 'does not exist';
  return addressesOf(dns.source).length > 0 ? 'has no copy with a cluster IP on the host' : 'has no cluster IP';
}

/** Points a Pod at the tenant's DNS Service, and merges the Pod's own `dnsConfig` as the kubelet would. */
function dnsOf(spec: JsonObject, context: SyncContext): JsonObject {
  const { clusterDomain, dnsService } = context.tenant;
  const policy = textAt(spec, 'dnsPolicy') ?? 'ClusterFirst';
  if (policy === 'None' || policy === 'Default') return {};
  if (policy === 'ClusterFirst' && spec.hostNetwork === true) return { dnsPolicy: 'Default' };
  const dns = context.cache.counterpart(SERVICES, nameOfKey(dnsService));
  const nameserver = dns && addressForPods(dns, context);
  if (!nameserver) {
    context.problems.warn(
      'spec.dnsPolicy',
      `the DNS Service ${dnsService} ${whyNoNameserver(dns)}, so this Pod uses its node's resolver and cannot look up Services`,
    );
    return { dnsPolicy: 'Default' };
  }
  const own = (key: string): Json[] => listAt(spec, 'dnsConfig', key);
  const domains = [
    `${context.source.metadata.namespace ?? ''}.svc.${clusterDomain}`,
    `svc.${clusterDomain}`,
    clusterDomain,
  ];
  const ndots = own('options').some((option) => textAt(option, 'name') === 'ndots')
    ? []
    : [{ name: 'ndots', value: '5' }];
  return {
    dnsPolicy: 'None',
    dnsConfig: {
      nameservers: [...new Set([nameserver, ...own('nameservers')])].slice(0, MAX_NAMESERVERS),
      searches: [...new Set([...domains, ...own('searches')])],
      options: [...ndots, ...own('options')],
    },
  };
}

function aliasesOf(spec: JsonObject, { tenant: { apiAddress, clusterDomain } }: SyncContext): Json | undefined {
  if (!apiAddress || !isIP(apiAddress.host)) return spec.hostAliases;
  const hostnames = ['kubernetes.default', 'kubernetes.default.svc', `kubernetes.default.svc.${clusterDomain}`];
  const own = listAt(spec, 'hostAliases');
  const same = own.filter((alias) => at(alias, 'ip') === apiAddress.host);
  return [
    ...own.filter((alias) => !same.includes(alias)),
    { ip: apiAddress.host, hostnames: [...same.flatMap((alias) => listAt(alias, 'hostnames')), ...hostnames] },
  ];
}

/** Returns the copy's fields for DNS, host aliases and the hostname. */
export function networkFields(context: SyncContext): JsonObject {
  const spec = objectAt(context.source, 'spec');
  const ownName = context.source.metadata.name.replaceAll('.', '-').slice(0, 63).replace(/-+$/, '');
  return { ...dnsOf(spec, context), hostAliases: aliasesOf(spec, context), hostname: spec.hostname ?? ownName };
}
