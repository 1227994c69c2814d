import type { DiffEntry } from '../compare/diff.js';
import { withValueAt } from '../json/value.js';
import { factsOf } from '../kinds/catalog.js';
import type { KindFacts } from '../kinds/facts.js';
import type { Answer, Refusal } from '../kinds/inquiry.js';
import { apiVersionOf, isGone, type KubeObject } from '../kube/object.js';
import type { ConvergeContext } from './context.js';
import { finalRefusal } from './decide/decide.js';
import type { ReplaceStep } from './decide/decision.js';
import { problem, reusableProblems, notConvergingAfterWrite } from './decide/problems.js';
import { StaleError, type Operation, type WriteRequest, type WriteResult } from './executor.js';
import { changeOf, RECREATED, deletionChange, resumedReplace, type ObjectChange } from './outcome.js';
import type { SpecPlan, SpecProbe, SpecResult, SpecSnapshot, SpecWrite } from './plan.js';
import { resourceOf, sendProbe } from './probes.js';
import { currentNameOf, setEntry, type Problem } from './record/record.js';
import { redactMessage, redactError } from './redact.js';
import { recordEditFor } from './replace/record-edits.js';
import { REPLACE_MANAGER } from './replace/replace-steps.js';
import type { PassResult } from './report/pass-result.js';
import type { TargetAccess, WantedState } from './target.js';

/** The part of a pass that concerns one object's spec: it sends what `planSpec` asks for, and keeps the results. */
export class SpecPass {
  namespace: string | undefined;
  /** The name that the object has now. */
  name: string;
  /** The object at that name, whether or not it is ours. */
  live: KubeObject | undefined;
  private readonly facts: KindFacts;
  private plan: SpecPlan | undefined;
  private result: SpecResult | undefined;
  private refusal: Refusal | undefined;
  /** Problems that a write of this pass has shown. The record does not have them yet. */
  private foundProblems: readonly Problem[] | undefined;
  private change: ObjectChange | undefined;
  private differences: readonly DiffEntry[] = [];
  private wasRefused = false;

  constructor(
    private readonly target: TargetAccess,
    private readonly context: ConvergeContext,
  ) {
    this.facts = factsOf(target.resource);
    this.namespace = target.name.namespace;
    this.name = currentNameOf(context.record.state, target);
  }

  /** Whether the object must be read live before `planSpec`, because a cache miss would not prove that it is absent. */
  needsLiveRead({ wanted }: Pick<WantedState, 'wanted'>): boolean {
    const { cache, key } = this.target;
    const canTrustMiss = cache !== undefined && !wanted;
    return key in this.context.record.state.replacing || (!this.live && !canTrustMiss);
  }

  async readLive(): Promise<void> {
    const { client, resource } = this.target;
    this.accept(await client.cluster.get(resource, { namespace: this.namespace, name: this.name }));
  }

  /** Takes the server's latest answer about the object. If it is another version, the spec is decided again. */
  accept(live: KubeObject | undefined): void {
    if (live?.metadata.resourceVersion !== this.live?.metadata.resourceVersion) this.result = undefined;
    this.live = live;
    this.refusal = undefined;
    if (live) this.target.cache?.observe(live);
  }

  /**
   * Takes the response to a delete. For a Pod, and for any object that is now terminating, it holds the object. That is
   * cached, so that the object's dependents need not wait for the watch.
   */
  acceptDeleted(response: KubeObject | undefined): void {
    this.live = response && !isGone(response) ? response : undefined;
    if (response) this.target.cache?.observe(response);
  }

  async snapshot(): Promise<SpecSnapshot> {
    const { key, client, resource } = this.target;
    const { record, backoff, retry } = this.context;
    const shape = await client.shapeOf(resource);
    return {
      facts: this.facts,
      shape,
      apiVersion: apiVersionOf(resource),
      digestKey: record.state.digestKey,
      name: this.name,
      live: this.live,
      knownProblems: this.foundProblems ?? this.recordedProblems(),
      intent: record.state.replacing[key],
      replacedFor: retry === 'all' ? undefined : record.state.replaced[key],
      areCorrectionsPaused: (backoff.driftLoop(key)?.pauseMs ?? 0) > 0,
      previous: this.plan && { wanted: this.plan.state.wanted, refusal: this.refusal, result: this.result },
    };
  }

