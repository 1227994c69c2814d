import type { ReplaceRuleConfig } from '../../config/schema.js';
import type { FieldPath } from '../../json/path.js';
import type { ReplaceAssessment, ReplaceOptions } from '../../kinds/facts.js';
import type { Inquiry, Refusal } from '../../kinds/inquiry.js';
import { wasWrittenForAnotherState } from '../decide/comparison.js';
import type { ConvergeDecision, DecisionInput, ReplaceStep } from '../decide/decision.js';
import { pathsOf } from '../decide/immutability.js';
import { storedHandBack, validatedSuccessor } from '../hand-back/successor.js';
import { withName } from '../names.js';
import { dataLossOf } from '../outcome.js';
import type { ReplaceIntent } from '../record/record.js';
import { nextDeleteStep, remainingOldObjects } from './replace-steps.js';
import { carriesNothingOver, carriedOverFrom, replacement } from './replacement.js';
import { reusableOldObjectName, hashedName } from './successor.js';
import type { PendingUpdate } from '../decide/pending-update.js';
import { refusalOfReplacement } from '../decide/validation.js';

type ReplacingRule = ReplaceRuleConfig & { readonly strategy: ReplaceIntent['strategy'] };

interface ReplaceCause {
  readonly paths: readonly FieldPath[];
  readonly fields: readonly string[];
  readonly reason: string;
}

export function* assessReplace(
  { input: { facts }, comparison }: PendingUpdate,
  options: ReplaceOptions,
  wanted = comparison.wanted.object,
): Inquiry<ReplaceAssessment> {
  const { live } = comparison;
  return facts.assessReplace ? yield* facts.assessReplace({ wanted, live, options }) : { consequences: [] };
}

/** Dry-runs the create of the actual replacement if that differs from the wanted object, which is already validated. */
function* refusalOfSuccessor(update: PendingUpdate, intent: ReplaceIntent, name: string): Inquiry<Refusal | undefined> {
  const { comparison, input, changes } = update;
  const object = replacement(comparison.wanted, intent);
  if (intent.strategy !== 'create-first') {
    return carriesNothingOver(intent.kept) ? undefined : yield* refusalOfReplacement(comparison, object, changes);
  }
  const plain = { ...object, metadata: { ...object.metadata, name: input.plainName } };
  return (yield { ask: 'dryCreate', object: withName(plain, name) }).refusal;
}

function whyUnsuited({ facts, policy }: DecisionInput, strategy: ReplaceIntent['strategy']): string | undefined {
  if (policy.handBack && strategy === 'create-first')
    return 'it renames the object, so Helm or kubectl would not find it again; use recreate or orphan';
  return facts.unsupportedStrategies?.[strategy];
}

/** Whether a replace for this wanted state is in progress, and the live object is not one that it has to delete. */
function hasAnotherUid({ input: { intent }, comparison: { wanted, live } }: PendingUpdate): boolean {
  return intent?.wanted === wanted.fingerprint && !intent.retiring.some(({ uid }) => uid === live.metadata.uid);
}

/**
 * Whether the object has been replaced for this wanted state already, and so must not be replaced again.
 *
 * Someone may restore the old object under a new UID while its replace is in progress. That object is not the
 * replacement, so the replace starts again. It does so only once, so that vcsync never fights another writer.
 */
function wasAlreadyReplaced(update: PendingUpdate): boolean {
  const { intent, replacedFor } = update.input;
  const { wanted, live } = update.comparison;
  if (!intent) return replacedFor === wanted.fingerprint;
  return hasAnotherUid(update) && (intent.wasRestarted === true || !wasWrittenForAnotherState(wanted, live));
}

function intentOf(
  update: PendingUpdate,
  rule: ReplacingRule,
  cause: ReplaceCause,
  successorName: string,
): ReplaceIntent {
  const { wanted, live } = update.comparison;
  const { name, uid = '' } = live.metadata;
  const earlier = update.input.intent;
  const others = earlier?.retiring.filter((old) => old.name !== name && old.name !== successorName);
  return {
    strategy: rule.strategy,
    restartsPods: false,
    timeoutMs: rule.timeout.ms,
    wanted: wanted.fingerprint,
    ...((hasAnotherUid(update) || (earlier?.wanted === wanted.fingerprint && earlier.wasRestarted)) && {
      wasRestarted: true,
    }),
    fields: [...cause.fields],
    retiring: [...(others ?? []), { name, uid }],
    kept: update.input.policy.handBack
      ? { labels: {}, annotations: {}, fields: [] }
      : carriedOverFrom(update, rule.strategy),
  };
}

/** Decides the first step of a replace that a rule asks for, or reports what blocks the replace. */
export function* decideReplace(
  update: PendingUpdate,
  rule: ReplacingRule,
  cause: ReplaceCause,
): Inquiry<ConvergeDecision> {
  const { input, comparison, changes } = update;
  const { facts } = input;
  const { live } = comparison;
  const { strategy } = rule;
  const blocker = (why: string, finding?: string): ConvergeDecision =>
    update.block(cause.fields, `${strategy} is refused: ${why}`, finding);
  const begin = (
    intent: ReplaceIntent,
    successorName: string,
    consequences: string[],
    first?: ReplaceStep,
  ): ConvergeDecision => ({
    action: 'replace',
    intent,
    successorName,
    first,
    consequences,
    differences: changes,
    reason: cause.reason,
    problems: [],
  });

  const unsuited = whyUnsuited(input, strategy);
  if (unsuited) return blocker(unsuited);
  if (wasAlreadyReplaced(update)) {
    // `--retry` disregards an earlier replace that has ended, but not one that is still in progress.
    const hint = input.intent ? '' : '; to replace it again, run vcsync sync or vcsync apply with --retry';
    return blocker(`it has been replaced once for this wanted state already, and differs again${hint}`);
  }
  const oldObjects = strategy === 'create-first' ? yield* remainingOldObjects(input) : [];
  const reusableName = reusableOldObjectName(update, cause.paths, oldObjects);
  if (reusableName !== undefined) {
    const consequence = `${reusableName} stays in service, and ${live.metadata.name} is deleted`;
    return begin(intentOf(update, rule, cause, reusableName), reusableName, [consequence]);
  }

  const successor = input.policy.handBack && (yield* validatedSuccessor(update));
  if (successor && 'refusal' in successor) return update.refused(successor.refusal);
  const assessment = yield* assessReplace(update, rule, successor?.object);
  if ('refusal' in assessment) return blocker(assessment.refusal, assessment.refusal);
  const name = strategy === 'create-first' ? hashedName(update, cause.paths, oldObjects) : live.metadata.name;
  const intent = {
    ...intentOf(update, rule, cause, name),
    restartsPods: assessment.restartsPods === true,
    ...(successor && { handBack: storedHandBack(successor.object, comparison.wanted) }),
  };
  const refusal = yield* refusalOfSuccessor(update, intent, name);
  if (refusal) return update.refused(refusal);

  const consequences = [...assessment.consequences, ...dataLossOf(facts)];
  if (strategy === 'create-first') return begin(intent, name, [`it is named ${name} from now on`, ...consequences]);
  if (strategy === 'recreate')
    return begin(intent, name, consequences, yield* nextDeleteStep(input, live, 'Background'));
  const rolled = facts.patchConsequences?.(pathsOf(changes)) ?? [];
  return begin(intent, name, [...consequences, ...rolled], yield* nextDeleteStep(input, live, 'Orphan'));
}
