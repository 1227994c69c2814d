import { executeOrThrow } from '../../../converge/executor.js';
import { pause } from '../../../kube/abort.js';
import type { Cluster } from '../../../kube/client/cluster.js';
import { hasCode } from '../../../kube/errors.js';
import { keyOf, type KubeObject, type Resource } from '../../../kube/object.js';
import type { SnapshotContext } from '../context.js';

const POLL_MS = 250;

/** An annotation on a PVC or a Service that a restore has created on the host. */
export const CREATED_BY_RESTORE = 'vcsync.io/created-by-restore';

export type HostContext = Pick<SnapshotContext, 'release' | 'deadlineMs' | 'progress'>;

export async function create(cluster: Cluster, resource: Resource, object: KubeObject): Promise<KubeObject> {
  return (await executeOrThrow({ cluster, resource, operation: { do: 'create', object } })) ?? object;
}

/** Deletes an object unless it is terminating already, and waits until its name is free. */
export async function deleteAndWait(ctx: HostContext, resource: Resource, object: KubeObject): Promise<void> {
  const { host } = ctx.release;
  const { metadata } = object;
  if (!metadata.deletionTimestamp) {
    await executeOrThrow({ cluster: host, resource, operation: { do: 'delete', object } }).catch((error: unknown) => {
      if (!hasCode(error, 404)) throw error;
    });
  }
  const subject = `the ${resource.kind} ${keyOf(metadata)} on the host`;
  for (let poll = 0; (await host.get(resource, metadata))?.metadata.uid === metadata.uid; poll++) {
    if (Date.now() > ctx.deadlineMs)
      throw new Error(`${subject} is still terminating; check its finalizers, and then run the restore again`);
    if (poll === 0) ctx.progress(`Waiting for ${subject} to be deleted.`);
    await pause(POLL_MS, host.closed);
  }
}
