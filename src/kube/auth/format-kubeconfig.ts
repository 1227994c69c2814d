import { stringify } from 'yaml';

/** An API server, and the client certificate to present to it. */
export interface ServerWithClientCertificate {
  readonly url: string;
  readonly caPem: string;
  readonly certPem: string;
  readonly keyPem: string;
}

/** An API server, and the bearer token to present to it. */
export interface ServerWithToken {
  readonly url: string;
  readonly caPem: string;
  readonly token: string;
}

/**
 * Formats a self-contained kubeconfig whose cluster and context are both called `name`. The chart stores this YAML in a
 * Secret, so `KubeConfig.exportConfig` of @kubernetes/client-node, which writes JSON, cannot replace it.
 */
export function formatKubeconfig(
  name: string,
  user: string,
  server: ServerWithClientCertificate | ServerWithToken,
  serverName?: string,
): string {
  const { url, caPem } = server;
  const credential =
    'token' in server
      ? { token: server.token }
      : { 'client-certificate-data': btoa(server.certPem), 'client-key-data': btoa(server.keyPem) };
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
      users: [{ name: userEntry, user: credential }],
    },
    // kubectl reads YAML 1.1, where a cluster called `no` needs quotes.
    { lineWidth: 0, version: '1.1' },
  );
}
