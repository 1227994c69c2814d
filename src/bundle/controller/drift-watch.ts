import type { WorkQueue } from '../../queue/queue.js';
import type { SubQueue } from '../../queue/sub-queue.js';
import { liveObjectTransform } from '../../converge/decide/cached-form.js';
import { plainNameOf } from '../../converge/names.js';
import { currentNameOf } from '../../converge/record/record.js';
import { targetKey } from '../../converge/target.js';
import { factsOf } from '../../kinds/catalog.js';
import { onAbort } from '../../kube/abort.js';
import { explainError } from '../../kube/errors.js';
import { Informer } from '../../kube/informer/informer.js';
import { apiVersionOf, keyOf, type KubeObject, type Resource } from '../../kube/object.js';
import type { Applier } from '../apply/applier.js';
import type { BundleRun } from '../bundle.js';
import { BUNDLE_LABEL } from '../ownership-marks.js';
import { describeObject, type ResolvedManifest } from '../apply/resolve-manifests.js';
import { objectOutcomeOf } from '../apply/results.js';
import { isBlockedOrFailed } from '../apply/waiting.js';
import type { BundleReports } from './bundle-reports.js';

/** After this many failed repairs in a row, which takes a few seconds, the object is reported as stuck. */
const PERSISTENT_FAILURES = 6;

/** The result of applying a bundle, which the drift watch needs to repair its objects. */
export interface AppliedBundle {
  readonly run: BundleRun;
  readonly manifests: readonly ResolvedManifest[];
  readonly applier: Applier;
}

export interface DriftWatchOptions {
  readonly queue: WorkQueue;
  readonly reports: BundleReports;
  readonly watchTimeoutMs?: number | undefined;
  /** Throws if the cluster was replaced. A new cluster needs a full run in stages, not single repairs. */
  readonly beforeList: () => Promise<void>;
  /** Called when an object that was blocked or refused has been applied. */
  readonly onUnblocked: () => void;
}

const kindKey = (resource: Resource): string => `${apiVersionOf(resource)}/${resource.plural}`;

/** Watches a bundle's objects between two runs, and converges an object again whenever it changes. */
export class DriftWatch {
  private readonly stopping = new AbortController();
  private readonly manifests: ReadonlyMap<string, ResolvedManifest>;
  private readonly informers = new Map<string, Informer>();
  private readonly blockedKeys = new Set<string>();
  private readonly subQueue: SubQueue;
  private readonly stopListening: () => void;

  constructor(
    private readonly applied: AppliedBundle,
    private readonly options: DriftWatchOptions,
  ) {
    const { run, manifests } = applied;
    this.manifests = new Map(manifests.map((manifest) => [manifest.key, manifest]));
    this.stopListening = onAbort([run.signal], (reason) => this.stopping.abort(reason));
    this.subQueue = options.queue.subQueue({
      name: run.bundle.id.name,
      work: async (key) => this.repair(key),
      groupOf: () => '',
      onError: (key, error, failures) => this.onRepairError(key, error, failures),
      signal: this.stopping.signal,
    });
    for (const { resource } of manifests) if (!this.informers.has(kindKey(resource))) this.watch(resource);
  }

  /** Resolves when no repair is running. */
  async stop(): Promise<void> {
    this.stopListening();
    this.stopping.abort();
    await this.subQueue.drained();
  }

  private watch(resource: Resource): void {
    const { run, manifests } = this.applied;
    const { reports, watchTimeoutMs, beforeList } = this.options;
    const keyFor = (live: KubeObject): string =>
      targetKey(resource, { ...live.metadata, name: plainNameOf(live, factsOf(resource).maxNameLength) });
    let hasListed = false;
    const informer = new Informer({
      cluster: run.bundle.client.cluster,
      resource,
      watchTimeoutMs,
      beforeList,
      transform: liveObjectTransform(),
      labelSelector: `${BUNDLE_LABEL}=${run.bundle.id.name}`,
      onChange: ({ before, after, via }) => {
        const live = after ?? before;
        if (live && (hasListed || via === 'watch') && this.manifests.has(keyFor(live))) this.subQueue.add(keyFor(live));
      },
      onState: (state) => {
        if (state.phase === 'failing') reports.observer.failed(explainError(state.error));
        if (state.phase !== 'watching' || hasListed) return;
        hasListed = true;
        // The initial list does not show objects that were deleted since the run, so check every manifest.
        for (const manifest of manifests)
          if (kindKey(manifest.resource) === kindKey(resource)) this.subQueue.add(manifest.key);
      },
    });
    this.informers.set(kindKey(resource), informer);
    informer.start(this.stopping.signal);
  }

  private cachedObjectOf(manifest: ResolvedManifest): KubeObject | undefined {
    const name = currentNameOf(this.applied.run.context.record.state, manifest);
    return this.informers.get(kindKey(manifest.resource))?.get(keyOf({ ...manifest.name, name }));
  }

  private onRepairError(key: string, error: unknown, failures: number): void {
    const { reports } = this.options;
    reports.observer.failed(explainError(error), key);
    const manifest = this.manifests.get(key);
    if (manifest && failures === PERSISTENT_FAILURES)
      void reports.reportRepairFailed(manifest, this.cachedObjectOf(manifest), error);
  }

  private async repair(key: string): Promise<{ requeueAfterMs?: number } | undefined> {
    const { run, applier } = this.applied;
    const { backoff } = run.context;
    const { reports, onUnblocked } = this.options;
    const manifest = this.manifests.get(key);
    const cache = manifest && this.informers.get(kindKey(manifest.resource));
    if (!manifest || !cache) return undefined;
    const pauseMs = backoff.driftLoop(key)?.pauseMs ?? 0;
    if (pauseMs > 0 && !this.cachedObjectOf(manifest)) {
      reports.observer.warned(
        `${describeObject(manifest.resource.kind, manifest.name)} is deleted again and again; corrections are slowed down; stop what deletes it, or remove it from the manifests`,
      );
      return { requeueAfterMs: pauseMs };
    }
    const outcome = await applier.repair(manifest, cache);
    const newProblems = [...outcome.newProblems, ...(await reports.reportRepairProblems(manifest, outcome))];
    const entry = objectOutcomeOf(run.bundle, manifest, { ...outcome, newProblems });
    reports.observer.converged(entry);
    if (isBlockedOrFailed(outcome)) {
      this.blockedKeys.add(key);
      return { requeueAfterMs: outcome.requeueAfterMs ?? (outcome.live ? undefined : backoff.noteRefusal(key, true)) };
    }
    if (outcome.change?.action === 'create') backoff.noteCorrection(key);
    if (outcome.change && outcome.waiting === undefined) await reports.reportCorrection(entry);
    if (this.blockedKeys.delete(key)) onUnblocked();
    return { requeueAfterMs: outcome.requeueAfterMs };
  }
}
