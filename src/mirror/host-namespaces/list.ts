import type { Cluster } from '../../kube/client/cluster.js';
import type { KubeObject } from '../../kube/object.js';
import type { TenantOnHost } from '../mapping/mappers.js';
import { NAMESPACES } from '../resources.js';
import { NamespaceMapper } from './mappers.js';

/** Lists the host namespaces that vcsync has created for a tenant, with those that are terminating. */
export async function listHostNamespaces(host: Cluster, tenant: TenantOnHost): Promise<KubeObject[]> {
  if (!tenant.hostNamespaces) return [];
  const mapper = new NamespaceMapper({ ...tenant, pattern: tenant.hostNamespaces.pattern });
  const namespaces = await host.list(NAMESPACES, { labelSelector: mapper.copySelector });
  return namespaces.filter((namespace) => mapper.sourceOf(namespace));
}

/** Lists the names of the host namespaces that can hold the tenant's copies, with or without `hostNamespaces`. */
export async function listCopyNamespaces(host: Cluster, tenant: TenantOnHost): Promise<string[]> {
  if (!tenant.hostNamespaces) return [tenant.hostNamespace];
  return (await listHostNamespaces(host, tenant)).map(({ metadata }) => metadata.name);
}
