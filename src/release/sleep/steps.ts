// Each function does what can be done now, and says what it waits for. Call it again until it is done. All progress is
// read from the host, so a call after a crash continues the work, and a call after the last step sends no write.
import { factsOf } from '../../kinds/catalog.js';
import { replicasOf } from '../../kinds/readiness.js';
import { keyOf, type KubeObject } from '../../kube/object.js';
import type { TenantOnHost } from '../../mirror/mapping/mappers.js';
import { listPodCopies } from '../../mirror/pod-copies.js';
import { COMPONENT_LABEL, type Release } from '../release.js';
import { loadRecord, readTenant, stopCopies } from './copies.js';
import { isSyncer, sleepCauseOf } from './state.js';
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

/** Returns the copies that are left, once each of them is terminating. The syncer stops first, or it would replace them. */
async function stopSyncerAndCopies(
  release: Release,
  tenant: TenantOnHost,
  workloads: readonly KubeObject[],
): Promise<StepResult | { readonly is: 'terminating'; readonly copies: KubeObject[] }> {
  for (const syncer of workloads.filter(isSyncer)) await scaleToZero(release, syncer);
  const ownPods = await listWorkloadPods(release);
  const syncerPods = ownPods.filter(({ metadata }) => metadata.labels?.[COMPONENT_LABEL] === 'syncer');
  if (syncerPods.length > 0) return waitingToStop(syncerPods);

  const copies = await listPodCopies(release.host, tenant);
  await stopCopies(release, tenant, copies);
  if (copies.some(({ metadata }) => !metadata.deletionTimestamp)) return waitingToStop(copies);
  return { is: 'terminating', copies };
}

/** Stops the syncer and the tenant's Pods as a sleep does, and leaves the control plane running. */
export async function advanceQuiesce(release: Release, tenant: TenantOnHost): Promise<StepResult> {
  const result = await stopSyncerAndCopies(release, tenant, await listWorkloads(release));
  if (result.is !== 'terminating') return result;
  return result.copies.length > 0 ? waitingToStop(result.copies) : { is: 'done' };
}

/**
 * The control plane stops last, so that no Job fails for lack of the API before its Pod is deleted. A workload that
 * already has 0 replicas is left as it is. Without `knownTenant`, the release's config Secret says whose Pods are deleted.
 */
export async function advanceSleep(release: Release, knownTenant?: TenantOnHost): Promise<StepResult> {
  const workloads = await listWorkloads(release);
  if (workloads.length === 0) return { is: 'done' };
  const result = await stopSyncerAndCopies(release, knownTenant ?? (await readTenant(release)), workloads);
  if (result.is !== 'terminating') return result;

  for (const workload of workloads.filter((one) => !isSyncer(one))) await scaleToZero(release, workload);
  const remaining = [...result.copies, ...(await listWorkloadPods(release))];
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
  const { sleep, brake, hostRollbackReason } = (await loadRecord(release, await readTenant(release))).state;
  const count = Object.keys(sleep?.pods ?? {}).length;
  if (count === 0) return { is: 'done' };
  // The syncer removes no Pod from the record while the brake is set.
  const brakeCause = brake?.is === 'set' ? brake.reason : hostRollbackReason;
  return brakeCause === undefined
    ? waitingFor(`the syncer to end the Pods from before the sleep (${count} left)`)
    : waitingFor(`vcsync resume to release the deletion brake (${brakeCause})`);
}
