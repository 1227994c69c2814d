import { textAt } from '../json/value.js';
import type { Cluster } from '../kube/client/cluster.js';

interface MinorVersion {
  readonly major: number;
  readonly minor: number;
}

type VersionChange =
  | { readonly is: 'allowed' }
  /** `same` and `next` are the two minor versions that would be allowed. */
  | { readonly is: 'downgrade' | 'skip'; readonly same: string; readonly next: string };

/** Reads a version such as `v1.34.3`. Returns undefined for any other text. */
export function minorOf(version: string | undefined): MinorVersion | undefined {
  const [, major, minor] = /^v?(\d+)\.(\d+)(?:$|[-+._])/.exec(version ?? '') ?? [];
  return minor === undefined ? undefined : { major: Number(major), minor: Number(minor) };
}

/** How many minor versions `to` is newer than `from`. It is infinite if the major versions differ. */
function minorVersionsBetween(from: MinorVersion, to: MinorVersion): number {
  return to.major === from.major ? to.minor - from.minor : (to.major - from.major) * Infinity;
}

/** Kubernetes can start on etcd data that its own minor version, or the one before, has written. */
export function checkVersionChange(from: MinorVersion, to: MinorVersion): VersionChange {
  const step = minorVersionsBetween(from, to);
  if (step === 0 || step === 1) return { is: 'allowed' };
  const [same, next] = [`${from.major}.${from.minor}`, `${from.major}.${from.minor + 1}`];
  return { is: step < 0 ? 'downgrade' : 'skip', same, next };
}

/** Asks the API server for its version, such as `v1.34.3`. */
export async function readKubernetesVersion(cluster: Cluster): Promise<string> {
  return textAt(await cluster.request({ method: 'GET', path: '/version' }), 'gitVersion') ?? '';
}
