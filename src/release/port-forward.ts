import { once } from 'node:events';
import { createServer, type AddressInfo } from 'node:net';
import { duplexPair, type Duplex } from 'node:stream';
import type { WebSocket } from 'ws';
import { textAt } from '../json/value.js';
import { isConditionTrue } from '../kinds/readiness.js';
import { onAbort } from '../kube/abort.js';
import { errnoOf } from '../kube/errors.js';
import type { ConfigLoadingOptions } from '../kube/auth/load-client-config.js';
import type { KubeObject } from '../kube/object.js';
import { PODS } from '../mirror/resources.js';
import { createPodSocketOpener } from './pod-socket.js';
import { API_SERVER_PORT, COMPONENT_LABEL, RELEASE_LABEL, type Release } from './release.js';

// In this protocol, each message starts with its channel number. The first message on a channel contains only the port.
const PROTOCOL = 'v4.channel.k8s.io';
const DATA_CHANNEL = 0;

export const isReady = (pod: KubeObject): boolean => isConditionTrue(pod, 'Ready');

/** Lists the control plane's Pods, including those that are not ready. */
export async function controlPlanePods({ host, namespace, name }: Release): Promise<KubeObject[]> {
  // Some of a snapshot's Jobs have the control plane's labels, to get its DNS names and NetworkPolicies.
  const labelSelector = `${RELEASE_LABEL}=${name},${COMPONENT_LABEL}=control-plane,!batch.kubernetes.io/job-name`;
  return host.list(PODS, { namespace, labelSelector });
}

/**
 * Finds the control plane's Pod. This runs for each connection, so that forwarding continues after the Pod is replaced.
 */
async function controlPlanePod(release: Release): Promise<string> {
  const { namespace, name } = release;
  const pods = await controlPlanePods(release);
  // A terminating Pod stays ready for a few seconds, and another replica may outlast the connection.
  const staying = pods.find((one) => isReady(one) && !one.metadata.deletionTimestamp);
  const pod = staying ?? pods.find(isReady) ?? pods.find((one) => textAt(one, 'status', 'phase') === 'Running');
  if (pod) return pod.metadata.name;
  throw new Error(`the control plane of ${name} is not running; see: kubectl -n ${namespace} get pods`);
}

/** Returns a function that opens a tunnel to a port of the control plane. Each tunnel is paused until the caller resumes it. */
async function createTunnelOpener(
  release: Release,
  { loadingOptions, pod }: Pick<ForwardOptions, 'loadingOptions' | 'pod'>,
  podPort = API_SERVER_PORT,
): Promise<() => Promise<WebSocket>> {
  const open = await createPodSocketOpener(release.host, loadingOptions);
  return async () =>
    open({
      pod: { namespace: release.namespace, name: pod ?? (await controlPlanePod(release)) },
      subresource: 'portforward',
      query: new URLSearchParams({ ports: String(podPort) }),
      protocol: PROTOCOL,
    });
}

function pipeThroughTunnel(client: Duplex, tunnel: WebSocket, onError: (error: unknown) => void): void {
  const seenChannels = new Set<number | undefined>();
  tunnel.on('message', (message: Buffer) => {
    const [channel] = message;
    if (!seenChannels.has(channel)) seenChannels.add(channel);
    else if (channel !== DATA_CHANNEL) onError(new Error(message.subarray(1).toString()));
    else if (!client.write(message.subarray(1))) tunnel.pause();
  });
  tunnel.on('close', () => client.end());
  client.on('drain', () => tunnel.resume());
  client.on('close', () => tunnel.terminate());
  client.on('data', (chunk: Buffer) => {
    client.pause();
    tunnel.send(Buffer.concat([Buffer.of(DATA_CHANNEL), chunk]), () => client.resume());
  });
  if (client.destroyed) tunnel.terminate();
  else tunnel.resume();
}

/** Opens one connection to a port on the loopback of a Pod in the release's namespace. */
export async function dialPod(
  release: Release,
  target: { readonly loadingOptions: ConfigLoadingOptions; readonly pod: string; readonly podPort: number },
): Promise<Duplex> {
  const open = await createTunnelOpener(release, target, target.podPort);
  const [near, far] = duplexPair();
  near.on('close', () => far.destroy());
  far.on('error', (error) => near.destroy(error));
  pipeThroughTunnel(far, await open(), (error) => near.destroy(error as Error));
  return near;
}

export interface ForwardOptions {
  readonly loadingOptions: ConfigLoadingOptions;
  /** The local port, or 0 for any free port. */
  readonly port: number;
  /** The name of one Pod of the control plane. By default, each connection goes to a Pod that is ready. */
  readonly pod?: string;
  /** Called with the error when one connection fails. */
  readonly onError: (error: unknown) => void;
}

/** Forwards a loopback port to the release's API server until the host's client is closed. Returns the port. */
export async function forwardToApiServer(release: Release, options: ForwardOptions): Promise<number> {
  const { port, onError } = options;
  const open = await createTunnelOpener(release, options);
  // Open one tunnel now, so that a missing RBAC permission or Pod gives a clear error instead of a closed connection.
  (await open()).terminate();
  const server = createServer({ noDelay: true }, (client) => {
    const stopListening = onAbort([release.host.closed], () => client.destroy());
    client.on('close', stopListening).on('error', () => client.destroy());
    open().then(
      (tunnel) => pipeThroughTunnel(client, tunnel, onError),
      (error: unknown) => {
        if (!client.destroyed) onError(error);
        client.destroy();
      },
    );
  });
  try {
    await once(server.listen({ host: '127.0.0.1', port, signal: release.host.closed }), 'listening');
  } catch (cause) {
    throw new Error(`cannot listen on 127.0.0.1:${port} (${errnoOf(cause)}); choose another --port`, { cause });
  }
  return (server.address() as AddressInfo).port;
}
