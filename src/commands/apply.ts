import PQueue from 'p-queue';
import type { Bundle, BundleRun } from '../bundle/bundle.js';
import { unmatchedIgnoreFields } from '../bundle/apply/ignore-rules.js';
import { listFields } from '../converge/decide/problems.js';
import { anyOwnerByMarks, recordNameOf } from '../bundle/ownership-marks.js';
import { describeObject } from '../bundle/apply/resolve-manifests.js';
import { runBundle } from '../bundle/apply/run.js';
import { systemClock } from '../queue/clock.js';
import { BackoffTracker } from '../converge/backoff-tracker.js';
import type { Observer } from '../converge/observer.js';
import { RecordStore } from '../converge/record/store.js';
import { helmReleaseOf } from '../kinds/installers.js';
import { explainError } from '../kube/errors.js';
import { keyOf } from '../kube/object.js';
import { Report, type OutcomeListener } from '../runtime/report.js';
import { CONCURRENCY, readInput, type InputOptions, type ManifestInput } from './manifest-input.js';

export interface ApplyOptions
  extends InputOptions, Pick<Bundle, 'prune' | 'wait' | 'timeoutMs' | 'rollOnConfigChange'>, Pick<BundleRun, 'onWait'> {
  readonly name: string;
  readonly adopt: boolean;
  readonly allowEmpty: boolean;
  readonly mode: 'plan' | 'execute';
  /** Whether blocked objects are tried again. Refused writes are always sent again. */
  readonly retry: boolean;
  readonly onEntry?: OutcomeListener;
}

/** Warns once for each Helm release that has objects which this run is about to adopt. */
async function warnOfHelmReleases(
  { client, manifests }: ManifestInput,
  limit: BundleRun['limit'],
  observer: Observer,
): Promise<void> {
  // An object that cannot be read is reported by the run itself.
  const objects = await Promise.all(
    manifests.map(async ({ resource, name }) =>
      limit(async () => client.cluster.get(resource, name).catch(() => undefined)),
    ),
  );
  const byRelease = new Map<string, string[]>();
  for (const live of objects) {
    const release = live && anyOwnerByMarks(live).is === 'unmarked' ? helmReleaseOf(live) : undefined;
    if (live && release)
      byRelease.set(keyOf(release), [
        ...(byRelease.get(keyOf(release)) ?? []),
        describeObject(live.kind, live.metadata),
      ]);
  }
  for (const [release, names] of byRelease) {
    observer.warned(
      `the Helm release ${release} owns ${listFields(names)}; after --adopt, helm upgrade can fail with a conflict. To change immutable fields and keep using Helm, use vcsync replace instead`,
    );
  }
}

/** Runs one bundle once. Invalid input throws an `InputError` before anything is written. */
export async function applyOnce(options: ApplyOptions): Promise<Report> {
  const { name, mode, prune, wait, timeoutMs, rollOnConfigChange, onWait, signal } = options;
  const report = new Report(options.onEntry);
  const observer = report.observer();
  const emptySources = options.allowEmpty ? 'allAllowed' : prune ? 'noneAllowed' : 'someAllowed';
  const input = await readInput(options, { name, emptySources }, observer);
  const { client, id, rules, manifests } = input;
  const ignoreFields = rules.ignoreFields ?? [];
  for (const index of unmatchedIgnoreFields(ignoreFields, manifests))
    observer.warned(`ignoreFields[${index}] matches none of the manifests`);

  const record = new RecordStore(client.cluster, recordNameOf(id));
  const queue = new PQueue({ concurrency: CONCURRENCY });
  const run: BundleRun = {
    bundle: {
      id,
      client,
      rules,
      prune,
      wait,
      timeoutMs,
      rollOnConfigChange,
      adopt: options.adopt ? 'always' : 'never',
      onDrift: 'revert',
      ignoreRules: { ignoreFields, enforcesReplicas: true, staysDeleted: () => false },
    },
    context: { mode, record, backoff: new BackoffTracker(systemClock), retry: options.retry ? 'all' : 'refused' },
    limit: async (task) => queue.add(task),
    observer,
    onWait,
    signal,
  };
  try {
    await record.load();
    if (options.adopt) await warnOfHelmReleases(input, run.limit, observer);
    await runBundle(run, manifests);
  } catch (error) {
    observer.failed(signal.aborted ? 'interrupted; run it again to finish' : explainError(error));
  }
  return report;
}
