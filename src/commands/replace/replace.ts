import PQueue from 'p-queue';
import { inStages } from '../../bundle/apply/order.js';
import { describeObject, type ResolvedManifest } from '../../bundle/apply/resolve-manifests.js';
import { objectOutcomeOf } from '../../bundle/apply/results.js';
import { convergeAndWait, isBlockedOrFailed } from '../../bundle/apply/waiting.js';
import type { BundleRun } from '../../bundle/bundle.js';
import { HOOK_ANNOTATION } from '../../bundle/manifest/helm-hook.js';
import { BackoffTracker } from '../../converge/backoff-tracker.js';
import type { Observer } from '../../converge/observer.js';
import { unchangedOutcome, type Outcome } from '../../converge/outcome.js';
import { ApiError, explainError } from '../../kube/errors.js';
import { systemClock } from '../../queue/clock.js';
import { Report } from '../../runtime/report.js';
import { CONCURRENCY, readInput, type InputOptions, type ManifestInput } from '../manifest-input.js';
import { PreviousManifests } from './previous-manifests.js';
import { candidateOf, type Candidate, type FallbackRule, type TargetSettings } from './targets.js';

export interface ReplaceOptions extends InputOptions, Pick<BundleRun, 'onWait'> {
  readonly fallback: FallbackRule | undefined;
  readonly timeoutMs: number | undefined;
  readonly mode: 'plan' | 'execute';
  /** Called with the plan before the first write. */
  readonly onPlan: (plan: Report) => void;
}

interface Planned {
  readonly manifest: ResolvedManifest;
  /** Undefined for an object that does not exist. */
  readonly candidate: Candidate | undefined;
  readonly outcome: Outcome;
}

const isUnderWay = ({ record, target }: Candidate): boolean => target.key in record.state.replacing;

/** Whether a recorded replace has deleted the old object, so that it can only be finished. */
function isPastDelete({ record, target }: Candidate, { live }: Pick<Outcome, 'live'>): boolean {
  const retiring = record.state.replacing[target.key]?.retiring;
  const isIntact = !live?.metadata.deletionTimestamp && retiring?.some(({ uid }) => uid === live?.metadata.uid);
  return retiring !== undefined && !isIntact;
}

/** One run of `vcsync replace`. It plans every object before it replaces any. */
class ReplaceRun {
  private readonly settings: TargetSettings;
  private readonly manifests: readonly ResolvedManifest[];

  constructor(
    private readonly options: ReplaceOptions,
    private readonly input: ManifestInput,
    private readonly observer: Observer,
  ) {
    const { client, id, rules, manifests } = input;
    const previous = new PreviousManifests(client.cluster, (message) => observer.warned(message), options.signal);
    this.settings = { client, namespace: id.namespace, rules, fallback: options.fallback, previous };
    // A hook is not a part of the release. Helm deletes it and creates it again by itself.
    this.manifests = inStages(manifests.filter(({ object }) => !object.metadata.annotations?.[HOOK_ANNOTATION])).flat();
  }

  async run(): Promise<void> {
    const planned = await this.planAll();
    if (planned.length > 0 && planned.every(({ candidate }) => !candidate))
      this.observer.warned(
        'none of the objects exists, so there is nothing to replace; check --namespace and --context',
      );
    if (this.options.mode === 'plan') {
      for (const { manifest, outcome } of planned) this.report(this.observer, manifest, outcome);
      return;
    }
    const resumes = planned.some(({ candidate, outcome }) => candidate && isPastDelete(candidate, outcome));
    // A resumed replace creates the recorded object. The manifest may have changed since, so everything is planned again.
    if ((await this.executeAll(planned)) && resumes) await this.executeAll(await this.planAll());
  }

  private async planAll(): Promise<Planned[]> {
    const plan = async (manifest: ResolvedManifest): Promise<Planned> => {
      const candidate = await candidateOf(manifest, this.settings);
      const outcome = candidate ? await this.converge(candidate, 'plan') : unchangedOutcome(manifest.name.name);
      return { manifest, candidate, outcome };
    };
    const queue = new PQueue({ concurrency: CONCURRENCY });
    try {
      return await queue.addAll(
        this.manifests.map((manifest) => async () => withObjectInErrors(manifest, plan(manifest))),
      );
    } finally {
      queue.clear();
    }
  }

  private async executeAll(planned: readonly Planned[]): Promise<boolean> {
    try {
      return await this.executeInOrder(planned);
    } finally {
      for (const { manifest } of planned.filter(({ candidate }) => candidate && isUnderWay(candidate))) {
        const about = describeObject(manifest.resource.kind, manifest.name);
        this.observer.warned(`the replace of ${about} is not finished; run the same command again to finish it`);
      }
    }
  }

