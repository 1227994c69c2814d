import { createHash } from 'node:crypto';
import { at, listAt, numberAt, textAt, type JsonObject } from '../../json/value.js';
import { keyOf, type ObjectName } from '../../kube/object.js';
import { CLUSTER_SIZE, type EtcdLayout } from '../../release/etcd/layout.js';
import { checkVersionChange, minorOf } from '../../release/kubernetes-version.js';
import { refusal, type Refusal } from './refusal.js';

/** Returns an image's tag, if that is a version such as `v1.34.3`. */
export function versionOfImage(image: string | undefined): string | undefined {
  const tag = /:([^:/]+)$/.exec(image?.replace(/@.*/, '') ?? '')?.[1];
  return minorOf(tag) && tag;
}

function versionOf(values: JsonObject, program: string): string | undefined {
  return versionOfImage(textAt(values, 'controlPlane', program, 'image'));
}

/** Returns what the template `vcsync.etcdLayout` gives for these values. */
export function etcdLayoutOf(values: JsonObject, release: ObjectName): EtcdLayout {
  const external = at(values, 'controlPlane', 'etcd', 'external');
  if (listAt(external, 'endpoints').length === 0)
    return numberAt(values, 'controlPlane', 'replicas') === CLUSTER_SIZE ? '3-members' : '1-member';
  const prefix = `${textAt(external, 'prefix') || '/vcsync'}/${keyOf(release)}`;
  return `external-${createHash('sha256').update(prefix).digest('hex').slice(0, 10)}`;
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
  if (!to) {
    const message = `the tag of controlPlane.apiServer.image is not a version, so the change from ${running} cannot be checked`;
    return refusal(
      'UpgradeRefused',
      `${message}; use a tag such as v${from.major}.${from.minor}.0, which a digest may follow`,
    );
  }
  const change = checkVersionChange(from, to);
  if (change.is === 'allowed') return undefined;
  const { same, next } = change;
  const problem =
    change.is === 'downgrade'
      ? `is a downgrade; use ${same} or ${next}`
      : `skips a minor version; upgrade to ${next} first`;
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

const MEMBERS: Partial<Record<EtcdLayout, string>> = { '1-member': 'one member', '3-members': 'three members' };

/** The chart checks this too, but only where Helm can read the cluster. */
export function etcdChangeRefusal(installed: EtcdLayout | undefined, wanted: EtcdLayout): Refusal | undefined {
  if (installed === undefined || installed === wanted) return undefined;
  const from = MEMBERS[installed] ?? 'an external etcd';
  const to = MEMBERS[wanted] ?? (installed in MEMBERS ? 'an external etcd' : 'another key prefix');
  const problem = `etcd cannot change from ${from} to ${to}, since the data would not move with it`;
  return refusal('ImmutableSetting', `${problem}; go back to the earlier class or size, or create a new Tenant`);
}
