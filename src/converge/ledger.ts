import type { Difference } from '../compare/diff.js';
import { parsePath } from '../json/path.js';
import type { KindFacts } from '../kinds/facts.js';
import type { KubeObject } from '../kube/object.js';
import type { Decision, DecisionInput, Wait } from './decide/decision.js';
import { changeOf, removal, resumed, shownDifferences, type ObjectChange, type Outcome } from './outcome.js';
import type { Pacing } from './pacing.js';
import { forgetTarget, hasReplaceEntries, setEntry, type ReplaceIntent, type Problem } from './record/record.js';
import type { RecordStore } from './record/store.js';
import { DEFAULT_TIMEOUT_MS, ruleFor } from './replace/rules.js';
import type { Target } from './target.js';
import { fieldsOf, sameProblem, storeProblems, problem } from './decide/problems.js';

const WAIT_POLL_MS = { least: 100, most: 5_000 };
export const CONFLICT_POLL_MS = 4_000;
/** The server gives times in whole seconds. */
const TIMESTAMP_STEP_MS = 1000;

interface Books {
  readonly mode: 'plan' | 'execute';
  readonly record: RecordStore;
  readonly pacing: Pacing;
  readonly facts: KindFacts;
}

/** Keeps the account of one convergence: what is reported, what is recorded, and when to come back. */
export class Ledger {
  private change: ObjectChange | undefined;
  private differences: readonly Difference[] = [];
  private fresh: readonly Problem[] = [];
  private wasRefused = false;

  constructor(
    private readonly target: Target,
    private readonly books: Books,
    private readonly current: () => { readonly name: string; readonly live: KubeObject | undefined },
  ) {}

  get recorded(): readonly Problem[] {
    return this.books.record.state.verdicts[this.target.key] ?? [];
  }

  private get uid(): string {
    return this.current().live?.metadata.uid ?? '';
  }

  /** The first change says the most. A later step of a replace is reported as that replace. */
  note(decision: Decision, { intent, wanted }: DecisionInput): void {
    const { action } = decision;
    const { facts } = this.books;
    if (action === 'finish' && !wanted) this.change ??= removal(facts);
    const isStep = action === 'create' || action === 'finish' || (action === 'close' && !decision.isAbandoned);
    this.change ??= intent && isStep ? resumed(intent) : changeOf(decision, facts);
    if ('differences' in decision && (action === 'blocked' || this.differences.length === 0)) {
      this.differences = decision.differences;
    }
  }

  noteRefusal(): void {
    this.wasRefused = true;
  }

  /** Once an object has moved on from the state that it was replaced for, a return to that state is a new change. */
  async noteWrite(wanted: DecisionInput['wanted']): Promise<void> {
    const { key } = this.target;
    const { record, pacing } = this.books;
    if (this.change?.drift !== undefined) pacing.noteCorrection(key);
    const replacedFor = record.state.replaced[key];
    if (replacedFor !== undefined && replacedFor !== wanted?.fingerprint && !(key in record.state.replacing)) {
      await record.update((draft) => setEntry(draft.replaced, key, undefined));
    }
  }

  async wait({ reason, stage = reason, since }: Wait, verdicts: readonly Problem[]): Promise<Outcome> {
    const { key } = this.target;
    const intent = this.books.record.state.replacing[key];
    const waitedMs = Math.max(
      this.books.pacing.waitedMs(key, `${this.uid} ${stage}`),
      since === undefined ? 0 : Date.now() - Date.parse(since) - TIMESTAMP_STEP_MS,
    );
    const isLate = waitedMs > this.timeoutMs(intent);
    const stuck = problem('stuck', this.uid, intent?.fields ?? [], `the deadline has passed: ${reason}`);
    if (intent) this.change ??= resumed(intent);
    // A restart begins the wait afresh, and must not unsay what has been reported.
    const late = isLate ? [stuck] : this.recorded.filter((earlier) => sameProblem(earlier, stuck));
    await this.store([...verdicts, ...late]);
    return {
      ...this.outcome(isLate ? [...verdicts, stuck] : verdicts),
      waiting: isLate ? undefined : reason,
      requeueAfterMs: Math.min(WAIT_POLL_MS.most, Math.max(WAIT_POLL_MS.least, waitedMs / 5)),
    };
  }

  async conclude(reached: readonly Problem[]): Promise<Outcome> {
    const { key, wanted } = this.target;
    const { pacing } = this.books;
    const fight = pacing.fight(key);
    const verdicts = fight ? this.contested(reached) : reached;
    const has = (state: Problem['state']): boolean => verdicts.some((one) => one.state === state);
    if (!wanted && verdicts.length === 0) await this.forget();
    else if (!has('held')) await this.store(verdicts);
    let requeueAfterMs = fight && (fight.pauseMs || fight.endsInMs);
    if (has('refused')) requeueAfterMs = pacing.noteRefusal(key, this.wasRefused);
    else pacing.noteSuccess(key);
    return { ...this.outcome(verdicts), requeueAfterMs: has('conflict') ? CONFLICT_POLL_MS : requeueAfterMs };
  }

  /** The rule as it is now says how long, so that an operator can give a replace more time. */
  private timeoutMs(intent: ReplaceIntent | undefined): number {
    const { rules, subject } = this.target.policy;
    const rule = ruleFor(rules, this.books.facts, subject, intent?.fields.map(parsePath) ?? []);
    return rule?.timeout.ms ?? intent?.timeoutMs ?? DEFAULT_TIMEOUT_MS;
  }

  /** In a fight the drift comes and goes. One verdict stands for all of it. */
  private contested(verdicts: readonly Problem[]): Problem[] {
    const drift = this.change?.drift;
    const fields = fieldsOf(this.differences.filter(({ cause }) => cause === 'drift'));
    const standing =
      this.recorded.find(({ state }) => state === 'contested') ??
      (drift === undefined
        ? undefined
        : problem('contested', this.uid, fields, `${drift} again and again; corrections are slowed down`));
    return standing ? [...verdicts.filter(({ state }) => state !== 'drifted'), standing] : [...verdicts];
  }

  private async forget(): Promise<void> {
    const { key } = this.target;
    const { mode, record } = this.books;
    if (mode !== 'execute') return;
    if (hasReplaceEntries(record.state, key)) await record.update((draft) => forgetTarget(draft, key));
    else await storeProblems(record, key, []);
  }

  private async store(verdicts: readonly Problem[]): Promise<void> {
    const { key, announce } = this.target;
    if (this.books.mode === 'execute') this.fresh = await storeProblems(this.books.record, key, verdicts, announce);
  }

  private outcome(verdicts: readonly Problem[]): Outcome {
    return {
      ...this.current(),
      change: this.change,
      differences: shownDifferences(this.books.facts, this.differences),
      problems: verdicts,
      newProblems: this.fresh,
    };
  }
}