  async answer(probe: SpecProbe): Promise<Answer> {
    const sensitive = [probe.wanted, this.live];
    try {
      const { objects, refusal } = await sendProbe(this.target, probe);
      this.wasRefused ||= refusal !== undefined;
      return {
        objects,
        refusal: refusal && { ...refusal, message: redactMessage(this.facts, refusal.message, sensitive) },
      };
    } catch (error) {
      redactError(this.facts, error, sensitive);
      throw error;
    }
  }

  notePlan(plan: SpecPlan): void {
    const { writes, problems, waitsFor, state, blockedDifferences } = plan;
    this.plan = plan;
    this.refusal = writes[0]?.input.refusal;
    this.result = writes.length === 0 ? { problems, waitsFor } : undefined;
    if (writes.length === 0 && problems.length > 0) this.foundProblems = problems;
    this.differences = blockedDifferences ?? this.differences;
    if (waitsFor && state.recreate) this.change ??= RECREATED;
  }

  /** Stores what the record must say before the write, such as the intent to replace, and returns the request. */
  async prepare({ decision }: SpecWrite): Promise<WriteRequest | undefined> {
    const { key, name, client, resource } = this.target;
    const { mode, record } = this.context;
    const state = this.plan?.state;
    const request = (operation: Operation): WriteRequest => ({
      cluster: client.cluster,
      resource,
      operation,
      mode: mode === 'plan' ? 'dryRun' : 'send',
      brakeReason: operation.do === 'create' ? undefined : this.target.brakeReason,
      sensitive: [state?.wanted, this.live, operation.do === 'create' ? operation.object : undefined],
    });
    if (decision.action === 'create') {
      if (mode === 'plan' && this.target.canDryRun?.() === false) return undefined;
      if (mode !== 'plan') await this.confirmName();
      const object = state?.complete?.(decision.object) ?? decision.object;
      return request({ do: 'create', object, withoutRefused: state?.withoutRefused });
    }
    if (decision.action === 'patch' || decision.action === 'adopt')
      return request({ do: 'patch', name: decision.live.metadata, patch: decision.patch });
    // `decide` has already tried a replace by dry runs.
    if (mode === 'plan') return undefined;

    const edit = recordEditFor(decision, key, name.name);
    if (edit) await record.update(edit);
    const step = stepOf(decision);
    if (!step || step.do === 'wait') return undefined;
    const { object } = step;
    if (step.do === 'deleteOldObject') {
      const isStillUnwanted = (live: KubeObject): boolean => state?.ownerOf(live).is === state?.ownerOf(object).is;
      const operation = { do: 'delete', object, propagation: step.propagation, isStillUnwanted } as const;
      return { ...request(operation), confirm: this.target.confirm };
    }
    // The other steps are on related objects, which a probe has just read.
    const related = { resource: await resourceOf(this.target, object) };
    if (step.do === 'delete') return { ...request({ do: 'delete', object }), ...related };
    const body = withValueAt(step.patch, ['metadata', 'resourceVersion'], object.metadata.resourceVersion);
    const patch = { type: 'merge', body } as const;
    const { fieldManager = REPLACE_MANAGER } = step;
    return { ...request({ do: 'patch', name: object.metadata, patch, fieldManager }), ...related };
  }

  async noteResult(write: SpecWrite, result: WriteResult): Promise<void> {
    const { decision, input } = write;
    const { action } = decision;
    if (result.is === 'unconfirmed') throw new StaleError('source');
    if (result.is === 'held') {
      const basis = action === 'patch' || action === 'adopt' ? 'overwrite' : 'delete';
      this.result = { problems: [problem('held', basis, [], result.reason)] };
    } else if (result.is === 'refused') {
      this.wasRefused = true;
      // Deciding again can find another way only after the first refusal of a plain write.
      const isFinal = input.refusal !== undefined || action === 'replace' || action === 'continueReplace';
      if (isFinal) this.result = { problems: [finalRefusal(input, result.refusal.message)] };
      else this.refusal = result.refusal;
    } else {
      this.noteChange(write);
      if (action === 'replace' || action === 'keepOldObject') this.name = decision.successorName;
      if (this.context.mode === 'plan' && action !== 'keepOldObject') this.result = { problems: decision.problems };
      else if (result.object && !stepOf(decision)) await this.noteStoredObject(write, result.object);
      else await this.noteStep(write, result.object);
    }
  }

