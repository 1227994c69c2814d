import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { FieldOwnership } from '../compare/ownership.js';
import { itemStep } from '../compare/path-steps.js';
import type { ListShape } from '../compare/shape.js';
import { at, listAt, textAt } from '../json/value.js';
import { CONTAINER_LISTS } from '../kinds/pod-references.js';
import { onAbort } from '../kube/abort.js';
import { hasCode } from '../kube/errors.js';
import { keyOf, type KubeObject } from '../kube/object.js';
import { openStream, type StreamRequest } from '../kube/client/stream.js';
import type { KindSync } from '../mirror/kind.js';
import { refusedContainerStatuses } from '../mirror/kinds/pods/ephemeral-containers.js';
import { PODS } from '../mirror/resources.js';
import type { SyncSpec } from '../mirror/mapping/sync-spec.js';
import { GatewayHttpError, syncSpecOf, type GatewayOptions } from './options.js';
import { getAtCopyName } from './host-reads.js';
import { parseKubeletCall, type KubeletCall } from './kubelet-call.js';
import { responseHead } from './server.js';

const CONTAINERS: ListShape = { type: 'list', typed: true, identity: ['name'], items: { type: 'any', typed: false } };
/** The headers that SPDY and WebSocket need. No other header is forwarded, so a caller cannot impersonate anyone. */
const HANDSHAKE_HEADER = /^(?:upgrade|x-stream-protocol-version|sec-websocket-[a-z]+)$/;

/** The RBAC permissions that the kubelet API needs where the Pods are. WebSocket needs `get`, and SPDY `create`. */
export function kubeletPermissions(syncSpecs: readonly SyncSpec[]): NonNullable<KindSync['hostPermissions']> {
  if (!syncSpecOf(syncSpecs, PODS)) return [];
  return [
    { resource: PODS, subresource: 'log', verbs: ['get'] },
    ...['exec', 'attach', 'portforward'].map((subresource) => ({
      resource: PODS,
      subresource,
      verbs: ['get', 'create'],
    })),
  ];
}

function handshakeOf({ headersDistinct }: IncomingMessage): Record<string, string[] | string> {
  const passed = Object.entries(headersDistinct).filter(([name]) => HANDSHAKE_HEADER.test(name));
  return { ...Object.fromEntries(passed.map(([name, values = []]) => [name, values])), connection: 'Upgrade' };
}

/**
 * Whether the tenant wrote the host's container of this name. The name alone is no proof: a tenant can add an ephemeral
 * container with the name of a sidecar, or of a host administrator's debug container.
 */
function isTenantContainer(container: string, source: KubeObject, copy: KubeObject): boolean {
  const list = CONTAINER_LISTS.find((key) =>
    [source, copy].every((pod) => listAt(pod, 'spec', key).some((one) => textAt(one, 'name') === container)),
  );
  if (list !== 'ephemeralContainers') return list !== undefined;
  const item = itemStep({ name: container }, CONTAINERS);
  const ownership = new FieldOwnership(copy.metadata.managedFields);
  // Require our own entry. The absence of other managers proves nothing, because managedFields can be cleared.
  return ownership.isOurs(['spec', list, item]) && ownership.otherManagers(['spec', list, item]).length === 0;
}

function isRunning(container: string, pod: KubeObject): boolean {
  return ['containerStatuses', 'initContainerStatuses', 'ephemeralContainerStatuses']
    .flatMap((list) => listAt(pod, 'status', list))
    .some((status) => textAt(status, 'name') === container && at(status, 'state', 'running') !== undefined);
}

/** Forwards logs, exec, attach and port-forward to the host. It reads both Pods live, so it needs no cache. */
export class KubeletApi {
  constructor(
    private readonly options: GatewayOptions,
    private readonly syncSpec: SyncSpec | undefined,
  ) {}

