// Reaches the API server of a release's tenant. The credentials stay in memory.
import { unlessAborted } from '../../kube/abort.js';
import type { ClientConfig } from '../../kube/auth/client-config.js';
import type { ConfigLoadingOptions } from '../../kube/auth/load-client-config.js';
import type { Cluster } from '../../kube/client/cluster.js';
import { connect } from '../../kube/client/connect.js';
import { ConnectionError, explainError, lacksPermission } from '../../kube/errors.js';
import { findKubeSystem } from '../../kube/namespaces.js';
import { forwardToApiServer } from '../port-forward.js';
import { filesOf, type Release, type SecretFiles } from '../release.js';
import { ReleaseAccessError } from './access-error.js';
import { publicUrlOf } from './endpoint.js';
import { readMountedKubeconfig } from './mounted-kubeconfig.js';

const PROBE_TIMEOUT_MS = 5_000;
const FORWARD_TIMEOUT_MS = 10_000;
/** A name that the API server's certificate always has. */
const SERVER_NAME = 'kubernetes';

export interface TenantApiOptions {
  /** The name of the tenant's cluster in messages. */
  readonly label: string;
  /** The options with which the caller's kubeconfig for the host was found. */
  readonly hostLoadingOptions: ConfigLoadingOptions;
}

/** Connects, and reads one object, so that an API server or an etcd that does not answer is noticed soon. */
async function connectAndProbe(
  { host }: Release,
  clientConfig: ClientConfig,
  { label, hostLoadingOptions: { env } }: TenantApiOptions,
): Promise<Cluster> {
  const cluster = await connect({ label, env, clientConfig, signal: host.closed });
  try {
    await findKubeSystem(cluster.withScope({ signal: host.closed, priorityTimeoutMs: PROBE_TIMEOUT_MS }));
  } catch (error) {
    if (lacksPermission(error)) return cluster;
    cluster.close();
    throw error;
  }
  return cluster;
}

function adminClientConfig({ namespace, name }: Release, files: SecretFiles, url: string): ClientConfig {
  const origin = `Secret ${namespace}/${name}-kubeconfig`;
  const server = URL.parse(url);
  if (server?.protocol !== 'https:') throw new ReleaseAccessError(`the ${origin} has no https URL; delete that Secret`);
  const pem = (file: string): { data: string } => ({ data: Buffer.from(files[file] ?? '').toString('base64') });
  return {
    origin,
    server,
    namespace: 'default',
    certificateAuthority: pem('ca.crt'),
    serverName: url === files.url ? undefined : SERVER_NAME,
    insecure: false,
    authInfo: { certificate: pem('admin.crt'), key: pem('admin.key') },
  };
}

/** Gives only the cause. The usual advice, to correct a kubeconfig, does not apply to a release. */
function causeOf(error: unknown): string {
  return error instanceof ConnectionError ? `${error.server}: ${error.detail}` : explainError(error);
}

async function forwardedUrl(release: Release, loadingOptions: ConfigLoadingOptions): Promise<string> {
  // A tunnel that fails closes its connection, and the request on that connection reports it.
  const forwarding = forwardToApiServer(release, { loadingOptions, port: 0, onError: () => undefined });
  const deadline = AbortSignal.timeout(FORWARD_TIMEOUT_MS);
  const port = await unlessAborted(forwarding, deadline).catch((error: unknown) => {
    throw deadline.aborted ? new Error(`no answer in ${FORWARD_TIMEOUT_MS / 1000} s`) : error;
  });
  return `https://127.0.0.1:${port}`;
}

/** Reaches the chart's control plane as its administrator: at its address, or else through a port-forward. */
export async function connectToControlPlane(release: Release, options: TenantApiOptions): Promise<Cluster> {
  const { name, namespace, host } = release;
  const secret = await release.secret('kubeconfig');
  if (!secret)
    throw new ReleaseAccessError(`${name} has no certificates yet; wait, or see: kubectl -n ${namespace} get pods`);
  const files = filesOf(secret);
  const causes: string[] = [];
  const address = await publicUrlOf(release, files);
  try {
    if (address) return await connectAndProbe(release, adminClientConfig(release, files, address), options);
  } catch (error) {
    host.closed.throwIfAborted();
    causes.push(causeOf(error));
  }
  try {
    const url = await forwardedUrl(release, options.hostLoadingOptions);
    return await connectAndProbe(release, adminClientConfig(release, files, url), options);
  } catch (error) {
    host.closed.throwIfAborted();
    const [cause = '', remedy = `see: kubectl -n ${namespace} get pods`] = causeOf(error).split('; ');
    causes.push(`port-forward: ${cause}`);
    throw new ReleaseAccessError(`cannot reach ${options.label} (${causes.join(', and ')}); ${remedy}`);
  }
}

/** Reaches the existing cluster of a release that has only a syncer, with the syncer's own kubeconfig. */
export async function connectToExistingCluster(
  release: Release,
  context: string | undefined,
  options: TenantApiOptions,
): Promise<Cluster> {
  const clientConfig = await readMountedKubeconfig(release, context);
  return connectAndProbe(release, clientConfig, options).catch((error: unknown) => {
    if (!(error instanceof ConnectionError)) throw error;
    throw new ReleaseAccessError(
      `cannot reach ${options.label} (${causeOf(error)}); check that it is running, and that this machine can reach the server in the ${clientConfig.origin}`,
    );
  });
}
