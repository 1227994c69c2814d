import type { Cluster } from '../client/cluster.js';
import { isLater } from './object-cache.js';
import type { KubeObject, ObjectName, Resource } from '../object.js';
import { olderView, type OlderView } from './revision-history.js';

export interface ConfirmedRead {
  readonly object: KubeObject | undefined;
  /** Whether the `get` and the list showed the same object, or both showed none. */
  readonly isConfirmed: boolean;
  /** Set if either response is older than a revision that was seen before the read. */
  readonly olderView: OlderView | undefined;
}

/**
 * Gets an object, and then lists it by name. A 404 has no revision, so only the list shows at which revision the object
 * was absent. A load balancer may send the two requests to different servers, so the responses must also agree.
 */
export async function confirmedRead(
  { cluster, resource }: { readonly cluster: Cluster; readonly resource: Resource },
  name: ObjectName,
  { subject, seenRevision }: Omit<OlderView, 'answeredRevision'>,
): Promise<ConfirmedRead> {
  const object = await cluster.get(resource, name);
  const { item, revision } = await cluster.listOne(resource, name);
  const isConfirmed = item?.metadata.uid === object?.metadata.uid;
  const getMissedIt = !isConfirmed && item !== undefined && !isLater(item.metadata.resourceVersion, seenRevision);
  return {
    object,
    isConfirmed,
    olderView: olderView(subject, seenRevision, revision) ?? (getMissedIt ? { subject, seenRevision } : undefined),
  };
}
