import { parsePaths } from '../json/path.js';
import { at, listAt, numberAt, textAt, type Json } from '../json/value.js';
import type { KubeObject } from '../kube/object.js';
import { countWithNoun } from './dependents.js';
import { immutableField, type KindFacts, type Readiness } from './facts.js';
import { conditionOf, isConditionTrue, messageOf, READY, withDetail } from './readiness.js';

export const POD = { apiVersion: 'v1', kind: 'Pod' };

/** The mutable fields of a Pod's spec. Some allow only certain changes, which the server checks. */
const MUTABLE = [
  'spec.containers[*].image',
  'spec.initContainers[*].image',
  'spec.activeDeadlineSeconds',
  'spec.tolerations',
  'spec.schedulingGates',
  'spec.terminationGracePeriodSeconds',
];
const PLACEMENT = ['spec.nodeSelector', 'spec.affinity.nodeAffinity'];

const isGated = (live: KubeObject): boolean => listAt(live, 'spec', 'schedulingGates').length > 0;

/** The kubelet gives these reasons to every container that is about to start. */
const STARTING = ['ContainerCreating', 'PodInitializing'];

function containerStatuses(live: KubeObject): Json[] {
  return [...listAt(live, 'status', 'initContainerStatuses'), ...listAt(live, 'status', 'containerStatuses')];
}

/**
 * Explains why a Pod is not running, if its status shows a reason. A container's termination message is left out,
 * because it is the container's own output.
 */
export function whyPodIsNotRunning(live: KubeObject): string | undefined {
  if (isGated(live)) return 'it has scheduling gates, which must be removed first';
  const scheduled = conditionOf(live, 'PodScheduled');
  if (textAt(scheduled, 'status') === 'False') return `it cannot be scheduled: ${messageOf(scheduled) ?? ''}`;
  for (const status of containerStatuses(live)) {
    const container = `container ${textAt(status, 'name') ?? ''}`;
    const reason = textAt(status, 'state', 'waiting', 'reason');
    if (reason && !STARTING.includes(reason))
      return withDetail(`${container} is in ${reason}`, textAt(status, 'state', 'waiting', 'message'));
    const exitCode = numberAt(status, 'state', 'terminated', 'exitCode') ?? 0;
    if (exitCode !== 0) return `${container} exited with code ${exitCode}`;
  }
  return undefined;
}

/** A container that keeps crashing is also running for a moment after each restart, and only its last state tells. */
function lastCrash(live: KubeObject): string | undefined {
  for (const status of containerStatuses(live)) {
    const ended = at(status, 'lastState', 'terminated');
    const exitCode = numberAt(ended, 'exitCode') ?? 0;
    if (at(status, 'ready') === true || exitCode === 0) continue;
    const [restarts, reason] = [numberAt(status, 'restartCount') ?? 0, textAt(ended, 'reason')];
    const details = [reason, countWithNoun(restarts, 'restart')].filter(Boolean).join(', ');
    return `container ${textAt(status, 'name') ?? ''} last exited with code ${exitCode} (${details})`;
  }
  return undefined;
}

/** Scheduling gates are no fault, because someone has asked for that wait. */
function fault(live: KubeObject): string | undefined {
  const faults = isGated(live) ? [] : [whyPodIsNotRunning(live), lastCrash(live)].filter(Boolean);
  return faults.length > 0 ? faults.join('; ') : undefined;
}

function readiness(live: KubeObject): Readiness {
  const phase = textAt(live, 'status', 'phase');
  if (phase === 'Failed')
    return {
      is: 'failed',
      reason: withDetail('the Pod has failed', messageOf(live.status) ?? whyPodIsNotRunning(live)),
    };
  if (phase === 'Succeeded' || isConditionTrue(live, 'Ready')) return READY;
  // A crash or a failed image pull may be temporary, but an invalid image name is permanent.
  const hasInvalidImageName = containerStatuses(live).some(
    (one) => textAt(one, 'state', 'waiting', 'reason') === 'InvalidImageName' && isCurrentImage(live, one),
  );
  return {
    is: hasInvalidImageName ? 'failed' : 'pending',
    reason: withDetail('the Pod is not ready', whyPodIsNotRunning(live)),
  };
}

/** Whether a container status is about an image that is still in the spec. The user may have corrected the image. */
function isCurrentImage(live: KubeObject, status: Json): boolean {
  const containers = [...listAt(live, 'spec', 'initContainers'), ...listAt(live, 'spec', 'containers')];
  return containers.some((container) => textAt(container, 'image') === textAt(status, 'image'));
}

export const pod: KindFacts = {
  group: '',
  kind: POD.kind,
  immutable: [
    immutableField('spec', { except: MUTABLE, when: (live) => !isGated(live) }),
    immutableField('spec', { except: [...MUTABLE, ...PLACEMENT], when: isGated }),
  ],
  instanceFields: () =>
    ['nodeName', 'priority', 'preemptionPolicy', 'overhead', 'ephemeralContainers'].map((field) => ['spec', field]),
  hasNoDependents: true,
  quotaFields: () =>
    parsePaths(
      'spec.containers[*].resources',
      'spec.initContainers[*].resources',
      'spec.resources',
      'spec.runtimeClassName',
      'spec.priorityClassName',
      'spec.activeDeadlineSeconds',
      'spec.affinity',
    ),
  readiness,
  fault,
};
