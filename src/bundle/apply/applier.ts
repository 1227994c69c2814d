import { shapeFromCrd } from '../../compare/shape.js';
import { converge, type ConvergeContext } from '../../converge/converge.js';
import { unchangedOutcome, type Outcome } from '../../converge/outcome.js';
import { currentNameOf } from '../../converge/record/record.js';
import type { Target } from '../../converge/target.js';
import { problem } from '../../converge/decide/problems.js';
import { recordProblems } from '../../converge/report/reporter.js';
import { textAt } from '../../json/value.js';
import { hasCode } from '../../kube/errors.js';
import { NAMESPACES } from '../../kube/namespaces.js';
import { keyOf, resourceName } from '../../kube/object.js';
import { eventSubjectOf, targetOf, type BundleRun } from '../bundle.js';
import { asCreateOnly } from './create-only.js';
import { waitForCrd, isServed, crdMismatchOf, ClientWithCrdSchema } from './custom-resources.js';
import { plannedOutcome } from './planned-outcome.js';
import type { DependencyGraph } from './dependency-graph.js';
import { convergeKeepingOld, createFirstIntentOf } from './create-first.js';
import { findServedResource } from './inventory.js';
import { ignoredFieldsOf, setsReplicas } from './ignore-rules.js';
import { isCreateOnly } from '../ownership-marks.js';
import { describeObject, isCrd, type ResolvedManifest } from './resolve-manifests.js';
import { refersTo } from './references.js';
import type { RunResults } from './results.js';
import { ConfigRollouts } from './config-rollouts.js';
import { mergeOutcomes, waitUntilReady, isBlockedOrFailed, LEFT_DELETED, poll, convergeAndWait } from './waiting.js';

/** How long admission may take to see a new object, or a controller to initialize it. */
const ADMISSION_LAG_MS = 5_000;

/** The basis of the problem that a create was refused because a dependency does not exist. It is stored. */
export const NOT_FOUND_BASIS = 'not found';

/** Applies one manifest at a time, using the results of the earlier stages. */
export class Applier {
  private readonly oldNamesInUse = new Map<ResolvedManifest, string>();
  private readonly rollouts: ConfigRollouts;

  constructor(
    private readonly run: BundleRun,
    private readonly graph: DependencyGraph,
    private readonly results: RunResults,
  ) {
    this.rollouts = new ConfigRollouts(run, graph, results);
  }

  async apply(manifest: ResolvedManifest): Promise<Outcome> {
    let outcome: Outcome | undefined;
    try {
      await this.rollouts.prepare(manifest);
      outcome = await this.planOrExecute(manifest);
      return outcome;
    } finally {
      if (!outcome || isBlockedOrFailed(outcome)) await this.findOldObjectInUse(manifest);
    }
  }

  /** Converges one object after the run has ended. It does not wait, and does not resend a refused write. */
  async repair(manifest: ResolvedManifest, cache: Target['cache']): Promise<Outcome> {
    await this.rollouts.prepare(manifest);
    return this.convergeOnce(
      manifest,
      { ...this.targetFor(manifest), cache },
      { ...this.run.context, retry: undefined },
    );
  }

  /** Deletes the old object of a `create-first` replace, unless something in the bundle may still refer to it. */
  async finishCreateFirst(manifest: ResolvedManifest): Promise<Outcome | undefined> {
    const { context, observer } = this.run;
    const earlier = this.results.successOf(manifest);
    const intent = createFirstIntentOf(context.record.state, manifest.key);
    if (!earlier || !intent || isCreateOnly(manifest.object)) return undefined;
    const oldNames = intent.retiring.map(({ name }) => name).filter((name) => name !== earlier.name);
    const staleReferrer = this.graph.referrersOf(manifest).find((referrer) => {
      const outcome = this.results.successOf(referrer);
      return !outcome || (outcome.live !== undefined && refersTo(outcome.live, manifest.resource, oldNames));
    });
    if (!staleReferrer || oldNames.length === 0)
      return mergeOutcomes(
        earlier,
        await convergeAndWait(this.run, await this.withIgnoredFields(manifest, this.targetFor(manifest))),
      );
    const old = describeObject(manifest.resource.kind, { ...manifest.name, name: oldNames.join(', ') });
    observer.warned(
      `${old} stays until ${describeObject(staleReferrer.resource.kind, staleReferrer.name)} has moved to ${earlier.name}`,
    );
    return undefined;
  }

