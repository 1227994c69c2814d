// How a sleeping release is recognised on the host. The label and the annotation are stored formats.
import { textAt } from '../../json/value.js';
import { replicasOf } from '../../kinds/readiness.js';
import { keyOf, type KubeObject } from '../../kube/object.js';
import { COMPONENT_LABEL } from '../release.js';

/** The chart puts its value `sleep` into this label of the syncer's Deployment. An older chart sets no such label. */
export const SLEEP_LABEL = 'vcsync.io/sleep';
/** The annotation on a workload that `vcsync sleep` has scaled to 0. Its value is `v1 REPLICAS`. */
export const AWAKE_REPLICAS = 'vcsync.io/awake-replicas';

export const isSyncer = (workload: KubeObject): boolean =>
  textAt(workload, 'spec', 'selector', 'matchLabels', COMPONENT_LABEL) === 'syncer';

export const awakeReplicasText = (replicas: number): string => `v1 ${replicas}`;

/** Returns the replicas that a workload had before `vcsync sleep`, unless something else has scaled it up since. */
export function awakeReplicasOf(workload: KubeObject): number | undefined {
  const text = workload.metadata.annotations?.[AWAKE_REPLICAS];
  if (text === undefined || replicasOf(workload) > 0) return undefined;
  const [, replicas] = /^v1 (\d{1,6})$/.exec(text) ?? [];
  if (replicas !== undefined) return Number(replicas);
  throw new Error(
    `the annotation ${AWAKE_REPLICAS} of the ${workload.kind} ${keyOf(workload.metadata)} is damaged, ` +
      `or from a newer vcsync; use that vcsync, or set it to "v1 REPLICAS"`,
  );
}

/**
 * Says what has put a release to sleep: the chart's value `sleep`, or `vcsync sleep`. Returns undefined if it is awake.
 * It takes the release's Deployments and StatefulSets. A release counts as sleeping from the first step of the sleep.
 */
export function sleepCauseOf(workloads: readonly KubeObject[]): 'values' | 'command' | undefined {
  const stopped = workloads.filter((workload) => replicasOf(workload) === 0);
  if (stopped.some(({ metadata }) => metadata.labels?.[SLEEP_LABEL] === 'true')) return 'values';
  return stopped.some(({ metadata }) => metadata.annotations?.[AWAKE_REPLICAS] !== undefined) ? 'command' : undefined;
}
