import { ClusterClient } from '../../converge/cluster-client.js';
import { connect, type ClusterConnectOptions } from '../../kube/client/connect.js';
import { loadClientConfig } from '../../kube/auth/load-client-config.js';
import { createSharedSchemaCache } from '../../kube/discovery/openapi.js';
import { SharedWatches } from '../../kube/informer/shared-watches.js';

/** Caches the process's cluster clients, so that tenants and reloads of the config share their connections. */
export class ClusterClients {
  private readonly documents = createSharedSchemaCache();
  private readonly opened = new Map<string, ClusterClient>();
  private readonly watches = new WeakMap<ClusterClient, SharedWatches>();

  /** The signal closes every client. */
  constructor(private readonly shared: Pick<ClusterConnectOptions, 'env' | 'signal'>) {}

  /** Returns the cached client, or a new one if the kubeconfig has changed. Throws a `KubeconfigError`. */
  async open(options: Omit<ClusterConnectOptions, 'env' | 'signal'>): Promise<ClusterClient> {
    const all = { ...options, ...this.shared };
    const key = JSON.stringify([options, await loadClientConfig(all)]);
    const client = this.opened.get(key) ?? new ClusterClient(await connect(all), this.documents);
    this.opened.set(key, client);
    return client;
  }

  watchesOf(client: ClusterClient): SharedWatches {
    const watches = this.watches.get(client) ?? new SharedWatches(client.cluster);
    this.watches.set(client, watches);
    return watches;
  }

  closeAllBut(used: ReadonlySet<ClusterClient>): void {
    for (const [key, client] of this.opened) {
      if (used.has(client)) continue;
      client.cluster.close();
      this.opened.delete(key);
    }
  }
}
