import { at, entries, textAt } from '../json/value.js';
import type { KubeObject } from '../kube/object.js';
import { alwaysImmutable, immutableField, type KindFacts, type Readiness } from './facts.js';
import { conditionOf, isConditionTrue, pending, READY } from './readiness.js';

export const namespace: KindFacts = {
  group: '',
  kind: 'Namespace',
  clusterScoped: true,
  holdsData: true,
  maxNameLength: 63,
  unsupportedStrategies: { 'create-first': 'its contents cannot move to another name' },
};

/**
 * Whether a NamesAccepted condition is out of date. It has no generation, so it counts as out of date if the CRD no
 * longer requests any of the names that its message quotes.
 */
function isAboutFormerNames(live: KubeObject, message: string): boolean {
  const quoted = [...message.matchAll(/"([^"]+)"/g)].map(([, name]) => name);
  const asked = entries(at(live, 'spec', 'names')).flatMap(([, value]) => value);
  return quoted.length > 0 && !quoted.some((name) => asked.some((one) => one === name));
}

function crdReadiness(live: KubeObject): Readiness {
  const names = conditionOf(live, 'NamesAccepted');
  if (textAt(names, 'status') !== 'False')
    return isConditionTrue(live, 'Established') ? READY : pending('it is not established');
  const message = textAt(names, 'message') ?? 'they clash with those of another CRD';
  return isAboutFormerNames(live, message)
    ? pending('its new names are not accepted yet')
    : { is: 'failed', reason: `its names are not accepted: ${message}` };
}

export const crd: KindFacts = {
  group: 'apiextensions.k8s.io',
  kind: 'CustomResourceDefinition',
  clusterScoped: true,
  immutable: ['spec.scope', 'spec.names.kind'].map((path) =>
    immutableField(path, { when: (live) => isConditionTrue(live, 'Established') }),
  ),
  holdsData: true,
  unsupportedStrategies: { 'create-first': 'its name follows from its group and plural' },
  readiness: crdReadiness,
};

export const resourceQuota: KindFacts = {
  group: '',
  kind: 'ResourceQuota',
  immutable: alwaysImmutable('spec.scopes'),
  hasNoDependents: true,
};

export const roleBindings: KindFacts[] = ['RoleBinding', 'ClusterRoleBinding'].map((kind) => ({
  group: 'rbac.authorization.k8s.io',
  kind,
  clusterScoped: kind === 'ClusterRoleBinding',
  immutable: alwaysImmutable('roleRef'),
  hasNoDependents: true,
}));
