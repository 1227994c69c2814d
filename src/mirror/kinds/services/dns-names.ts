import type { TenantConfig } from '../../../config/schema.js';
import type { SyncContext } from '../../sync-context.js';
import { SERVICES } from '../../resources.js';

/** What the translation of a DNS name needs to know. A `SyncContext` has all of it. */
export interface DnsNameContext extends Pick<SyncContext, 'source' | 'refer'> {
  readonly cache: Pick<SyncContext['cache'], 'counterpart'>;
  readonly tenant: Pick<TenantConfig, 'clusterDomain' | 'hostNamespace'>;
}

/** Most hosts have this domain, so a name in it is translated whatever the tenant's own domain is. */
const DEFAULT_CLUSTER_DOMAIN = 'cluster.local';
/** `HOSTNAME.SERVICE.NAMESPACE` is the longest name that a Pod's search domains complete to that of a Service. */
const MAX_SHORT_NAME_LABELS = 3;
const PUBLIC_DOMAIN = /(^|\.)(com|net|org|edu|gov|io|info|invalid|example(\.[a-z]+)?)$/;
const COUNTRIES = new Intl.DisplayNames('en', { type: 'region', fallback: 'none' });

export function isCountryCode(label: string): boolean {
  return /^[a-z]{2}$/.test(label) && COUNTRIES.of(label.toUpperCase()) !== undefined;
}

function isPublicName(labels: readonly string[]): boolean {
  const isCountry = isCountryCode(labels.at(-1) ?? '');
  // With two labels a country code proves nothing: `db.qa` is more likely a Service than a site in Qatar.
  return PUBLIC_DOMAIN.test(labels.join('.')) || (isCountry && labels.length > 2);
}

/** `labels` ends with the Service and its namespace. Any labels before those pick one Pod or port of the Service. */
function nameOnHost(labels: readonly string[], suffix: string, { refer, tenant }: DnsNameContext): string {
  const [name = '', namespace = ''] = labels.slice(-2);
  const copy = refer(SERVICES, { namespace, name });
  return [...labels.slice(0, -2), copy.name, copy.namespace ?? tenant.hostNamespace].join('.') + suffix;
}

/**
 * Returns the DNS name that a controller on the host must look up to reach what `dnsName` means in the tenant's
 * cluster. Apply it once: it does not recognize a name that it has already translated.
 *
 * - A name that ends in `.svc`, `.svc.CLUSTER_DOMAIN` or `.svc.cluster.local` becomes the name of that Service's copy.
 * - So does a single label, and `[HOSTNAME.]SERVICE.NAMESPACE` if the tenant has that Service.
 * - Any other short name gets a final dot, so that the host's search domains cannot complete it to a host Service.
 * - Other public names, long names and IP addresses are returned unchanged.
 */
export function translateDnsName(dnsName: string, context: DnsNameContext): string {
  const finalDot = dnsName.endsWith('.') ? '.' : '';
  const name = dnsName.toLowerCase().slice(0, dnsName.length - finalDot.length);
  const suffixes = [`.svc.${context.tenant.clusterDomain}`, `.svc.${DEFAULT_CLUSTER_DOMAIN}`, '.svc'];
  const suffix = suffixes.find((candidate) => name.endsWith(candidate));
  if (suffix) {
    const labels = name.slice(0, -suffix.length).split('.');
    if (labels.length >= 2) return nameOnHost(labels, suffix + finalDot, context);
  }

  const labels = name.split('.');
  const isShortName = !finalDot && labels.length <= MAX_SHORT_NAME_LABELS && /^[a-z0-9_.-]+$/.test(name);
  if (!isShortName) return dnsName;
  if (labels.length === 1) return nameOnHost([name, context.source.metadata.namespace ?? ''], '.svc', context);
  const [service = '', namespace = ''] = labels.slice(-2);
  const isOwnService = context.cache.counterpart(SERVICES, { namespace, name: service })?.source !== undefined;
  if (isOwnService) return nameOnHost(labels, '.svc', context);
  return isPublicName(labels) ? dnsName : `${dnsName}.`;
}
