import { onAbort } from '../abort.js';
import type { Cluster, ObjectSelection } from '../client/cluster.js';
import { ConnectionError } from '../errors.js';
import { resourceName, type Resource } from '../object.js';
import type { WatchEvent, WatchHandlers } from '../client/watch.js';
import { olderView } from './revision-history.js';

const WATCH_TIMEOUT_MS = 60_000;
/** No cluster is restored in less time than this. */
const MAX_GAP_MS = 2_000;

/** The cluster, resource and selectors of a watch. */
export interface WatchTarget extends ObjectSelection {
  readonly cluster: Cluster;
  readonly resource: Resource;
  /** The duration of one watch request. A dead connection goes unnoticed for about this long. */
  readonly watchTimeoutMs?: number | undefined;
}

/** Delivers every event after a resourceVersion. It ends only by throwing, and the caller must then list again. */
export type WatchStream = (version: string, handlers: WatchHandlers) => Promise<never>;

/** Rejects unless the cluster's revision is at least `version`. It reads one object's metadata. */
async function requireRevision({ cluster, resource, namespace }: WatchTarget, version: string): Promise<void> {
  const { revision } = await cluster.listOne(resource, { namespace });
  if (olderView(resourceName(resource), version, revision)) throw new Error('the revision has gone back');
}

/**
 * Creates a watch stream with its own connection. It resumes a watch only if that watch lasted until its timeout. After
 * any other end, the server may have been wiped or restored, and a watch from a future resourceVersion would hang. That
 * can also happen in a long gap between two watches, so the cluster's revision is checked after such a gap.
 */
export function dedicatedWatch(target: WatchTarget, signal: AbortSignal): WatchStream {
  const { cluster, resource, watchTimeoutMs = WATCH_TIMEOUT_MS } = target;
  const { namespace, labelSelector, fieldSelector, metadataOnly } = target;
  const timeoutSeconds = Math.max(1, Math.round(watchTimeoutMs / 1000));
  const cannotResume = (why: string): Error =>
    new ConnectionError(cluster, 'ECONNRESET', `the watch of ${resourceName(resource)} ${why}`);
  return async (version, handlers) => {
    let resourceVersion = version;
    let endedAtMs = Infinity;
    const stream = new AbortController();
    const unlink = onAbort([signal], (reason) => stream.abort(reason));
    const onOpen = (): void => {
      if (performance.now() - endedAtMs > MAX_GAP_MS)
        requireRevision(target, resourceVersion).catch(() => stream.abort(cannotResume('may have missed a restore')));
      handlers.onOpen?.();
    };
    const onEvent = (event: WatchEvent): void => {
      resourceVersion = event.object.metadata.resourceVersion ?? '';
      handlers.onEvent(event);
    };
    try {
      for (;;) {
        const sentAtMs = performance.now();
        const selection = { namespace, labelSelector, fieldSelector, metadataOnly };
        await cluster.watch(resource, {
          resourceVersion,
          timeoutSeconds,
          signal: stream.signal,
          onOpen,
          onEvent,
          ...selection,
        });
        endedAtMs = performance.now();
        if (endedAtMs - sentAtMs < timeoutSeconds * 1000 * 0.95) throw cannotResume('ended early');
      }
    } finally {
      unlink();
    }
  };
}
