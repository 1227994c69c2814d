import { isIP } from 'node:net';
import type { TenantConfig } from '../../config/schema.js';
import { listAt, numberAt } from '../../json/value.js';
import type { Cluster } from '../../kube/client/cluster.js';
import { addressOf } from '../kinds/services/service-fields.js';
import { SERVICES } from '../resources.js';

/**
 * Returns the address at which Pods reach the tenant's API server. It throws while `apiService` has no cluster IP,
 * because the address cannot be added to a Pod later.
 */
export async function apiAddressOf(tenant: TenantConfig, host: Cluster): Promise<TenantConfig['apiAddress']> {
  const { apiAddress, apiService, hostNamespace } = tenant;
  if (apiAddress || apiService === undefined) return apiAddress;
  const service = await host.get(SERVICES, { namespace: hostNamespace, name: apiService });
  const address = addressOf(service) ?? '';
  const port = numberAt(listAt(service, 'spec', 'ports')[0], 'port');
  if (isIP(address) && port !== undefined) return { host: address, port };
  throw new Error(`apiService: ${host.label} has no Service ${hostNamespace}/${apiService} with a cluster IP`);
}
