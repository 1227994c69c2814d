import type { ClientRequestArgs } from 'node:http';
import type { Duplex } from 'node:stream';
import type { SecureContext } from 'node:tls';
import { HttpsProxyAgent, type HttpsProxyAgentOptions } from 'hpagent';
import { errnoOf } from '../errors.js';

type OnSocket = (error: Error | null, socket: Duplex) => void;

/**
 * An agent for an `https://` proxy, whose certificate may be signed by a system CA or by the kubeconfig's CA. kubectl
 * verifies the proxy with the kubeconfig's CA. Node has no portable way to add one CA to the system CAs, so this agent
 * tries the system CAs first and the kubeconfig's CA second.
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
