import type { ReplaceStrategy } from '../config/schema.js';
import { overlaps, parsePath, type FieldPath } from '../json/path.js';
import { at, numberAt, textAt } from '../json/value.js';
import type { KubeObject } from '../kube/object.js';
import { adoptionRefusal, awaitAdoption, controlledBy, countWithNoun, selectedBy } from './dependents.js';
import {
  alwaysImmutable,
  type ReplaceAssessment,
  type MigrationStep,
  type KindFacts,
  type Readiness,
} from './facts.js';
import type { Inquiry, KindName } from './inquiry.js';
import { POD } from './pod.js';
import {
  conditionOf,
  counterReadiness,
  idle,
  isUnobserved,
  pending,
  replicaReadiness,
  withDetail,
} from './readiness.js';

const REPLICAS = parsePath('spec.replicas');
const TEMPLATE = parsePath('spec.template');

export function podRestartConsequences(fields: readonly FieldPath[]): string[] {
  return fields.some((field) => overlaps(field, TEMPLATE))
    ? ['its Pods are restarted, as its update strategy says']
    : [];
}

/**
 * The fields that a workload's replacement preserves. Without the replica count that an autoscaler set, it would scale
 * down to one Pod. Without changes that others made to the template, such as by `kubectl rollout restart`, it would
 * restart the Pods that it adopts.
 */
export function replicasAndTemplate(strategy: ReplaceStrategy): FieldPath[] {
  return strategy === 'orphan' ? [REPLICAS, TEMPLATE] : [REPLICAS];
}

function workload(kind: string, dependents: KindName): KindFacts {
  return {
    group: 'apps',
    kind,
    immutable: alwaysImmutable('spec.selector'),
    preservedFields: replicasAndTemplate,
    *assessReplace({ wanted, live, options }): Inquiry<ReplaceAssessment> {
      if (options.strategy === 'recreate') return { consequences: ['all its Pods are restarted at once'] };
      if (options.strategy !== 'orphan')
        return { consequences: ['new Pods start, and the old ones stop once those are ready'] };
      const kept = yield* controlledBy(live, dependents);
      const refusal = adoptionRefusal(wanted, kept);
      return refusal
        ? { refusal }
        : { consequences: [`${countWithNoun(kept.length, dependents.kind)} kept and adopted`] };
    },
    *stepAfterCreate(successor, { strategy }): Inquiry<MigrationStep | undefined> {
      return strategy === 'orphan' ? awaitAdoption(yield* selectedBy(successor, dependents)) : undefined;
    },
  };
}

function deploymentReadiness(live: KubeObject): Readiness {
  const readiness = replicaReadiness(live, { updatedReplicas: 'updated', availableReplicas: 'available' });
  if (readiness.is !== 'ready' && at(live, 'spec', 'paused') === true)
    return idle('its rollout is paused; set spec.paused to false to continue');
  if (isUnobserved(live) || textAt(conditionOf(live, 'Progressing'), 'reason') !== 'ProgressDeadlineExceeded')
    return readiness;
  const detail = readiness.is === 'ready' ? undefined : readiness.reason;
  return { is: 'failed', reason: withDetail('its rollout has passed its progress deadline', detail) };
}

/** Adds a hint for the OnDelete update strategy, under which a corrected template does not replace an unready Pod. */
export function withOnDeleteHint(live: KubeObject, readiness: Readiness): Readiness {
  return readiness.is === 'pending' && !isUnobserved(live)
    ? pending(`${readiness.reason}; its update strategy is OnDelete, so a Pod is updated only when you delete it`)
    : readiness;
}

function daemonSetReadiness(live: KubeObject): Readiness {
  const wanted = numberAt(live, 'status', 'desiredNumberScheduled') ?? 0;
  return textAt(live, 'spec', 'updateStrategy', 'type') === 'OnDelete'
    ? withOnDeleteHint(live, counterReadiness(live, wanted, { numberAvailable: 'available' }))
    : counterReadiness(live, wanted, { updatedNumberScheduled: 'updated', numberAvailable: 'available' });
}

export const deployment: KindFacts = {
  ...workload('Deployment', { apiVersion: 'apps/v1', kind: 'ReplicaSet' }),
  patchConsequences: podRestartConsequences,
  readiness: deploymentReadiness,
};

export const replicaSet: KindFacts = {
  ...workload('ReplicaSet', POD),
  readiness: (live) => replicaReadiness(live, { availableReplicas: 'available' }),
};

export const daemonSet: KindFacts = {
  ...workload('DaemonSet', POD),
  patchConsequences: podRestartConsequences,
  readiness: daemonSetReadiness,
};
