import { SECRETS } from '../converge/record/store.js';
import type { ObjectName, Resource } from '../kube/object.js';
import { PERSISTENT_VOLUME_CLAIMS } from '../mirror/resources.js';
import { deleteIfPresent } from '../mirror/teardown.js';
import { DERIVED_PARTS } from './certificates.js';
import type { Release } from './release.js';

function leftoversOf(release: Release, withData: boolean): [Resource, ObjectName][] {
  const derived = DERIVED_PARTS.map((part): [Resource, ObjectName] => [SECRETS, release.nameOf(part)]);
  if (!withData) return derived;
  const claim = { namespace: release.namespace, name: `data-${release.nameOf('control-plane').name}-0` };
  return [...derived, [PERSISTENT_VOLUME_CLAIMS, claim], [SECRETS, release.nameOf('authority')]];
}

/** Deletes the objects that the Pods and the StatefulSet of an uninstalled release have created for it. */
export async function deleteLeftovers(release: Release, { deletesData }: { deletesData: boolean }): Promise<void> {
  for (const [resource, name] of leftoversOf(release, deletesData)) {
    const object = await release.host.get(resource, name);
    if (object && release.owns(object)) await deleteIfPresent(release.host, resource, object);
  }
}
