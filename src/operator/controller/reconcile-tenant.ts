import { previewSleep } from '../../release/sleep/impact.js';
import { AWAKE_REPLICAS } from '../../release/sleep/state.js';
import { advanceSleep, advanceWake, type StepResult } from '../../release/sleep/steps.js';
import { listWorkloads } from '../../release/sleep/workloads.js';
import { summarizeRelease } from '../../release/summary.js';
import { listFields } from '../../converge/decide/problems.js';
import type { KubeObject } from '../../kube/object.js';
import { NAMESPACES } from '../../kube/namespaces.js';
import type { TenantOnHost } from '../../mirror/mapping/mappers.js';
import { CONFIG_MAPS } from '../../mirror/resources.js';
import { TENANT_CLASSES } from '../api/resources.js';
import { MAX_LISTED_PODS } from '../api/tenant.js';
import { applyStored, loadApplied, msUntilRepair, rememberApplied } from './apply-stored.js';
import type { ClassRollouts } from './class-rollouts.js';
import { conditionOf } from './conditions.js';
import { findSnapshotHold, isHoldReason, type SnapshotHold } from './snapshot-hold.js';
import type { TenantHandle } from './tenant-handle.js';
import {
  availableStatusFor,
  heldStatusFor,
  interimStatusFor,
  statusFor,
  type ApplyState,
  type SleepState,
} from './tenant-status.js';
import { updateRelease } from './update-release.js';

/** The tenant's Pods are not watched. While a sleep waits for them, it polls at a quarter of the time waited. */
const SLEEP_POLL_MS = { least: 500, most: 30_000 };
/** Nodes are not watched, and an endpoint outside the host may be the address of a node that has been removed. */
const ENDPOINT_POLL_MS = 300_000;

async function repair(handle: TenantHandle): Promise<void> {
  if (msUntilRepair(handle) > 0) return;
  const applied = await loadApplied(handle);
  if (applied) return applyStored(handle, applied, false);
  // Someone has deleted the stored release. The next reconcile renders it again.
  handle.state.applied = undefined;
  handle.requeueAfter(0);
}

/** Uses the stored manifests. The namespace's owner can edit the live config Secret to name another tenant. */
function tenantOnHost({ state, release }: TenantHandle): TenantOnHost {
  const { tenantName: name, hostNamespacePattern: pattern } = state.applied?.installed ?? {};
  if (name === undefined) throw new Error("the tenant's Pods cannot be found until its manifests are stored again");
  return { name, hostNamespace: release.namespace, hostNamespaces: pattern === undefined ? undefined : { pattern } };
}

/** Says which Pods will be lost before the first one is stopped. */
async function announceSleep(handle: TenantHandle): Promise<void> {
  const { lostPods } = await previewSleep(handle.release, tenantOnHost(handle));
  const podsLostOnSleep = { count: lostPods.length, names: lostPods.slice(0, MAX_LISTED_PODS) };
  const status = interimStatusFor(handle.tenant, { is: 'pending', reason: 'FallingAsleep' });
  await handle.setStatus({ ...status, podsLostOnSleep });
  if (lostPods.length === 0) return;
  const message = `these Pods have no controller, and will not come back after the sleep: ${listFields(lostPods)}`;
  await handle.emit('Warning', 'PodsLostOnSleep', message);
}

/** The chart's value `sleep` would stop all workloads at once, so these steps go first. They need no class. */
async function stepTowardsSleep(handle: TenantHandle): Promise<StepResult> {
  const { tenant, state, release } = handle;
  const hasBegun =
    ['FallingAsleep', 'Asleep'].includes(conditionOf(tenant, 'Sleeping')?.reason ?? '') ||
    conditionOf(tenant, 'Ready')?.reason === 'FallingAsleep';
  if (!hasBegun) await announceSleep(handle);
  const step = await advanceSleep(release, tenantOnHost(handle));
  state.waitingSinceMs = step.is === 'done' ? undefined : (state.waitingSinceMs ?? performance.now());
  if (state.waitingSinceMs !== undefined) {
    const quarterMs = (performance.now() - state.waitingSinceMs) / 4;
    handle.requeueAfter(Math.min(SLEEP_POLL_MS.most, Math.max(SLEEP_POLL_MS.least, quarterMs)));
  }
  return step;
}

async function stepTowardsWaking(handle: TenantHandle, workloads: readonly KubeObject[]): Promise<SleepState> {
  const { tenant, state, release } = handle;
  state.waitingSinceMs = undefined;
  if (state.applied?.isAsleep) return { is: 'Asleep' };
  const hasSlept =
    (conditionOf(tenant, 'Sleeping')?.reason ?? 'Awake') !== 'Awake' ||
    workloads.some(({ metadata }) => metadata.annotations?.[AWAKE_REPLICAS] !== undefined);
  const step = hasSlept ? await advanceWake(release) : undefined;
  return step?.is === 'waiting' ? { is: 'Waking', waitsFor: step.waitsFor } : { is: 'Awake' };
}

