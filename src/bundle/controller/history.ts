import type { BundleConfig } from '../../config/bundle-schema.js';
import type { TenantConfig } from '../../config/schema.js';
import type { ObjectOutcome } from '../../converge/observer.js';
import type { RecordState } from '../../converge/record/record.js';
import type { Correction, RunChange, RunEntry, Runs } from '../../converge/record/runs.js';
import { RecordStore } from '../../converge/record/store.js';
import type { Cluster } from '../../kube/client/cluster.js';
import { describeObject } from '../apply/resolve-manifests.js';

const MAX_RECENT_CORRECTIONS = 10;
const MAX_CORRECTION_FIELDS = 10;
const MAX_TEXT_LENGTH = 200;
const MAX_CHANGES = 20;
const MAX_CHANGE_FIELDS = 3;
const WRITERS_PREFIX = ' changed by ';

export type FinishedRun = Omit<RunEntry, 'number' | 'count' | 'lastAt' | 'corrections'>;

/** This name is a stored format. */
export function bundleRecordName(tenant: Pick<TenantConfig, 'name'>, bundle: Pick<BundleConfig, 'name'>): string {
  return `vcsync.tenant.${tenant.name}.bundle.${bundle.name}`;
}

/** A bundle's record is stored on the host, where the tenant cannot edit it. */
export function bundleRecord(
  host: Cluster,
  tenant: TenantConfig,
  bundle: BundleConfig,
  onBatchError?: (error: unknown) => void,
): RecordStore {
  return new RecordStore(
    host,
    { namespace: tenant.hostNamespace, name: bundleRecordName(tenant, bundle) },
    onBatchError,
    'keepState',
  );
}

export function runsOf({ runs }: RecordState, { historyLimit }: BundleConfig): Runs {
  return { asked: 0, answered: 0, history: [], ...runs, limit: historyLimit };
}

export async function editRuns(record: RecordStore, bundle: BundleConfig, edit: (runs: Runs) => Runs): Promise<void> {
  await record.update((draft) => {
    draft.runs = edit(runsOf(draft, bundle));
  });
}

/** Whether a run ended in the same way as the newest history entry, and so can share that entry. */
export function repeatsLastRun(last: RunEntry | undefined, finished: FinishedRun): boolean {
  const isIdleResync = ({ reasons, changed }: FinishedRun): boolean => reasons.join() === 'resync' && changed === 0;
  // The same cause can have different numbers each time, as in git's "after 3 ms".
  const withoutNumbers = ({ cause }: FinishedRun): string | undefined => cause?.replace(/\d+/g, '');
  if (!last || (['result', 'revision', 'spec'] as const).some((key) => last[key] !== finished[key])) return false;
  if (withoutNumbers(last) !== withoutNumbers(finished)) return false;
  return finished.result !== 'succeeded' || (isIdleResync(last) && isIdleResync(finished));
}

/** Keeps one entry for each object, up to the limit. Replaces and deletes come first, because they can lose data. */
function limitChanges(changes: readonly RunChange[]): RunChange[] | undefined {
  const rank = ({ action }: RunChange): number => (action === 'replace' || action === 'delete' ? 0 : 1);
  const byObject = new Map<string, RunChange>();
  for (const change of changes.toSorted((a, b) => rank(a) - rank(b)))
    if (byObject.size < MAX_CHANGES && !byObject.has(change.object)) byObject.set(change.object, change);
  return byObject.size > 0 ? [...byObject.values()] : undefined;
}

/** Describes what a run wrote, for the history, with names and paths but no values. */
export function changesOf(entries: readonly ObjectOutcome[]): RunChange[] | undefined {
  return limitChanges(
    entries.flatMap(({ kind, source, outcome: { change } }) => {
      if (!change) return [];
      const fields = change.fields.slice(0, MAX_CHANGE_FIELDS).map((field) => field.slice(0, MAX_TEXT_LENGTH));
      return { object: describeObject(kind, source), action: change.action, strategy: change.strategy, fields };
    }),
  );
}

export function withRun(runs: Runs, finished: FinishedRun): Runs {
  const [last, ...older] = runs.history;
  if (last && repeatsLastRun(last, finished)) {
    const counted = { ...last, count: last.count + 1, changed: last.changed + finished.changed, lastAt: finished.at };
    const changes = limitChanges([...(finished.changes ?? []), ...(last.changes ?? [])]);
    const { cause, skippedHooks } = finished;
    return { ...runs, history: [{ ...counted, cause, changes, skippedHooks }, ...older] };
  }
  return { ...runs, history: [{ number: (last?.number ?? 0) + 1, ...finished, count: 1 }, ...runs.history] };
}

/** Describes a correction for the history, with names and paths but no values. Undefined if nothing was written. */
export function correctionOf({ kind, source, outcome: { change } }: ObjectOutcome): Correction | undefined {
  if (!change) return undefined;
  const fields = change.fields.slice(0, MAX_CORRECTION_FIELDS).map((field) => field.slice(0, MAX_TEXT_LENGTH));
  const writer = change.drift?.split(WRITERS_PREFIX).at(-1)?.slice(0, MAX_TEXT_LENGTH);
  return { object: describeObject(kind, source), action: change.action, fields, writer };
}

export function withCorrection(runs: Runs, correction: Correction, at: string): Runs {
  const [last, ...older] = runs.history;
  if (!last) return runs;
  const { count = 0, recent = [] } = last.corrections ?? {};
  const earlier = recent.find(({ object }) => object === correction.object);
  const newest = { ...correction, count: (earlier?.count ?? 0) + 1 };
  const kept = [newest, ...recent.filter((one) => one !== earlier)].slice(0, MAX_RECENT_CORRECTIONS);
  return { ...runs, history: [{ ...last, corrections: { count: count + 1, lastAt: at, recent: kept } }, ...older] };
}
