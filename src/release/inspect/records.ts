// What the syncer has stored on the host about a release's tenant. It can be read while nothing of the release runs.
import * as z from 'zod';
import { bundleRecordName } from '../../bundle/controller/history.js';
import { BLOCKING_STATES, countBlockedObjects } from '../../converge/decide/problems.js';
import { objectKeyOf, type RecordState } from '../../converge/record/record.js';
import { RecordStore } from '../../converge/record/store.js';
import { recordName } from '../../mirror/mapping/names.js';
import type { Release } from '../release.js';
import type { TenantOutline } from './config-secret.js';

export const problemCountsSchema = z.object({
  blocked: z.int().describe('The objects that are blocked, refused, in conflict, stuck or held by the brake.'),
  warnings: z.int().describe('The other objects about which the syncer has reported something.'),
  failedBundles: z.int().describe('The bundles whose last run did not succeed, or whose drift is not repaired.'),
});

export type ProblemCounts = z.output<typeof problemCountsSchema>;

export interface TenantRecord {
  /** Undefined for the record of the mirror. */
  readonly bundle?: NonNullable<TenantOutline['bundles']>[number];
  readonly state: RecordState;
}

/** Reads the records of the mirror and of each bundle. One that does not exist yet is empty. */
export async function readRecords({ host, namespace }: Release, tenant: TenantOutline): Promise<TenantRecord[]> {
  const records = [undefined, ...(tenant.bundles ?? [])].map(async (bundle) => {
    const name = bundle ? bundleRecordName(tenant, bundle) : recordName({ ...tenant, hostNamespace: namespace }).name;
    const store = new RecordStore(host, { namespace, name });
    await store.load();
    return { bundle, state: store.state };
  });
  return Promise.all(records);
}

function countObjectsWithWarningsOnly({ verdicts }: RecordState): number {
  const entries = Object.entries(verdicts);
  const keys = new Set(entries.map(([key]) => objectKeyOf(key)));
  for (const [key, problems] of entries)
    if (problems.some(({ state }) => BLOCKING_STATES.has(state))) keys.delete(objectKeyOf(key));
  return keys.size;
}

function hasFailed({ bundle, state: { runs } }: TenantRecord): boolean {
  if (!runs || bundle?.suspend) return false;
  return runs.repairError !== undefined || (runs.history[0]?.result ?? 'succeeded') !== 'succeeded';
}

export function countProblems(records: readonly TenantRecord[]): ProblemCounts {
  const sum = (count: (state: RecordState) => number): number =>
    records.reduce((total, { state }) => total + count(state), 0);
  return {
    blocked: sum(countBlockedObjects),
    warnings: sum(countObjectsWithWarningsOnly),
    failedBundles: records.filter(hasFailed).length,
  };
}

/** Why the deletion brake is set, as far as the syncer has recorded it. */
export function recordedBrakeOf(records: readonly TenantRecord[]): string | undefined {
  const state = records.find(({ bundle }) => !bundle)?.state;
  return state?.brake?.is === 'set' ? state.brake.reason : state?.hostRollbackReason;
}

export function recordedSnapshotOf(
  records: readonly TenantRecord[],
): { id: string; createdAt: string; unreadVolumeCount: number } | undefined {
  const snapshot = records.find(({ bundle }) => !bundle)?.state.snapshot;
  return snapshot && { id: snapshot.id, createdAt: snapshot.createdAt, unreadVolumeCount: snapshot.unreadVolumeCount };
}
