import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { tryParseJson } from '../../json/text.js';
import { onAbort, pause, unlessAborted } from '../abort.js';
import { outcomeOfCode, type RequestScope } from './request-scope.js';
import type { CredentialCache } from '../auth/credential-cache.js';
import type { Credential } from '../auth/credential.js';
import { ApiError, ConnectionError, errnoOf, type RequestAttributes } from '../errors.js';
import { hostOf } from './proxy-choice.js';
import { MAX_RETRIES, retryDelayMs } from './retry-delay.js';
import { SocketPool } from './socket-pool.js';
import type { TokenBucket } from './token-bucket.js';

const MAX_REQUEST_SOCKETS = 64;
const MAX_RESPONSE_BYTES = 500 * 2 ** 20;

export interface TransportRequest {
  readonly method: string;
  /** The escaped path, including the query string. */
  readonly path: string;
  readonly attributes: RequestAttributes;
  /** The body is a Buffer because Node would apply a string body's encoding to the headers too. */
  readonly body?: Buffer;
  readonly contentType?: string;
  readonly accept?: string;
  /** A larger response fails with a `ConnectionError` whose `errno` is `EMSGSIZE`. */
  readonly maxBytes?: number | undefined;
  /** Extra headers, such as those of a protocol upgrade. */
  readonly headers?: http.OutgoingHttpHeaders;
  /** Whether the request can safely be sent twice. */
  readonly isIdempotent: boolean;
  readonly signal?: AbortSignal;
  readonly scope?: RequestScope | undefined;
}

export interface TransportOptions {
  readonly label: string;
  readonly server: URL;
  readonly proxy?: URL;
  readonly credentials: CredentialCache;
  readonly limit?: TokenBucket;
  readonly requestTimeoutMs: number;
  /** Aborting this controller closes the transport, and closing the transport aborts this controller. */
  readonly lifetime: AbortController;
}

type ResponseMode = 'buffered' | 'stream';

type AttemptResult =
  /** For a streaming response, `text` is empty. */
  | { readonly type: 'response'; readonly code: number; readonly response: IncomingMessage; readonly text: string }
  | { readonly type: 'retry' };

/** Sends HTTP requests to one API server. It handles credentials, timeouts, the rate limit and safe retries. */
export class Transport {
  readonly label: string;
  /** The server's URL, without a password or a trailing slash. */
  readonly server: string;
  readonly #options: TransportOptions;
  readonly #address: { protocol: string; hostname: string; port: string; prefix: string; request: typeof http.request };
  /** Separate pools, so that watches cannot starve requests, and ordinary requests cannot delay a Lease renewal. */
  readonly #pools: Record<ResponseMode | 'priority', SocketPool>;
  readonly #inFlight = new Set<(reason: Error) => void>();

  constructor(options: TransportOptions) {
    const { server, proxy } = options;
    const prefix = server.pathname.replace(/\/+$/, '');
    const request = server.protocol === 'https:' ? https.request : http.request;
    this.label = options.label;
    this.server = server.origin + prefix;
    this.#options = options;
    this.#address = { protocol: server.protocol, hostname: hostOf(server), port: server.port, prefix, request };
    this.#pools = {
      buffered: new SocketPool(server, proxy, MAX_REQUEST_SOCKETS),
      priority: new SocketPool(server, proxy, MAX_REQUEST_SOCKETS),
      stream: new SocketPool(server, proxy, Infinity),
    };
    onAbort([options.lifetime.signal], (reason) => {
      for (const cancel of this.#inFlight) cancel(reason);
      this.closeIdleConnections();
    });
  }

  get closed(): AbortSignal {
    return this.#options.lifetime.signal;
  }

