import type { Cluster, Selection } from '../client/cluster.js';
import { ConnectionError } from '../errors.js';
import { resourceName, type Resource } from '../object.js';
import type { WatchEvent, WatchHandlers } from '../client/watch.js';

const WATCH_TIMEOUT_MS = 60_000;

/** What to watch, and where. */
export interface Watched extends Selection {
  readonly cluster: Cluster;
  readonly resource: Resource;
  /** How long one watch request lasts, and so about how long a mute connection goes unseen. */
  readonly watchTimeoutMs?: number | undefined;
}

/** Delivers every event after a version. It ends only by a throw, after which its caller must list again. */
export type Feed = (version: string, handlers: WatchHandlers) => Promise<never>;

/**
 * A feed on a connection of its own. Only a watch that ran its full time is resumed. After anything else the server may
 * have been wiped or restored, and a watch from a version in its future just hangs.
 */
export function ownFeed(watched: Watched, signal: AbortSignal): Feed {
  const { cluster, resource, watchTimeoutMs = WATCH_TIMEOUT_MS } = watched;
  const { namespace, labelSelector, fieldSelector, metadataOnly } = watched;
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
