// The part of the `runOnce` lifecycle for a Pod whose copy was deleted for a sleep. Such a Pod never gets another copy.
import type { KubeObject } from '../../kube/object.js';
import {
  finishedStatus,
  hasSleepFinalizer,
  hasFinalStatus,
  outcomeOf,
  SLEEP_FINALIZER,
  withoutFinalizer,
} from '../kinds/pods/sleep.js';
import { statusWrite } from '../kinds/write-builders.js';
import type { SyncContext } from '../sync-context.js';
import type { Write, Writes } from '../write.js';

/**
 * The Job controller counts only Pods that have this finalizer. See
 * https://kubernetes.io/docs/concepts/workloads/controllers/job/#job-tracking-with-finalizers
 */
export const JOB_FINALIZER = 'batch.kubernetes.io/job-tracking';
const JOB_FINALIZER_LABEL = "its Job's finalizer";

/** The Pod is deleted without being marked as failed, so its controller replaces it and its Job counts no failure. */
function removeInterrupted(source: KubeObject): Writes {
  const write = { on: 'source', object: source } as const;
  const next = withoutFinalizer(source, JOB_FINALIZER);
  const message = "the host's Pod was stopped when the tenant was put to sleep, and a Pod is never run twice";
  return [
    { ...write, label: JOB_FINALIZER_LABEL, do: 'update', next, needsLiveRead: true },
    {
      ...write,
      label: 'its removal',
      do: 'delete',
      gracePeriodSeconds: 0,
      after: [JOB_FINALIZER_LABEL],
      event: { reason: 'StoppedForSleep', message },
    },
  ];
}

/** Returns the writes that end the tenant's Pod, or undefined if the lifecycle's usual rules apply. */
export function endAfterSleep({ source, copy, history }: SyncContext): Writes | undefined {
  const { stoppedForSleep, deletedCopy } = history;
  if (!stoppedForSleep || hasFinalStatus(source)) return undefined;
  // The tenant was woken before the sleep had deleted this copy, or has deleted the Pod itself since.
  if (copy && (!copy.metadata.deletionTimestamp || source.metadata.deletionTimestamp)) return undefined;
  if (copy && !hasFinalStatus(copy)) return [];
  const last = copy ?? deletedCopy;
  const outcome = last ? outcomeOf(last, stoppedForSleep) : stoppedForSleep;
  return outcome.is === 'finished'
    ? [statusWrite('source', source, finishedStatus(source, outcome))]
    : removeInterrupted(source);
}

/** Call this once the copy's last status is no longer needed. Only an unfinished sleep leaves the finalizer behind. */
export function removeSleepFinalizer(copy: KubeObject | undefined): Write | undefined {
  if (!copy || !hasSleepFinalizer(copy)) return undefined;
  const next = withoutFinalizer(copy, SLEEP_FINALIZER);
  return { on: 'copy', label: 'the finalizer of a sleep', do: 'update', object: copy, next };
}
