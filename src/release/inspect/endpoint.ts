import { filesOf, type Release } from '../release.js';
import { serviceAddressOf } from '../service-address.js';

/**
 * Returns the API server's URL from the chart's values, or else that of its load balancer or node port, or else its
 * URL inside the host. For a node port, it lists the host's nodes.
 */
export async function endpointOf(release: Release): Promise<string | undefined> {
  const { url } = filesOf(await release.secret('kubeconfig'));
  if (url !== release.internalUrl) return url;
  return (await serviceAddressOf(release))?.url ?? url;
}
