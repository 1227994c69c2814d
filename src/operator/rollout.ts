// Decides which Tenants of one class may take its revision now. All of the input comes from the objects, so a restart
// of the operator continues the rollout.
import { keyOf } from '../kube/object.js';
import type { Condition } from './api/schema-parts.js';
import {
  DEFAULT_MAX_CONCURRENT,
  DEFAULT_TIMEOUT_SECONDS,
  isOfSameClass,
  type TenantClassSpec,
} from './api/tenant-class.js';
import type { Tenant, TenantStatus } from './api/tenant.js';
import type { FaultReason } from './fault.js';

export interface RolloutMember {
  /** `NAMESPACE/NAME`. */
  readonly key: string;
  readonly appliedRevision: string | undefined;
  /** Whether the tenant works. This is the condition `Available`, since `Ready` is also false while an edit waits. */
  readonly isReady: boolean;
  /** It sleeps, is being deleted, or is refused. */
  readonly isInactive: boolean;
  /** The operator failed at its last attempt, and so may be unable to update it. */
  readonly isStalled: boolean;
  /** Its own spec has changed since it was last applied. */
  readonly hasOwnChange: boolean;
  /** Set from the moment that a ready Tenant takes a revision, until it is ready with all of that revision's Pods. */
  readonly updateStartedAtMs: number | undefined;
}

export type RolloutTurn =
  /** It has the revision already. */
  | { readonly type: 'current' }
  /**
   * With `isAwaited`, store the present time as `status.updateStartedAt` together with `status.classRevision`, before
   * anything is applied. Without it, remove `status.updateStartedAt`.
   */
  | { readonly type: 'update'; readonly isAwaited: boolean }
  | { readonly type: 'wait'; readonly reason: WaitReason; readonly message: string };

type WaitReason = keyof typeof WAIT_MESSAGES;

export interface RolloutPlan {
  readonly state: 'Complete' | 'Progressing' | 'Paused' | 'Stopped';
  readonly turns: ReadonlyMap<string, RolloutTurn>;
  /** The keys of the Tenants that did not become ready again in time. */
  readonly failed: readonly string[];
  /** When the plan changes even if no object does. */
  readonly requeueAfterMs: number | undefined;
}

export interface RolloutInput {
  readonly revision: string;
  readonly settings: TenantClassSpec['rollout'];
  readonly members: readonly RolloutMember[];
  readonly nowMs: number;
}

/** A Tenant's owner reads these, so they name no other Tenant. */
const WAIT_MESSAGES = {
  WaitingForRollout: 'the class has a new revision, which other Tenants take first',
  RolloutPaused: "the class has a new revision, and its rollout is paused; ask the class's owner",
  RolloutStopped: "the class has a new revision, with which another Tenant did not become ready; ask the class's owner",
};

/** The reasons for which an edit of a Tenant's own spec can be refused. */
const SPEC_REFUSALS: readonly FaultReason[] = [
  'InvalidSpec',
  'NotAllowedByClass',
  'UpgradeRefused',
  'ImmutableSetting',
  'InvalidValues',
  'ApplyRefused',
];

function conditionIn({ conditions }: TenantStatus, type: string): Condition | undefined {
  return conditions?.find((condition) => condition.type === type);
}

/** A sleep ends the wait for a Tenant. Otherwise its timeout would pass during the sleep, and waking would stop the rollout. */
function updateStartOf(status: TenantStatus): number | undefined {
  if (status.updateStartedAt === undefined) return undefined;
  const startMs = Date.parse(status.updateStartedAt);
  const sleeping = conditionIn(status, 'Sleeping');
  const hasSlept = sleeping?.status === 'True' || Date.parse(sleeping?.lastTransitionTime ?? '') > startMs;
  return hasSlept ? undefined : startMs;
}

/** Reads a Tenant's part in the rollout from the object. A Tenant that `valuesFor` refuses holds up no other. */
export function rolloutMemberOf({ metadata, spec, status = {} }: Tenant, isRefused: boolean): RolloutMember {
  const hasOwnChange = status.appliedGeneration !== undefined && status.appliedGeneration !== metadata.generation;
  const stalled = conditionIn(status, 'Stalled');
  const fault = stalled?.status === 'True' ? stalled.reason : undefined;
  // Such a Tenant cannot become ready again, however good the revision is.
  const isRefusedDuringUpdate =
    status.updateStartedAt !== undefined &&
    (fault === 'NamespaceNotAllowed' || (hasOwnChange && SPEC_REFUSALS.some((reason) => reason === fault)));
  return {
    key: keyOf(metadata),
    appliedRevision: status.classRevision,
    isReady: conditionIn(status, 'Available')?.status === 'True',
    isInactive: isRefused || isRefusedDuringUpdate || spec.sleep === true || metadata.deletionTimestamp !== undefined,
    isStalled: stalled?.status === 'True',
    hasOwnChange,
    updateStartedAtMs: updateStartOf(status),
  };
}

