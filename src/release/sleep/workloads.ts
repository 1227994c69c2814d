// Scales the release's own Deployments and StatefulSets.
import { patchBetween } from '../../compare/patch.js';
import { executeOrThrow } from '../../converge/executor.js';
import { withValueAt } from '../../json/value.js';
import { replicasOf } from '../../kinds/readiness.js';
import { hasCode } from '../../kube/errors.js';
import type { KubeObject } from '../../kube/object.js';
import { hasEnded } from '../../mirror/kinds/pods/state.js';
import { PODS } from '../../mirror/resources.js';
import { RELEASE_LABEL, type Release } from '../release.js';
import { DEPLOYMENTS, STATEFUL_SETS } from '../workload-resources.js';
import { AWAKE_REPLICAS, awakeReplicasOf, awakeReplicasText } from './state.js';

const FIELD_MANAGER = 'vcsync-sleep';
const MAX_ATTEMPTS = 10;

export async function listWorkloads({ host, namespace, name }: Release): Promise<KubeObject[]> {
  const selection = { namespace, labelSelector: `${RELEASE_LABEL}=${name}` };
  return (await Promise.all([DEPLOYMENTS, STATEFUL_SETS].map(async (one) => host.list(one, selection)))).flat();
}

/** A terminating Pod shows its final phase a moment before the kubelet removes it. */
function isRunningOrTerminating(pod: KubeObject): boolean {
  const { deletionTimestamp, finalizers = [] } = pod.metadata;
  return !hasEnded(pod) || (deletionTimestamp !== undefined && finalizers.length === 0);
}

/** Lists the Pods of the release's workloads that sleep waits for. It leaves out the Pods of Helm's hook Jobs. */
export async function listWorkloadPods({ host, namespace, name }: Release): Promise<KubeObject[]> {
  const pods = await host.list(PODS, { namespace, labelSelector: `${RELEASE_LABEL}=${name}` });
  return pods.filter(
    (pod) => isRunningOrTerminating(pod) && !pod.metadata.ownerReferences?.some(({ kind }) => kind === 'Job'),
  );
}

/** `edit` returns the workload as it should be, or undefined if it needs no change. A conflict is retried. */
async function update(
  { host }: Release,
  workload: KubeObject | undefined,
  edit: (live: KubeObject) => KubeObject | undefined,
): Promise<KubeObject | undefined> {
  const resource = workload?.kind === DEPLOYMENTS.kind ? DEPLOYMENTS : STATEFUL_SETS;
  for (let live = workload, attempt = 1; ; attempt++) {
    const next = live && edit(live);
    if (!live || !next) return live;
    const patch = patchBetween(live, next);
    const operation = { do: 'patch', name: live.metadata, patch, fieldManager: FIELD_MANAGER } as const;
    try {
      return await executeOrThrow({ cluster: host, resource, operation });
    } catch (error) {
      if (!hasCode(error, 409) || attempt === MAX_ATTEMPTS) throw error;
      live = await host.get(resource, live.metadata);
    }
  }
}

/**
 * A patch makes its sender the manager of `spec.replicas`, and a later server-side apply of another count, as by Helm 4,
 * would fail with a conflict. A field that has no manager causes none.
 */
function withoutOurManager(workload: KubeObject): KubeObject | undefined {
  const { managedFields = [] } = workload.metadata;
  const others = managedFields.filter(({ manager }) => manager !== FIELD_MANAGER);
  if (others.length === managedFields.length) return undefined;
  // The API server ignores an empty list, and reads a list of one empty entry as "remove all".
  return withValueAt(workload, ['metadata', 'managedFields'], others.length > 0 ? others : [{}]);
}

function scaled(workload: KubeObject, replicas: number, annotation: string | undefined): KubeObject {
  const annotated = withValueAt(workload, ['metadata', 'annotations', AWAKE_REPLICAS], annotation);
  return withValueAt(annotated, ['spec', 'replicas'], replicas);
}

/** One patch stores the count and scales, so a crash cannot lose the count. */
export async function scaleToZero(release: Release, workload: KubeObject): Promise<void> {
  const stopped = await update(release, workload, (live) =>
    replicasOf(live) > 0 ? scaled(live, 0, awakeReplicasText(replicasOf(live))) : undefined,
  );
  await update(release, stopped, withoutOurManager);
}

/** Returns the workload as it is afterwards. One that something else has scaled up keeps its count. */
export async function restoreReplicas(release: Release, workload: KubeObject): Promise<KubeObject | undefined> {
  const restored = await update(release, workload, (live) =>
    live.metadata.annotations?.[AWAKE_REPLICAS] === undefined
      ? undefined
      : scaled(live, awakeReplicasOf(live) ?? replicasOf(live), undefined),
  );
  return update(release, restored, withoutOurManager);
}
