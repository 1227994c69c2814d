import { stringify } from 'yaml';
import type { Endpoint } from './request.js';

/** A kubeconfig that needs no other file. Its cluster and its context are both called `name`. */
export function formatKubeconfig(
  name: string,
  user: string,
  { url, caPem, certPem, keyPem }: Endpoint,
  serverName?: string,
): string {
  // Unique across clusters, so that several of these can be merged in KUBECONFIG.
  const userEntry = `${user}@${name}`;
  return stringify(
    {
      apiVersion: 'v1',
      kind: 'Config',
      'current-context': name,
      clusters: [
        { name, cluster: { server: url, 'certificate-authority-data': btoa(caPem), 'tls-server-name': serverName } },
      ],
      contexts: [{ name, context: { cluster: name, user: userEntry } }],
      users: [{ name: userEntry, user: { 'client-certificate-data': btoa(certPem), 'client-key-data': btoa(keyPem) } }],
    },
    // kubectl reads YAML 1.1, where a cluster called `no` needs quotes.
    { lineWidth: 0, version: '1.1' },
  );
}
