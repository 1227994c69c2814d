// Puts the loaded data in the place of the present data, and deletes that data once the restore has succeeded.
import { textAt } from '../../../json/value.js';
import type { KubeObject } from '../../../kube/object.js';
import { PERSISTENT_VOLUME_CLAIMS, PODS } from '../../../mirror/resources.js';
import { etcdClaimName, layoutOfStatefulSet, PEER_PORT } from '../../etcd/layout.js';
import type { SnapshotContext } from '../context.js';
import { runJob } from '../jobs/run.js';
import { withEtcd } from './connect.js';
import { deleteLoadedCommand, deletePreviousCommand, switchCommand } from './folders.js';
import { folderJob } from './job-specs.js';
import { hasExternalEtcd, memberNames } from './members.js';
import { deleteLoadedPrefix, deletePreviousPrefix, switchPrefix } from './prefixes.js';
import { requireUnusedEtcd } from './stopped.js';

/** Runs the members' Jobs at the same time. It lets all of them end before it throws. */
async function runOnEachVolume(
  ctx: SnapshotContext,
  action: string,
  jobOf: (member: string) => KubeObject | Promise<KubeObject | undefined>,
): Promise<void> {
  const results = await Promise.allSettled(
    memberNames(ctx).map(async (member) => {
      const job = await jobOf(member);
      if (!job) return;
      const { succeeded, log } = await runJob(ctx, job);
      if (!succeeded)
        throw new Error(`cannot ${action} on the PVC ${etcdClaimName(member)} (${log.trim()}); run the restore again`);
    }),
  );
  for (const result of results) if (result.status === 'rejected') throw result.reason;
}

function peerUrlOf({ release, controlPlane }: SnapshotContext, member: string): string | undefined {
  if (layoutOfStatefulSet(controlPlane) !== '3-members') return undefined;
  return `https://${member}.${release.name}-control-plane.${release.namespace}.svc:${PEER_PORT}`;
}

/**
 * The control plane must be scaled to 0, and must stay so until this has succeeded. It can be repeated. A member that
 * has data ignores the `authority` Secret's key `etcd-cluster-state`, so that key is not changed.
 */
export async function switchToLoadedEtcd(ctx: SnapshotContext, restoreId: string): Promise<void> {
  await requireUnusedEtcd(ctx);
  if (hasExternalEtcd(ctx)) return withEtcd(ctx, async (range) => switchPrefix(range, restoreId));
  return runOnEachVolume(ctx, 'switch to the restored etcd data', (member) =>
    folderJob(ctx, member, { purpose: 'etcd-switch', command: switchCommand(restoreId, peerUrlOf(ctx, member)) }),
  );
}

/** The Job runs on its member's node if that member runs, because the volume is attached there. */
async function cleanupJob(ctx: SnapshotContext, member: string, command: string[]): Promise<KubeObject | undefined> {
  const { host, namespace } = ctx.release;
  if (!(await host.get(PERSISTENT_VOLUME_CLAIMS, { namespace, name: etcdClaimName(member) }))) return undefined;
  const nodeName = textAt(await host.get(PODS, { namespace, name: member }), 'spec', 'nodeName');
  return folderJob(ctx, member, { purpose: 'etcd-cleanup', command, nodeName });
}

export async function deletePreviousEtcd(ctx: SnapshotContext): Promise<void> {
  if (hasExternalEtcd(ctx)) return withEtcd(ctx, deletePreviousPrefix);
  return runOnEachVolume(ctx, 'delete the previous etcd data', async (member) =>
    cleanupJob(ctx, member, deletePreviousCommand()),
  );
}

/** For a restore that is given up before the switch. */
export async function deleteLoadedEtcd(ctx: SnapshotContext): Promise<void> {
  if (hasExternalEtcd(ctx)) return withEtcd(ctx, deleteLoadedPrefix);
  return runOnEachVolume(ctx, "delete the snapshot's etcd data", async (member) =>
    cleanupJob(ctx, member, deleteLoadedCommand()),
  );
}
