// Runs a Job on the host.
import { executeOrThrow } from '../../../converge/executor.js';
import { at, textAt } from '../../../json/value.js';
import { objectPath } from '../../../kube/client/urls.js';
import { explainError } from '../../../kube/errors.js';
import { keyOf, type KubeObject } from '../../../kube/object.js';
import { hasEnded, phaseOf } from '../../../mirror/kinds/pods/state.js';
import { PODS } from '../../../mirror/resources.js';
import type { SnapshotContext } from '../context.js';
import { stopJob, stopJobAfterError } from './delete.js';
import { JOBS } from './job.js';
import { copyPullSecrets, withCopiedPullSecrets } from './pull-secrets.js';
import { containerStatusesOf } from './start-problem.js';
import { failureOfPod, waitForPod } from './wait.js';

const LOG_QUERY = { tailLines: '50', limitBytes: '65536' };

export interface RunningJob {
  readonly pod: KubeObject;
  /** Deletes the Job and waits until its Pod has stopped. It still deletes the Job after a signal has closed the client. */
  stop(): Promise<void>;
}

export interface JobResult {
  readonly succeeded: boolean;
  /** The last lines of each container's log. After a failure, it ends with what the Pod's status says. */
  readonly log: string;
}

/** Creates the Job and calls `use`. The Job is deleted if either fails. */
async function withCreatedJob<Result>(
  ctx: SnapshotContext,
  job: KubeObject,
  use: (created: KubeObject) => Promise<Result>,
): Promise<Result> {
  ctx.release.host.closed.throwIfAborted();
  const operation = { do: 'create', object: withCopiedPullSecrets(ctx, job) } as const;
  let created = job;
  try {
    created = (await executeOrThrow({ cluster: ctx.release.host, resource: JOBS, operation })) ?? job;
    await copyPullSecrets(ctx, job, created.metadata.uid);
    return await use(created);
  } catch (error) {
    if (created !== job || ctx.release.host.closed.aborted) await stopJobAfterError(ctx, created);
    throw error;
  }
}

async function logOf({ release: { host } }: SnapshotContext, pod: KubeObject): Promise<string> {
  const path = objectPath(PODS, pod.metadata.namespace, pod.metadata.name, 'log');
  let log = '';
  for (const status of containerStatusesOf(pod).filter((one) => at(one, 'state', 'terminated'))) {
    const query = { ...LOG_QUERY, container: textAt(status, 'name') };
    log += await host
      .requestText({ method: 'GET', path, query, accept: '*/*' })
      .catch((error: unknown) => `(the log cannot be read: ${explainError(error)})\n`);
  }
  return phaseOf(pod) === 'Succeeded' ? log : log + failureOfPod(pod);
}

/** Runs the Job to its end, and deletes it. Throws with the cause if its Pod cannot start. */
export async function runJob(ctx: SnapshotContext, job: KubeObject): Promise<JobResult> {
  return withCreatedJob(ctx, job, async (created) => {
    const pod = await waitForPod(ctx, created, 'ended');
    const log = await logOf(ctx, pod);
    await stopJob(ctx, created);
    return { succeeded: phaseOf(pod) === 'Succeeded', log };
  });
}

/** Creates the Job, and waits until its Pod runs. Throws with the cause if it cannot start, or ends at once. */
export async function startJob(ctx: SnapshotContext, job: KubeObject): Promise<RunningJob> {
  return withCreatedJob(ctx, job, async (created) => {
    const pod = await waitForPod(ctx, created, 'running');
    if (hasEnded(pod)) throw new Error(`the Job ${keyOf(job.metadata)} ended early: ${await logOf(ctx, pod)}`);
    return { pod, stop: async () => stopJob(ctx, created) };
  });
}