function sleepStateAfter(step: StepResult): SleepState {
  return step.is === 'done' ? { is: 'Asleep' } : { is: 'FallingAsleep', waitsFor: step.waitsFor };
}

function withFailedApply(apply: ApplyState, { state: { failedApply } }: TenantHandle): ApplyState {
  if (apply.is === 'failed' || !failedApply) return apply;
  return { is: 'failed', reason: failedApply.reason, message: failedApply.message };
}

/** A Tenant's event can arrive before that of its new namespace or class, which must not be reported as missing. */
async function cacheNamespaceAndClass({ tenant, release, context: { watches } }: TenantHandle): Promise<void> {
  for (const [informer, resource, name] of [
    [watches.namespaces, NAMESPACES, release.namespace],
    [watches.classes, TENANT_CLASSES, tenant.spec.className],
  ] as const) {
    // List first: `spec.className` may be a text that is not valid in the URL of a get.
    const exists = !informer.get(name) && (await release.host.listOne(resource, { name })).item !== undefined;
    const live = exists && (await release.host.get(resource, { name }));
    if (live) informer.observe(live);
  }
}

async function reportHold(handle: TenantHandle, hold: SnapshotHold): Promise<void> {
  handle.state.mayHaveDrifted = true;
  // The ConfigMap's deletion causes the next reconcile.
  handle.context.watches.watchReleaseResource(CONFIG_MAPS, handle.key);
  await handle.setStatus(heldStatusFor(handle.tenant, hold));
}

/** A Tenant that is not available takes a new revision at once. A snapshot must not let it pass a paused rollout. */
async function rejoinRollout(handle: TenantHandle): Promise<void> {
  if (!isHoldReason(conditionOf(handle.tenant, 'Available')?.reason)) return;
  const { ready } = await summarizeRelease(handle.release, { withEndpoint: false });
  if (ready) await handle.setStatus(availableStatusFor(handle.tenant));
}

async function reconcileRelease(handle: TenantHandle, rollouts: ClassRollouts): Promise<void> {
  const { state, release } = handle;
  const stored = state.applied ? undefined : await loadApplied(handle);
  if (stored) rememberApplied(handle, stored);

  const sleeps = handle.tenant.spec.sleep === true;
  const step = sleeps && state.applied ? await stepTowardsSleep(handle) : undefined;
  const apply = await updateRelease(handle, rollouts, step?.is !== 'waiting');
  if (!state.applied) return handle.setStatus(statusFor(handle.tenant, apply, undefined));
  // Manifests that were rendered for a tenant that is awake would scale it up again.
  if (!sleeps || state.applied.isAsleep) {
    await repair(handle);
    if (msUntilRepair(handle) < Infinity) handle.requeueAfter(msUntilRepair(handle));
  }

  const [workloads, summary] = await Promise.all([listWorkloads(release), summarizeRelease(release)]);
  // Do not report a failed read as unavailable. An unavailable tenant gets a new revision without waiting its turn.
  if (!summary.syncer || (!summary.controlPlane && summary.errors.length > 0)) throw new Error(summary.errors[0]);
  if (summary.endpoint !== undefined && summary.endpoint !== release.internalUrl) handle.requeueAfter(ENDPOINT_POLL_MS);
  const sleep = sleeps
    ? sleepStateAfter(step ?? (await stepTowardsSleep(handle)))
    : await stepTowardsWaking(handle, workloads);
  const status = statusFor(handle.tenant, withFailedApply(apply, handle), { workloads, summary, sleep });
  await handle.setStatus(sleep.is === 'Awake' ? { ...status, podsLostOnSleep: undefined } : status);
}

/** Brings a Tenant that is not being deleted one step closer to its spec, and writes its status. */
export async function reconcileTenant(handle: TenantHandle, rollouts: ClassRollouts): Promise<void> {
  const { release, context } = handle;
  await cacheNamespaceAndClass(handle);
  if (context.watches.namespaces.get(release.namespace)?.metadata.deletionTimestamp) {
    const message = 'the namespace is being deleted, so nothing is applied';
    return handle.setStatus(interimStatusFor(handle.tenant, { is: 'failed', reason: 'NamespaceTerminating', message }));
  }
  const hold = await findSnapshotHold(release);
  if (hold) return reportHold(handle, hold);
  await rejoinRollout(handle);
  try {
    await reconcileRelease(handle, rollouts);
  } catch (error) {
    if (!handle.lateHold) throw error;
    await reportHold(handle, handle.lateHold);
  }
}
