import http from 'node:http';
import https from 'node:https';
import { createSecureContext } from 'node:tls';
import { isDeepStrictEqual } from 'node:util';
import { HttpProxyAgent, HttpsProxyAgent } from 'hpagent';
import { SocksProxyAgent } from 'socks-proxy-agent';
import type { TlsSettings } from '../auth/credential.js';
import { TlsProxyAgent } from './https-proxy-agent.js';

/** Common load balancers drop a connection that is idle for 60 s, so we close it before that. */
const IDLE_TIMEOUT_MS = 50_000;

/**
 * Keep-alive connections to one server. When the certificate changes, new requests get new connections and running
 * requests finish on the old ones. The agents that @kubernetes/client-node creates do not keep connections alive.
 */
export class SocketPool {
  readonly #server: URL;
  readonly #proxy: URL | undefined;
  readonly #maxSockets: number;
  #current: { tls: TlsSettings; agent: http.Agent } | undefined;

  constructor(server: URL, proxy: URL | undefined, maxSockets: number) {
    this.#server = server;
    this.#proxy = proxy;
    this.#maxSockets = maxSockets;
  }

  agentFor(tls: TlsSettings): http.Agent {
    const current = this.#current;
    if (current?.tls === tls) return current.agent;
    const same = current !== undefined && isDeepStrictEqual(current.tls, tls);
    if (!same) this.closeIdleConnections();
    this.#current = { tls, agent: same ? current.agent : this.#createAgent(tls) };
    return this.#current.agent;
  }

  /** Closes idle connections now, and each other connection when its request ends. */
  closeIdleConnections(): void {
    const agent = this.#current?.agent;
    if (!agent) return;
    this.#current = undefined;
    agent.maxFreeSockets = 0;
    for (const socket of Object.values(agent.freeSockets).flat()) socket?.destroy();
  }

  #createAgent({ ca, cert, key, servername, rejectUnauthorized }: TlsSettings): http.Agent {
    const options = {
      keepAlive: true,
      maxSockets: this.#maxSockets,
      // Pass a secure context, because an agent would copy PEM options into its pool key for every request. As in
      // kubectl, every certificate in the kubeconfig's CA is trusted, even if it is not a self-signed root.
      secureContext: createSecureContext({ ca, cert, key, allowPartialTrustChain: ca !== undefined }),
      rejectUnauthorized: rejectUnauthorized ?? true,
      ...(servername === undefined ? {} : { servername }),
    };
    const proxy = this.#proxy;
    if (proxy?.protocol.startsWith('socks')) {
      // The proxy resolves the host name, as it does for kubectl. No timeout is set, because this agent would apply it
      // to a quiet watch too.
      return new SocksProxyAgent(proxy.href.replace(/^socks5:/, 'socks5h:'), options);
    }
    const timed = { ...options, timeout: IDLE_TIMEOUT_MS };
    if (this.#server.protocol === 'http:')
      return proxy ? new HttpProxyAgent({ ...timed, proxy }) : new http.Agent(timed);
    if (proxy?.protocol === 'https:' && ca !== undefined) return new TlsProxyAgent({ ...timed, proxy });
    return proxy ? new HttpsProxyAgent({ ...timed, proxy }) : new https.Agent(timed);
  }
}
