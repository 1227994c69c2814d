import { unknownReleaseError } from '../../release/inspect/find.js';
import { readWorkload } from '../../release/inspect/workloads.js';
import { readTenant } from '../../release/sleep/copies.js';
import type { SnapshotContext } from '../../release/snapshot/context.js';
import { openRepository, type OpenOptions } from '../../release/snapshot/repository/open.js';
import type { Repository } from '../../release/snapshot/repository/repository.js';

/** Reads the release's workloads and config. Throws if it is no release with a control plane. */
export async function openSnapshotContext(
  given: Omit<SnapshotContext, 'tenant' | 'syncer' | 'controlPlane'>,
): Promise<SnapshotContext> {
  const { release } = given;
  const syncer = await readWorkload(release, 'syncer');
  if (!syncer) throw await unknownReleaseError(release);
  const controlPlane = await readWorkload(release, 'control-plane');
  if (!controlPlane)
    throw new Error(`${release.name} has no control plane of the chart; back up its cluster with that cluster's tools`);
  return { ...given, syncer, controlPlane, tenant: await readTenant(release) };
}

/** Keeps the repository's Job running until `work` has ended. */
export async function withRepository<Result>(
  context: SnapshotContext,
  options: OpenOptions,
  work: (repository: Repository) => Promise<Result>,
): Promise<Result> {
  const repository = await openRepository(context, options);
  try {
    return await work(repository);
  } finally {
    await repository.close();
  }
}
