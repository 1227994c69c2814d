// Each call does what can be done now, and says what it waits for. Call it again until it is done. Every step follows
// from what is on the host, so a call after a crash goes on, and a call when all is done sends no write.
import { factsOf } from '../../kinds/catalog.js';
import { keyOf, type KubeObject } from '../../kube/object.js';
import { listPodCopies } from '../../mirror/pod-copies.js';
import { COMPONENT_LABEL, type Release } from '../release.js';
import { loadRecord, readTenant, stopCopies } from './copies.js';
import { isSyncer, replicasOf, sleepCauseOf } from './state.js';
import { listWorkloadPods, listWorkloads, restoreReplicas, scaleToZero } from './workloads.js';

/** `waitsFor` completes the sentence "It is waiting for …". */
export type StepResult = { readonly is: 'done' } | { readonly is: 'waiting'; readonly waitsFor: string };

const NAMED_PODS = 3;

const waitingFor = (waitsFor: string): StepResult => ({ is: 'waiting', waitsFor });

function waitingToStop(pods: readonly KubeObject[]): StepResult {
  const names = pods.slice(0, NAMED_PODS).map(({ metadata }) => keyOf(metadata));
  const rest = pods.length > NAMED_PODS ? ` and ${pods.length - NAMED_PODS} more` : '';
  return waitingFor(`the ${pods.length === 1 ? 'Pod' : 'Pods'} ${names.join(', ')}${rest} to stop`);
}

/**
 * The syncer stops first, because it would replace the copies. The control plane stops last, so that no Job fails for
 * lack of it before its Pod is deleted. A workload that the chart's value `sleep` has scaled to 0 is left as it is.
 */
export async function advanceSleep(release: Release): Promise<StepResult> {
  const workloads = await listWorkloads(release);
  if (workloads.length === 0) return { is: 'done' };
  const tenant = await readTenant(release);
  for (const syncer of workloads.filter(isSyncer)) await scaleToZero(release, syncer);
  const ownPods = await listWorkloadPods(release);
  const syncerPods = ownPods.filter(({ metadata }) => metadata.labels?.[COMPONENT_LABEL] === 'syncer');
  if (syncerPods.length > 0) return waitingToStop(syncerPods);

  const copies = await listPodCopies(release.host, tenant);
  await stopCopies(release, tenant, copies);
  if (copies.some(({ metadata }) => !metadata.deletionTimestamp)) return waitingToStop(copies);

  for (const workload of workloads.filter((one) => !isSyncer(one))) await scaleToZero(release, workload);
  const remaining = [...copies, ...ownPods];
  return remaining.length > 0 ? waitingToStop(remaining) : { is: 'done' };
}

/**
 * Restores what `advanceSleep` has scaled. It is done when the workloads are ready, and the syncer has ended every Pod
 * from before the sleep. The syncer does that however it is started, so a release can also be woken by an upgrade.
 */
export async function advanceWake(release: Release): Promise<StepResult> {
  const found = await listWorkloads(release);
  if (sleepCauseOf(found) === 'values') return waitingFor("the chart's value sleep to be false");
  const workloads: KubeObject[] = [];
  for (const workload of found) workloads.push((await restoreReplicas(release, workload)) ?? workload);
  const running = workloads.filter((workload) => replicasOf(workload) > 0);
  for (const workload of running) {
    const readiness = factsOf({ group: 'apps', kind: workload.kind }).readiness?.(workload);
    if (readiness && readiness.is !== 'ready')
      return waitingFor(`the ${workload.kind} ${workload.metadata.name} (${readiness.reason})`);
  }
  if (!running.some(isSyncer)) return { is: 'done' };
  const { sleep } = (await loadRecord(release, await readTenant(release))).state;
  const count = Object.keys(sleep?.pods ?? {}).length;
  return count > 0 ? waitingFor(`the syncer to end the Pods from before the sleep (${count} left)`) : { is: 'done' };
}
