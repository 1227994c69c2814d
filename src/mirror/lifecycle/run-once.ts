// For Pods. A Pod that may have run never gets a second copy. A deletion on either side reaches the other.
import { problem } from '../../converge/decide/problems.js';
import { nameHash } from '../../converge/names.js';
import { at, numberAt, objectAt, textAt } from '../../json/value.js';
import { isConditionTrue } from '../../kinds/readiness.js';
import { FIELD_MANAGER, keyOf, type KubeObject } from '../../kube/object.js';
import { statusWrite } from '../kinds/write-builders.js';
import { showRefusal } from '../kinds/pods/refusal-status.js';
import { endedConditions } from '../kinds/pods/sleep.js';
import {
  HANDED_OVER,
  hasEnded,
  hasStarted,
  isNeverRestarted,
  isPastScheduling,
  phaseOf,
  PLACED_AS,
  PLACED_BY,
  placedBy,
  wasScheduledOnHost,
  wouldRunAgain,
} from '../kinds/pods/state.js';
import { statusForTenant } from '../kinds/pods/status.js';
import { PODS } from '../resources.js';
import { hasStaleCopy, type Snapshot } from '../snapshot.js';
import type { SyncContext } from '../sync-context.js';
import type { Write, Writes } from '../write.js';
import { endAfterSleep, removeSleepFinalizer } from './after-sleep.js';
import type { Lifecycle, LifecyclePlan } from './lifecycle.js';
import { deleteOrphan } from './plain.js';

const LOST = 'HostPodLost';
const WATCH_POLL_MS = 100;

const graceOf = (pod: KubeObject): number | undefined => numberAt(pod.metadata, 'deletionGracePeriodSeconds');

/** A copy that was deleted while no watch ran may have run to its end. `HANDED_OVER` says that there was such a copy. */
function mayHaveRun({ source, copy, history, tenant }: SyncContext): boolean {
  const last = copy ?? history.deletedCopy;
  return (
    isPastScheduling(source, tenant) ||
    history.stoppedForSleep !== undefined ||
    (last ? textAt(last, 'spec', 'nodeName') !== undefined : isConditionTrue(source, HANDED_OVER))
  );
}

/** Whether the Pod was given a node by another scheduler or tenant. Such a Pod is left alone. */
function wasPlacedByOthers({ source: pod, tenant, history }: SyncContext): boolean {
  const { metadata } = pod;
  const placer = metadata.annotations?.[PLACED_BY];
  // No syncer runs under a former name any more, so nobody else would finish this deletion.
  if (metadata.deletionTimestamp && placer !== undefined && history.formerTenants.includes(placer)) return false;
  const isOurs = placer
    ? placer === tenant.name
    : metadata.managedFields?.some(({ manager }) => manager === FIELD_MANAGER);
  return !isOurs && (hasStarted(pod) || (wasScheduledOnHost(pod, tenant) && !metadata.deletionTimestamp));
}

/** Why the Pod is left alone, if its copy may be running where this tenant does not look. */
function whyLeftAlone(context: SyncContext): string | undefined {
  const { metadata } = context.source;
  const { [PLACED_BY]: placer, [PLACED_AS]: copyDigest } = metadata.annotations ?? {};
  if (wasPlacedByOthers(context)) {
    return placer
      ? `it was placed for the tenant ${placer}, and is left alone; delete it to have it run for this tenant`
      : "it was placed by another scheduler, and is left alone; a tenant's cluster must run none";
  }
  // The copy was made under another `hostNamespace` or `naming`.
  if (copyDigest === undefined || metadata.deletionTimestamp) return undefined;
  return copyDigest === nameHash(keyOf(context.refer(PODS, metadata)))
    ? undefined
    : 'it was placed under other settings, and its copy is no longer followed; delete it to have it run under these';
}

/**
 * Ends a Pod whose copy is gone and will not be created again. The Pod is marked as failed. If it had started, it is
 * then deleted, as Kubernetes deletes the Pods of a lost node.
 */
function endPod(context: SyncContext): Writes {
  const { source, history } = context;
  const isTerminating = source.metadata.deletionTimestamp !== undefined;
  // With no grace period left, only a finalizer holds the Pod, and another delete would change nothing.
  const removal: Write | undefined =
    graceOf(source) === 0 && source.metadata.finalizers?.length
      ? undefined
      : {
          on: 'source',
          label: 'its removal',
          do: 'delete',
          object: source,
          gracePeriodSeconds: 0,
          keepsPlanValid: true,
        };
  if (hasEnded(source)) {
    const wasLostWhileRunning = at(source, 'status', 'reason') === LOST && at(source, 'status', 'startTime');
    return isTerminating || wasLostWhileRunning ? [removal] : [];
  }
  const { deletedCopy } = history;
  if (deletedCopy && hasEnded(deletedCopy) && isNeverRestarted(source))
    return [statusWrite('source', source, statusForTenant(deletedCopy, context))];

  const conditions = endedConditions(source);
  const loss = isTerminating
    ? undefined
    : { reason: LOST, message: "the host's Pod is gone, and a Pod is never run twice" };
  const status = { ...objectAt(source, 'status'), phase: 'Failed', conditions, ...loss };
  const failure = { ...statusWrite('source', source, status), label: 'its end', needsLiveRead: true, event: loss };
  return isTerminating ? [{ ...failure, keepsPlanValid: true }, removal] : [failure];
}