  /** Sends a request, and returns the body of its successful response. */
  async send(call: TransportRequest): Promise<string> {
    return (await this.#sendWithRetries(call, 'buffered')).text;
  }

  /**
   * Returns a successful response when its headers arrive. The timeout ends then, but the signal can still abort the
   * stream.
   */
  async open(call: TransportRequest): Promise<IncomingMessage> {
    return (await this.#sendWithRetries(call, 'stream')).response;
  }

  /**
   * Makes later requests use new connections. If one connection has stopped responding, the idle ones probably have
   * too.
   */
  closeIdleConnections(): void {
    for (const pool of Object.values(this.#pools)) pool.closeIdleConnections();
  }

  close(): void {
    this.#options.lifetime.abort();
  }

  async #sendWithRetries(
    call: TransportRequest,
    mode: ResponseMode,
  ): Promise<{ response: IncomingMessage; text: string }> {
    const { credentials, limit } = this.#options;
    const signals = [this.closed, call.signal, call.scope?.signal];
    const isLimited = mode === 'buffered' && call.scope?.priorityTimeoutMs === undefined;
    let replacedCredential = false;
    for (let retries = 0; ; retries++) {
      this.closed.throwIfAborted();
      const waitMs = isLimited && limit ? limit.reserve(performance.now()) : 0;
      if (waitMs > 0) await pause(waitMs, ...signals);
      const credential = credentials.fresh ?? (await unlessAborted(credentials.renew(), ...signals));
      for (const signal of signals) signal?.throwIfAborted();
      const outcome = await this.#attempt(call, mode, credential, call.isIdempotent && retries < MAX_RETRIES).catch(
        async (error: unknown): Promise<AttemptResult> => {
          // The TLS handshake failed, so nothing was sent. The kubeconfig on disk may now have a new CA: reload it and
          // retry once.
          if (!isCertificateError(error) || replacedCredential) throw error;
          replacedCredential = true;
          if (!(await unlessAborted(credentials.replace(credential), ...signals))) throw error;
          return { type: 'retry' };
        },
      );
      if (outcome.type === 'retry') continue;
      if (isSuccess(outcome.code)) return outcome;
      if (outcome.code === 401 && !replacedCredential) {
        replacedCredential = true;
        if (await unlessAborted(credentials.replace(credential), ...signals)) continue;
      }
      const delayMs = retryDelayMs(outcome.response, retries, call.isIdempotent);
      if (delayMs === undefined)
        throw new ApiError(this.label, call.attributes, outcome.code, tryParseJson(outcome.text));
      await pause(delayMs, ...signals);
    }
  }

  /** Makes one attempt at a request. For a write, it calls the scope's `beforeWrite` and `afterWrite`. */
  #attempt(
    call: TransportRequest,
    mode: ResponseMode,
    credential: Credential,
    mayRepeat: boolean,
  ): Promise<AttemptResult> {
    const scope = call.method === 'GET' ? undefined : call.scope;
    scope?.beforeWrite?.();
    const exchange = this.#exchange(call, mode, credential, mayRepeat);
    const { afterWrite } = scope ?? {};
    if (afterWrite) {
      exchange.then(
        (outcome) =>
          afterWrite(call.attributes.verb, outcome.type === 'response' ? outcomeOfCode(outcome.code) : 'lost'),
        () => afterWrite(call.attributes.verb, 'lost'),
      );
    }
    return exchange;
  }

  #exchange(
    call: TransportRequest,
    mode: ResponseMode,
    credential: Credential,
    mayRepeat: boolean,
  ): Promise<AttemptResult> {
    return new Promise((resolve, reject) => {
      const requestTimeoutMs = call.scope?.priorityTimeoutMs ?? this.#options.requestTimeoutMs;
      const request = this.#start(call, mode, credential);
      // Reject here, because a request that is still waiting for a socket emits no event when it is destroyed.
      const cancel = (reason: Error): void => {
        release();
        reject(reason);
        request.destroy();
      };
      const deadline = setTimeout(() => {
        cancel(new ConnectionError(this, 'ETIMEDOUT', `no answer in ${requestTimeoutMs / 1000} s`));
        this.closeIdleConnections();
      }, requestTimeoutMs);
      const stopListening = (call.signal ?? call.scope) && onAbort([call.signal, call.scope?.signal], cancel);
      const release = (): void => {
        clearTimeout(deadline);
        stopListening?.();
        this.#inFlight.delete(cancel);
      };
      this.#inFlight.add(cancel);
      recheckBeforeSending(call, request, cancel);
      request.on('error', (error) => {
        const stale = request.reusedSocket && ['ECONNRESET', 'EPIPE'].includes(errnoOf(error));
        if (stale && mayRepeat) resolve({ type: 'retry' });
        cancel(this.#failure(error));
      });
      if (call.headers?.upgrade) {
        request.on('upgrade', (response, socket, head) => {
          release();
          socket.on('error', () => socket.destroy()).unshift(head);
          resolve({ type: 'response', code: 101, response, text: '' });
        });
      }
      request.on('response', (response) => {
        const code = response.statusCode ?? 0;
        response.on('error', (error) => cancel(this.#failure(error))).on('close', release);
        if (mode === 'stream' && isSuccess(code)) {
          clearTimeout(deadline);
          resolve({ type: 'response', code, response, text: '' });
          return;
        }
        const { maxBytes = MAX_RESPONSE_BYTES } = call;
        const chunks: Buffer[] = [];
        let bytes = 0;
        response.on('data', (chunk: Buffer) => {
          chunks.push(chunk);
          bytes += chunk.length;
          if (bytes > maxBytes) cancel(new ConnectionError(this, 'EMSGSIZE', `over ${maxBytes / 2 ** 20} MiB`));
        });
        response.on('end', () => resolve({ type: 'response', code, response, text: Buffer.concat(chunks).toString() }));
      });
      request.end(call.body);
    });
  }

  #start(call: TransportRequest, mode: ResponseMode, credential: Credential): http.ClientRequest {
    const hasPriority = mode === 'buffered' && call.scope?.priorityTimeoutMs !== undefined;
    const agent = this.#pools[hasPriority ? 'priority' : mode].agentFor(credential.tls);
    const { protocol, hostname, port, prefix, request } = this.#address;
    const headers: http.OutgoingHttpHeaders = {
      ...call.headers,
      ...credential.headers,
      Accept: call.accept ?? 'application/json',
      'User-Agent': 'vcsync',
    };
    if (call.body !== undefined) {
      headers['Content-Type'] = call.contentType ?? 'application/json';
      headers['Content-Length'] = call.body.length;
    }
    return request({ agent, protocol, hostname, port, method: call.method, path: prefix + call.path, headers });
  }

  #failure(error: Error): ConnectionError {
    const errno = errnoOf(error);
    const { proxy } = this.#options;
    const cut = errno === 'ECONNRESET' ? 'the connection was cut' : error.message.trim() || errno;
    const detail = errno === 'EPROTO' ? 'the TLS handshake failed' : cut;
    return new ConnectionError(this, errno, proxy ? `${detail}, through the proxy ${proxy.host}` : detail);
  }
}

/**
 * Calls `beforeWrite` again when the request gets its socket and when that socket connects. Either wait can be long,
 * and the write may no longer be allowed afterwards.
 */
function recheckBeforeSending(
  { method, scope }: TransportRequest,
  request: http.ClientRequest,
  cancel: (reason: Error) => void,
): void {
  if (method === 'GET' || !scope?.beforeWrite) return;
  const recheck = (): void => {
    try {
      scope.beforeWrite?.();
    } catch (error) {
      cancel(error as Error);
    }
  };
  request.once('socket', (socket) => {
    socket.prependListener('connect', recheck).prependListener('secureConnect', recheck);
    request.once('close', () => socket.off('connect', recheck).off('secureConnect', recheck));
    recheck();
  });
}

function isCertificateError(error: unknown): boolean {
  return error instanceof ConnectionError && /CERT|UNABLE_TO_VERIFY|UNKNOWN_CA/.test(error.errno);
}

function isSuccess(code: number): boolean {
  return code === 101 || (code >= 200 && code < 300);
}
