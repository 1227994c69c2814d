import type { ClusterClient } from '../../converge/cluster-client.js';
import type { InformerOptions } from '../../kube/informer/informer.js';
import type { OlderView } from '../../kube/informer/revision-history.js';

/** A cluster's client, with the options for every informer on that cluster. */
export interface ClusterConnection extends Pick<InformerOptions, 'beforeList' | 'watches' | 'budget' | 'epoch'> {
  readonly client: ClusterClient;
  readonly watchTimeoutMs: number;
  /** Called when a list or a read of sources is older than a revision already seen. */
  readonly onOlderView?: (view: OlderView) => void;
}
