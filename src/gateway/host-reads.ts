// Under `hostNamespaces`, the host denies every read in a namespace until the mirror has created it and bound its role.
import PQueue from 'p-queue';
import type { TenantConfig } from '../config/schema.js';
import type { Cluster } from '../kube/client/cluster.js';
import { lacksPermission } from '../kube/errors.js';
import type { KubeObject, ObjectName, Resource } from '../kube/object.js';
import { listCopyNamespaces } from '../mirror/host-namespaces/list.js';
import type { GatewayOptions } from './options.js';

const CONCURRENT_NAMESPACES = 8;

/** Returns undefined if the read is denied in a host namespace that may not be ready, which then holds no copy. */
export async function undefinedIfDenied<T>(tenant: TenantConfig, read: Promise<T>): Promise<T | undefined> {
  return read.catch((error: unknown) => {
    if (tenant.hostNamespaces && lacksPermission(error)) return undefined;
    throw error;
  });
}

/** Reads the host's object at a copy's name. It may belong to someone else. */
export async function getAtCopyName(
  { host, tenant }: GatewayOptions,
  resource: Resource,
  name: ObjectName,
): Promise<KubeObject | undefined> {
  return undefinedIfDenied(tenant, host.client.cluster.get(resource, name));
}

/** Calls `read` for each host namespace that can hold the tenant's copies, and joins the results. */
export async function readInCopyNamespaces<T>(
  host: Cluster,
  tenant: TenantConfig,
  read: (namespace: string) => Promise<readonly T[] | undefined>,
): Promise<T[]> {
  const namespaces = await listCopyNamespaces(host, tenant);
  const queue = new PQueue({ concurrency: CONCURRENT_NAMESPACES });
  const results = await queue
    .addAll(namespaces.map((namespace) => async () => read(namespace)))
    .finally(() => queue.clear());
  return results.flatMap((items) => items ?? []);
}
