import PQueue from 'p-queue';
import { resolveManifests, type ResolvedManifest } from '../../bundle/apply/resolve-manifests.js';
import { runBundle } from '../../bundle/apply/run.js';
import type { BundleRun } from '../../bundle/bundle.js';
import { RunSummarizer } from '../../bundle/controller/run-summarizer.js';
import { InputProblemCollector } from '../../bundle/manifest/input-problems.js';
import { operatorBundleId } from '../../bundle/ownership-marks.js';
import type { BackoffTracker } from '../../converge/backoff-tracker.js';
import type { ClusterClient } from '../../converge/cluster-client.js';
import type { ConvergeContext } from '../../converge/context.js';
import type { ObjectOutcome, Observer } from '../../converge/observer.js';
import type { RecordStore } from '../../converge/record/store.js';
import { explainError } from '../../kube/errors.js';
import type { KubeObject } from '../../kube/object.js';
import type { Release } from '../../release/release.js';
import { FaultError } from '../fault.js';

const CONCURRENCY = 8;
/** How long a run waits for a terminating object to go. The Tenant is then reported, and retried. */
const WAIT_TIMEOUT_MS = 10_000;
const SILENT: Observer = { converged: () => undefined, failed: () => undefined, warned: () => undefined };

export interface ReleaseBundleOptions {
  readonly release: Release;
  readonly client: ClusterClient;
  readonly record: RecordStore;
  readonly backoff: BackoffTracker;
  readonly observer: Observer;
}

export interface RunOptions extends Pick<ConvergeContext, 'mode' | 'retry'> {
  readonly adopts: boolean;
}

export interface RunResult {
  /** Why the run did not succeed. */
  readonly cause: string | undefined;
  readonly changes: readonly ObjectOutcome[];
  /** When a correction that was held back is due. */
  readonly requeueAfterMs: number | undefined;
}

/** The engine's advice names a flag or a replace rule, and a Tenant has neither. */
function withOwnAdvice(cause: string): string {
  return cause
    .replace(', or adopt it with --adopt', '')
    .replace(/no rule says what to do\..*/, 'the operator replaces no object, so take the change back');
}

/** The objects of one release as a bundle, which the engine plans, applies and prunes like any other. */
export class ReleaseBundle {
  constructor(private readonly options: ReleaseBundleOptions) {}

  async resolve(objects: readonly KubeObject[]): Promise<ResolvedManifest[]> {
    const { release, client } = this.options;
    const inputProblems = new InputProblemCollector(() => undefined);
    const manifests = await resolveManifests(
      objects.map((object) => ({ object, positionOf: () => ({ file: 'the chart' }) })),
      { client, id: operatorBundleId(release), namespace: release.namespace, validate: 'strict' },
      inputProblems,
    );
    try {
      inputProblems.throwSummary();
    } catch (error) {
      throw new FaultError('InvalidValues', explainError(error));
    }
    return manifests;
  }

  /** Objects of the bundle that are not among the manifests are deleted. */
  async run(manifests: readonly ResolvedManifest[], { mode, retry, adopts }: RunOptions): Promise<RunResult> {
    const { release, client, record, backoff, observer } = this.options;
    const summarizer = new RunSummarizer(mode === 'plan' ? SILENT : observer);
    const queue = new PQueue({ concurrency: CONCURRENCY });
    const run: BundleRun = {
      bundle: {
        id: operatorBundleId(release),
        client,
        // No rule allows a replace, so a changed immutable field blocks its object.
        rules: { replaceRules: [], immutableFields: [] },
        adopt: adopts ? 'always' : 'never',
        onDrift: 'revert',
        prune: true,
        // The syncer reloads its config, and an adoption must change no Pod template.
        rollOnConfigChange: false,
        wait: false,
        timeoutMs: WAIT_TIMEOUT_MS,
      },
      context: { mode, record, backoff, retry },
      observer: summarizer,
      limit: async (task) => queue.add(task),
      onWait: () => undefined,
      signal: client.cluster.closed,
    };
    await record.load();
    const { results } = await runBundle(run, manifests);
    const { cause } = summarizer.summary;
    const delaysMs = results.all.flatMap(({ outcome }) => outcome.requeueAfterMs ?? []);
    return {
      cause: cause && withOwnAdvice(cause),
      changes: [...summarizer.changes.values()],
      requeueAfterMs: delaysMs.length > 0 ? Math.min(...delaysMs) : undefined,
    };
  }
}
