import { parsePaths } from '../json/path.js';
import { listAt, textAt } from '../json/value.js';
import type { KubeObject } from '../kube/object.js';
import { frozen, type KindFacts, type Readiness } from './facts.js';
import { holds, pending, READY } from './readiness.js';

export const POD = { apiVersion: 'v1', kind: 'Pod' };

/** Some of these change one way only, which is left for the server to say. */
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

function readiness(live: KubeObject): Readiness {
  const phase = textAt(live, 'status', 'phase');
  if (phase === 'Failed') return { is: 'failed', reason: 'the Pod has failed' };
  return phase === 'Succeeded' || holds(live, 'Ready') ? READY : pending('the Pod is not ready');
}

export const pod: KindFacts = {
  group: '',
  kind: POD.kind,
  immutable: [
    frozen('spec', { except: MUTABLE, when: (live) => !isGated(live) }),
    frozen('spec', { except: [...MUTABLE, ...PLACEMENT], when: isGated }),
  ],
  ownsNothing: true,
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
};
