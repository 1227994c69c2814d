import { expect } from 'vitest';
import type { Api } from '../support/api.js';
import type { Workloads } from './fixtures.js';

/** Runs a tenant with the permissions that `vcsync rbac` prints, except for `list` and `watch` on one resource. */
export async function runWithout(host: Api, tenant: Workloads, resource: string, group = '') {
  await tenant.grantedFile();
  const role = (await host.list('clusterroles')).find(({ metadata }) => metadata.name.includes(tenant.name));
  const rules = role.rules.map((rule: any) => (rule.resources.includes(resource) ? { ...rule, verbs: ['get'] } : rule));
  await host.patch(role, { rules });
  const spec = { user: tenant.name, resourceAttributes: { verb: 'list', group, resource } };
  const review = { apiVersion: 'authorization.k8s.io/v1', kind: 'SubjectAccessReview', metadata: {}, spec };
  await expect.poll(async () => (await host.create(review)).status.allowed).toBe(false);
  return tenant.run();
}
