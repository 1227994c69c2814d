import { listAt, textAt } from '../../json/value.js';
import { SERVICES } from '../../mirror/resources.js';
import type { Release, SecretFiles } from '../release.js';

/** Returns the URL from the chart's values, or else the address of the API server's load balancer. */
export async function publicUrlOf(release: Release, { url }: SecretFiles): Promise<string | undefined> {
  if (url !== `https://${release.dnsNameOf('api')}`) return url;
  const service = await release.host.get(SERVICES, release.nameOf('api'));
  const [ingress] = listAt(service, 'status', 'loadBalancer', 'ingress');
  const address = textAt(ingress, 'hostname') ?? textAt(ingress, 'ip');
  return address && `https://${address.includes(':') ? `[${address}]` : address}`;
}
