// Backs up and restores the files of a tenant's volumes. Each claim here is a PVC on the host.
import { at, textAt } from '../../../json/value.js';
import { isBound } from '../../../kinds/volumes.js';
import { hasCode } from '../../../kube/errors.js';
import { keyOf, type KubeObject } from '../../../kube/object.js';
import { PERSISTENT_VOLUME_CLAIMS } from '../../../mirror/resources.js';
import type { SnapshotContext } from '../context.js';
import type { ClaimName, Part } from '../format.js';
import { refusalOfJob } from '../jobs/check.js';
import { readTenantConfig } from '../jobs/tenant-config.js';
import { RepositoryError } from '../repository/failure.js';
import { startRestic, stoppingOnError } from '../repository/restic-job.js';
import type { Restic } from '../repository/restic.js';
import { readRepositorySecret } from '../repository/secret.js';
import { backUpFiles, restoreFiles, VOLUME_PARENT, type VolumeBackup } from './files.js';
import {
  accessModesOf,
  findMountingPod,
  isBlockVolume,
  ROOT_FOLDER,
  volumeJob,
  type VolumeAccess,
  type VolumeJobOptions,
} from './job.js';
import { NO_DATA } from './unread.js';

const ENFORCED_LEVEL = 'pod-security.kubernetes.io/enforce';

export interface VolumeToRestore {
  readonly claim: KubeObject;
  readonly part: Part;
  /** The PVC's namespace and name in the tenant cluster, for messages. */
  readonly nameInTenant?: ClaimName | undefined;
  /**
   * New volumes with the same value are provisioned for one node, so that a Pod can mount them together. Use the node
   * that each was first provisioned for.
   */
  readonly nodeGroup?: string | undefined;
}

/** Returns why no Job can read the volume, even if no Pod uses it. */
function unreadReasonOf(claim: KubeObject): string | undefined {
  if (claim.metadata.deletionTimestamp) return NO_DATA.beingDeleted;
  if (!isBound(claim)) return NO_DATA.unbound;
  return isBlockVolume(claim) ? 'it is a block volume, which has no files to read' : undefined;
}

/** Returns a reason if the PVC has been deleted since. It uses a list, because the CronJob may not `get` PVCs. */
async function findDeletionReason({ release }: SnapshotContext, { metadata }: KubeObject): Promise<string | undefined> {
  const query = { namespace: metadata.namespace, fieldSelector: `metadata.name=${metadata.name}` };
  const [live] = await release.host.list(PERSISTENT_VOLUME_CLAIMS, query);
  if (!live || live.metadata.uid !== metadata.uid) return NO_DATA.deleted;
  return live.metadata.deletionTimestamp ? NO_DATA.beingDeleted : undefined;
}

/**
 * Dry-runs a volume Job in each namespace of the claims, and throws if the host would refuse one. For a restore, the
 * claims and their namespaces need not exist yet.
 */
export async function checkVolumeJobs(
  ctx: SnapshotContext,
  claims: readonly KubeObject[],
  access: VolumeAccess = 'restore',
): Promise<void> {
  const mountable = claims.filter((claim) => (access === 'read' ? !unreadReasonOf(claim) : !isBlockVolume(claim)));
  if (mountable.length === 0) return;
  const config = await readTenantConfig(ctx.release);
  for (const [namespace = '', claim] of new Map(mountable.map((one) => [one.metadata.namespace, one]))) {
    const job = volumeJob(ctx, { access, config, mounts: [{ claim, parentFolder: VOLUME_PARENT }] });
    const refusal = await refusalOfJob(ctx, job).catch((error: unknown) => {
      if (!hasCode(error, 404)) throw error;
      const isRestricted = at(config.hostNamespaces?.labels, ENFORCED_LEVEL) === 'restricted';
      return isRestricted ? `hostNamespaces.labels will give it ${ENFORCED_LEVEL}=restricted` : undefined;
    });
    // A restore and --quiesce stop the tenant's Pods first, which frees the quota.
    if (refusal === undefined || refusal.includes('exceeded quota')) continue;
    throw new Error(
      `the namespace ${namespace} forbids the Job that keeps the owner and mode of a volume's files, which runs as root ` +
        `(${refusal}); allow the Pod Security level baseline there`,
    );
  }
}

