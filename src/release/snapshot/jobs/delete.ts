// Deletes the Jobs of snapshot commands.
import { executeOrThrow } from '../../../converge/executor.js';
import { pause } from '../../../kube/abort.js';
import type { Cluster } from '../../../kube/client/cluster.js';
import { connect } from '../../../kube/client/connect.js';
import { explainError } from '../../../kube/errors.js';
import { keyOf, type KubeObject } from '../../../kube/object.js';
import { hasEnded } from '../../../mirror/kinds/pods/state.js';
import { NAMESPACES, PODS } from '../../../mirror/resources.js';
import type { SnapshotContext } from '../context.js';
import { jobLabels, JOBS, JOB_PURPOSE_LABEL } from './job.js';
import { podsOfJob, POLL_INTERVAL_MS } from './wait.js';

/** A Job with this purpose runs without the snapshot Lease, so it may belong to a command that is still running. */
export const READ_ONLY_PURPOSE = 'read-only';

const CLEANUP_TIMEOUT_MS = 15_000;

async function deleteJob(cluster: Cluster, job: KubeObject): Promise<void> {
  await executeOrThrow({ cluster, resource: JOBS, operation: { do: 'delete', object: job } });
}

/** A Pod that has ended no longer uses its volumes, even if a finalizer keeps it. */
async function waitUntilStopped(
  { release, deadlineMs }: SnapshotContext,
  listPods: () => Promise<KubeObject[]>,
): Promise<void> {
  for (;;) {
    const pod = (await listPods()).find((one) => !hasEnded(one));
    if (!pod) return;
    if (Date.now() >= deadlineMs)
      throw new Error(`the Pod ${keyOf(pod.metadata)} has not stopped; check its node, and run the command again`);
    await pause(POLL_INTERVAL_MS, release.host.closed);
  }
}

/** A signal has closed the command's own client, so this uses a new one. */
async function deleteAfterSignal({ loadingOptions }: SnapshotContext, job: KubeObject): Promise<void> {
  const host = await connect({ ...loadingOptions, signal: AbortSignal.timeout(CLEANUP_TIMEOUT_MS) });
  try {
    // The signal may have cut off the answer to the create, which has the UID.
    const live = job.metadata.uid ? job : await host.get(JOBS, job.metadata);
    if (live) await deleteJob(host, live);
  } finally {
    host.close();
  }
}

/** Deletes the Job, and waits until its Pod has stopped. After a signal it still deletes the Job, but does not wait. */
export async function stopJob(ctx: SnapshotContext, job: KubeObject): Promise<void> {
  const { host } = ctx.release;
  try {
    const live = job.metadata.uid ? job : await host.get(JOBS, job.metadata);
    if (!live) return;
    await deleteJob(host, live);
    await waitUntilStopped(ctx, async () => podsOfJob(host, live));
  } catch (error) {
    if (!host.closed.aborted) throw error;
    await deleteAfterSignal(ctx, job);
  }
}

/** Stops a Job after another error, which a failure here must not replace. */
export async function stopJobAfterError(ctx: SnapshotContext, job: KubeObject): Promise<void> {
  await stopJob(ctx, job).catch((error: unknown) =>
    ctx.progress(`The Job ${keyOf(job.metadata)} is left until its deadline: ${explainError(error)}`),
  );
}

async function namespacesOfJobs({ release, tenant }: SnapshotContext): Promise<string[]> {
  if (!tenant.hostNamespaces) return [release.namespace];
  const labelSelector = `vcsync.io/tenant=${tenant.name},vcsync.io/host-namespace=${release.namespace}`;
  const others = await release.host.list(NAMESPACES, { labelSelector, metadataOnly: true });
  return [release.namespace, ...others.map(({ metadata }) => metadata.name)];
}

/** Deletes the release's snapshot Jobs, or only those with one of the purposes, and waits until their Pods have stopped. */
export async function deleteLeftoverJobs(ctx: SnapshotContext, purposes?: readonly string[]): Promise<void> {
  if (purposes?.length === 0) return;
  const { host } = ctx.release;
  // The component is left out, because `podLabels` may replace it.
  const { 'vcsync.io/component': _, ...labels } = jobLabels(ctx);
  const labelSelector = [
    ...Object.entries(labels).map(([key, value]) => `${key}=${value}`),
    purposes
      ? `${JOB_PURPOSE_LABEL} in (${purposes.join(',')})`
      : `${JOB_PURPOSE_LABEL},${JOB_PURPOSE_LABEL}!=${READ_ONLY_PURPOSE}`,
  ].join(',');
  for (const namespace of await namespacesOfJobs(ctx)) {
    for (const job of await host.list(JOBS, { namespace, labelSelector })) await deleteJob(host, job);
    await waitUntilStopped(ctx, async () => host.list(PODS, { namespace, labelSelector }));
  }
}
