import { pause } from '../../../kube/abort.js';
import { keyOf } from '../../../kube/object.js';
import type { SnapshotContext } from '../context.js';
import { connectToRepository } from './connect.js';
import { Repository } from './repository.js';
import { resticJob, startRestic, stoppingOnError } from './restic-job.js';
import { readRepositorySecret } from './secret.js';

export interface OpenOptions {
  /** Whether to initialize the repository if it is empty. */
  readonly initialize: boolean;
  /** The purpose of the Job, for `deleteLeftoverJobs`. The default is `repository`. */
  readonly purpose?: string;
}

/** Starts the Job that talks to the repository, and checks that the repository can be used. The caller closes it. */
export async function openRepository(
  ctx: SnapshotContext,
  { initialize, purpose = 'repository' }: OpenOptions,
): Promise<Repository> {
  const { release, deadlineMs, progress } = ctx;
  const releaseKey = keyOf(release);
  const settings = await readRepositorySecret(ctx);
  const { restic, stop } = await startRestic(ctx, resticJob(ctx, { purpose }), settings);
  const initialization = { releaseKey, progress, pause: async (ms: number) => pause(ms, release.host.closed) };
  await stoppingOnError(ctx, stop, async () => connectToRepository(restic, initialize ? initialization : undefined));
  return new Repository(restic, { releaseKey, deadlineMs, progress, close: stop });
}
