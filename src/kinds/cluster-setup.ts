import { alwaysFrozen, frozen, type KindFacts } from './facts.js';
import { holds, pending, READY } from './readiness.js';

export const namespace: KindFacts = {
  group: '',
  kind: 'Namespace',
  clusterScoped: true,
  holdsData: true,
  maxNameLength: 63,
  unsuited: { 'create-first': 'its contents cannot move to another name' },
};

export const crd: KindFacts = {
  group: 'apiextensions.k8s.io',
  kind: 'CustomResourceDefinition',
  clusterScoped: true,
  immutable: ['spec.scope', 'spec.names.kind'].map((path) =>
    frozen(path, { when: (live) => holds(live, 'Established') }),
  ),
  holdsData: true,
  unsuited: { 'create-first': 'its name follows from its group and plural' },
  readiness: (live) => (holds(live, 'Established') ? READY : pending('it is not established')),
};

export const resourceQuota: KindFacts = {
  group: '',
  kind: 'ResourceQuota',
  immutable: alwaysFrozen('spec.scopes'),
  ownsNothing: true,
};

export const roleBindings: KindFacts[] = ['RoleBinding', 'ClusterRoleBinding'].map((kind) => ({
  group: 'rbac.authorization.k8s.io',
  kind,
  clusterScoped: kind === 'ClusterRoleBinding',
  immutable: alwaysFrozen('roleRef'),
  ownsNothing: true,
}));
