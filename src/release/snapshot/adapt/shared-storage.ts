// Keeps a clone's restore from writing to storage that may be the original's. A clone can have such storage before it is
// restored, because its bundles may hold the same PersistentVolumes and PVCs as the original's.
import { at, textAt } from '../../../json/value.js';
import { isDefaultClass } from '../../../kinds/default-class.js';
import { keyOf, type KubeObject } from '../../../kube/object.js';
import { classOf } from '../../../mirror/kinds/storage/claim-translation.js';
import { PERSISTENT_VOLUMES } from '../../../mirror/resources.js';
import type { ClaimName } from '../format.js';
import { selectsExistingVolume } from './bindings.js';
import type { HostClasses } from './host-classes.js';
import { CREATED_BY_RESTORE } from './host-writes.js';
import type { RestoreInput } from './input.js';
import { listCopies, syncSpecFor, type RestoreTarget } from './target.js';

const BOUND_BY_CONTROLLER = 'pv.kubernetes.io/bound-by-controller';

const REMEDY = 'install the clone afresh without the bundle that creates it, and restore again';

function mayShareStorage(copy: KubeObject, claim: KubeObject | undefined, restore: RestoreInput): boolean {
  const { annotations = {}, uid = '' } = copy.metadata;
  const volumeName = textAt(copy, 'spec', 'volumeName');
  const wasProvisioned = volumeName === `pvc-${uid}`;
  if (wasProvisioned || annotations[CREATED_BY_RESTORE]) return false;
  const namesVolume = volumeName !== undefined && !annotations[BOUND_BY_CONTROLLER];
  if (namesVolume || at(copy, 'spec', 'selector')) return true;
  return claim !== undefined && selectsExistingVolume(claim, restore);
}

/**
 * Throws if a clone's PVC may use the original's storage. The restore cannot delete that PVC and create another,
 * because the reclaim policy could delete the storage.
 */
export function refuseSharedClaim(restore: RestoreInput, name: ClaimName, copy: KubeObject): void {
  if (!restore.isClone || !mayShareStorage(copy, restore.index.claims.get(keyOf(name)), restore)) return;
  throw new Error(
    `the clone's PVC ${keyOf(name)} selects an existing volume, so the restore could overwrite the original's files; ${REMEDY}`,
  );
}

/** Throws if the host could bind one of these PVCs to a PersistentVolume of the clone, and not provision a volume. */
export async function refuseSharedVolumes(
  target: RestoreTarget,
  classes: HostClasses,
  claims: readonly { name: ClaimName; copy: KubeObject }[],
): Promise<void> {
  const syncSpec = syncSpecFor(target, PERSISTENT_VOLUMES);
  const unbound = claims.filter(({ copy }) => !textAt(copy, 'spec', 'volumeName'));
  if (!syncSpec || unbound.length === 0) return;
  const defaultClass = classes?.find(isDefaultClass)?.metadata.name ?? '';
  for (const { source, copy: volume } of await listCopies(target, syncSpec)) {
    if (textAt(volume, 'spec', 'claimRef', 'uid')) continue;
    const match = unbound.find(({ copy }) => (classOf(copy) ?? defaultClass) === (classOf(volume) ?? ''));
    if (match)
      throw new Error(
        `the PVC ${keyOf(match.name)} could bind to the clone's PersistentVolume ${source.name}, which may name the ` +
          `original's storage; ${REMEDY}`,
      );
  }
}
