// Turns what a reconcile has found into a Tenant's status. It does no I/O.
import { readinessOf } from '../../kinds/catalog.js';
import type { KubeObject } from '../../kube/object.js';
import type { ReleaseSummary } from '../../release/summary.js';
import type { Tenant, TenantStatus } from '../api/tenant.js';
import type { Fault } from '../fault.js';
import { kubernetesVersionIn } from '../install/release-facts.js';
import { conditionOf, withConditions, type ConditionUpdate } from './conditions.js';
import type { SnapshotHold } from './snapshot-hold.js';

type Cause = Pick<ConditionUpdate, 'reason' | 'message'>;

/** Whether the host has the manifests for the Tenant's present generation and its class's present revision. */
export type ApplyState =
  { readonly is: 'applied' } | ({ readonly is: 'pending' } & Cause) | ({ readonly is: 'failed' } & Fault);

export type SleepState =
  { readonly is: 'Awake' | 'Asleep' } | { readonly is: 'FallingAsleep' | 'Waking'; readonly waitsFor: string };

export interface ObservedRelease {
  readonly summary: ReleaseSummary;
  readonly workloads: readonly KubeObject[];
  readonly sleep: SleepState;
}

/** Says which workload does not yet run all of its Pods from its present template. */
function unfinishedRollout(workloads: readonly KubeObject[]): string | undefined {
  for (const workload of workloads) {
    const readiness = readinessOf(workload);
    if (readiness.is !== 'ready') return `the ${workload.kind} ${workload.metadata.name}: ${readiness.reason}`;
  }
  return undefined;
}

function sleepCause(sleep: SleepState): Cause {
  return { reason: sleep.is, message: 'waitsFor' in sleep ? `it is waiting for ${sleep.waitsFor}` : '' };
}

function whyUnavailable(observed: ObservedRelease | undefined): Cause | undefined {
  if (!observed) return { reason: 'NotInstalled' };
  const { summary, sleep } = observed;
  if (sleep.is === 'Asleep' || sleep.is === 'FallingAsleep') return sleepCause(sleep);
  if (summary.ready) return undefined;
  const { controlPlane, syncer, errors } = summary;
  if (!controlPlane?.ready) return { reason: 'ControlPlaneNotReady', message: controlPlane?.reason ?? errors[0] };
  return { reason: 'SyncerNotReady', message: syncer?.reason ?? errors[0] };
}

function whyNotReady(tenant: Tenant, apply: ApplyState, observed: ObservedRelease | undefined): Cause | undefined {
  const { generation } = tenant.metadata;
  // A Tenant stays ready while it waits for its class's new revision, if its own spec is applied.
  const hasOwnSpec = tenant.status?.appliedGeneration === generation;
  if (apply.is === 'failed' || (apply.is === 'pending' && !hasOwnSpec)) return apply;
  const unavailable = whyUnavailable(observed);
  if (unavailable) return unavailable;
  // After a change, every Pod must be new and ready. Once that was so, the Tenant stays ready if it loses a replica.
  const earlier = conditionOf(tenant, 'Ready');
  if (earlier?.status === 'True' && earlier.observedGeneration === generation) return undefined;
  const message = unfinishedRollout(observed?.workloads ?? []);
  return message === undefined ? undefined : { reason: 'Updating', message };
}

function conditionsFor(tenant: Tenant, apply: ApplyState, observed: ObservedRelease | undefined): ConditionUpdate[] {
  const holdsUnless = (type: string, cause: Cause | undefined): ConditionUpdate => ({
    type,
    holds: !cause,
    reason: cause?.reason ?? type,
    message: cause?.message,
  });
  const sleep = observed?.sleep ?? { is: 'Awake' };
  const fault = apply.is === 'failed' ? apply : undefined;
  return [
    holdsUnless('Ready', whyNotReady(tenant, apply, observed)),
    holdsUnless('Applied', apply.is === 'applied' ? undefined : apply),
    holdsUnless('Available', whyUnavailable(observed)),
    { type: 'Sleeping', holds: sleep.is === 'Asleep', ...sleepCause(sleep) },
    { type: 'Stalled', holds: !!fault, reason: fault?.reason ?? 'NoFault', message: fault?.message },
  ];
}

function problemsOf({ problems, brake }: ReleaseSummary): TenantStatus['problems'] {
  if (!problems) return undefined;
  const byType = { ...problems, ...(brake !== undefined && { brake: 1 }) };
  return { total: Object.values(byType).reduce((sum, count) => sum + count), byType };
}

/** `observed` is undefined while the Tenant has no release. */
export function statusFor(tenant: Tenant, apply: ApplyState, observed: ObservedRelease | undefined): TenantStatus {
  const { namespace = '', name, generation } = tenant.metadata;
  const earlier = tenant.status ?? {};
  const conditions = withConditions(tenant, conditionsFor(tenant, apply, observed));
  const status = { ...earlier, observedGeneration: generation, conditions };
  if (!observed) return status;
  const { summary, workloads } = observed;
  const controlPlane = workloads.find(({ kind }) => kind === 'StatefulSet');
  const isControlPlaneCurrent = summary.controlPlane?.ready && controlPlane && readinessOf(controlPlane).is === 'ready';
  const isReady = conditions.some((one) => one.type === 'Ready' && one.status === 'True');
  return {
    ...status,
    endpoint: summary.endpoint ?? earlier.endpoint ?? `https://${name}-api.${namespace}.svc`,
    kubeconfigSecret: `${name}-kubeconfig`,
    problems: problemsOf(summary) ?? earlier.problems,
    lastSnapshot: summary.problems ? summary.lastSnapshot : earlier.lastSnapshot,
    kubernetesVersion: isControlPlaneCurrent ? kubernetesVersionIn(controlPlane) : earlier.kubernetesVersion,
    vcsyncVersion: summary.vcsyncVersion ?? earlier.vcsyncVersion,
    updateStartedAt: isReady ? undefined : earlier.updateStartedAt,
  };
}

/** The status while a step is under way or has failed, when the release has not been read. */
export function interimStatusFor(tenant: Tenant, apply: Exclude<ApplyState, { is: 'applied' }>): TenantStatus {
  const updates = conditionsFor(tenant, apply, undefined)
    .filter(({ type }) => type !== 'Available' && type !== 'Sleeping')
    .map((update) => (update.type === 'Ready' ? { ...update, reason: apply.reason, message: apply.message } : update));
  const conditions = withConditions(tenant, updates);
  return { ...tenant.status, observedGeneration: tenant.metadata.generation, conditions };
}

/** A Tenant that is not available and has no `updateStartedAt` neither holds up nor stops its class's rollout. */
export function heldStatusFor(tenant: Tenant, hold: SnapshotHold): TenantStatus {
  const status = interimStatusFor(tenant, { is: 'pending', ...hold });
  const conditions = withConditions({ ...tenant, status }, [{ type: 'Available', holds: false, ...hold }]);
  return { ...status, conditions, updateStartedAt: undefined };
}

/** The status of a Tenant that works again after a hold, before anything is applied to it. */
export function availableStatusFor(tenant: Tenant): TenantStatus {
  const conditions = withConditions(tenant, [{ type: 'Available', holds: true, reason: 'Available' }]);
  return { ...tenant.status, conditions };
}
