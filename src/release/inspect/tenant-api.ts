// Reaches the API server of a release's tenant. The credentials stay in memory.
import { unlessAborted } from '../../kube/abort.js';
import type { ConfigLoadingOptions } from '../../kube/auth/load-client-config.js';
import type { Cluster } from '../../kube/client/cluster.js';
import { connectWith } from '../../kube/client/connect.js';
import { ConnectionError, explainError, lacksPermission } from '../../kube/errors.js';
import { findKubeSystem } from '../../kube/namespaces.js';
import { connectAsAdmin, forwardedEndpoint, SERVER_NAME, type ApiAccess, type ApiEndpoint } from '../api-client.js';
import { filesOf, type Release } from '../release.js';
import { serviceAddressOf } from '../service-address.js';
import { ReleaseAccessError } from './access-error.js';
import { readMountedKubeconfig } from './mounted-kubeconfig.js';

const PROBE_TIMEOUT_MS = 5_000;
const FORWARD_TIMEOUT_MS = 10_000;

/** Reads one object, so that an API server or an etcd that does not answer is noticed soon. */
async function probed(cluster: Cluster): Promise<Cluster> {
  try {
    await findKubeSystem(cluster.withScope({ signal: cluster.closed, priorityTimeoutMs: PROBE_TIMEOUT_MS }));
  } catch (error) {
    if (lacksPermission(error)) return cluster;
    cluster.close();
    throw error;
  }
  return cluster;
}

/** Gives only the cause. The usual advice, to correct a kubeconfig, does not apply to a release. */
function causeOf(error: unknown): string {
  return error instanceof ConnectionError ? `${error.server}: ${error.detail}` : explainError(error);
}

/** Returns the URL from the chart's values, or else the address of the API server's load balancer or node port. */
async function directEndpoint({ release, files: { url } }: ApiAccess): Promise<ApiEndpoint | undefined> {
  if (url !== undefined && url !== release.internalUrl) {
    if (URL.parse(url)?.protocol === 'https:') return { url };
    throw new Error(`the url in the Secret ${release.nameOf('kubeconfig').name} is not an https URL`);
  }
  const address = await serviceAddressOf(release);
  return address && { url: address.url, serverName: SERVER_NAME };
}

async function forwardedInTime(access: ApiAccess): Promise<ApiEndpoint> {
  // A tunnel that fails closes its connection, and the request on that connection reports it.
  const forwarding = forwardedEndpoint(access, { port: 0, onError: () => undefined });
  const deadline = AbortSignal.timeout(FORWARD_TIMEOUT_MS);
  return unlessAborted(forwarding, deadline).catch((error: unknown) => {
    throw deadline.aborted ? new Error(`no answer in ${FORWARD_TIMEOUT_MS / 1000} s`) : error;
  });
}

/** Reaches the chart's control plane as its administrator: at its address, or else through a port-forward. */
export async function connectToControlPlane(release: Release, loadingOptions: ConfigLoadingOptions): Promise<Cluster> {
  const { name, namespace, host } = release;
  const seePods = `see: kubectl -n ${namespace} get pods`;
  const secret = await release.secret('kubeconfig');
  if (!secret) throw new ReleaseAccessError(`${name} has no certificates yet; wait, or ${seePods}`);
  const access = { release, files: filesOf(secret), loadingOptions };
  const causes: string[] = [];
  try {
    const endpoint = await directEndpoint(access);
    if (endpoint) return await probed(await connectAsAdmin(access, endpoint));
  } catch (error) {
    host.closed.throwIfAborted();
    causes.push(causeOf(error));
  }
  try {
    return await probed(await connectAsAdmin(access, await forwardedInTime(access)));
  } catch (error) {
    host.closed.throwIfAborted();
    const [cause = '', remedy = seePods] = causeOf(error).split('; ');
    causes.push(`port-forward: ${cause}`);
    throw new ReleaseAccessError(`cannot reach the tenant cluster ${name} (${causes.join(', and ')}); ${remedy}`);
  }
}

/** Reaches the existing cluster of a release that has only a syncer, with the syncer's own kubeconfig. */
export async function connectToExistingCluster(
  release: Release,
  context: string | undefined,
  env: NodeJS.ProcessEnv,
): Promise<Cluster> {
  const label = `the tenant cluster ${release.name}`;
  const clientConfig = await readMountedKubeconfig(release, context);
  const cluster = await connectWith(clientConfig, { label, env, signal: release.host.closed });
  return probed(cluster).catch((error: unknown) => {
    if (!(error instanceof ConnectionError)) throw error;
    throw new ReleaseAccessError(
      `cannot reach ${label} (${causeOf(error)}); check that it is running, and that this machine can reach the server in the ${clientConfig.origin}`,
    );
  });
}