function isUpdating({ updateStartedAtMs }: RolloutMember): boolean {
  return updateStartedAtMs !== undefined;
}

/**
 * Chooses among the ready Tenants that lack the revision. They go in the order of their keys, and none goes `width` or
 * more places ahead of the first unfinished one. So a Tenant that does not come back stops the rest long before its
 * timeout. A Tenant whose own spec has changed takes the next free place, since that change is applied with the revision.
 * A stalled Tenant goes last, because it might never use its turn, and no timeout runs until it does.
 */
function nextToUpdate(members: readonly RolloutMember[], revision: string, width: number): RolloutMember[] {
  const isWaiting = (member: RolloutMember): boolean => member.appliedRevision !== revision && !isUpdating(member);
  const goesLast = (member: RolloutMember): boolean => member.isStalled && isWaiting(member);
  const ordered = members.toSorted((a, b) => Number(goesLast(a)) - Number(goesLast(b)) || (a.key < b.key ? -1 : 1));
  const first = ordered.findIndex((member) => isWaiting(member) || isUpdating(member));
  const candidates = new Set([
    ...ordered.filter((member) => member.hasOwnChange && !member.isStalled),
    ...ordered.slice(first, first + width),
  ]);
  return [...candidates].filter(isWaiting).slice(0, Math.max(0, width - members.filter(isUpdating).length));
}

export function planRollout({ revision, settings = {}, members, nowMs }: RolloutInput): RolloutPlan {
  const { maxConcurrent = DEFAULT_MAX_CONCURRENT, timeoutSeconds = DEFAULT_TIMEOUT_SECONDS, ignore = [] } = settings;
  // Only a Tenant that works, or that worked until this rollout reached it, waits for others or makes them wait.
  // One that comes from another class counts as new, or any Tenant could join a class and stop its rollout.
  const awaited = members.filter(
    (member) =>
      member.appliedRevision !== undefined &&
      isOfSameClass(member.appliedRevision, revision) &&
      !member.isInactive &&
      !ignore.includes(member.key) &&
      (member.isReady || isUpdating(member)),
  );
  const deadlines = awaited.flatMap(({ key, appliedRevision, updateStartedAtMs }) =>
    appliedRevision === revision && updateStartedAtMs !== undefined
      ? [{ key, remainingMs: updateStartedAtMs + timeoutSeconds * 1000 - nowMs }]
      : [],
  );
  const failed = deadlines.filter(({ remainingMs }) => remainingMs <= 0).map(({ key }) => key);
  const remaining = deadlines.map(({ remainingMs }) => remainingMs).filter((ms) => ms > 0);
  const isStopped = failed.length > 0;
  const next = new Set(isStopped ? [] : nextToUpdate(awaited, revision, maxConcurrent));
  const awaitedSet = new Set(awaited);
  const reason = isStopped ? 'RolloutStopped' : maxConcurrent === 0 ? 'RolloutPaused' : 'WaitingForRollout';

  const turnOf = (member: RolloutMember): RolloutTurn => {
    if (member.appliedRevision === revision) return { type: 'current' };
    if (!awaitedSet.has(member)) return { type: 'update', isAwaited: false };
    // A Tenant that an earlier revision broke gets the correction at once. It keeps its place, in case that fails too.
    if (isUpdating(member) || next.has(member)) return { type: 'update', isAwaited: true };
    const note = member.hasOwnChange ? '. The change to this Tenant is applied together with that revision' : '';
    return { type: 'wait', reason, message: WAIT_MESSAGES[reason] + note };
  };

  const isComplete = awaited.every((member) => member.appliedRevision === revision && !isUpdating(member));
  const unfinished = maxConcurrent === 0 ? 'Paused' : 'Progressing';
  return {
    state: isStopped ? 'Stopped' : isComplete ? 'Complete' : unfinished,
    turns: new Map(members.map((member) => [member.key, turnOf(member)])),
    failed: failed.sort(),
    requeueAfterMs: remaining.length > 0 ? Math.min(...remaining) : undefined,
  };
}