  private async planOrExecute(manifest: ResolvedManifest): Promise<Outcome> {
    const crd = this.graph.crdOf(manifest);
    const crdChange = crd && this.results.successOf(crd)?.change;
    if (crd && crdChange && this.run.context.mode === 'plan') return this.planUnderChangedCrd(crd, manifest);
    if (crdChange) await waitForCrd(this.run, manifest, crdChange.action !== 'create');
    const target = this.targetFor(manifest);
    const mismatch = crd && (await crdMismatchOf(this.run, manifest, target.client));
    if (mismatch) return unchangedOutcome(this.currentName(manifest), [mismatch]);
    return this.run.context.mode === 'plan' ? this.plan(manifest, target) : this.execute(manifest, target);
  }

  private currentName(manifest: ResolvedManifest): string {
    return currentNameOf(this.run.context.record.state, manifest);
  }

  /** The name that references to this object must use. It differs from the manifest's after `create-first`. */
  private nameInUse(manifest: ResolvedManifest): string {
    return this.oldNamesInUse.get(manifest) ?? this.results.successOf(manifest)?.name ?? this.currentName(manifest);
  }

  /** While a `create-first` replace is failing, references keep the old name, unless the old object is deleted. */
  private async findOldObjectInUse(manifest: ResolvedManifest): Promise<void> {
    const { bundle, context, limit } = this.run;
    for (const { name, uid } of createFirstIntentOf(context.record.state, manifest.key)?.retiring ?? []) {
      const old = await limit(async () => bundle.client.cluster.get(manifest.resource, { ...manifest.name, name }));
      if (old?.metadata.uid !== uid || old.metadata.deletionTimestamp) continue;
      this.oldNamesInUse.set(manifest, name);
      return;
    }
  }

  private targetFor(manifest: ResolvedManifest): Target {
    const object = this.graph.withReferencesRenamed(manifest, (referent) => this.nameInUse(referent));
    const target = targetOf(this.run.bundle, manifest, this.rollouts.withAnnotations(manifest, object));
    const crd = this.graph.crdOf(manifest);
    const liveCrd = crd && this.results.live(crd);
    const shape = liveCrd && shapeFromCrd(liveCrd, manifest.resource.version);
    return shape ? { ...target, client: new ClientWithCrdSchema(target.client, shape) } : target;
  }

  private async liveOf(manifest: ResolvedManifest, { cache, client }: Target): Promise<Outcome['live']> {
    const name = { ...manifest.name, name: this.currentName(manifest) };
    return cache?.get(keyOf(name)) ?? client.cluster.get(manifest.resource, name);
  }

  /** Returns the target with the fields that must not be compared: `ignoreFields`, and autoscaled replicas. */
  private async withIgnoredFields(manifest: ResolvedManifest, target: Target): Promise<Target> {
    const { ignoreRules } = this.run.bundle;
    if (!ignoreRules) return target;
    const live =
      !ignoreRules.enforcesReplicas && setsReplicas(manifest) ? await this.liveOf(manifest, target) : undefined;
    const ignored = ignoredFieldsOf(ignoreRules, manifest, this.graph.referrersOf(manifest), live);
    return { ...target, policy: { ...target.policy, compare: { ...target.policy.compare, ignored } } };
  }

  /** Returns an outcome if the object was deleted and `onDrift: report` leaves it deleted. */
  private async outcomeIfLeftDeleted(
    manifest: ResolvedManifest,
    target: Target,
    context: ConvergeContext,
  ): Promise<Outcome | undefined> {
    if (!this.run.bundle.ignoreRules?.staysDeleted(manifest) || manifest.key in context.record.state.replacing)
      return undefined;
    if (await this.liveOf(manifest, target)) return undefined;
    const problems = [LEFT_DELETED];
    const newProblems = await recordProblems(manifest.key, problems, context, eventSubjectOf(manifest, undefined));
    return { ...unchangedOutcome(this.currentName(manifest), problems), newProblems };
  }

