// The meaning of `isolation.allow.hostnames`, and the annotations by which an object can claim further host names.

const HOSTNAME = /^(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*$/i;

/**
 * A pattern is one name, or `*.DOMAIN` for every name below that domain, at any depth. A wildcard name is allowed if all
 * the names that it stands for are. Case and a final dot make no difference.
 */
export function isHostnameAllowed(patterns: readonly string[], hostname: string): boolean {
  const withoutDot = hostname.replace(/\.$/, '');
  const name = withoutDot.toLowerCase();
  return (
    HOSTNAME.test(withoutDot) &&
    patterns.some((pattern) => (pattern.startsWith('*.') ? name.endsWith(pattern.slice(1)) : name === pattern))
  );
}

/** The value of each of these annotations is a list of host names. */
const NAME_LIST_KEYS = [
  /\/(server-alias|redirect-from)$/,
  /^external-dns\.(alpha\.)?kubernetes\.io\/(internal-)?hostname$/,
  /^cert-manager\.io\/(common-name|alt-names)$/,
  /^konghq\.com\/(host-aliases|snis)$/,
  /^appgw\.ingress\.kubernetes\.io\/hostname-extension$/,
  /^traefik\.ingress\.kubernetes\.io\/router\.tls\.domains\./i,
  /^(dns|cert)\.gardener\.cloud\/(dnsnames|commonname)$/,
];

/** These claim names in a form that cannot be compared with a pattern. */
const UNCHECKABLE_KEYS = [/\/(server-alias|redirect-from)-regex$/, /^cert-manager\.io\/(ip|uri)-sans$/];

export const ALB_CONDITIONS = /^alb\.ingress\.kubernetes\.io\/conditions\./;
/** A JSON escape could hide the field's name. */
const HOST_CONDITION = /host-header|\\u/i;

/** Returns the names that an annotation adds to the hosts of the rules, or undefined if they cannot be known. */
export function hostnamesInAnnotation(key: string, value: string, ruleHosts: readonly string[]): string[] | undefined {
  if (value.trim() === '') return [];
  if (UNCHECKABLE_KEYS.some((pattern) => pattern.test(key))) return undefined;
  if (ALB_CONDITIONS.test(key) && HOST_CONDITION.test(value)) return undefined;
  if (key.endsWith('/from-to-www-redirect') && value !== 'false')
    return ruleHosts.map((host) => (host.startsWith('www.') ? host.slice('www.'.length) : `www.${host}`));
  // Only a comma separates names: some controllers split at a space, and others remove it and join the two parts.
  const names = NAME_LIST_KEYS.some((pattern) => pattern.test(key)) ? value.split(',') : [];
  return names.map((name) => name.trim()).filter((name) => name !== '');
}
