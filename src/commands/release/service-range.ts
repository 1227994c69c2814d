import { randomInt } from 'node:crypto';
import { isIPv4 } from 'node:net';
import { hasCode } from '../../kube/errors.js';
import { SERVICES } from '../../mirror/resources.js';
import type { Release } from './release.js';

const WIDEST_PREFIX = 8;
const NARROWEST_PREFIX = 27;
/** An address inside the range is refused too if it is taken, so several are tried. */
const SAMPLES = 8;

const numberOf = (address: string): number => address.split('.').reduce((sum, part) => sum * 256 + Number(part), 0);
const addressOf = (value: number): string => [24, 16, 8, 0].map((shift) => (value >>> shift) & 255).join('.');

async function isGranted({ host, namespace, name }: Release, clusterIP: string): Promise<boolean> {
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
 * The host's range of Service addresses, from one address in it. No API tells it to one who has rights in a namespace
 * only, so this asks by dry runs: the range is the widest block whose other half holds an address that the host grants.
 */
export async function findServiceRange(release: Release, known: string): Promise<string> {
  // A host that grants even an address kept for documentation checks nothing in a dry run.
  if (isIPv4(known) && !(await isGranted(release, '192.0.2.77'))) {
    for (let prefix = WIDEST_PREFIX; prefix <= NARROWEST_PREFIX; prefix++) {
      const half = 2 ** (31 - prefix);
      const offset = numberOf(known) % (2 * half);
      const start = numberOf(known) - offset;
      const otherHalf = offset < half ? start + half : start;
      const samples = Array.from({ length: SAMPLES }, () => addressOf(otherHalf + randomInt(half)));
      const granted = await Promise.all(samples.map(async (address) => isGranted(release, address)));
      if (granted.includes(true)) return `${addressOf(start)}/${prefix}`;
    }
  }
  throw new Error("cannot find out the host's range of Service addresses; set controlPlane.serviceCidr in the chart");
}
