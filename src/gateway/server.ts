import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { STATUS_CODES, type IncomingMessage, type ServerResponse } from 'node:http';
import { createServer, type Server } from 'node:https';
import type { Duplex } from 'node:stream';
import { TLSSocket, type DetailedPeerCertificate, type PeerCertificate } from 'node:tls';
import { InputError } from '../yaml/input-error.js';
import { CachedFetch } from '../kube/discovery/cached-fetch.js';
import { errnoOf, explainError } from '../kube/errors.js';
import { hasAllowedName, isTrustedChain, readFrontProxyTrust, type FrontProxyTrust } from './metrics/front-proxy.js';
import { isAggregatedPath } from './metrics/metrics-call.js';
import { GatewayHttpError, type GatewayOptions } from './options.js';
import { PEM_CERTIFICATES, type TlsFiles } from './tls-files.js';
import { isClientOf } from './release-binding.js';

/** The handlers for authenticated calls of the tenant's API server. The signal aborts when the caller disconnects. */
export interface GatewayHandlers {
  request(request: IncomingMessage, response: ServerResponse, signal: AbortSignal): Promise<void>;
  upgrade(request: IncomingMessage, socket: Duplex, signal: AbortSignal): Promise<void>;
  /** A call of the aggregation layer. Its client certificate reaches no other handler. */
  aggregated(request: IncomingMessage, response: ServerResponse, signal: AbortSignal): Promise<void>;
}

/** The API server closes an idle connection after 90 s. We wait longer, so it never uses one that we have closed. */
const KEEP_ALIVE_MS = 120_000;
/** A session may be idle for hours. TCP keep-alive probes detect a caller that has disappeared. */
const PROBE_AFTER_MS = 30_000;
const HANDSHAKE_MS = 10_000;
/**
 * Each session and each followed log uses one connection. One tenant must not use up the process's file descriptors.
 */
const MAX_CONNECTIONS = 1024;
const FRONT_PROXY_TTL_MS = 10_000;
const MAX_CHAIN_LENGTH = 5;

/** OpenSSL's trust settings, which are appended to a certificate. This DER lists clientAuth as the only trusted use. */
const TRUSTED_FOR_CLIENTS = Buffer.from('300c300a06082b06010505070302', 'hex');

/**
 * Lets gateway.ca be an intermediate CA without its root. A server of Node 20 ignores `allowPartialTrustChain`, so each
 * intermediate is given as a TRUSTED CERTIFICATE, at which OpenSSL ends a client's chain.
 */
export function secureContextOptions(tlsFiles: TlsFiles): TlsFiles {
  const ca = tlsFiles.ca.replace(PEM_CERTIFICATES, (pem) => {
    try {
      const { raw, subject, issuer } = new X509Certificate(pem);
      if (subject === issuer) return pem;
      const lines = Buffer.concat([raw, TRUSTED_FOR_CLIENTS])
        .toString('base64')
        .replace(/.{1,64}/g, '$&\n');
      return `-----BEGIN TRUSTED CERTIFICATE-----\n${lines}-----END TRUSTED CERTIFICATE-----`;
    } catch {
      // Node stops reading the file at a damaged certificate, and trusts those before it.
      return pem;
    }
  });
  return { ...tlsFiles, ca };
}

/** The gateway's HTTPS server. It authenticates every call before a handler sees it. */
export class GatewayServer {
  private readonly server: Server;
  /** All open sockets, including upgraded ones, which Node's server no longer tracks. */
  private readonly sockets = new Set<Duplex>();
  private readonly frontProxyTrust: CachedFetch<FrontProxyTrust>;

  constructor(
    private readonly options: GatewayOptions,
    private tlsFiles: TlsFiles,
    handlers: GatewayHandlers,
  ) {
    this.frontProxyTrust = new CachedFetch(async () => readFrontProxyTrust(options.virtual.client.cluster));
    this.server = createServer({
      ...secureContextOptions(tlsFiles),
      // `authenticate` verifies the certificate, so that it can report what is wrong.
      requestCert: true,
      rejectUnauthorized: false,
      handshakeTimeout: HANDSHAKE_MS,
      keepAliveTimeout: KEEP_ALIVE_MS,
      keepAlive: true,
      keepAliveInitialDelay: PROBE_AFTER_MS,
      // The command of an exec is in its URL.
      maxHeaderSize: 256 * 1024,
    });
    this.server.maxConnections = MAX_CONNECTIONS;
    this.server.on('drop', () =>
      options.observer.warned(
        `the gateway is full, at ${MAX_CONNECTIONS} connections, and drops new ones; close some logs, exec or port-forward sessions`,
      ),
    );
    this.server.on('connection', (socket: Duplex) => {
      this.sockets.add(socket.on('close', () => this.sockets.delete(socket)));
    });
    this.server.on('request', (request, response) => {
      const { ca } = this.tlsFiles;
      response.on('finish', () => {
        if (ca !== this.tlsFiles.ca) request.socket.destroySoon();
      });
      const handle = async (socket: TLSSocket, signal: AbortSignal): Promise<void> => {
        if (isAggregatedPath(request.url ?? '')) {
          await this.authenticateFrontProxy(socket);
          return handlers.aggregated(request, response, signal);
        }
        this.authenticate(socket);
        return handlers.request(request, response, signal);
      };
      void this.serve(request, response, handle).then((rejection) => {
        if (!rejection) return;
        if (response.headersSent) response.destroy();
        else response.writeHead(rejection.code, headersOf(rejection)).end(rejection.message);
      });
    });
    this.server.on('upgrade', (request: IncomingMessage, socket: Duplex, head: Buffer) => {
      socket.on('error', () => socket.destroy()).unshift(head);
      const handle = async (tlsSocket: TLSSocket, signal: AbortSignal): Promise<void> => {
        this.authenticate(tlsSocket);
        return handlers.upgrade(request, socket, signal);
      };
      void this.serve(request, socket, handle).then((rejection) => {
        if (rejection)
          socket.end(responseHead(rejection.code, headersOf(rejection)) + rejection.message, () => socket.destroy());
      });
    });
  }

