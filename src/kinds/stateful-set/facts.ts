import { numberAt, textAt } from '../../json/value.js';
import type { KubeObject } from '../../kube/object.js';
import { alwaysImmutable, type KindFacts, type Readiness } from '../facts.js';
import { counterReadiness, replicasOf, replicaReadiness } from '../readiness.js';
import { assessReplace, stepBeforeDelete, stepAfterCreate } from './replace.js';
import { podRestartConsequences, replicasAndTemplate, withOnDeleteHint } from '../workloads.js';

function readiness(live: KubeObject): Readiness {
  const mustStayReady = (numberAt(live, 'spec', 'minReadySeconds') ?? 0) > 0;
  const ready = replicaReadiness(live, {
    readyReplicas: 'ready',
    ...(mustStayReady && { availableReplicas: 'available' }),
  });
  if (textAt(live, 'spec', 'updateStrategy', 'type') === 'OnDelete') return withOnDeleteHint(live, ready);
  if (ready.is !== 'ready') return ready;
  const partition = numberAt(live, 'spec', 'updateStrategy', 'rollingUpdate', 'partition') ?? 0;
  return counterReadiness(live, replicasOf(live) - partition, { updatedReplicas: 'updated' });
}

export const statefulSet: KindFacts = {
  group: 'apps',
  kind: 'StatefulSet',
  immutable: alwaysImmutable(
    'spec.selector',
    'spec.serviceName',
    'spec.podManagementPolicy',
    'spec.volumeClaimTemplates',
  ),
  // Each Pod gets a label value with the StatefulSet's name and a revision hash, which must fit in 63 characters.
  maxNameLength: 52,
  suggestedStrategy: 'orphan',
  preservedFields: replicasAndTemplate,
  readiness,
  patchConsequences: podRestartConsequences,
  assessReplace,
  stepBeforeDelete,
  stepAfterCreate,
};
