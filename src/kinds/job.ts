import { at, textAt } from '../json/value.js';
import type { KubeObject } from '../kube/object.js';
import { alwaysImmutable, immutableField, type KindFacts, type Readiness } from './facts.js';
import { conditionOf, isConditionTrue, messageOf, pending, READY } from './readiness.js';

const SCHEDULING = [
  'metadata',
  'spec.nodeSelector',
  'spec.affinity.nodeAffinity',
  'spec.tolerations',
  'spec.schedulingGates',
];

/** The API server generates the selector and these labels from the Job's UID, and rejects them in a new Job. */
const GENERATED_FIELDS = [
  ['spec', 'selector'],
  ...['controller-uid', 'job-name']
    .flatMap((name) => [name, `batch.kubernetes.io/${name}`])
    .map((label) => ['spec', 'template', 'metadata', 'labels', label]),
];

const isUnstarted = (live: KubeObject): boolean =>
  at(live, 'spec', 'suspend') === true && at(live, 'status', 'startTime') === undefined;

function readiness(live: KubeObject): Readiness {
  // The FailureTarget condition appears before Failed, while the Job's Pods are still terminating.
  const failure = ['Failed', 'FailureTarget'].find((type) => isConditionTrue(live, type));
  if (failure) return { is: 'failed', reason: messageOf(conditionOf(live, failure)) ?? 'the Job has failed' };
  return isConditionTrue(live, 'Complete') || at(live, 'spec', 'suspend') === true
    ? READY
    : pending('the Job is not complete');
}

export const job: KindFacts = {
  group: 'batch',
  kind: 'Job',
  immutable: [
    ...alwaysImmutable('spec.selector', 'spec.completionMode', 'spec.backoffLimitPerIndex', 'spec.podFailurePolicy'),
    immutableField('spec.completions', { when: (live) => textAt(live, 'spec', 'completionMode') !== 'Indexed' }),
    immutableField('spec.template', { when: (live) => !isUnstarted(live) }),
    immutableField('spec.template', { except: SCHEDULING.map((field) => `spec.template.${field}`), when: isUnstarted }),
  ],
  instanceFields: (_next, live) => (at(live, 'spec', 'manualSelector') === true ? [] : GENERATED_FIELDS),
  maxNameLength: 63,
  unsupportedStrategies: { orphan: 'a new Job cannot adopt the Pods of the old one' },
  readiness,
};

export const cronJob: KindFacts = { group: 'batch', kind: 'CronJob', maxNameLength: 52 };
