import type { Cluster } from '../kube/client/cluster.js';
import { connectWith } from '../kube/client/connect.js';
import type { ConfigLoadingOptions } from '../kube/auth/load-client-config.js';
import { ApiError, ConnectionError } from '../kube/errors.js';
import { forwardToApiServer, type ForwardOptions } from './port-forward.js';
import type { Release, SecretFiles } from './release.js';

/** A name that the API server's certificate always has. */
export const SERVER_NAME = 'kubernetes';
const PROBE_TIMEOUT_MS = 5000;

/** Where a client reaches a release's API server. */
export interface ApiEndpoint {
  readonly url: string;
  /** The TLS server name, if it is not the URL's host. */
  readonly serverName?: string | undefined;
}

/** What a command needs to reach the API server of a release. */
export interface ApiAccess {
  readonly release: Release;
  /** The data of the `kubeconfig` Secret. */
  readonly files: SecretFiles;
  readonly loadingOptions: ConfigLoadingOptions;
}

/** Returns a client of the tenant cluster for its administrator. The key stays in memory. It closes with the host's. */
export async function connectAsAdmin(
  { release, files, loadingOptions }: ApiAccess,
  { url, serverName }: ApiEndpoint,
  requestTimeoutMs?: number,
): Promise<Cluster> {
  const pem = (file: string): { data: string } => ({ data: btoa(files[file] ?? '') });
  const clientConfig = {
    origin: `the Secret ${release.nameOf('kubeconfig').name}`,
    server: new URL(url),
    serverName,
    namespace: 'default',
    certificateAuthority: pem('ca.crt'),
    insecure: false,
    authInfo: { certificate: pem('admin.crt'), key: pem('admin.key') },
  };
  const label = `the tenant cluster ${release.name}`;
  return connectWith(clientConfig, { label, env: loadingOptions.env, requestTimeoutMs, signal: release.host.closed });
}

/** Forwards a loopback port to the API server until the host's client is closed. */
export async function forwardedEndpoint(
  { release, loadingOptions }: ApiAccess,
  options: Omit<ForwardOptions, 'loadingOptions'>,
): Promise<ApiEndpoint> {
  return { url: `https://127.0.0.1:${await forwardToApiServer(release, { ...options, loadingOptions })}` };
}

/** Returns the reason why the release's API server cannot be used at this endpoint, or `undefined` if it can. */
export async function connectionErrorAt(
  access: ApiAccess,
  endpoint: ApiEndpoint,
): Promise<ConnectionError | undefined> {
  const cluster = await connectAsAdmin(access, endpoint, PROBE_TIMEOUT_MS);
  try {
    await cluster.requestText({ method: 'GET', path: '/version' });
  } catch (error) {
    if (error instanceof ConnectionError) return error;
    // Any HTTP status shows that the certificate was verified.
    if (!(error instanceof ApiError)) throw error;
  } finally {
    cluster.close();
  }
  return undefined;
}
