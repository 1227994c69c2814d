import { withKey } from '../json/value.js';
import type { KubeObject } from '../kube/object.js';
import { alwaysImmutable, type KindFacts } from './facts.js';

export const priorityClass: KindFacts = {
  group: 'scheduling.k8s.io',
  kind: 'PriorityClass',
  clusterScoped: true,
  immutable: alwaysImmutable('value', 'preemptionPolicy'),
  // Only one PriorityClass may be the default, and the live one still is during the dry run.
  forDryRunCreate: (wanted, live) =>
    live.globalDefault === true ? (withKey(wanted, 'globalDefault', undefined) as KubeObject) : wanted,
  hasNoDependents: true,
};

export const runtimeClass: KindFacts = {
  group: 'node.k8s.io',
  kind: 'RuntimeClass',
  clusterScoped: true,
  immutable: alwaysImmutable('handler'),
  hasNoDependents: true,
};

export const ingressClass: KindFacts = {
  group: 'networking.k8s.io',
  kind: 'IngressClass',
  clusterScoped: true,
  immutable: alwaysImmutable('spec.controller'),
  hasNoDependents: true,
};
