// Makes the host match the stored manifests. It needs neither Helm nor the class, so it also serves a refused Tenant.
import { describeObject } from '../../bundle/apply/resolve-manifests.js';
import { listFields } from '../../converge/decide/problems.js';
import { explainError } from '../../kube/errors.js';
import { backoffMs } from '../../queue/backoff.js';
import type { Fault } from '../fault.js';
import type { AppliedRelease } from '../install/applied-release.js';
import { hideFromHelm } from '../install/helm-release.js';
import { installedIn } from '../install/release-facts.js';
import type { FailedAttempt } from './context.js';
import type { TenantHandle } from './tenant-handle.js';

const RETRY = { baseMs: 1_000, capMs: 5 * 60_000 };
/** The key under which the backoff counts how often deleted objects were created again. */
const RECREATIONS = 'recreations';

export function failedAttempt({ reason, message }: Fault, earlier: FailedAttempt | undefined): FailedAttempt {
  const failures = (earlier?.failures ?? 0) + 1;
  return { reason, message, failures, retryAtMs: performance.now() + backoffMs(failures, RETRY) };
}

export function rememberApplied(
  { state, release }: TenantHandle,
  { inputs, isAsleep, manifests }: AppliedRelease,
): void {
  state.applied = { inputs, isAsleep, installed: installedIn(release, manifests) };
}

/** Returns undefined if nothing is stored, or if it was stored for an earlier Tenant of this name. */
export async function loadApplied({ store, state }: TenantHandle): Promise<AppliedRelease | undefined> {
  const applied = await store.load();
  return applied?.tenantUid === state.uid ? applied : undefined;
}

async function finishAdoption(handle: TenantHandle, applied: AppliedRelease): Promise<void> {
  await handle.store.save({ ...applied, isAdopting: false });
  const names = applied.unrendered.map(({ kind, metadata }) => describeObject(kind, metadata));
  const note = names.length > 0 ? ` The class does not have ${listFields(names)}; they stay as they are.` : '';
  await handle.emit('Normal', 'Adopted', `The release is adopted, and Helm no longer lists it.${note}`);
}

async function runStored(handle: TenantHandle, applied: AppliedRelease, isNew: boolean): Promise<void> {
  const { state, bundle, release, context } = handle;
  const manifests = await bundle.resolve(applied.manifests);
  for (const { resource } of manifests) context.watches.watchReleaseResource(resource, handle.key);
  if (applied.isAdopting) await hideFromHelm(release);
  const isRetry = state.failedApply !== undefined;
  const retry = isNew || isRetry ? 'refused' : undefined;
  const result = await bundle.run(manifests, { mode: 'execute', retry, adopts: applied.isAdopting });
  state.repairAtMs = performance.now() + (result.requeueAfterMs ?? Infinity);
  if (result.cause !== undefined) throw new Error(result.cause);
  if (applied.isAdopting) return finishAdoption(handle, applied);
  if (isNew || isRetry || result.changes.length === 0) return;
  if (result.changes.some(({ outcome }) => outcome.change?.action === 'create'))
    state.backoff.noteCorrection(RECREATIONS);
  const names = result.changes.map(({ kind, target }) => describeObject(kind, target));
  await handle.emit('Warning', 'DriftReverted', `restored ${listFields(names)}; edit the Tenant or its class instead`);
}

/** `isNew` says that the manifests have just been stored. A failure is kept in the Tenant's state. */
export async function applyStored(handle: TenantHandle, applied: AppliedRelease, isNew: boolean): Promise<void> {
  const { state, release } = handle;
  state.mayHaveDrifted = false;
  try {
    await runStored(handle, applied, isNew);
    state.failedApply = undefined;
  } catch (error) {
    release.host.closed.throwIfAborted();
    if (handle.lateHold) throw error;
    state.failedApply = failedAttempt({ reason: 'ApplyFailed', message: explainError(error) }, state.failedApply);
  }
}

/** How long until the stored manifests must be compared with the host again. */
export function msUntilRepair({ state }: TenantHandle): number {
  const nowMs = performance.now();
  if (state.mayHaveDrifted) return state.backoff.driftLoop(RECREATIONS)?.pauseMs ?? 0;
  return Math.min(state.repairAtMs, state.failedApply?.retryAtMs ?? Infinity) - nowMs;
}
