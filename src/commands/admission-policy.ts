// RBAC cannot limit a create by name, nor a write by label. The chart's `_admission-policy.tpl` has the same policy.
import type { JsonObject } from '../json/value.js';
import type { KubeObject } from '../kube/object.js';
import { namespaceRoleName, ROLE_BINDING_NAME } from '../mirror/host-namespaces/names.js';
import type { TenantOnHost } from '../mirror/mapping/mappers.js';
import { HOST_NAMESPACE_MARK } from '../mirror/mapping/marking-mapper.js';
import { TENANT_LABEL } from '../mirror/mapping/names.js';

const API_VERSION = 'admissionregistration.k8s.io/v1';
const RBAC_GROUP = 'rbac.authorization.k8s.io';
const WRITES = ['CREATE', 'UPDATE', 'DELETE'];

/** Every escape that JSON writes means the same in a CEL string. */
const celString = (text: string): string => JSON.stringify(text);

const tenantOf = (namespace: string): string => `${namespace}.metadata.?labels[?"${TENANT_LABEL}"].orValue("")`;
const hostNamespaceOf = (namespace: string): string =>
  `${namespace}.metadata.?annotations[?"${HOST_NAMESPACE_MARK}"].orValue("")`;

export function admissionPolicyName({ name, hostNamespace }: TenantOnHost): string {
  return `vcsync.${hostNamespace}.${name}`;
}

function variablesOf(tenant: TenantOnHost): JsonObject[] {
  const variables = {
    isNamespace: 'request.resource.resource == "namespaces"',
    objects: '[dyn(oldObject), dyn(object)].filter(o, o != null)',
    namespaces: 'variables.isNamespace ? variables.objects : [dyn(namespaceObject)]',
    markedRole: `"vcsync:" + ${hostNamespaceOf('variables.namespaces[0]')} + ":" + ${tenantOf('variables.namespaces[0]')} + ":namespace"`,
    // Tenants can share a user. If this user may bind another tenant's ClusterRole, that tenant's policy also applies to
    // the user, so leave the decision to it.
    isForOtherPolicy: [
      `${tenantOf('variables.namespaces[0]')} != ""`,
      `variables.markedRole != ${celString(namespaceRoleName(tenant))}`,
      `authorizer.group("${RBAC_GROUP}").resource("clusterroles").name(variables.markedRole).check("bind").allowed()`,
    ].join(' && '),
  };
  return Object.entries(variables).map(([name, expression]) => ({ name, expression }));
}

function validationsOf(tenant: TenantOnHost, pattern: string): JsonObject[] {
  const { name, hostNamespace } = tenant;
  const [prefix = '', suffix = ''] = pattern.split('*');
  const role = namespaceRoleName(tenant);
  const isOurs = [
    `n.metadata.name.startsWith(${celString(prefix)})`,
    `n.metadata.name.endsWith(${celString(suffix)})`,
    `size(n.metadata.name) >= ${pattern.length}`,
    `n.metadata.name != ${celString(hostNamespace)}`,
    `${tenantOf('n')} == ${celString(name)}`,
    `${hostNamespaceOf('n')} == ${celString(hostNamespace)}`,
  ].join(' && ');
  const userOfSubject =
    's.kind == "ServiceAccount" ? "system:serviceaccount:" + s.?namespace.orValue("") + ":" + s.name : s.name';
  const isOwnBinding = [
    'b.roleRef.kind == "ClusterRole"',
    `b.roleRef.name == ${celString(role)}`,
    `b.?subjects.orValue([]).all(s, s.kind != "Group" && (${userOfSubject}) == request.userInfo.username)`,
  ].join(' && ');
  return [
    {
      expression: 'request.?subResource.orValue("") == ""',
      message: 'vcsync may not write a subresource of a Namespace',
    },
    {
      expression: `variables.isForOtherPolicy || variables.namespaces.all(n, ${isOurs})`,
      message: `vcsync may write only to namespaces that match ${pattern} and that it created for the tenant ${name}`,
    },
    {
      expression: `variables.isNamespace || object == null || variables.isForOtherPolicy || [dyn(object)].all(b, ${isOwnBinding})`,
      message: `vcsync may bind only the ClusterRole ${role}, and only to itself`,
    },
    {
      expression: `variables.isNamespace || variables.isForOtherPolicy || variables.objects.all(b, b.metadata.name == ${celString(ROLE_BINDING_NAME)})`,
      message: `vcsync may write no RoleBinding other than ${ROLE_BINDING_NAME}`,
    },
  ].map((validation) => ({ ...validation, reason: 'Forbidden' }));
}

/**
 * Returns the ValidatingAdmissionPolicy, and its binding, that confine a user's Namespace and RoleBinding writes to the
 * namespaces that match the tenant's pattern and carry its marks, both before and after the write.
 */
export function admissionPolicy(tenant: TenantOnHost, pattern: string, username: string): KubeObject[] {
  const metadata = { name: admissionPolicyName(tenant) };
  const rule = (group: string, ...resources: string[]): JsonObject => ({
    apiGroups: [group],
    apiVersions: ['*'],
    operations: [...WRITES],
    resources,
  });
  return [
    {
      apiVersion: API_VERSION,
      kind: 'ValidatingAdmissionPolicy',
      metadata,
      spec: {
        failurePolicy: 'Fail',
        matchConstraints: { resourceRules: [rule('', 'namespaces', 'namespaces/*'), rule(RBAC_GROUP, 'rolebindings')] },
        matchConditions: [{ name: 'user', expression: `request.userInfo.username == ${celString(username)}` }],
        variables: variablesOf(tenant),
        validations: validationsOf(tenant, pattern),
      },
    },
    {
      apiVersion: API_VERSION,
      kind: 'ValidatingAdmissionPolicyBinding',
      metadata,
      spec: { policyName: metadata.name, validationActions: ['Deny'] },
    },
  ];
}
