import type { Difference } from '../compare/diff.js';
import type { Shape } from '../compare/shape.js';
import { valueAt } from '../compare/steps.js';
import { equal } from '../json/value.js';
import { factsOf } from '../kinds/catalog.js';
import type { KindFacts } from '../kinds/facts.js';
import type { Refusal } from '../kinds/inquiry.js';
import { ApiError, hasCode } from '../kube/errors.js';
import { apiVersionOf, keyOf, type KubeObject } from '../kube/object.js';
import { Comparison, Wanted } from './comparison.js';
import { decide } from './decide.js';
import type { Decision, Situation, Wait } from './decision.js';
import { execute, rehearse, StaleError } from './execute.js';
import { renamed } from './names.js';
import { changeOf, resumed, shownDifferences, type Change, type Outcome } from './outcome.js';
import type { Pacing } from './pacing.js';
import { asRefusal, inquire } from './probes.js';
import { forgetTarget, isRecorded, setEntry, type Verdict } from './record.js';
import type { RecordStore } from './record-store.js';
import { redacted } from './redact.js';
import { DEFAULT_TIMEOUT_MS } from './rules.js';
import type { Target } from './target.js';
import { fieldsOf, notConverging, sameVerdict, storeVerdicts, verdict } from './verdicts.js';

export interface Scope {
  /** A plan decides as usual, but sends only reads and dry runs. */
  readonly mode: 'plan' | 'execute';
  readonly record: RecordStore;
  readonly pacing: Pacing;
  /** `refused` sends again what the server has refused. `all` also reconsiders what was blocked or ignored. */
  readonly retry?: 'refused' | 'all' | undefined;
}

/** Rounds that may be lost to other writers before the object goes back to the queue. */
const MAX_RACES = 5;
/** Rounds in one go. A long series of chores carries on in the next. */
const MAX_ROUNDS = 50;
const WAIT_POLL_MS = { least: 100, most: 5_000 };
const CONFLICT_POLL_MS = 4_000;

/** Brings one object to its wanted state, as far as that can be done without waiting. */
export async function converge(target: Target, scope: Scope): Promise<Outcome> {
  return new Convergence(target, scope, await target.site.shapeOf(target.resource)).run();
}

class Convergence {
  private readonly facts: KindFacts;
  private live: KubeObject | undefined;
  private change: Change | undefined;
  private differences: readonly Difference[] = [];
  private refusal: Refusal | undefined;
  /** Verdicts reached on the way, which the record does not hold yet. */
  private reached: readonly Verdict[] | undefined;
  private finalName: string | undefined;
  private fresh: readonly Verdict[] = [];
  private wasSent = false;

  constructor(
    private readonly target: Target,
    private readonly scope: Scope,
    private readonly shape: Shape,
  ) {
    this.facts = factsOf(target.resource);
  }

  private get name(): string {
    return this.scope.record.state.names[this.target.key] ?? this.target.name.name;
  }

  private get recorded(): readonly Verdict[] {
    return this.scope.record.state.verdicts[this.target.key] ?? [];
  }

  async run(): Promise<Outcome> {
    try {
      await this.findLive();
      for (let round = 0, races = 0; round < MAX_ROUNDS; round++) {
        try {
          const outcome = await this.round();
          if (outcome) return outcome;
        } catch (error) {
          const isRace =
            hasCode(error, 409) ||
            (this.live !== undefined && hasCode(error, 404)) ||
            (error instanceof StaleError && error.of === 'object');
          if (!isRace || ++races > MAX_RACES) throw error;
          await this.readLive();
        }
      }
      return await this.wait({ reason: 'a replace is under way' }, []);
    } catch (error) {
      if (error instanceof ApiError) error.message = this.redact(error.message);
      throw error;
    }
  }

  private async findLive(): Promise<void> {
    const { cache, name, key, nameIsUnique, wanted } = this.target;
    const isReplacing = key in this.scope.record.state.replacing;
    this.live = cache?.get(keyOf({ namespace: name.namespace, name: this.name }));
    const canTrustAbsence = cache !== undefined && (!wanted || (nameIsUnique === true && this.recorded.length === 0));
    if (isReplacing || (!this.live && !canTrustAbsence)) await this.readLive();
  }

  private async readLive(): Promise<void> {
    const { site, resource, name } = this.target;
    this.accept(await site.cluster.get(resource, { namespace: name.namespace, name: this.name }));
  }

