import { keyOf, nameOfKey } from '../../../kube/object.js';
import { listPodCopies } from '../../../mirror/pod-copies.js';
import type { SnapshotContext } from '../context.js';
import { selectsExistingVolume } from './bindings.js';
import { checkClaim, type ClaimsPlan, type VolumePlan } from './host-claims.js';
import type { NameWithKind, NamespacedName, RestoreImpact, RestoreInput } from './input.js';
import { indexKeyOf } from './kinds.js';
import { planHost } from './prepare.js';
import { stoppedPodsOf, storedBundleRecords } from './stored-records.js';
import { listAllCopies, readTarget, type RestoreTarget } from './target.js';

type VolumeImpact = Pick<
  RestoreImpact,
  'replacedVolumes' | 'createdVolumes' | 'recreatedVolumes' | 'unrestoredVolumes' | 'keptVolumes'
>;

const nameOf = ({ namespace = '', name }: { namespace?: string | undefined; name: string }): NamespacedName => ({
  namespace,
  name,
});

function sorted<T extends NamespacedName & { kind?: string }>(names: readonly T[]): T[] {
  const order = (one: T): string => indexKeyOf(one.kind ?? '', one);
  return names.toSorted((a, b) => (order(a) < order(b) ? -1 : 1));
}

function volumeImpact(restore: RestoreInput, { volumes, copies }: ClaimsPlan): VolumeImpact {
  const { manifest, index, isClone } = restore;
  const written = new Set(volumes.map(({ volume }) => keyOf(volume)));
  const stored = new Set(manifest.volumes.map(keyOf));
  const reasons = new Map(manifest.unreadVolumes.map((volume) => [keyOf(volume), volume.reason]));
  const reasonFor = (key: string): string =>
    stored.has(key)
      ? 'it is ReadOnlyMany, so it is never written'
      : (reasons.get(key) ?? 'it had no volume when the snapshot was taken');
  const unrestored = [...index.claims]
    .filter(([key]) => !written.has(key))
    .map(([key, claim]) => ({
      ...nameOf(nameOfKey(key)),
      reason: reasonFor(key),
      keepsFiles: copies.has(key) || (!isClone && selectsExistingVolume(claim, restore)),
    }));
  const kept = [...copies.keys()].filter((key) => !written.has(key) && !index.claims.has(key));
  const namesOf = (plans: readonly VolumePlan[]): NamespacedName[] => sorted(plans.map(({ volume }) => nameOf(volume)));
  return {
    replacedVolumes: namesOf(volumes.filter((plan) => plan.is === 'usable')),
    createdVolumes: namesOf(volumes.filter((plan) => plan.is === 'new' && !plan.unusable)),
    recreatedVolumes: namesOf(volumes.filter((plan) => plan.is === 'new' && plan.unusable)),
    unrestoredVolumes: sorted(unrestored),
    keptVolumes: sorted(kept.map((key) => nameOf(nameOfKey(key)))),
  };
}

/** Throws if the restored tenant would overwrite a cluster-scoped copy of another tenant that has the same name. */
async function findDeletedCopies(
  target: RestoreTarget,
  { index }: RestoreInput,
  claims: ClaimsPlan,
): Promise<NameWithKind[]> {
  const namespacesWithClaims = new Set([...claims.copies.keys()].map((key) => nameOfKey(key).namespace));
  const deleted: NameWithKind[] = [];
  for (const { syncSpec, source, copy } of await listAllCopies(target)) {
    const { resource, lifecycle } = syncSpec.kind;
    const hasSource = index.objectKeys.has(indexKeyOf(resource.kind, source));
    const otherNamespace = syncSpec.mapper.otherHostNamespaceOf(copy);
    // A clone has none of the original's PersistentVolumes.
    if (otherNamespace && hasSource && lifecycle === 'plain')
      throw new Error(
        `the ${resource.kind} ${copy.metadata.name} on the host belongs to the tenant ${target.tenant.name} in the ` +
          `namespace ${otherNamespace}, and this release would overwrite it; give this release another tenant.name`,
      );
    const isKept =
      !syncSpec.config.prune ||
      lifecycle === 'holdsData' ||
      (lifecycle === 'holdsObjects' && namespacesWithClaims.has(source.name));
    if (!hasSource && !otherNamespace && !isKept) deleted.push({ kind: resource.kind, ...nameOf(source) });
  }
  return deleted;
}

/** Says what a restore would do, and changes nothing. Throws if `prepareHost` or `restoreRecords` is sure to fail. */
export async function previewRestore(
  ctx: Pick<SnapshotContext, 'release'>,
  restore: RestoreInput,
): Promise<RestoreImpact> {
  const { index, isClone, takesTraffic } = restore;
  const stoppedPods = stoppedPodsOf(restore);
  // This throws if a record is damaged, or is from a newer vcsync.
  storedBundleRecords(restore);
  const target = await readTarget(ctx);
  const { claims, namespaces } = await planHost(target, restore);
  for (const plan of claims.volumes)
    if (namespaces.get(plan.volume.namespace)?.is === 'present') await checkClaim(target, plan);
  return {
    ...volumeImpact(restore, claims),
    deletedCopies: sorted(await findDeletedCopies(target, restore, claims)),
    stoppedPodCount: (await listPodCopies(target.host, target.tenant)).length,
    unfinishedJobs: sorted(index.unfinishedJobs),
    cronJobs: sorted(index.cronJobs),
    restartedPods: sorted(index.barePods.filter(({ uid }) => stoppedPods[uid]?.is !== 'finished').map(nameOf)),
    heldTraffic: isClone && !takesTraffic ? sorted(index.trafficObjects) : [],
  };
}
