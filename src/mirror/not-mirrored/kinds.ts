// The kinds that a tenant's API server accepts under `preset: workloads`, and that do not work without a copy.
import type { TenantConfig } from '../../config/schema.js';
import { resourceName, type Resource } from '../../kube/object.js';
import { listedKeyOf } from '../kinds/resource-spellings.js';
import { POD_DISRUPTION_BUDGETS, INGRESSES, NETWORK_POLICIES } from '../resources.js';

const CONSEQUENCES: ReadonlyMap<Resource, string> = new Map([
  [INGRESSES, "the host's ingress controller does not serve it"],
  [NETWORK_POLICIES, 'it neither blocks nor allows any traffic'],
  [POD_DISRUPTION_BUDGETS, "it does not protect Pods when the host's nodes are drained"],
]);

type Tenant = Pick<TenantConfig, 'name' | 'preset' | 'toHost'>;

/** Returns the kinds that are off. That includes those set to `false`, because an object's owner cannot see the config. */
export function notMirroredResources(tenant: Tenant): Resource[] {
  if (tenant.preset !== 'workloads') return [];
  return [...CONSEQUENCES.keys()].filter((resource) => !tenant.toHost[listedKeyOf(tenant.toHost, resource) ?? '']);
}

/** Says that an object of a kind that could be mirrored is not, what follows from that, and how to turn the kind on. */
export function notMirroredMessage(tenant: Tenant, resource: Resource, defaultKey = resource.plural): string {
  const listed = listedKeyOf(tenant.toHost, resource);
  const key = listed ?? defaultKey;
  const path = key.includes('.') ? `toHost["${key}"]` : `toHost.${key}`;
  const consequence = [...CONSEQUENCES].find(([one]) => resourceName(one) === resourceName(resource))?.[1];
  const remedy =
    listed === undefined
      ? `the platform team can turn the kind on for the tenant ${tenant.name}`
      : `the platform team has turned the kind off for the tenant ${tenant.name}, and can turn it on`;
  return (
    `this ${resource.kind} is not mirrored to the host${consequence ? `, so ${consequence}` : ''}; ` +
    `${remedy} by setting the config key ${path}, or the chart value tenant.${path}, to true`
  );
}
