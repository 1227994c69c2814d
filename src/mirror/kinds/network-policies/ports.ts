// Set operations on the ports of a NetworkPolicy. A name can stand for any number, so it overlaps with no number.
import type { PolicyPort } from '../../../config/network-policy-schema.js';

const LAST_PORT = 65535;

const protocolOf = ({ protocol = 'TCP' }: PolicyPort): string => protocol;

/** Undefined for a named port. */
function rangeOf({ port, endPort }: PolicyPort): { first: number; last: number } | undefined {
  if (typeof port === 'string') return undefined;
  return port === undefined ? { first: 1, last: LAST_PORT } : { first: port, last: endPort ?? port };
}

export function isPortWithin(inner: PolicyPort, outer: PolicyPort): boolean {
  if (protocolOf(inner) !== protocolOf(outer)) return false;
  const { first, last } = rangeOf(inner) ?? { first: 1, last: LAST_PORT };
  const allowed = rangeOf(outer);
  return allowed ? allowed.first <= first && last <= allowed.last : inner.port === outer.port;
}

/** Returns the ports that are certain to be in both, or undefined if there are none. */
export function intersectPorts(a: PolicyPort, b: PolicyPort): PolicyPort | undefined {
  if (isPortWithin(a, b)) return a;
  if (isPortWithin(b, a)) return b;
  const [one, other] = [rangeOf(a), rangeOf(b)];
  if (!one || !other || protocolOf(a) !== protocolOf(b)) return undefined;
  const [port, endPort] = [Math.max(one.first, other.first), Math.min(one.last, other.last)];
  return port <= endPort ? { ...a, port, endPort } : undefined;
}