/** A deletion on either side reaches the other with its grace period. The tenant's Pod goes last. */
function passOnDeletion(source: KubeObject, copy: KubeObject): Write | undefined {
  const label = 'its deletion';
  if (source.metadata.deletionTimestamp) {
    // The tenant's API server gives no grace period to a Pod that has no node there.
    const gracePeriodSeconds = textAt(source, 'spec', 'nodeName')
      ? graceOf(source)
      : numberAt(source, 'spec', 'terminationGracePeriodSeconds');
    const isDue = (graceOf(copy) ?? Infinity) > (gracePeriodSeconds ?? 0);
    return isDue
      ? { on: 'copy', label, do: 'delete', object: copy, gracePeriodSeconds, keepsPlanValid: true }
      : undefined;
  }
  if (!copy.metadata.deletionTimestamp || !hasStarted(source) || hasEnded(source)) return undefined;
  // A Job counts a deleted Pod as failed, and would repeat work that is done.
  if (hasEnded(copy) && isNeverRestarted(source)) return undefined;
  return {
    on: 'source',
    label,
    do: 'delete',
    object: source,
    gracePeriodSeconds: Math.max(1, graceOf(copy) ?? 1),
    event: { reason: 'HostPodDeleted', message: "the host's Pod is being deleted, as by an eviction" },
  };
}

function stopSecondRun(source: KubeObject, copy: KubeObject): Write {
  const message =
    `the host's Pod is ${phaseOf(copy)} although this Pod has already ${hasEnded(source) ? 'ended' : 'had a node'}, ` +
    "as after a restore of the host; vcsync deleted the host's Pod, so that it does not run twice";
  return {
    on: 'copy',
    label: 'it would run a second time',
    do: 'delete',
    object: copy,
    gracePeriodSeconds: undefined,
    resourceVersion: copy.metadata.resourceVersion,
    event: { reason: 'HostPodStopped', message },
  };
}

function plan(context: SyncContext, snapshot: Snapshot): LifecyclePlan {
  const { source, copy, history, needs } = context;
  // The copy of an earlier Pod must stop, whatever becomes of the new one.
  if (hasStaleCopy(snapshot))
    return { action: { do: 'recreate', validatesSuccessor: false }, writesAfter: [removeSleepFinalizer(copy)] };
  const afterSleep = endAfterSleep(context);
  if (afterSleep) return { action: { do: 'keep' }, writesAfter: afterSleep };
  const writesAfter = copy && [
    wouldRunAgain(context, copy) ? stopSecondRun(source, copy) : passOnDeletion(source, copy),
    removeSleepFinalizer(copy),
  ];

  const isCopyGone = !copy || copy.metadata.deletionTimestamp !== undefined;
  if (isCopyGone && mayHaveRun(context)) {
    const reason = whyLeftAlone(context);
    const isReported = reason !== undefined && !hasEnded(source);
    return {
      action: {
        do: 'keep',
        problem: isReported ? problem('refused', `lost ${source.metadata.uid ?? ''}`, [], reason) : undefined,
      },
      writesAfter: writesAfter ?? (reason === undefined ? endPod(context) : []),
    };
  }
  const { createHeldReason } = snapshot.brake;
  if (!copy && createHeldReason !== undefined)
    return { action: { do: 'keep', problem: problem('held', 'create', [], createHeldReason) } };
  // Only the watch can tell whether the deleted copy had been given a node.
  if (history.isDeletionUnseen) needs.waitFor('its copy has just been deleted', WATCH_POLL_MS);
  return { action: { do: 'sync', isIrreplaceable: true }, writesAfter };
}

export const runOnce: Lifecycle = {
  plan,
  planOrphan: (snapshot) => ({ ...deleteOrphan(snapshot), writesAfter: [removeSleepFinalizer(snapshot.copy)] }),
  // A copy whose create got no answer may be in no cache yet.
  needsLiveRead: (context) => !context.copy && mayHaveRun(context),
  showProblems: showRefusal,
  placedBy,
};
