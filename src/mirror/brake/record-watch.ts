import { backoffMs } from '../../queue/backoff.js';
import { SECRETS, type RecordStore } from '../../converge/record/store.js';
import { stableJson } from '../../json/text.js';
import { pause } from '../../kube/abort.js';
import { Informer } from '../../kube/informer/informer.js';
import type { ClusterConnection } from '../cache/cluster-connection.js';

const READ_RETRY = { baseMs: 250, capMs: 30_000 };

export interface RecordWatchOptions {
  readonly host: ClusterConnection;
  readonly signal: AbortSignal;
  /** Called when the state of the brake in the record may have changed. */
  readonly onBrakeChange: () => void;
  readonly onError: (error: unknown) => void;
}

/** Watches the record, because `vcsync resume` runs in another process and releases the brake by writing to it. */
export function watchRecord(record: RecordStore, { host, signal, onBrakeChange, onError }: RecordWatchOptions): void {
  const brakeState = (): string => {
    const { brake, identity, resumedAt } = record.state;
    return stableJson({ brake, identity, resumedAt });
  };
  let lastReported = brakeState();
  let changes = 0;
  const handleChange = async (version: string | undefined): Promise<void> => {
    const change = ++changes;
    const isOtherVersion = record.isOtherVersion(version);
    for (let failures = 1; isOtherVersion; failures++) {
      try {
        await record.refresh();
        break;
      } catch (error) {
        onError(error);
        await pause(backoffMs(failures, READ_RETRY), signal).catch(() => undefined);
        if (signal.aborted || change !== changes) return;
      }
    }
    // After a conflict, one of our own writes may have read the new state before the watch showed it.
    if (!isOtherVersion && brakeState() === lastReported) return;
    lastReported = brakeState();
    onBrakeChange();
  };
  new Informer({
    cluster: host.client.cluster,
    resource: SECRETS,
    watchTimeoutMs: host.watchTimeoutMs,
    metadataOnly: true,
    namespace: record.name.namespace,
    fieldSelector: `metadata.name=${record.name.name}`,
    onChange: ({ after }) => void handleChange(after?.metadata.resourceVersion),
  }).start(signal);
}
