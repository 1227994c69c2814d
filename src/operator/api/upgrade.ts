import { at, listAt, numberAt, textAt, type JsonObject } from '../../json/value.js';
import { refusal, type Refusal } from './refusal.js';

/** The number of etcd members in the control plane's Pods, or `external`. */
export type EtcdLayout = number | 'external';

interface MinorVersion {
  readonly major: number;
  readonly minor: number;
}

function minorOf(version: string | undefined): MinorVersion | undefined {
  const [, major, minor] = /^v?(\d+)\.(\d+)(?:$|[-+._])/.exec(version ?? '') ?? [];
  return minor === undefined ? undefined : { major: Number(major), minor: Number(minor) };
}

/** Returns an image's tag, if that is a version such as `v1.34.3`. */
export function versionOfImage(image: string | undefined): string | undefined {
  const tag = /:([^:/]+)$/.exec(image?.replace(/@.*/, '') ?? '')?.[1];
  return minorOf(tag) && tag;
}

function versionOf(values: JsonObject, program: string): string | undefined {
  return versionOfImage(textAt(values, 'controlPlane', program, 'image'));
}

/** `values` must include the chart's defaults. */
export function etcdLayoutOf(values: JsonObject): EtcdLayout {
  const isExternal = listAt(at(values, 'controlPlane', 'etcd', 'external'), 'endpoints').length > 0;
  return isExternal ? 'external' : (numberAt(values, 'controlPlane', 'replicas') ?? 1);
}

/**
 * Allows any patch release of the running minor version or of the next one. `running` is the version that was last
 * ready, not the one last applied. So an upgrade that never came up can be taken back, and two upgrades during one
 * sleep cannot add up to a skipped version.
 */
export function versionChangeRefusal(running: string | undefined, wanted: string | undefined): Refusal | undefined {
  const from = minorOf(running);
  if (!from) return undefined;
  const to = minorOf(wanted);
  const [same, next] = [`${from.major}.${from.minor}`, `${from.major}.${from.minor + 1}`];
  if (!to) {
    const message = `the tag of controlPlane.apiServer.image is not a version, so the change from ${running} cannot be checked`;
    return refusal('UpgradeRefused', `${message}; use a tag such as v${same}.0, which a digest may follow`);
  }
  const step = to.major === from.major ? to.minor - from.minor : (to.major - from.major) * Infinity;
  if (step === 0 || step === 1) return undefined;
  const problem =
    step < 0 ? `is a downgrade; use ${same} or ${next}` : `skips a minor version; upgrade to ${next} first`;
  return refusal('UpgradeRefused', `the change of Kubernetes from ${running} to ${wanted} ${problem}`);
}

/** Kubernetes lets the controller manager and the scheduler have the API server's minor version, or the one before. */
export function versionSkewRefusal(values: JsonObject): Refusal | undefined {
  const apiServer = minorOf(versionOf(values, 'apiServer'));
  for (const program of ['controllerManager', 'scheduler']) {
    const version = versionOf(values, program);
    const other = minorOf(version);
    if (!apiServer || !other) continue;
    if (other.major === apiServer.major && [0, 1].includes(apiServer.minor - other.minor)) continue;
    const problem = `controlPlane.${program}.image has ${version}, which does not work with the API server's ${versionOf(values, 'apiServer')}`;
    return refusal('UpgradeRefused', `${problem}; the class must set both images`);
  }
  return undefined;
}

export function kubernetesVersionOf(values: JsonObject): string | undefined {
  return versionOf(values, 'apiServer');
}

export function etcdChangeRefusal(installed: EtcdLayout | undefined, wanted: EtcdLayout): Refusal | undefined {
  if (installed === undefined || installed === wanted) return undefined;
  const text = (layout: EtcdLayout): string =>
    layout === 'external' ? 'an external etcd' : `${layout} member${layout === 1 ? '' : 's'}`;
  return refusal(
    'ImmutableSetting',
    `etcd cannot change from ${text(installed)} to ${text(wanted)} without a risk to its data; use a class and size with ${text(installed)}, or create a new Tenant`,
  );
}
