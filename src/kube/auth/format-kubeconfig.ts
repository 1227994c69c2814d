import { stringify } from 'yaml';

/** An API server, and the client certificate to present to it. */
export interface ServerWithClientCertificate {
  readonly url: string;
  readonly caPem: string;
  readonly certPem: string;
  readonly keyPem: string;
}

/**
 * Formats a self-contained kubeconfig whose cluster and context are both called `name`. The chart stores this YAML in a
 * Secret, so `KubeConfig.exportConfig` of @kubernetes/client-node, which writes JSON, cannot replace it.
 */
export function formatKubeconfig(
  name: string,
  user: string,
  { url, caPem, certPem, keyPem }: ServerWithClientCertificate,
  serverName?: string,
): string {
  // The user's entry includes the cluster's name, so that several of these files can be merged in KUBECONFIG.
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
