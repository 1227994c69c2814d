import { randomInt } from 'node:crypto';
import { isIPv4 } from 'node:net';
import { hasCode } from '../kube/errors.js';
import { SERVICES } from '../mirror/resources.js';
import type { Release } from './release.js';

const WIDEST_PREFIX = 8;
const NARROWEST_PREFIX = 27;
/** The host also rejects an address that is in range but in use, so several addresses are tried. */
const SAMPLES = 8;

const numberOf = (address: string): number => address.split('.').reduce((sum, part) => sum * 256 + Number(part), 0);
const addressOf = (value: number): string => [24, 16, 8, 0].map((shift) => (value >>> shift) & 255).join('.');

async function acceptsClusterIp({ host, namespace, name }: Release, clusterIP: string): Promise<boolean> {
  const metadata = { namespace, name: `${name}-range-probe` };
  try {
    await host.create(
      SERVICES,
      { apiVersion: 'v1', kind: 'Service', metadata, spec: { clusterIP, ports: [{ port: 443 }] } },
      { dryRun: true },
    );
    return true;
  } catch (error) {
    if (hasCode(error, 422) && error.causes.some(({ field }) => field?.startsWith('spec.clusterIP'))) return false;
    throw error;
  }
}

/**
 * Detects the host's Service CIDR from one address in it. No API reveals the CIDR to a user who has permissions in only
 * one namespace, so this creates Services as dry runs. For each block around the known address, widest first, it tries
 * addresses in the half that does not contain the known address. The first block with an accepted address is the CIDR.
 */
export async function findServiceRange(release: Release, known: string): Promise<string> {
  // If the host accepts even an address that is reserved for documentation, its dry runs do not check the range.
  if (isIPv4(known) && !(await acceptsClusterIp(release, '192.0.2.77'))) {
    for (let prefix = WIDEST_PREFIX; prefix <= NARROWEST_PREFIX; prefix++) {
      const half = 2 ** (31 - prefix);
      const offset = numberOf(known) % (2 * half);
      const start = numberOf(known) - offset;
      const otherHalf = offset < half ? start + half : start;
      const samples = Array.from({ length: SAMPLES }, () => addressOf(otherHalf + randomInt(half)));
      const accepted = await Promise.all(samples.map(async (address) => acceptsClusterIp(release, address)));
      if (accepted.includes(true)) return `${addressOf(start)}/${prefix}`;
    }
  }
  throw new Error("cannot detect the host's Service CIDR; set controlPlane.serviceCidr in the chart's values");
}
