import { isIP } from 'node:net';
import { listAt, textAt } from '../../../json/value.js';
import { isInRanges } from '../allow-lists.js';
import { Untranslatable } from '../../untranslatable.js';
import type { SyncContext } from '../../sync-context.js';
import { isCountryCode, translateDnsName } from '../services/dns-names.js';

/** The authority ends where the path begins. The nginx variables `$request_uri` and `$uri` begin with the path. */
const URL_PARTS = /^((?:https?|\$scheme):\/\/)(.*?)((?:[/?#]|\$(?:request_)?uri\b|\$\{(?:request_)?uri\}).*)?$/is;
const AUTHORITY = /^([\w.-]+|\[[\da-f:.]+\]|\$host)(:\d+)?$/i;
/** These would end the value in the configuration file that nginx is given, and start another directive. */
const NGINX_SYNTAX = /[\s;"'\\]/;
/** An address in these ranges can be the controller itself, a node, a Pod, a Service or a cloud's metadata server. */
const INTERNAL_RANGES = [
  '0.0.0.0/8',
  '10.0.0.0/8',
  '100.64.0.0/10',
  '127.0.0.0/8',
  '169.254.0.0/16',
  '172.16.0.0/12',
  '192.168.0.0/16',
  '::/127',
  'fc00::/7',
  'fe80::/10',
];

/**
 * Top-level domains that are public or common in private networks, in addition to those that `translateDnsName` knows.
 */
const COMMON_TLDS = new Set(
  'app biz blog cloud corp dev home internal lan local online page pro shop site store tech xyz'.split(' '),
);

/** Returns the IP address if a URL's host is one, also in a form such as `0x7f.1`. */
function addressIn(host: string): string | undefined {
  const address = URL.parse(`http://${host}`)?.hostname.replace(/^\[|\]$/g, '');
  return address !== undefined && isIP(address) ? address : undefined;
}

/** Whether the name is in the cluster's DNS zone for Services (`svc`) or for Pod addresses (`pod`). */
function isInZone(zone: 'svc' | 'pod', host: string, { tenant }: SyncContext): boolean {
  const name = host.toLowerCase().replace(/\.$/, '');
  return ['', '.cluster.local', `.${tenant.clusterDomain}`].some((domain) => name.endsWith(`.${zone}${domain}`));
}

/** Returns the host that a controller must connect to, or undefined if the tenant may not send it there. */
function translateHost(host: string, isHttps: boolean, context: SyncContext): string | undefined {
  const address = addressIn(host);
  if (address !== undefined) {
    const isAllowed = isInRanges(context.tenant.isolation.allow.endpointRanges, address);
    return isAllowed || !isInRanges(INTERNAL_RANGES, address) ? host : undefined;
  }
  if (isInZone('pod', host, context)) return undefined;
  const translated = translateDnsName(host, context);
  // A final dot would go into the TLS server name and the Host header of a site such as `login.acme.dev`.
  return isHttps && translated === `${host}.` && host.split('.').length > 2 ? host : translated;
}

/** Whether a name such as `acme.dev` is more likely a site than `SERVICE.NAMESPACE`. */
function isApexDomain(host: string): boolean {
  const tld = /^[\w-]+\.([a-z]+)$/.exec(host.toLowerCase())?.[1];
  return tld !== undefined && (isCountryCode(tld) || COMMON_TLDS.has(tld));
}

/**
 * nginx sets `$host` from the request, which is safe only if the Ingress accepts nothing but public host names. Returns
 * the first host that is not public. An empty string means that the Ingress accepts any host.
 */
function firstUnsafeHost(context: SyncContext): string | undefined {
  const { source } = context;
  const aliases = textAt(source.metadata.annotations, 'nginx.ingress.kubernetes.io/server-alias')?.split(',') ?? [];
  const rules = listAt(source, 'spec', 'rules').map((rule) => textAt(rule, 'host') ?? '');
  const isOutside = (host: string): boolean =>
    isApexDomain(host) ||
    (/^(\*\.)?[\w.-]+$/.test(host) &&
      ['a', 'a.b', 'a.b.svc'].every((labels) => {
        const name = host.replace('*', labels);
        return translateHost(name, true, context) === name;
      }));
  if (rules.length === 0) return '';
  return [...rules, ...aliases].map((host) => host.trim()).find((host) => !isOutside(host));
}

/** Translates a URL that the host's ingress controller sends requests to. Throws `Untranslatable` for `field`. */
export function translateUpstreamUrl(url: string, field: string, context: SyncContext): string {
  const [, scheme, authority = '', rest = ''] = URL_PARTS.exec(url.trim()) ?? [];
  const [, host, port = ''] = AUTHORITY.exec(authority) ?? [];
  if (scheme === undefined || host === undefined || NGINX_SYNTAX.test(rest)) {
    throw new Untranslatable(
      field,
      'vcsync cannot tell which server this URL leads to; write http(s)://HOST[:PORT]/PATH with no user name, ' +
        'no variable in the host or port, and no spaces, quotes or semicolons',
    );
  }
  if (host.startsWith('$')) {
    const unsafeHost = firstUnsafeHost(context);
    if (unsafeHost === undefined) return url;
    throw new Untranslatable(
      field,
      `this Ingress takes requests for ${unsafeHost || 'any host name'}, so $host could name one of the host's Services; ` +
        "give every rule and server alias a public host name, or use the Service's DNS name here",
    );
  }
  const translated = translateHost(host, scheme.toLowerCase() === 'https://', context);
  if (translated === undefined) {
    throw new Untranslatable(
      field,
      `${host} could be a Pod or Service outside this cluster; use a Service's DNS name, ` +
        'or ask the operator to add the address to isolation.allow.endpointRanges',
    );
  }
  return translated === host ? url : scheme + translated + port + rest;
}

/**
 * Translates the full DNS name of a Service in a `HOST[:PORT]` or a URL that the controller only passes on, in a header
 * or a redirect. Any other host is left as it is, because the controller does not look it up.
 */
export function translateServiceHost(text: string, context: SyncContext): string {
  return text.replace(/^(\s*(?:[\w$]+:\/\/(?:[^/?#]*@)?)?)([\w.-]+)/, (whole, before: string, host: string) =>
    isInZone('svc', host, context) ? before + translateDnsName(host, context) : whole,
  );
}
