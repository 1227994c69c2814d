import { EXIT } from '../../runtime/exit-status.js';
import { bindJobRole, unbindJobRole } from '../../release/job-access.js';
import { planHostTeardown, tearDownHost } from '../../release/cleanup-copies.js';
import { deleteLeftovers } from '../../release/cleanup-leftovers.js';
import { WORKLOAD_RESOURCES } from '../../release/inspect/workloads.js';
import { Release } from '../../release/release.js';
import { deleteSnapshotStateOnUninstall } from '../../release/snapshot/leftovers.js';
import { checkConfig } from '../../runtime/setup/setup.js';
import { setupOptionsOf, type Io } from '../io.js';
import { describePlan, describeResult } from './teardown.js';

/** The chart runs this as a hook after `helm uninstall`. */
export async function cleanupCommand(
  options: { config: string; tenant: string; deleteData?: boolean },
  [name = '']: string[],
  io: Io,
): Promise<number> {
  const deletesData = options.deleteData === true;
  const { config, tenants } = await checkConfig(options.config, setupOptionsOf(io, options));
  for (const { tenant, host, syncSpecs } of tenants) {
    const { cluster } = (await host()).client;
    const release = new Release(cluster, tenant.hostNamespace, name);
    // `helm template` prints hooks too, so this hook may have been applied as an ordinary Job of a running release.
    const syncer = await cluster.get(WORKLOAD_RESOURCES.syncer, release.nameOf('syncer'));
    if (syncer && !syncer.metadata.deletionTimestamp) {
      io.stdout.write(`${name} is still installed, so nothing was deleted.\n`);
      continue;
    }
    await bindJobRole(cluster, tenant, release, 'cleanup', io.signal);
    await deleteSnapshotStateOnUninstall(release, tenant);
    const plan = await planHostTeardown(cluster, { tenant, syncSpecs: await syncSpecs(), deletesData });
    io.stdout.write(describePlan(plan));
    const result = await tearDownHost(cluster, plan, { hasLease: config.leaderElection !== false });
    io.stdout.write(describeResult(result, 0));
    await unbindJobRole(cluster, tenant, 'cleanup');
    await deleteLeftovers(release, { deletesData });
  }
  return EXIT.done;
}