  async logs(request: IncomingMessage, response: ServerResponse, signal: AbortSignal): Promise<void> {
    const call = parseKubeletCall(request.url ?? '');
    if (call.subresource !== 'log') throw new GatewayHttpError(400, 'this call needs an upgrade to SPDY or WebSocket');
    if (request.method !== 'GET') throw new GatewayHttpError(405, 'logs are read with GET');
    const logs = await this.open(call, { method: 'GET', signal });
    response.writeHead(200, { 'content-type': 'text/plain' }).flushHeaders();
    // On a failure, `pipeline` closes the other side. The headers are sent, so no error can be reported.
    await pipeline(logs, response).catch(() => undefined);
  }

  /** Opens a session on the host. After the handshake, bytes are forwarded unchanged in both directions. */
  async session(request: IncomingMessage, caller: Duplex, signal: AbortSignal): Promise<void> {
    const call = parseKubeletCall(request.url ?? '');
    const { method } = request;
    if (call.subresource === 'log') throw new GatewayHttpError(400, 'logs take no upgrade');
    if (method !== 'GET' && method !== 'POST') throw new GatewayHttpError(405, 'a session starts with GET or POST');
    const answer = await this.open(call, { method, headers: handshakeOf(request), signal });
    if (answer.statusCode !== 101) {
      answer.destroy();
      throw new Error(`the host answered ${answer.statusCode ?? 0} to an upgrade; a proxy on the way may not pass one`);
    }
    const host = answer.socket.setTimeout(0).setNoDelay();
    caller.write(responseHead(101, handshakeOf(answer)));
    caller.pipe(host).pipe(caller);
    // Flush the buffered data to each side before closing it.
    host.on('close', () => caller.end(() => caller.destroy()));
    if (host.destroyed) caller.destroy();
    onAbort([signal], () => host.destroySoon());
  }

  private async open(call: KubeletCall, how: Omit<StreamRequest, 'subresource' | 'query'>): Promise<IncomingMessage> {
    const { pod, container, subresource, query } = call;
    const copy = await this.copyFor(call);
    const name = copy.metadata;
    try {
      return await openStream(this.options.host.client.cluster, PODS, name, { ...how, subresource, query });
    } catch (error) {
      // The Pod's status may be out of date, so it is used only to explain a failure.
      if (hasCode(error, 404, 500) && subresource !== 'log' && container && !isRunning(container, copy))
        throw new GatewayHttpError(400, `container "${container}" in pod "${pod.name}" is not running`);
      // These codes describe the Pod, so the tenant may see the message. Other errors may describe the host.
      if (!hasCode(error, 400, 404, 422)) throw error;
      const message = error.message.replaceAll(keyOf(name), keyOf(pod)).replaceAll(name.name, pod.name);
      throw new GatewayHttpError(400, message);
    }
  }

  /** Finds the Pod's copy. Errors use code 400, because the API server hides the message of a 404 from its user. */
  private async copyFor({ pod, container }: KubeletCall): Promise<KubeObject> {
    const { virtual } = this.options;
    const mapper = this.syncSpec?.mapper;
    if (!mapper) throw new GatewayHttpError(400, "this cluster's Pods are not mirrored to a host");
    const name = mapper.copyOf(pod);
    const [source, copy] = await Promise.all([
      virtual.client.cluster.get(PODS, pod),
      getAtCopyName(this.options, PODS, name),
    ]);
    if (!source || !copy || mapper.ownerOf(copy, pod, source.metadata.uid).is !== 'ours')
      throw new GatewayHttpError(400, `pod "${pod.name}" is not on the host`);
    const refused = refusedContainerStatuses(source).find((status) => textAt(status, 'name') === container);
    const refusal = textAt(refused, 'state', 'terminated', 'message');
    if (refusal) throw new GatewayHttpError(400, `container "${container ?? ''}" was refused: ${refusal}`);
    if (container !== undefined && !isTenantContainer(container, source, copy))
      throw new GatewayHttpError(400, `container "${container}" in pod "${pod.name}" is not available`);
    return copy;
  }
}