  private accept(live: KubeObject | undefined): void {
    this.live = live;
    this.refusal = undefined;
    if (live) this.target.cache?.observe(live);
  }

  private situation(): Situation {
    const { target, scope, facts, live, refusal } = this;
    const { state } = scope.record;
    const { key, policy } = target;
    const retries = this.reached === undefined && (scope.retry !== undefined || scope.pacing.isRetryDue(key));
    return {
      ...{ facts, live, refusal, claim: target.claim },
      wanted: target.wanted && new Wanted(renamed(target.wanted, this.name), this.shape, facts, state.digestKey),
      plainName: target.name.name,
      namespace: target.name.namespace,
      apiVersion: apiVersionOf(target.resource),
      policy: (scope.pacing.fight(key)?.pauseMs ?? 0) > 0 ? { ...policy, onDrift: 'report' } : policy,
      verdicts:
        this.reached ??
        this.recorded.filter((earlier) => !retries || (earlier.state !== 'refused' && scope.retry !== 'all')),
      intent: state.replacing[key],
      replacedFor: state.replaced[key],
    };
  }

  /** One decision, carried out. Undefined where another must follow. */
  private async round(): Promise<Outcome | undefined> {
    const situation = this.situation();
    const decision = await inquire(this.target, decide(situation), (refusal) => this.noteRefusal(refusal));
    const { action, verdicts } = decision;
    if (action === 'blocked') this.differences = decision.differences;
    if (action === 'none' || action === 'blocked') return this.conclude(verdicts);
    if (action === 'wait') return this.wait(decision.wait, verdicts);
    let written: KubeObject | undefined;
    try {
      if (this.scope.mode === 'plan') await rehearse(this.target, decision);
      else written = await execute(this.target, decision, this.scope.record);
    } catch (error) {
      if (hasCode(error, 409)) throw error;
      const refusal = this.noteRefusal(asRefusal(error));
      // Deciding again can mend only the first refusal of a plain write.
      if (this.refusal || action === 'replace' || action === 'finish') {
        return this.conclude([verdict('refused', `${action} ${this.live?.metadata.uid ?? ''}`, [], refusal.message)]);
      }
      this.refusal = refusal;
      return undefined;
    }
    this.noteChange(decision, situation);
    return this.scope.mode === 'plan' ? this.conclude(verdicts) : this.proceed(decision, situation, written);
  }

  private noteChange(decision: Decision, { intent }: Situation): void {
    const isStep =
      decision.action === 'create' ||
      (decision.action === 'finish' && !intent?.retiring.some(({ uid }) => uid === this.live?.metadata.uid));
    this.change ??= intent && isStep ? resumed(intent) : changeOf(decision, this.facts);
    if (decision.action === 'replace') this.finalName = decision.successorName;
    if (decision.action === 'delete') this.finalName = decision.live.metadata.name;
    if ('differences' in decision && this.differences.length === 0) this.differences = decision.differences;
  }

  private async proceed(
    decision: Decision,
    { wanted, intent }: Situation,
    written: KubeObject | undefined,
  ): Promise<Outcome | undefined> {
    if (written && wanted) {
      this.reached = [...decision.verdicts, ...this.unmet(decision, wanted, written)];
      this.accept(written);
      if (this.change?.drift !== undefined) this.scope.pacing.noteCorrection(this.target.key);
      return intent ? undefined : this.conclude(this.reached);
    }
    if (decision.action === 'delete') {
      this.live = undefined;
      return this.conclude([]);
    }
    const step =
      decision.action === 'replace' ? decision.first : decision.action === 'finish' ? decision.step : undefined;
    if (step?.do === 'wait') return this.wait(step, decision.verdicts);
    if (decision.action === 'finish' && !step) {
      const { key } = this.target;
      await this.scope.record.update((draft) => {
        setEntry(draft.replacing, key, undefined);
        if (!intent?.retiring.some(({ uid }) => uid === this.live?.metadata.uid))
          setEntry(draft.replaced, key, intent?.wanted);
      });
      return this.conclude(decision.verdicts);
    }
    await this.readLive();
    return undefined;
  }

