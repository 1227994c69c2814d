// Reads the records that a snapshot holds.
import { bundleRecordName } from '../../../bundle/controller/history.js';
import type { RecordState } from '../../../converge/record/record.js';
import type { StoppedPod } from '../../../converge/record/stopped-pods.js';
import { decodeRecord } from '../../../converge/record/store.js';
import type { KubeObject } from '../../../kube/object.js';
import { recordName } from '../../../mirror/mapping/names.js';
import type { RestoreInput } from './input.js';

/** The name of each bundle's record is this text, followed by the bundle's name. */
export const bundleRecordPrefix = (tenant: string): string => bundleRecordName({ name: tenant }, { name: '' });

const decode = (secret: KubeObject): RecordState =>
  decodeRecord(secret, `the Secret ${secret.metadata.name} in the snapshot`).state;

export function storedTenantRecord({ manifest, releaseState }: RestoreInput): RecordState | undefined {
  const { name } = recordName({ name: manifest.tenant, hostNamespace: manifest.release.namespace });
  const secret = releaseState.records.find(({ metadata }) => metadata.name === name);
  return secret && decode(secret);
}

/** By the bundle's name. */
export function storedBundleRecords({ manifest, releaseState }: RestoreInput): Map<string, RecordState> {
  const prefix = bundleRecordPrefix(manifest.tenant);
  const secrets = releaseState.records.filter(({ metadata }) => metadata.name.startsWith(prefix));
  return new Map(secrets.map((secret) => [secret.metadata.name.slice(prefix.length), decode(secret)]));
}

/** What became of the Pods that were stopped for a quiesced snapshot, by their UIDs. */
export function stoppedPodsOf(restore: RestoreInput): Readonly<Record<string, StoppedPod>> {
  return storedTenantRecord(restore)?.sleep?.pods ?? {};
}
