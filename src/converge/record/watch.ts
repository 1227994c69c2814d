import { pause } from '../../kube/abort.js';
import type { Cluster } from '../../kube/client/cluster.js';
import { explainError } from '../../kube/errors.js';
import { Informer } from '../../kube/informer/informer.js';
import { backoffMs } from '../../queue/backoff.js';
import { SECRETS, type RecordStore } from './store.js';

const READ_RETRY = { baseMs: 250, capMs: 30_000 };

/** What the health endpoints read of a watch. `subject` names what is watched, and in which cluster. */
export type WatchStatus = Pick<Informer, 'subject' | 'state'>;

export interface RecordWatchOptions {
  readonly cluster: Cluster;
  readonly watchTimeoutMs?: number | undefined;
  /** Names the record in health checks and errors, such as `its record`. */
  readonly description: string;
  /** Called after each change, when `record.state` is current. `wasReloaded` is false after this process's own write. */
  readonly onChange: (wasReloaded: boolean) => void;
  readonly onError: (error: unknown) => void;
  readonly signal: AbortSignal;
}

/** Keeps a record current until the signal aborts. `vcsync resume`, `trigger` and `sync` write it from other processes. */
export function watchRecord(record: RecordStore, options: RecordWatchOptions): WatchStatus {
  const { cluster, watchTimeoutMs, description, onChange, onError, signal } = options;
  const subject = `${description} in ${cluster.label}`;
  let changeCount = 0;
  const handleChange = async (version: string | undefined): Promise<void> => {
    const change = ++changeCount;
    const needsReload = record.isOtherVersion(version);
    for (let failures = 1; needsReload; failures++) {
      try {
        await record.refresh();
        break;
      } catch (error) {
        if (!signal.aborted) onError(error);
        await pause(backoffMs(failures, READ_RETRY), signal).catch(() => undefined);
        // A later change has its own retries.
        if (signal.aborted || change !== changeCount) return;
      }
    }
    onChange(needsReload);
  };
  const informer = new Informer({
    cluster,
    resource: SECRETS,
    watchTimeoutMs,
    metadataOnly: true,
    namespace: record.name.namespace,
    fieldSelector: `metadata.name=${record.name.name}`,
    onChange: ({ after }) => void handleChange(after?.metadata.resourceVersion),
    onState: (state) => {
      if (state.phase !== 'failing') return;
      onError(
        new Error(`no watch of ${subject}, so vcsync resume and trigger are not noticed: ${explainError(state.error)}`),
      );
    },
  });
  informer.start(signal);
  return {
    subject,
    get state() {
      return informer.state;
    },
  };
}
