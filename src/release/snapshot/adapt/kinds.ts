import { groupOf, type KubeObject, type ObjectName } from '../../../kube/object.js';

/** Returns a text such as `Pod` or `Job.batch`, so that a custom resource is never taken for a built-in one. */
export function groupKindOf({ apiVersion, kind }: KubeObject): string {
  const group = groupOf(apiVersion);
  return group === '' ? kind : `${kind}.${group}`;
}

/** Returns an object's key in `SnapshotIndex.objectKeys`. */
export const indexKeyOf = (kind: string, { namespace = '', name }: ObjectName): string =>
  `${kind}/${namespace}/${name}`;
