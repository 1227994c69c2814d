// The members of the etcd that the chart runs.
import { executeOrThrow } from '../../../converge/executor.js';
import { listAt, objectAt, textAt } from '../../../json/value.js';
import { pause } from '../../../kube/abort.js';
import type { KubeObject, ObjectName } from '../../../kube/object.js';
import { PERSISTENT_VOLUME_CLAIMS } from '../../../mirror/resources.js';
import { EtcdClient } from '../../etcd/client.js';
import { CLIENT_PORT, etcdClaimName, etcdPodNames, layoutOfStatefulSet } from '../../etcd/layout.js';
import { dialPod } from '../../port-forward.js';
import { filesOf } from '../../release.js';
import type { SnapshotContext } from '../context.js';

const POLL_MS = 500;

/** Returns the names of the members' Pods. An external etcd has none. */
export const memberNames = ({ release, controlPlane }: SnapshotContext): string[] =>
  etcdPodNames(release.name, layoutOfStatefulSet(controlPlane));

export const hasExternalEtcd = (ctx: SnapshotContext): boolean => memberNames(ctx).length === 0;

/** Returns a client for the etcd in a Pod of the control plane or of a Job. */
export async function clientOfPod({ release, loadingOptions }: SnapshotContext, pod: string): Promise<EtcdClient> {
  const dial = (): ReturnType<typeof dialPod> => dialPod(release, { loadingOptions, pod, podPort: CLIENT_PORT });
  const files = filesOf(await release.secret('control-plane'));
  return new EtcdClient({ name: pod, host: '127.0.0.1', dial }, files, release.host.closed);
}

/** Returns the PVC that the StatefulSet would create for a member. */
function newClaim({ controlPlane }: SnapshotContext, name: ObjectName): KubeObject {
  const template = listAt(controlPlane, 'spec', 'volumeClaimTemplates').find(
    (one) => textAt(one, 'metadata', 'name') === 'data',
  );
  const labels = {
    ...objectAt(template, 'metadata', 'labels'),
    ...objectAt(controlPlane, 'spec', 'selector', 'matchLabels'),
  };
  const metadata = { ...objectAt(template, 'metadata'), ...name, labels } as KubeObject['metadata'];
  return { apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata, spec: objectAt(template, 'spec') };
}

/** Creates a member's PVC if it is missing. A terminating one is replaced once it has gone. */
export async function ensureClaim(ctx: SnapshotContext, member: string): Promise<void> {
  const { host, namespace } = ctx.release;
  const name = { namespace, name: etcdClaimName(member) };
  for (;;) {
    const live = await host.get(PERSISTENT_VOLUME_CLAIMS, name);
    if (!live) break;
    if (!live.metadata.deletionTimestamp) return;
    if (Date.now() >= ctx.deadlineMs)
      throw new Error(`the PVC ${name.name} is still terminating; check its finalizers, and run the restore again`);
    await pause(POLL_MS, host.closed);
  }
  ctx.progress(`Creating the PVC ${name.name}, which is missing.`);
  const operation = { do: 'create', object: newClaim(ctx, name) } as const;
  await executeOrThrow({ cluster: host, resource: PERSISTENT_VOLUME_CLAIMS, operation });
}
