import { randomBytes } from 'node:crypto';
import type { Cluster } from '../../kube/client/cluster.js';
import { explainError } from '../../kube/errors.js';
import { keyOf } from '../../kube/object.js';
import { connectToControlPlane } from '../../release/inspect/tenant-api.js';
import { readKubernetesVersion } from '../../release/kubernetes-version.js';
import type { Release } from '../../release/release.js';
import { sleepCauseOf } from '../../release/sleep/state.js';
import { listWorkloads } from '../../release/sleep/workloads.js';
import { listClaimCopies } from '../../release/snapshot/adapt/claims.js';
import type { SnapshotContext } from '../../release/snapshot/context.js';
import { readEtcd } from '../../release/snapshot/etcd/read.js';
import { FORMAT_VERSION, type Manifest } from '../../release/snapshot/format.js';
import { deleteLeftoverJobs } from '../../release/snapshot/jobs/delete.js';
import { recordSnapshot } from '../../release/snapshot/last-snapshot.js';
import { withSnapshotLease } from '../../release/snapshot/lease.js';
import { RepositoryError } from '../../release/snapshot/repository/failure.js';
import type { Repository } from '../../release/snapshot/repository/repository.js';
import { withScheduleAccess } from '../../release/snapshot/schedule-access.js';
import { howToFinish, readUnfinished } from '../../release/snapshot/unfinished.js';
import { backUpVolume, checkVolumeJobs } from '../../release/snapshot/volumes/volumes.js';
import { refuseEncryptedEntries } from './encrypted.js';
import { storeEtcdFile } from './etcd-file.js';
import { withRepository } from './open.js';
import { beginQuiesce, endQuiesce } from './quiesce.js';
import { readReleaseState, storeReleaseState } from './release-state.js';

export interface CreateOptions {
  readonly quiesce: boolean;
  /** How many of the newest snapshots to keep, as `planRetention` takes it. If undefined, none is deleted. */
  readonly keep: number | undefined;
}

export type CreateResult =
  | { readonly is: 'asleep' }
  /** `errors` are those of the steps after the snapshot was complete. */
  | { readonly is: 'created'; readonly manifest: Manifest; readonly errors: readonly string[] };

async function storeVolumes(
  context: SnapshotContext,
  id: string,
): Promise<Pick<Manifest, 'volumes' | 'unreadVolumes'>> {
  const result: Pick<Manifest, 'volumes' | 'unreadVolumes'> = { volumes: [], unreadVolumes: [] };
  for (const { copy, ...claim } of await listClaimCopies(context)) {
    context.progress(`Storing the files of the PVC ${keyOf(claim)}.`);
    const { part, unreadReason } = await backUpVolume(context, id, copy);
    if (part) result.volumes.push({ ...claim, copy, part });
    if (unreadReason !== undefined) result.unreadVolumes.push({ ...claim, reason: unreadReason });
  }
  return result;
}

async function storeParts(
  context: SnapshotContext,
  repository: Repository,
  { tenantApi, isQuiesced }: { tenantApi: Cluster; isQuiesced: boolean },
): Promise<Manifest> {
  const { release, tenant } = context;
  const id = randomBytes(8).toString('hex');
  context.progress('Storing etcd.');
  const createdAt = new Date().toISOString();
  // Read the records before etcd. A record that is older than etcd's data only makes a bundle repeat a run.
  const state = await readReleaseState(context);
  const { revision, entries } = await readEtcd(context, tenantApi);
  return {
    version: FORMAT_VERSION,
    id,
    createdAt,
    release: { namespace: release.namespace, name: release.name },
    tenant: tenant.name,
    isQuiesced,
    etcd: { ...(await storeEtcdFile(repository, id, refuseEncryptedEntries(entries, 'restored'))), revision },
    kubernetesVersion: await readKubernetesVersion(tenantApi),
    releaseState: await storeReleaseState(repository, id, state),
    ...(await storeVolumes(context, id)),
  };
}

async function deleteOlder({ progress }: SnapshotContext, repository: Repository, keep: number): Promise<void> {
  try {
    for (const id of await repository.applyRetention({ keep })) progress(`Deleted the older snapshot ${id}.`);
  } catch (error) {
    // This is normal where many tenants share a repository.
    if (!(error instanceof RepositoryError) || error.kind !== 'locked') throw error;
    progress('Warning: another run has locked the repository, so the next snapshot deletes the older ones.');
  }
}

async function createWithLease(
  context: SnapshotContext,
  forCleanup: Release,
  { quiesce, keep }: CreateOptions,
): Promise<CreateResult> {
  const { release, loadingOptions, progress } = context;
  const restore = await readUnfinished(release, 'restore');
  if (restore) throw new Error(`a restore of ${release.name} is unfinished; ${howToFinish(release, restore)}`);
  const startPodsAgain = async (): Promise<string[]> =>
    endQuiesce({ release: forCleanup, progress }, async () => connectToControlPlane(forCleanup, loadingOptions));
  const warn = (texts: readonly string[]): void => texts.forEach((text) => progress(`Warning: ${text}.`));
  await deleteLeftoverJobs(context);
  warn(await startPodsAgain());
  if (sleepCauseOf(await listWorkloads(release))) return { is: 'asleep' };

  const copies = (await listClaimCopies(context)).map(({ copy }) => copy);
  await checkVolumeJobs(context, copies, 'read');
  const tenantApi = await connectToControlPlane(release, loadingOptions);
  return withRepository(context, { initialize: true }, async (repository) => {
    const errors: string[] = [];
    const attempt = async (what: string, step: () => Promise<unknown>): Promise<unknown> =>
      step().catch((error: unknown) => errors.push(`${what}: ${explainError(error)}`));
    const podsMayBeStopped = "the tenant's Pods may still be stopped, so run vcsync wake";
    let manifest: Manifest;
    try {
      if (quiesce) await beginQuiesce(context, tenantApi);
      manifest = await storeParts(context, repository, { tenantApi, isQuiesced: quiesce });
      await repository.storeManifest(manifest);
    } catch (error) {
      warn(await startPodsAgain().catch((cause: unknown) => [`${podsMayBeStopped}: ${explainError(cause)}`]));
      throw error;
    }
    await attempt(podsMayBeStopped, async () => errors.push(...(await startPodsAgain())));
    await attempt('the metrics do not show this snapshot', async () => recordSnapshot(context, manifest));
    if (keep !== undefined)
      await attempt('older snapshots were not deleted', async () => deleteOlder(context, repository, keep));
    return { is: 'created', manifest, errors };
  });
}

export async function createSnapshot(context: SnapshotContext, options: CreateOptions): Promise<CreateResult> {
  return withSnapshotLease(context.release, context.progress, async ({ release, forCleanup }) =>
    withScheduleAccess(forCleanup, context.tenant, async () =>
      createWithLease({ ...context, release }, forCleanup, options),
    ),
  );
}
