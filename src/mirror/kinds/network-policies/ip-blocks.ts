// Set operations on the `ipBlock` of a NetworkPolicy. Two CIDRs are either disjoint, or one contains the other.
import { isIP } from 'node:net';
import { isCidr, type IpBlock } from '../../../config/network-policy-schema.js';
import { isInRanges } from '../allow-lists.js';

const addressOf = (cidr: string): string => cidr.split('/')[0] ?? '';
const prefixLengthOf = (cidr: string): number => Number(cidr.split('/')[1]);

export const cidrOfAddress = (address: string): string => `${address}/${isIP(address) === 4 ? 32 : 128}`;

/**
 * Kubernetes has accepted CIDRs that programs read in different ways: those with leading zeros, and IPv4 addresses that
 * are written as IPv6.
 */
function isUnambiguous(cidr: string): boolean {
  return isCidr(cidr) && (isIP(addressOf(cidr)) === 4 || !isInRanges(['::ffff:0:0/96'], addressOf(cidr)));
}

export function isUnambiguousBlock({ cidr, except = [] }: IpBlock): boolean {
  return [cidr, ...except].every(isUnambiguous);
}

function contains(outer: string, inner: string): boolean {
  return (
    isIP(addressOf(outer)) === isIP(addressOf(inner)) &&
    prefixLengthOf(outer) <= prefixLengthOf(inner) &&
    isInRanges([outer], addressOf(inner))
  );
}

/** Returns the addresses that are in both blocks, or undefined if there are none. */
export function intersectBlocks(a: IpBlock, b: IpBlock): IpBlock | undefined {
  const cidr = contains(b.cidr, a.cidr) ? a.cidr : contains(a.cidr, b.cidr) ? b.cidr : undefined;
  const exceptions = [...new Set([...(a.except ?? []), ...(b.except ?? [])])];
  if (cidr === undefined || exceptions.some((exception) => contains(exception, cidr))) return undefined;
  // The API server rejects an exception that is outside the CIDR.
  const except = exceptions.filter((exception) => contains(cidr, exception));
  return except.length > 0 ? { cidr, except } : { cidr };
}

export function isBlockWithin(inner: IpBlock, outer: IpBlock): boolean {
  const isLeftOut = (exception: string): boolean =>
    !(contains(inner.cidr, exception) || contains(exception, inner.cidr)) ||
    (inner.except ?? []).some((own) => contains(own, exception));
  return contains(outer.cidr, inner.cidr) && (outer.except ?? []).every(isLeftOut);
}
