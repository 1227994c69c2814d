import type { Shape } from '../compare/shape.js';
import { factsOf } from '../kinds/catalog.js';
import type { KindFacts } from '../kinds/facts.js';
import type { Refusal } from '../kinds/inquiry.js';
import { ApiError, hasCode } from '../kube/errors.js';
import { apiVersionOf, keyOf, type KubeObject } from '../kube/object.js';
import { Wanted } from './decide/comparison.js';
import { decide, refusedForGood } from './decide/decide.js';
import type { Decision, DecisionInput } from './decide/decision.js';
import { execute, rehearse, StaleError } from './execute.js';
import { Ledger } from './ledger.js';
import { renamed } from './names.js';
import type { Outcome } from './outcome.js';
import type { Pacing } from './pacing.js';
import { asRefusal, inquire } from './probes.js';
import type { Problem } from './record/record.js';
import type { RecordStore } from './record/store.js';
import { redacted } from './redact.js';
import type { Target } from './target.js';
import { reusableProblems, unmet } from './decide/problems.js';

export interface ConvergeContext {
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

/** Brings one object to its wanted state, as far as that can be done without waiting. */
export async function converge(target: Target, scope: ConvergeContext): Promise<Outcome> {
  const shape = await target.client.shapeOf(target.resource);
  await scope.record.reloadIfInDoubt();
  return new Convergence(target, scope, shape).run();
}

/** The loop of reading, deciding and executing. What comes of it is told to the ledger. */
class Convergence {
  private readonly facts: KindFacts;
  private readonly ledger: Ledger;
  private name: string;
  private live: KubeObject | undefined;
  private refusal: Refusal | undefined;
  /** Verdicts reached on the way, which the record does not hold yet. */
  private reached: readonly Problem[] | undefined;

  constructor(
    private readonly target: Target,
    private readonly scope: ConvergeContext,
    private readonly shape: Shape,
  ) {
    this.facts = factsOf(target.resource);
    this.name = scope.record.state.names[target.key] ?? target.name.name;
    this.ledger = new Ledger(target, { ...scope, facts: this.facts }, () => ({ name: this.name, live: this.live }));
  }

  async run(): Promise<Outcome> {
    try {
      await this.findLive();
      for (let round = 0, races = 0; round < MAX_ROUNDS; round++) {
        try {
          const outcome = await this.round();
          if (outcome) return outcome;
        } catch (error) {
          if (!this.isRace(error) || ++races > MAX_RACES) throw error;
          await this.readLive();
        }
      }
      return await this.ledger.wait({ reason: 'a replace is under way' }, []);
    } catch (error) {
      if (error instanceof ApiError) error.message = this.redact(error.message);
      throw error;
    }
  }

  private isRace(error: unknown): boolean {
    return (
      hasCode(error, 409) ||
      (this.live !== undefined && hasCode(error, 404)) ||
      (error instanceof StaleError && error.of === 'object')
    );
  }

  private async findLive(): Promise<void> {
    const { cache, name, key, nameIsUnique, wanted } = this.target;
    const isReplacing = key in this.scope.record.state.replacing;
    this.live = cache?.get(keyOf({ namespace: name.namespace, name: this.name }));
    const canTrustAbsence =
      cache !== undefined && (!wanted || (nameIsUnique === true && this.ledger.recorded.length === 0));
    if (isReplacing || (!this.live && !canTrustAbsence)) await this.readLive();
  }

  private async readLive(): Promise<void> {
    const { client, resource, name } = this.target;
    this.accept(await client.cluster.get(resource, { namespace: name.namespace, name: this.name }));
  }

  private accept(live: KubeObject | undefined): void {
    this.live = live;
    this.refusal = undefined;
    if (live) this.target.cache?.observe(live);
  }

  /** The verdicts that are not to be tried again. */
  private standing(): readonly Problem[] {
    const { retry, pacing, record, mode } = this.scope;
    if (this.reached) return this.reached;
    if (retry === 'all') return [];
    const retries = retry === 'refused' || pacing.isRetryDue(this.target.key);
    return reusableProblems(record, this.target.key, mode).filter(({ state }) => !retries || state !== 'refused');
  }

  private input(): DecisionInput {
    const { target, scope, facts, live, refusal } = this;
    const { state } = scope.record;
    const { key, policy } = target;
    return {
      facts,
      live,
      refusal,
      ownerOf: target.ownerOf,
      toEqual: target.toEqual,
      wanted: target.wanted && new Wanted(renamed(target.wanted, this.name), this.shape, facts, state.digestKey),
      plainName: target.name.name,
      namespace: target.name.namespace,
      apiVersion: apiVersionOf(target.resource),
      policy: (scope.pacing.fight(key)?.pauseMs ?? 0) > 0 ? { ...policy, onDrift: 'report' } : policy,
      knownProblems: this.standing(),
      intent: state.replacing[key],
      replacedFor: scope.retry === 'all' ? undefined : state.replaced[key],
    };
  }

  /** One decision, carried out. Undefined where another must follow. */
  private async round(): Promise<Outcome | undefined> {
    const { target, scope, ledger } = this;
    const input = this.input();
    const decision = await inquire(target, decide(input), (refusal) => this.noteRefusal(refusal));
    const { action, problems: verdicts } = decision;
    if (action === 'none' || action === 'blocked' || action === 'wait') {
      ledger.note(decision, input);
      return action === 'wait' ? ledger.wait(decision.wait, verdicts) : ledger.conclude(verdicts);
    }
    let written: KubeObject | undefined;
    try {
      if (scope.mode === 'plan') await rehearse(target, decision);
      else written = await execute(target, decision, scope.record);
    } catch (error) {
      if (hasCode(error, 409)) throw error;
      const refusal = this.noteRefusal(asRefusal(error));
      // Deciding again can mend only the first refusal of a plain write.
      if (this.refusal || action === 'replace' || action === 'finish') {
        return ledger.conclude([refusedForGood(input, refusal.message)]);
      }
      this.refusal = refusal;
      return undefined;
    }
    ledger.note(decision, input);
    if (action === 'replace' || action === 'fallBack') this.name = decision.successorName;
    if (scope.mode === 'plan' && action !== 'fallBack') return ledger.conclude(verdicts);
    return written ? this.afterWrite(decision, input, written) : this.afterStep(decision);
  }

  private async afterWrite(
    decision: Decision,
    input: DecisionInput,
    written: KubeObject,
  ): Promise<Outcome | undefined> {
    const sent = 'differences' in decision ? decision.differences : undefined;
    this.reached = [...decision.problems, ...unmet(input, sent, written)];
    this.accept(written);
    await this.ledger.noteWrite(input.wanted);
    return input.intent ? undefined : this.ledger.conclude(this.reached);
  }

  private async afterStep(decision: Decision): Promise<Outcome | undefined> {
    const { action, problems: verdicts } = decision;
    if (action === 'delete') this.live = undefined;
    if (action === 'delete' || action === 'close') return this.ledger.conclude(verdicts);
    const step = action === 'replace' ? decision.first : action === 'finish' ? decision.step : undefined;
    if (step?.do === 'wait') return this.ledger.wait(step, verdicts);
    await this.readLive();
    return undefined;
  }

  private noteRefusal(refusal: Refusal): Refusal {
    this.ledger.noteRefusal();
    return { ...refusal, message: this.redact(refusal.message) };
  }

  private redact(message: string): string {
    return redacted(this.facts, message, [this.target.wanted, this.live]);
  }
}
