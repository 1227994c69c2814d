// Reads what a snapshot needs to know about etcd from the control plane's StatefulSet.
import { posix } from 'node:path';
import { listAt, objectAt, textAt, type JsonObject } from '../../../json/value.js';
import type { KubeObject } from '../../../kube/object.js';

const DEFAULT_PREFIX = '/registry';

export const podSpecOf = (workload: KubeObject): JsonObject => objectAt(workload, 'spec', 'template', 'spec');

export function containerOf(statefulSet: KubeObject, name: 'etcd' | 'kube-apiserver'): JsonObject {
  const container = listAt(podSpecOf(statefulSet), 'initContainers').find((one) => textAt(one, 'name') === name);
  if (container) return objectAt(container);
  throw new Error(
    `the StatefulSet ${statefulSet.metadata.name} has no container ${name}; upgrade the release with vcsync's chart`,
  );
}

export const commandOf = (container: JsonObject): string[] =>
  [...listAt(container, 'command'), ...listAt(container, 'args')].filter((word) => typeof word === 'string');

/** Returns each value that a flag is given, as `--flag=value` or as `--flag value`. */
export function flagValues(container: JsonObject, flag: string): string[] {
  return commandOf(container).flatMap((word, index, words) => {
    if (word === flag) return words[index + 1] ?? [];
    return word.startsWith(`${flag}=`) ? word.slice(flag.length + 1) : [];
  });
}

/** Returns the start of the tenant's keys, without the last slash. The API server cleans the flag in the same way. */
export function keyPrefixOf(statefulSet: KubeObject): string {
  const flag = flagValues(containerOf(statefulSet, 'kube-apiserver'), '--etcd-prefix').at(-1) ?? DEFAULT_PREFIX;
  return posix.join('/', flag).replace(/\/$/, '');
}

/** Returns the volumes of the Pod that a container mounts. A volume from `volumeClaimTemplates` is not among them. */
export function volumesOf(statefulSet: KubeObject, container: JsonObject): JsonObject[] {
  const mounted = listAt(container, 'volumeMounts').map((mount) => textAt(mount, 'name'));
  const volumes = listAt(podSpecOf(statefulSet), 'volumes').map((volume) => objectAt(volume));
  return volumes.filter((volume) => mounted.includes(textAt(volume, 'name')));
}
