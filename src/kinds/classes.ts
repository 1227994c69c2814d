import { withKey } from '../json/value.js';
import type { KubeObject } from '../kube/object.js';
import { alwaysFrozen, type KindFacts } from './facts.js';

export const priorityClass: KindFacts = {
  group: 'scheduling.k8s.io',
  kind: 'PriorityClass',
  clusterScoped: true,
  immutable: alwaysFrozen('value', 'preemptionPolicy'),
  // Only one PriorityClass may be the default, and the live one still is during the dry run.
  besideLive: (wanted, live) =>
    live.globalDefault === true ? (withKey(wanted, 'globalDefault', undefined) as KubeObject) : wanted,
  ownsNothing: true,
};

export const runtimeClass: KindFacts = {
  group: 'node.k8s.io',
  kind: 'RuntimeClass',
  clusterScoped: true,
  immutable: alwaysFrozen('handler'),
  ownsNothing: true,
};

export const ingressClass: KindFacts = {
  group: 'networking.k8s.io',
  kind: 'IngressClass',
  clusterScoped: true,
  immutable: alwaysFrozen('spec.controller'),
  ownsNothing: true,
};