  /** What to report. Its `spec` is undefined if the pass has not got as far as a result. */
  resultToReport(isFinished: boolean): PassResult {
    const { result = isFinished ? undefined : UNFINISHED, plan } = this;
    return {
      key: this.target.key,
      name: this.name,
      live: this.live,
      facts: this.facts,
      change: this.change,
      differences: this.differences,
      spec: result && {
        ...result,
        policy: plan?.state.policy,
        isRemoval: plan !== undefined && !plan.state.wanted && !plan.state.recreate,
        wasRefused: this.wasRefused,
      },
    };
  }

  /**
   * An object can be missing because `create-first` has renamed it, and the record in memory is behind. A create under
   * the old name would leave two objects, so the record is read again first.
   */
  private async confirmName(): Promise<void> {
    const { record } = this.context;
    const rules = this.plan?.state.policy.rules.replaceRules ?? [];
    if (!record.exists || !rules.some(({ strategy }) => strategy === 'create-first')) return;
    await record.refresh();
    const name = currentNameOf(record.state, this.target);
    if (name === this.name) return;
    this.name = name;
    throw new StaleError('object');
  }

  private recordedProblems(): readonly Problem[] {
    const { retry, backoff, record, mode } = this.context;
    const { key } = this.target;
    if (retry === 'all') return [];
    const retriesRefusals = retry === 'refused' || backoff.isRetryDue(key);
    return reusableProblems(record, key, mode).filter(({ state }) => !retriesRefusals || state !== 'refused');
  }

  /** The first change of a pass is the one to report. A later step of a replace is reported as that replace. */
  private noteChange({ decision, input: { intent, wanted, recreate } }: SpecWrite): void {
    const { action } = decision;
    if (recreate) this.change ??= RECREATED;
    if (action === 'continueReplace' && !wanted) this.change ??= deletionChange(this.facts);
    const isStep =
      action === 'create' || ((action === 'continueReplace' || action === 'endReplace') && !decision.isAbandoned);
    this.change ??= intent && isStep ? resumedReplace(intent) : changeOf(decision, this.facts);
    if ('differences' in decision && this.differences.length === 0) this.differences = decision.differences;
  }

  private async noteStoredObject({ decision, input }: SpecWrite, stored: KubeObject): Promise<void> {
    const { key } = this.target;
    const { record, backoff } = this.context;
    const sent = 'differences' in decision ? decision.differences : undefined;
    this.foundProblems = [...decision.problems, ...notConvergingAfterWrite(input, sent, stored)];
    this.accept(stored);
    if (changeOf(decision, this.facts)?.drift !== undefined) backoff.noteCorrection(key);
    // The object has left the state that it was replaced for. A later return to that state may replace it again.
    const replacedFor = record.state.replaced[key];
    if (replacedFor !== undefined && replacedFor !== input.wanted?.fingerprint && !(key in record.state.replacing))
      await record.update((draft) => setEntry(draft.replaced, key, undefined));
    if (!input.intent) this.result = { problems: this.foundProblems };
  }

  private async noteStep({ decision, input }: SpecWrite, answer: KubeObject | undefined): Promise<void> {
    const { action, problems } = decision;
    const step = stepOf(decision);
    const isRemoval = action === 'delete' && !input.recreate;
    if (isRemoval) this.acceptDeleted(answer);
    if (action === 'endReplace' || isRemoval) this.result = { problems };
    else if (step?.do === 'wait') this.result = { problems, waitsFor: step };
    else await this.readLive();
  }
}

const UNFINISHED: SpecResult = { problems: [], waitsFor: { reason: 'a replace is under way' } };

/** The delete or the step of a replace that a decision calls for, if any. */
function stepOf(decision: SpecWrite['decision']): ReplaceStep | undefined {
  if (decision.action === 'delete') return { do: 'deleteOldObject', object: decision.live, propagation: 'Background' };
  if (decision.action === 'replace') return decision.first;
  return decision.action === 'continueReplace' ? decision.step : undefined;
}