  /** Replaces one object at a time, and deletes nothing more after a failure. Returns whether all succeeded. */
  private async executeInOrder(planned: readonly Planned[]): Promise<boolean> {
    let mayDelete = !planned.some(({ outcome }) => isBlockedOrFailed(outcome));
    if (mayDelete && planned.some(({ outcome }) => outcome.change)) {
      const plan = new Report();
      for (const { manifest, outcome } of planned) this.report(plan.observer(), manifest, outcome);
      this.options.onPlan(plan);
    }
    for (const { manifest, candidate, outcome } of planned) {
      const isDue = outcome.change !== undefined || candidate?.record.exists;
      if (candidate && isDue && (mayDelete || isPastDelete(candidate, outcome))) {
        const result = await withObjectInErrors(manifest, this.execute(candidate));
        mayDelete &&= !isBlockedOrFailed(result);
        this.report(this.observer, manifest, result);
      } else if (outcome.change && !isBlockedOrFailed(outcome)) {
        const about = describeObject(manifest.resource.kind, manifest.name);
        this.observer.warned(`${about} was not replaced, because another object is blocked or has failed`);
      } else {
        this.report(this.observer, manifest, outcome);
      }
    }
    return mayDelete;
  }

  private async execute(candidate: Candidate): Promise<Outcome> {
    const outcome = await this.converge(candidate, 'execute').catch(async (error: unknown) => {
      // Only a 4xx answer proves that no delete is still on its way. An error of the cleanup must not hide this one.
      if (error instanceof ApiError && error.code < 500) await this.cleanUp(candidate).catch(() => undefined);
      throw error;
    });
    await this.cleanUp(candidate);
    return outcome;
  }

  /** Gives up a replace that has failed before its delete, and deletes a record that is no longer needed. */
  private async cleanUp(candidate: Candidate): Promise<void> {
    const { record, target } = candidate;
    if (isUnderWay(candidate)) {
      const live = await target.client.cluster.get(target.resource, target.name);
      if (!isPastDelete(candidate, { live }))
        await this.converge({ record, target: { ...target, wanted: undefined } }, 'execute');
    }
    if (!isUnderWay(candidate)) await record.delete();
  }

  private get bundle(): BundleRun['bundle'] {
    const { id, client, rules } = this.input;
    const { timeoutMs } = this.options;
    return { id, client, rules, timeoutMs, adopt: 'never', onDrift: 'revert', prune: false, wait: false };
  }

  private async converge({ target, record }: Candidate, mode: 'plan' | 'execute'): Promise<Outcome> {
    const { onWait, signal } = this.options;
    const context = { mode, record, backoff: new BackoffTracker(systemClock), retry: 'all' } as const;
    const { bundle, observer } = this;
    return convergeAndWait({ bundle, context, observer, limit: async (task) => task(), onWait, signal }, target);
  }

  private report(observer: Observer, manifest: ResolvedManifest, outcome: Outcome): void {
    const problems = outcome.problems.map((one) => ({ ...one, message: withFlagHints(one.message) }));
    observer.converged({ ...objectOutcomeOf(this.bundle, manifest, { ...outcome, problems }), bundle: undefined });
  }
}

/** The pipeline's messages speak of rules. This command also has flags for them. */
const FLAG_HINTS = [
  ['no rule says what to do. To replace it, add', 'no strategy is given. To replace it, pass --strategy, or add'],
  ['To allow that, put this', 'To allow that, pass --allow-data-loss with --strategy, or put this'],
  ['add allowPodRestart: true to the rule', 'pass --allow-pod-restart, or add allowPodRestart: true to the rule,'],
] as const;

function withFlagHints(message: string): string {
  return FLAG_HINTS.reduce((text, [general, withFlag]) => text.replace(general, withFlag), message);
}

/** Puts the object's name before an error of the API server. */
async function withObjectInErrors<T>({ resource, name }: ResolvedManifest, work: Promise<T>): Promise<T> {
  return work.catch((cause: unknown) => {
    if (!(cause instanceof ApiError)) throw cause;
    throw new Error(`${describeObject(resource.kind, name)}: ${explainError(cause)}`);
  });
}

/** Replaces the objects whose immutable fields differ. Invalid input throws an `InputError` before anything is written. */
export async function replaceOnce(options: ReplaceOptions): Promise<Report> {
  const report = new Report();
  const observer = report.observer();
  const input = await readInput(options, { name: undefined, emptySources: 'someAllowed' }, observer);
  if (input.rules.ignoreFields?.length) observer.warned('ignoreFields has no effect on vcsync replace');
  try {
    await new ReplaceRun(options, input, observer).run();
  } catch (error) {
    observer.failed(options.signal.aborted ? 'interrupted; run it again to finish' : explainError(error));
  }
  return report;
}