  private async convergeUntilDone(manifest: ResolvedManifest, target: Target): Promise<Outcome> {
    return convergeAndWait(this.run, target, async () => this.convergeOnce(manifest, target, this.run.context));
  }

  private async convergeOnce(
    manifest: ResolvedManifest,
    baseTarget: Target,
    context: ConvergeContext,
  ): Promise<Outcome> {
    const deleted = await this.outcomeIfLeftDeleted(manifest, baseTarget, context);
    if (deleted) return deleted;
    const target = await this.withIgnoredFields(manifest, baseTarget);
    try {
      if (isCreateOnly(manifest.object)) return await converge(asCreateOnly(target, this.run.bundle.id), context);
      return await (this.graph.referrersOf(manifest).length > 0 ? convergeKeepingOld : converge)(target, context);
    } catch (error) {
      // The API server answers a create with 404 if the object's namespace, or another dependency, is missing.
      if (!hasCode(error, 404) || error.subject.name === undefined || error.verb !== 'create') throw error;
      const fields = error.subject.kind === NAMESPACES.plural ? ['metadata.namespace'] : [];
      return unchangedOutcome(this.currentName(manifest), [problem('refused', NOT_FOUND_BASIS, fields, error.message)]);
    }
  }

  /** Finds the object that the server's refusal calls missing, although this run has just created it. */
  private missingDependencyOf(manifest: ResolvedManifest, { problems }: Outcome): ResolvedManifest | undefined {
    const reason = problems.find(({ state }) => state === 'refused')?.message.replace(/^.*? is forbidden: /, '') ?? '';
    if (!/not found|was found|status unknown for quota/.test(reason)) return undefined;
    const words = new Set(reason.split(/[\s"/,]+/));
    return this.graph.dependenciesOf(manifest).find((needed) => {
      const outcome = this.results.successOf(needed);
      return outcome && ['create', 'replace'].includes(outcome.change?.action ?? '') && words.has(outcome.name);
    });
  }

  private async execute(manifest: ResolvedManifest, target: Target): Promise<Outcome> {
    const attempt = async (): Promise<Outcome> => this.convergeUntilDone(manifest, target);
    const outcome = await poll(
      this.run,
      ADMISSION_LAG_MS,
      attempt,
      (seen) => !this.missingDependencyOf(manifest, seen),
    );
    if (!isCrd(manifest.object) || isBlockedOrFailed(outcome)) return outcome;
    if (outcome.change) this.run.bundle.client.forgetShapes(textAt(manifest.object, 'spec', 'group'));
    return waitUntilReady(this.run, manifest, outcome);
  }

  private async plan(manifest: ResolvedManifest, target: Target, crd?: ResolvedManifest): Promise<Outcome> {
    const namespace = this.graph.namespace(manifest.name.namespace);
    if (namespace && this.results.successOf(namespace)?.change?.action === 'create')
      return plannedOutcome(unchangedOutcome(manifest.name.name), namespace);
    const outcome = await this.convergeUntilDone(manifest, target);
    const isRefused = outcome.problems.some(({ state }) => state === 'refused');
    const planned = isRefused ? (this.missingDependencyOf(manifest, outcome) ?? crd) : undefined;
    return planned ? plannedOutcome(outcome, planned) : outcome;
  }

  /** Plans a custom resource whose CRD the same plan would change. */
  private async planUnderChangedCrd(crd: ResolvedManifest, manifest: ResolvedManifest): Promise<Outcome> {
    const { client } = this.run.bundle;
    const isCrdReplaced = this.results.successOf(crd)?.change?.action === 'replace';
    if (isCrdReplaced) return plannedOutcome(unchangedOutcome(manifest.name.name), crd);
    const target = { ...this.targetFor(manifest), client: new ClientWithCrdSchema(client, manifest.shape) };
    if (await isServed(this.run, manifest)) return this.plan(manifest, target, crd);
    const served = await findServedResource(client, resourceName(manifest.resource));
    const name = this.currentName(manifest);
    const live = served && (await client.cluster.get(served, { ...manifest.name, name }));
    return plannedOutcome({ ...unchangedOutcome(name), live }, crd);
  }
}
