import type { Cluster, ObjectSelection } from '../client/cluster.js';
import { ConnectionError } from '../errors.js';
import { resourceName, type Resource } from '../object.js';
import type { WatchEvent, WatchHandlers } from '../client/watch.js';

const WATCH_TIMEOUT_MS = 60_000;

/** The cluster, resource and selectors of a watch. */
export interface WatchTarget extends ObjectSelection {
  readonly cluster: Cluster;
  readonly resource: Resource;
  /** The duration of one watch request. A dead connection goes unnoticed for about this long. */
  readonly watchTimeoutMs?: number | undefined;
}

/** Delivers every event after a resourceVersion. It ends only by throwing, and the caller must then list again. */
export type WatchStream = (version: string, handlers: WatchHandlers) => Promise<never>;

/**
 * Creates a watch stream with its own connection. It resumes a watch only if that watch lasted until its timeout. After
 * any other end, the server may have been wiped or restored, and a watch from a future resourceVersion would hang.
 */
export function dedicatedWatch(target: WatchTarget, signal: AbortSignal): WatchStream {
  const { cluster, resource, watchTimeoutMs = WATCH_TIMEOUT_MS } = target;
  const { namespace, labelSelector, fieldSelector, metadataOnly } = target;
  const timeoutSeconds = Math.max(1, Math.round(watchTimeoutMs / 1000));
  return async (version, handlers) => {
    let resourceVersion = version;
    const onEvent = (event: WatchEvent): void => {
      resourceVersion = event.object.metadata.resourceVersion ?? '';
      handlers.onEvent(event);
    };
    for (;;) {
      const sentAtMs = performance.now();
      await cluster.watch(resource, {
        namespace,
        labelSelector,
        fieldSelector,
        metadataOnly,
        resourceVersion,
        timeoutSeconds,
        signal,
        onOpen: handlers.onOpen,
        onEvent,
      });
      if (performance.now() - sentAtMs < timeoutSeconds * 1000 * 0.95) {
        throw new ConnectionError(cluster, 'ECONNRESET', `the watch of ${resourceName(resource)} ended early`);
      }
    }
  };
}