async function withVolumeJob<Result>(
  ctx: SnapshotContext,
  options: Omit<VolumeJobOptions, 'config'>,
  work: (restic: Restic) => Promise<Result>,
): Promise<Result> {
  const job = volumeJob(ctx, { ...options, config: await readTenantConfig(ctx.release) });
  const { restic, stop } = await startRestic(ctx, job, await readRepositorySecret(ctx), ROOT_FOLDER);
  const result = await stoppingOnError(ctx, stop, async () => work(restic));
  await stop();
  return result;
}

/** Stores the volume's files as a part of the snapshot. If only some could be read, it returns a part and a reason. */
export async function backUpVolume(ctx: SnapshotContext, snapshotId: string, claim: KubeObject): Promise<VolumeBackup> {
  const unreadReason = unreadReasonOf(claim) ?? (await findDeletionReason(ctx, claim));
  if (unreadReason) return { unreadReason };
  const mountingPod = await findMountingPod(ctx, claim);
  if (mountingPod && accessModesOf(claim).includes('ReadWriteOncePod'))
    return { unreadReason: 'it is ReadWriteOncePod, and a Pod uses it; use --quiesce to read it' };
  const owner = { releaseKey: keyOf(ctx.release), deadlineMs: ctx.deadlineMs };
  const source = { owner, snapshotId, claimUid: claim.metadata.uid ?? '', parentFolder: VOLUME_PARENT };
  const mounts = [{ claim, parentFolder: VOLUME_PARENT }];
  try {
    return await withVolumeJob(ctx, { access: 'read', mounts, mountingPod }, async (restic) =>
      backUpFiles(restic, source),
    );
  } catch (error) {
    if (error instanceof RepositoryError) throw error;
    // If the PVC cannot be read either, the first error is the one to report.
    const deletion = await findDeletionReason(ctx, claim).catch(() => undefined);
    if (deletion) return { unreadReason: deletion };
    throw error;
  }
}

/** The volumes of each group share a Job. A bound volume may be tied to a node already, so it has its own. */
function groupsOf(volumes: readonly VolumeToRestore[]): VolumeToRestore[][] {
  const groups = new Map<string, VolumeToRestore[]>();
  for (const volume of volumes) {
    const { claim, nodeGroup } = volume;
    const isShared = nodeGroup !== undefined && !textAt(claim, 'spec', 'volumeName');
    const key = isShared ? `${claim.metadata.namespace ?? ''} ${nodeGroup}` : keyOf(claim.metadata);
    groups.set(key, [...(groups.get(key) ?? []), volume]);
  }
  return [...groups.values()];
}

/** Names the volume in an error of restic whose cause is not the repository. Returns any other error as it is. */
export function aboutVolume(error: unknown, { claim, nameInTenant }: VolumeToRestore): unknown {
  if (!(error instanceof RepositoryError) || error.kind !== 'other') return error;
  const name = nameInTenant && keyOf(nameInTenant);
  return new Error(
    `the files of the PVC ${name ?? keyOf(claim.metadata)} could not be restored (${error.detail}); ` +
      'check that the volume is writable and large enough, and run the command again, ' +
      `or add --skip-volume ${name ?? 'NAMESPACE/NAME'} to leave its files as they are now`,
  );
}

/** Replaces the files of each volume with those of its part. It is safe to repeat. */
export async function restoreVolumes(ctx: SnapshotContext, volumes: readonly VolumeToRestore[]): Promise<void> {
  for (const group of groupsOf(volumes)) {
    const mounts = group.map((volume, index) => ({ ...volume, parentFolder: `${VOLUME_PARENT}-${index}` }));
    const mountingPod = group[0] && (await findMountingPod(ctx, group[0].claim));
    await withVolumeJob(ctx, { access: 'restore', mounts, mountingPod }, async (restic) => {
      for (const volume of mounts) {
        const { claim, part, parentFolder } = volume;
        ctx.progress(`Restoring the files of the PVC ${keyOf(claim.metadata)}.`);
        await restoreFiles(restic, part, { from: VOLUME_PARENT, to: parentFolder }).catch((error: unknown) => {
          throw aboutVolume(error, volume);
        });
      }
    });
  }
}
