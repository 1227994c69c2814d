import { replicasOf } from '../../../kinds/readiness.js';
import { hasEnded } from '../../../mirror/kinds/pods/state.js';
import { controlPlanePods } from '../../port-forward.js';
import { STATEFUL_SETS } from '../../workload-resources.js';
import type { SnapshotContext } from '../context.js';
import { deleteLeftoverJobs } from '../jobs/delete.js';
import { ETCD_VOLUME_JOB_PURPOSES } from './job-specs.js';

/** Makes sure that nothing else uses etcd's data: neither the control plane nor the Jobs of a command that crashed. */
export async function requireUnusedEtcd(ctx: SnapshotContext): Promise<void> {
  const { release, controlPlane } = ctx;
  await deleteLeftoverJobs(ctx, ETCD_VOLUME_JOB_PURPOSES);
  const live = await release.host.get(STATEFUL_SETS, controlPlane.metadata);
  const pods = await controlPlanePods(release);
  if ((live && replicasOf(live) > 0) || !pods.every(hasEnded))
    throw new Error(
      `the control plane of ${release.name} was started during the restore; ` +
        `pause whatever scales its StatefulSet, such as a GitOps tool, and run the restore again`,
    );
}
