import type { Strategy } from '../config/schema.js';
import { overlaps, parsePath, type FieldPath } from '../json/path.js';
import { numberAt, textAt } from '../json/value.js';
import type { KubeObject } from '../kube/object.js';
import { adoptionRefusal, awaitAdoption, controlledBy, counting, selectedBy } from './dependents.js';
import { alwaysFrozen, type Assessment, type Chore, type KindFacts, type Readiness } from './facts.js';
import type { Inquiry, KindName } from './inquiry.js';
import { POD } from './pod.js';
import { conditionOf, counted, isUnobserved, pending } from './readiness.js';

const REPLICAS = parsePath('spec.replicas');
const TEMPLATE = parsePath('spec.template');

export const replicasOf = (workload: KubeObject): number => numberAt(workload, 'spec', 'replicas') ?? 1;

export function rollsPods(fields: readonly FieldPath[]): string[] {
  return fields.some((field) => overlaps(field, TEMPLATE))
    ? ['its Pods are restarted, as its update strategy says']
    : [];
}

/**
 * Without the count that an autoscaler set, a replacement would scale down to one. Without what others put in the
 * template, as `kubectl rollout restart` does, it would restart the Pods that it adopts.
 */
export function scaleAndTemplate(strategy: Strategy): FieldPath[] {
  return strategy === 'orphan' ? [REPLICAS, TEMPLATE] : [REPLICAS];
}

function workload(kind: string, dependents: KindName): KindFacts {
  return {
    group: 'apps',
    kind,
    immutable: alwaysFrozen('spec.selector'),
    carriedOver: scaleAndTemplate,
    *assess({ wanted, live, consent }): Inquiry<Assessment> {
      if (consent.strategy === 'recreate') return { consequences: ['all its Pods are restarted at once'] };
      if (consent.strategy !== 'orphan')
        return { consequences: ['new Pods start, and the old ones stop once those are ready'] };
      const kept = yield* controlledBy(live, dependents);
      const refusal = adoptionRefusal(wanted, kept);
      return refusal ? { refusal } : { consequences: [`${counting(kept.length, dependents.kind)} kept and adopted`] };
    },
    *settle(successor, { strategy }): Inquiry<Chore | undefined> {
      return strategy === 'orphan' ? awaitAdoption(yield* selectedBy(successor, dependents)) : undefined;
    },
  };
}

function deploymentReadiness(live: KubeObject): Readiness {
  if (!isUnobserved(live) && textAt(conditionOf(live, 'Progressing'), 'reason') === 'ProgressDeadlineExceeded') {
    return { is: 'failed', reason: 'its rollout has passed its progress deadline' };
  }
  const readiness = counted(live, replicasOf(live), { updatedReplicas: 'updated', availableReplicas: 'available' });
  return readiness.is === 'ready' && (numberAt(live, 'status', 'replicas') ?? 0) > replicasOf(live)
    ? pending('old Pods are still running')
    : readiness;
}

export const deployment: KindFacts = {
  ...workload('Deployment', { apiVersion: 'apps/v1', kind: 'ReplicaSet' }),
  patchConsequences: rollsPods,
  readiness: deploymentReadiness,
};

export const replicaSet: KindFacts = {
  ...workload('ReplicaSet', POD),
  readiness: (live) => counted(live, replicasOf(live), { availableReplicas: 'available' }),
};

export const daemonSet: KindFacts = {
  ...workload('DaemonSet', POD),
  patchConsequences: rollsPods,
  readiness: (live) =>
    counted(live, numberAt(live, 'status', 'desiredNumberScheduled') ?? 0, {
      ...(textAt(live, 'spec', 'updateStrategy', 'type') === 'OnDelete' ? {} : { updatedNumberScheduled: 'updated' }),
      numberAvailable: 'available',
    }),
};
