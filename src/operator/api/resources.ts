import type { Resource } from '../../kube/object.js';

const API = { group: 'vcsync.io', version: 'v1alpha1' } as const;

export const TENANTS: Resource = { ...API, kind: 'Tenant', plural: 'tenants', namespaced: true };
export const TENANT_CLASSES: Resource = { ...API, kind: 'TenantClass', plural: 'tenantclasses', namespaced: false };
