// Finds or creates the PersistentVolumeClaim (PVC) on the host for each volume of a snapshot.
import { createDigestFunction, encodeFieldDigests } from '../../../compare/field-digests.js';
import { DIGESTS_ANNOTATION } from '../../../converge/decide/comparison.js';
import { execute } from '../../../converge/executor.js';
import { at, listAt, objectAt, textAt, withValueAt, type Json } from '../../../json/value.js';
import { isLargerQuantity } from '../../../kinds/quantity.js';
import { isBound, sizeOf } from '../../../kinds/volumes.js';
import { hasCode } from '../../../kube/errors.js';
import { keyOf, type KubeObject } from '../../../kube/object.js';
import { RETAINED_MARK, UID_MARK } from '../../../mirror/mapping/names.js';
import type { SyncSpec } from '../../../mirror/mapping/sync-spec.js';
import { PERSISTENT_VOLUME_CLAIMS, STORAGE_CLASSES } from '../../../mirror/resources.js';
import type { Manifest } from '../format.js';
import { annotationsWithoutBinding } from './bindings.js';
import { chooseClass, listHostClasses, requireClass, type HostClasses } from './host-classes.js';
import { create, CREATED_BY_RESTORE, deleteAndWait, type HostContext } from './host-writes.js';
import type { RestoreInput } from './input.js';
import { refuseSharedClaim, refuseSharedVolumes } from './shared-storage.js';
import { asCopy, listCopies, syncSpecFor, type RestoreTarget } from './target.js';

type Volume = Manifest['volumes'][number];

export type VolumePlan = { readonly volume: Volume } & (
  | { readonly is: 'usable'; readonly copy: KubeObject }
  | {
      readonly is: 'new';
      readonly wanted: KubeObject;
      /** The copy that cannot take the files, and is deleted first. */
      readonly unusable: KubeObject | undefined;
      readonly missingClass: KubeObject | undefined;
    }
);

export interface ClaimsPlan {
  /** The volumes whose files are written. A `ReadOnlyMany` PVC is not among them. */
  readonly volumes: readonly VolumePlan[];
  /** The PVCs that are on the host and not terminating, by `NAMESPACE/NAME` in the tenant cluster. */
  readonly copies: ReadonlyMap<string, KubeObject>;
}

const larger = (a: Json | undefined, b: Json | undefined): Json | undefined => (isLargerQuantity(b, a) ? b : a);
const capacityOf = (claim: KubeObject): Json | undefined =>
  larger(sizeOf(claim), at(claim, 'status', 'capacity', 'storage'));

/** A volume can be larger than its PVC asked for, and its files may have used that room. */
function neededSize({ copy, part }: Volume): Json | undefined {
  return isLargerQuantity(String(part.bytes), sizeOf(copy)) ? capacityOf(copy) : sizeOf(copy);
}

function isReadOnly(claim: KubeObject | undefined): boolean {
  const modes = listAt(claim, 'spec', 'accessModes');
  return modes.length > 0 && modes.every((mode) => mode === 'ReadOnlyMany');
}

function canTakeFiles(copy: KubeObject, volume: Volume): boolean {
  const { volumeMode, selector, dataSource } = objectAt(copy, 'spec');
  // A PVC that waits for a certain volume, or for its data source, might wait for ever.
  const willBind = textAt(copy, 'status', 'phase') === 'Pending' && !selector && !dataSource;
  return (
    !copy.metadata.deletionTimestamp &&
    volumeMode !== 'Block' &&
    (isBound(copy) || willBind) &&
    !isLargerQuantity(neededSize(volume), capacityOf(copy))
  );
}

/** Builds the new PVC for the host. It has no volume name, selector or data source, so it gets a new volume. */
function wantedClaim(syncSpec: SyncSpec, restore: RestoreInput, volume: Volume, className?: string): KubeObject {
  const { namespace, name, copy: storedCopy } = volume;
  const claim = restore.index.claims.get(keyOf(volume));
  const annotations = annotationsWithoutBinding(claim);
  const uid = claim?.metadata.uid ?? storedCopy.metadata.annotations?.[UID_MARK];
  const { accessModes, volumeMode } = objectAt(storedCopy, 'spec');
  const wanted = asCopy(syncSpec, {
    apiVersion: 'v1',
    kind: PERSISTENT_VOLUME_CLAIMS.kind,
    metadata: { namespace, name, uid, labels: claim?.metadata.labels, annotations },
    spec: {
      accessModes,
      volumeMode,
      storageClassName: className,
      resources: { requests: { storage: larger(neededSize(volume), sizeOf(claim)) } },
    },
  });
  const volumeName = textAt(claim, 'spec', 'volumeName');
  const isRetained = volumeName
    ? restore.index.retainedVolumes.has(volumeName)
    : storedCopy.metadata.annotations?.[RETAINED_MARK] === 'true';
  // Without digests, the syncer would take the marks for fields that the source has dropped, and remove them.
  const digests = encodeFieldDigests({}, Infinity, createDigestFunction());
  const notes = {
    [DIGESTS_ANNOTATION]: digests,
    [CREATED_BY_RESTORE]: 'true',
    ...(isRetained && { [RETAINED_MARK]: 'true' }),
  };
  return withValueAt(wanted, ['metadata', 'annotations'], { ...wanted.metadata.annotations, ...notes });
}

