import type { ReplaceRuleConfig } from '../../config/schema.js';
import type { FieldPath } from '../../json/path.js';
import type { Assessment, Consent } from '../../kinds/facts.js';
import type { Inquiry, Refusal } from '../../kinds/inquiry.js';
import type { Decision, ReplaceStep } from '../decide/decision.js';
import { pathsOf } from '../decide/immutability.js';
import { renamed } from '../names.js';
import { lossOf } from '../outcome.js';
import type { ReplaceIntent } from '../record/record.js';
import { retire, survivors } from './replace-steps.js';
import { keepsNothing, keptFrom, replacement } from './replacement.js';
import { fittingPredecessor, hashedName } from './successor.js';
import type { Update } from '../decide/update.js';
import { refusalOfReplacement } from '../decide/validation.js';

type ReplacingRule = ReplaceRuleConfig & { readonly strategy: ReplaceIntent['strategy'] };

interface Cause {
  readonly paths: readonly FieldPath[];
  readonly fields: readonly string[];
  readonly reason: string;
}

export function* assessSwap({ input: { facts }, comparison }: Update, consent: Consent): Inquiry<Assessment> {
  const { wanted, live } = comparison;
  return facts.assess ? yield* facts.assess({ wanted: wanted.object, live, consent }) : { consequences: [] };
}

/** The wanted object is valid already. This asks about the very object that will be created, where that is another. */
function* refusalOfSuccessor(update: Update, intent: ReplaceIntent, name: string): Inquiry<Refusal | undefined> {
  const { comparison, input, changes } = update;
  const object = replacement(comparison.wanted, intent);
  if (intent.strategy !== 'create-first') {
    return keepsNothing(intent.kept) ? undefined : yield* refusalOfReplacement(comparison, object, changes);
  }
  const plain = { ...object, metadata: { ...object.metadata, name: input.plainName } };
  return (yield { ask: 'dryCreate', object: renamed(plain, name) }).refusal;
}

function isRepeat({ input: { intent, replacedFor }, comparison: { wanted, live } }: Update): boolean {
  const isUnderWay = intent?.retiring.some(({ uid }) => uid === live.metadata.uid) ?? false;
  return !isUnderWay && (intent ? intent.wanted : replacedFor) === wanted.fingerprint;
}

function intentOf(update: Update, rule: ReplacingRule, cause: Cause, successorName: string): ReplaceIntent {
  const { wanted, live } = update.comparison;
  const { name, uid = '' } = live.metadata;
  const others = update.input.intent?.retiring.filter((old) => old.name !== name && old.name !== successorName);
  return {
    strategy: rule.strategy,
    restartsPods: false,
    timeoutMs: rule.timeout.ms,
    wanted: wanted.fingerprint,
    fields: [...cause.fields],
    retiring: [...(others ?? []), { name, uid }],
    kept: keptFrom(update, rule.strategy),
  };
}

/** The start of a replace that a rule calls for, or what stands in its way. */
export function* decideReplace(update: Update, rule: ReplacingRule, cause: Cause): Inquiry<Decision> {
  const { input, comparison, changes } = update;
  const { facts } = input;
  const { live } = comparison;
  const { strategy } = rule;
  const obstacle = (why: string, finding?: string): Decision =>
    update.block(cause.fields, `${strategy} is refused: ${why}`, finding);
  const begin = (
    intent: ReplaceIntent,
    successorName: string,
    consequences: string[],
    first?: ReplaceStep,
  ): Decision => ({
    action: 'replace',
    intent,
    successorName,
    first,
    consequences,
    differences: changes,
    reason: cause.reason,
    problems: [],
  });

  const unsuited = facts.unsuited?.[strategy];
  if (unsuited) return obstacle(unsuited);
  if (isRepeat(update)) return obstacle('it has been replaced once for this wanted state already, and differs again');
  const unretired = strategy === 'create-first' ? yield* survivors(input) : [];
  const predecessor = fittingPredecessor(update, cause.paths, unretired);
  if (predecessor !== undefined) {
    const consequence = `${predecessor} stays in service, and ${live.metadata.name} is deleted`;
    return begin(intentOf(update, rule, cause, predecessor), predecessor, [consequence]);
  }

  const assessment = yield* assessSwap(update, rule);
  if ('refusal' in assessment) return obstacle(assessment.refusal, assessment.refusal);
  const name = strategy === 'create-first' ? hashedName(update, cause.paths, unretired) : live.metadata.name;
  const intent = { ...intentOf(update, rule, cause, name), restartsPods: assessment.restartsPods === true };
  const refusal = yield* refusalOfSuccessor(update, intent, name);
  if (refusal) return update.refused(refusal);

  const consequences = [...assessment.consequences, ...lossOf(facts)];
  if (strategy === 'create-first') return begin(intent, name, [`it is named ${name} from now on`, ...consequences]);
  if (strategy === 'recreate') return begin(intent, name, consequences, yield* retire(input, live, 'Background'));
  const rolled = facts.patchConsequences?.(pathsOf(changes)) ?? [];
  return begin(intent, name, [...consequences, ...rolled], yield* retire(input, live, 'Orphan'));
}
