import type { SnapshotContext } from '../context.js';
import { refusalOfJob } from '../jobs/check.js';
import { withEtcd } from './connect.js';
import { deletePreviousCommand } from './folders.js';
import { folderJob, loadJob } from './job-specs.js';
import { memberNames } from './members.js';

/**
 * Throws if the host would refuse the Jobs that restore etcd. For an external etcd, it connects through a Job instead.
 * It changes nothing in the tenant.
 */
export async function checkEtcdJobs(ctx: SnapshotContext): Promise<void> {
  const [member] = memberNames(ctx);
  if (member === undefined) return withEtcd(ctx, () => Promise.resolve());
  const jobs = [
    loadJob(ctx, member, { firstRevision: 1n, token: 'dry-run' }),
    folderJob(ctx, member, { purpose: 'etcd-cleanup', command: deletePreviousCommand() }),
  ];
  for (const [index, job] of jobs.entries()) {
    const refusal = await refusalOfJob(ctx, job);
    // The first Job runs only while the tenant is stopped, which frees more of the quota than that Job needs.
    if (refusal === undefined || (index === 0 && refusal.includes('exceeded quota'))) continue;
    throw new Error(
      `the host refuses a Job that restores etcd (${refusal}); allow it in the namespace ${ctx.release.namespace}`,
    );
  }
}
