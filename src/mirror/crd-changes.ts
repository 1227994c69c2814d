import { CRDS } from '../converge/cluster-client.js';
import type { Outcome } from '../converge/outcome.js';
import { isLater } from '../kube/informer/object-cache.js';
import type { KubeObject } from '../kube/object.js';
import { ownCrdRevision } from './kinds/custom/crds.js';
import type { SourceAndCopy } from './pass/source-and-copy.js';
import type { TenantContext } from './tenant-context.js';

/**
 * Whether the CRD is newer than the known one. A mere difference is not enough, because the cache can be older than the
 * live read that the sync spec was made from.
 */
function isLaterThan({ metadata }: KubeObject, known: KubeObject['metadata']): boolean {
  return metadata.uid === known.uid
    ? (metadata.generation ?? 0) > (known.generation ?? 0)
    : isLater(metadata.resourceVersion, known.resourceVersion);
}

/** Whether the tenant has installed, edited or removed a CRD of its own since the sync spec was made. */
function hasOwnCrdChanged({ syncers, tenant }: TenantContext, { syncer, name }: SourceAndCopy): boolean {
  const crds = syncers.metadataOf(CRDS);
  return (
    crds?.hasSynced === true && ownCrdRevision(crds.get(name.name), tenant.name) !== syncer.syncSpec.ownCrdRevision
  );
}

/**
 * Whether a CRD has changed since the sync spec and the schemas of its custom resource were built from it. Call it
 * after a pass over the CRD, when the tenant's CRD has been updated from the host's.
 */
export function hasCrdChanged(context: TenantContext, objects: SourceAndCopy, { change }: Outcome): boolean {
  const { definition } = objects.syncer.syncSpec;
  if (!definition || !objects.source) return false;
  // A patch counts too, because the tenant's CRD may already have been out of date at the start.
  const wasSpecPatched =
    change?.action === 'patch' && change.drift === undefined && change.fields.some((field) => field.startsWith('spec'));
  return wasSpecPatched || isLaterThan(objects.source, definition) || hasOwnCrdChanged(context, objects);
}
