import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { parseJson } from '../../json/text.js';
import type { Json } from '../../json/value.js';
import { onAbort, pause, unlessAborted } from '../abort.js';
import { outcomeOfCode, type Caller } from './caller.js';
import type { CredentialCache } from '../auth/credential-cache.js';
import type { Credential } from '../auth/credential.js';
import { ApiError, ConnectionError, errnoOf, type Attempt } from '../errors.js';
import { hostOf } from './proxy-choice.js';
import { MAX_RETRIES, retryDelayMs } from './retry-delay.js';
import { SocketPool } from './socket-pool.js';
import type { TokenBucket } from './token-bucket.js';

const MAX_REQUEST_SOCKETS = 64;
const MAX_ANSWER_BYTES = 500 * 2 ** 20;

export interface Call {
  readonly method: string;
  /** Escaped, with its query. */
  readonly path: string;
  readonly attempt: Attempt;
  /** Bytes, since Node would encode the headers along with a string. */
  readonly body?: Buffer;
  readonly contentType?: string;
  readonly accept?: string;
  /** A longer answer is cut off, with a `ConnectionError` of `EMSGSIZE`. */
  readonly maxBytes?: number | undefined;
  /** Further headers, such as those of an upgrade. */
  readonly headers?: http.OutgoingHttpHeaders;
  /** Whether sending it twice does no harm. */
  readonly repeatable: boolean;
  readonly signal?: AbortSignal;
  readonly caller?: Caller | undefined;
}

export interface TransportOptions {
  readonly label: string;
  readonly server: URL;
  readonly proxy?: URL;
  readonly credentials: CredentialCache;
  readonly limit?: TokenBucket;
  readonly requestTimeoutMs: number;
  /** Aborting it closes the transport, and closing the transport aborts it. */
  readonly lifetime: AbortController;
}

type Mode = 'whole' | 'stream';

type Outcome =
  /** `text` is empty for a stream that has opened. */
  | { readonly type: 'answer'; readonly code: number; readonly response: IncomingMessage; readonly text: string }
  | { readonly type: 'staleSocket' };

