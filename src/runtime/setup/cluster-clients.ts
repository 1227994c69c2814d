import { Site } from '../../converge/cluster-client.js';
import { connect, type ConnectOptions } from '../../kube/client/connect.js';
import { locate } from '../../kube/auth/locate.js';
import { sharedDocuments } from '../../kube/discovery/openapi.js';
import { SharedWatches } from '../../kube/informer/shared-watches.js';

/** The clusters of a process. Each is opened once, so tenants and readings of the config share it. */
export class Sites {
  private readonly documents = sharedDocuments();
  private readonly opened = new Map<string, Site>();
  private readonly watches = new WeakMap<Site, SharedWatches>();

  /** The signal closes them all. */
  constructor(private readonly shared: Pick<ConnectOptions, 'env' | 'signal'>) {}

  /** A kubeconfig that has changed since gives another site. Throws `KubeconfigError`. */
  async open(options: Omit<ConnectOptions, 'env' | 'signal'>): Promise<Site> {
    const all = { ...options, ...this.shared };
    const key = JSON.stringify([options, await locate(all)]);
    const site = this.opened.get(key) ?? new Site(await connect(all), this.documents);
    this.opened.set(key, site);
    return site;
  }

  watchesOf(site: Site): SharedWatches {
    const watches = this.watches.get(site) ?? new SharedWatches(site.cluster);
    this.watches.set(site, watches);
    return watches;
  }

  closeAllBut(used: ReadonlySet<Site>): void {
    for (const [key, site] of this.opened) {
      if (used.has(site)) continue;
      site.cluster.close();
      this.opened.delete(key);
    }
  }
}
