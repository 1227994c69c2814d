import type { Outcome } from '../converge/outcome.js';
import { CRDS } from '../converge/cluster-client.js';
import { isLater } from '../kube/informer/object-cache.js';
import type { KubeObject } from '../kube/object.js';
import { ownCrdRevision } from './kinds/custom/definitions.js';
import type { Pair } from './pair.js';

/** A cache can lag behind the live read that the route rests on. */
function isLaterThan({ metadata }: KubeObject, basis: KubeObject['metadata']): boolean {
  return metadata.uid === basis.uid
    ? (metadata.generation ?? 0) > (basis.generation ?? 0)
    : isLater(metadata.resourceVersion, basis.resourceVersion);
}

/** Whether the tenant has installed, edited or removed a CRD of its own since the route was worked out. */
function hasOwnCrdChanged({ syncer, name, tenantContext }: Pair): boolean {
  const crds = tenantContext.syncers.metadataOf(CRDS);
  return (
    crds?.filled === true &&
    ownCrdRevision(crds.get(name.name), tenantContext.tenant.name) !== syncer.syncSpec.ownCrdRevision
  );
}

/**
 * A custom kind's route and schemas rest on its CRD as it was at the start. This tells when they no longer hold.
 * Ask after each pass, by when the tenant's CRD has followed the host's.
 */
export function isRedefinition(pair: Pair, { change }: Outcome): boolean {
  const { syncer, source } = pair;
  const { definition } = syncer.syncSpec;
  if (!definition || !source) return false;
  // The tenant's may have been behind since before the start.
  const hasFollowed =
    change?.action === 'patch' && change.drift === undefined && change.fields.some((field) => field.startsWith('spec'));
  return hasFollowed || isLaterThan(source, definition) || hasOwnCrdChanged(pair);
}