/** HTTP to one API server: credentials, deadlines, the rate limit, and the retries that are safe for any caller. */
export class Transport {
  readonly label: string;
  /** The server's URL, without any password and with no slash at the end. */
  readonly server: string;
  readonly #options: TransportOptions;
  readonly #address: { protocol: string; hostname: string; port: string; prefix: string; request: typeof http.request };
  /** So that no number of watches can starve the requests, and no crowd of requests the renewal of a Lease. */
  readonly #pools: Record<Mode | 'urgent', SocketPool>;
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
      whole: new SocketPool(server, proxy, MAX_REQUEST_SOCKETS),
      urgent: new SocketPool(server, proxy, MAX_REQUEST_SOCKETS),
      stream: new SocketPool(server, proxy, Infinity),
    };
    onAbort([options.lifetime.signal], (reason) => {
      for (const cancel of this.#inFlight) cancel(reason);
      this.distrustSockets();
    });
  }

  get closed(): AbortSignal {
    return this.#options.lifetime.signal;
  }

  /** The body of a successful answer. */
  async send(call: Call): Promise<string> {
    return (await this.#succeed(call, 'whole')).text;
  }

  /** A successful answer, as soon as its headers are in. The deadline ends there; the signal still cuts the stream. */
  async open(call: Call): Promise<IncomingMessage> {
    return (await this.#succeed(call, 'stream')).response;
  }

  /** Makes later requests connect afresh. Where one connection went mute, the idle ones have most likely done so too. */
  distrustSockets(): void {
    for (const pool of Object.values(this.#pools)) pool.retire();
  }

  close(): void {
    this.#options.lifetime.abort();
  }

  async #succeed(call: Call, mode: Mode): Promise<{ response: IncomingMessage; text: string }> {
    const { credentials, limit } = this.#options;
    const signals = [this.closed, call.signal, call.caller?.signal];
    const isLimited = mode === 'whole' && call.caller?.urgentWithinMs === undefined;
    let replacedCredential = false;
    for (let retries = 0; ; retries++) {
      this.closed.throwIfAborted();
      const waitMs = isLimited && limit ? limit.reserve(performance.now()) : 0;
      if (waitMs > 0) await pause(waitMs, ...signals);
      const credential = credentials.fresh ?? (await unlessAborted(credentials.renew(), ...signals));
      for (const signal of signals) signal?.throwIfAborted();
      const outcome = await this.#attempt(call, mode, credential, call.repeatable && retries < MAX_RETRIES).catch(
        async (error: unknown): Promise<Outcome> => {
          // Nothing was sent, and the kubeconfig may have been renewed with another authority.
          if (!isCertificateFault(error) || replacedCredential) throw error;
          replacedCredential = true;
          if (!(await unlessAborted(credentials.replace(credential), ...signals))) throw error;
          return { type: 'staleSocket' };
        },
      );
      if (outcome.type === 'staleSocket') continue;
      if (isSuccess(outcome.code)) return outcome;
      if (outcome.code === 401 && !replacedCredential) {
        replacedCredential = true;
        if (await unlessAborted(credentials.replace(credential), ...signals)) continue;
      }
      const delayMs = retryDelayMs(outcome.response, retries, call.repeatable);
      if (delayMs === undefined) throw new ApiError(this.label, call.attempt, outcome.code, jsonIn(outcome.text));
      await pause(delayMs, ...signals);
    }
  }

  /** One exchange, of which the caller hears before and after if it is a write. */
  #attempt(call: Call, mode: Mode, credential: Credential, mayRepeat: boolean): Promise<Outcome> {
    const caller = call.method === 'GET' ? undefined : call.caller;
    caller?.beforeWrite?.();
    const exchange = this.#exchange(call, mode, credential, mayRepeat);
    const { afterWrite } = caller ?? {};
    if (afterWrite) {
      exchange.then(
        (outcome) => afterWrite(call.attempt.verb, outcome.type === 'answer' ? outcomeOfCode(outcome.code) : 'lost'),
        () => afterWrite(call.attempt.verb, 'lost'),
      );
    }
    return exchange;
  }

  #exchange(call: Call, mode: Mode, credential: Credential, mayRepeat: boolean): Promise<Outcome> {
    return new Promise((resolve, reject) => {
      const requestTimeoutMs = call.caller?.urgentWithinMs ?? this.#options.requestTimeoutMs;
      const request = this.#start(call, mode, credential);
      // A request that still waits for a socket reports nothing when it is destroyed, so this settles by itself.
      const cancel = (reason: Error): void => {
        release();
        reject(reason);
        request.destroy();
      };
      const deadline = setTimeout(() => {
        cancel(new ConnectionError(this, 'ETIMEDOUT', `no answer in ${requestTimeoutMs / 1000} s`));
        this.distrustSockets();
      }, requestTimeoutMs);
      const stopListening = (call.signal ?? call.caller) && onAbort([call.signal, call.caller?.signal], cancel);
      const release = (): void => {
        clearTimeout(deadline);
        stopListening?.();
        this.#inFlight.delete(cancel);
      };
      this.#inFlight.add(cancel);
      askBeforeSending(call, request, cancel);
      request.on('error', (error) => {
        const stale = request.reusedSocket && ['ECONNRESET', 'EPIPE'].includes(errnoOf(error));
        if (stale && mayRepeat) resolve({ type: 'staleSocket' });
        cancel(this.#failure(error));
      });
      if (call.headers?.upgrade) {
        request.on('upgrade', (response, socket, head) => {
          release();
          socket.on('error', () => socket.destroy()).unshift(head);
          resolve({ type: 'answer', code: 101, response, text: '' });
        });
      }
      request.on('response', (response) => {
        const code = response.statusCode ?? 0;
        response.on('error', (error) => cancel(this.#failure(error))).on('close', release);
        if (mode === 'stream' && isSuccess(code)) {
          clearTimeout(deadline);
          resolve({ type: 'answer', code, response, text: '' });
          return;
        }
        const { maxBytes = MAX_ANSWER_BYTES } = call;
        const chunks: Buffer[] = [];
        let bytes = 0;
        response.on('data', (chunk: Buffer) => {
          chunks.push(chunk);
          bytes += chunk.length;
          if (bytes > maxBytes) cancel(new ConnectionError(this, 'EMSGSIZE', `over ${maxBytes / 2 ** 20} MiB`));
        });
        response.on('end', () => resolve({ type: 'answer', code, response, text: Buffer.concat(chunks).toString() }));
      });
      request.end(call.body);
    });
  }

  #start(call: Call, mode: Mode, credential: Credential): http.ClientRequest {
    const isUrgent = mode === 'whole' && call.caller?.urgentWithinMs !== undefined;
    const agent = this.#pools[isUrgent ? 'urgent' : mode].agentFor(credential.tls);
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

/** A write may wait long for a socket, or for its handshake, so its caller is asked again when that wait ends. */
function askBeforeSending(
  { method, caller }: Call,
  request: http.ClientRequest,
  cancel: (reason: Error) => void,
): void {
  if (method === 'GET' || !caller?.beforeWrite) return;
  const ask = (): void => {
    try {
      caller.beforeWrite?.();
    } catch (error) {
      cancel(error as Error);
    }
  };
  request.once('socket', (socket) => {
    socket.prependListener('connect', ask).prependListener('secureConnect', ask);
    request.once('close', () => socket.off('connect', ask).off('secureConnect', ask));
    ask();
  });
}

/** `undefined` for what is not JSON. The parser's own message would quote the text, which may be a Secret's. */
export function jsonIn(text: string): Json | undefined {
  try {
    return parseJson(text);
  } catch {
    return undefined;
  }
}

function isCertificateFault(error: unknown): boolean {
  return error instanceof ConnectionError && /CERT|UNABLE_TO_VERIFY|UNKNOWN_CA/.test(error.errno);
}

function isSuccess(code: number): boolean {
  return code === 101 || (code >= 200 && code < 300);
}