  /** Fields that the server took and did not store, which would otherwise be sent again for ever. */
  private unmet(decision: Decision, wanted: Wanted, written: KubeObject): Verdict[] {
    const sent = 'differences' in decision ? decision.differences : undefined;
    const sentFields = new Set(fieldsOf(sent ?? []));
    const remaining = fieldsOf(
      new Comparison(wanted, written, this.target.policy.compare, true).differences.filter(
        ({ cause }) => cause === 'drift',
      ),
    );
    const unmoved = (sent ?? []).filter(
      ({ cause, steps }) => cause === 'drift' && equal(valueAt(written, steps), valueAt(this.live, steps)),
    );
    const fields = [
      ...new Set([...remaining.filter((field) => !sent || sentFields.has(field)), ...fieldsOf(unmoved)]),
    ].sort();
    return fields.length > 0 ? [notConverging(written, wanted, fields)] : [];
  }

  private async wait({ reason, since }: Wait, verdicts: readonly Verdict[]): Promise<Outcome> {
    const { key } = this.target;
    const intent = this.scope.record.state.replacing[key];
    const waitedMs = since === undefined ? this.scope.pacing.waitedMs(key, reason) : Date.now() - Date.parse(since);
    // The server gives times in whole seconds.
    const isLate = waitedMs > (intent?.timeoutMs ?? DEFAULT_TIMEOUT_MS) + (since === undefined ? 0 : 1000);
    const stuck = verdict(
      'stuck',
      this.live?.metadata.uid ?? '',
      intent?.fields ?? [],
      `the deadline has passed: ${reason}`,
    );
    if (intent) this.change ??= resumed(intent);
    await this.store(
      [...verdicts, ...(isLate ? [stuck] : this.recorded.filter((earlier) => sameVerdict(earlier, stuck)))],
      true,
    );
    const againInMs = Math.min(WAIT_POLL_MS.most, Math.max(WAIT_POLL_MS.least, waitedMs / 5));
    return {
      ...this.outcome(isLate ? [...verdicts, stuck] : verdicts),
      waiting: isLate ? undefined : reason,
      againInMs,
    };
  }

  private async conclude(reached: readonly Verdict[]): Promise<Outcome> {
    const { key } = this.target;
    const { pacing } = this.scope;
    const fight = pacing.fight(key);
    const verdicts = fight ? this.contested(reached) : reached;
    const has = (state: Verdict['state']): boolean => verdicts.some((one) => one.state === state);
    if (!has('held')) await this.store(verdicts);
    let againInMs = fight && (fight.pauseMs || fight.endsInMs);
    if (has('refused')) againInMs = pacing.noteRefusal(key, this.wasSent);
    else pacing.noteSuccess(key);
    return { ...this.outcome(verdicts), againInMs: has('conflict') ? CONFLICT_POLL_MS : againInMs };
  }

  /** In a fight the drift comes and goes. One verdict stands for all of it. */
  private contested(verdicts: readonly Verdict[]): Verdict[] {
    const drift = this.change?.drift;
    const fields = fieldsOf(this.differences.filter(({ cause }) => cause === 'drift'));
    const standing =
      this.recorded.find(({ state }) => state === 'contested') ??
      (drift === undefined
        ? undefined
        : verdict(
            'contested',
            this.live?.metadata.uid ?? '',
            fields,
            `${drift} again and again; corrections are slowed down`,
          ));
    return standing ? [...verdicts.filter(({ state }) => state !== 'drifted'), standing] : [...verdicts];
  }

  private async store(verdicts: readonly Verdict[], isWaiting = false): Promise<void> {
    const { target, scope } = this;
    if (scope.mode === 'plan') return;
    if (!target.wanted && verdicts.length === 0 && !isWaiting) {
      if (isRecorded(scope.record.state, target.key))
        await scope.record.update((draft) => forgetTarget(draft, target.key));
      return;
    }
    this.fresh = await storeVerdicts(scope.record, target.key, verdicts, target.announce);
  }

  private outcome(verdicts: readonly Verdict[]): Outcome {
    return {
      name: this.finalName ?? this.name,
      live: this.live,
      change: this.change,
      differences: shownDifferences(this.facts, this.differences),
      verdicts,
      fresh: this.fresh,
    };
  }

  private noteRefusal(refusal: Refusal): Refusal {
    this.wasSent = true;
    return { ...refusal, message: this.redact(refusal.message) };
  }

  private redact(message: string): string {
    return redacted(this.facts, message, [this.target.wanted, this.live]);
  }
}
