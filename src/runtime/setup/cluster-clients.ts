import { ClusterClient } from '../../converge/cluster-client.js';
import { connect, type ConnectOptions } from '../../kube/client/connect.js';
import { locate } from '../../kube/auth/locate.js';
import { sharedDocuments } from '../../kube/discovery/openapi.js';
import { SharedWatches } from '../../kube/informer/shared-watches.js';

/** The clusters of a process. Each is opened once, so tenants and readings of the config share it. */
export class ClusterClients {
  private readonly documents = sharedDocuments();
  private readonly opened = new Map<string, ClusterClient>();
  private readonly watches = new WeakMap<ClusterClient, SharedWatches>();

  /** The signal closes them all. */
  constructor(private readonly shared: Pick<ConnectOptions, 'env' | 'signal'>) {}

  /** A kubeconfig that has changed since gives another site. Throws `KubeconfigError`. */
  async open(options: Omit<ConnectOptions, 'env' | 'signal'>): Promise<ClusterClient> {
    const all = { ...options, ...this.shared };
    const key = JSON.stringify([options, await locate(all)]);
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
