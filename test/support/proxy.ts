import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { STATUS_CODES, type IncomingHttpHeaders, type IncomingMessage, type ServerResponse } from 'node:http';
import https from 'node:https';
import type { AddressInfo, Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { PassThrough, type Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { LineSplitter } from '../../src/kube/client/watch.js';
import type { ControlPlane } from '../../src/sandbox/control-plane.js';
import { formatKubeconfig } from '../../src/kube/auth/format-kubeconfig.js';
import { createServingCertificate } from '../../src/pki/in-memory-authority.js';

export interface ProxiedRequest {
  readonly method: string;
  /** As sent, without the query. */
  readonly path: string;
  readonly query: Partial<Record<string, string>>;
  readonly headers: IncomingHttpHeaders;
  /** The parsed JSON, if there was a body. */
  readonly body: any;
  /** As in RBAC. A request that is for no resource, such as discovery, has its method in lower case. */
  readonly verb: string;
  /** The plural. */
  readonly resource?: string;
  readonly subresource?: string;
  readonly namespace?: string;
  /** For a create, the name in the body. */
  readonly name?: string;
  readonly dryRun: boolean;
  /** Anything but a GET or a dry run. */
  readonly write: boolean;
  /** Numbers the client's connections. */
  readonly connection: number;
  /** The status that the client was sent, once it has been. */
  status?: number;
  /** The status that the server gave, whether or not the client heard it. */
  answered?: number;
  /** Whether the server ended this watch with a 410. */
  hasExpired?: boolean;
}

/** A predicate, or fields that must be equal: `{ verb: 'list', resource: 'configmaps' }`. */
export type Match =
  ((request: ProxiedRequest) => boolean) | Partial<Omit<ProxiedRequest, 'query' | 'headers' | 'body'>>;

/** What happens to a request, in this order. With none of `status`, `body` and `reset`, the server gets it. */
export interface Fault {
  /** Awaited first. */
  before?: (request: ProxiedRequest) => unknown;
  delayMs?: number;
  /** Cuts the connection. The server never sees the request. */
  reset?: boolean;
  /** Added to the query that the server gets. */
  query?: Record<string, string>;
  /** Lets the server act on the request before `status` or `body` is given in place of its answer. */
  lands?: boolean;
  /** Answers in the server's place, with a `Status` unless `body` is given. */
  status?: number;
  retryAfterSeconds?: number;
  /** Answers in the server's place, by default with 200: a string as it is, anything else as JSON. */
  body?: unknown;
  /** Awaited once the server has answered, and before the client hears of it. */
  after?: (request: ProxiedRequest) => unknown;
  /** Cuts the connection after the server has answered: a write has landed, and the client does not know. */
  cutReply?: boolean;
  /** Lapses after so many requests. Default: never. */
  times?: number;
}

export interface Rule {
  /** The requests that it has caught. */
  readonly hits: readonly ProxiedRequest[];
  /** Removes the rule, and lets go whatever it holds. */
  release(): void;
}

/** Sees every request before the rules do, and every watch event. */
export interface Interceptor {
  /** What it returns overrides the fault of a rule, except that both `after` functions are called. */
  onRequest(request: ProxiedRequest): Promise<Fault | undefined>;
  /** Called once the proxy has nothing more to do for a request, or has opened its watch. */
  onServed(request: ProxiedRequest): void;
  /** The event, and so the rest of its watch, waits for the result. */
  onEvent(watch: ProxiedRequest, event: any): unknown;
}

type Target = Pick<ControlPlane, 'name' | 'url' | 'caPem' | 'credentialsFor'>;

export interface FaultProxy {
  readonly url: string;
  readonly caPem: string;
  /** The path of a kubeconfig that leads through the proxy. */
  readonly kubeconfig: string;
  /** The requests so far that match, oldest first. */
  requests(match?: Match): ProxiedRequest[];
  clearRequests(): void;
  /** Of the rules that match a request, the newest applies. */
  on(match: Match, fault: Fault): Rule;
  /** Holds requests until the rule is released: before the server sees them, or with `reply` after it has answered. */
  hold(match: Match, options?: { reply?: boolean; times?: number }): Rule;
  openWatches(match?: Match): ProxiedRequest[];
  /** The watches now open go mute, even past their timeout, until the rule is released. Later ones are not affected. */
  freezeWatches(match?: Match): Rule & { heldAnEvent(): boolean };
  /** A watch stalls at an event that matches, until the rule is released. It needs an interceptor. */
  holdEvents(match: (watch: ProxiedRequest, event: any) => boolean): Rule;
  /** Replaces the interceptor. */
  intercept(interceptor: Interceptor): void;
  /** Ends the watches now open: by a cut, by a clean end, or with an ERROR event of that code, such as 410. */
  breakWatches(how: 'reset' | 'end' | number, match?: Match): void;
  /** Sends later requests to another API server. Watches that are open stay where they are. */
  leadTo(plane: Target): Promise<void>;
  /** Releases every rule. */
  heal(): void;
  close(): Promise<void>;
}

export interface ProxyOptions {
  /** Whom the server sees, and writes in its audit log. Default: `proxied`. */
  user?: string;
  /** Default: `system:masters`. */
  groups?: string[];
  /** Serves the API under this path, such as `/k8s/clusters/a`. */
  prefix?: string;
  /** Hears of each request as it arrives. */
  onRequest?: (request: ProxiedRequest) => void;
}

interface OpenWatch {
  request: ProxiedRequest;
  upstream: Readable;
  response: ServerResponse;
  /** While it is frozen, what the server has sent. */
  backlog?: Buffer[];
}

/** A loopback proxy in front of a real API server, which passes everything on until it is told otherwise. */
export async function startProxy(
  target: Target,
  { user = 'proxied', groups = ['system:masters'], prefix = '', onRequest }: ProxyOptions = {},
): Promise<FaultProxy> {
  const [serving, client] = await Promise.all([createServingCertificate(), target.credentialsFor(user, groups)]);
  const agentFor = ({ caPem }: Target, { certPem, keyPem }: typeof client) =>
    new https.Agent({ keepAlive: true, ca: caPem, cert: certPem, key: keyPem });
  let [upstreamUrl, agent] = [target.url, agentFor(target, client)];
  const agents = [agent];
  const connections = new Map<Socket, number>();
  const watches = new Set<OpenWatch>();
  let rules: (Rule & { match?: Match; fault: Fault; hits: ProxiedRequest[] })[] = [];
  let log: ProxiedRequest[] = [];
  let interceptor: Interceptor | undefined;
  const eventHolds = new Set<(watch: ProxiedRequest, event: any) => Promise<void> | undefined>();

  function eventByEvent(request: ProxiedRequest, upstream: IncomingMessage, seenBy: Interceptor): Readable {
    const output = new PassThrough();
    const pass = async () => {
      const lines = new LineSplitter();
      for await (const chunk of upstream)
        for (const line of lines.push(chunk)) {
          const event = JSON.parse(line);
          await seenBy.onEvent(request, event);
          for (const hold of eventHolds) await hold(request, event);
          output.write(`${line}\n`);
        }
      output.end();
    };
    pass().catch(() => output.end());
    return output;
  }

  function addRule(match: Match | undefined, fault: Fault, onRelease?: () => void) {
    const release = () => {
      rules = rules.filter((other) => other !== rule);
      onRelease?.();
    };
    const rule = { match, fault, hits: [] as ProxiedRequest[], release };
    rules.push(rule);
    return rule;
  }

  async function serve(incoming: IncomingMessage, response: ServerResponse) {
    const { url = '', socket } = incoming;
    const body = await buffer(incoming);
    if (!url.startsWith(prefix)) return void response.writeHead(404).end();
    const request = describe(incoming, url.slice(prefix.length), body, connections.get(socket) ?? 0);
    log.push(request);
    onRequest?.(request);
    const seenBy = interceptor;
    try {
      await forward(request, body, incoming, response, await seenBy?.onRequest(request));
    } finally {
      seenBy?.onServed(request);
    }
  }

  async function forward(
    request: ProxiedRequest,
    body: Buffer,
    incoming: IncomingMessage,
    response: ServerResponse,
    intercepted: Fault = {},
  ) {
    const { method = 'GET', url = '', socket } = incoming;
    if (intercepted.reset) return void socket.destroy();
    const rule = rules.findLast(
      ({ match, fault, hits }) => match && hits.length < (fault.times ?? Infinity) && matches(match, request),
    );
    rule?.hits.push(request);
    const fault = { ...rule?.fault, ...intercepted, after: rule?.fault.after };
    await fault.before?.(request);
    if (fault.delayMs) await sleep(fault.delayMs);
    if (fault.reset) return void socket.destroy();
    const isAnsweredHere = fault.status !== undefined || fault.body !== undefined;
    if (isAnsweredHere && !fault.lands) {
      answer(request, response, fault);
      return;
    }
    const { host, connection, ...headers } = incoming.headers;
    const query = fault.query && new URLSearchParams({ ...(request.query as Record<string, string>), ...fault.query });
    const path = query ? `${request.path}?${query.toString()}` : url.slice(prefix.length);
    const outgoing = https.request(upstreamUrl, { agent, method, path, headers }).end(body);
    const upstream = await new Promise<IncomingMessage>((resolve, reject) => {
      outgoing.on('response', resolve).on('error', reject);
    });
    const watch: OpenWatch = { request, upstream, response };
    upstream.on('error', () => {
      if (upstream.readableFlowing && !watch.backlog) socket.destroy();
    });
    const streaming = request.verb === 'watch' && upstream.statusCode === 200;
    const reply = streaming ? undefined : await buffer(upstream);
    request.answered = upstream.statusCode;
    await intercepted.after?.(request);
    await fault.after?.(request);
    if (fault.cutReply || socket.destroyed || upstream.errored) {
      if (streaming) upstream.destroy();
      return void socket.destroy();
    }
    if (isAnsweredHere) {
      if (streaming) upstream.destroy();
      answer(request, response, fault);
      return;
    }
    request.status = upstream.statusCode ?? 502;
    response.writeHead(request.status, upstream.headers);
    if (!streaming) return void response.end(reply);
    watches.add(watch);
    response.on('close', () => {
      watches.delete(watch);
      upstream.destroy();
    });
    response.flushHeaders();
    if (interceptor) watch.upstream = eventByEvent(request, upstream, interceptor);
    watch.upstream.pipe(response);
    watch.upstream.on('data', (chunk: Buffer) => {
      watch.backlog?.push(chunk);
      if (chunk.includes('"reason":"Expired"')) request.hasExpired = true;
    });
  }

  // With no keep-alive timeout, the proxy causes no fault that a test did not ask for.
  const server = https.createServer({ cert: serving.certPem, key: serving.keyPem, keepAliveTimeout: 0 }, (req, res) => {
    serve(req, res).catch((error: unknown) => {
      req.socket.destroy();
      // A server that is down shows as a cut connection. What a test's own callback threw must not be lost.
      if (!(error instanceof Error && 'code' in error && /^(ECONN|EPIPE|ERR_STREAM)/.test(String(error.code))))
        throw error;
    });
  });
  server.on('secureConnection', (socket) => connections.set(socket, connections.size + 1));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `https://127.0.0.1:${(server.address() as AddressInfo).port}${prefix}`;
  const directory = await mkdtemp(join(tmpdir(), 'vcsync-proxy-'));
  const kubeconfig = join(directory, 'kubeconfig');
  await writeFile(kubeconfig, formatKubeconfig(target.name, user, { url, caPem: serving.caPem, ...client }));
  const watching = (match: Match = {}) => [...watches].filter(({ request }) => matches(match, request));

  return {
    url,
    caPem: serving.caPem,
    kubeconfig,
    requests: (match = {}) => log.filter((request) => matches(match, request)),
    clearRequests: () => void (log = []),
    on: (match, fault) => addRule(match, fault),
    hold(match, { reply, times } = {}) {
      let open: () => void;
      const gate = new Promise<void>((resolve) => (open = resolve));
      // A held reply counts as a hit only once the server has answered, so a test can wait for just that.
      const hits: ProxiedRequest[] = [];
      const wait = (request: ProxiedRequest) => (hits.push(request), gate);
      return { ...addRule(match, { times, [reply ? 'after' : 'before']: wait }, () => open()), hits };
    },
    openWatches: (match) => watching(match).map(({ request }) => request),
    freezeWatches(match) {
      const frozen = watching(match).filter(({ backlog }) => !backlog);
      const backlogs = frozen.map((watch) => {
        watch.upstream.unpipe().resume();
        return (watch.backlog = [] as Buffer[]);
      });
      const rule = addRule(undefined, {}, () =>
        frozen
          .splice(0)
          .filter((watch) => watches.has(watch))
          .forEach(thaw),
      );
      rule.hits.push(...frozen.map(({ request }) => request));
      const heldAnEvent = () => backlogs.some((chunks) => OBJECT_EVENT.test(Buffer.concat(chunks).toString()));
      return { ...rule, heldAnEvent };
    },
    holdEvents(match) {
      let open: () => void;
      const gate = new Promise<void>((resolve) => (open = resolve));
      const hold = (watch: ProxiedRequest, event: any) =>
        match(watch, event) ? (rule.hits.push(watch), gate) : undefined;
      const rule = addRule(undefined, {}, () => {
        eventHolds.delete(hold);
        open();
      });
      eventHolds.add(hold);
      return rule;
    },
    intercept: (next) => void (interceptor = next),
    breakWatches(how, match) {
      for (const watch of watching(match)) {
        watches.delete(watch);
        watch.upstream.unpipe();
        if (how === 'reset') watch.response.destroy();
        else watch.response.end(how === 'end' ? '' : `${JSON.stringify({ type: 'ERROR', object: statusOf(how) })}\n`);
      }
    },
    async leadTo(plane) {
      [upstreamUrl, agent] = [plane.url, agentFor(plane, await plane.credentialsFor(user, groups))];
      agents.push(agent);
    },
    heal() {
      for (const rule of rules) rule.release();
    },
    async close() {
      server.close();
      for (const socket of connections.keys()) socket.destroy();
      for (const one of agents) one.destroy();
      await rm(directory, { recursive: true, force: true });
    },
  };
}

const OBJECT_EVENT = /^\{"type":"(ADDED|MODIFIED|DELETED)"/m;

function thaw(watch: OpenWatch) {
  const { upstream, response, backlog = [] } = watch;
  watch.backlog = undefined;
  if (upstream.errored) return void response.destroy();
  response.write(Buffer.concat(backlog));
  upstream.pipe(response);
}

function matches(match: Match, request: ProxiedRequest): boolean {
  if (typeof match === 'function') return match(request);
  return Object.entries(match).every(([key, value]) => request[key as keyof ProxiedRequest] === value);
}

const RESOURCE_PATH = /^\/(?:api|apis\/[^/]+)\/[^/]+(?:\/namespaces\/([^/]+))?\/([^/]+)(?:\/([^/]+))?(?:\/(.+))?$/;
const WRITE_VERBS: Partial<Record<string, string>> = { POST: 'create', PUT: 'update' };

function describe(
  { method = 'GET', headers }: IncomingMessage,
  url: string,
  bytes: Buffer,
  connection: number,
): ProxiedRequest {
  const [path = '', search] = url.split('?');
  const query = Object.fromEntries(new URLSearchParams(search));
  const body = bytes.length > 0 && headers['content-type']?.includes('json') ? JSON.parse(bytes.toString()) : undefined;
  const [, namespace, resource, inPath, subresource] = RESOURCE_PATH.exec(path) ?? [];
  const name = inPath === undefined ? body?.metadata?.name : decodeURIComponent(inPath);
  const collection = method === 'GET' && resource !== undefined && inPath === undefined;
  const verb = collection ? (query.watch ? 'watch' : 'list') : (WRITE_VERBS[method] ?? method.toLowerCase());
  const dryRun = Boolean(method === 'DELETE' && body ? body.dryRun : query.dryRun);
  const write = method !== 'GET' && !dryRun && resource !== 'selfsubjectaccessreviews';
  return {
    method,
    path,
    query,
    headers,
    body,
    verb,
    resource,
    subresource,
    namespace,
    name,
    dryRun,
    write,
    connection,
  };
}

function answer(request: ProxiedRequest, response: ServerResponse, { status = 200, body, retryAfterSeconds }: Fault) {
  request.status = status;
  if (retryAfterSeconds !== undefined) response.setHeader('Retry-After', retryAfterSeconds);
  response.writeHead(status, { 'Content-Type': typeof body === 'string' ? 'text/plain' : 'application/json' });
  response.end(typeof body === 'string' ? body : JSON.stringify(body ?? statusOf(status)));
}

function statusOf(code: number) {
  const reason = { 410: 'Expired', 500: 'InternalError' }[code] ?? STATUS_CODES[code]?.replaceAll(' ', '');
  const message = `the fault proxy answered ${code}`;
  return { apiVersion: 'v1', kind: 'Status', metadata: {}, status: 'Failure', code, reason, message };
}
