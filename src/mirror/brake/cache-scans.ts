// Searches the informers' caches for the facts that can set the deletion brake.
import type { TenantConfig } from '../../config/schema.js';
import { keyOf, type ObjectName } from '../../kube/object.js';
import type { ResourceSyncer } from '../cache/resource-syncer.js';
import { lifecycleOf } from '../lifecycle/lifecycles.js';
import { UID_MARK } from '../mapping/names.js';

/**
 * Returns the unknown tenants that have bound Pods of this cluster. A Pod that this tenant also has a copy of is
 * skipped, because it shows that one cluster is mirrored to several hosts.
 */
export function findOtherTenants(
  syncers: readonly ResourceSyncer[],
  tenant: Pick<TenantConfig, 'scheduling'>,
  knownTenants: readonly string[],
): string[] {
  const found = new Set<string>();
  for (const syncer of syncers.filter(({ syncSpec }) => lifecycleOf(syncSpec).placedBy !== undefined)) {
    for (const source of syncer.sources?.values() ?? []) {
      const placedBy = lifecycleOf(syncer.syncSpec).placedBy?.(source, tenant);
      if (placedBy === undefined || knownTenants.includes(placedBy) || source.metadata.deletionTimestamp) continue;
      const copy = syncer.copies.get(keyOf(syncer.syncSpec.mapper.copyOf(source.metadata)));
      if (syncer.hasListedCopyOf(source.metadata) && copy?.metadata.annotations?.[UID_MARK] !== source.metadata.uid)
        found.add(placedBy);
    }
  }
  return [...found].sort();
}

/** Returns the copies on the host that would be deleted if their sources were gone. */
export function prunableCopies(syncers: readonly ResourceSyncer[]): { syncer: ResourceSyncer; name: ObjectName }[] {
  return syncers
    .filter(
      ({ syncSpec: { config, kind, to, isDerived } }) =>
        to.side === 'host' && config.prune && kind.lifecycle !== 'holdsData' && !isDerived,
    )
    .flatMap((syncer) => sourceNamesOfCopies(syncer).map((name) => ({ syncer, name })));
}

/**
 * Returns the source's name for each cached copy, except copies that are terminating or are another host namespace's.
 */
function sourceNamesOfCopies({ copies, syncSpec: { mapper } }: ResourceSyncer): ObjectName[] {
  return [...copies.values()].flatMap((copy) =>
    copy.metadata.deletionTimestamp || mapper.otherHostNamespaceOf(copy) ? [] : (mapper.sourceOf(copy) ?? []),
  );
}
