import type { ClientRequestArgs } from 'node:http';
import type { Duplex } from 'node:stream';
import type { SecureContext } from 'node:tls';
import { HttpsProxyAgent, type HttpsProxyAgentOptions } from 'hpagent';
import { errnoOf } from '../errors.js';

type OnSocket = (error: Error | null, socket: Duplex) => void;

/**
 * An agent for an `https://` proxy, whose own certificate may come from the system's CAs or from the kubeconfig's.
 * kubectl verifies the proxy with the kubeconfig's CA. Node has no portable way to add one CA to the system's, so the
 * kubeconfig's CA is tried when those have refused the proxy.
 */
export class TlsProxyAgent extends HttpsProxyAgent {
  readonly #withClusterCa: HttpsProxyAgent;

  constructor(options: HttpsProxyAgentOptions & { secureContext: SecureContext }) {
    super(options);
    const proxyRequestOptions: object = { secureContext: options.secureContext };
    this.#withClusterCa = new HttpsProxyAgent({ ...options, proxyRequestOptions });
  }

  override createConnection(options: ClientRequestArgs, onSocket: OnSocket): undefined {
    super.createConnection(options, (error, socket) => {
      if (error && /CERT|UNABLE_TO_VERIFY/.test(errnoOf(error)))
        this.#withClusterCa.createConnection(options, onSocket);
      else onSocket(error, socket);
    });
  }
}
