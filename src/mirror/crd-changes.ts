import { CRDS } from '../converge/cluster-client.js';
import type { Outcome } from '../converge/outcome.js';
import { isLater } from '../kube/informer/object-cache.js';
import type { KubeObject } from '../kube/object.js';
import { ownCrdRevision } from './kinds/custom/crds.js';
import type { SourceAndCopy } from './pass/source-and-copy.js';
import type { TenantContext } from './tenant-context.js';

/** The cache can be older than the live read that the sync spec was made from. */
function isLaterThan({ metadata }: KubeObject, known: KubeObject['metadata']): boolean {
  return metadata.uid === known.uid
    ? (metadata.generation ?? 0) > (known.generation ?? 0)
    : isLater(metadata.resourceVersion, known.resourceVersion);
}

/** Whether the tenant has installed, edited or removed a CRD of its own since the sync spec was made. */
function hasOwnCrdChanged({ syncers, tenant }: TenantContext, { syncer, name }: SourceAndCopy): boolean {
  const crds = syncers.metadataOf(CRDS);
  return crds?.filled === true && ownCrdRevision(crds.get(name.name), tenant.name) !== syncer.syncSpec.ownCrdRevision;
}

/**
 * The sync spec and the schemas of a custom resource are made from its CRD at the start. This says whether the CRD has
 * changed since. Call it after a pass over the CRD, by when the tenant's CRD has followed the host's.
 */
export function hasCrdChanged(context: TenantContext, objects: SourceAndCopy, { change }: Outcome): boolean {
  const { definition } = objects.syncer.syncSpec;
  if (!definition || !objects.source) return false;
  // The tenant's CRD may have been out of date since before the start.
  const wasSpecPatched =
    change?.action === 'patch' && change.drift === undefined && change.fields.some((field) => field.startsWith('spec'));
  return wasSpecPatched || isLaterThan(objects.source, definition) || hasOwnCrdChanged(context, objects);
}