  async listen(): Promise<void> {
    const { gateway, tenant, log, observer } = this.options;
    const { host, port } = gateway.listen;
    try {
      await once(this.server.listen({ host, port }), 'listening');
    } catch (error) {
      const message = `cannot listen on ${host ?? ''}:${port} (${errnoOf(error)}); change gateway.listen`;
      throw new InputError([{ position: { file: `tenant ${tenant.name}` }, message }]);
    }
    this.server.on('error', (error) => observer.failed(`the gateway cannot accept a call: ${explainError(error)}`));
    log.info({ listen: this.server.address() }, 'gateway started');
  }

  /** Switches to new TLS files. Sessions continue. If the CA has changed, existing connections accept no more calls. */
  renew(tlsFiles: TlsFiles): void {
    this.server.setSecureContext(secureContextOptions(tlsFiles));
    if (tlsFiles.ca !== this.tlsFiles.ca) this.server.closeIdleConnections();
    this.tlsFiles = tlsFiles;
  }

  async close(): Promise<void> {
    const closed = once(this.server.close(), 'close');
    for (const socket of this.sockets) socket.destroy();
    await closed;
  }

  private async serve(
    { socket }: IncomingMessage,
    caller: ServerResponse | Duplex,
    handle: (socket: TLSSocket, signal: AbortSignal) => Promise<void>,
  ): Promise<GatewayHttpError | undefined> {
    const disconnected = new AbortController();
    caller.on('close', () => disconnected.abort());
    try {
      if (!(socket instanceof TLSSocket)) throw new Error('a call came without TLS');
      await handle(socket, disconnected.signal);
      return undefined;
    } catch (error) {
      if (error instanceof GatewayHttpError) return error;
      if (!disconnected.signal.aborted)
        this.options.observer.failed(`a call to the gateway failed: ${explainError(error)}`);
      return new GatewayHttpError(500, "vcsync could not pass the call to the host; the reason is in vcsync's log");
    }
  }

  /** Accepts the API server's kubelet client certificate, which opens everything but the metrics API. */
  private authenticate(socket: TLSSocket): void {
    const certificate = socket.getPeerCertificate() as Partial<PeerCertificate> | null;
    if (!certificate?.raw) throw this.refuse(401, 'it came with no client certificate');
    if (!socket.authorized)
      throw this.refuse(401, `its client certificate is not trusted (${String(socket.authorizationError)})`);
    if (certificate.subject?.CN !== this.options.gateway.clientName)
      throw this.refuse(403, "its client certificate's common name is not gateway.clientName");
    this.checkRelease(new X509Certificate(certificate.raw));
  }

  /** Accepts the API server's front-proxy client certificate, which opens only the metrics API. */
  private async authenticateFrontProxy(socket: TLSSocket): Promise<void> {
    const chain = peerChainOf(socket);
    const [certificate] = chain;
    if (!certificate) throw this.refuse(401, 'it came with no client certificate');
    const trust = await this.frontProxyTrust.fetchedSince(performance.now() - FRONT_PROXY_TTL_MS);
    if (!isTrustedChain(chain, trust, Date.now()))
      throw this.refuse(
        401,
        "its client certificate is not trusted by the API server's --requestheader-client-ca-file",
      );
    if (!hasAllowedName(certificate, trust))
      throw this.refuse(
        403,
        "its client certificate's common name is not in the API server's --requestheader-allowed-names",
      );
    this.checkRelease(certificate);
  }

  private checkRelease(client: X509Certificate): void {
    if (!isClientOf(client, new X509Certificate(this.tlsFiles.cert), this.options.gateway.address.host))
      throw this.refuse(
        403,
        "its client certificate was not issued for this gateway, so it is another release's API server",
      );
  }

  private refuse(code: number, reason: string): GatewayHttpError {
    this.options.observer.warned(`the gateway refused a call: ${reason}`);
    return new GatewayHttpError(code, reason);
  }
}

/** The client's certificate and its issuers, none of which is verified. */
function peerChainOf(socket: TLSSocket): X509Certificate[] {
  const chain: X509Certificate[] = [];
  let link = socket.getPeerCertificate(true) as Partial<DetailedPeerCertificate> | null | undefined;
  while (link?.raw && chain.length < MAX_CHAIN_LENGTH) {
    chain.push(new X509Certificate(link.raw));
    link = link.issuerCertificate === link ? undefined : link.issuerCertificate;
  }
  return chain;
}

function headersOf({ message }: GatewayHttpError): Record<string, string> {
  return {
    'content-type': 'text/plain; charset=utf-8',
    'content-length': String(Buffer.byteLength(message)),
    connection: 'close',
  };
}

/** Formats the status line and headers of a response, for a socket that Node has released for an upgrade. */
export function responseHead(code: number, headers: Record<string, string | readonly string[]>): string {
  const lines = Object.entries(headers).flatMap(([name, values]) => [values].flat().map((one) => `${name}: ${one}`));
  return [`HTTP/1.1 ${code} ${STATUS_CODES[code] ?? ''}`, ...lines, '', ''].join('\r\n');
}