/** Returns undefined for a volume that cannot be written. */
async function planVolume(
  target: RestoreTarget,
  restore: RestoreInput,
  { syncSpec, classes }: { syncSpec: SyncSpec; classes: HostClasses },
  volume: Volume,
): Promise<VolumePlan | undefined> {
  const { copy: storedCopy } = volume;
  const name = { namespace: volume.namespace, name: volume.name };
  const live = await target.host.get(PERSISTENT_VOLUME_CLAIMS, syncSpec.mapper.copyOf(name));
  const onHost = `the PVC ${keyOf(syncSpec.mapper.copyOf(name))} on the host`;
  if (live && syncSpec.mapper.ownerOf(live, name, undefined).is !== 'ours')
    throw new Error(`${onHost} is not the copy of this tenant's PVC ${keyOf(name)}, and has its name; remove it first`);
  if (live && restore.isClone && live.metadata.uid === storedCopy.metadata.uid)
    throw new Error(`${onHost} is the original's own; give the clone another namespace or another tenant.name`);
  if (isReadOnly(storedCopy) || isReadOnly(live)) return undefined;
  if (live) refuseSharedClaim(restore, name, live);
  if (live && canTakeFiles(live, volume)) return { volume, is: 'usable', copy: live };
  const claim = restore.index.claims.get(keyOf(name));
  const { name: className, missingCopy } = chooseClass(target, restore, classes, { claim, storedCopy });
  const wanted = wantedClaim(syncSpec, restore, volume, className);
  if (!missingCopy) requireClass(classes, wanted, { name, storedCopy });
  return { volume, is: 'new', wanted, unusable: live, missingClass: missingCopy };
}

/** Chooses the host's PVC for each volume. It only reads, and throws if a volume cannot be restored. */
export async function planClaims(target: RestoreTarget, restore: RestoreInput): Promise<ClaimsPlan> {
  const syncSpec = syncSpecFor(target, PERSISTENT_VOLUME_CLAIMS);
  const stored = restore.manifest.volumes;
  if (!syncSpec && stored.length > 0)
    throw new Error(
      'the snapshot has volumes, and this release does not mirror PVCs; turn on tenant.toHost.persistentvolumeclaims',
    );
  if (!syncSpec) return { volumes: [], copies: new Map() };
  const listed = (await listCopies(target, syncSpec)).filter(({ copy }) => !copy.metadata.deletionTimestamp);
  const classes = stored.length > 0 ? await listHostClasses(target) : undefined;
  const volumes: VolumePlan[] = [];
  for (const volume of stored) {
    const plan = await planVolume(target, restore, { syncSpec, classes }, volume);
    if (plan) volumes.push(plan);
  }
  const written = volumes.map((plan) => ({ name: plan.volume, copy: plan.is === 'new' ? plan.wanted : plan.copy }));
  if (restore.isClone) await refuseSharedVolumes(target, classes, written);
  return { volumes, copies: new Map(listed.map(({ source, copy }) => [keyOf(source), copy])) };
}

/** Dry-runs the create of a new PVC, and throws if the host would refuse it. Its namespace must exist. */
export async function checkClaim({ host }: RestoreTarget, plan: VolumePlan): Promise<void> {
  if (plan.is === 'usable') return;
  const operation = { do: 'create', object: plan.wanted } as const;
  const request = { cluster: host, resource: PERSISTENT_VOLUME_CLAIMS, operation, mode: 'dryRun' } as const;
  const result = await execute(request).catch((error: unknown) => {
    // The API server reports that the name is taken only after validation and admission have passed.
    if (!hasCode(error, 409)) throw error;
    return undefined;
  });
  if (result?.is !== 'refused') return;
  const reason = result.refusal.message;
  const countsBoth = plan.unusable && reason.includes('exceeded quota');
  const remedy = countsBoth ? 'raise the quota so that it fits both the present PVC and the new one' : 'correct that';
  throw new Error(
    `the PVC ${keyOf(plan.volume)} needs a new volume, which the host refuses (${reason}); ${remedy}, and restore again`,
  );
}

/** Returns the PVC on the host that takes the volume's files. */
export async function prepareClaim(ctx: HostContext, plan: VolumePlan): Promise<KubeObject> {
  if (plan.is === 'usable') return plan.copy;
  const { host } = ctx.release;
  if (plan.missingClass) {
    // Several volumes can have the same class.
    await create(host, STORAGE_CLASSES, plan.missingClass).catch((error: unknown) => {
      if (!hasCode(error, 409)) throw error;
    });
  }
  if (plan.unusable) await deleteAndWait(ctx, PERSISTENT_VOLUME_CLAIMS, plan.unusable);
  return create(host, PERSISTENT_VOLUME_CLAIMS, plan.wanted);
}
