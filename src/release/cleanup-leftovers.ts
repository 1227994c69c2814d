import { SECRETS } from '../converge/record/store.js';
import type { ObjectName, Resource } from '../kube/object.js';
import { PERSISTENT_VOLUME_CLAIMS } from '../mirror/resources.js';
import { deleteIfPresent } from '../mirror/teardown.js';
import { DERIVED_PARTS } from './certificates.js';
import { etcdClaimName, etcdPodNames } from './etcd/layout.js';
import type { Release } from './release.js';

function leftoversOf(release: Release, withData: boolean): [Resource, ObjectName][] {
  const derived = DERIVED_PARTS.map((part): [Resource, ObjectName] => [SECRETS, release.nameOf(part)]);
  if (!withData) return derived;
  // No layout has more members than this one.
  const claims = etcdPodNames(release.name, '3-members').map((pod): [Resource, ObjectName] => [
    PERSISTENT_VOLUME_CLAIMS,
    { namespace: release.namespace, name: etcdClaimName(pod) },
  ]);
  return [...derived, ...claims, [SECRETS, release.nameOf('authority')]];
}

/** Deletes the objects that the Pods and the StatefulSet of an uninstalled release have created for it. */
export async function deleteLeftovers(release: Release, { deletesData }: { deletesData: boolean }): Promise<void> {
  for (const [resource, name] of leftoversOf(release, deletesData)) {
    const object = await release.host.get(resource, name);
    if (object && release.owns(object)) await deleteIfPresent(release.host, resource, object);
  }
}
