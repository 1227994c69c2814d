// Decides whether a Tenant gets new manifests now, and if so renders, checks, stores and applies them.
import { explainError } from '../../kube/errors.js';
import { RELEASE_NAME, RELEASE_NAME_RULE, type TenantStatus } from '../api/tenant.js';
import { FaultError, type Fault } from '../fault.js';
import type { AppliedRelease } from '../install/applied-release.js';
import { findExistingRelease, type ExistingRelease } from '../install/existing-release.js';
import { prepareRelease } from '../install/prepare.js';
import type { RolloutTurn } from '../rollout.js';
import { applyStored, failedAttempt, loadApplied, rememberApplied } from './apply-stored.js';
import type { ClassRollouts } from './class-rollouts.js';
import { timeNow } from './conditions.js';
import type { TenantHandle } from './tenant-handle.js';
import { interimStatusFor, type ApplyState } from './tenant-status.js';
import { revisionOf, wantedFor, type WantedRelease } from './wanted.js';

const APPLYING = { is: 'pending', reason: 'Applying', message: 'the chart is being rendered and applied' } as const;

const failed = ({ reason, message }: Fault): ApplyState => ({ is: 'failed', reason, message });

async function findInstalled({ state, release, tenant }: TenantHandle): Promise<ExistingRelease> {
  return state.applied ? { owner: 'ours', installed: state.applied.installed } : findExistingRelease(release, tenant);
}

function appliedStatus({ tenant, context }: TenantHandle, wanted: WantedRelease): TenantStatus {
  return {
    tenantName: wanted.tenantName,
    hostNamespacePattern: wanted.hostNamespacePattern,
    kubernetesVersion: wanted.lastReadyVersion,
    classRevision: revisionOf(wanted.tenantClass, context.chart),
    appliedGeneration: tenant.metadata.generation,
  };
}

/** Returns the release to store, or undefined if `state.rejected` says why there is none. */
async function prepare(
  handle: TenantHandle,
  { values, inputs }: WantedRelease,
  isForeign: boolean,
): Promise<AppliedRelease | undefined> {
  const { state, release, bundle, context, tenant } = handle;
  const earlier = state.rejected?.inputs === inputs ? state.rejected : undefined;
  if (earlier && earlier.retryAtMs > performance.now()) return undefined;
  if (tenant.status?.observedGeneration !== tenant.metadata.generation)
    await handle.setStatus(interimStatusFor(tenant, APPLYING));
  const previous = await loadApplied(handle);
  const adopts = isForeign || previous?.isAdopting === true;
  try {
    context.onRender();
    const { client, env } = context;
    const { manifests, unrendered } = await prepareRelease({ release, client, bundle, values, adopts, env });
    state.rejected = undefined;
    const settings = { tenantUid: state.uid, inputs, isAsleep: values.sleep === true, isAdopting: adopts };
    return { ...settings, manifests, unrendered: previous?.unrendered ?? unrendered };
  } catch (error) {
    release.host.closed.throwIfAborted();
    const fault = error instanceof FaultError ? error : new FaultError('ApplyFailed', explainError(error));
    state.rejected = { inputs, ...failedAttempt(fault, earlier) };
    return undefined;
  }
}

/** The finalizer and the status go first, so that after a crash a deletion cleans up and a rollout still waits. */
async function install(
  handle: TenantHandle,
  wanted: WantedRelease,
  turn: RolloutTurn,
  applied: AppliedRelease,
): Promise<void> {
  await handle.setFinalizer('present');
  const status = { ...interimStatusFor(handle.tenant, APPLYING), ...appliedStatus(handle, wanted) };
  if (turn.type === 'update') status.updateStartedAt = turn.isAwaited ? timeNow() : undefined;
  await handle.setStatus(status);
  await handle.store.save(applied);
  rememberApplied(handle, applied);
  await applyStored(handle, applied, true);
}

function turnOf({ tenant, key, context }: TenantHandle, wanted: WantedRelease, rollouts: ClassRollouts): RolloutTurn {
  const applied = tenant.status?.classRevision;
  if (applied === undefined) return { type: 'update', isAwaited: false };
  if (applied === revisionOf(wanted.tenantClass, context.chart)) return { type: 'current' };
  return rollouts.plan(wanted.tenantClass).turns.get(key) ?? { type: 'current' };
}

/** `mayApply` is false while a sleep must first stop the tenant's Pods in the right order. */
export async function updateRelease(
  handle: TenantHandle,
  rollouts: ClassRollouts,
  mayApply: boolean,
): Promise<ApplyState> {
  const { tenant, state, context } = handle;
  const { name } = tenant.metadata;
  if (!RELEASE_NAME.test(name)) return failed({ reason: 'InvalidSpec', message: RELEASE_NAME_RULE });
  const { installed, owner } = await findInstalled(handle);
  if ((owner === 'other' || owner === 'uninstalled') && !tenant.spec.adopt) {
    const found = owner === 'other' ? 'a release' : 'the data of an uninstalled release';
    const remedy = 'set spec.adopt to adopt it, or give the Tenant another name';
    return failed({ reason: 'ReleaseExists', message: `this namespace already has ${found} ${name}; ${remedy}` });
  }
  const wanted = wantedFor(tenant, installed, context);
  if (wanted.type === 'refused') return failed(wanted);
  if (wanted.inputs === state.applied?.inputs) {
    state.rejected = undefined;
    await handle.setFinalizer('present');
    const status = { ...tenant.status, ...appliedStatus(handle, wanted) };
    await handle.setStatus(status);
    return { is: 'applied' };
  }
  if (!mayApply) return { is: 'pending', reason: 'FallingAsleep', message: "the tenant's Pods are being stopped" };
  const turn = turnOf(handle, wanted, rollouts);
  if (turn.type === 'wait') return { is: 'pending', reason: turn.reason, message: turn.message };

  const applied = await prepare(handle, wanted, owner === 'other');
  if (!applied) {
    const rejected = state.rejected as NonNullable<typeof state.rejected>;
    handle.requeueAfter(rejected.retryAtMs - performance.now());
    return failed(rejected);
  }
  // A rejected Tenant holds no place in the rollout, and the class may have changed during the render.
  const turnNow = turnOf(handle, wanted, rollouts);
  if (turnNow.type === 'wait') return { is: 'pending', reason: turnNow.reason, message: turnNow.message };
  await install(handle, wanted, turnNow, applied);
  return { is: 'applied' };
}
