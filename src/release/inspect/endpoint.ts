import { listAt, textAt } from '../../json/value.js';
import { SERVICES } from '../../mirror/resources.js';
import { filesOf, type Release } from '../release.js';

/**
 * Returns the URL from the chart's values, or else that of the API server's load balancer, or else that of its Service.
 * It does not look for a node port's address, which would take a list of all nodes.
 */
export async function endpointOf(release: Release): Promise<string | undefined> {
  const { url } = filesOf(await release.secret('kubeconfig'));
  if (url !== `https://${release.dnsNameOf('api')}`) return url;
  const service = await release.host.get(SERVICES, release.nameOf('api'));
  const [ingress] = listAt(service, 'status', 'loadBalancer', 'ingress');
  const address = textAt(ingress, 'hostname') ?? textAt(ingress, 'ip');
  return address ? `https://${address.includes(':') ? `[${address}]` : address}` : url;
}
